//! Reading, from the bytes up: numbers and strings, packed lists, values, and whole snapshots.

mod input;
mod packed;
mod snapshot;
mod stream;
mod value;

pub use input::Input;
pub use snapshot::{Entry, Reader, is_snapshot};
pub use value::{Parts, ValueReader};
