//! The trusted local folder, [`Home`]: key files, pins and locks, which the store must never see or
//! change.

mod cache;
mod files;
mod freshness;
#[cfg(test)]
mod fuzz;
mod history;
mod home;
mod keyring;
mod lock;
mod pin_file;
mod spending;

pub use files::write_private;
pub use freshness::Freshness;
pub use history::{Fingerprint, History};
pub use home::{Home, WriterLock};
pub use keyring::{
    Ask, KeyFiles, Keyring, Passphrase, Purpose, RecoveryKey, Wrapping, copy_retired,
    name_of_retired,
};
pub use lock::FileLock;
pub use pin_file::PinFile;
pub use spending::{Spending, SpendingFile};
