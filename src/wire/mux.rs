//! The tunnel's two ends, which are alike: each carries its own callers to the other's one target.

use std::future::poll_fn;
use std::io;
use std::sync::Arc;
use std::task::Poll;

use tokio::io::{AsyncRead, AsyncWrite, BufWriter, copy_bidirectional_with_sizes};
use tokio::net::TcpStream;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio_util::compat::{FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
pub use yamux::Mode;

/// In each direction. Further callers wait their turn.
const MAX_STREAMS: usize = 120;
/// Each stream has its own window, so a slow reader stalls only itself.
const WINDOWS: usize = 80 << 20;
const CHUNK: usize = 64 << 10;

/// A host and port. The other end never gets to name one.
pub type Target = Arc<dyn Fn() -> Option<(String, u16)> + Send + Sync>;

/// Runs until the connection breaks or `callers` is closed. Dropping it closes every stream.
pub async fn carry(
    connection: impl AsyncRead + AsyncWrite + Unpin,
    mode: Mode,
    callers: &mut mpsc::Receiver<std::net::TcpStream>,
    target: Target,
) -> anyhow::Result<()> {
    let mut config = yamux::Config::default();
    config
        .set_max_num_streams(2 * MAX_STREAMS + 16)
        .set_max_connection_receive_window(Some(WINDOWS));
    config.set_split_send_size(CHUNK);
    // yamux writes a frame's header apart from its body, which would make two packets.
    let connection = BufWriter::with_capacity(CHUNK + 1024, connection).compat();
    let mut connection = yamux::Connection::new(connection, config, mode);
    let (mut outbound, mut inbound, mut caller) = (JoinSet::new(), JoinSet::new(), None);
    poll_fn(|context| {
        loop {
            while let Poll::Ready(Some(_)) = outbound.poll_join_next(context) {}
            while let Poll::Ready(Some(_)) = inbound.poll_join_next(context) {}
            if caller.is_none() && outbound.len() < MAX_STREAMS {
                match callers.poll_recv(context) {
                    Poll::Ready(None) => return Poll::Ready(Ok(())),
                    Poll::Ready(next) => caller = next,
                    Poll::Pending => {}
                }
            }
            if caller.is_some()
                && let Poll::Ready(stream) = connection.poll_new_outbound(context)?
                && let Some(socket) = caller.take()
            {
                outbound.spawn(async { join(TcpStream::from_std(socket)?, stream).await });
                continue;
            }
            // This also drives all the streams' traffic.
            let Some(stream) = std::task::ready!(connection.poll_next_inbound(context)?) else {
                return Poll::Ready(Err(anyhow::anyhow!("the tunnel was closed")));
            };
            if let Some(address) = target().filter(|_| inbound.len() < 2 * MAX_STREAMS) {
                inbound.spawn(async { join(TcpStream::connect(address).await?, stream).await });
            }
        }
    })
    .await
}

async fn join(mut socket: TcpStream, stream: yamux::Stream) -> io::Result<()> {
    socket.set_nodelay(true)?;
    copy_bidirectional_with_sizes(&mut socket, &mut stream.compat(), CHUNK, CHUNK).await.map(drop)
}

/// Ready to be handed to `carry`, which may run on another thread.
pub async fn accept(listener: &tokio::net::TcpListener) -> std::net::TcpStream {
    loop {
        match listener.accept().await.and_then(|(socket, _)| socket.into_std()) {
            Ok(socket) => return socket,
            // Out of files, most likely, which passes.
            Err(_) => tokio::time::sleep(std::time::Duration::from_millis(100)).await,
        }
    }
}
