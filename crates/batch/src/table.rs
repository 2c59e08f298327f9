//! A shard's rows, and the pass that answers a batch.

use std::sync::Arc;

use rayon::prelude::*;
use tacit_oblivious::{Choice, Route, Rows};

use crate::shape::ARRIVAL_BITS;
use crate::spread::Spread;
use crate::{Count, Error, Head, Shape, bin, sweep};

/// What the ids alone show of one bin. Admission needs this of every bin before any row moves.
struct Survey {
    /// The records in the bin.
    live: u64,
    requests: Rows,
    /// With few requests, the bin is swept instead.
    merge: Option<Route>,
}

/// One shard's records. A clone shares its bins until they change, which makes snapshots cheap.
#[derive(Clone)]
pub struct Table {
    shape: Shape,
    shard: usize,
    bins: Vec<Arc<Rows>>,
    records: Count,
}

impl Table {
    /// Shard number `shard`, with no records.
    pub fn empty(shape: Shape, shard: usize) -> Self {
        let mut bin = Rows::with_room(shape.width, shape.bin_rows);
        bin.resize(shape.bin_rows, Head::NONE.lane());
        let bins = vec![bin; shape.bins].into_iter().map(Arc::new).collect();
        Self { shape, shard, bins, records: Count::default() }
    }

    /// A table of the bins that [`Table::into_bins`] gave, unless they have another shape.
    pub fn from_bins(shape: Shape, shard: usize, bins: Vec<Rows>) -> Option<Self> {
        let fits = |bin: &Rows| (bin.len(), bin.width()) == (shape.bin_rows, shape.width);
        let live = bins.iter().flat_map(Rows::iter).map(|row| Head::of(row).is_real().bit());
        let records = Count(live.fold(0, u64::wrapping_add));
        (bins.len() == shape.bins && bins.iter().all(fits)).then(|| Self {
            shape,
            shard,
            bins: bins.into_iter().map(Arc::new).collect(),
            records,
        })
    }

    /// How many records it holds.
    pub fn records(&self) -> Count {
        self.records
    }

    /// The rows of each bin, in order of id.
    pub fn into_bins(self) -> Vec<Arc<Rows>> {
        self.bins
    }

    /// Carries out a batch, and returns a response for each of its rows.
    pub fn answer(&mut self, batch: Rows) -> Result<Rows, Error> {
        self.pass(batch, Some(self.shape.capacity as u64))
    }

    /// With no `capacity`, every insert is admitted.
    pub(crate) fn pass(&mut self, mut batch: Rows, capacity: Option<u64>) -> Result<Rows, Error> {
        let Shape { width, shards, bins, .. } = self.shape;
        if batch.is_empty() || batch.width() != width || !self.is_for_here(&batch).declassify() {
            return Err(Error::Malformed);
        }
        let spread =
            Spread::new(&mut batch, shards * bins, self.shard * bins..(self.shard + 1) * bins)?;
        let survey = |(index, rows): (usize, &Arc<Rows>)| {
            let mut requests = Rows::with_room(width, spread.size);
            requests.extend(batch.slice(index * spread.size..(index + 1) * spread.size));
            // A replayed insert may need the room that a delete in the same pass makes.
            if requests.len() <= sweep::MOST_REQUESTS && capacity.is_some() {
                return Survey { live: sweep::survey(rows, &mut requests), requests, merge: None };
            }
            let (live, merge) = bin::survey(rows, &mut requests);
            Survey { live, requests, merge: Some(merge) }
        };
        let mut work: Vec<Survey> = self.bins.par_iter().enumerate().map(survey).collect();
        if let Some(capacity) = capacity {
            admit(&mut work, Count::room(capacity, [self.records]));
        }
        if self.would_overflow(&work).declassify() {
            return Err(Error::Overflow);
        }
        for head in work.iter().flat_map(|survey| survey.requests.iter()).map(Head::of) {
            let change = bin::inserts(head).bit().wrapping_sub(bin::removes(head).bit());
            self.records.0 = self.records.0.wrapping_add(change);
        }
        let resolve = |(rows, survey): (&mut Arc<Rows>, Survey)| match survey.merge {
            Some(merge) => bin::resolve(Arc::make_mut(rows), &survey.requests, merge),
            None => sweep::resolve(Arc::make_mut(rows), survey.requests),
        };
        let responses: Vec<Rows> = self.bins.par_iter_mut().zip(work).map(resolve).collect();
        batch.truncate(0);
        responses.iter().for_each(|rows| batch.extend(rows.slice(0..rows.len())));
        spread.gather(&mut batch);
        Ok(batch)
    }

    /// Whether the batch is this shard's distinct ids in order, and then padding that only reads.
    fn is_for_here(&self, batch: &Rows) -> Choice {
        let (mut sound, mut next) = (Choice::YES, Head::NONE.id);
        for head in batch.iter().rev().map(Head::of) {
            let place = [head.part(self.shape.shards), head.id[1] & 1];
            let is_request =
                Choice::equal(place, [self.shard as u64, 0]) & Choice::less(head.id, next);
            let is_padding = Choice::equal(head.id, Head::NONE.id)
                & Choice::equal(head.id, next)
                & !head.has(Head::WRITE);
            sound =
                sound & (is_request | is_padding) & !head.has(u64::from(u32::MAX) & !Head::WRITE);
            next = head.id;
        }
        sound
    }

    fn would_overflow(&self, work: &[Survey]) -> Choice {
        work.iter().fold(Choice::NO, |any, survey| {
            let is_merged = Choice::from_bit(survey.merge.is_some().into());
            let change = |live: u64, head| {
                live.wrapping_add(bin::inserts(head).bit())
                    .wrapping_sub((bin::removes(head) & is_merged).bit())
            };
            let after = survey.requests.iter().map(Head::of).fold(survey.live, change);
            any | Choice::less([self.shape.bin_rows as u64], [after])
        })
    }
}

/// Lets in as many inserts as there was room for when the batch began, and marks the rest `FULL`.
///
/// They go by arrival. In order of id they would crowd the first bins, and show clients that order.
fn admit(work: &mut [Survey], Count(free): Count) {
    let arrival = |head: Head| bin::inserts(head).select(head.arrival(), u64::MAX) as u32;
    let requests = work.iter().flat_map(|survey| survey.requests.iter());
    let arrivals: Vec<u32> = requests.map(Head::of).map(arrival).collect();
    // The latest arrival before which no more than `free` inserts came, found bit by bit.
    let limit = (0..=ARRIVAL_BITS).rev().fold(0, |limit: u64, bit| {
        let later = limit | 1 << bit;
        let add = |sum: u32, &arrival: &u32| sum.wrapping_add(u32::from(arrival < later as u32));
        Choice::less([free], [arrivals.iter().fold(0, add).into()]).select(limit, later)
    });
    for row in work.iter_mut().flat_map(|survey| survey.requests.iter_mut()) {
        let head = Head::of(row);
        let is_late = bin::inserts(head) & !Choice::less([head.arrival()], [limit]);
        row[0] = Head { control: head.control | is_late.keep(Head::FULL), ..head }.lane();
    }
}
