//! Choosing a port on the node.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{self as unix, UnixDatagram};

/// A port that no other launcher on this node will choose while we hold it.
pub struct Port {
    pub address: SocketAddr,
    _claim: UnixDatagram,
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
