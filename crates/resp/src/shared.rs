//! The state that all connections share.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::access::config::Config;
use crate::backend::Backend;
use crate::blocking::Lines;
use crate::clients::Clients;
use crate::commands::scripts::Scripts;
use crate::cursors::Cursors;

pub(crate) struct Shared {
    pub backend: Backend,
    pub address: SocketAddr,
    pub config: Config,
    pub lines: Arc<Lines>,
    pub started: Instant,
    pub clients: Clients,
    pub requests: AtomicU64,
    pub cursors: Mutex<Cursors>,
    pub scripts: Scripts,
}

impl Shared {
    pub fn new(backend: Backend, address: SocketAddr, config: Config) -> Arc<Shared> {
        let (lines, clients, requests, cursors, scripts) = Default::default();
        let started = Instant::now();
        Arc::new(Shared {
            backend,
            address,
            config,
            lines,
            started,
            clients,
            requests,
            cursors,
            scripts,
        })
    }
}
