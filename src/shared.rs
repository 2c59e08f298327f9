//! Running a site of a shared store, for `serve` or `mount`.

use std::net::{Ipv4Addr, SocketAddr};
use std::pin::Pin;
use std::time::Duration;

use anyhow::{Context, Result};
use tacit_db::Db;
use tacit_resp::Config;
use tacit_sites::{Incoming, Service, Site};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::stop::Stop;

/// After this long with no holder, clients are told so.
const FIRST_WAIT: Duration = Duration::from_secs(3);

/// It completes when a signal comes, or the site has stopped by itself.
pub type Stopped<'a> = Pin<Box<dyn Future<Output = ()> + 'a>>;

/// How a site treats Redis clients while it holds the store. Any holder serves mounts too.
pub struct HolderConfig {
    pub address: SocketAddr,
    pub config: Config,
    pub transaction_idle: Option<Duration>,
}

impl Default for HolderConfig {
    fn default() -> Self {
        let address = (Ipv4Addr::UNSPECIFIED, 0).into();
        Self { address, config: Config::default(), transaction_idle: None }
    }
}

impl HolderConfig {
    async fn host(&self, db: Db, mut incoming: Incoming) {
        self.transaction_idle.inspect(|&limit| db.set_idle_limit(limit));
        let redis = tacit_resp::Host::new(db.clone(), self.address, self.config.clone());
        let files = tacit_files::Host::new(db);
        while let Some((service, stream)) = incoming.next().await {
            match service {
                Service::Redis => drop(tokio::spawn(redis.clone().serve(stream))),
                Service::Files => drop(tokio::spawn(files.clone().serve(stream))),
            }
        }
        // Each mount tells its own programs of what they had not synced.
        files.close().await.ok();
    }

    /// Runs the site, and `serve` beside it.
    pub async fn run(
        &self,
        site: &Site,
        mut stop: Stop,
        serve: impl AsyncFnOnce(Stopped<'_>) -> Result<()>,
    ) -> Result<()> {
        let (running, mut ended) = watch::channel(());
        let run = async {
            let _running = running;
            site.run(async |db, incoming| self.host(db, incoming).await).await
        };
        let serve = async {
            let mut stopped = Box::pin(async { _ = stop.unless(ended.changed()).await });
            let served = tokio::select! {
                () = &mut stopped => Ok(()),
                _ = timeout(FIRST_WAIT, site.ready()) => serve(stopped).await,
            };
            site.stop();
            served
        };
        let (ran, served) = tokio::join!(run, serve);
        ran.context("the server stopped").and(served)?;
        tracing::info!("stopped; every acknowledged write is in the store");
        Ok(())
    }
}
