//! The node's end of the tunnel: it brings the hub to Jupyter, and Jupyter to the hub's API.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};

use crate::wire::mux::{self, Mode};
use crate::wire::{HUB_API_VARIABLE, Status};

/// Outlives any one connection to the service, so Jupyter's address for the hub never changes.
pub struct Tunnel {
    hub: SocketAddr,
    callers: mpsc::Receiver<std::net::TcpStream>,
    status: watch::Receiver<Status>,
}

impl Tunnel {
    pub async fn open(status: watch::Receiver<Status>) -> std::io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (hub, (caller, callers)) = (listener.local_addr()?, mpsc::channel(1));
        tokio::spawn(
            async move { while caller.send(mux::accept(&listener).await).await.is_ok() {} },
        );
        Ok(Self { hub, callers, status })
    }

    /// Points the hub's URLs at this end of the tunnel.
    pub fn redirect(&self, env: &mut BTreeMap<String, String>) {
        for name in [HUB_API_VARIABLE, "JUPYTERHUB_ACTIVITY_URL"] {
            if let Some(value) = env.get_mut(name)
                && let Ok(mut url) = reqwest::Url::parse(value)
                && url.set_ip_host(self.hub.ip()).and(url.set_port(Some(self.hub.port()))).is_ok()
            {
                *value = url.into();
            }
        }
    }

    pub async fn carry(&mut self, connection: reqwest::Upgraded) -> anyhow::Result<()> {
        let status = self.status.clone();
        let jupyter = Arc::new(move || match *status.borrow() {
            Status::Ready { port, .. } => Some((Ipv4Addr::LOCALHOST.to_string(), port)),
            _ => None,
        });
        mux::carry(connection, Mode::Client, &mut self.callers, jupyter).await
    }
}
