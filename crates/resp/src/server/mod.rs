//! The sockets: accepting them, driving each one, and forwarding them between sites.

mod backlog;
mod connection;
mod input;
pub mod listener;
pub mod sites;
