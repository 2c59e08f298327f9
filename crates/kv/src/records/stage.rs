//! Write sets that are stored over several epochs, and then published by one commit.

use std::collections::{HashMap, HashSet};

use tacit_oram::BlockId;

use super::change::{Change, StageId};
use super::directory::{Staged, Totals};
use super::entry::Extent;
use super::key::Key;
use super::{Effects, Records, Shape, WorkingSet, Write, WriteError};

/// Writes that are in the store, where nothing sees them yet.
pub struct Stage {
    pub id: StageId,
    /// A transaction's writes, to compare with those of its next run. A bulk load keeps none.
    writes: Option<HashMap<Key, Write>>,
    /// Whether some of its deletes are [`Marks`].
    uses_marks: bool,
}

/// Deletes that the directory has no room to stage, so that a full store can still delete.
///
/// Each is a mark on the key's live entry, which takes no room. There is one kind of mark, so one
/// stage at a time has them. Marks that it leaves behind mean nothing, and the next takes them off.
pub struct Marks {
    stage: StageId,
    /// Any entry that these keys have, or are given, is marked.
    pub keys: HashSet<Key>,
}

impl Stage {
    pub fn for_transaction(id: StageId) -> Self {
        Self { id, writes: Some(HashMap::new()), uses_marks: false }
    }

    pub fn for_load(id: StageId) -> Self {
        Self { id, writes: None, uses_marks: false }
    }

    fn write(&self, key: &[u8]) -> Option<&Write> {
        self.writes.as_ref()?.get(key)
    }

    /// Whether the space of a key's staged value is the stage's own.
    fn owns(&self, key: &[u8]) -> bool {
        !matches!(self.write(key), Some(Write::Stored { .. }))
    }

    fn note(&mut self, key: &Key, write: &Write) {
        if let Some(writes) = &mut self.writes {
            writes.insert(key.clone(), write.clone());
        }
    }

    /// Whether exactly this write is staged.
    pub fn holds(&self, key: &[u8], write: &Write) -> bool {
        match (self.write(key), write) {
            // Spares the comparison of a large value with itself.
            (Some(Write::Value { value: a, expiry: x }), Write::Value { value: b, expiry: y }) => {
                x == y && (std::ptr::eq(&a[..], &b[..]) || a == b)
            }
            (staged, write) => staged == Some(write),
        }
    }
}

/// A write on its way into a stage.
pub struct Put {
    pub key: Key,
    /// `None` for a key that is not written, and takes the same accesses as if it were.
    pub write: Option<Write>,
    /// The blocks of a long value that are written so far.
    pub chain: Vec<BlockId>,
}

impl Records {
    /// Whether publishing `stage` would do nothing that `effects` does not want.
    pub fn can_publish(&self, stage: &Stage, effects: &Effects) -> bool {
        let written =
            |key: &Key| effects.touches.get(key).is_some_and(|touch| touch.write.is_some());
        let has_marks = self.marks.as_ref().is_some_and(|marks| marks.stage == stage.id);
        stage.writes.iter().flat_map(HashMap::keys).all(written) && stage.uses_marks == has_marks
    }

    /// Stages a delete as a mark, unless another stage has the marks.
    fn mark(&mut self, stage: &mut Stage, key: &Key) -> Result<(), WriteError> {
        if self.marks.is_none() && !stage.uses_marks {
            self.record(Change::Unmark);
            self.marks = Some(Marks { stage: stage.id, keys: HashSet::new() });
            stage.uses_marks = true;
        }
        match &mut self.marks {
            Some(marks) if marks.stage == stage.id => drop(marks.keys.insert(key.clone())),
            // It lost them, and will start again when it finds that it cannot publish.
            _ if stage.uses_marks => return Ok(()),
            _ => return Err(self.no_room_for_keys()),
        }
        self.record_put(None, key, self.directory.get(key));
        Ok(())
    }

    /// Makes a stage's writes take effect.
    pub(super) fn record_publish(&mut self, stage: &Stage) {
        // Entries that come from a stage have no mark, so no other stage can count on its marks now.
        let overwrites = |marks: &mut Marks| {
            marks.stage == stage.id
                || self.directory.staged(stage.id).any(|item| marks.keys.contains(&item.key))
        };
        if self.marks.take_if(overwrites).is_some_and(|marks| marks.stage == stage.id) {
            self.record(Change::Sweep);
        }
        self.record(Change::Publish(stage.id));
    }

    /// The space that a stage took for a key's value.
    pub(super) fn owned_by(&self, stage: &Stage, key: &[u8]) -> Option<Extent> {
        let entry = self.directory.staged_entry(stage.id, key)??;
        stage.owns(key).then_some(entry.extent)
    }

    /// Writes the next `blocks` of a long value.
    pub fn stage_blocks(
        &mut self,
        put: &mut Put,
        blocks: usize,
        working_set: &mut WorkingSet,
    ) -> Result<(), WriteError> {
        let Some(Write::Value { value, .. }) = &put.write else { return Ok(()) };
        let first = put.chain.len();
        let claimed = working_set.claim_blocks(&mut self.space, blocks, &mut put.chain);
        working_set.write_chain(self, &put.chain, first, value);
        claimed
    }

    /// Adds a put to the stage. A long value's blocks must all be written.
    pub fn stage_put(
        &mut self,
        stage: &mut Stage,
        put: &mut Put,
        working_set: &mut WorkingSet,
        hint: Option<BlockId>,
    ) -> Result<(), WriteError> {
        let Some(write) = &put.write else { return Ok(()) };
        let mut growth = Totals::default();
        let is_new = self.directory.staged_entry(stage.id, &put.key).is_none();
        growth.staged(&put.key, self.directory.shard_of(&put.key), is_new.into());
        if !self.directory.admits(&growth) {
            if *write != Write::Delete || stage.writes.is_none() {
                return Err(self.no_room_for_keys());
            }
            self.mark(stage, &put.key)?;
            stage.note(&put.key, write);
            return Ok(());
        }
        let entry = write.entry(|value| match self.space.shape(value.len()) {
            Shape::Empty => Ok(Extent::EMPTY),
            Shape::Shared(_) => {
                let claim = working_set.claim_record(&mut self.space, value.len(), [hint, None])?;
                working_set.write_records(&self.space, &[(claim, value)]);
                Ok(claim.extent)
            }
            Shape::Chain(_) => Ok(Extent::new(value.len() as u32, put.chain[0], 0)),
        })?;
        put.chain.clear();
        if let Some(earlier) = self.owned_by(stage, &put.key) {
            self.space.mark(earlier, false);
        }
        self.record_put(Some(stage.id), &put.key, entry);
        stage.note(&put.key, write);
        Ok(())
    }

    /// Frees all that a stage took. The log need not say so: it will never be published.
    pub fn abandon(&mut self, stage: &Stage) {
        // After the loss of a page, all that is left to do is to refuse the clients.
        if self.mirror.pager().check().is_err() {
            return;
        }
        let owned = self.directory.staged(stage.id).filter(|item| stage.owns(&item.key));
        owned.filter_map(|item| item.entry).for_each(|entry| self.space.mark(entry.extent, false));
        self.directory.end_stage(stage.id, false, |_| true);
        self.marks.take_if(|marks| marks.stage == stage.id);
    }

    /// Publishes a bulk load.
    pub fn publish(&mut self, stage: &Stage) -> Result<(), WriteError> {
        let mut growth = Totals::default();
        for Staged { key, shard, entry } in self.directory.staged(stage.id) {
            let added = i64::from(entry.is_some()) - i64::from(self.directory.get(&key).is_some());
            growth.live(&key, shard, added);
            growth.staged(&key, shard, -1);
        }
        if !self.directory.admits(&growth) {
            return Err(self.no_room_for_keys());
        }
        for item in self.directory.staged(stage.id) {
            let old = self.directory.get(&item.key);
            self.space.mark(old.map_or(Extent::EMPTY, |old| old.extent), false);
            self.tracker.replaced(&item.key, None);
        }
        self.record_publish(stage);
        self.orphans().into_iter().for_each(|id| self.drop_collection(id));
        Ok(())
    }
}
