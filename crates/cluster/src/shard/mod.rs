//! A shard: it answers batches one at a time, on a thread of its own.
//!
//! A shard with no key waits for one. The owner gives it with [`unlock`], and so does any balancer
//! that has it from another shard, so a confidential cluster needs its owner only when all of its
//! nodes have stopped at once.

mod recovery;
mod service;
mod storage;
mod writer;

use std::sync::Arc;

use tacit_log::header;
use tacit_net::Endpoint;
use tokio::net::TcpListener;
use tokio::sync::{mpsc, watch};

pub(crate) use self::recovery::{BatchName, Replayed, name_of};
use self::service::{Service, Stage, Work};
pub(crate) use self::storage::{ShardStorage, fresh_salt};
pub(crate) use self::writer::{ReplacedShard, ShardWriter};
use crate::error::require;
use crate::layout::{ClusterLog, MOST_NODES, connect};
use crate::memory::require_room;
use crate::position::{PastGenerations, Position};
use crate::wire::shard_client::ShardClient;
use crate::wire::shard_server::ShardServer;
use crate::wire::{Hello, large_messages};
use crate::{Config, Error, Location, NodeKey, Result, Role, off_runtime};

/// A shard that is about to run.
pub struct Shard {
    /// The cluster's config.
    pub config: Config,
    /// Its number.
    pub index: usize,
    /// Its certificate.
    pub endpoint: Endpoint,
    /// The nodes' key, if its host is trusted with that.
    pub key: Option<NodeKey>,
}

impl Shard {
    /// Serves until it is fenced or dropped, which is safe at any time. It calls `ready` once it
    /// has recovered.
    pub async fn run(self, listener: TcpListener, ready: impl FnOnce()) -> Result<()> {
        self.run_after(Vec::new(), listener, ready).await
    }

    /// The same, unless its log lacks something of the positions that a client has `seen`.
    pub(crate) async fn run_after(
        self,
        seen: Vec<Position>,
        listener: TcpListener,
        ready: impl FnOnce(),
    ) -> Result<()> {
        let Self { config, index, endpoint, key } = self;
        let (config, (work, queue)) = (Arc::new(config), mpsc::channel(MOST_NODES));
        let stage = watch::Sender::new(key.map_or(Stage::Locked, Stage::Recovering));
        let service = Service { config: Arc::clone(&config), stage: stage.clone(), work };
        let server = endpoint.server().serve_with_incoming(
            large_messages!(ShardServer::new(service)),
            endpoint.accept(listener),
        );
        // Connections may outlive this future. Its end must stop the thread all the same.
        let (_alive, stopped) = watch::channel(());
        let worker = async {
            let mut stages = stage.subscribe();
            stages.wait_for(|stage| stage.key().is_some()).await.ok();
            let key = stages.borrow().key().cloned();
            let Some(key) = key else { return Ok(()) };
            let opening = key.clone();
            let (writer, log) = off_runtime(move || open(&config, index, &opening)).await?;
            let (layout, ClusterLog { past, routing, .. }) = (log.layout()?, log);
            past.check(writer.position().generation, &seen)?;
            seen.get(index).map_or(Ok(()), |seen| writer.check(seen))?;
            stage.send_replace(Stage::Serving(key, layout, routing));
            ready();
            let runtime = tokio::runtime::Handle::current();
            off_runtime(move || serve(writer, &past, queue, stopped, &runtime)).await
        };
        tokio::select! {
            stopped = worker => stopped,
            served = server => served.map_err(|error| Error::Refused(error.to_string())),
        }
    }
}

fn open(config: &Config, index: usize, key: &NodeKey) -> Result<(ShardWriter, ClusterLog)> {
    let location: Location = config.store.parse()?;
    let store = connect(&location)?;
    let id = header::read(&*store)?.map(|header| header.id);
    if id != Some(config.id()) {
        return Err(Error::Lost(format!(
            "{location} does not hold this cluster's store. Check that it is mounted and intact"
        )));
    }
    let layout = ClusterLog::read(&*store, key)?.open_layout()?;
    require!(
        (layout.settings.shards, layout.settings.value_size)
            == (config.shards.len(), config.value_size),
        "the store has {} shards with values of {} bytes, and the config says otherwise. Write the \
         config again with `tacit cluster init`",
        layout.settings.shards,
        layout.settings.value_size
    );
    require_room(layout.shape().shard_bytes())?;
    let storage = ShardStorage::new(&location, key, layout, index)?;
    header::probe(&*storage.store, fresh_salt())?;
    let writer = ShardWriter::take_over(storage)?;
    let log = ClusterLog::read(&*store, key)?;
    let is_current = log.open_layout()? == layout;
    require!(is_current, "an import or a reshard ended while this shard started. Start it again");
    Ok((writer, log))
}

fn serve(
    mut writer: ShardWriter,
    past: &PastGenerations,
    mut queue: mpsc::Receiver<Work>,
    mut stopped: watch::Receiver<()>,
    runtime: &tokio::runtime::Handle,
) -> Result<()> {
    loop {
        let next = async {
            tokio::select! {
                biased;
                _ = stopped.changed() => None,
                work = queue.recv() => work,
            }
        };
        let Some(work) = runtime.block_on(next) else {
            writer.finish_saving();
            return Ok(());
        };
        work.run(&mut writer, past, || stopped.has_changed().is_ok())?;
        writer.save_if_due();
    }
}

/// Gives a shard the nodes' key, which leaves only once the shard's certificate has passed.
pub async fn unlock(
    config: &Config,
    endpoint: &Endpoint,
    index: usize,
    key: &NodeKey,
) -> Result<()> {
    let channel = endpoint.channel(&Role::Shard.name(index), config.address(Role::Shard, index)?);
    let hello = Hello::new(config, key.secret(), &[], &[]);
    match ShardClient::new(channel).greet(hello).await {
        Ok(_) => Ok(()),
        Err(status) if status.message() == service::RECOVERING => Ok(()),
        Err(status) => Err(Error::Refused(format!("shard {index}: {}", tacit_net::cause(&status)))),
    }
}
