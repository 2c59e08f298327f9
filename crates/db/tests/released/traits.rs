//! Trait implementations.

use std::fmt::{Debug, Display};
use std::str::FromStr;

use tacit_db::*;

macro_rules! implements {
    ($type:ty: $($bounds:tt)+) => {
        const _: () = {
            const fn check<T: $($bounds)+>() {}
            check::<$type>();
        };
    };
}

implements!(Backup: Clone + Debug + Send + Sync);
implements!(BackupId: Copy + Debug + Ord + Send + Sync);
implements!(Batches: Clone + Debug + Default + PartialEq + Send + Sync);
implements!(Between<'_>: Copy + Send + Sync);
implements!(Contents: Clone + Eq + std::hash::Hash + Send + Sync);
implements!(Db: Clone + Send + Sync);
implements!(End: Copy + Debug + Eq + Send + Sync);
implements!(Error: Clone + Eq + std::error::Error + From<LogError> + From<StoreError> + Send + Sync);
implements!(Fingerprint: Copy + Debug + Eq + Display + FromStr<Err = &'static str> + Send + Sync);
implements!(History: Clone + Debug + Send + Sync);
implements!(Home: Clone + Debug + Send + Sync);
implements!(Info: Clone + Debug + Default + Send + Sync);
implements!(Kind: Copy + Debug + Eq + Send + Sync);
implements!(Load: Send + Sync);
implements!(Location: Clone + Debug + Eq + Display + FromStr<Err = StoreError> + Send + Sync);
implements!(LogError: Clone + Eq + std::error::Error + From<StoreError> + Send + Sync);
implements!(Meta: Copy + Eq + Send + Sync);
implements!(Order: Copy + Debug + Eq + std::hash::Hash + Send + Sync);
implements!(Pace: Clone + Debug + Default + PartialEq + Send + Sync);
implements!(Part: Clone + Eq + std::hash::Hash + Send + Sync);
implements!(Passphrase: Clone + Send + Sync);
implements!(Portable: Clone + Eq + std::hash::Hash + From<Record> + From<Part> + Send + Sync);
implements!(Prefetch: Copy + Debug + Default + Eq + Display + Send + Sync);
implements!(PrefetchStats: Copy + Debug + Default + Eq + Send + Sync);
implements!(Purpose: Copy + Debug + Eq + Send + Sync);
implements!(Rebuild: Copy + Debug + Default + Eq + Send + Sync);
implements!(Record: Clone + Eq + std::hash::Hash + Send + Sync);
implements!(RecoveryKey: FromStr<Err = LogError> + Send + Sync);
implements!(Score: Copy + Debug + Default + From<i32> + std::hash::Hash + Ord + Send + Sync);
implements!(Settings: Clone + Debug + Eq + Default + Send + Sync);
implements!(Snapshot: Send + Sync);
implements!(Stats: Copy + Debug + Default + Eq + Send + Sync);
implements!(Step: Copy + Debug + Eq + Send + Sync);
implements!(StoreError: Clone + Eq + std::error::Error + Send + Sync);
implements!(Stores: Clone + Debug + Default + Eq + Send + Sync);
implements!(Traffic: Copy + Debug + Default + Eq + Send + Sync);
implements!(Transaction: Send + Sync);
implements!(Vault: Clone + Send + Sync);
