//! Read markers: for any key, present or not, the last stamp that may have read it.
//!
//! A marker that is too high costs a writer only a new stamp. So keys share them, and they take
//! bounded memory however much is read.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::ops::Bound::{Included, Unbounded};

use crate::records::{Key, Span, Stamp};

const SLOTS: usize = 1 << 18;
/// The most edges of spans that are kept apart.
const MAX_EDGES: usize = 1 << 16;

#[derive(Default)]
pub struct Markers {
    /// By the hash of a key. Empty until something is marked.
    slots: Vec<Stamp>,
    /// The marker of all keys from each edge to the next.
    edges: BTreeMap<Key, Stamp>,
    prune_at: usize,
    /// The marker of every key.
    floor: Stamp,
}

impl Markers {
    pub fn get(&self, key: &[u8]) -> Stamp {
        let own = self.slots.get(slot(key)).copied().unwrap_or(0);
        own.max(self.of_spans(key)).max(self.floor)
    }

    fn of_spans(&self, key: &[u8]) -> Stamp {
        let edge = self.edges.range::<[u8], _>((Unbounded, Included(key))).next_back();
        edge.map_or(0, |(_, &stamp)| stamp)
    }

    pub fn raise(&mut self, key: &[u8], stamp: Stamp) {
        self.slots.resize(SLOTS, 0);
        let marker = &mut self.slots[slot(key)];
        *marker = stamp.max(*marker);
    }

    /// Marks a span. No writer is older than `oldest`.
    pub fn raise_span(&mut self, span: &Span, stamp: Stamp, oldest: Stamp) {
        for edge in [&span.start, &span.end] {
            self.edges.insert(edge.clone(), self.of_spans(edge));
        }
        let inside = self.edges.range_mut::<[u8], _>(span.bounds());
        inside.for_each(|(_, marker)| *marker = stamp.max(*marker));
        if self.edges.len() > self.prune_at {
            self.prune(oldest);
        }
    }

    fn prune(&mut self, oldest: Stamp) {
        let mut before = 0;
        self.edges.retain(|_, marker| {
            *marker *= Stamp::from(*marker > oldest);
            std::mem::replace(&mut before, *marker) != *marker
        });
        if self.edges.len() > MAX_EDGES {
            self.floor = std::mem::take(&mut self.edges).into_values().fold(self.floor, Stamp::max);
        }
        self.prune_at = 2 * self.edges.len() + 64;
    }
}

fn slot(key: &[u8]) -> usize {
    foldhash::quality::FixedState::default().hash_one(key) as usize % SLOTS
}
