//! Evictions, checkpoints and collection on a clock.
//!
//! Each step of each has a count of committed accesses at which it leaves, however early it is
//! ready. So the store cannot see how long the work before it took.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use parking_lot::Mutex;
use roaring::RoaringBitmap;
use tacit_audit::{Cue, Shape};
use tacit_log::Collection;
use tacit_oram::{BlockId, Evicted, NewBucket};

use crate::engine::{Contents, Job, Keeper, Outcome};
use crate::records::{Delta, Mirror};

/// A collection follows every this many evictions, and every piece.
const EVICTIONS_PER_COLLECTION: u64 = 4;
/// The collections that may wait for one that is running.
const COLLECTIONS_IN_LINE: usize = 8;

/// The most accesses in a batch that leaves each step of an eviction or a piece a batch of its own.
pub fn largest_batch(shape: &Shape) -> u64 {
    let (period, lag) = (u64::from(shape.period), u64::from(shape.lag));
    (u64::from(shape.evictors) * period / 2).min(lag / 3).min(shape.piece_period / 2)
}

pub struct Chores {
    /// How many accesses after it falls due an eviction takes effect, and the largest batch.
    eviction_span: u64,
    most: u64,
    /// The evictions that are sealed, with their buckets until those are sent.
    rewritten: BTreeMap<u64, (Evicted, Vec<NewBucket>)>,
    /// The count of evictions that may be written, and whether the piece may.
    writable: u64,
    piece_is_writable: bool,
    mirror: Arc<Mutex<Mirror>>,
    deltas: Vec<Delta>,
    /// The blocks that the forest has yet to forget.
    unused: RoaringBitmap,
    collects: bool,
    collections: VecDeque<Collection>,
    ready: VecDeque<Job>,
    pub running: usize,
}

impl Chores {
    /// `most` is the largest batch of any rung.
    pub fn new(keeper: &Keeper, mirror: Mirror, most: u64) -> Self {
        let geometry = keeper.forest.geometry();
        let (period, lag) = (u64::from(geometry.period), u64::from(geometry.lag));
        let (rewritten, deltas, unused, collections, ready) = Default::default();
        Self {
            eviction_span: (u64::from(geometry.evictors) * period).min(lag - most),
            most,
            rewritten,
            writable: keeper.forest.evictions(),
            piece_is_writable: false,
            mirror: Arc::new(Mutex::new(mirror)),
            deltas,
            unused,
            collects: false,
            collections,
            ready,
            running: 0,
        }
    }

    /// What must take effect with the record that commits the open intent: evictions until there
    /// have been this many, and perhaps the piece.
    pub fn due(&self, keeper: &Keeper) -> (u64, bool) {
        let (accesses, checkpointer) = (keeper.forest.accesses(), &keeper.checkpointer);
        let period = u64::from(keeper.forest.geometry().period);
        let evictions = accesses.saturating_sub(self.eviction_span) / period;
        let piece = accesses >= checkpointer.due_at() + checkpointer.layout.piece_period();
        (evictions.max(keeper.forest.evictions()), piece)
    }

    /// Whether that is all written.
    pub fn is_ready(&self, keeper: &Keeper) -> bool {
        let (evictions, piece) = self.due(keeper);
        keeper.evictions_written() >= evictions
            && (!piece || keeper.checkpointer.has_note())
            && self.collections.len() < COLLECTIONS_IN_LINE
    }

    /// Notes that the record with [`Chores::due`] is about to be sealed.
    pub fn sealing(&mut self, keeper: &Keeper) {
        let ((evictions, piece), before) = (self.due(keeper), keeper.forest.evictions());
        self.piece_is_writable &= !piece;
        self.collects =
            piece || evictions / EVICTIONS_PER_COLLECTION > before / EVICTIONS_PER_COLLECTION;
    }

    /// Takes what comes with a commit of these blocks.
    pub fn committed(&mut self, blocks: &[BlockId], unused: &RoaringBitmap, delta: Delta) {
        if !self.unused.is_empty() {
            self.unused -= blocks.iter().map(|block| block.0).collect::<RoaringBitmap>();
        }
        self.unused |= unused;
        self.deltas.push(delta);
    }

    /// Has the forest forget up to `count` blocks, so that a mass delete takes no deadline's time.
    pub fn discard(&mut self, keeper: &mut Keeper, count: usize) {
        self.unused.iter().take(count).for_each(|block| keeper.forest.discard(BlockId(block)));
        self.unused.remove_smallest(count as u64);
    }

    /// How far into its span work is written. It is a little before halfway, since the writes must end
    /// before the last batch is sealed.
    fn to_write(&self, span: u64) -> u64 {
        ((span - self.most) / 2).max(self.most)
    }

    /// Lets the work go whose count has come, now that a record is durable.
    pub fn release(&mut self, keeper: &mut Keeper) {
        let (committed, period) = (keeper.forest.committed(), keeper.forest.geometry().period);
        self.ready.extend(std::iter::from_fn(|| keeper.start_eviction()).map(Job::Rewrite));
        while self.writable
            < committed.saturating_sub(self.to_write(self.eviction_span)) / u64::from(period)
        {
            keeper.cue(Cue::WriteBuckets);
            self.writable += 1;
        }
        let deltas = &mut self.deltas;
        let mirrored =
            |_: &_| Contents::Mirrored(Arc::clone(&self.mirror), std::mem::take(deltas).into());
        self.ready.extend(keeper.start_piece(committed, mirrored));
        let halfway =
            keeper.checkpointer.due_at() + self.to_write(keeper.checkpointer.layout.piece_period());
        if committed >= halfway && !std::mem::replace(&mut self.piece_is_writable, true) {
            keeper.cue(Cue::WritePiece);
        }
        if self.collects {
            self.collections.push_back(keeper.take_collection());
        }
    }

    /// The next job that may run.
    pub fn next(&mut self, keeper: &mut Keeper) -> Option<Job> {
        for (&number, (_, buckets)) in self.rewritten.range_mut(..self.writable) {
            if !buckets.is_empty() {
                self.ready.push_front(Job::WriteBuckets(number, std::mem::take(buckets)));
            }
        }
        let piece = self.piece_is_writable.then(|| keeper.checkpointer.send());
        let collect = || {
            let collection = self.collections.pop_front_if(|_| !keeper.is_collecting)?;
            keeper.is_collecting = true;
            Some(Job::Collect(collection))
        };
        let job = piece.flatten().or_else(|| self.ready.pop_front()).or_else(collect);
        job.inspect(|_| self.running += 1)
    }

    pub fn complete(&mut self, keeper: &mut Keeper, outcome: Outcome) {
        self.running -= 1;
        match outcome {
            Outcome::Rewritten(evicted, buckets) => {
                self.rewritten.insert(evicted.number, (evicted, buckets));
            }
            Outcome::BucketsWritten(number) => {
                let (evicted, _) = self.rewritten.remove(&number).expect("it was rewritten first");
                keeper.complete(Outcome::Evicted(evicted));
            }
            outcome => keeper.complete(outcome),
        }
    }
}
