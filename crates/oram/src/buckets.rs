//! The written buckets of the forest, of this generation and of the one before.

use std::collections::BTreeMap;

use crate::bucket::Bucket;
use crate::geometry::Node;
use crate::{Geometry, Map};

#[derive(Default)]
pub(crate) struct Buckets {
    by_node: Map<Node, Bucket>,
    /// How many there are of each spread, generation and height.
    counts: BTreeMap<(u16, u8, u8), u64>,
    /// And of each generation of key.
    by_key: BTreeMap<u16, u64>,
}

fn class(bucket: &Bucket) -> (u16, u8, u8) {
    let version = bucket.file.version;
    (version.spread, version.node.generation, version.node.height)
}

impl Buckets {
    pub fn get(&self, node: Node) -> Option<&Bucket> {
        self.by_node.get(&node)
    }

    /// The written bucket at `height` on the path to `leaf`, if there is one.
    pub fn on_path(&self, geometry: &Geometry, height: u8, leaf: u32) -> Option<&Bucket> {
        let node = geometry.node(height, leaf);
        self.by_node.get(&node).or_else(|| self.by_node.get(&geometry.predecessor(node)?))
    }

    pub fn on_path_mut(
        &mut self,
        geometry: &Geometry,
        height: u8,
        leaf: u32,
    ) -> Option<&mut Bucket> {
        let node = geometry.node(height, leaf);
        let former = geometry.predecessor(node).filter(|_| !self.by_node.contains_key(&node));
        self.by_node.get_mut(&former.unwrap_or(node))
    }

    /// Adds a bucket, and returns the one that it takes the place of.
    pub fn put(&mut self, geometry: &Geometry, bucket: Bucket) -> Option<Bucket> {
        let node = bucket.file.version.node;
        *self.counts.entry(class(&bucket)).or_default() += 1;
        *self.by_key.entry(bucket.file.version.key).or_default() += 1;
        let old = self.by_node.insert(node, bucket);
        let old = old.or_else(|| self.by_node.remove(&geometry.predecessor(node)?))?;
        self.counts.entry(class(&old)).and_modify(|count| *count -= 1);
        self.by_key.entry(old.file.version.key).and_modify(|count| *count -= 1);
        self.counts.retain(|_, count| *count > 0);
        Some(old)
    }

    /// All of them, in a public order.
    pub fn sorted(&self) -> Vec<&Bucket> {
        let mut all: Vec<_> = self.by_node.values().collect();
        all.sort_unstable_by_key(|bucket| bucket.file.version.node);
        all
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Bucket> {
        self.by_node.values_mut()
    }

    /// How many nodes of this generation have a written bucket, their own or a former one.
    pub fn written(&self, geometry: &Geometry) -> u64 {
        let nodes = |(&(_, generation, height), &count): (&(u16, u8, u8), &u64)| {
            let halvings = geometry.halvings(height).filter(|_| generation < geometry.generation);
            count << halvings.unwrap_or(0)
        };
        self.counts.iter().map(nodes).sum()
    }

    /// How many are sealed by a key before this one.
    pub fn before_key(&self, key: u16) -> u64 {
        self.by_key.range(..key).map(|(_, count)| count).sum()
    }

    /// Whether none has a spread or a generation before these.
    pub fn are_from(&self, spread: u16, generation: u8) -> bool {
        self.counts.keys().all(|class| class.0 >= spread && class.1 >= generation)
    }
}
