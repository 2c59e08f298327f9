//! The listener, and what its connections share.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use parking_lot::Mutex;
use tacit_db::Db;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use crate::clients::{Client, Clients};
use crate::commands::scripts::Scripts;
use crate::connection;
use crate::cursors::Cursors;

/// How long a shutdown waits for replies to be delivered.
const GRACE: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// The state that all connections share.
pub(crate) struct Shared {
    pub db: Db,
    pub address: SocketAddr,
    pub started: Instant,
    pub clients: Clients,
    pub requests: AtomicU64,
    pub cursors: Mutex<Cursors>,
    pub scripts: Scripts,
}

/// A port on which Redis clients can connect.
#[derive(Debug)]
pub struct Server {
    listener: TcpListener,
}

impl Server {
    /// Listens on `address`, such as `127.0.0.1:6379`; port 0 picks a free one. It needs no runtime.
    ///
    /// # Errors
    ///
    /// Clients are not authenticated, so any address but a loopback one is refused. So is a port
    /// in use. The message names the address and the cause.
    pub fn bind(address: &str) -> io::Result<Server> {
        let refuse = |kind: ErrorKind, cause: &str| {
            io::Error::new(kind, format!("cannot listen on {address}: {cause}"))
        };
        let mut candidates: Vec<SocketAddr> = address
            .to_socket_addrs()
            .map_err(|e| refuse(e.kind(), &format!("{e}; use a form such as 127.0.0.1:6379")))?
            .collect();
        // `localhost` may also name ::1, but clients default to 127.0.0.1.
        candidates.sort_by_key(SocketAddr::is_ipv6);
        let Some(chosen) = candidates.first().filter(|chosen| chosen.ip().is_loopback()) else {
            return Err(refuse(
                ErrorKind::InvalidInput,
                "clients are not authenticated, so only a loopback address such as 127.0.0.1 is \
                 allowed",
            ));
        };
        let listener = TcpListener::bind(chosen).map_err(|error| match error.kind() {
            kind @ ErrorKind::AddrInUse => {
                let port = chosen.port();
                refuse(kind, &format!("port {port} is already in use; free it or choose another"))
            }
            kind => refuse(kind, &error.to_string()),
        })?;
        listener.set_nonblocking(true)?;
        Ok(Server { listener })
    }

    /// The address that was bound.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves `db` on the current Tokio runtime until `shutdown` completes. It then takes no more
    /// requests, and waits up to five seconds for the replies in flight to be delivered.
    pub async fn run(self, db: Db, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let shared = Arc::new(Shared {
            db,
            address: self.local_addr()?,
            started: Instant::now(),
            clients: Clients::default(),
            requests: AtomicU64::new(0),
            cursors: Mutex::default(),
            scripts: Scripts::default(),
        });
        let listener = tokio::net::TcpListener::from_std(self.listener)?;
        let (stop, stopped) = watch::channel(());
        let mut connections = JoinSet::new();
        let mut shutdown = pin!(shutdown);
        let mut failing = false;
        loop {
            tokio::select! {
                () = &mut shutdown => break,
                Some(_) = connections.join_next() => {}
                accepted = listener.accept() => match accepted {
                    Ok((stream, peer)) => {
                        failing = false;
                        let client = Client::new(shared.clone(), peer);
                        connections.spawn(connection::serve(stream, client, stopped.clone()));
                    }
                    // Usually too many open files, which passes when a connection closes.
                    Err(error) => {
                        if !std::mem::replace(&mut failing, true) {
                            tracing::warn!("cannot accept new connections for now: {error}");
                        }
                        sleep(ACCEPT_PAUSE).await;
                    }
                },
            }
        }
        drop(listener);
        stop.send_replace(());
        let delivered = async { while connections.join_next().await.is_some() {} };
        if timeout(GRACE, delivered).await.is_err() {
            connections.shutdown().await;
        }
        Ok(())
    }
}
