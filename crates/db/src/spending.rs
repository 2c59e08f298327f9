//! Saving what an open database has asked of its providers. It keeps to a timer, and asks them nothing.

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tacit_epoch::Clock;
use tacit_home::{Spending, SpendingFile};
use tacit_log::StoreId;
use tacit_store::{Billed, Billing};

use crate::runtime::Backend;
use crate::{Result, Vault};

const SAVE_EVERY: Duration = Duration::from_secs(5);

/// The totals that have been saved. All the databases that one vault opens share them.
pub type Saved = Arc<Mutex<BTreeMap<String, Billed>>>;

pub struct SpendingSaver {
    pub billing: Billing,
    saved: Saved,
    file: SpendingFile,
    backend: Weak<dyn Backend>,
    /// When it last saved, on the steady clock. `None` once the database has ended.
    saved_at: Mutex<Option<u64>>,
}

impl SpendingSaver {
    pub fn start(vault: &Vault, id: StoreId, backend: &Arc<dyn Backend>) -> Arc<Self> {
        let saver = Arc::new(Self {
            billing: vault.repository.billing.clone(),
            saved: Arc::clone(&vault.saved_spending),
            file: vault.repository.home.spending(id),
            backend: Arc::downgrade(backend),
            saved_at: Some(Clock::now().steady()).into(),
        });
        let weak = Arc::downgrade(&saver);
        let run = move || {
            let mut has_failed = false;
            loop {
                std::thread::sleep(SAVE_EVERY);
                let Some(saved) = weak.upgrade().map(|saver| saver.save()) else { return };
                let had_failed = std::mem::replace(&mut has_failed, saved.is_err());
                if let (Err(error), false) = (saved, had_failed) {
                    tracing::warn!("`tacit info` will show too low a cost: {error}");
                }
            }
        };
        // Without the thread, the totals are still saved at the end.
        std::thread::Builder::new().name("tacit-spending".into()).spawn(run).ok();
        saver
    }

    /// Adds what has not been saved. After a failure, that goes with the next save.
    pub fn save(&self) -> Result<()> {
        let (mut saved_at, mut saved) = (self.saved_at.lock(), self.saved.lock());
        let (Some(last), Some(backend)) = (*saved_at, self.backend.upgrade()) else {
            return Ok(());
        };
        let (has_ended, totals, now) =
            (backend.ended().is_some(), self.billing.totals(), Clock::now());
        let more = totals.iter().map(|(name, total)| {
            (name.clone(), total.since(saved.get(name).copied().unwrap_or_default()))
        });
        let (served, stored) = (now.steady() - last, backend.stats().stored_bytes);
        self.file.add(&Spending::new(now.unix, served, stored, more.collect()))?;
        (*saved_at, *saved) = ((!has_ended).then_some(now.steady()), totals);
        Ok(())
    }
}
