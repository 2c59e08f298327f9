//! A shard's gRPC service, which checks each caller and queues its work.

use std::sync::Arc;

use bytes::Bytes;
use tacit_log::{decode, encode};
use tacit_net::peer_of;
use tokio::sync::{mpsc, oneshot, watch};
use tonic::{Request, Response, Status};

use super::ShardWriter;
use crate::keys::Routing;
use crate::position::{PastGenerations, Position};
use crate::wire::{Batch, Greeting, Hello, Responses, shard_server};
use crate::{Config, Error, Layout, NodeKey, Result, rights};

pub const RECOVERING: &str = "it is still recovering";
const LOCKED: &str = "it waits for the key. Run `tacit cluster unlock` on the owner's machine";
const STOPPED: &str = "it has stopped";

/// How far a shard has come in starting.
#[derive(Clone)]
pub enum Stage {
    Locked,
    Recovering(NodeKey),
    Serving(NodeKey, Layout, Routing),
}

impl Stage {
    pub fn key(&self) -> Option<&NodeKey> {
        match self {
            Self::Locked => None,
            Self::Recovering(key) | Self::Serving(key, ..) => Some(key),
        }
    }
}

enum Task {
    Check { seen: Vec<Position>, former: Vec<Position> },
    Apply { sender: String, batch: Batch },
}

/// A call that waits for the shard's thread.
pub struct Work {
    task: Task,
    done: oneshot::Sender<Result<Responses>>,
}

impl Work {
    /// Fails if the shard must stop.
    pub fn run(
        self,
        writer: &mut ShardWriter,
        past: &PastGenerations,
        is_wanted: impl Fn() -> bool,
    ) -> Result<()> {
        // Its caller has given up. The later a batch is applied, the more it surprises.
        if self.done.is_closed() {
            return Ok(());
        }
        let result = match &self.task {
            Task::Check { seen, former } => past
                .check(writer.position().generation, former)
                .and_then(|()| seen.iter().try_for_each(|seen| writer.check(seen)))
                .map(|()| Bytes::new()),
            Task::Apply { sender, batch } => writer.apply(sender, batch, is_wanted),
        };
        match result {
            Err(error @ Error::Log(_)) => return Err(error),
            result => {
                let (position, records) = (encode(&writer.position()), writer.records().to_bytes());
                self.done
                    .send(result.map(|responses| Responses { position, responses, records }))
                    .ok()
            }
        };
        Ok(())
    }
}

pub struct Service {
    pub config: Arc<Config>,
    pub stage: watch::Sender<Stage>,
    pub work: mpsc::Sender<Work>,
}

impl Service {
    /// Only `UNAVAILABLE` is worth another try.
    async fn queue(&self, task: Task) -> tonic::Result<Responses> {
        match *self.stage.borrow() {
            Stage::Locked => return Err(Status::unavailable(LOCKED)),
            Stage::Recovering(_) => return Err(Status::unavailable(RECOVERING)),
            Stage::Serving(..) => {}
        }
        let (done, result) = oneshot::channel();
        self.work.send(Work { task, done }).await.ok();
        let result = result.await.map_err(|_| Status::unavailable(STOPPED))?;
        result.map_err(|error| Status::failed_precondition(error.to_string()))
    }
}

fn is_balancer(peer: &tacit_net::Peer) -> bool {
    peer.is_node() && peer.name.starts_with("balancer-")
}

#[tonic::async_trait]
impl shard_server::Shard for Service {
    async fn greet(&self, request: Request<Hello>) -> tonic::Result<Response<Greeting>> {
        let (peer, hello) = (peer_of(&request)?, request.into_inner());
        if !is_balancer(&peer)
            && !rights::client(&peer).is_some_and(|client| client.rights.administers)
        {
            return Err(Status::failed_precondition(
                "it takes calls from balancers and the owner only",
            ));
        }
        // With another number of shards, whether a batch is refused would depend on its keys.
        if hello.context != self.config.context() || hello.shards != self.config.shards.len() as u64
        {
            return Err(Status::failed_precondition("its cluster.toml differs from the caller's"));
        }
        let read = |positions| {
            decode(positions, "it")
                .map_err(|_| Status::failed_precondition("the greeting is malformed"))
        };
        let task = Task::Check { seen: read(&hello.positions)?, former: read(&hello.former)? };
        self.stage.send_if_modified(|stage| {
            let offered =
                stage.key().is_none().then(|| self.config.recognise(&hello.key)).flatten();
            offered.map(|key| *stage = Stage::Recovering(key)).is_some()
        });
        let Responses { position, records, .. } = self.queue(task).await?;
        let Stage::Serving(key, layout, routing) = self.stage.borrow().clone() else {
            return Err(Status::unavailable(RECOVERING));
        };
        let secrets =
            is_balancer(&peer).then(|| (key.secret().to_vec(), records, encode(&routing)));
        let (key, records, routing) = secrets.unwrap_or_default();
        let (rows, room) = (layout.shape().rows(), layout.settings.records);
        Ok(Response::new(Greeting { position, key, rows, room, records, routing }))
    }

    async fn apply(&self, request: Request<Batch>) -> tonic::Result<Response<Responses>> {
        let peer = peer_of(&request)?;
        if !is_balancer(&peer) {
            return Err(Status::failed_precondition("it takes batches from balancers only"));
        }
        let task = Task::Apply { sender: peer.name, batch: request.into_inner() };
        self.queue(task).await.map(Response::new)
    }
}
