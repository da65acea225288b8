//! The outbound connection to the service, made again whenever it breaks.

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::future::OptionFuture;
use futures_util::{SinkExt, StreamExt};
use reqwest::header::{CONNECTION, UPGRADE};
use reqwest::{Certificate, Client, RequestBuilder, StatusCode};
use reqwest_websocket::{Message, Upgrade, WebSocket};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::output::Output;
use super::tunnel::Tunnel;
use crate::wire::{self, Hello, Order, Report, Run, Status, Ticket};

const LONGEST_PAUSE: Duration = Duration::from_secs(3);
const OUTPUT_INTERVAL: Duration = Duration::from_millis(200);
const SILENCE: Duration = wire::HEARTBEAT.saturating_mul(3);

pub struct Link {
    client: Client,
    ticket: Ticket,
    hello: Hello,
    fallback_log: PathBuf,
}

impl Link {
    pub fn new(ticket: Ticket, hello: Hello, fallback_log: PathBuf) -> anyhow::Result<Self> {
        let client = Client::builder()
            // The one pinned certificate stands for the service, by whatever name it is reached.
            .tls_certs_only([Certificate::from_pem(ticket.certificate.as_bytes())?])
            .tls_danger_accept_invalid_hostnames(true)
            // Compute nodes often name a web proxy, which cannot reach the service.
            .no_proxy()
            .connect_timeout(Duration::from_secs(15))
            .build()?;
        Ok(Self { client, ticket, hello, fallback_log })
    }

    /// Returns once the service has heard of the end, or wants to hear no more.
    pub async fn keep_up(
        self,
        orders: mpsc::Sender<Order>,
        mut status: watch::Receiver<Status>,
        output: Output,
    ) {
        let (mut pause, mut complaint, mut tunnel) = (Duration::ZERO, String::new(), None);
        loop {
            let error = match timeout(SILENCE, self.connect())
                .await
                .unwrap_or_else(|e| Err(e.into()))
            {
                Ok(Some(socket)) => {
                    let _ = std::fs::remove_file(&self.fallback_log);
                    pause = Duration::ZERO;
                    match self.converse(socket, &orders, &mut status, &output, &mut tunnel).await {
                        Ok(()) => return,
                        Err(error) => error,
                    }
                }
                Ok(None) => {
                    let _ = std::fs::remove_file(&self.fallback_log);
                    let _ = orders.send(Order::Stop).await;
                    return;
                }
                Err(error) => error,
            };
            let now =
                format!("gpuspawner: no connection to {}: {}", self.ticket.url, error.root_cause());
            if now != complaint {
                // Not eprintln!, which panics when the log's disk is full.
                let _ = writeln!(std::io::stderr(), "{now}");
                complaint = now;
            }
            pause = (pause * 2).clamp(Duration::from_millis(200), LONGEST_PAUSE);
            // Spread out, so that a restarted service does not meet every launcher at once.
            sleep(pause.mul_f64(0.5 + f64::from(std::process::id() % 64) / 128.0)).await;
        }
    }

    fn request(&self, tunnel: bool) -> RequestBuilder {
        let request = self.client.get(format!("{}{}", self.ticket.url, wire::LINK_PATH));
        request.query(&Hello { tunnel, ..self.hello.clone() }).bearer_auth(&self.ticket.credential)
    }

    /// `None` if the spawn is over.
    async fn connect(&self) -> anyhow::Result<Option<WebSocket>> {
        let response = self.request(false).upgrade().send().await?;
        match response.status() {
            StatusCode::SWITCHING_PROTOCOLS => Ok(Some(response.into_websocket().await?)),
            StatusCode::GONE => Ok(None),
            status => bail!("{status}: {}", response.into_inner().text().await?),
        }
    }

    /// Apart from the WebSocket, so that a large download delays no order.
    async fn keep_carrying(&self, tunnel: &mut Tunnel) {
        loop {
            let _: anyhow::Result<()> = async {
                // actix-web hands over the raw connection for no other kind of upgrade.
                let request =
                    self.request(true).header(CONNECTION, "upgrade").header(UPGRADE, "websocket");
                let response = timeout(SILENCE, request.send()).await??.error_for_status()?;
                tunnel.carry(response.upgrade().await?).await
            }
            .await;
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn converse(
        &self,
        mut socket: WebSocket,
        orders: &mpsc::Sender<Order>,
        status: &mut watch::Receiver<Status>,
        output: &Output,
        tunnel: &mut Option<Tunnel>,
    ) -> anyhow::Result<()> {
        // Every connection is told the run again. The tunnel goes when the connection does, since
        // only that has a heartbeat.
        let (runs, mut run) = mpsc::channel::<Box<Run>>(8);
        let watched = status.clone();
        let starting = async {
            let mut next = run.recv().await;
            while let Some(mut run_now) = next {
                if run_now.tunnel && tunnel.is_none() {
                    *tunnel = Some(Tunnel::open(watched.clone()).await?);
                }
                tunnel.iter().for_each(|tunnel| tunnel.redirect(&mut run_now.env));
                let _ = orders.send(Order::Run(run_now)).await;
                let carrying =
                    OptionFuture::from(tunnel.as_mut().map(|tunnel| self.keep_carrying(tunnel)));
                next = tokio::select! {
                    Some(()) = carrying => None,
                    next = run.recv() => next,
                };
            }
            Ok(())
        };
        tokio::select! {
            result = exchange(&mut socket, orders, &runs, status, output) => result,
            result = starting => result,
        }
    }
}

async fn send(socket: &mut WebSocket, report: Report) -> anyhow::Result<()> {
    let message = Message::Text(serde_json::to_string(&report)?);
    Ok(timeout(SILENCE, socket.send(message)).await??)
}

async fn send_output(socket: &mut WebSocket, output: &Output) -> anyhow::Result<()> {
    if let Some(reading) = output.take_reading() {
        send(socket, Report::Reading(reading)).await?;
    }
    match output.take() {
        text if text.is_empty() => Ok(()),
        text => send(socket, Report::Output(text)).await,
    }
}

async fn exchange(
    socket: &mut WebSocket,
    orders: &mpsc::Sender<Order>,
    runs: &mpsc::Sender<Box<Run>>,
    status: &mut watch::Receiver<Status>,
    output: &Output,
) -> anyhow::Result<()> {
    status.mark_changed();
    let (mut heard_at, mut next_output, mut ended) = (Instant::now(), Instant::now(), false);
    loop {
        tokio::select! {
            Ok(()) = status.changed() => {
                // Output first, so that the log is whole by the time the end is known.
                send_output(socket, output).await?;
                let status = status.borrow_and_update().clone();
                ended = matches!(status, Status::Ended(_));
                send(socket, Report::Status(status)).await?;
            }
            () = async { sleep_until(next_output).await; output.arrived().await } => {
                send_output(socket, output).await?;
                next_output = Instant::now() + OUTPUT_INTERVAL;
            }
            () = sleep_until(heard_at + SILENCE) => bail!("the service has gone silent"),
            message = socket.next() => {
                heard_at = Instant::now();
                match message.context("the service hung up")?? {
                    Message::Text(text) => match serde_json::from_str(&text) {
                        Ok(Order::Goodbye) if ended => return Ok(()),
                        Ok(Order::Run(run)) => drop(runs.send(run).await),
                        Ok(order) => drop(orders.send(order).await),
                        // A newer service may have more to say than this launcher knows.
                        Err(_) => {}
                    },
                    Message::Close { .. } => bail!("the service hung up"),
                    _ => {}
                }
            }
        }
    }
}
