//! Applying a transaction's write set, whole or not at all.

use roaring::RoaringTreemap;
use smallvec::SmallVec;
use tacit_oram::BlockId;

use super::Directory;
use super::change::{CLOSING_CHANGES, CUT_OVERHEAD, Change, LINK_CHANGE, PUT_OVERHEAD};
use super::directory::Totals;
use super::entry::{Entry, Extent};
use super::pages::Scope;
use super::working_set::Claim;
use super::{ALL, Effects, Key, Order, Records, Shape, Span, Stage, WorkingSet, Write, WriteError};

/// The space that a write set has claimed, in the order of its writes.
#[derive(Default)]
struct Claims<'a> {
    records: SmallVec<[(Claim, &'a [u8]); 1]>,
    chains: Vec<(Vec<BlockId>, &'a [u8])>,
    /// The new entries of the writes that are not staged.
    entries: SmallVec<[Option<Entry>; 2]>,
}

impl Records {
    /// Applies `effects`. `stage` holds the writes that earlier epochs have stored already, and
    /// `hints` has the block, if any, that was fetched for each other small value.
    pub fn install(
        &mut self,
        effects: &Effects,
        stage: Option<&Stage>,
        working_set: &mut WorkingSet,
        hints: &[Option<BlockId>],
    ) -> Result<(), WriteError> {
        if stage.is_some_and(|stage| !self.can_publish(stage, effects)) {
            return Err(WriteError::Replan);
        }
        if !(effects.cleared.is_empty() && effects.cuts.is_empty())
            || effects.writes().next().is_some()
        {
            self.check_limits(effects, stage, working_set)?;
            let obsolete = self.obsolete(effects, stage);
            self.mark_obsolete(effects, &obsolete, false);
            let (blocks, spare) = (working_set.blocks.ids().len(), working_set.spare);
            let mut claims = Claims::default();
            if let Err(error) = self.claim(effects, stage, working_set, hints, &mut claims) {
                claims.records.iter().for_each(|(claim, _)| self.space.mark(claim.extent, false));
                let chained = claims.chains.iter().flat_map(|(chain, _)| chain);
                chained.for_each(|&block| self.space.mark_whole(block, false));
                self.mark_obsolete(effects, &obsolete, true);
                working_set.blocks.truncate(blocks);
                working_set.spare = spare;
                return Err(error);
            }
            self.write(effects, stage, working_set, claims);
        }
        if effects.uses_recent {
            self.keep_recent(effects);
        }
        effects.watches.iter().for_each(|(key, watch)| self.tracker.watch(key, watch));
        Ok(())
    }

    /// Checks the directory's budget, and the commit's allowance for changes.
    fn check_limits(
        &mut self,
        effects: &Effects,
        stage: Option<&Stage>,
        working_set: &WorkingSet,
    ) -> Result<(), WriteError> {
        let mut growth = Totals::default();
        for (key, _) in cleared_entries(&self.directory, effects) {
            growth.live(&key, self.directory.shard_of(&key), -1);
        }
        let cuts = effects.cuts.iter().map(|span| CUT_OVERHEAD + span.start.len() + span.end.len());
        let mut changes = self.changes.len() + CLOSING_CHANGES + cuts.sum::<usize>();
        for (key, touch, write) in effects.writes() {
            let added = i64::from(!matches!(write, Write::Delete)) - i64::from(touch.old.is_some());
            let staged =
                stage.is_some_and(|stage| self.directory.staged_entry(stage.id, key).is_some());
            if added != 0 || staged {
                let shard = self.directory.shard_of(key);
                growth.live(key, shard, added);
                growth.staged(key, shard, -i64::from(staged));
            }
            if !is_staged(stage, key, write) {
                changes += key.len() + PUT_OVERHEAD;
                if let Write::Value { value, .. } = write {
                    changes +=
                        LINK_CHANGE * self.space.shape(value.len()).blocks().saturating_sub(1);
                }
            }
        }
        if !self.directory.admits(&growth) {
            return Err(self.no_room_for_keys());
        }
        if changes > working_set.allowance { Err(WriteError::Replan) } else { Ok(()) }
    }

    /// Marks the space of these values, and of all that a clear deletes.
    fn mark_obsolete(&mut self, effects: &Effects, obsolete: &[Extent], taken: bool) {
        if !effects.cleared.is_empty() {
            let cleared = cleared_entries(&self.directory, effects);
            self.space.mark_all(cleared.map(|(_, entry)| entry.extent), taken);
        }
        obsolete.iter().for_each(|&extent| self.space.mark(extent, taken));
    }

    /// The other stored values that nothing will name afterwards.
    fn obsolete(&self, effects: &Effects, stage: Option<&Stage>) -> SmallVec<[Extent; 2]> {
        let kept = effects.kept();
        let old = effects.writes().filter_map(|(_, touch, _)| Some(touch.old?.extent));
        let mut obsolete: SmallVec<_> = old.filter(|extent| !kept.contains(extent)).collect();
        if let Some(stage) = stage {
            let outdated = effects.writes().filter(|(key, _, write)| !stage.holds(key, write));
            obsolete.extend(outdated.filter_map(|(key, ..)| self.owned_by(stage, key)));
        }
        obsolete
    }

    fn claim<'a>(
        &mut self,
        effects: &'a Effects,
        stage: Option<&Stage>,
        working_set: &mut WorkingSet,
        hints: &[Option<BlockId>],
        claims: &mut Claims<'a>,
    ) -> Result<(), WriteError> {
        let mut hints = hints.iter().copied();
        let unstaged = effects.writes().filter(|(key, _, write)| !is_staged(stage, key, write));
        for (_, touch, write) in unstaged {
            let entry = write.entry(|value| match self.space.shape(value.len()) {
                Shape::Empty => Ok(Extent::EMPTY),
                Shape::Shared(_) => {
                    let near = [hints.next().flatten(), touch.old.map(|old| old.extent.block)];
                    let claim = working_set.claim_record(&mut self.space, value.len(), near)?;
                    claims.records.push((claim, value));
                    Ok(claim.extent)
                }
                Shape::Chain(blocks) => {
                    let mut chain = Vec::with_capacity(blocks);
                    let claimed = working_set.claim_blocks(&mut self.space, blocks, &mut chain);
                    let len = value.len() as u32;
                    let extent = claimed.map(|()| Extent::new(len, chain[0], 0));
                    claims.chains.push((chain, value));
                    extent
                }
            })?;
            claims.entries.push(entry);
        }
        Ok(())
    }

    /// The step that cannot fail.
    fn write(
        &mut self,
        effects: &Effects,
        stage: Option<&Stage>,
        working_set: &mut WorkingSet,
        claims: Claims<'_>,
    ) {
        working_set.write_records(&self.space, &claims.records);
        for (chain, value) in &claims.chains {
            working_set.write_chain(self, chain, 0, value);
        }
        if !effects.cleared.is_empty() {
            self.record_clear(effects);
        }
        if let Some(databases) = effects.databases.filter(|_| effects.has_swapped) {
            self.tracker.touched_all(databases.differences(self.directory.totals().databases));
        }
        if let Some(stage) = stage {
            self.record_publish(stage);
        }
        let unstaged = effects.writes().filter(|(key, _, write)| !is_staged(stage, key, write));
        for ((key, ..), entry) in unstaged.zip(claims.entries) {
            self.record_put(None, key, entry);
        }
        effects.dropped.iter().for_each(|&id| self.drop_collection(id));
        for (key, _) in effects.touches.iter().filter(|(_, touch)| touch.altered) {
            self.tracker.touched(key);
        }
        for (key, touch, write) in effects.writes() {
            match write {
                Write::Value { value, .. } => self.tracker.replaced(key, Some(value)),
                Write::Stored { entry, .. }
                    if touch.old.is_some_and(|old| old.extent == entry.extent) =>
                {
                    self.tracker.touched(key);
                }
                _ => self.tracker.replaced(key, None),
            }
        }
        for span in &effects.cuts {
            self.drop_span(span);
            Change::Cut(&span.start, &span.end).write(&mut self.changes);
        }
    }

    /// Empties keyspaces. The space of their values has been freed, and may have new ones by now.
    fn record_clear(&mut self, effects: &Effects) {
        let mut collections = RoaringTreemap::new();
        for (key, entry) in cleared_entries(&self.directory, effects) {
            self.tracker.replaced(&key, None);
            collections.extend(entry.collection());
        }
        self.record(Change::Empty(effects.cleared));
        for id in collections {
            self.directory.remove(Scope::Span(&Span::elements(id, ALL)), |_| true);
        }
    }
}

/// The keys that a clear deletes and that have no write of their own, each before its elements.
fn cleared_entries(directory: &Directory, effects: &Effects) -> impl Iterator<Item = (Key, Entry)> {
    let range = |span: Span| directory.range(&span, Order::Ascending, 0);
    let keys = effects.cleared.iter().flat_map(move |keyspace| range(Span::top(keyspace, ALL)));
    let is_written = |key: &Key| effects.touches.get(key).is_some_and(|it| it.write.is_some());
    keys.filter(move |(key, _)| !is_written(key)).flat_map(move |(key, entry)| {
        let elements = entry.collection().map(|id| range(Span::elements(id, ALL)));
        [(key, entry)].into_iter().chain(elements.into_iter().flatten())
    })
}

fn is_staged(stage: Option<&Stage>, key: &[u8], write: &Write) -> bool {
    stage.is_some_and(|stage| stage.holds(key, write))
}
