//! Hashes, lists, sets and sorted sets, each a way to use [`Elements`](crate::records::Elements).

mod hash;
mod list;

mod set;
mod sorted_set;
