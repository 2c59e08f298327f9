//! One module for each command, with its `Args` and its `run`.

pub mod audit;
pub mod backup;
pub mod bench;
pub mod check;
pub mod cluster;
pub mod export;
pub mod grow;
pub mod hash_password;
pub mod head;
pub mod import;
mod import_destination;
pub mod import_folder;
pub mod info;
pub mod init;
pub mod key;
pub mod manuals;
pub mod mount;
pub mod nbd;
pub mod plan;
#[cfg(target_os = "linux")]
pub mod postgres;
pub mod rebuild;
pub mod repair;
pub mod salvage;
pub mod serve;
pub mod snapshot;
pub mod store;
pub mod stores;
pub mod worker;
