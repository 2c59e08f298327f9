//! Verifying all that a cluster's shards would recover from, while they run.

use std::sync::Arc;

use tacit_admin::{OptionalLease, Step, Watcher};

use super::Owner;
use super::reader::LogReader;
use crate::memory::require_room;
use crate::position::Seen;
use crate::shard::{Replayed, ShardStorage};
use crate::{Error, Result};

/// What a check found.
#[derive(Clone, Debug)]
pub struct Checked {
    /// Each fault.
    pub damage: Vec<String>,
    /// Whether a gateway on this machine has seen the shards. If not, a rollback may go unnoticed.
    pub pinned: bool,
}

/// Turns a sign of damage into a note of it, which starts with `place`.
pub(super) fn tolerate<T>(
    result: std::result::Result<T, impl Into<Error>>,
    place: &str,
    damage: &mut Vec<String>,
) -> Result<Option<T>> {
    damage.push(match result.map_err(Into::into) {
        Err(Error::Log(tacit_log::Error::Damaged(what))) => format!("{place}{what}"),
        Err(Error::Log(tacit_log::Error::NewerKey(what))) => {
            format!("{place}{what} fails authentication")
        }
        Err(Error::Lost(what)) => what,
        result => return result.map(Some),
    });
    Ok(None)
}

impl Owner {
    /// Reads the cluster's log, and each shard's snapshot and log. It fences nobody.
    pub fn check(&self, watcher: Watcher<'_>) -> Result<Checked> {
        let (seen, mut damage) = (self.seen()?, Vec::new());
        let read = self.read_log().and_then(|log| Ok((log.layout()?, log.past)));
        if let Some((layout, past)) = tolerate(read, "", &mut damage)? {
            require_room(layout.shape().shard_bytes())?;
            tolerate(seen.check_past(&past, layout.generation), "", &mut damage)?;
            for index in 0..layout.settings.shards {
                watcher(Step::Reading, index as u64, layout.settings.shards as u64);
                let (storage, place) = (self.storage(layout, index)?, format!("shard {index}: "));
                let checked = check_shard(&storage, &seen, &place, &mut damage);
                tolerate(checked, &place, &mut damage)?;
            }
            self.require_current(layout)?;
        }
        Ok(Checked { damage, pinned: seen.is_any() && self.home.is_original(self.master.id()) })
    }
}

/// Notes the faults that it can read past, and fails at any other.
fn check_shard(
    storage: &ShardStorage,
    seen: &Seen,
    place: &str,
    damage: &mut Vec<String>,
) -> Result<()> {
    let (store, mut lease) = (&*storage.store, OptionalLease::new(Arc::clone(&storage.store))?);
    let (mut log, manifest) = LogReader::start(storage)?;
    let pieces = storage.contents(&manifest)?.0;
    let lost = manifest.lost_fences(store)?.into_iter();
    damage.extend(lost.map(|number| format!("{place}the fence in record {number} is lost")));

    let mut first_fault = Vec::new();
    let loaded = Replayed::load(storage, &manifest, || lease.renew());
    let mut replayed = tolerate(loaded, place, &mut first_fault)?;
    if replayed.is_none() {
        let mut faults = Vec::new();
        for name in &pieces {
            let object = store.get(name).map_err(tacit_log::Error::from);
            let opened =
                object.and_then(|mut object| storage.open_piece(name, &mut object).map(drop));
            tolerate(opened, place, &mut faults)?;
            lease.renew()?;
        }
        damage.extend(if faults.is_empty() { first_fault } else { faults });
    }
    while let Some((mark, entry)) = log.read()? {
        replayed.as_mut().map(|replayed| replayed.apply(mark, entry)).transpose()?;
        lease.renew()?;
    }
    replayed.map(Replayed::finish).transpose()?;
    seen.check(storage.index, |position| position.check(storage.layout.generation, log.chain()))
}
