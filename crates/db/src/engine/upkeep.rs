//! The background work: evictions, checkpoints, packs and collection, all by public counts.

use std::collections::BTreeMap;

use rand::CryptoRng;
use tacit_log::{Chain, Collection, Durable, Garbage, Packer, Salt, SealedRecord, encode};
use tacit_oram::{Evicted, EvictionNote, Forest};

use super::checkpoint::{Checkpointer, PieceNote};
use super::job::Job;
use super::state::Summary;
use crate::records::Records;

pub struct Upkeep {
    pub checkpointer: Checkpointer,
    packer: Packer,
    /// The evictions that are running, and the written ones that wait to be logged.
    evicting: u32,
    evicted: BTreeMap<u64, Evicted>,
    /// What the record on its way to the store retires, and whether it raises the floor.
    retiring: Vec<Garbage>,
    raises_floor: bool,
    owed: Collection,
    collecting: bool,
    /// Garbage that a reader held, to try again with the next.
    held: Vec<Garbage>,
}

impl Upkeep {
    /// `orphans` are the objects that earlier writers left unnamed. The floor rises to the new
    /// fence before they go, since the floor that stands may name a piece among them.
    pub fn new(checkpointer: Checkpointer, packer: Packer, orphans: Vec<Garbage>) -> Self {
        let (evicted, owed, held) = Default::default();
        Self {
            checkpointer,
            packer,
            evicting: 0,
            evicted,
            retiring: orphans,
            raises_floor: true,
            owed,
            collecting: false,
            held,
        }
    }

    /// Whether the next record would have something to say.
    pub fn has_notes(&self, forest: &Forest) -> bool {
        self.evicted.contains_key(&forest.evictions()) || self.checkpointer.has_note()
    }

    /// Makes finished work take effect with log record `record`.
    pub fn take_notes(
        &mut self,
        forest: &mut Forest,
        record: u64,
    ) -> (Vec<EvictionNote>, Option<PieceNote>) {
        let mut evictions = Vec::new();
        while let Some(evicted) = self.evicted.remove(&forest.evictions()) {
            let (note, retired) = forest.finish_eviction(evicted, record);
            evictions.push(note);
            self.retiring.extend(retired);
        }
        let piece = self.checkpointer.take_note().map(|(note, retired)| {
            self.retiring.extend(retired);
            self.raises_floor = true;
            note
        });
        (evictions, piece)
    }

    /// The record at the tail of `chain` is durable, and `forest` holds nothing newer.
    pub fn logged(
        &mut self,
        record: &SealedRecord,
        durable: &Durable,
        chain: &Chain,
        forest: &Forest,
        rng: &mut impl CryptoRng,
    ) {
        self.packer.push(record);
        self.owed.add_packs(self.packer.take());
        if std::mem::take(&mut self.raises_floor) {
            let pieces = self.checkpointer.pieces.clone();
            let start = pieces.snapshots().fold(forest.flushed(), Ord::min);
            let summary = encode(&Summary { head: forest.head(), pieces });
            self.owed.raise_floor(durable, chain, start, summary, Salt::fresh(rng));
        }
        if !self.retiring.is_empty() {
            self.owed.retire(durable, self.retiring.drain(..).chain(self.held.drain(..)));
        }
    }

    /// The collection that is owed, unless one is running.
    pub fn collect(&mut self) -> Option<Job> {
        if self.collecting || self.owed.is_empty() {
            return None;
        }
        self.collecting = true;
        Some(Job::Collect(std::mem::take(&mut self.owed)))
    }

    /// The next job that takes a snapshot. The state must hold nothing newer than `durable`.
    pub fn snapshot(
        &mut self,
        forest: &mut Forest,
        records: &Records,
        durable: &Durable,
        fence: u64,
        rng: &mut impl CryptoRng,
    ) -> Option<Job> {
        if self.evicting < forest.geometry().evictors
            && let Some(eviction) = forest.start_eviction(durable, fence, rng)
        {
            self.evicting += 1;
            return Some(Job::Evict(eviction));
        }
        self.checkpointer.poll(forest, records, durable, fence, rng)
    }

    pub fn evicted(&mut self, evicted: Evicted) {
        self.evicting -= 1;
        self.evicted.insert(evicted.number, evicted);
    }

    pub fn collected(&mut self, held: Vec<Garbage>) {
        self.collecting = false;
        self.held.extend(held);
    }
}
