//! Choosing a geometry from a capacity, a block size and a memory budget, and doubling one.

use crate::{Geometry, Level};

/// A bucket overflows, or runs out of dummies, with a chance below 2^-SECURITY.
const SECURITY: f64 = 80.0;
/// Evictions may fall this many periods behind.
const LAG_PERIODS: u32 = 4;
/// The least lag, so that a batch has room for the longest key.
const MIN_LAG: u32 = 256;
const MIB: f64 = (1 << 20) as f64;
/// A bucket has at most two to this power children.
const MAX_FAN: u8 = 3;

/// How storage and recovery are weighed against the bytes that an access moves.
struct Leaning {
    /// The mean stash is at most this share of the blocks, except in the smallest stores.
    stash_share: f64,
    /// Buckets are kept to a size that one request moves well, where the block size allows.
    bucket_bytes: f64,
    /// The slots moved per access that storing the capacity once more is worth.
    storage_cost: f64,
}

impl Leaning {
    /// Small blocks get the stash of trees with two leaves, whose roots are small. With blocks of a page
    /// or so, the bytes that are moved alone decide the speed. Larger ones leave little memory for a stash.
    fn of(block_size: u32) -> Self {
        match block_size {
            ..4096 => Self { stash_share: 0.073, bucket_bytes: 8.0 * MIB, storage_cost: 10.0 },
            4096..=8192 => Self { stash_share: 0.06, bucket_bytes: 16.0 * MIB, storage_cost: 6.0 },
            _ => Self { stash_share: 0.035, bucket_bytes: 8.0 * MIB, storage_cost: 10.0 },
        }
    }
}

/// What a user asks of a forest.
#[derive(Clone, Copy, Debug)]
pub struct Sizing {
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

impl Sizing {
    /// The cheapest geometry that fits, or else the least memory that any would need.
    pub fn derive(&self) -> Result<Geometry, u64> {
        let mut candidates = Vec::new();
        for period in (8..=24).map(|half| 2f64.powf(f64::from(half) / 2.0) as u32) {
            for (depth, fan) in (1..=12).flat_map(|depth| (1..=MAX_FAN).map(move |f| (depth, f))) {
                for fill in [1.0, 1.5, 2.0, 2.5, 3.0, 3.5, 4.0, 6.0] {
                    let found = self.candidate(period, depth, fan, fill);
                    candidates.extend(found.iter().flat_map(|one| {
                        (1..=3.min(one.base)).map(|evictors| Geometry { evictors, ..one.clone() })
                    }));
                }
            }
        }
        let fits = candidates.iter().filter(|candidate| candidate.memory() <= self.memory);
        let best = fits.map(|one| (one.cost(), one)).min_by(|a, b| a.0.total_cmp(&b.0));
        let least = || candidates.iter().map(Geometry::memory).min().unwrap_or(0);
        best.map(|(_, geometry)| geometry.clone()).ok_or_else(least)
    }

    /// The forest whose leaves hold about `fill` periods of blocks each.
    fn candidate(&self, period: u32, depth: u8, fan: u8, fill: f64) -> Option<Geometry> {
        let (blocks, a) = (f64::from(self.blocks), f64::from(period));
        let leaves = 2f64.powi((depth * fan).into());
        let trees = (blocks / (fill * a * leaves)).round().max(1.0);
        if trees * a / 2.0 > (Leaning::of(self.block_size).stash_share * blocks).max(8.0)
            || leaves > blocks.max(2.0)
        {
            return None;
        }
        let bare = Geometry {
            blocks: self.blocks,
            block_size: self.block_size,
            period,
            lag: (LAG_PERIODS * period).max(MIN_LAG),
            evictors: 1,
            base: trees as u32,
            generation: 0,
            spread: 0,
            since: 0,
            levels: Vec::new(),
            former: Vec::new(),
        };
        bare.with_levels(&(0..=depth).rev().map(|above| above * fan).collect::<Vec<_>>())
    }
}

impl Geometry {
    /// The forest of twice the blocks. It has twice the trees if their stash fits `memory`, and else
    /// wider roots or one more level.
    ///
    /// No bucket has fewer children than before, so half a former bucket always fits a new one.
    pub fn doubled(&self, memory: u64) -> Option<Self> {
        let next = Self {
            blocks: self.blocks.checked_mul(2)?,
            generation: self.generation + 1,
            former: self.levels.clone(),
            ..self.clone()
        };
        let doubled: Vec<u8> = self.levels.iter().map(|level| level.shift + 1).collect();
        let (&root, below) = doubled.split_last()?;
        let has_spare_fan = below.last()? - root < MAX_FAN;
        let more_trees = next.with_levels(&doubled).filter(|wide| wide.memory() <= memory);
        let wider_roots =
            || next.with_levels(&[below, &[root - 1]].concat()).filter(|_| has_spare_fan);
        let taller = || next.with_levels(&[&doubled[..], &[root - 1]].concat());
        more_trees.or_else(wider_roots).or_else(taller)
    }

    /// The same with levels of these widths, if their buckets can be large enough.
    fn with_levels(&self, shifts: &[u8]) -> Option<Self> {
        let (a, w) = (f64::from(self.period), f64::from(self.lag));
        let level = |(height, &shift): (usize, &u8)| {
            let buckets = f64::from(self.base) * 2f64.powi(shift.into());
            let load = match height.checked_sub(1) {
                None => f64::from(self.blocks) / buckets,
                Some(below) => {
                    let d = f64::from(1u8 << (shifts[below] - shift));
                    (d - 1.0) * (a / 2.0 + w / (buckets * d))
                }
            };
            let (real, dummy) =
                (tail_bound(load).min(self.blocks.into()), tail_bound(a + w / buckets));
            u16::try_from(real + dummy).ok()?;
            Some(Level { shift, real: real as u16, dummy: dummy as u16 })
        };
        let levels = shifts.iter().enumerate().map(level).collect::<Option<_>>()?;
        Some(Self { levels, ..self.clone() })
    }

    /// The slots that an eviction reads, and writes again.
    pub fn path_slots(&self) -> u64 {
        self.levels.iter().map(|level| level.slots() as u64).sum()
    }

    /// The most blocks that the stash holds, but for a chance of 2^-SECURITY.
    pub fn stash_bound(&self) -> u64 {
        let (a, w) = (f64::from(self.period), f64::from(self.lag));
        tail_bound((f64::from(self.trees()) + 1.0) * a / 2.0 + w).min(self.blocks.into())
    }

    /// The bytes of the stash, the evictions' buffers and one epoch's.
    pub fn memory(&self) -> u64 {
        let epoch = f64::from(self.lag) / 2.0 * (self.levels.len() + 3) as f64;
        let evictions = self.path_slots() as f64 * f64::from(self.evictors);
        let slots = self.stash_bound() as f64 + epoch + evictions;
        (slots * (self.slot_bytes() + 48) as f64) as u64
    }

    /// In slots moved per access. A range read costs about as much time as moving 2.5 KB, and a
    /// request for a whole bucket as much as 250 KB.
    fn cost(&self) -> f64 {
        let (a, slot) = (f64::from(self.period), self.slot_bytes() as f64);
        let Leaning { bucket_bytes, storage_cost, .. } = Leaning::of(self.block_size);
        let requests = self.levels.len() as f64 * (1.0 + (2_500.0 + 2.0 * 250_000.0 / a) / slot);
        let stored = self.stored_bytes() as f64 / (f64::from(self.blocks) * slot);
        let widest = self.levels.iter().map(|level| level.slots()).max().unwrap_or(0) as f64;
        let oversize = (widest * slot / bucket_bytes).log2().max(0.0);
        let cost =
            2.0 * self.path_slots() as f64 / a + requests + storage_cost * stored + 8.0 * oversize;
        // Evictions that overlap hide each other's waits for the store.
        cost * (1.0 + 0.3 / f64::from(self.evictors))
    }
}
