//! The secret that balancers and shards share, and all that derives from it.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_batch::Router;
use tacit_log::{Keys, Mark, MasterKey, StoreId, encode};
use zeroize::{Zeroize, Zeroizing};

/// The keys that make the ids of records and of grants. An id cannot be turned back into its key,
/// so a restored cluster keeps these from the one that was backed up.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub(crate) struct Routing([[u8; 32]; 2]);

impl Routing {
    pub fn router(&self) -> Router {
        Router::new(&self.0[0], &self.0[1])
    }
}

impl Drop for Routing {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

/// The nodes' key. It opens the data, but unlike the owner's it cannot make certificates.
#[derive(Clone)]
pub struct NodeKey {
    id: StoreId,
    secret: Zeroizing<[u8; 32]>,
}

impl NodeKey {
    pub(crate) fn new(id: StoreId, secret: Zeroizing<[u8; 32]>) -> Self {
        Self { id, secret }
    }

    pub(crate) fn of_master(master: &Keys) -> Self {
        Self::new(master.id(), master.derive("nodes", b""))
    }

    pub(crate) fn secret(&self) -> &[u8; 32] {
        &self.secret
    }

    fn keys_of(&self, id: StoreId) -> Keys {
        Keys::new(id, &MasterKey::from_bytes(self.secret.clone()))
    }

    /// The keys of the cluster's own log, which holds its layouts.
    pub(crate) fn root(&self) -> Keys {
        self.keys_of(self.id)
    }

    /// The keys of one shard's store. No other shard's objects open under them.
    pub(crate) fn shard(&self, generation: Mark, index: usize) -> Arc<Keys> {
        let id = self.root().derive("shard", &encode(&(generation, index as u32)));
        Arc::new(self.keys_of(StoreId(id.as_chunks().0[0])))
    }

    /// The routing of a cluster that was not restored from a backup.
    pub(crate) fn routing(&self) -> Routing {
        let key = |purpose| *self.root().derive("route", purpose);
        Routing([key(&b"records"[..]), key(b"grants")])
    }

    /// A public value by which this key is told from any other.
    pub(crate) fn fingerprint(&self) -> String {
        hex::encode(*self.root().derive("fingerprint", b""))
    }
}
