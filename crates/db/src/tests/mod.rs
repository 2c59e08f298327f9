//! The real engine, run from one seed on one thread against a store in memory.

mod crash;
mod faults;
mod model;
mod privacy;
mod sim;
mod workload;
