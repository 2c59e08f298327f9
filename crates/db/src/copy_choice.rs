//! Whether a writer keeps a local copy, and how.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use tacit_copy::{Folder, LocalCopy};
use tacit_epoch::SystemTimer;
use tacit_log::StoreId;
use tacit_store::{Location, Store};

use crate::{Error, Result, Snapshot, Vault};

/// What a [`Vault`] has been told of the copy.
#[derive(Clone, Copy, Default)]
pub(crate) struct CopyChoice {
    size: Option<u64>,
    pub pass: Option<Duration>,
}

impl Vault {
    /// The same store, whose writer keeps a local copy of at most this many bytes in the
    /// [cache folder](crate::Home::with_cache). 0 turns the copy off.
    ///
    /// Without this, any store but a directory gets up to a tenth of the free disk. While the copy is
    /// whole, the store sees no transaction that only reads, and so knows that those it sees may write.
    pub fn with_cache_size(self, bytes: u64) -> Self {
        Self { copy: CopyChoice { size: Some(bytes), ..self.copy }, ..self }
    }

    /// The same store, in which all that the local copy has is verified once in this time.
    pub fn with_verification_every(self, pass: Duration) -> Self {
        Self { copy: CopyChoice { pass: Some(pass), ..self.copy }, ..self }
    }

    /// The copy that a writer is to put before this way to the store, if any.
    pub(crate) fn local_copy(
        &self,
        id: StoreId,
        store: Arc<dyn Store>,
    ) -> Result<Option<Arc<LocalCopy>>> {
        let (home, location) = (self.repository.home.clone(), &self.repository.location);
        match self.copy.size {
            Some(0) => Ok(None),
            None if matches!(location, Location::Directory(_)) => Ok(None),
            _ if self.workers.is_some() => {
                tracing::info!("there is no local copy, since it would load the link that workers spare");
                Ok(None)
            }
            _ if location.contains(home.cache()) => Err(Error::Refused(
                "the cache folder is inside the store, which could then see what is read. Choose another".into(),
            )),
            size => {
                let open = Box::new(move || Folder::open(&home, id));
                Ok(Some(Arc::new(LocalCopy::new(store, open, size, SystemTimer))))
            }
        }
    }
}

impl Snapshot {
    /// How many of its buckets this machine's local copy has, and their bytes.
    #[doc(hidden)]
    pub fn in_local_copy(&self) -> (u64, u64) {
        let state = &self.epoch.state;
        let names = Folder::beside_server(&self.epoch.home, state.keys.id()).names();
        let names: BTreeSet<_> = names.into_iter().flatten().collect();
        let held = state.forest.buckets().filter(|file| names.contains(&*file.name));
        held.fold((0, 0), |(count, bytes), file| (count + 1, bytes + file.bytes as u64))
    }
}
