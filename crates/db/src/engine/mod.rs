//! The engine: state machines that turn transactions into epochs. No I/O.
//!
//! A [`Desk`] faces the clients and a [`Keeper`] the store. On demand, an [`Engine`] drives both in
//! turn. On a clock, `pace` drives each on a thread of its own.

mod carry;
mod checkpoint;
mod compaction;
mod cost;
mod desk;
mod execution;
mod hits;
mod job;
mod keeper;
mod lane;
mod on_demand;
mod pieces;
mod plan;
mod precedence;
mod room;
mod runner;
mod scheduler;
mod state;
mod stats;
mod wishes;

pub use crate::mvtso::SessionId;
pub use desk::Desk;
pub use job::{Job, Outcome};
pub use keeper::{Committed, Keeper, Tenure};
pub use lane::{Lane, Mode, Pipeline, Role};
pub use on_demand::Engine;
pub use pieces::{Contents, PieceSnapshot, Pieces, save_rows};
pub use plan::{Plan, Share};
pub use room::{MIN_SHARE, Price, Room};
pub use runner::{Runner, Verdict};
pub use state::{State, Summary};
pub use stats::Stats;
pub use wishes::Wishes;

/// The time, in milliseconds.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// Since the Unix epoch, for expiry.
    pub unix: u64,
    /// Since any moment, never going back, for time-outs.
    pub steady: u64,
}
