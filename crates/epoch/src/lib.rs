//! Epochs: what goes to the store, and when. This crate never sees a key.
//!
//! The [`Driver`] is the one state machine that turns work into log records and reads. After each
//! batch it asks a [`Policy`] for the next batch's size and time. The layer above, the executor, sends
//! it block numbers, block contents and opaque changes to its index: see [`Turn`] and [`Proposal`].
//!
//! The driver does no I/O and reads no clock. It hands out [`Job`]s, and [`Job::run`] makes their
//! requests. Only recovery, in [`take_over`] and [`Follower`], and [`State::replace_buckets`] use the store
//! besides.

mod allowed;
mod checkpoint;
mod driver;
#[cfg(feature = "faults")]
pub mod faults;
mod follower;
mod job;
mod layout;
mod maintenance;
mod memory;
mod object;
mod pace;
mod protocol;
mod reconfig;
mod record;
mod recovery;
mod repair;
mod settings;
mod standalone;
mod state;
mod storage;
mod store_load;
mod stored_pace;
mod system;
mod trace;

pub use checkpoint::{IndexSnapshot, PieceNote, PieceSnapshot, Pieces, SHARDS};
pub use driver::{Driver, IndexSource, Mode, Next};
pub use follower::Follower;
pub use job::{Job, Outcome, evict, in_steps, read};
pub use layout::{LINK_BYTES, Layout, Size};
pub use maintenance::largest_batch;
pub use object::Object;
pub use pace::{
    Burst, Clocked, Cover, Deadline, Fill, Ladder, LastBatch, Lateness, NextBatch, Policy, Rung,
    Schedule, Stages, Status, Strain, Upkeep, Urgency,
};
pub use protocol::{Cost, Demand, EpochBudget, Input, MIN_SHARE, Notice, Output, Proposal, Turn};
pub use reconfig::Reconfig;
pub use record::{ALLOWANCE, SPARE_ALLOWANCE, Summary, time_in};
pub use recovery::{Identity, load_checkpoint, read_state, take_over};
pub use settings::Settings;
pub use state::{Index, State};
pub use storage::StorageEngine;
pub use stored_pace::{PaceKind, StoredPace};
pub use system::{Clock, SystemTimer, Timer, system_rng};
pub use trace::Recorder;

/// Why a store cannot be made, or an epoch cannot go on.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// The store, its key or its pin cannot be used.
    #[error(transparent)]
    Log(#[from] tacit_log::Error),
    /// The sizes that were asked for cannot work.
    #[error("{0}")]
    Settings(String),
    /// The driver stopped to protect the data.
    #[error("{0}")]
    Halted(String),
}

/// The result of work on epochs.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// Whether running a job again is pointless.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Halted(_) | Self::Log(tacit_log::Error::Fenced))
    }
}

impl From<tacit_store::Error> for Error {
    fn from(error: tacit_store::Error) -> Self {
        Self::Log(error.into())
    }
}

impl From<tacit_oram::Error> for Error {
    fn from(error: tacit_oram::Error) -> Self {
        match error {
            tacit_oram::Error::Log(error) => Self::Log(error),
            tacit_oram::Error::BoundHit(_) => Self::Halted(error.to_string()),
        }
    }
}
