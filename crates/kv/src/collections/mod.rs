//! Hashes, lists, sets, sorted sets and streams, each a way to use
//! [`Elements`](crate::records::Elements).

mod algebra;
mod hash;
mod list;
mod member;
mod part;
mod repair;
mod sample;
mod score;
mod set;
mod sorted_set;
mod stream;
mod ties;
mod whole;

pub use algebra::{Aggregate, Combination};
pub use hash::Hash;
pub use list::{End, List};
pub use member::scan_position;
pub use part::{Contents, Decoder, Part};
pub(crate) use part::{Element, Encoder};
pub use repair::repair;
pub use sample::Draw;
pub use score::Score;
pub use set::Members;
pub use sorted_set::{Between, Scored, SortedSet};
pub use stream::{
    Consumer, Group, MAX_GROUP_NAME_BYTES, PendingEntry, Stream, StreamId, StreamItem, StreamState,
};
