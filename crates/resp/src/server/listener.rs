//! The listener.

use std::fmt;
use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tacit_sites::Site;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::connection;
use super::sites::forward::forward;
use crate::access::config::Config;
use crate::session::client::Client;
use crate::session::shared::{Backend, Shared};

/// How long a shutdown waits for replies to be delivered.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(5);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);

/// A port on which Redis clients can connect.
pub struct Server {
    listener: TcpListener,
    config: Config,
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server").field("listener", &self.listener).finish_non_exhaustive()
    }
}

impl Server {
    /// Listens on a loopback `address`, for any client: [`Server::bind_with`] the default config.
    pub fn bind(address: &str) -> io::Result<Server> {
        Server::bind_with(address, Config::default())
    }

    /// Listens on `address`, such as `127.0.0.1:6379`; port 0 picks a free one. It needs no runtime.
    ///
    /// # Errors
    ///
    /// Unless `config` has users, any address but a loopback one is refused. So is a port in use.
    /// The message names the address and the cause.
    pub fn bind_with(address: &str, config: Config) -> io::Result<Server> {
        let refuse = |kind: ErrorKind, cause: &str| {
            io::Error::new(kind, format!("cannot listen on {address}: {cause}"))
        };
        let chosen = choose(address, config.users.is_some())
            .map_err(|cause| refuse(ErrorKind::InvalidInput, &cause))?;
        let listener = TcpListener::bind(chosen).map_err(|error| match error.kind() {
            kind @ ErrorKind::AddrInUse => {
                let advice = "free it, or choose another with --listen";
                refuse(kind, &format!("port {} is already in use; {advice}", chosen.port()))
            }
            kind => refuse(kind, &error.to_string()),
        })?;
        listener.set_nonblocking(true)?;
        Ok(Server { listener, config })
    }

    /// The address that was bound.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.listener.local_addr()
    }

    /// Serves a `Db` or a `Gateway` on the current Tokio runtime until `shutdown` completes. It then
    /// takes no more requests, and waits up to five seconds for the replies in flight.
    pub async fn run(
        self,
        backend: impl Into<Backend>,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
        let shared = Shared::new(backend.into(), self.local_addr()?, self.config.clone());
        let serve =
            |stream, peer, stop| connection::serve(stream, Client::new(shared.clone(), peer), stop);
        self.accept(serve, &shared.clients.rejected, shutdown).await
    }

    /// The same for a shared store, whose holder runs the commands.
    pub async fn run_at(self, site: Site, shutdown: impl Future<Output = ()>) -> io::Result<()> {
        let config = Arc::new(self.config.clone());
        let serve = |stream, peer, stop| forward(stream, peer, site.clone(), config.clone(), stop);
        self.accept(serve, &AtomicU64::new(0), shutdown).await
    }

    /// Its config.
    pub fn config(&self) -> &Config {
        &self.config
    }

    async fn accept<F: Future<Output = io::Result<()>> + Send + 'static>(
        self,
        serve: impl Fn(TcpStream, SocketAddr, watch::Receiver<()>) -> F,
        rejected: &AtomicU64,
        shutdown: impl Future<Output = ()>,
    ) -> io::Result<()> {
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
                        while connections.try_join_next().is_some() {}
                        if connections.len() >= self.config.max_clients {
                            rejected.fetch_add(1, Ordering::Relaxed);
                            reject(stream, &self.config);
                            continue;
                        }
                        connections.spawn(serve(stream, peer, stopped.clone()));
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
        if timeout(SHUTDOWN_TIMEOUT, delivered).await.is_err() {
            connections.shutdown().await;
        }
        Ok(())
    }
}

fn choose(address: &str, has_users: bool) -> Result<SocketAddr, String> {
    let advice = "use a form such as 127.0.0.1:6379";
    let candidates = address.to_socket_addrs().map_err(|error| format!("{error}; {advice}"))?;
    // `localhost` may also name ::1, but clients default to 127.0.0.1.
    let chosen = candidates.min_by_key(SocketAddr::is_ipv6).ok_or(advice)?;
    if !has_users && !chosen.ip().is_loopback() {
        return Err(
            "with no authentication only a loopback address such as 127.0.0.1 is allowed. \
                    Add users to a config file to serve others"
                .to_owned(),
        );
    }
    Ok(chosen)
}

/// Closes a connection that is one too many, at no more cost than one write.
fn reject(stream: TcpStream, config: &Config) {
    if !config.has_tls() {
        let refusal = b"-ERR max number of clients reached\r\n";
        stream.into_std().and_then(|mut stream| stream.write_all(refusal)).ok();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_other_than_loopback_needs_users() {
        for address in ["0.0.0.0:1", "[::]:1"] {
            assert!(choose(address, false).is_err_and(|cause| cause.contains("authentication")));
            assert_eq!(choose(address, true), Ok(address.parse().unwrap()));
        }
        assert!(choose("[::1]:1", false).is_ok());
    }
}
