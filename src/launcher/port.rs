//! Choosing a port, and telling when our own child answers on it.

use std::collections::HashSet;
use std::fs;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};
use std::time::Duration;

use nix::unistd::Pid;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

const PROBE_INTERVAL: Duration = Duration::from_millis(15);

/// A port that no other launcher on this node will choose while we hold it.
pub struct Port {
    pub address: SocketAddr,
    _claim: UnixDatagram,
}

#[derive(PartialEq)]
pub enum Listener {
    Ours,
    Stranger,
}

impl Port {
    pub fn choose(ip: IpAddr, range: Option<(u16, u16)>) -> Result<Self, String> {
        let candidates: Vec<u16> =
            range.map_or(vec![0; 100], |(first, last)| (first..=last).collect());
        let mut refusal = String::new();
        for candidate in candidates {
            match Self::claim(ip, candidate) {
                Ok(port) => return Ok(port),
                Err(error) => refusal = error.to_string(),
            }
        }
        Err(match range {
            Some((first, last)) => format!(
                "Every port from {first} to {last} is taken on this node; \
                 an admin should widen the cluster's `ports`."
            ),
            None => format!("No port could be had on {ip}: {refusal}."),
        })
    }

    /// Jupyter binds seconds later. An abstract socket holds our place meanwhile, for all users.
    fn claim(ip: IpAddr, port: u16) -> std::io::Result<Self> {
        let name =
            |port: u16| unix::SocketAddr::from_abstract_name(format!("gpuspawner-port-{port}"));
        let port = if port == 0 { TcpListener::bind((ip, 0))?.local_addr()?.port() } else { port };
        let claim = UnixDatagram::bind_addr(&name(port)?)?;
        Ok(Self { address: TcpListener::bind((ip, port))?.local_addr()?, _claim: claim })
    }

    pub fn is_taken(&self) -> bool {
        TcpListener::bind(self.address).is_err()
    }
}

/// Waits until someone answers HTTP at `address`, or a stranger listens there.
pub async fn answered(mut address: SocketAddr, path: String) -> Listener {
    match address.ip() {
        IpAddr::V4(Ipv4Addr::UNSPECIFIED) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        IpAddr::V6(Ipv6Addr::UNSPECIFIED) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
        _ => {}
    }
    loop {
        if let Ok(stream) = connect(address).await {
            if listener(address.port()) == Some(Listener::Stranger) {
                return Listener::Stranger;
            }
            let reply = tokio::time::timeout(Duration::from_secs(30), speaks_http(stream, &path));
            if let Ok(Ok(true)) = reply.await {
                return Listener::Ours;
            }
            tokio::time::sleep(PROBE_INTERVAL * 10).await;
        }
        tokio::time::sleep(PROBE_INTERVAL).await;
    }
}

async fn connect(address: SocketAddr) -> std::io::Result<TcpStream> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.bind(SocketAddr::new(address.ip(), 0))?;
    // Given the very port that it calls, TCP would connect the socket to itself.
    if socket.local_addr()? == address {
        return Err(std::io::ErrorKind::AddrInUse.into());
    }
    socket.connect(address).await
}

async fn speaks_http(mut stream: TcpStream, path: &str) -> std::io::Result<bool> {
    let request = format!("GET {path} HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n");
    stream.write_all(request.as_bytes()).await?;
    let mut start = [0; 5];
    stream.read_exact(&mut start).await?;
    // Hanging up on the rest would put a traceback in the log.
    tokio::spawn(async move { tokio::io::copy(&mut stream, &mut tokio::io::sink()).await });
    Ok(&start == b"HTTP/")
}

/// `None` if nothing is seen to listen.
fn listener(port: u16) -> Option<Listener> {
    let tables =
        ["/proc/net/tcp", "/proc/net/tcp6"].map(|t| fs::read_to_string(t).unwrap_or_default());
    let suffix = format!(":{port:04X}");
    let sockets: HashSet<_> = (tables.iter().flat_map(|table| table.lines()))
        .filter_map(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
            [_, local, _, "0A", _, _, _, _, _, inode, ..] if local.ends_with(&suffix) => {
                Some(std::path::PathBuf::from(format!("socket:[{inode}]")))
            }
            _ => None,
        })
        .collect();
    let family = crate::processes::descendants(Pid::this());
    let mut open =
        family.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let ours =
        open.any(|fd| fs::read_link(fd.path()).is_ok_and(|target| sockets.contains(&target)));
    (!sockets.is_empty()).then_some(if ours { Listener::Ours } else { Listener::Stranger })
}
