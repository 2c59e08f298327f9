//! Recovery that goes on past a damaged piece or record, and never guesses.
//!
//! A shard whose piece is lost keeps only the keys and positions that the log sets. Damage before the
//! manifest's own record is stepped over, which loses the shards that were saved earlier. Later damage
//! ends the log.

use std::sync::Arc;
use tacit_epoch::{Identity, Index, SHARDS};

use tacit_log::{Error, Manifest, Mark, Replay, Result, check_end, list_objects};
use tacit_store::Store;

use crate::{State, tolerate};

/// What a reader has found to be damaged.
#[derive(Default)]
pub(crate) struct Gaps {
    /// Each damaged object.
    pub damage: Vec<String>,
    /// A bit for each shard whose piece is lost.
    pub shards: u64,
    /// Whether some records could not be read, and whether those are the last.
    pub skips_records: bool,
    pub ends_early: bool,
    /// The last fence that could be read.
    pub fence: Mark,
}

impl Gaps {
    pub fn finish(&mut self, state: &mut State) -> Result<()> {
        if self.shards == 0 && !self.skips_records {
            return state.finish();
        }
        state.index.lose_unlinked();
        state.index.finish_recovery();
        Ok(())
    }

    /// Replays the log above a manifest. Returns its last record, and whether that is its end.
    fn replay(
        &mut self,
        store: &dyn Store,
        identity: &Identity,
        manifest: &Manifest,
        progress: &mut impl FnMut() -> Result<()>,
    ) -> Result<(State, Mark, bool)> {
        let mut state = State::new(
            identity.layout.clone(),
            Arc::clone(&identity.keys),
            &identity.spill,
            manifest,
        )?;
        let mut doubted = Vec::new();
        for note in state.pieces.notes.clone() {
            let object = store.get(&note.name()).map_err(Error::from);
            let loaded = object.and_then(|mut object| state.load_piece(&note, &mut object));
            if tolerate(loaded, &mut self.damage)?.is_none() {
                doubted.push(note);
            }
            progress()?;
        }
        state.index.finish_loading();
        let is_lost = |&(shard, saved): &(u8, Mark)| {
            saved < manifest.start || doubted.iter().any(|note| note.holds(shard, saved))
        };
        let lost = (0..SHARDS).zip(state.pieces.snapshots()).filter(is_lost);
        self.shards = lost.map(|(shard, _)| 1 << shard).sum();
        state.forget(self.shards);
        state.index.forget(self.shards);

        let mut replay = Replay::above(store, Arc::clone(&identity.keys), manifest)?;
        let is_whole = loop {
            match tolerate(replay.read(), &mut self.damage)? {
                Some(Some((mark, entry))) => state.apply(mark, entry)?,
                Some(None) => break true,
                None if replay.avoid_packs() => {}
                None => break false,
            }
            replay.forget_packs();
            progress()?;
        };
        let (chain, mut pins) = (replay.chain(), identity.pins.iter());
        if is_whole
            && let Err(Error::RolledBack { pinned, found }) =
                pins.try_for_each(|pin| chain.check(pin))
        {
            self.damage.push(format!(
                "this machine saw record {pinned} of the log, and the store {found}"
            ));
            self.ends_early = true;
        }
        self.fence = chain.fence();
        Ok((state, chain.tail(), is_whole))
    }

    /// Reads the records whose copies in packs recovery took, which a writer's fence relies on.
    fn check_packed(
        &mut self,
        store: &dyn Store,
        identity: &Identity,
        manifest: &Manifest,
        tail: Mark,
        progress: &mut impl FnMut() -> Result<()>,
    ) -> Result<()> {
        let mut replay = Replay::above(store, Arc::clone(&identity.keys), manifest)?;
        let mut goes_on = replay.avoid_packs();
        while goes_on && replay.chain().tail().number < tail.number {
            let number = replay.chain().tail().number + 1;
            let missing = || Error::Damaged(format!("record {number} of the log is missing"));
            let read = replay.read().and_then(|read| read.ok_or_else(missing));
            goes_on = tolerate(read, &mut self.damage)?.is_some();
            replay.forget_packs();
            progress()?;
        }
        Ok(())
    }
}

/// Reads all that can be trusted of the state. `progress` is called between the steps.
pub(crate) fn read_survivors(
    store: &dyn Store,
    identity: &Identity,
    mut progress: impl FnMut() -> Result<()>,
) -> Result<(State, Mark, Gaps)> {
    let mut gaps = Gaps::default();
    let objects = tolerate(list_objects(store), &mut gaps.damage)?.unwrap_or_default();
    let mut manifest = Manifest::highest(store, &identity.keys)?;
    let fences = manifest.lost_fences(store)?.into_iter();
    gaps.damage.extend(
        fences.map(|number| format!("record {number} of the log, a fence, is missing or altered")),
    );
    loop {
        let (state, tail, is_whole) = gaps.replay(store, identity, &manifest, &mut progress)?;
        if tail.number < manifest.at.number {
            let later = state.pieces.snapshots().filter(|saved| saved.number > tail.number);
            (manifest.start, gaps.skips_records) = (later.fold(manifest.at, Ord::min), true);
            continue;
        }
        gaps.ends_early |=
            !is_whole || tolerate(check_end(objects, tail), &mut gaps.damage)?.is_none();
        gaps.check_packed(store, identity, &manifest, tail, &mut progress)?;
        return Ok((state, tail, gaps));
    }
}
