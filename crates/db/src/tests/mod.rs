//! The real engine, run from one seed on one thread against a store in memory.

mod collections;
mod crash;
mod faults;
mod histories;
mod interactive;
mod model;
mod oracle;
mod privacy;
mod sim;
mod workload;
