//! What takes more than one machine.

pub mod distance;
pub mod growth;
pub mod load;
pub mod stores;
pub mod takeover;
pub mod workers;
