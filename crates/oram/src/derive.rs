//! Choosing a geometry from a capacity, a block size and a memory budget.

use crate::{Geometry, Level, Tree};

/// A bucket overflows, or runs out of dummies, with a chance below 2^-SECURITY.
const SECURITY: f64 = 80.0;
/// The mean stash is at most this share of the blocks, except in the smallest stores.
const STASH_SHARE: f64 = 0.03;
/// Evictions may fall this many periods behind.
const LAG_PERIODS: u32 = 4;
/// The least lag, so that a batch has room for the longest key.
const MIN_LAG: u32 = 256;
/// Buckets are kept to a size that one request moves well, where the block size allows.
const BUCKET_BYTES: f64 = (8 << 20) as f64;

/// What a user asks of a forest.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// The number of blocks.
    pub blocks: u32,
    /// The bytes in a block.
    pub block_size: u32,
    /// The bytes for the stash, the evictions' buffers and one epoch's.
    pub memory: u64,
}

/// The least count that a sum of independent trials with this mean exceeds with a chance below
/// 2^-SECURITY, by Chernoff's bound.
pub(crate) fn tail_bound(mean: f64) -> u64 {
    let target = SECURITY * std::f64::consts::LN_2;
    let (mut low, mut high) = (mean as u64, (3.0 * mean + 3.0 * target) as u64);
    while low < high {
        let middle = (low + high) / 2;
        let over = (middle + 1) as f64;
        if over * (over / mean).ln() - over + mean >= target {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    low
}

/// A forest of equal trees, before it is spelt out.
struct Candidate {
    /// The geometry with only its first tree.
    geometry: Geometry,
    memory: u64,
    cost: f64,
}

impl Demand {
    /// The cheapest geometry that fits, or else the least memory that any would need.
    pub fn derive(&self) -> Result<Geometry, u64> {
        let mut candidates = Vec::new();
        for period in (8..=24).map(|half| 2f64.powf(f64::from(half) / 2.0) as u32) {
            for (depth, arity) in (1..=12).flat_map(|depth| (2..=12).map(move |d| (depth, d))) {
                for fill in [1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 6.0] {
                    candidates.extend(self.candidates(period, depth, arity, fill));
                }
            }
        }
        let fits = candidates.iter().filter(|candidate| candidate.memory <= self.memory);
        let Some(best) = fits.min_by(|a, b| a.cost.total_cmp(&b.cost)) else {
            return Err(candidates.iter().map(|candidate| candidate.memory).min().unwrap_or(0));
        };
        let first = &best.geometry.trees[0];
        let trees = (0..first.parts).map(|part| Tree { part, ..first.clone() }).collect();
        Ok(Geometry { trees, ..best.geometry.clone() })
    }

    /// The forests whose leaves hold about `fill` periods of blocks each.
    fn candidates(&self, period: u32, depth: u32, arity: u32, fill: f64) -> Vec<Candidate> {
        let (blocks, a, d) = (f64::from(self.blocks), f64::from(period), f64::from(arity));
        let leaves = d.powi(depth as i32);
        let trees = (blocks / (fill * a * leaves)).round().max(1.0);
        let stash = trees * a / 2.0;
        if stash > (STASH_SHARE * blocks).max(8.0) || leaves > blocks.max(2.0) {
            return Vec::new();
        }
        let lag = (LAG_PERIODS * period).max(MIN_LAG);
        let w = f64::from(lag);
        let level = |level: u32| {
            let buckets = trees * d.powi(level as i32);
            let load = if level == depth {
                blocks / buckets
            } else {
                (d - 1.0) * (a / 2.0 + w / (buckets * d))
            };
            let (real, dummy) =
                (tail_bound(load).min(self.blocks.into()), tail_bound(a + w / buckets));
            u16::try_from(real + dummy)
                .ok()
                .map(|_| Level { real: real as u16, dummy: dummy as u16 })
        };
        let Some(levels) = (0..=depth).map(level).collect::<Option<Vec<_>>>() else {
            return Vec::new();
        };
        let path: f64 = levels.iter().map(|level| level.slots() as f64).sum();
        let widest = levels.iter().map(|level| level.slots()).max().unwrap_or(0) as f64;
        let tree = Tree { part: 0, parts: trees as u32, store: 0, arity, levels };
        let Self { blocks: count, block_size, .. } = *self;
        let geometry =
            Geometry { blocks: count, block_size, period, lag, evictors: 1, trees: vec![tree] };

        // Costs are in slots moved per access. A range read costs about as much time as moving
        // 2.5 KB, and a request for a whole bucket as much as 250 KB.
        let slot = geometry.slot_bytes() as f64;
        let requests = f64::from(depth + 1) * (1.0 + (2_500.0 + 2.0 * 250_000.0 / a) / slot);
        let stored = trees * geometry.stored_bytes() as f64 / (blocks * slot);
        let oversize = (widest * slot / BUCKET_BYTES).log2().max(0.0);
        let cost = 2.0 * path / a + requests + 10.0 * stored + 8.0 * oversize;

        let stash = tail_bound(stash + a / 2.0 + w).min(self.blocks.into()) as f64;
        let epoch = w / 2.0 * f64::from(depth + 4);
        let with_evictors = |evictors: u32| Candidate {
            geometry: Geometry { evictors, ..geometry.clone() },
            memory: ((stash + epoch + 2.0 * path * f64::from(evictors)) * (slot + 48.0)) as u64,
            // Evictions that overlap hide each other's waits for the store.
            cost: cost * (1.0 + 0.3 / f64::from(evictors)),
        };
        (1..=3.min(trees as u32)).map(with_evictors).collect()
    }
}
