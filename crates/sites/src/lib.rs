//! Sharing a store among machines that have its key and can reach nothing but the store.
//!
//! One [`Site`] is the holder: the store's writer. The others are its guests and its standbys. Any
//! site can open a [`Stream`] to the holder, which runs the requests of all in the same epochs.
//!
//! | Module | Job |
//! |---|---|
//! | `mailbox` | Sealed frames of one size, as objects in the store |
//! | `pace` | When frames leave, and how many, at each pace |
//! | `link` | A byte stream each way between a guest and one tenure of a holder, made of frames |
//! | `streams` | Many streams on one link |
//! | `probe` | Whether a guest is still there |
//! | `site` | Being a guest or the holder, as the log says |
//!
//! A stream ends with its link, and this crate sends nothing again on another. So whatever is written to
//! a stream arrives once or not at all.

mod link;
mod mailbox;
mod pace;
mod probe;
mod site;
mod streams;
#[cfg(test)]
mod tests;
mod timers;

pub use probe::{Guest, Probe};
pub use site::{Incoming, Site};
pub use streams::{FarEnd, Io, Service, Stream};
