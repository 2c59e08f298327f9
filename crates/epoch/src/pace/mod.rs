//! Paces: the policies that say when the next batch leaves, and how large it is.
//!
//! A policy sees counts and times, and never a block. All times are in microseconds.

mod burst;
mod clocked;
mod deadline;
mod on_demand;
mod stages;

pub use burst::Burst;
pub use clocked::{Clocked, Rung, Schedule};
pub use deadline::{Deadline, Lateness};
pub use on_demand::OnDemand;
pub use stages::{Fill, Ladder, Stages, Strain};

use crate::{Cost, EpochBudget, MIN_SHARE, Recorder};

/// A pace, as the driver consults it.
pub trait Policy: Send {
    /// The next record's batch, or `None` to stay silent. It is asked when a batch's reads are back,
    /// with the time of the store's answer, and must then give one. While no intent is open, it is
    /// asked after every input.
    fn next(&mut self, status: &Status, now: u64) -> Option<NextBatch>;

    /// The blind writes to add to a batch that is sent as proposed, with this many reads.
    fn padding(&mut self, _reads: usize, _: Urgency) -> usize {
        0
    }

    /// What its padding hides.
    fn cover(&self) -> Cover;

    /// The most accesses that a batch has, if all are padded. Background work then keeps to a
    /// timetable. Otherwise each step of it leaves when it is ready.
    fn largest_batch(&self) -> Option<usize>;

    /// The rung that it is on, if it has any.
    fn rung(&self) -> Option<Rung> {
        None
    }

    /// Starts its clock, and adds its public parameters to the trace.
    fn start(&mut self, _now: u64, _: &Recorder) {}
}

/// What a pace hides with padding.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Cover {
    /// Nothing. The store sees how much is asked for, so that must depend on nothing secret.
    #[default]
    None,
    /// The size and the time of each batch's work. The store sees roughly how much there is in all.
    Bursts,
    /// All of the work, at a rate that does not rise to meet it.
    Clock,
}

/// All that a policy may know.
pub struct Status {
    /// The batch that has just been read, and needs a commit.
    pub open: Option<LastBatch>,
    /// Whether any accesses are wanted, or clients wait for a late proposal to be committed.
    pub has_work: bool,
    /// Whether a client is in the middle of a transaction or a load.
    pub has_open_work: bool,
    /// The accesses of the smallest batches that could commit the proposal under way, if it is late.
    pub least_width: usize,
    /// Whether a commit, an eviction, a piece or a layout waits for a record.
    pub needs_record: bool,
    /// The public time to allow for sealing the evictions that take effect with it.
    pub install_time: u64,
    /// Whether the server's [clients all wait](crate::Demand::is_patient).
    pub is_patient: bool,
    /// Whether the database is closing.
    pub is_stopping: bool,
    /// The most accesses that the next batch may have, if all that is written takes effect with it.
    pub room: usize,
    /// What the open batch costs the store in evictions.
    pub upkeep: Upkeep,
    /// How long the next record should wait, so that batches do not come to a stop behind slow
    /// evictions. A policy limits this, since replies wait too.
    pub hold: u64,
}

/// The store's work on the evictions that a batch brings.
#[derive(Clone, Copy)]
pub enum Upkeep {
    /// No eviction has been timed yet. They read this many slots for each access, and write as many.
    Slots(u64),
    /// Reading and writing their buckets takes this long.
    Measured(u64),
}

/// The batch of the last record.
#[derive(Clone, Copy, Default)]
pub struct LastBatch {
    /// Its size.
    pub accesses: usize,
    /// What transactions take of it, unless the executor was too late to have a say.
    pub used: Option<Cost>,
    /// The [places that count as work](crate::Proposal::work).
    pub work: usize,
    /// Whether some work had to wait for a later one.
    pub is_full: bool,
    /// Whether that was for lack of time.
    pub is_rushed: bool,
    /// Its record's deadline, after any postponement.
    pub due: u64,
    /// How long the store took over its record.
    pub append_time: u64,
    /// How long it took over the reads.
    pub read_time: u64,
}

impl LastBatch {
    /// The batch that the last writer left open.
    pub(crate) fn first(accesses: usize) -> Self {
        Self { accesses, used: Some(Cost::default()), ..Self::default() }
    }
}

/// How much the driver needs accesses of its own, for the evictions that they bring.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urgency {
    /// Not at all.
    None,
    /// Growth, a drain or a new key waits for them.
    Low,
    /// So does a client.
    High,
}

/// What a policy decides.
#[derive(Clone, Copy)]
pub enum NextBatch {
    /// The record waits for the executor, and has the reads that it proposes.
    AsProposed {
        /// The most that it may propose.
        accesses: usize,
        /// The most that one transaction may take of them.
        whole: usize,
        /// How long it waits at least.
        hold: u64,
    },
    /// The record has this size and leaves at this time, whatever the executor does.
    Padded {
        /// The paths that it reads.
        reads: usize,
        /// The further blocks that its commit writes.
        writes: usize,
        /// The most of all those places that work may take.
        room: usize,
        /// The accesses of a batch that is sure to come again, and so can commit a late proposal.
        largest: usize,
        /// When it leaves. The driver postpones that if the store is late. With none it waits for the
        /// executor, which suits a record whose time the store may learn.
        deadline: Option<Deadline>,
        /// Whether it may bring in another layout.
        may_reshape: bool,
    },
}

impl NextBatch {
    /// What it has for transactions.
    pub fn budget(self) -> EpochBudget {
        match self {
            Self::AsProposed { accesses, whole, .. } => {
                let cost = |accesses| Cost { accesses, reads: usize::MAX, slots: usize::MAX };
                EpochBudget { all: cost(accesses), whole: cost(whole) }
            }
            Self::Padded { reads, room, largest, .. } => EpochBudget {
                all: padded_cost(reads.min(room), room),
                whole: padded_cost(reads, largest),
            },
        }
    }
}

/// All that a padded batch of this size has.
fn padded_cost(reads: usize, slots: usize) -> Cost {
    Cost { accesses: slots + MIN_SHARE, reads, slots }
}
