//! The requests and bytes that a store gets in a second, from the public sizes alone.

use crate::bursts::least_delay;
use crate::shape::SHARDS;
use crate::simulator::PACK;
use crate::{BatchSize, Counts, Shape};

/// What a server asks of a store that keeps an object for each record, in a second.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Usage {
    /// Reads of a range or of a whole object.
    pub reads: f64,
    /// Objects created.
    pub writes: f64,
    /// Listings.
    pub lists: f64,
    /// Requests to delete some objects.
    pub deletes: f64,
    /// The bytes that are read.
    pub bytes_read: f64,
    /// The bytes that are written.
    pub bytes_written: f64,
    /// The bytes that it holds, once every bucket has been written.
    pub bytes_stored: f64,
}

impl Usage {
    /// That of a server which has this usage for a `share` of the time, and the `other` for the rest.
    pub fn mixed(self, share: f64, other: Self) -> Self {
        let mix = |part: fn(&Self) -> f64| share * part(&self) + (1.0 - share) * part(&other);
        Self {
            reads: mix(|it| it.reads),
            writes: mix(|it| it.writes),
            lists: mix(|it| it.lists),
            deletes: mix(|it| it.deletes),
            bytes_read: mix(|it| it.bytes_read),
            bytes_written: mix(|it| it.bytes_written),
            bytes_stored: self.bytes_stored,
        }
    }
}

impl Shape {
    /// The seconds from one record of a burst to the next, with batches of this width.
    pub fn burst_interval(&self, width: u64, round_trip: f64) -> f64 {
        2.0 * round_trip + (least_delay(self, width) as f64 / 1e6).max(round_trip / 10.0)
    }

    /// At a padded pace, a collection follows every fourth eviction and every piece. This is the share
    /// of pieces that fall in a batch with such an eviction, so that one collection serves both.
    fn shared_collections(&self, batch: f64, largest: f64) -> f64 {
        let round = 4.0 * f64::from(self.period);
        let span =
            (f64::from(self.evictors) * f64::from(self.period)).min(f64::from(self.lag) - largest);
        let share = |piece: u32| {
            let past = (f64::from(piece) * self.piece_period as f64 - span).rem_euclid(round);
            (1.0 - past.min(round - past) / batch).max(0.0)
        };
        (0..256).map(share).sum::<f64>() / 256.0
    }

    /// The usage at these rates of path reads, of all accesses, and of records. A pace that pads
    /// its batches gives the `largest` that it may send. A local copy has this fraction of each level.
    pub fn usage(
        &self,
        [reads, accesses, records]: [f64; 3],
        largest: Option<f64>,
        local: &[f64],
    ) -> Usage {
        let size = |open, batch, evictions, slots: &[u16]| {
            let counts = Counts { batch, evictions, piece: false, tick: largest.map(|_| (0, 0)) };
            self.record_bytes(open, counts, false, slots) as f64
        };
        let (none, one) = (BatchSize { reads: 0, writes: 0 }, BatchSize { reads: 1, writes: 0 });
        let (empty, slots): (_, Vec<_>) =
            (size(none, none, 0, &[]), self.levels.iter().map(|it| it.slots).collect());
        let (levels, evictions) = (slots.len() as f64, accesses / f64::from(self.period));
        let (per_access, pieces) =
            (size(one, none, 0, &[]) - empty, accesses / self.piece_period as f64);
        let log = records * empty
            + accesses * per_access
            + reads * (size(none, one, 0, &[]) - empty)
            + evictions * (size(none, none, 1, &slots) - empty);
        let in_a_pack = (PACK.1 as f64 * records / log).min(PACK.0 as f64);
        let packs = if log > 0.0 && in_a_pack >= PACK.2 as f64 { records / in_a_pack } else { 0.0 };
        let copies = if packs > 0.0 { 2.0 } else { 1.0 };

        let width = |shift: u8| u64::from(self.base) << shift;
        let path = slots.iter().map(|&slots| self.bucket_bytes(slots)).sum::<u64>() as f64;
        let buckets =
            self.levels.iter().map(|it| width(it.shift) * self.bucket_bytes(it.slots)).sum::<u64>();
        let piece = self.piece_bytes(0..SHARDS / u64::from(self.pieces)) as f64;
        let count = self.levels.iter().map(|it| width(it.shift)).sum();
        let manifest = self.manifest_bytes(1, count, self.pieces.into()) as f64;
        // The log reaches back a round of trees or of pieces, and a manifest follows each piece.
        let kept =
            (self.trees() * u64::from(self.period)).max(self.piece_period * u64::from(self.pieces));
        let kept = (kept + self.piece_period / 2) as f64
            * if accesses > 0.0 { log / accesses } else { per_access };
        let collections = largest.map_or(evictions, |largest| {
            evictions / 4.0 - pieces * self.shared_collections(accesses / records, largest)
        });
        let remote = || local.iter().map(|fraction| 1.0 - fraction);
        let remote_levels: f64 = remote().sum();
        let remote_path: f64 =
            remote().zip(&slots).map(|(it, &slots)| it * self.bucket_bytes(slots) as f64).sum();
        Usage {
            reads: (reads + evictions) * remote_levels,
            writes: records + packs + evictions * levels + 2.0 * pieces,
            lists: collections + if largest.is_some() { 0.0 } else { packs } + 3.0 * pieces,
            deletes: collections + 3.0 * pieces,
            bytes_read: reads * remote_levels * self.slot_bytes() as f64 + evictions * remote_path,
            bytes_written: log * copies + evictions * path + pieces * (piece + manifest),
            bytes_stored: buckets as f64
                + piece * f64::from(self.pieces)
                + manifest
                + kept * copies,
        }
    }
}
