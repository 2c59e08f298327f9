//! Serves a Tacit database to Redis clients, over RESP2 and RESP3.
//!
//! A request passes through these modules in order:
//!
//! 1. `parser` cuts it from the bytes that have arrived.
//! 2. `plan` looks it up in the table in `commands`, and gives its reply a place in line.
//! 3. `job` runs it as a transaction on the engine's thread, if it touches data. On a cluster,
//!    `relay` sends it as frames instead.
//! 4. `outbox` encodes its reply.
//!
//! `connection` drives these for one socket, and `server` accepts the sockets. `access` says who
//! may do what, and `blocking` holds the commands that wait for a key. On a shared store, `sites`
//! passes each connection on to the holder.

mod access;
mod backend;
mod batch;
mod blocking;
mod clients;
mod commands;
mod config_file;
mod connection;
mod cursors;
mod glob;
mod inline;
mod input;
mod job;
mod number;
mod outbox;
mod parser;
mod plan;
mod relay;
mod reply;
mod server;
mod shared;
mod sites;

pub use access::audit::AuditLog;
pub use access::config::Config;
pub use access::password::{MAX_PASSWORD_BYTES, hash_password};
pub use backend::Backend;
pub use config_file::ConfigFile;
pub use server::Server;
pub use sites::Host;
