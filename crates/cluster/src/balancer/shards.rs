//! A balancer's calls to its shards. Each goes to all of them, and fails if any one does.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::future::join_all;
use tacit_batch::{Count, Router};
use tacit_log::{decode, encode};
use tacit_net::{Endpoint, cause};
use tacit_store::retry_async;
use tokio::time::{Instant, timeout};
use tonic::Code;
use tonic::transport::Channel;

use crate::keys::Routing;
use crate::position::Position;
use crate::wire::shard_client::ShardClient;
use crate::wire::{Batch, Hello, large_messages};
use crate::{Config, MALFORMED, NodeKey, Role, SILENT};

struct Connection {
    client: ShardClient<Channel>,
    seen: Position,
    rows: u64,
    room: u64,
    records: Count,
}

pub struct ShardClients {
    config: Arc<Config>,
    clients: Vec<Connection>,
    /// The first shard to answer gives it.
    key: Option<NodeKey>,
    incarnation: u64,
    sequence: u64,
    /// When the shards last said how many records they hold.
    counted: Instant,
}

/// Every shard's result, or the first failure with its shard's name.
fn all<T>(results: Vec<Result<T, String>>) -> Result<Vec<T>, String> {
    let name = |(index, result): (usize, Result<T, String>)| {
        result.map_err(|cause| format!("shard {index} failed: {cause}"))
    };
    results.into_iter().enumerate().map(name).collect()
}

impl ShardClients {
    pub fn new(config: Arc<Config>, endpoint: &Endpoint) -> Self {
        let shard = |(index, address): (usize, &String)| Connection {
            client: large_messages!(ShardClient::new(
                endpoint.channel(&Role::Shard.name(index), address)
            )),
            seen: Position::default(),
            rows: 0,
            room: 0,
            records: Count::default(),
        };
        let clients = config.shards.iter().enumerate().map(shard).collect();
        let (incarnation, counted) = (rand::random::<u64>() | 1, Instant::now());
        Self { config, clients, key: None, incarnation, sequence: 0, counted }
    }

    pub fn positions(&self) -> Vec<u8> {
        encode(&self.clients.iter().map(|shard| shard.seen).collect::<Vec<_>>())
    }

    /// The rows of a shard, as of the last greeting.
    pub fn shard_rows(&self) -> u64 {
        self.clients.first().map_or(0, |shard| shard.rows)
    }

    /// How many more records are sure to fit, by the shards' last answers.
    pub fn room(&self) -> Count {
        let room = self.clients.first().map_or(0, |shard| shard.room);
        Count::room(room, self.clients.iter().map(|shard| shard.records))
    }

    /// Brings the room up to date, if other balancers have had longer than `epoch` to use it.
    pub async fn recount(&mut self, epoch: Duration) -> Result<(), String> {
        if self.config.balancers.len() > 1 && self.counted.elapsed() > epoch {
            self.greet(&[]).await?;
        }
        Ok(())
    }

    /// Checks that every shard is serving, and has passed both what this balancer saw and `seen`.
    pub async fn greet(&mut self, seen: &[Position]) -> Result<Router, String> {
        let (config, key) = (&*self.config, self.key.as_ref().map_or(&[][..], |key| key.secret()));
        let calls = self.clients.iter_mut().enumerate().map(|(index, shard)| async move {
            let positions: Vec<Position> =
                seen.get(index).into_iter().chain([&shard.seen]).copied().collect();
            // Every shard knows the past, so one is asked about it.
            let hello = Hello::new(config, key, &positions, if index == 0 { seen } else { &[] });
            let greeting =
                timeout(config.patience(), shard.client.greet(hello)).await.map_err(|_| SILENT)?;
            let greeting = greeting.map_err(|status| cause(&status))?.into_inner();
            shard.seen = decode(&greeting.position, "it").map_err(|_| MALFORMED)?;
            (shard.rows, shard.room) = (greeting.rows, greeting.room);
            shard.records = Count::from_bytes(&greeting.records).ok_or(MALFORMED)?;
            let routing: Routing = decode(&greeting.routing, "it").map_err(|_| MALFORMED)?;
            Ok((config.recognise(&greeting.key).ok_or(MALFORMED)?, routing))
        });
        let keys = join_all(calls).await;
        self.key = self.key.take().or_else(|| keys.iter().flatten().next().map(|it| it.0.clone()));
        let router = all(keys)?[0].1.router();
        self.counted = Instant::now();
        if self.clients.iter().any(|shard| shard.seen.generation != self.clients[0].seen.generation)
        {
            return Err(
                "some shards are from before an import or a reshard. Start them again".into()
            );
        }
        Ok(router)
    }

    /// Sends each shard its batch, again and again if need be, and returns their responses.
    pub async fn apply(&mut self, batches: Vec<Bytes>) -> Result<Vec<Bytes>, String> {
        self.sequence += 1;
        let (incarnation, sequence, patience) =
            (self.incarnation, self.sequence, self.config.patience());
        let calls = self.clients.iter_mut().zip(batches).map(|(shard, requests)| async move {
            let batch = Batch { incarnation, sequence, position: encode(&shard.seen), requests };
            let mut last_failure = SILENT.to_owned();
            let send = || {
                let (mut client, batch) = (shard.client.clone(), batch.clone());
                async move { client.apply(batch).await }
            };
            let tries = retry_async(send, |status| {
                last_failure = cause(status);
                status.code() != Code::FailedPrecondition
            });
            let Ok(Ok(answer)) = timeout(patience, tries).await else { return Err(last_failure) };
            let answer = answer.into_inner();
            shard.seen = decode(&answer.position, "it").map_err(|_| MALFORMED)?;
            shard.records = Count::from_bytes(&answer.records).ok_or(MALFORMED)?;
            Ok(Some(answer.responses)
                .filter(|rows| rows.len() == batch.requests.len())
                .ok_or(MALFORMED)?)
        });
        all(join_all(calls).await).inspect(|_| self.counted = Instant::now())
    }
}
