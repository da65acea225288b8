//! Telling when our own child answers on its port.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::Pid;
use reqwest::{Client, Identity};
use serde_json::Value;
use tokio::net::{TcpSocket, TcpStream};

const INTERVAL: Duration = Duration::from_millis(5);

#[derive(PartialEq)]
pub enum Listener {
    Ours,
    Stranger,
}

#[derive(Clone)]
pub struct Probe {
    address: SocketAddr,
    url: String,
    client: Client,
    https: bool,
}

impl Probe {
    /// For HTTPS, `identity` is a key and certificate in PEM, or empty.
    pub fn new(
        address: SocketAddr,
        prefix: &str,
        identity: Option<Vec<u8>>,
    ) -> anyhow::Result<Self> {
        let address = crate::http::locally(address);
        let https = identity.is_some();
        let url = format!(
            "http{}://{address}{}/api",
            if https { "s" } else { "" },
            prefix.trim_end_matches('/')
        );
        // Whose socket it is comes from the kernel, not from a certificate.
        let client = crate::http::builder(&url).tls_danger_accept_invalid_certs(true);
        let mut client = client.timeout(Duration::from_secs(30));
        if let Some(Ok(identity)) = identity.as_deref().map(Identity::from_pem) {
            client = client.identity(identity);
        }
        Ok(Self { address, url, client: client.build()?, https })
    }

    /// Reads Jupyter's status and its kernels, without that counting as activity.
    pub async fn activity(&self, token: &str) -> Option<(Value, Value)> {
        // The token must not go to whoever has taken the port of a Jupyter that is not yet up.
        if listener(self.address) != Some(Listener::Ours) {
            return None;
        }
        Some((self.ask("status", token).await?, self.ask("kernels", token).await?))
    }

    async fn ask(&self, route: &str, token: &str) -> Option<Value> {
        let request = self.client.get(format!("{}/{route}?no_track_activity=1", self.url));
        request.bearer_auth(token).send().await.ok()?.error_for_status().ok()?.json().await.ok()
    }

    /// Waits until the child answers, or a stranger listens in its place.
    pub async fn answered(self) -> Listener {
        loop {
            if connect(self.address).await.is_ok() {
                if listener(self.address) == Some(Listener::Stranger) {
                    return Listener::Stranger;
                }
                match self.client.get(&self.url).send().await {
                    Ok(_) => return Listener::Ours,
                    // Refusing our certificate is an answer too.
                    Err(error) if self.https && !error.is_timeout() => return Listener::Ours,
                    Err(_) => tokio::time::sleep(INTERVAL * 30).await,
                }
            }
            tokio::time::sleep(INTERVAL).await;
        }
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

/// The sockets in one of the kernel's tables that listen on the port, as /proc/PID/fd names them.
fn listening_in(table: &str, port: u16) -> HashSet<PathBuf> {
    // Listeners come first. Reading on takes milliseconds, and more on a node with more memory.
    let lines = File::open(table)
        .into_iter()
        .flat_map(|file| BufReader::with_capacity(256, file).lines().map_while(Result::ok).skip(1));
    let listeners = lines.map_while(|line| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [_, local, _, "0A", _, _, _, _, _, inode, ..] => Some((local.to_owned(), inode.to_owned())),
        _ => None,
    });
    let suffix = format!(":{port:04X}");
    let on_port = listeners.filter(|(local, _)| local.ends_with(&suffix));
    on_port.map(|(_, inode)| format!("socket:[{inode}]").into()).collect()
}

/// `None` if nothing is seen to listen.
fn listener(address: SocketAddr) -> Option<Listener> {
    // An IPv6 socket can take IPv4 calls, but not the reverse.
    let tables = &["/proc/net/tcp", "/proc/net/tcp6"][address.is_ipv6().into()..];
    let mut each = tables.iter().map(|table| listening_in(table, address.port()));
    let sockets = each.find(|sockets| !sockets.is_empty())?;
    let family = crate::processes::descendants(Pid::this());
    let mut open =
        family.iter().flat_map(|pid| fs::read_dir(format!("/proc/{pid}/fd"))).flatten().flatten();
    let ours =
        open.any(|fd| fs::read_link(fd.path()).is_ok_and(|target| sockets.contains(&target)));
    Some(if ours { Listener::Ours } else { Listener::Stranger })
}
