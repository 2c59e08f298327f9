//! What can be told of a store without an access.

use std::path::PathBuf;

use tacit_epoch::{Ladder, Layout, Schedule, largest_batch};
use tacit_home::Home;
use tacit_log::StoreId;

use crate::{Pace, Prefetch};

/// A store's settings, and its shape when it was opened. [`Stats`](crate::Stats) follows its growth.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Info {
    /// The store's random id.
    pub id: String,
    pub(crate) store_id: Option<StoreId>,
    /// The file with its key. Without that file the data is lost.
    pub key_path: PathBuf,
    /// Whether this machine can rule out a rollback: it is the store's last writer, or that has vouched
    /// for its log. A copy of the trusted folder cannot by itself.
    pub pinned: bool,
    /// When the store was last written before it was opened, in Unix milliseconds, if its log says.
    pub last_written: Option<u64>,
    /// The bytes of blocks.
    pub capacity: u64,
    /// The most that it can grow to by itself, unless its size is fixed.
    pub grows_to: Option<u64>,
    /// The bytes in a block.
    pub block_size: u32,
    /// The memory that the geometry was chosen for.
    pub memory: u64,
    /// The byte budget of the key directory.
    pub directory_budget: u64,
    /// The trees in the forest.
    #[doc(hidden)]
    pub trees: u32,
    /// The leaves of all of them.
    #[doc(hidden)]
    pub leaves: u32,
    /// The levels of a tree, and so the range reads in an access.
    #[doc(hidden)]
    pub levels: u32,
    /// The accesses from one eviction to the next.
    #[doc(hidden)]
    pub accesses_per_eviction: u32,
    /// The number of buckets.
    pub buckets: u64,
    /// The bytes that they take in the store, once all are written.
    pub bucket_bytes: u64,
    /// The most accesses that a clocked pace may have in a read batch and a write batch together.
    #[doc(hidden)]
    pub largest_batch: u64,
    /// The pace that an open database runs at. Otherwise, the one that the store would be opened at.
    pub pace: Pace,
    /// The pace that the store remembered when it was opened, if it had ever been given one.
    pub remembered_pace: Option<Pace>,
    /// The sizes of an open database's bursts, at that pace.
    #[doc(hidden)]
    pub ladder: Option<Ladder>,
    /// Its schedule, at a fixed or a stepped pace.
    #[doc(hidden)]
    pub schedule: Option<Schedule>,
    /// The super blocks of an open database.
    pub prefetch: Prefetch,
}

impl Info {
    /// That of a store that began with this layout.
    pub(crate) fn new(home: &Home, id: StoreId, layout: &Layout, pinned: bool) -> Self {
        let info = Self {
            id: id.to_string(),
            store_id: Some(id),
            key_path: home.key_path(id),
            pinned,
            grows_to: layout.grows.then(|| layout.largest_capacity()),
            block_size: layout.geometry.block_size,
            memory: layout.memory,
            accesses_per_eviction: layout.geometry.period,
            largest_batch: largest_batch(layout),
            ..Self::default()
        };
        info.with_layout(layout)
    }

    pub(crate) fn with_layout(self, layout: &Layout) -> Self {
        let (geometry, remembered_pace) = (&layout.geometry, layout.pace.map(Pace::from_stored));
        Self {
            pace: remembered_pace.clone().unwrap_or_default(),
            remembered_pace,
            capacity: layout.capacity(),
            directory_budget: layout.directory_budget,
            trees: geometry.trees(),
            leaves: geometry.width(geometry.levels[0]),
            levels: geometry.levels.len() as u32,
            buckets: geometry.buckets(),
            bucket_bytes: geometry.stored_bytes(),
            ..self
        }
    }
}
