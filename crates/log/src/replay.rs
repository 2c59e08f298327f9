//! Reading a log from its highest manifest to its end.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use tacit_store::Store;

use crate::pack::{self, PackName};
use crate::{Chain, Entry, Error, Keys, Manifest, Mark, Packer, Pin, Result};
use crate::{copied, manifest};

/// Packs fetched at once.
const PARALLEL_PACKS: usize = 16;

/// A reader that follows the chain, and verifies each record.
pub struct Replay<'a> {
    store: &'a dyn Store,
    chain: Chain,
    manifest: Mark,
    packs: Vec<PackName>,
    fetched: VecDeque<Bytes>,
    /// Whether `fetched` came from packs.
    packed: bool,
    packer: Packer,
    settled: Pin,
}

impl<'a> Replay<'a> {
    /// The number of the record that the store's highest manifest is at, or 0.
    ///
    /// If this changes while a replay fails, a live writer collected under it: start again.
    pub fn manifest_number(store: &dyn Store) -> Result<u64> {
        Ok(manifest::list(store)?.last().map_or(0, |manifest| manifest.at))
    }

    /// How many manifests there are: one, once the records under it have been collected.
    pub fn manifest_count(store: &dyn Store) -> Result<usize> {
        Ok(manifest::list(store)?.len())
    }

    /// Starts at the highest manifest, and returns that too.
    pub fn start(store: &'a dyn Store, keys: Arc<Keys>) -> Result<(Self, Manifest)> {
        let manifest = Manifest::highest(store, &keys)?;
        Ok((Self::above(store, keys, &manifest)?, manifest))
    }

    /// Whether these keys open a store's manifest, or with none its first record. Then they are its keys,
    /// whatever has become of its header.
    pub fn opens(store: &'a dyn Store, keys: Arc<Keys>) -> bool {
        Self::start(store, keys).is_ok_and(|(mut replay, manifest)| {
            manifest.at != Mark::default() || replay.read().is_ok_and(|first| first.is_some())
        })
    }

    /// Starts at one manifest.
    pub fn above(store: &'a dyn Store, keys: Arc<Keys>, manifest: &Manifest) -> Result<Self> {
        Ok(Self {
            store,
            chain: manifest.chain(keys),
            manifest: manifest.at,
            packs: pack::list(store)?,
            fetched: VecDeque::new(),
            packed: false,
            packer: Packer::new(store),
            settled: Pin::default(),
        })
    }

    /// Reads the records themselves from now on, and not their copies in packs. Returns whether it had any.
    pub fn avoid_packs(&mut self) -> bool {
        self.fetched.clear();
        !std::mem::take(&mut self.packs).is_empty()
    }

    /// The chain as far as it has been read.
    pub fn chain(&self) -> &Chain {
        &self.chain
    }

    /// Reads the next record, or returns `None` at the end of the log.
    pub fn read(&mut self) -> Result<Option<(Mark, Entry)>> {
        Ok(self.read_sealed()?.map(|(_, entry)| (self.chain.tail(), entry)))
    }

    /// Shows `apply` each record up to the end of the log.
    pub fn catch_up(&mut self, mut apply: impl FnMut(Mark, Entry) -> Result<()>) -> Result<()> {
        while let Some((mark, entry)) = self.read()? {
            apply(mark, entry)?;
        }
        Ok(())
    }

    /// Verifies the rest of the log, and keeps none of it. `progress` is called after each record.
    pub fn skip_to_end(&mut self, mut progress: impl FnMut() -> Result<()>) -> Result<()> {
        while self.read()?.is_some() {
            self.forget_packs();
            progress()?;
        }
        Ok(())
    }

    /// Reads the next record, and returns it as it is stored too.
    pub fn read_sealed(&mut self) -> Result<Option<(Bytes, Entry)>> {
        self.read_next().map_err(|error| copied::explain(error, self.store))
    }

    fn read_next(&mut self) -> Result<Option<(Bytes, Entry)>> {
        let number = self.chain.tail().number + 1;
        if self.fetched.is_empty() {
            self.fetch(number)?;
        }
        let Some(record) = self.fetched.pop_front() else {
            // A record that is absent may have been collected, and not be the end at all.
            if number <= Self::manifest_number(self.store)?.max(self.manifest.number) {
                return Err(Error::Damaged(format!("record {number} of the log is missing")));
            }
            return Ok(None);
        };
        let before = Pin { fence: self.chain.fence(), record: self.chain.tail() };
        let entry = self.chain.open(&record)?;
        self.settled = before;
        if number == self.manifest.number && self.chain.tail() != self.manifest {
            return Err(Error::Damaged("the manifest belongs to another history".to_owned()));
        }
        if self.packed {
            self.packer.restart();
        } else {
            self.packer.add(number, record.clone());
        }
        Ok(Some((record, entry)))
    }

    /// The record before the last. In a directory, a takeover may yet void the last.
    pub fn settled(&self) -> Pin {
        self.settled
    }

    /// Whether the store has a next record. It takes one request, and may miss one that was collected.
    pub fn has_moved(&self) -> Result<bool> {
        let next = self.chain.tail().number + 1;
        Ok(!self.store.records(next, 1)?.is_empty())
    }

    /// Checks that the store still has the last record that was read. A cloud store that has lost it
    /// would take the next one all the same.
    pub fn check_tail(&self) -> Result<()> {
        let tail = self.chain.tail();
        let Some(number) = tail.number.checked_sub(1) else { return Ok(()) };
        let found = self.store.records(tail.number, 1)?;
        if found.first().is_some_and(|record| Mark { number, ..tail }.next(record) == tail) {
            return Ok(());
        }
        Err(Error::Damaged(format!("record {} of the log is gone", tail.number)))
    }

    /// Leaves it to the writer to pack the full runs of records that have been read.
    pub fn forget_packs(&mut self) {
        self.packer.take();
    }

    fn fetch(&mut self, from: u64) -> Result<()> {
        self.packs.retain(|pack| pack.last >= from);
        let mut next = from;
        let mut run = Vec::new();
        for &pack in &self.packs {
            if pack.first > next || run.len() == PARALLEL_PACKS {
                break;
            }
            if pack.last >= next {
                run.push((pack, (next - pack.first) as usize));
                next = pack.last.saturating_add(1);
            }
        }
        self.packed = !run.is_empty();
        if !self.packed {
            let unpacked =
                self.packs.first().map_or(usize::MAX, |pack| (pack.first - from) as usize);
            self.fetched = self.store.records(from, unpacked)?.into();
            return Ok(());
        }
        let names: Vec<String> = run.iter().map(|(pack, _)| pack.name()).collect();
        for ((pack, seen), object) in run.into_iter().zip(self.store.get_all(&names)?) {
            self.fetched.extend(pack::unpack(pack, &object)?.into_iter().skip(seen));
        }
        Ok(())
    }

    /// The packer, holding the records that no pack has yet.
    pub(crate) fn take_packer(&mut self) -> Packer {
        self.packer.keep_to(self.chain.keys().current().number());
        std::mem::take(&mut self.packer)
    }
}
