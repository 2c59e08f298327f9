//! The messages that the driver takes and sends.
//!
//! The driver gives the executor a [`Turn`], and the executor answers each with one [`Proposal`].
//! Neither holds a key. A record that has a deadline does not wait for the proposal: it commits the
//! blocks as they were read and its intent is all padding. A later record then writes the proposal's
//! blocks blind.

use roaring::RoaringBitmap;
use tacit_oram::{BlockId, EpochBlocks};

use crate::{
    ALLOWANCE, Deadline, Error, Job, Layout, Outcome, Reconfig, Result, SPARE_ALLOWANCE, Size,
};

/// The accesses of the largest piece of work that the executor cannot spread over epochs.
pub const MIN_SHARE: usize = 64;

/// An amount of each thing that an epoch can run out of.
#[derive(Clone, Copy, Default)]
pub struct Cost {
    /// Each pays for some changes to the index. Unless the batch is padded, each is also a read.
    pub accesses: usize,
    /// The paths that are read.
    pub reads: usize,
    /// The blocks that are read, and those that are written blind.
    pub slots: usize,
}

impl Cost {
    /// Whether it is no more than `other` in any part.
    pub fn fits(self, other: Self) -> bool {
        self.accesses <= other.accesses && self.reads <= other.reads && self.slots <= other.slots
    }

    /// The accesses of the smallest padded batch that has this much.
    pub(crate) fn least_width(self) -> usize {
        self.slots.max(self.accesses.saturating_sub(MIN_SHARE))
    }
}

/// How much one epoch has for transactions.
#[derive(Clone, Copy)]
pub struct EpochBudget {
    /// What they have together.
    pub all: Cost,
    /// The most that one may take and still run in a single epoch.
    pub whole: Cost,
}

/// Asks the executor to run its last plan on these blocks, and to plan the next batch.
pub struct Turn {
    /// The blocks of the open intent.
    pub blocks: EpochBlocks,
    /// What the next batch has.
    pub budget: EpochBudget,
    /// When the turn began, in microseconds.
    pub start: u64,
    /// When the next record leaves, unless it waits for the proposal.
    pub deadline: Option<Deadline>,
}

/// What the executor wants the next record to hold.
pub struct Proposal {
    /// The blocks to commit.
    pub blocks: EpochBlocks,
    /// The changes to the index, which the driver only pads and seals.
    pub changes: Vec<u8>,
    /// When it was made, in Unix milliseconds, so that a reader can tell how old the log is.
    pub time: u64,
    /// The blocks that hold nothing now.
    pub unused: RoaringBitmap,
    /// The blocks that the next batch must read. `None` reads a random path.
    pub reads: Vec<Option<BlockId>>,
    /// All that their transactions take of the budget.
    pub cost: Cost,
    /// The places that count as work: all of them if work was left over, and none that prefetch took.
    pub work: usize,
    /// Whether some transaction had to wait for a later batch.
    pub is_full: bool,
    /// Whether that was for lack of time.
    pub is_rushed: bool,
    /// Whether anything depends on its blocks or its reads. If not, they are only padding.
    pub is_awaited: bool,
}

impl Proposal {
    /// Leaves out what is only padding, so that any record can take it.
    pub(crate) fn drop_padding(&mut self) {
        if !self.is_awaited {
            (self.blocks, self.reads, self.cost, self.work) = Default::default();
        }
    }

    /// The accesses of the smallest padded batches that could commit it.
    pub(crate) fn least_width(&self) -> usize {
        let accesses = self.changes.len().saturating_sub(SPARE_ALLOWANCE).div_ceil(ALLOWANCE);
        self.cost.least_width().max(self.blocks.ids().len()).max(accesses.saturating_sub(MIN_SHARE))
    }
}

/// What the executor needs. It sends this whenever it changes.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Demand {
    /// Whether any work waits for an epoch, or is planned and has not run.
    pub is_waiting: bool,
    /// Whether a client is in the middle of a transaction or a load.
    pub is_open: bool,
    /// The size that the store should have.
    pub size: Size,
    /// Whether a write waits for the store to grow.
    pub needs_growth: bool,
    /// Whether the server is one whose clients all wait for the store, as a mount's do. That is set when
    /// it starts, and never follows from the work.
    pub is_patient: bool,
    /// Whether the database is closing.
    pub is_stopping: bool,
}

/// What the driver is told.
pub enum Input {
    /// A job has run. After an error it runs again, unless that is fatal.
    Done(Result<Outcome>),
    /// The answer to a turn.
    Proposal(Proposal),
    /// The executor's needs have changed.
    Demand(Demand),
    /// Another layout is wanted.
    Reconfigure(Reconfig),
}

/// What the driver tells the executor.
pub enum Notice {
    /// It is the executor's turn.
    Turn(Turn),
    /// The record that has just been sealed brings this layout in.
    Reshaped(Box<Layout>),
    /// A record is durable and pinned.
    Durable {
        /// Whether it holds the last proposal, so that replies may leave.
        has_proposal: bool,
        /// Whether reads follow.
        has_intent: bool,
    },
    /// No epoch can start, and the driver cannot stop, until background jobs are done.
    Stalled,
    /// A job failed, and will be run again.
    Failed(Error),
    /// The driver has stopped for good.
    Ended(Result<()>),
}

/// What the driver sends.
pub enum Output {
    /// To the executor.
    Notice(Notice),
    /// To a background thread.
    Job(Job),
    /// To a local copy: a durable record has retired these objects. Their deletion may be far off.
    Retired(Vec<String>),
}
