//! The real engine, run from one seed on one thread against a store in memory.

mod admin;
mod client;
mod collections;
mod crash;
mod faults;
mod faulty;
mod files;
mod golden;
mod growth;
mod histories;
mod hostile;
mod interactive;
mod model;
mod oracle;
mod paces;
mod planted;
mod prefetch;
mod privacy;
mod scheduling;
mod server;
mod sim;
mod simulation;
mod standby;
mod workers;
mod workload;
