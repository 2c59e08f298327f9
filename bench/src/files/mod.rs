//! The mount and the disk against the bare disk, gocryptfs and PyORAM.

pub mod disk;
mod fio;
pub mod office;
pub mod sequential;
pub mod systems;
pub mod tree;
