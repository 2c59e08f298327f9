//! An inner node of the directory's tree.

use std::hint::{black_box, select_unpredictable};
use std::ops::Range;

use bytes::{Buf, BufMut};
use tacit_pager::Stored;

use super::key::Key;
use super::page::Few;

#[derive(Clone, Copy)]
pub enum Place {
    /// The node with this number.
    Resident(u32),
    Stored(Stored),
}

/// What is known of the items under a node without reading it.
#[derive(Clone, Copy)]
pub struct Summary {
    pub count: u64,
    /// None expires before this.
    pub deadline: u64,
}

#[derive(Clone, Copy)]
pub struct Child {
    pub summary: Summary,
    pub place: Place,
}

#[derive(Default)]
pub struct Branch {
    /// For each child, a key that is at most its first and above all before it. The first is not used.
    pub names: Vec<Key>,
    pub children: Vec<Child>,
}

impl Branch {
    /// The child where a key belongs.
    pub fn search(&self, key: &[u8]) -> usize {
        self.names.get(1..).map_or(0, |names| names.partition_point(|name| **name <= *key))
    }

    /// The same for many keys, each in its own branch. The searches go in step, so that their waits for
    /// memory overlap.
    pub fn search_all(searches: Few<(&Self, &[u8])>) -> Few<usize> {
        let mut left: Few<_> = searches.iter().map(|(branch, _)| 0..branch.names.len()).collect();
        let middle =
            |range: &Range<usize>| (range.len() > 1).then(|| range.start + range.len() / 2);
        loop {
            let probes = searches.iter().zip(&left);
            let lengths =
                probes.filter_map(|((branch, _), it)| Some(branch.names[middle(it)?].len()));
            if black_box(lengths.max()).is_none() {
                return left.into_iter().map(|range| range.start).collect();
            }
            for ((branch, key), range) in searches.iter().zip(&mut left) {
                let Some(at) = middle(range) else { continue };
                *range = select_unpredictable(
                    *branch.names[at] <= **key,
                    at..range.end,
                    range.start..at,
                );
            }
        }
    }

    pub fn summary(&self) -> Summary {
        let all = || self.children.iter().map(|child| child.summary);
        let deadline = all().map(|it| it.deadline).min().unwrap_or(u64::MAX);
        Summary { count: all().map(|it| it.count).sum(), deadline }
    }

    pub fn insert(&mut self, index: usize, name: Key, child: Child) {
        /// It grows in steps, not by doubling, to keep memory tight.
        const GROWTH: usize = 8;
        if self.names.len() == self.names.capacity() {
            self.names.reserve_exact(GROWTH);
            self.children.reserve_exact(GROWTH);
        }
        self.names.insert(index, name);
        self.children.insert(index, child);
    }

    /// Leaves it the first so many children, and returns the rest.
    pub fn split_off(&mut self, at: usize) -> Self {
        let high = Self { names: self.names.split_off(at), children: self.children.split_off(at) };
        // The allocator would keep the memory of a list that it was asked to shrink.
        (self.names, self.children) = (self.names.to_vec(), self.children.to_vec());
        high
    }

    /// About the memory that it takes.
    pub fn weight(&self) -> usize {
        let long = self.names.iter().map(|name| name.heap_bytes()).sum::<usize>();
        self.names.capacity() * (size_of::<Key>() + size_of::<Child>()) + long
    }

    /// Whether it can be written out, since all its children are.
    pub fn is_bare(&self) -> bool {
        self.children.iter().all(|child| matches!(child.place, Place::Stored(_)))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut out = Vec::with_capacity(self.weight());
        out.put_u32_le(self.names.len() as u32);
        for (name, Child { summary, place }) in self.names.iter().zip(&self.children) {
            let Place::Stored(stored) = place else { unreachable!("its children go first") };
            out.put_u128_le(stored.to_bits());
            out.put_u64_le(summary.count);
            out.put_u64_le(summary.deadline);
            out.put_u16_le(name.len() as u16);
            out.put_slice(name);
        }
        out
    }

    /// Reads what that wrote.
    pub fn decode(mut bytes: &[u8]) -> Self {
        let len = bytes.get_u32_le() as usize;
        let mut branch = Self { names: Vec::with_capacity(len), children: Vec::with_capacity(len) };
        for _ in 0..len {
            let place = Place::Stored(Stored::from_bits(bytes.get_u128_le()));
            let summary = Summary { count: bytes.get_u64_le(), deadline: bytes.get_u64_le() };
            let (len, name) = (bytes.get_u16_le().into(), bytes);
            bytes.advance(len);
            branch.insert(branch.names.len(), Key::new(&name[..len]), Child { summary, place });
        }
        branch
    }
}
