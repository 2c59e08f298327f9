//! A [`Volume`] as a network block device: fixed newstyle negotiation, and simple replies.
//!
//! Requests run side by side and share epochs. Every write is durable before its reply, so FLUSH
//! and FUA have nothing left to do, and any number of connections see one another's writes.

mod negotiation;
mod tls;
mod transmission;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use rustix::net::sockopt;
use tacit_files::Volume;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, UnixListener};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

pub use self::tls::Tls;

/// The longest read or write.
const MAX_PAYLOAD: u32 = 32 << 20;
/// The bytes of requests that all connections together may have in flight. One may have a third, so
/// that a client that stalls holds up no other.
const IN_FLIGHT_BYTES: usize = 3 * MAX_PAYLOAD as usize;
const MOST_CONNECTIONS: usize = 256;
const NEGOTIATION_TIMEOUT: Duration = Duration::from_secs(10);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
/// How long the requests under way have to finish at a stop.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
/// The silence before a client is first probed, and the pause between the system's probes.
const PROBE_AFTER: Duration = Duration::from_secs(30);
const PROBE_EVERY: Duration = Duration::from_secs(10);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// Where clients come from.
pub enum Listener {
    /// Whoever may open the socket.
    Unix(UnixListener),
    /// Whoever has a certificate from the authority.
    Tcp(TcpListener, Tls),
}

impl Listener {
    async fn accept(&self) -> io::Result<(Box<dyn Stream>, Option<Tls>)> {
        match self {
            Self::Unix(listener) => Ok((Box::new(listener.accept().await?.0), None)),
            Self::Tcp(listener, tls) => {
                let (stream, _) = listener.accept().await?;
                stream.set_nodelay(true)?;
                // Otherwise a client whose machine is gone would keep its place for ever.
                sockopt::set_socket_keepalive(&stream, true)?;
                sockopt::set_tcp_keepidle(&stream, PROBE_AFTER)?;
                sockopt::set_tcp_keepintvl(&stream, PROBE_EVERY)?;
                Ok((Box::new(stream), Some(tls.clone())))
            }
        }
    }
}

/// What the connections share.
#[derive(Clone)]
struct Server {
    volume: Volume,
    /// Counts the bytes in flight.
    room: Arc<Semaphore>,
    stopping: CancellationToken,
}

/// Serves until `stop`, and then answers the requests that are under way.
pub async fn serve(volume: Volume, listener: Listener, stop: impl Future<Output = ()>) {
    let room = Arc::new(Semaphore::new(IN_FLIGHT_BYTES));
    let server = Server { volume, room, stopping: CancellationToken::new() };
    let (mut connections, mut stop) = (JoinSet::new(), std::pin::pin!(stop));
    loop {
        tokio::select! {
            () = &mut stop => break,
            accepted = listener.accept(), if connections.len() < MOST_CONNECTIONS => match accepted {
                Ok((stream, tls)) => {
                    connections.spawn(serve_client(stream, tls, server.clone()));
                    if connections.len() == MOST_CONNECTIONS {
                        tracing::warn!("there are {MOST_CONNECTIONS} NBD connections, so new ones wait");
                    }
                }
                // Usually too many open files, which passes when a connection closes.
                Err(_) => sleep(ACCEPT_PAUSE).await,
            },
            Some(ended) = connections.join_next() => {
                if let Ok(Err(error)) = ended && error.kind() == io::ErrorKind::InvalidData {
                    tracing::warn!("closed an NBD connection: {error}");
                }
            }
        }
    }
    drop(listener);
    server.stopping.cancel();
    timeout(SHUTDOWN_TIMEOUT, connections.join_all()).await.ok();
}

async fn serve_client(stream: Box<dyn Stream>, tls: Option<Tls>, server: Server) -> io::Result<()> {
    let agreed = timeout(NEGOTIATION_TIMEOUT, negotiation::run(stream, tls, &server.volume));
    let Some(agreed) = server.stopping.run_until_cancelled(agreed).await else { return Ok(()) };
    match agreed?? {
        Some(stream) => transmission::run(stream, server).await,
        None => Ok(()),
    }
}

fn require(condition: bool, otherwise: &'static str) -> io::Result<()> {
    if condition { Ok(()) } else { Err(io::Error::new(io::ErrorKind::InvalidData, otherwise)) }
}
