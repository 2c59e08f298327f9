//! `tacit serve`.

use std::io;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::process::{Resource, getrlimit};
use tacit_db::{Db, Info};
use tacit_resp::{AuditLog, Config, Server};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::options::{Create, Store, parse_duration};
use crate::pace;
use crate::terminal::{self, say, size};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Where to listen. Without users it must be a loopback address. Port 0 picks a free port.
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:6379")]
    listen: String,
    /// A TOML file that sets up TLS, users and the audit log.
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The most connections at once [default: 10000, or half the limit on open files].
    #[arg(long, value_name = "COUNT")]
    max_clients: Option<NonZeroUsize>,
    /// How long an interactive transaction may go without a command [default: 30s].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    transaction_idle: Option<Duration>,
    /// Add every request that the store sees to this file, for `tacit audit`.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    #[command(flatten)]
    pace: pace::Pacing,
    #[command(flatten)]
    create: Create,
}

impl Args {
    fn config(&self) -> Result<Config> {
        let mut config = match &self.config {
            Some(path) => Config::load(path, &self.store.location)?,
            None => Config::default(),
        };
        // Clients must leave descriptors for the store.
        let files = getrlimit(Resource::Nofile).current.and_then(|n| usize::try_from(n).ok());
        let usual = config.max_clients.min(files.unwrap_or(usize::MAX) / 2);
        config.max_clients = self.max_clients.map_or(usual, NonZeroUsize::get);
        Ok(config)
    }
}

pub fn run(args: &Args) -> Result<()> {
    args.create.check()?;
    let (pace, config) = (args.pace.pace()?, args.config()?);
    let (has_tls, audit_log) = (config.has_tls(), config.audit_log());
    // The port comes first, so that a server that cannot listen neither makes nor fences a store.
    let server = Server::bind_with(&args.listen, config)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let mut stop = runtime.block_on(async { Stop::listen() }).context("cannot handle signals")?;
    if let Some(log) = audit_log {
        let hang_ups = runtime.block_on(async { signal(SignalKind::hangup()) });
        runtime.spawn(rotate(log, hang_ups.context("cannot handle signals")?));
    }

    let mut vault = args.store.vault()?.with_pace(pace);
    if let Some(path) = &args.trace {
        vault = vault.with_trace(path)?;
    }
    let created = args.create.apply(&vault)?;
    // Recovery can be slow, and is safe to abandon at any point.
    let opening = runtime.spawn_blocking(move || vault.open());
    let opened = runtime.block_on(async {
        tokio::select! {
            opened = opening => Some(opened),
            () = stop.requested() => None,
        }
    });
    let Some(opened) = opened else {
        runtime.shutdown_background();
        return Ok(());
    };
    let db = opened??;
    if let Some(limit) = args.transaction_idle {
        db.set_idle_limit(limit);
    }

    announce(args, db.info(), created);
    let address = server.local_addr()?;
    if !has_tls && !address.ip().is_loopback() {
        terminal::warn("with no [tls], the network can read every password, key and value");
    }
    say(format_args!("Ready for Redis clients on {address}"));
    let served = runtime.block_on(serve(server, db.clone(), stop));
    let closed = db.close();
    db.wait().and(closed).context("the server stopped")?;
    served.context("the server stopped")?;
    tracing::info!("stopped; every acknowledged write is in the store");
    Ok(())
}

/// Serves until a signal comes or the engine stops by itself.
async fn serve(server: Server, db: Db, mut stop: Stop) -> io::Result<()> {
    let engine = db.clone();
    let engine_stopped = spawn_blocking(move || engine.wait());
    let shutdown = async {
        tokio::select! {
            () = stop.requested() => {}
            _ = engine_stopped => {}
        }
    };
    server.run(db, shutdown).await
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

fn announce(args: &Args, info: &Info, created: bool) {
    say(format_args!(
        "{} the store at {}: {} in blocks of {}.",
        if created { "Made" } else { "Opened" },
        args.store.location,
        size(info.capacity),
        size(info.block_size.into()),
    ));
    if created {
        terminal::say_bucket_size(info);
    }
    terminal::say_where_the_key_is(info);
    say(pace::disclosure(info.schedule.as_ref()));
    if !created {
        args.create.warn_of_other_sizes(info);
    }
    terminal::warn_if_unpinned(info);
}

/// SIGTERM and SIGINT, which are remembered from the moment that this is made.
struct Stop {
    terminate: Signal,
    interrupt: Signal,
}

impl Stop {
    fn listen() -> io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn requested(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
