//! Picking a collection's elements at random, without a visit to each.

use std::ops::Bound::Excluded;

use bytes::Bytes;
use itertools::Itertools;
use rand::seq::{SliceRandom, index};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::records::{Bounds, Elements};
use crate::{Meta, Order};

/// Ranks this close are reached by one walk, which is cheaper than starting another.
const NEAR: usize = 64;

/// How many elements to pick at random.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Draw {
    /// This many different ones, or all if there are fewer.
    Distinct(usize),
    /// This many, each picked from all of them.
    Repeating(usize),
}

/// Picks uniformly among the names within bounds, and returns them in random order.
pub fn sample(
    elements: &mut Elements<'_, '_>,
    bounds: Bounds<'_>,
    draw: Draw,
    seed: u64,
) -> Vec<(Bytes, Meta)> {
    let (len, mut rng) = (elements.count(bounds), ChaCha8Rng::seed_from_u64(seed));
    let mut ranks = match draw {
        Draw::Repeating(count) if len > 0 => (0..count).map(|_| rng.random_range(0..len)).collect(),
        Draw::Repeating(count) | Draw::Distinct(count) => {
            index::sample(&mut rng, len, count.min(len)).into_vec()
        }
    };
    ranks.sort_unstable();

    let mut picked: Vec<(Bytes, Meta)> = Vec::with_capacity(ranks.len());
    let mut passed = 0;
    for run in ranks.chunk_by(|a, b| b - a <= NEAR) {
        let last = picked.last().map(|(name, _)| name.clone());
        let rest = (last.as_deref().map_or(bounds.0, Excluded), bounds.1);
        let mut wanted = run.iter().dedup_with_count().peekable();
        let skip = run[0].saturating_sub(passed);
        passed += skip;
        elements.visit(rest, Order::Ascending, skip, |name, meta| {
            if let Some((times, _)) = wanted.next_if(|&(_, &rank)| rank == passed) {
                picked.extend(std::iter::repeat_n((Bytes::copy_from_slice(name), meta), times));
            }
            passed += 1;
            wanted.peek().is_some()
        });
    }
    picked.shuffle(&mut rng);
    picked
}
