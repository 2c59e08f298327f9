//! Running the machine's own PostgreSQL on a store's files.
//!
//! This process serves the mount, so it never uses it: killed in the middle of a call, it would wait for
//! its own answer for ever. It reads the `data` directory through the tree instead, and a child, the
//! `launcher`, does the rest and then becomes PostgreSQL.

pub mod account;
pub mod data;
pub mod installation;
pub mod launcher;
pub mod password;
pub mod process;
pub mod settings;
