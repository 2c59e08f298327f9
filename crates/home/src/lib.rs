//! The trusted local folder, [`Home`]: key files, pins and locks, which the store must never see or
//! change. It also keeps what each store has cost, and names the cache folder.

mod cache;
mod files;
mod freshness;
#[cfg(test)]
mod fuzz;
mod history;
mod home;
mod keyring;
mod locations;
mod lock;
mod pin_file;
mod spending;
mod writer_lock;

pub use files::write_private;
pub use freshness::Freshness;
pub use history::{Fingerprint, History};
pub use home::Home;
pub use keyring::{
    Ask, KeyFiles, Keyring, Passphrase, Purpose, RecoveryKey, Wrapping, copy_retired,
    name_of_retired,
};
pub use lock::FileLock;
pub use pin_file::PinFile;
pub use spending::{Spending, SpendingFile};
pub use writer_lock::WriterLock;
