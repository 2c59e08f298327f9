//! Serves a Tacit database to Redis clients, over RESP2 and RESP3.
//!
//! The crate is in layers, and each imports only from those before it:
//!
//! 1. `protocol` parses requests and encodes replies.
//! 2. `spec` describes a command: its arity, its flags, and which of its words are keys.
//! 3. `access` has the users, their rights and the audit log.
//! 4. `commands` has the handlers of the commands that run in a transaction.
//! 5. `session` turns one client's requests into jobs, and their results into replies.
//! 6. `backend` runs the jobs on a store or a cluster.
//! 7. `server` owns the sockets.
//!
//! A SET passes through `server::connection`, `protocol::parser`, `session::plan`, `backend::batch`
//! and `commands::strings`, and its reply leaves through `protocol::outbox`.

mod access;
mod backend;
mod commands;
mod protocol;
mod server;
mod session;
mod spec;

pub use access::audit::AuditLog;
pub use access::config::Config;
pub use access::config_file::ConfigFile;
pub use access::password::{MAX_PASSWORD_BYTES, hash_password};
pub use protocol::event_classes::EventClasses;
pub use server::listener::Server;
pub use server::sites::Host;
pub use session::shared::Backend;
