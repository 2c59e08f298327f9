//! A cluster's sizes, and the log at the top of its store that says which are current.
//!
//! In that log a fence closes the cluster for an import or a reshard, and a layout opens it again.
//! A shard reads it after fencing its own log, so it either sees the closure or is itself fenced.

use std::path::PathBuf;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_batch::{MAX_VALUE_BYTES, Shape, width};
use tacit_log::{Chain, Entry, Mark, Replay, decode};
use tacit_store::{Location, Store};

use crate::error::require;
use crate::keys::Routing;
use crate::position::{Endings, PastGenerations};
use crate::{NodeKey, Result};

/// The most shards, and the most balancers.
pub(crate) const MOST_NODES: usize = 1024;
const MOST_RECORDS: u64 = 1 << 36;
const MOST_SHARD_BYTES: u64 = 64 << 30;

/// The sizes that a user chooses.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Settings {
    /// How many records are sure to fit.
    pub records: u64,
    /// The longest value, in bytes. Every record takes this much, and it never changes.
    pub value_size: usize,
    /// The number of shards.
    pub shards: usize,
}

impl Default for Settings {
    fn default() -> Self {
        Self { records: 100_000, value_size: 160, shards: 2 }
    }
}

impl Settings {
    /// The shape that holds them.
    pub fn shape(&self) -> Result<Shape> {
        let Self { records, value_size, shards } = *self;
        require!(
            (1..=MAX_VALUE_BYTES).contains(&value_size),
            "the value size is from 1 byte to 16 KiB"
        );
        require!((1..=MOST_NODES).contains(&shards), "a cluster has from 1 to {MOST_NODES} shards");
        require!((1..=MOST_RECORDS).contains(&records), "a cluster has from 1 to 2^36 records");
        let shape = Shape::new(records as usize, value_size, shards);
        require!(
            shape.shard_bytes() <= MOST_SHARD_BYTES,
            "each shard would hold {} GiB in memory, and the limit is 64 GiB. Use more shards",
            shape.shard_bytes().div_ceil(1 << 30)
        );
        Ok(shape)
    }
}

/// One generation of a cluster's shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Layout {
    /// The fence under which it was built.
    pub(crate) generation: Mark,
    /// Its sizes.
    pub settings: Settings,
    /// The capacity, bins and rows to a bin, which are kept so that no rounding can change them.
    sizes: [usize; 3],
}

impl Layout {
    pub(crate) fn new(generation: Mark, settings: Settings) -> Result<Self> {
        let Shape { capacity, bins, bin_rows, .. } = settings.shape()?;
        Ok(Self { generation, settings, sizes: [capacity, bins, bin_rows] })
    }

    /// The same sizes, as the first generation of a restored cluster.
    pub(crate) fn restored(self) -> Self {
        Self { generation: tacit_admin::bootstrap::pin().record, ..self }
    }

    /// How its records are laid out.
    pub fn shape(&self) -> Shape {
        let ([capacity, bins, bin_rows], Settings { value_size, shards, .. }) =
            (self.sizes, self.settings);
        Shape { width: width(value_size), shards, capacity, bins, bin_rows }
    }
}

/// Where one shard of a generation keeps its log and snapshots.
pub(crate) fn shard_location(cluster: &Location, generation: Mark, index: usize) -> Location {
    cluster.child(&format!("shards/{}-{index}", generation.number))
}

/// A node needs a trusted folder only for the access file of a `tacit://` store.
fn access(location: &Location) -> Result<PathBuf> {
    let is_needed = matches!(location, Location::Remote { .. });
    Ok(if is_needed { tacit_home::Home::from_env()?.access() } else { PathBuf::new() })
}

pub(crate) fn connect(location: &Location) -> Result<Arc<dyn Store>> {
    Ok(location.connect(&access(location)?)?)
}

pub(crate) fn prepare(location: &Location) -> Result<()> {
    Ok(location.prepare(&access(location)?)?)
}

/// What the cluster's own log says.
pub(crate) struct ClusterLog {
    pub chain: Chain,
    /// The last layout. Only a cluster that is being made has none.
    layout: Option<Layout>,
    pub past: PastGenerations,
    pub routing: Routing,
}

impl ClusterLog {
    pub fn read(store: &dyn Store, key: &NodeKey) -> Result<Self> {
        let (mut replay, manifest) = Replay::start(store, key.root().into())?;
        let (mut layout, mut routing, mut past) = (None, key.routing(), PastGenerations::default());
        // Only a restored cluster has a manifest.
        if manifest.at != Mark::default() {
            let (first, kept): (Layout, Routing) = decode(&manifest.state, "the manifest")?;
            (layout, routing) = (Some(first), kept);
        }
        while let Some((_, entry)) = replay.read()? {
            if let Entry::Data(bytes) = entry {
                let (next, endings): (Layout, Endings) = decode(&bytes, "the cluster's layout")?;
                let replaced = layout.replace(next).filter(|last| *last != next);
                past.0.extend(replaced.map(|last| (last.generation, endings)));
            }
        }
        Ok(Self { chain: replay.chain().clone(), layout, past, routing })
    }

    pub fn layout(&self) -> Result<Layout> {
        let missing = || tacit_log::Error::Damaged("the cluster's layout is missing".to_owned());
        Ok(self.layout.ok_or_else(missing)?)
    }

    /// The layout, if shards may serve it.
    pub fn open_layout(&self) -> Result<Layout> {
        let layout = self.layout()?;
        require!(
            self.chain.tail() != self.chain.fence(),
            "an import or a reshard is under way, or was interrupted. The data is safe. Wait for \
             it, or run it again, or run `tacit cluster reshard` with no options to give it up"
        );
        Ok(layout)
    }
}
