//! Hashes, lists, sets and sorted sets, each a way to use [`Elements`](crate::records::Elements).

mod algebra;
mod hash;
mod list;
mod part;
mod repair;
mod sample;
mod score;
mod set;
mod sorted_set;

pub use algebra::{Aggregate, Combination};
pub use hash::Hash;
pub use list::{End, List};
pub use part::{Contents, Decoder, Part};
pub(crate) use part::{Element, Encoder};
pub use repair::repair;
pub use sample::Draw;
pub use score::Score;
pub use set::Members;
pub use sorted_set::{Between, Scored, SortedSet};

fn check_member(member: &[u8]) -> crate::Result<()> {
    if member.len() > crate::MAX_MEMBER_BYTES { Err(crate::Error::MemberTooLong) } else { Ok(()) }
}
