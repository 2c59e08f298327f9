//! A balancer's work on one epoch.
//!
//! The way back undoes the routes of the way out, so responses need no second sort.

use tacit_oblivious::{Choice, Lane, Route, Rows, mix};

use crate::head::answer;
use crate::spread::Spread;
use crate::{Error, Head, distinct};

/// What a balancer remembers while its batches are with the shards.
pub struct Epoch {
    /// In order of id, and then of arrival.
    frames: Rows,
    firsts: Vec<Choice>,
    sorting: Route,
    deduplication: Route,
    spread: Spread,
}

impl Epoch {
    /// Returns the batches too, one after another. Their size depends only on the number of frames.
    pub fn new(mut frames: Rows, shards: usize) -> Result<(Self, Rows), Error> {
        for (row, arrival) in frames.iter_mut().zip(1_u64..) {
            // A frame whose room is reserved goes before all others.
            let head = Head::of(row);
            let place = (!head.has(Head::RESERVES)).keep(arrival);
            row[0] = Head { control: head.control & Head::WRITE | place << 32, ..head }.lane();
        }
        let sorting = distinct::sort(&mut frames);
        let firsts = distinct::firsts(&frames);
        let mut batches =
            Rows::with_room(frames.width(), crate::bound(frames.len(), shards) * shards);
        batches.extend(frames.slice(0..frames.len()));
        let deduplication = distinct::deduplicate(&mut batches, &firsts);
        let spread = Spread::new(&mut batches, shards, 0..shards)?;
        Ok((Self { frames, firsts, sorting, deduplication, spread }, batches))
    }

    /// The rows in each shard's batch.
    pub fn batch_size(&self) -> usize {
        self.spread.size
    }

    /// Turns the responses, laid out as the batches were, into a reply for each frame in its order.
    ///
    /// Each frame sees the writes of those that arrived before it. Only a read's reply has a value.
    pub fn finish(mut self, mut rows: Rows) -> Rows {
        self.spread.gather(&mut rows);
        self.deduplication.undo(&mut rows);
        let mut value = vec![Lane::default(); rows.width()];
        let mut flags = 0;
        for ((row, frame), first) in rows.iter_mut().zip(self.frames.iter_mut()).zip(self.firsts) {
            flags = first.select(Head::of(row).control, flags);
            mix(&mut value, row, first, !first);

            let (asked, state) = (Head::of(frame), Head { control: flags, ..Head::default() });
            let (is_real, is_set) = (asked.is_real(), asked.has(Head::SET));
            let has_value = is_real & state.has(Head::FOUND) & !asked.has(Head::WRITE);
            let told = flags & is_set.select(Head::FULL, Head::FOUND);
            answer(row, has_value, is_real.select(told, Head::DENIED));

            let stores = is_set & !state.has(Head::FULL);
            mix(&mut value, frame, stores, Choice::NO);
            flags = (flags | stores.keep(Head::FOUND)) & !asked.has(Head::DELETE).keep(Head::FOUND);
        }
        self.sorting.undo(&mut rows);
        rows
    }
}
