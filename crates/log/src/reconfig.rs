//! How a machine with the key asks the writer for another layout, through the store alone.
//!
//! The store can replay a request, so each is one that does nothing the second time.

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_store::{CHANGE_EVERY, Error as StoreError, Store};

use crate::{Kind, Result, Salt, Striped, decode, encode};

/// The name that the stored format gives a waiting request.
const NAME: &str = "order";

/// What the writer is asked to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum ReconfigRequest {
    /// Double until there are this many blocks.
    Grow {
        /// The least that will do.
        blocks: u32,
    },
    /// Send new buckets to another list of stores.
    Spread {
        /// The number of the list that it replaces.
        from: u16,
        /// Its own.
        to: u16,
        /// Whether the old buckets are to be rewritten without waiting for clients' accesses.
        drains: bool,
    },
}

impl ReconfigRequest {
    /// Leaves it for the writer, unless another is waiting.
    pub fn post(self, stores: &Striped, salt: Salt) -> Result<()> {
        if <dyn Store>::find(stores, NAME)?.is_some() {
            return Ok(());
        }
        let sealed =
            stores.keys.seal(Kind::ReconfigRequest, salt, b"", |out| out.extend(encode(&self)));
        if stores.has_object_per_record() {
            // The writer may have deleted the last one just now, and GCS would refuse the name.
            std::thread::sleep(CHANGE_EVERY);
        }
        match stores.create(NAME, sealed.into()) {
            Err(StoreError::Exists(_)) => Ok(()),
            posted => Ok(posted?),
        }
    }

    /// Takes the one that is waiting, if any. The inner error says why it cannot be obeyed.
    pub fn take(stores: &Striped) -> Result<Option<Result<Self>>> {
        let Some(mut sealed) = <dyn Store>::find(stores, NAME)? else { return Ok(None) };
        stores.delete(&[NAME.to_owned()])?;
        let opened = stores.keys.open(Kind::ReconfigRequest, b"", &mut sealed, NAME);
        Ok(Some(opened.and_then(|bytes| decode(bytes, NAME)).and_then(|request| match request {
            Self::Spread { to, .. } => stores.reach(to).map(|()| request),
            Self::Grow { .. } => Ok(request),
        })))
    }
}
