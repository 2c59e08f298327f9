//! One client's requests as jobs and replies, and the state that clients share. No I/O.

mod blocking;
pub mod call;
pub mod client;
mod dispatch;
pub mod effect;
pub mod job;
mod local;
#[cfg(test)]
mod manual;
mod monitors;
pub mod plan;
pub mod remote;
pub mod shared;
mod slow_log;
mod subscriptions;
mod table;
pub mod txn_ids;
mod wait_queues;
