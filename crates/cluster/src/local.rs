//! A whole cluster in one process, with the same connections as between machines.

use std::net::Ipv4Addr;

use tacit_home::WriterLock;
use tacit_net::Peer;
use tokio::net::TcpListener;
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::error::require;
use crate::memory::require_room;
use crate::position::PositionFile;
use crate::shard::Shard;
use crate::{Config, Error, Gateway, Owner, Pace, Result, Role, Settings, balancer};

/// Every node of a cluster, on loopback ports. They stop when this is dropped.
pub struct Local {
    config: Config,
    gateway: Gateway,
    nodes: JoinSet<Result<()>>,
    _lock: WriterLock,
}

impl Local {
    /// Starts the nodes and a gateway with all rights, and waits until they are ready.
    pub async fn start(owner: &Owner, balancers: usize, pace: Pace) -> Result<Self> {
        // Here the shards take turns, as the balancers do.
        let shape = owner.layout()?.shape();
        let bytes =
            shape.shard_bytes().saturating_mul(shape.shards.saturating_mul(balancers) as u64);
        Self::with_patience(owner, balancers, pace, Config::patience_for(bytes)).await
    }

    /// Refuses a cluster that one process on this machine cannot run.
    pub fn check(settings: Settings, balancers: usize) -> Result<()> {
        let shape = settings.shape()?;
        // Each shard keeps one of the runtime's 512 threads for blocking work.
        require!(
            (1..=64).contains(&balancers) && shape.shards <= 256,
            "one process runs from 1 to 64 balancers, and up to 256 shards"
        );
        require_room(shape.shard_bytes() * shape.shards as u64)
    }

    pub(crate) async fn with_patience(
        owner: &Owner,
        balancers: usize,
        pace: Pace,
        patience_ms: u64,
    ) -> Result<Self> {
        let (lock, mut config) = (owner.lock()?, owner.config()?);
        let settings = owner.layout()?.settings;
        Self::check(settings, balancers)?;
        let shards = listen(settings.shards, &mut config.shards).await?;
        let balancers = listen(balancers, &mut config.balancers).await?;
        config.patience_ms = patience_ms;
        let endpoint = |role: Role, index| owner.endpoint(&config, &Peer::node(role.name(index)));

        let (mut nodes, count) = (JoinSet::new(), shards.len());
        let seen = PositionFile::new(owner.home().clone(), config.id(), Owner::ADMIN).load()?;
        let (recovered, mut reports) = mpsc::unbounded_channel();
        for (index, listener) in shards.into_iter().enumerate() {
            let (endpoint, recovered) = (endpoint(Role::Shard, index)?, recovered.clone());
            let shard =
                Shard { config: config.clone(), index, endpoint, key: Some(owner.node_key()) };
            nodes.spawn(
                shard.run_after(seen.clone(), listener, move || recovered.send(()).unwrap_or(())),
            );
        }
        // All have recovered or failed before this goes on, so none writes once the lock is gone.
        drop(recovered);
        for _ in 0..count {
            if reports.recv().await.is_none() {
                return Err(failure(&mut nodes).await);
            }
        }
        for (index, listener) in balancers.into_iter().enumerate() {
            nodes.spawn(balancer::run(config.clone(), endpoint(Role::Balancer, index)?, listener));
        }
        let client = owner.client(&config, Owner::ADMIN, Owner::ALL_RIGHTS)?;
        let gateway = Gateway::start(config.clone(), client, owner.home().clone(), None, pace)?;
        gateway.settled().await.map_err(Error::Refused)?;
        Ok(Self { config, gateway, nodes, _lock: lock })
    }

    /// The config with which more gateways can connect.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// The gateway.
    pub fn gateway(&self) -> &Gateway {
        &self.gateway
    }

    /// Waits until a node stops, and returns why.
    pub async fn failure(&mut self) -> Error {
        failure(&mut self.nodes).await
    }
}

async fn failure(nodes: &mut JoinSet<Result<()>>) -> Error {
    match nodes.join_next().await {
        Some(Ok(Err(error))) => error,
        _ => Error::Refused("a node stopped".to_owned()),
    }
}

async fn listen(count: usize, addresses: &mut Vec<String>) -> Result<Vec<TcpListener>> {
    let failed = |error| Error::Refused(format!("cannot listen on loopback: {error}"));
    let mut listeners = Vec::new();
    for _ in 0..count {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(failed)?;
        addresses.push(listener.local_addr().map_err(failed)?.to_string());
        listeners.push(listener);
    }
    Ok(listeners)
}
