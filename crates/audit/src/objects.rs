//! The buckets and pieces that the log names, as anyone who watches the store knows them.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::Shape;
use crate::shape::{Node, SHARDS};
use crate::trace::{numbers, stem};

/// A version of a bucket or a piece.
#[derive(Clone)]
pub struct Object {
    /// Its name, without the salt.
    pub name: String,
    pub snapshot: u64,
}

/// A bucket that an eviction writes, and its slots.
pub type Target = (Node, Object, u16);

#[derive(Default)]
pub struct Objects {
    pub buckets: BTreeMap<Node, Object>,
    /// By the shard at which each ends.
    pub pieces: BTreeMap<u64, Object>,
}

impl Objects {
    /// Fails if a store of this shape could not have them.
    pub fn new(shape: &Shape, names: &[String]) -> Option<Self> {
        let mut objects = Self::default();
        for name in names.iter().map(|name| stem(name)) {
            let object = |snapshot| Object { name: name.to_owned(), snapshot };
            if let Some([index, _, snapshot]) = numbers(name, "piece") {
                let end = Some(index & 255).filter(|end| (1..=SHARDS).contains(end))?;
                objects.pieces.insert(end, object(snapshot));
            } else if let Some([_, _, snapshot]) = numbers(name, "bucket") {
                let node = Node::of(name).filter(|&node| shape.level(node).is_some())?;
                objects.buckets.insert(node, object(snapshot));
            }
        }
        Some(objects)
    }

    pub fn has(&self, name: &str) -> bool {
        let piece = || self.pieces.get(&(numbers::<3>(name, "piece")?[0] & 255));
        let found = Node::of(name).and_then(|node| self.buckets.get(&node)).or_else(piece);
        found.is_some_and(|object| object.name == name)
    }

    /// The written bucket at a height on a path, with the number of leaves below it.
    pub fn on_path(&self, shape: &Shape, height: usize, leaf: u64) -> Option<(Node, u64, &Object)> {
        shape
            .nodes(height, leaf)
            .find_map(|(node, span)| Some((node, span, self.buckets.get(&node)?)))
    }

    /// The highest written buckets from a height down, over a run of leaves: its first and its count.
    pub fn topmost(
        &self,
        shape: &Shape,
        height: usize,
        (first, count): (u64, u64),
    ) -> impl Iterator<Item = Node> {
        let top = move |leaf: u64| {
            let (node, span, _) =
                (0..=height).rev().find_map(|height| self.on_path(shape, height, leaf))?;
            (leaf < first + count).then_some((node, leaf + span))
        };
        std::iter::successors(top(first), move |&(_, next)| top(next)).map(|(node, _)| node)
    }

    /// The names that an eviction reads, and the nodes that it writes: both halves of a former one.
    pub fn path(&self, shape: &Shape, leaf: u64) -> (Vec<String>, Vec<Node>) {
        let (mut names, mut nodes) = (Vec::new(), Vec::new());
        for height in 0..shape.levels.len() {
            let old = self.on_path(shape, height, leaf);
            names.extend(old.map(|(.., object)| object.name.clone()));
            let span = old.map_or(1, |(_, span, _)| span);
            let ends = [leaf / span * span, leaf / span * span + span - 1];
            nodes.extend(
                ends.into_iter().filter_map(|end| Some(shape.nodes(height, end).next()?.0)),
            );
        }
        nodes.dedup();
        (names, nodes)
    }

    /// Adds a bucket, and returns the name that it retires.
    pub fn put_bucket(&mut self, shape: &Shape, node: Node, object: Object) -> Option<String> {
        let former = || {
            let leaf = node.place << (shape.levels[0].shift - shape.level(node)?.shift);
            Some(shape.nodes(node.height, leaf).nth(1)?.0).filter(|&former| former != node)
        };
        let old = self.buckets.insert(node, object).or_else(|| self.buckets.remove(&former()?));
        old.map(|old| old.name)
    }

    /// The shards of the next piece, which follow those of the newest.
    pub fn next_shards(&self, shape: &Shape) -> Range<u64> {
        let newest = self.pieces.iter().max_by_key(|(_, piece)| piece.snapshot);
        let first = newest.map_or(0, |(end, _)| end % SHARDS);
        first..first + SHARDS / u64::from(shape.pieces)
    }

    /// The record after which recovery starts: the oldest snapshot of any tree or shard.
    pub fn start(&self, shape: &Shape) -> u64 {
        let top = |leaf| {
            let mut path = (0..shape.levels.len()).rev();
            path.find_map(|height| self.on_path(shape, height, leaf)).map_or(0, |it| it.2.snapshot)
        };
        let trees = (0..shape.leaves()).step_by((shape.leaves() / shape.trees()) as usize).map(top);
        let oldest = trees.chain(self.pieces.values().map(|piece| piece.snapshot)).min();
        oldest.filter(|_| self.pieces.contains_key(&SHARDS)).unwrap_or(0)
    }
}
