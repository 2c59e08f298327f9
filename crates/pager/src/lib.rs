//! Paging: structures that share one budget of memory, and keep the rest in one sealed file.
//!
//! The file is scratch. It is made when the budget is first passed, its key never leaves the process,
//! and nothing in it is needed once the process has ended.
//!
//! A page that cannot be read or written leaves no right answer to give, so the work that needed it
//! unwinds to the nearest [`guard`]. The [`Pager`] then stays failed.

mod failure;
mod file;
mod pager;
mod spill;
mod table;
mod tape;
#[cfg(test)]
mod tests;

pub use failure::{failure_in, guard};
pub use file::Stored;
pub use pager::{Pager, Part};
pub use spill::{Medium, MemoryMedium, Spill};
pub use table::{COLUMNS, Table, TableSnapshot};
pub use tape::{Tape, TapeReader};
