//! What runs beneath a [`Db`](crate::Db): a writer's threads, or a standby's.

mod room;
mod standby;
mod threads;
mod trace_file;
mod writer;

pub use standby::{POLL_EVERY, Standby};
pub use trace_file::{TraceLock, record_to};
pub use writer::Writer;

use crate::executor::Message;
use crate::{Error, Info, Result, Stats};

/// What a [`Db`](crate::Db) sends its messages to.
pub trait Backend: Send + Sync {
    fn send(&self, message: Message);

    fn stats(&self) -> Stats;

    /// The store's description, if its pace has changed since the database was opened.
    fn later_info(&self) -> Option<&Info> {
        None
    }

    /// How it ended, if it has.
    fn ended(&self) -> Option<Result<()>>;

    /// Blocks until it has ended.
    fn wait(&self) -> Result<()>;
}

fn no_thread(cause: std::io::Error) -> Error {
    Error::Halted(format!("cannot start a thread: {cause}"))
}
