//! A balancer: it gathers gateways' frames into epochs, and runs one epoch at a time.
//!
//! It stores nothing, and knows nothing of other balancers.

mod epochs;
mod inbox;
mod sessions;
mod shards;

use std::sync::Arc;

use tacit_net::Endpoint;
use tokio::net::TcpListener;
use tokio::sync::mpsc;

pub(crate) use self::inbox::PAUSE_SHARE;
use self::sessions::Service;
use self::shards::ShardClients;
use crate::wire::balancer_server::BalancerServer;
use crate::wire::large_messages;
use crate::{Config, Error, Result};

/// Serves until it is dropped, which is safe at any time.
pub async fn run(config: Config, endpoint: Endpoint, listener: TcpListener) -> Result<()> {
    // Each session bounds its own share of this queue.
    let (config, (events, queue)) = (Arc::new(config), mpsc::unbounded_channel());
    let clients = ShardClients::new(Arc::clone(&config), &endpoint);
    let service =
        large_messages!(BalancerServer::new(Service { config: Arc::clone(&config), events }));
    tokio::select! {
        () = epochs::run(&config, clients, queue) => Ok(()),
        served = endpoint.server().serve_with_incoming(service, endpoint.accept(listener)) => {
            served.map_err(|error| Error::Refused(error.to_string()))
        }
    }
}
