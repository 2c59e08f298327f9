//! A private copy of a store's buckets, still sealed, from which blocks can be read in any order.

use bytes::{Buf, Bytes};
use std::collections::BTreeMap;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use tacit_kv::{Error, Map, Result, Set};

use parking_lot::Mutex;
use tacit_home::Home;
use tacit_log::BUCKETS;
use tacit_oram::{BlockId, BucketFile, CopyStatus};
use tacit_pager::{Part, Table};

use crate::survivors::Gaps;
use crate::{Snapshot, State, Step, Watcher, pipeline, tolerate};
use tacit_kv::records::{Extent, Key};

/// An unnamed file in the trusted folder.
pub(crate) struct Scratch(File, Home);

impl Scratch {
    pub fn new(home: &Home) -> Result<Self> {
        let file =
            tempfile::tempfile_in(home.path()).map_err(|error| Self::failed(home, &error))?;
        Ok(Self(file, home.clone()))
    }

    fn failed(home: &Home, error: &std::io::Error) -> Error {
        tacit_log::Error::local("keep a temporary copy of the store in", home.path(), error).into()
    }

    pub fn write(&self, bytes: &[u8], at: u64) -> Result<()> {
        self.0.write_all_at(bytes, at).map_err(|error| Self::failed(&self.1, &error))
    }

    pub fn read(&self, len: usize, at: u64) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.0.read_exact_at(&mut bytes, at).map_err(|error| Self::failed(&self.1, &error))?;
        Ok(bytes)
    }
}

/// A bucket's number in the copy, and a slot.
type Place = (u32, u16);

/// Where the copy has each block. A row is zeros, or one more than the bucket's number and the slot.
struct Places(Table);

impl Places {
    fn set(&self, block: BlockId, (number, slot): Place) {
        self.0.write(block.0, &(u64::from(number + 1) << 16 | u64::from(slot)).to_le_bytes()[..6]);
    }

    fn get(&self, block: BlockId) -> Option<Place> {
        let row = self.0.read(block.0, |mut row| row.get_uint_le(6));
        Some((((row >> 16) as u32).checked_sub(1)?, row as u16))
    }
}

/// All that a store holds, on this machine.
pub struct Image {
    pub(crate) state: State,
    pub(crate) home: Home,
    pub(crate) gaps: Gaps,
    /// The values that a salvage has made up for lost ones.
    pub(crate) given: BTreeMap<Key, Bytes>,
    scratch: Scratch,
    /// Each bucket, with where its copy starts.
    buckets: Vec<(Arc<BucketFile>, u64)>,
    places: Places,
}

impl Image {
    /// Copies every bucket. Unless it `salvages`, any damage is an error, whichever slot it is in.
    pub(crate) fn new(snapshot: Snapshot, salvages: bool, watcher: Watcher<'_>) -> Result<Self> {
        let Snapshot { state, store, mut lease, home, mut gaps, .. } = snapshot;
        if let Some(what) = gaps.damage.first().filter(|_| !salvages) {
            return Err(tacit_log::Error::Damaged(what.clone()).into());
        }
        let (forest, scratch) = (&state.forest, Scratch::new(&home)?);
        let mut files: Vec<_> = forest.buckets().cloned().collect();
        let named = files.len();
        if gaps.ends_early {
            // The lost records may have moved blocks on, and retired the buckets that they were in.
            let known: Set<_> = files.iter().map(|file| Arc::clone(&file.name)).collect();
            let strays = store.list(BUCKETS)?.into_iter().filter(|name| !known.contains(&**name));
            files.extend(strays.filter_map(|name| forest.unnamed_bucket(&name)));
        }
        let starts = files
            .iter()
            .scan(0, |end, file| Some(std::mem::replace(end, *end + file.bytes as u64)));
        let buckets: Vec<_> = files.iter().cloned().zip(starts).collect();

        let places = Places(Table::new(&state.pager, Part::Other, state.layout.geometry.blocks, 6));
        // For each block whose position is lost, its copy in the bucket that was written last.
        let newest = Mutex::new(Map::<BlockId, (u64, Place)>::default());
        let damage = Mutex::new(Vec::new());
        let report = |result: tacit_log::Result<()>| match salvages {
            true => Ok(tolerate(result, &mut damage.lock()).map(drop)?),
            false => Ok(result?),
        };
        let fetch = |file: &Arc<BucketFile>| Ok(lease.renew().map(|()| store.get(&file.name))?);
        pipeline(&files, &state.layout, (Step::Reading, watcher), fetch, |at, object| {
            let (file, start) = &buckets[at];
            let mut object = match object {
                Err(error) => return report(Err(error.into())),
                Ok(object) => object,
            };
            scratch.write(&object[..object.len().min(file.bytes)], *start)?;
            let (mut found, is_intact) = file.open_intact_slots(&mut object);
            if !is_intact && at < named {
                report(Err(tacit_log::Error::forged(&file.name)))?;
            }
            found.retain(|it| {
                it.block.0 < state.layout.geometry.blocks && !state.index.space.is_empty(it.block)
            });
            let mut newest = newest.lock();
            for copy in found {
                let place = (at as u32, copy.slot);
                match forest.status_of(file, &copy) {
                    CopyStatus::Current | CopyStatus::Duplicate => places.set(copy.block, place),
                    CopyStatus::Unknown => {
                        let known = newest.entry(copy.block).or_insert((0, place));
                        *known = (file.snapshot(), place).max(*known);
                    }
                    CopyStatus::Stale => {}
                }
            }
            Ok(())
        })?;
        let damage = damage.into_inner();
        // A stale copy is older than the current one, which is here unless something else is damaged.
        if damage.is_empty() && !gaps.skips_records && !gaps.ends_early {
            for (block, (_, place)) in newest.into_inner() {
                places.set(block, place);
            }
        }
        gaps.damage.extend(damage);
        Ok(Self { state, home, gaps, given: BTreeMap::new(), scratch, buckets, places })
    }

    pub(crate) fn has(&self, block: BlockId) -> bool {
        self.places.get(block).is_some() || self.state.forest.in_stash(block).is_some()
    }

    /// Shows `take` the contents of a block that is in use.
    pub(crate) fn block(&self, block: BlockId, take: impl FnOnce(&[u8])) -> Result<()> {
        if let Some(contents) = self.state.forest.in_stash(block) {
            take(contents);
            return Ok(());
        }
        let found = self.places.get(block);
        let (number, slot) =
            found.ok_or_else(|| tacit_log::Error::malformed("the position map"))?;
        let (file, start) = &self.buckets[number as usize];
        let range = file.range(slot);
        let mut sealed = self.scratch.read(range.len(), start + range.start as u64)?;
        take(file.open_block(slot, &mut sealed)?);
        Ok(())
    }

    pub(crate) fn value(&self, extent: Extent) -> Result<Bytes> {
        if extent.is_lost() {
            return Err(Error::Lost);
        }
        let (records, mut value) = (&self.state.index, Vec::new());
        for block in records.space.blocks(extent) {
            self.block(block, |contents| records.append_value(extent, contents, &mut value))?;
        }
        Ok(value.into())
    }
}
