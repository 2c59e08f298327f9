//! The names of buckets and checkpoint pieces.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::{Salt, name_fields};

/// The folder of buckets.
pub const BUCKETS: &str = "bucket";
/// The bits of a bucket's index from this one up are the number of its spread.
pub const SPREAD_SHIFT: u32 = 48;
/// The folder of checkpoint pieces.
pub const PIECES: &str = "piece";

/// One version of a bucket or piece. All of it is public.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct ObjectId {
    /// The number of its writer's fence.
    pub fence: u64,
    /// The last record that was durable when its contents were chosen.
    pub snapshot: u64,
    /// Its salt.
    pub salt: Salt,
}

impl ObjectId {
    /// The name of this version of object `index` in `folder`.
    pub fn name(&self, folder: &str, index: u64) -> String {
        let Self { fence, snapshot, salt } = self;
        format!("{folder}/{index:x}-{fence:x}-{snapshot:x}-{}", hex::encode(salt.0))
    }

    /// The version that a name stands for, if it is one that [`ObjectId::name`] makes.
    pub fn parse(name: &str) -> Option<Self> {
        let [index, fence, snapshot, salt] = name_fields(name)?;
        let salt = Salt(salt.to_be_bytes());
        let id = Self { fence: fence.try_into().ok()?, snapshot: snapshot.try_into().ok()?, salt };
        (id.name(name.split_once('/')?.0, index.try_into().ok()?) == name).then_some(id)
    }
}
