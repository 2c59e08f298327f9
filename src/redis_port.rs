//! The port on which a server or a gateway takes Redis clients.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, getrlimit};
use tacit_db::Location;
use tacit_resp::{AuditLog, Backend, Config, Server};
use tacit_sites::Site;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::usage;
use crate::options::is_beyond_loopback;
use crate::shared::HolderConfig;
use crate::stop::Stop;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Listen {
    /// Where to listen. Without users and TLS it must be a loopback address. Port 0 picks a free port.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:6379")]
    listen: String,
    /// Listen beyond loopback without TLS, where the network can read every password, key and value.
    #[arg(long)]
    allow_plaintext: bool,
    /// The most connections at once [default: 10000, or half the limit on open files].
    #[arg(long, value_name = "COUNT")]
    max_clients: Option<NonZeroUsize>,
}

/// A port that is bound, and not yet served.
pub struct RedisPort(Server);

impl Listen {
    /// It needs a runtime, on which it rotates the audit log.
    pub fn bind(&self, store: &Location, adjust: impl FnOnce(&mut Config)) -> Result<RedisPort> {
        let mut config = crate::globals::access(store)?;
        // Clients must leave descriptors for the store.
        let files = getrlimit(Resource::Nofile).current.and_then(|n| usize::try_from(n).ok());
        let usual = config.max_clients.min(files.unwrap_or(usize::MAX) / 2);
        config.max_clients = self.max_clients.map_or(usual, NonZeroUsize::get);
        adjust(&mut config);
        if let Some(log) = config.audit_log() {
            let hang_ups = signal(SignalKind::hangup()).context("cannot handle signals")?;
            tokio::spawn(rotate(log, hang_ups));
        }
        // Without users it is refused for that.
        let is_exposed = config.has_users() && is_beyond_loopback(&self.listen);
        ensure!(
            !is_exposed || config.has_tls() || self.allow_plaintext,
            usage(format!(
                "cannot listen on {} without TLS, since the network could read every password, key \
                 and value. Add [tls] to the config file, or give --allow-plaintext if the network is \
                 private",
                self.listen
            ))
        );
        Ok(RedisPort(Server::bind_with(&self.listen, config)?))
    }
}

impl RedisPort {
    /// The signals that stop its server. It needs a runtime.
    pub fn stop_signals(&self) -> Result<Stop> {
        let rotates = self.0.config().audit_log().is_some();
        Stop::listen().map(|stop| if rotates { stop.without_hang_ups() } else { stop })
    }

    /// Says that it is ready, and serves until `shutdown` completes.
    pub async fn serve(
        self,
        backend: impl Into<Backend>,
        shutdown: impl Future<Output = ()>,
    ) -> std::io::Result<()> {
        self.announce()?;
        self.0.run(backend, shutdown).await
    }

    /// How to treat clients while this site holds a shared store.
    pub fn holder_config(&self, transaction_idle: Option<Duration>) -> Result<HolderConfig> {
        let (address, config) = (self.0.local_addr()?, self.0.config().clone());
        Ok(HolderConfig { address, config, transaction_idle })
    }

    /// [`RedisPort::serve`] as one site of a shared store.
    pub async fn serve_at(
        self,
        site: Site,
        shutdown: impl Future<Output = ()>,
    ) -> std::io::Result<()> {
        self.announce()?;
        self.0.run_at(site, shutdown).await
    }

    fn announce(&self) -> std::io::Result<()> {
        let address = self.0.local_addr()?;
        if !self.0.config().has_tls() && !address.ip().is_loopback() {
            terminal::warn("with no [tls], the network can read every password, key and value");
        }
        say(format_args!("Ready for Redis clients on {address}"));
        Ok(())
    }
}

/// Opens the audit log anew at each SIGHUP.
async fn rotate(log: Arc<AuditLog>, mut hang_ups: Signal) {
    while hang_ups.recv().await.is_some() {
        match log.reopen() {
            Ok(()) => tracing::info!("reopened the audit log"),
            Err(error) => {
                tracing::error!(%error, "cannot reopen the audit log; using the old file")
            }
        }
    }
}
