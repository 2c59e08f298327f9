//! The state that all connections share.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_cluster::Gateway;
use tacit_db::{Db, ExpiryListener};
use tokio::time::Instant;

use super::monitors::Monitors;
use super::slow_log::SlowLog;
use super::txn_ids::TxnIds;
use super::wait_queues::WaitQueues;
use crate::access::config::Config;
use crate::commands::cursors::Cursors;
use crate::commands::pubsub::{Class, EventClasses, Events, Hub, Mailbox};
use crate::commands::script_cache::Scripts;
use crate::protocol::Protocol;

pub(crate) struct Shared {
    pub backend: Backend,
    pub address: SocketAddr,
    pub config: Config,
    pub queues: Arc<WaitQueues>,
    pub started: Instant,
    pub clients: Clients,
    pub requests: AtomicU64,
    pub cursors: Mutex<Cursors>,
    pub scripts: Scripts,
    pub txn_ids: TxnIds,
    pub hub: Arc<Hub>,
    pub monitors: Monitors,
    pub slow_log: SlowLog,
}

impl Shared {
    pub fn new(backend: Backend, address: SocketAddr, config: Config) -> Arc<Shared> {
        let (queues, clients, requests, cursors, scripts, txn_ids) = Default::default();
        let (started, (hub, monitors, slow_log)) = (Instant::now(), Default::default());
        let shared = Arc::new(Shared {
            backend,
            address,
            config,
            queues,
            started,
            clients,
            requests,
            cursors,
            scripts,
            txn_ids,
            hub,
            monitors,
            slow_log,
        });
        shared.set_event_classes(shared.config.keyspace_events);
        shared
    }

    pub fn set_event_classes(&self, classes: EventClasses) {
        let hub = self.hub.clone();
        hub.set_classes(classes);
        let tell = move |expired: Vec<(u8, Bytes)>| {
            let events = Events::new(&hub);
            expired.iter().for_each(|(database, key)| {
                events.notify(Class::Expired, "expired", *database, key)
            });
            events.into_held().publish(&hub);
        };
        let listener = classes.publishes(Class::Expired).then(|| Arc::new(tell) as ExpiryListener);
        self.backend.store().inspect(|db| db.on_expiry(listener));
    }
}

/// Where the data is.
#[non_exhaustive]
pub enum Backend {
    /// A store that this process has opened.
    Store(Db),
    /// A confidential cluster, which has only the commands that read, store and delete strings.
    Cluster(Gateway),
}

impl Backend {
    pub(crate) fn store(&self) -> Option<&Db> {
        if let Backend::Store(db) = self { Some(db) } else { None }
    }

    pub(crate) fn is_standby(&self) -> bool {
        self.store().is_some_and(|db| db.stats().is_standby)
    }
}

impl From<Db> for Backend {
    fn from(db: Db) -> Backend {
        Backend::Store(db)
    }
}

impl From<Gateway> for Backend {
    fn from(gateway: Gateway) -> Backend {
        Backend::Cluster(gateway)
    }
}

/// The open connections, by id.
#[derive(Default)]
pub(crate) struct Clients {
    pub profiles: Mutex<BTreeMap<u64, Arc<Mutex<Profile>>>>,
    pub accepted: AtomicU64,
    /// Connections that found the server full.
    pub rejected: AtomicU64,
    /// The bytes of their unread replies, and of the requests behind those.
    pub backlog: AtomicUsize,
}

/// The part of a connection's state that CLIENT LIST shows. Its texts hold no space or line break.
pub(crate) struct Profile {
    pub peer: SocketAddr,
    /// Empty for a guest.
    pub user: String,
    pub name: String,
    pub library: String,
    pub library_version: String,
    pub protocol: Protocol,
    pub connected: Instant,
    pub active: Instant,
    pub last_command: &'static str,
    pub database: u8,
    /// How many it has of each topic.
    pub subscriptions: [usize; 3],
    pub mailbox: Arc<Mailbox>,
}
