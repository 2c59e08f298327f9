//! The local copy: the store's own sealed buckets and pieces, kept on the trusted machine.
//!
//! A [`LocalCopy`] stands before the store, keeps what is written and answers what it can. Its [`Share`]
//! follows from the layout and the room alone, never from what was used. A [`Keeper`] fills it, and
//! verifies the store against it, in a public order. While it has every bucket, a [`Reader`] gives blocks
//! with no access.
//!
//! The store always has all that the copy has. So losing any of the copy costs only a download.

mod backoff;
mod copy;
mod folder;
mod holdings;
mod keeper;
mod reader;
mod share;
mod store;
mod verify;

pub use copy::LocalCopy;
pub use folder::{Folder, OpenFolder};
pub use keeper::{CopyStats, Keeper};
pub use reader::Reader;
pub use share::Share;
pub use verify::{LIST_EVERY, usual_pass};
