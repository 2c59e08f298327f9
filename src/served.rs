//! Opening and closing the store that `serve`, `mount` or `nbd` works on.

use std::net::TcpListener;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use tacit_db::{Db, Error, Info, Location, Pace, Settings, Usage, Vault};
use tacit_log::Error as LogError;
use tacit_sites::Site;
use tacit_workers::Pool;
use tokio::runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;

use crate::exit::Exit;
use crate::options::{Create, Store, parse_time};
use crate::prices::{Prices, Pricing};
use crate::stop::Stop;
use crate::terminal::{self, say};
use crate::{control, metrics, pace, prefetch, report};

type Probe<T> = fn(&T) -> (Db, bool);

/// How to open a store.
#[derive(clap::Args)]
pub struct OpenArgs {
    /// Add every request that the store sees to this file, for `tacit audit`.
    #[arg(long, value_name = "FILE")]
    trace: Option<PathBuf>,
    /// Verify in the store all that the local copy has, once in this time [default: a day for each
    /// 512MiB, and from 1h to 30days].
    #[arg(long, value_name = "TIME", value_parser = parse_pass)]
    verify_every: Option<Duration>,
    /// Listen here for `tacit worker`, and hand reads and evictions to those that join.
    #[arg(long, value_name = "ADDRESS")]
    workers: Option<String>,
    /// Serve /metrics, /healthz and /readyz here, over HTTP. Metrics are as sensitive as the workload.
    #[arg(long, value_name = "ADDRESS")]
    metrics: Option<String>,
    /// Let --metrics listen beyond loopback. It has no TLS and no login.
    #[arg(long)]
    allow_plaintext_metrics: bool,
    /// Replace a server on another machine that is still alive. That one stops with an error.
    #[arg(long)]
    take_over: bool,
    #[command(flatten)]
    pricing: Pricing,
    /// Fetch neighbouring records together, and make reads of what is at hand free [default: on at
    /// a clocked pace, and for mount and nbd on demand].
    #[arg(long, value_enum, value_name = "MODE", ignore_case = true)]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "adaptive")]
    prefetch: Option<prefetch::Mode>,
    #[command(flatten)]
    pace: pace::Pacing,
    #[command(flatten)]
    create: Create,
}

fn parse_pass(text: &str) -> Result<Duration, String> {
    parse_time(text, Duration::from_secs(1)..=Duration::from_secs(365 * 24 * 3600))
}

/// What a command chooses where the arguments are silent.
#[derive(Clone, Default)]
pub struct Defaults {
    pub settings: Settings,
    /// Whether prefetch is on by default on demand, as it is on a clock.
    pub prefetches_on_demand: bool,
    /// Whether to wait for the store's writer to die.
    pub stands_by: bool,
    /// Whether its keys are those of pages and files, which need less room than small records.
    pub has_few_keys: bool,
}

impl Defaults {
    /// For a mount or a disk, where on demand the kernel's cache shows as much as prefetch does.
    pub fn for_kernel_client(settings: Settings) -> Self {
        Self { settings, prefetches_on_demand: true, stands_by: false, has_few_keys: true }
    }

    /// The settings of a new store, but for the sizes that were given.
    pub fn settings(&self, create: &Create) -> Settings {
        let settings = create.sizes.or(&self.settings);
        let capacity = settings.capacity.unwrap_or(Settings::FIRST_CAPACITY);
        // Each checkpoint writes all of this room. In a larger store the usual room is as small.
        let is_less = self.has_few_keys && capacity < 8 << 30;
        let for_files = is_less.then_some((capacity / 32).max(1 << 20));
        Settings { directory: settings.directory.or(for_files), ..settings }
    }
}

impl OpenArgs {
    /// Refuses arguments that disagree.
    pub fn check(&self) -> Result<()> {
        self.create.check()?;
        self.pace.check()
    }

    pub fn may_create(&self) -> bool {
        self.create.create
    }

    /// Opens the store, unless a signal comes first.
    pub fn open(
        &self,
        store: &Store,
        usual: &Defaults,
        runtime: &Runtime,
        stop: &mut Stop,
    ) -> Result<Option<Db>> {
        let open = match (usual.stands_by, self.take_over) {
            (true, _) => Vault::stand_by,
            (false, true) => Vault::open,
            (false, false) => Vault::open_unless_served,
        };
        let probe: Probe<Db> = |db| (db.clone(), !db.stats().is_standby);
        self.open_as(store, usual, runtime, stop, (open, probe)).map_err(|error| {
            match error.downcast_ref() {
                Some(Error::Log(LogError::Contended)) if !self.take_over => Exit::InUse.because(
                    "a server on another machine has this store. Stop it, or give --take-over to \
                     replace it. `serve --standby` waits for it to die",
                ).into(),
                _ => error,
            }
        })
    }

    /// The same as one site of a shared store.
    pub fn join(
        &self,
        store: &Store,
        usual: &Defaults,
        runtime: &Runtime,
        stop: &mut Stop,
    ) -> Result<Option<Site>> {
        let open = |vault: &Vault| Site::new(vault.clone());
        let probe: Probe<Site> = |site| (site.db(), site.ready().now_or_never().is_some());
        let usual = Defaults { stands_by: true, ..usual.clone() };
        let site = self.open_as(store, &usual, runtime, stop, (open, probe))?;
        if let Some(site) = &site {
            ensure!(
                !runtime.block_on(control::has_unshared_server(&site.db().info().key_path)),
                Exit::InUse.because(
                    "a server on this machine has the store without --shared, so this one could serve \
                     nothing. Start both with --shared, or use one process: `tacit serve --mount DIR`"
                )
            );
            let what = match site.db().info().pace {
                Pace::Burst => ", and its bursts of frames in the same way",
                Pace::OnDemand => ", when that asks, and roughly how much",
                _ => "",
            };
            say(format_args!("The store also sees each site that shares it{what}."));
        }
        Ok(site)
    }

    /// `probe` gives the database, and whether it takes commands.
    fn open_as<T: Clone + Send + Sync + 'static>(
        &self,
        store: &Store,
        usual: &Defaults,
        runtime: &Runtime,
        stop: &mut Stop,
        (open, probe): (impl FnOnce(&Vault) -> tacit_db::Result<T> + Send + 'static, Probe<T>),
    ) -> Result<Option<T>> {
        self.check()?;
        let fault = "--take-over does not go with --standby or --shared, which wait for their turn";
        ensure!(!(self.take_over && usual.stands_by), Exit::Usage.because(fault));
        let mut vault =
            self.verify_every.into_iter().fold(store.vault()?, Vault::with_verification_every);
        let given = self.pace.given(&vault)?;
        vault = given.clone().into_iter().fold(vault, Vault::with_pace);
        if let Some(path) = &self.trace {
            vault = vault.with_trace(path)?;
        }
        if let Some(prefetch) = self.prefetch {
            vault = vault.with_prefetch(prefetch.into());
        } else if usual.prefetches_on_demand {
            vault = vault.with_prefetch_on_demand();
        }
        let listen = |at| TcpListener::bind(at).with_context(|| format!("cannot listen on {at}"));
        let listener = self.workers.as_ref().map(listen).transpose()?;
        let (subject, timer) = self
            .metrics
            .as_deref()
            .map(|at| metrics::start(at, self.allow_plaintext_metrics))
            .transpose()?
            .unzip();
        vault = timer.into_iter().fold(vault, Vault::with_timer);
        let prices = match &store.location {
            Location::Cloud { scheme, .. } if given != Some(Pace::OnDemand) => {
                Some(self.pricing.of(scheme)?)
            }
            _ => None,
        };
        let created = self.create.apply(&vault, &usual.settings(&self.create))?;
        if let Some(listener) = listener {
            let (address, pool) = (listener.local_addr()?, Pool::start(listener, &vault)?);
            say(format_args!("Listening for workers on {address}"));
            vault = vault.with_workers(Arc::new(pool));
        }
        // Recovery can be slow, and is safe to abandon at any point.
        let (opened, opening) = tokio::sync::oneshot::channel();
        let named = vault.clone();
        std::thread::spawn(move || opened.send(open(&named)).is_ok());
        let Some(opened) = runtime.block_on(stop.unless(opening)) else { return Ok(None) };
        let opened = opened??;
        let db = probe(&opened).0;
        crate::allocator::set_memory(db.info().memory);
        self.announce(store, db.info(), created, usual.stands_by);
        if let Some((prices, schedule)) = prices.zip(db.info().schedule.as_ref()) {
            say_cost(&prices, &vault.usage_on_a_clock(&schedule.rungs, db.stats().copy.room)?);
        }
        if let Some((subject, opened)) = subject.map(|subject| (subject, opened.clone())) {
            subject.set(move || probe(&opened));
        }
        Ok(Some(opened))
    }

    fn announce(&self, store: &Store, info: &Info, created: bool, stands_by: bool) {
        let verb = if created { "Made" } else { "Opened" };
        say(format_args!("{verb} the store at {}: {}.", store.location, report::capacity(info)));
        if created {
            terminal::say_bucket_size(info);
        }
        terminal::say_where_the_key_is(&info.key_path);
        pace::say_origin(info, stands_by);
        say(pace::disclosure(info));
        prefetch::disclosure(info).inspect(|line| say(line));
        if !created {
            self.create.warn_of_other_sizes(info);
        }
        terminal::warn_if_unpinned(info.pinned, info.last_written);
    }
}

/// Says what a clocked pace costs on a cloud store, from its usage on each rung, fastest first.
fn say_cost(prices: &Prices, usages: &[Usage]) {
    let totals: Vec<_> = usages.iter().map(|it| prices.money(prices.bill(it).total)).collect();
    let cost = match &totals[..] {
        [top, .., bottom] => format!("from {bottom} a month when idle to {top} at its top rate"),
        totals => format!("{} a month, busy or idle", totals.concat()),
    };
    say(format_args!(
        "This pace costs about {cost}. `tacit plan` shows the parts, and --prices gives your own."
    ));
}

/// Waits until a signal comes or the engine stops by itself.
pub async fn until_stopped(db: &Db, stop: &mut Stop) {
    let engine = db.clone();
    stop.unless(spawn_blocking(move || engine.wait())).await;
}

/// A server that has no `INFO` logs its counters at each SIGUSR1, until it has `stopped`.
pub fn with_reports(
    db: impl Fn() -> Db,
    stopped: impl Future<Output = ()>,
) -> Result<impl Future<Output = ()>> {
    let mut asked = signal(SignalKind::user_defined1()).context("cannot handle signals")?;
    Ok(async move {
        let report = async {
            while asked.recv().await.is_some() {
                prefetch::log(&db().stats().prefetch);
            }
        };
        tokio::select! {
            () = report => {}
            () = stopped => {}
        }
    })
}

/// Closes the store. If the engine failed, that is the cause to report.
pub fn close(db: &Db, served: Result<()>) -> Result<()> {
    let closed = db.close();
    db.wait().and(closed).context("the server stopped")?;
    served?;
    if db.stats().prefetch.merges > 0 {
        prefetch::log(&db.stats().prefetch);
    }
    tracing::info!("stopped; every acknowledged write is in the store");
    Ok(())
}
