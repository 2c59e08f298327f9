//! Reading a shard's log beside its writer, which may be faster than the reader's link.

use std::sync::Arc;

use tacit_log::{Chain, Entry, Error, Manifest, Mark, Replay, Result, check_end, list_objects};
use tacit_store::Store;

use crate::shard::ShardStorage;

/// A log from its highest manifest, as far as it went at one moment. A lease must keep it from
/// being collected.
pub struct LogReader<'a> {
    store: &'a dyn Store,
    replay: Replay<'a>,
    end: u64,
}

impl<'a> LogReader<'a> {
    /// Returns the manifest too.
    pub fn start(storage: &'a ShardStorage) -> Result<(Self, Manifest)> {
        let (store, objects) = (&*storage.store, list_objects(&*storage.store)?);
        let (replay, manifest) = Replay::start(store, Arc::clone(&storage.keys))?;
        let mut reader = Self { store, replay, end: manifest.at.number };
        reader.find_end()?;
        check_end(objects, Mark { number: reader.end, ..Mark::default() })?;
        Ok((reader, manifest))
    }

    /// Moves its end to where the log ends now, with a few requests.
    pub fn find_end(&mut self) -> Result<()> {
        let (mut step, mut is_rising) = (1_u64, true);
        while step > 0 {
            let number = self.end.saturating_add(step);
            let exists = number > self.end && !self.store.records(number, 1)?.is_empty();
            self.end = if exists { number } else { self.end };
            is_rising &= exists;
            step = if is_rising { step.saturating_mul(2) } else { step / 2 };
        }
        Ok(())
    }

    /// The log as far as it has been read.
    pub fn chain(&self) -> &Chain {
        self.replay.chain()
    }

    /// Verifies the next record, unless it is at its end.
    pub fn read(&mut self) -> Result<Option<(Mark, Entry)>> {
        let number = self.chain().tail().number + 1;
        if number > self.end {
            return Ok(None);
        }
        self.replay.forget_packs();
        let missing = || Error::Damaged(format!("record {number} of the log is missing"));
        self.replay.read()?.map(Some).ok_or_else(missing)
    }
}
