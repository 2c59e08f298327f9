//! Repairing a store in place.
//!
//! Every bucket is read whole. Each damaged one is then replaced, with its blocks from the local copy,
//! its own intact slots or a backup. The values in any other block are marked as lost. Both providers see the same
//! requests whether the damaged slots were real or dummies.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use roaring::RoaringBitmap;
use tacit_copy::Folder;
use tacit_epoch::{Clock, Identity, Mode, read_state, system_rng, take_over};
use tacit_kv::records::{Extent, Key, Records, is_file, name_of, shared};
use tacit_kv::{Error, Result};
use tacit_log::Appender;
use tacit_oram::{BlockCopy, BlockId, BucketFile, Contents, CopyStatus};
use tacit_store::Store;

use crate::image::Scratch;
use crate::losses::lost_keys;
use crate::put_back::{Spares, sound_spare};
use crate::{FileIndex, Lost, Repository, State, Step, Watcher, pipeline, tolerate};

/// The most bytes of damaged slots. As many may have to be held in memory.
const MOST_DAMAGE: usize = 1 << 30;

/// What a repair found.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Repair {
    /// The objects that were damaged.
    pub damage: Vec<String>,
    /// The keys that have lost something, now or earlier, and have not been written since.
    pub lost: Vec<Lost>,
}

/// Gets the keys of files whose values are lost, and makes up values of the same length for some.
pub trait MakeUp: FnOnce(FileIndex<'_>, Vec<Bytes>) -> Vec<(Bytes, Bytes)> {}

impl<F: FnOnce(FileIndex<'_>, Vec<Bytes>) -> Vec<(Bytes, Bytes)>> MakeUp for F {}

/// What reading every bucket has shown.
#[derive(Default)]
struct Scan {
    /// Each damaged bucket, with where the best copy of it is in the scratch file, and its length.
    damaged: Vec<(Arc<BucketFile>, u64, usize)>,
    /// The slots that fail even there.
    damaged_slots: usize,
    damage: Vec<String>,
    /// The blocks whose current copies are intact, and the contents of those that a record will need.
    sound: RoaringBitmap,
    known: Contents,
}

impl Scan {
    fn run(
        (state, store): (&State, &dyn Store),
        (copy, spares, scratch): (&Folder, Option<&Spares>, &Scratch),
        watcher: Watcher<'_>,
    ) -> Result<Self> {
        let buckets: Vec<_> = state.forest.buckets().cloned().collect();
        let (open, scan) = (BTreeSet::from_iter(state.open_blocks()), Mutex::new(Self::default()));
        let fetch = |bucket: &Arc<BucketFile>| {
            let object = store.get(&bucket.name).map_err(Into::into);
            Ok(tolerate(object, &mut scan.lock().damage)?)
        };
        pipeline(&buckets, &state.layout, (Step::Reading, watcher), fetch, |at, found| {
            let (bucket, is_missing) = (&buckets[at], found.is_none());
            let passes = |object: &[u8]| bucket.open(&mut object.to_vec()).is_ok();
            let mut object = found.unwrap_or_default();
            if !passes(&object) {
                object = sound_spare(&bucket.name, (copy, spares), passes)?.unwrap_or(object);
                object.truncate(bucket.bytes);
                let slots = bucket.damaged_slots(&object);
                let mut scan = scan.lock();
                let start = scan.damaged.last().map_or(0, |(_, start, len)| start + *len as u64);
                scratch.write(&object, start)?;
                scan.damaged.push((Arc::clone(bucket), start, object.len()));
                scan.damaged_slots += slots;
                scan.damage
                    .extend((!is_missing).then(|| format!("{} fails authentication", bucket.name)));
            }
            let (copies, _) = bucket.open_intact_slots(&mut object);
            let mut scan = scan.lock();
            for copy in copies {
                if state.forest.status_of(bucket, &copy) == CopyStatus::Current {
                    scan.sound.insert(copy.block.0);
                    scan.known
                        .extend(open.get(&copy.block).map(|&it| (it, copy.contents.to_vec())));
                }
            }
            Ok(())
        })?;
        let mut scan = scan.into_inner();
        scan.damaged.sort_unstable_by(|a, b| a.0.name.cmp(&b.0.name));
        Ok(scan)
    }

    /// The blocks in use that it has no intact copy of.
    fn lost_blocks(&self, State { index, forest, .. }: &State) -> BTreeSet<BlockId> {
        let is_lost = |&block: &BlockId| {
            !self.sound.contains(block.0)
                && !self.known.contains_key(&block)
                && forest.in_stash(block).is_none()
        };
        index.space.used_blocks().filter(is_lost).collect()
    }

    /// Reads all of the latest backup, for the lost blocks that have not been used since it was taken.
    fn take_from(&mut self, spares: &Spares, state: &State, watcher: Watcher<'_>) -> Result<()> {
        let (backup, lost) = (spares.latest()?, self.lost_blocks(state));
        let (old, known) = (&backup.state.forest, Mutex::new(&mut self.known));
        for &block in lost.iter().filter(|&&block| state.forest.shares(old, block)) {
            known.lock().extend(old.in_stash(block).map(|contents| (block, contents.to_vec())));
        }
        let buckets: Vec<_> = old.buckets().cloned().collect();
        let fetch = |bucket: &Arc<BucketFile>| Ok(spares.find(&bucket.name)?.unwrap_or_default());
        pipeline(&buckets, &state.layout, (Step::Reading, watcher), fetch, |at, mut object| {
            let is_wanted = |copy: &&BlockCopy<'_>| {
                let status = state.forest.status_of(&buckets[at], copy);
                lost.contains(&copy.block)
                    && matches!(status, CopyStatus::Current | CopyStatus::Duplicate)
            };
            let (copies, _) = buckets[at].open_intact_slots(&mut object);
            known
                .lock()
                .extend(copies.iter().filter(is_wanted).map(|it| (it.block, it.contents.to_vec())));
            Ok(())
        })
    }

    /// Gives each lost block contents: the values that are made up for it, and no others. Returns the rest
    /// of the values that are in such a block.
    fn fill_lost(&mut self, state: &State, make_up: impl MakeUp) -> Vec<Extent> {
        let (records, blocks) = (&state.index, self.lost_blocks(state));
        let block_size = records.space.block_size();
        self.known.extend(blocks.iter().map(|&block| (block, vec![0; block_size])));
        let is_hit = |extent| records.space.blocks(extent).any(|block| blocks.contains(&block));
        let lost =
            records.directory.iter().filter(|(_, it)| it.extent.is_lost() || is_hit(it.extent));
        let mut lost: BTreeMap<_, _> = lost.map(|(key, entry)| (key, entry.extent)).collect();
        let files =
            lost.keys().filter(|key| is_file(key)).map(|key| Bytes::copy_from_slice(name_of(key)));
        for (name, value) in make_up(FileIndex(records), files.collect()) {
            let fits =
                |it: &Extent| it.len as usize == value.len() && records.space.is_shared(it.block);
            if let Some(extent) = lost.get(&Key::file(&name)).copied().filter(fits)
                && let Some(block) = self.known.get_mut(&extent.block)
            {
                shared::append(block, extent.tag, &value);
                lost.remove(&Key::file(&name));
            }
        }
        lost.into_values().filter(|extent| !extent.is_lost()).collect()
    }
}

impl Repository {
    /// Makes this store sound again, with what the local copy or `backups` has, and else without what is lost. No server may
    /// be running. If it `is_trial`, nothing is changed.
    pub fn repair(
        &self,
        (backups, is_trial): (Option<&Self>, bool),
        make_up: impl MakeUp,
        watcher: Watcher<'_>,
    ) -> Result<Repair> {
        tacit_pager::guard(|| self.mend((backups, is_trial), make_up, watcher))
    }

    fn mend(
        &self,
        (backups, is_trial): (Option<&Self>, bool),
        make_up: impl MakeUp,
        watcher: Watcher<'_>,
    ) -> Result<Repair> {
        let (spares, mut damage) = (backups.map(Spares::open).transpose()?, Vec::new());
        if let Some(spares) = &spares {
            damage.extend(spares.put_header_back(self, is_trial)?);
        }
        let (_lock, (stores, identity, freshness)) =
            (self.exclude_servers()?, self.fresh_reader()?);
        let copy = Folder::beside_server(&self.home, identity.keys.id());
        damage.extend(crate::put_back::for_recovery(
            &*stores,
            &identity,
            (&copy, spares.as_ref()),
            is_trial,
        )?);
        let (mut state, mut replay) =
            read_state::<Records>(&*stores, &identity, || Ok(())).map_err(beyond_repair)?;
        state.finish().map_err(beyond_repair)?;
        if !freshness.covers(replay.chain().fence()) {
            tracing::warn!("{}", crate::rollback_warning(state.index.last_written));
        }

        let scratch = Scratch::new(&self.home)?;
        let mut scan = Scan::run((&state, &*stores), (&copy, spares.as_ref(), &scratch), watcher)?;
        if scan.damaged_slots.saturating_mul(state.index.space.block_size()) > MOST_DAMAGE {
            let what = "over 1 GiB of its slots is missing or altered";
            return Err(beyond_repair(tacit_log::Error::Damaged(what.into())));
        }
        if let Some(spares) = spares.as_ref().filter(|_| scan.damaged_slots > 0) {
            scan.take_from(spares, &state, watcher)?;
        }
        let values = scan.fill_lost(&state, make_up);
        let changes = state.index.lose(&values, scan.damaged_slots);
        damage.append(&mut scan.damage);
        damage.sort_unstable();
        let lost = lost_keys(&state.index);
        if !is_trial && !scan.damaged.is_empty() {
            let pinner = Arc::new(self.home.pin(identity.keys.id()));
            let log = Appender { store: stores.clone(), pinner };
            let damaged = scan.damaged.iter().map(|(bucket, start, len)| {
                let object = scratch
                    .read(*len, *start)
                    .map_err(|error| tacit_log::Error::Home(error.to_string()));
                Ok((Arc::clone(bucket), object?))
            });
            state.replace_buckets(
                (&log, &mut replay),
                damaged,
                (&scan.known, changes),
                system_rng()?,
            )?;
            collect(&log, &identity)?;
        }
        Ok(Repair { damage, lost })
    }
}

/// Opens the store as a server would, which deletes the buckets that were replaced.
fn collect(log: &Appender, identity: &Identity) -> Result<()> {
    let (mut driver, mut records) =
        take_over::<Records>(log, identity, system_rng()?, Default::default(), |_| Ok(()))?;
    Ok(driver.run_standalone(Mode::Flushing, &mut records, log, Clock::now, |_| ())?)
}

/// Says of damage that only a new store gets around it.
pub(crate) fn beyond_repair(error: tacit_log::Error) -> Error {
    match error {
        tacit_log::Error::Damaged(what) => tacit_log::Error::BeyondRepair(what).into(),
        error => error.into(),
    }
}
