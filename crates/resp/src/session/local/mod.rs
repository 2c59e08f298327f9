//! The handlers of the commands that run on the connection, and cost no access.

pub mod client;
pub mod config;
pub mod connection;
pub mod info;
pub mod introspection;
pub mod pubsub;
pub mod server;

/// The version of Redis whose behaviour the commands follow.
const REDIS_VERSION: &str = "7.0.15";
