//! The links between a proxy and its workers: gRPC over mutual TLS.
//!
//! A worker dials the proxy and opens a few streams. On each it is sent one request at a
//! time, and answers or hangs up. Both sides' certificates follow from the store's key, so a worker
//! needs nothing but that.

mod pool;
mod worker;

mod wire {
    include!(concat!(env!("OUT_DIR"), "/tacit.workers.v1.Proxy.rs"));
}

use std::time::Duration;

use tacit_db::Vault;
use tacit_net::{Authority, Endpoint, Identity, Peer, Trust};

pub use pool::Pool;
pub use worker::WorkerClient;

/// Enough for a batch of reads and every eviction that may run beside it.
const STREAMS: u64 = 4;
const PROXY: &str = "proxy";
const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

/// Why a side cannot start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The store cannot be unlocked.
    #[error(transparent)]
    Db(#[from] tacit_db::Error),
    /// A certificate cannot be made.
    #[error(transparent)]
    Net(#[from] tacit_net::Error),
    /// The system refuses a thread or a socket.
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

fn endpoint(vault: &Vault, name: &str) -> Result<Endpoint, Error> {
    let authority = Authority::new(&*vault.secret("workers")?, "tacit workers")?;
    Ok(Endpoint {
        identity: Identity::from_pem(&authority.issue(&Peer::node(name))?)?,
        trust: Trust::new(authority.certificate())?,
        patience: Duration::from_secs(5),
    })
}
