//! A gateway's paces, and the public widths and delays of a burst.

use std::time::Duration;

use tacit_batch::most_frames;
use tacit_epoch::{Fill, Ladder, Stages};
use tacit_oblivious::LANE_BYTES;

/// The narrowest bundle aims at a frame for this many rows of a shard, which adds little to a pass.
const ROWS_PER_FRAME: u64 = 128;
/// It aims at no fewer frames than this, and no more bytes, since the network carries it too.
const FEWEST_FRAMES: u64 = 32;
const NARROWEST_BYTES: usize = 1 << 20;
/// The most bundles in a stage.
const LONGEST_STAGE: u32 = 16;

/// When a gateway sends frames, which decides what the network and the hosts learn.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Pace {
    /// Work starts a burst of padded bundles. They learn when, and one choice of four for each stage.
    #[default]
    Burst,
    /// Calls leave as they come. They learn how many there are, and when.
    OnDemand,
}

/// The ladder for rows of `lanes` and shards of `shard_rows`. Its top holds a whole epoch.
pub fn ladder(lanes: usize, shard_rows: u64) -> Ladder {
    let most = most_frames(lanes) as u64;
    let affordable = (NARROWEST_BYTES / (lanes * LANE_BYTES)) as u64;
    let wanted = (shard_rows / ROWS_PER_FRAME).min(affordable).max(FEWEST_FRAMES);
    let top = most.div_ceil(wanted).next_power_of_two().ilog2();
    Ladder {
        narrowest: most.div_ceil(1 << top) as u32,
        top: top as u8,
        longest: LONGEST_STAGE,
        largest: u64::from(LONGEST_STAGE) * most,
    }
}

/// The width at which a burst settles if this many frames come for each bundle.
pub fn steady_width(lanes: usize, shard_rows: u64, frames: usize) -> usize {
    let fill = Fill { used: Some(frames), has_work: true, ..Fill::default() };
    let (mut stages, mut width) = (Some(Stages::new(ladder(lanes, shard_rows))), 0);
    while let Some(now) = stages.filter(|now| !now.starts_stage() || now.width() > width) {
        width = now.width();
        stages = now.after(fill);
    }
    width.min(most_frames(lanes))
}

/// The time from an answer to the next bundle of a burst.
#[derive(Clone, Copy)]
pub struct Delay {
    /// Until the bundle takes its calls. By then the last one's callers should have come back.
    pub gathering: Duration,
    /// From then until it leaves, which is enough to copy a full bundle.
    pub packing: Duration,
}

impl Delay {
    /// For a bundle of `frames` of `row_bytes` each, after one whose answer took `round_trip`.
    pub fn new(frames: usize, row_bytes: usize, round_trip: Duration) -> Self {
        let bytes = (frames * row_bytes) as u64;
        Self {
            gathering: Duration::from_nanos(2_000_000 + 250 * frames as u64) + round_trip / 8,
            packing: Duration::from_nanos(500_000 + bytes / 2),
        }
    }

    /// Both parts.
    pub fn total(self) -> Duration {
        self.gathering + self.packing
    }
}

#[cfg(test)]
mod tests {
    use tacit_batch::{MAX_VALUE_BYTES, width};

    use super::*;

    #[test]
    fn the_narrowest_width_follows_the_shards_and_the_widest_holds_an_epoch() {
        let narrowest = |rows| ladder(width(160), rows).narrowest;
        assert_eq!([0, 1000, 52_000, 1 << 20, u64::MAX].map(narrowest), [32, 32, 256, 4096, 4096]);
        for lanes in width(1)..=width(MAX_VALUE_BYTES) {
            for ladder in [0, 52_000, u64::MAX].map(|rows| ladder(lanes, rows)) {
                assert!(ladder.narrowest > 16);
                assert!(ladder.width(ladder.top) >= most_frames(lanes));
                assert!(ladder.width(ladder.top - 1) < most_frames(lanes));
            }
        }
    }
}
