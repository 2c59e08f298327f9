//! The confidential cluster: a key-value store whose own machines cannot tell which keys are used.
//!
//! A [`Gateway`] on the user's machine sends frames of one size, at its [`Pace`], to a [`balancer`],
//! which sends each [`shard`] a batch of one size. `tacit-batch` has what they compute, and this
//! crate has the rest: messages, logs, keys and certificates. The [`Owner`] makes, rebuilds and
//! backs up a cluster, and [`Local`] runs all of its nodes in one process.
//!
//! ```
//! use tacit_cluster::{Action, Home, Local, Location, Owner, Pace, Settings, Response};
//!
//! # #[tokio::main]
//! # async fn main() -> tacit_cluster::Result<()> {
//! # let folder = tempfile::tempdir().unwrap();
//! # let folder = folder.path();
//! let (store, home) = (Location::Directory(folder.join("store")), Home::at(folder.join("keys")));
//! let owner = Owner::create(store, home, Settings { records: 1000, ..Settings::default() })?;
//! let cluster = Local::start(&owner, 1, Pace::default()).await?;
//!
//! let calls = [(&b"alice"[..], Action::Set(b"her key")), (b"alice", Action::Get)];
//! let replies = cluster.gateway().run(calls).await?;
//! assert!(replies[1] == Response::Found("her key".into()));
//! # Ok(())
//! # }
//! ```

pub mod balancer;
mod config;
mod error;
mod gateway;
mod keys;
mod layout;
mod local;
mod memory;
mod owner;
mod pace;
pub mod plan;
mod position;
mod rights;
pub mod selftest;
pub mod shard;
#[cfg(test)]
mod tests;
mod wire;

pub use tacit_batch::clear::{Action, Response};
pub use tacit_batch::{MAX_VALUE_BYTES, Rights};
pub use tacit_home::Home;
pub use tacit_oblivious::instructions;
pub use tacit_store::Location;

pub use config::{Config, Folder, Role};
pub use error::{Error, Result};
pub use gateway::{Delivery, Gateway};
pub use keys::NodeKey;
pub use layout::{Layout, Settings};
pub use local::Local;
pub use owner::{Backup, Checked, ClusterBackups, Import, Owner, Resize};
pub use pace::{Delay, Pace};
pub use rights::{check_client_name, parse_rights};

/// The pause before a node that failed is tried again.
const RETRY_PAUSE: std::time::Duration = std::time::Duration::from_millis(100);
/// Why a call to a node failed.
const SILENT: &str = "it did not answer in time";
const MALFORMED: &str = "its answer is malformed";

/// Runs long or blocking work off the runtime's threads. If it panics, so does the caller.
async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(tokio::task::JoinError::try_into_panic) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and will drop the caller.
        Err(Err(_)) => std::future::pending().await,
    }
}
