//! The service's end of a tunnel's connection.

use std::sync::Arc;

use actix_web::{HttpResponse, web};
use futures_util::TryStreamExt;
use tokio_util::io::{ReaderStream, StreamReader};

use super::Problem;
use crate::spawn::{LinkRefusal, Spawns};
use crate::wire::mux::{self, Mode};
use crate::wire::{HUB_API_VARIABLE, Hello};

const BUFFER: usize = 128 << 10;

/// After the upgrade the connection carries yamux, with no WebSocket frames around it.
pub async fn upgrade(
    hello: Hello,
    payload: web::Payload,
    spawns: &Spawns,
) -> Result<HttpResponse, Problem> {
    let changes = spawns.watch(hello.spawn.clone()).await?.ok_or(LinkRefusal::Over)?;
    let spawn = changes.borrow().clone();
    if !(spawn.plan.tunnel && spawn.is_wanted() && spawn.launcher == Some(hello.instance)) {
        return Err(LinkRefusal::Over.into());
    }
    // From the hub's own request, so the launcher can reach nothing else.
    let launch = spawns.launch(hello.spawn).await?;
    let hub = launch.and_then(|launch| {
        let url = reqwest::Url::parse(launch.env.get(HUB_API_VARIABLE)?).ok()?;
        Some((url.host_str()?.trim_matches(['[', ']']).to_owned(), url.port_or_known_default()?))
    });
    let mut callers = spawns.tunnels.attach(&changes);
    let (outgoing, writer) = tokio::io::duplex(BUFFER);
    let reader = StreamReader::new(payload.map_err(std::io::Error::other));
    actix_web::rt::spawn(async move {
        let connection = tokio::io::join(reader, writer);
        if let Err(error) =
            mux::carry(connection, Mode::Server, &mut callers, Arc::new(move || hub.clone())).await
        {
            tracing::debug!(spawn = spawn.id, %error, "tunnel disconnected");
        }
    });
    Ok(HttpResponse::SwitchingProtocols()
        .upgrade("websocket")
        .streaming(ReaderStream::with_capacity(outgoing, 32 << 10)))
}
