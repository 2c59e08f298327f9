//! The clocked paces, at which batches of fixed sizes leave busy or idle. No I/O.
//!
//! A [`Pacer`] keeps the deadlines, and never waits for a transaction. A [`Clerk`] runs those on
//! another thread. It gets a copy of each batch's blocks, and hands them back with the next batch's
//! plan. If it is late, the pacer commits the blocks as they were and reads padding, and a later
//! commit writes the clerk's blocks blind.

mod chores;
mod clerk;
mod ladder;
mod pacer;
mod settings;

use tacit_audit::Schedule;
use tacit_oram::{Batch, BlockId};

pub use chores::largest_batch;
pub use clerk::Clerk;
pub use pacer::{Next, Pacer};
pub use settings::{Batches, Pace};

use crate::engine::{Engine, Price, Room};
use crate::layout::Layout;
use crate::records::Delta;
use crate::{Error, Result};

/// What the pacer tells the clerk.
pub enum Notice {
    /// Run the last plan on these blocks, and plan for this room.
    Turn(Batch, Times, Room),
    /// A record is durable, with the last handover or without.
    Logged {
        has_handover: bool,
    },
    /// The record that has just been sealed brings this layout in.
    Reshaped(Box<Layout>),
    /// A job failed, and will be run again.
    Trouble(Error),
    Ended(Result<()>),
}

/// The times of a turn, in microseconds.
#[derive(Clone, Copy)]
pub struct Times {
    start: u64,
    /// When planning starts, unless enough is waiting before, and when it should have ended.
    plan_at: u64,
    plan_by: u64,
}

/// What the clerk makes of a turn.
pub struct Handover {
    batch: Batch,
    changes: Vec<u8>,
    delta: Delta,
    /// The blocks that hold nothing now.
    unused: roaring::RoaringBitmap,
    /// The blocks that the next batch must read, and all that their transactions take of it.
    reads: Vec<Option<BlockId>>,
    price: Price,
    /// Whether some transaction had to wait.
    is_full: bool,
    /// The blocks that the store should have.
    wanted_blocks: u32,
}

/// Starts a clock on an engine that has no intent open and no work due.
pub fn start(engine: Engine, schedule: Schedule, now: impl FnOnce() -> u64) -> (Pacer, Clerk) {
    let Engine { mut desk, keeper, .. } = engine;
    let mirror = desk.records().mirror();
    (Pacer::new(keeper, mirror, schedule, now()), Clerk::new(desk))
}
