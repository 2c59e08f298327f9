//! What `tacit bench` needs and nobody else should use: a slower store, and one that hides nothing.

mod journal;
mod plain;

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use tacit_store::{Observer, Request, Store};

pub use plain::open_plain;

use crate::{Db, Result, Vault};

/// The time that is added to every round trip to a store. Clones share it.
#[derive(Clone, Default)]
pub struct Delay(Arc<AtomicU64>);

impl Delay {
    pub fn set(&self, delay: Duration) {
        self.0.store(delay.as_nanos() as u64, Ordering::Relaxed);
    }

    fn get(&self) -> Duration {
        Duration::from_nanos(self.0.load(Ordering::Relaxed))
    }
}

impl Observer for Delay {
    fn before(&self, _: &Request<'_>) -> tacit_store::Result<()> {
        std::thread::sleep(self.get());
        Ok(())
    }
}

/// The same vault, but with another store in place of the one that it names.
pub fn on_store(mut vault: Vault, store: Arc<dyn Store>) -> Vault {
    vault.repository.store = store;
    vault
}

/// Opens a store whose every request waits for `delay`. A batch of reads is one round trip.
pub fn open_delayed(vault: &Vault, delay: Delay) -> Result<Db> {
    vault.observed(Arc::new(delay)).open_patiently()
}
