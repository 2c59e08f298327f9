//! When evictions, checkpoint pieces and collections run.
//!
//! Each starts at a count of committed accesses. Where batches are sent as proposed, each later step
//! leaves when it is ready, and batches wait if this work falls behind. Where they are padded, a
//! [`Timetable`] gives every step a count too, so the store cannot see how long the step before took.

use std::collections::{BTreeMap, VecDeque};

use tacit_audit::Cue;
use tacit_log::Collection;
use tacit_oram::{Evicted, NewBucket};

use crate::checkpoint::SealedPiece;
use crate::store_load::StoreLoad;
use crate::{
    Cover, IndexSnapshot, Job, Layout, Outcome, PieceNote, Policy, StorageEngine, Upkeep, allowed,
};

/// On a timetable, a collection follows every this many evictions, and every piece.
pub const EVICTIONS_PER_COLLECTION: u64 = 4;
/// The collections that may wait for one that is running.
const QUEUED_COLLECTIONS: usize = 8;

/// The most accesses in a padded batch that leaves each step of an eviction or a piece a batch of its
/// own.
pub fn largest_batch(layout: &Layout) -> u64 {
    let (period, lag) = (u64::from(layout.geometry.period), u64::from(layout.geometry.lag));
    (u64::from(layout.geometry.evictors) * period / 2).min(lag / 3).min(layout.piece_period() / 2)
}

/// The counts of accesses at which background work is written, and takes effect.
#[derive(Clone, Copy)]
struct Timetable {
    /// How long after it falls due an eviction takes effect. A piece does so after its period.
    eviction_span: u64,
    largest_batch: u64,
    /// Whether the counts come as quickly as the work allows, as in a burst.
    is_hurried: bool,
}

impl Timetable {
    /// How far into its span work is written. On a clock it is a little before halfway, since the writes
    /// must end before the last batch is sealed.
    fn to_write(self, span: u64) -> u64 {
        let halfway = if self.is_hurried { 0 } else { (span - self.largest_batch) / 2 };
        halfway.max(self.largest_batch)
    }
}

/// How far the next piece has come.
#[derive(Default)]
enum Piece {
    #[default]
    NotStarted,
    Running,
    Sealed(SealedPiece),
    Written(PieceNote),
}

#[derive(Default)]
pub struct MaintenanceScheduler {
    timetable: Option<Timetable>,
    /// The jobs that are yet to be handed out, and the count of those that have been and are running.
    queued: Vec<Job>,
    running: usize,
    /// The evictions that are started and not yet written.
    evicting: u32,
    /// Those that are sealed, with their buckets until those are sent, and the count that may be sent.
    sealed: BTreeMap<u64, (Evicted, Vec<NewBucket>)>,
    writable: u64,
    /// Those that are written, and wait for a record.
    written: BTreeMap<u64, Evicted>,
    piece: Piece,
    /// The count of accesses from which the piece may be written, until that is reached.
    piece_writable_at: Option<u64>,
    /// Whether the timetable has a collection after the last record.
    is_collection_due: bool,
    collections: VecDeque<Collection>,
    is_collecting: bool,
    load: StoreLoad,
}

impl MaintenanceScheduler {
    /// It keeps to a timetable if the policy pads its batches.
    pub fn new(storage: &StorageEngine, policy: &dyn Policy) -> Self {
        let geometry = storage.forest.geometry();
        let timetable = policy.largest_batch().map(|most| {
            let span = u64::from(geometry.evictors) * u64::from(geometry.period);
            let eviction_span = span.min(u64::from(geometry.lag) - most as u64);
            Timetable {
                eviction_span,
                largest_batch: most as u64,
                is_hurried: policy.cover() == Cover::Bursts,
            }
        });
        Self { timetable, writable: storage.forest.evictions(), ..Self::default() }
    }

    /// Whether no job is running.
    pub fn is_idle(&self) -> bool {
        self.running == 0
    }

    /// The work that could take effect now: evictions until there have been this many, and the piece.
    fn written(&self, storage: &StorageEngine) -> (u64, bool) {
        let next = (storage.forest.evictions()..).find(|next| !self.written.contains_key(next));
        (next.unwrap_or(u64::MAX), matches!(self.piece, Piece::Written(_)))
    }

    /// The work that takes effect with the record that commits the open intent.
    fn due(&self, storage: &StorageEngine) -> (u64, bool) {
        let StorageEngine { forest, layout, pieces, .. } = storage;
        let Some(timetable) = self.timetable else { return self.written(storage) };
        let since = forest.accesses().saturating_sub(timetable.eviction_span);
        let evictions = (since / u64::from(layout.geometry.period)).max(forest.evictions());
        (evictions, forest.accesses() >= pieces.due + layout.piece_period())
    }

    /// Whether any work is written, and waits for a record and for no count.
    pub fn needs_record(&self, storage: &StorageEngine) -> bool {
        self.timetable.is_none() && self.written(storage) != (storage.forest.evictions(), false)
    }

    /// The time to allow for making the work take effect that is due with the next record.
    pub fn install_time(&self, storage: &StorageEngine) -> u64 {
        (self.due(storage).0 - storage.forest.evictions()) * allowed::install(&storage.layout)
    }

    /// Whether all is written that the next record needs.
    pub fn is_ready(&self, storage: &StorageEngine) -> bool {
        let ((evictions, piece), (written, has_piece)) = (self.due(storage), self.written(storage));
        written >= evictions && (has_piece || !piece) && self.collections.len() < QUEUED_COLLECTIONS
    }

    /// The most accesses that the next batch may have, if all that is written takes effect with it.
    /// The bounds on buckets rest on this, and so does that on the length of the log.
    pub fn room(&self, storage: &StorageEngine) -> usize {
        let (evictions, has_piece) = self.written(storage);
        if is_checkpoint_behind(storage, has_piece) {
            0
        } else {
            storage.forest.room_after(evictions)
        }
    }

    /// The store's work on the evictions that so many accesses bring.
    pub fn upkeep(&self, storage: &StorageEngine, accesses: usize, now: u64) -> Upkeep {
        let period = u64::from(storage.layout.geometry.period);
        match self.load.per_eviction(now) {
            Some(time) => Upkeep::Measured(time * accesses as u64 / period),
            None => Upkeep::Slots(storage.layout.geometry.path_slots().div_ceil(period)),
        }
    }

    /// How long a batch of so many accesses should wait for slow background work.
    pub fn hold(&self, storage: &StorageEngine, accesses: usize, now: u64) -> u64 {
        let StorageEngine { forest, layout, pieces, .. } = storage;
        let (period, lag) = (u64::from(layout.geometry.period), u64::from(layout.geometry.lag));
        let (span, piece_span) = match self.timetable {
            Some(timetable) => (timetable.eviction_span, layout.piece_period()),
            None => (lag, layout.piece_period() + lag),
        };
        // The counts at which batches stop for the next eviction, and for a piece that is under way.
        let eviction = (self.written(storage).0 + 1) * period + span;
        let piece = matches!(self.piece, Piece::Running).then_some(pieces.due + piece_span);
        let left = piece.map_or(eviction, |at| at.min(eviction)).saturating_sub(forest.accesses());
        // If they have stopped already, the record waits for the work itself.
        if left == 0 { 0 } else { self.load.hold(accesses as u64, left, now) }
    }

    /// Takes the work that is due with the record that is being sealed.
    pub fn take_due(&mut self, storage: &StorageEngine) -> (Vec<Evicted>, Option<PieceNote>) {
        let ((evictions, has_piece), before) = (self.due(storage), storage.forest.evictions());
        self.is_collection_due =
            has_piece || evictions / EVICTIONS_PER_COLLECTION > before / EVICTIONS_PER_COLLECTION;
        let piece = match self.piece {
            Piece::Written(note) if has_piece => Some(note),
            _ => None,
        };
        if piece.is_some() {
            self.piece = Piece::NotStarted;
        }
        ((before..evictions).filter_map(|number| self.written.remove(&number)).collect(), piece)
    }

    /// Starts the steps whose counts have come, and returns the time to allow for their snapshots. The
    /// forest must hold nothing newer than the log.
    ///
    /// If it `is_flushing`, a piece is written as soon as it is sealed. After the writer's `last` record,
    /// only a collection starts, and on a timetable not even that.
    pub fn start_due(
        &mut self,
        storage: &mut StorageEngine,
        index: impl FnOnce(&PieceNote, u32) -> IndexSnapshot,
        is_flushing: bool,
        is_last: bool,
    ) -> u64 {
        let queued = self.queued.len();
        if !is_last {
            self.start_evictions(storage);
            self.start_piece(storage, index, is_flushing);
        }
        let collects = match self.timetable {
            Some(_) => !is_last && std::mem::take(&mut self.is_collection_due),
            None => !storage.next_collection.is_empty() && !self.is_collecting,
        };
        if collects {
            storage.recorder.cue(Cue::Collect);
            self.collections.push_back(std::mem::take(&mut storage.next_collection));
        }
        let snapshot = |job: &Job| match job {
            Job::SealPiece(..) => allowed::piece_snapshot(&storage.layout),
            _ => allowed::eviction_snapshot(&storage.layout),
        };
        self.queued[queued..].iter().map(snapshot).sum()
    }

    fn start_evictions(&mut self, storage: &mut StorageEngine) {
        while self.evicting < storage.layout.geometry.evictors
            && let Some(eviction) = storage.start_eviction()
        {
            storage.recorder.cue(Cue::Evict);
            self.evicting += 1;
            self.queued.push(match self.timetable {
                Some(_) => Job::Rewrite(eviction, allowed::rewrite(&storage.layout)),
                None => Job::Evict(eviction),
            });
        }
        let StorageEngine { forest, layout, recorder, .. } = storage;
        let writable = self.timetable.map_or(forest.evictions_started(), |timetable| {
            let wait = timetable.to_write(timetable.eviction_span);
            forest.committed().saturating_sub(wait) / u64::from(layout.geometry.period)
        });
        while self.writable < writable {
            recorder.cue(Cue::WriteBuckets);
            self.writable += 1;
        }
    }

    fn start_piece(
        &mut self,
        storage: &mut StorageEngine,
        index: impl FnOnce(&PieceNote, u32) -> IndexSnapshot,
        is_flushing: bool,
    ) {
        let (committed, due) = (storage.forest.committed(), storage.pieces.due);
        if matches!(self.piece, Piece::NotStarted) && committed >= due {
            storage.recorder.cue(Cue::SealPiece);
            let step = self.timetable.map_or(0, |_| allowed::piece(&storage.layout));
            self.queued.push(Job::SealPiece(storage.start_piece(index), step));
            // Sealing takes longer the more keys there are, so a piece waits for its count at any pace.
            let period = storage.layout.piece_period();
            let at = self.timetable.map_or(committed + period / 4, |it| due + it.to_write(period));
            (self.piece, self.piece_writable_at) = (Piece::Running, Some(at));
        }
        let is_time =
            |at: &mut u64| committed >= *at || is_flushing || is_checkpoint_behind(storage, false);
        if self.piece_writable_at.take_if(is_time).is_some() {
            storage.recorder.cue(Cue::WritePiece);
        }
    }

    /// The jobs that may run now. On a timetable, none follows the writer's last record.
    pub fn take_jobs(&mut self, is_last: bool, now: u64) -> impl Iterator<Item = Job> {
        if !(is_last && self.timetable.is_some()) {
            for (&number, (_, buckets)) in self.sealed.range_mut(..self.writable) {
                if !buckets.is_empty() {
                    self.queued.push(Job::WriteBuckets(number, std::mem::take(buckets)));
                }
            }
            if let (Piece::Sealed(piece), None) = (&self.piece, self.piece_writable_at) {
                self.queued.push(Job::WritePiece(piece.clone()));
                self.piece = Piece::Running;
            }
            if let Some(collection) = self.collections.pop_front_if(|_| !self.is_collecting) {
                self.queued.push(Job::Collect(collection));
                self.is_collecting = true;
            }
        }
        self.running += self.queued.len();
        let is_load = |job: &&Job| !matches!(job, Job::SealPiece(..) | Job::Collect(_));
        self.queued.iter().filter(is_load).for_each(|_| self.load.job_started(now));
        self.queued.drain(..)
    }

    /// Takes the outcome of one.
    pub fn complete(&mut self, storage: &mut StorageEngine, outcome: Outcome, now: u64) {
        self.running -= 1;
        match outcome {
            Outcome::BucketsWritten(_) | Outcome::Evicted(_) => self.load.job_ended(true, now),
            Outcome::Rewritten(..) | Outcome::PieceWritten(_) => self.load.job_ended(false, now),
            _ => {}
        }
        match outcome {
            Outcome::Rewritten(evicted, buckets) => {
                self.sealed.insert(evicted.number, (evicted, buckets));
            }
            Outcome::BucketsWritten(number) => {
                let (evicted, _) = self.sealed.remove(&number).expect("it was sealed first");
                self.eviction_written(storage, evicted);
            }
            Outcome::Evicted(evicted) => self.eviction_written(storage, evicted),
            Outcome::PieceSealed(piece) => self.piece = Piece::Sealed(piece),
            Outcome::PieceWritten(note) => self.piece = Piece::Written(note),
            Outcome::Collected(leased) => {
                self.is_collecting = false;
                storage.leased.extend(leased);
            }
            Outcome::Appended(_) | Outcome::Read(..) => unreachable!("the driver takes these"),
        }
    }

    fn eviction_written(&mut self, storage: &mut StorageEngine, evicted: Evicted) {
        self.evicting -= 1;
        storage.evicted_slots += evicted.slots_moved;
        self.written.insert(evicted.number, evicted);
    }
}

/// Whether batches must wait for the checkpoint, even if it is about to have one more piece.
fn is_checkpoint_behind(storage: &StorageEngine, has_piece: bool) -> bool {
    let StorageEngine { forest, layout, pieces, .. } = storage;
    let periods = (1 + u64::from(has_piece)) * layout.piece_period();
    forest.accesses() > pieces.due + periods + u64::from(layout.geometry.lag)
}
