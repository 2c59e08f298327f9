//! What super blocks have cost and saved, and the thresholds and the budget that follow from that.

use super::Prefetch;

/// The thresholds change after this many reads.
const WINDOW_READS: u32 = 1000;
/// From this many accesses on, they and not its syncs decide how long an epoch takes.
const BUSY_EPOCH: f64 = 32.0;
/// Each read earns one credit, and an access costs this many. So waste stays under 2% of the reads.
const CREDITS_PER_ACCESS: usize = 50;
/// The accesses that can be afforded at the start, and the most that can be saved up.
const FIRST_BUDGET: usize = 32;
const MOST_BUDGET: usize = 2048;
/// A window is unproductive if it saves less than this share of its reads, and if those that follow
/// a neighbour's exceed chance by less than the next.
const LEAST_SAVING: f64 = 0.125;
const LEAST_LOCALITY: f64 = 0.05;
/// Each unproductive window in a row doubles the pause after it, up to this many windows.
const LONGEST_PAUSE: u32 = 15;

/// The counters of super blocks, since the store was opened.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct PrefetchStats {
    /// The records that were cached before anything asked for them.
    pub prefetched: u64,
    /// Those of them that were then read.
    pub hits: u64,
    /// The reads of blocks that cost no access: those hits, and all other reads of what was in memory.
    pub saved_accesses: u64,
    /// The accesses that were made to prefetch or move records.
    pub extra_accesses: u64,
    /// How often groups were merged.
    pub merges: u64,
    /// How often one was broken.
    pub breaks: u64,
    /// The records that were moved into their group's block.
    pub moves: u64,
    /// The groups that there are now.
    pub groups: u64,
    /// The memory that the cache takes now.
    pub cached_bytes: u64,
}

impl PrefetchStats {
    /// The share of the prefetched records that were read, or zero if there are none.
    pub fn hit_rate(&self) -> f64 {
        self.hits as f64 / self.prefetched.max(1) as f64
    }
}

/// The counts since the thresholds last changed, and the totals at that time.
#[derive(Default)]
struct Window {
    reads: u32,
    /// How many more of them followed a neighbour's than chance explains.
    local: f64,
    epochs: u32,
    accesses: usize,
    start: PrefetchStats,
}

pub struct Throttle {
    mode: Prefetch,
    pub stats: PrefetchStats,
    window: Window,
    /// The adaptive threshold of a group, divided by the square of its size.
    threshold_scale: f64,
    credits: usize,
    /// The windows of the last pause, and the reads that are left of it.
    pause: u32,
    pause_left: u32,
}

impl Throttle {
    pub fn new(mode: Prefetch) -> Self {
        let (stats, window, threshold_scale, pause, pause_left) = Default::default();
        let credits = FIRST_BUDGET * CREDITS_PER_ACCESS;
        Self { mode, stats, window, threshold_scale, credits, pause, pause_left }
    }

    /// Whether looking for locality has lately cost more time than it saved.
    pub fn is_paused(&self) -> bool {
        self.pause_left > 0
    }

    /// Counts a read during a pause.
    pub fn count_skipped(&mut self) {
        self.pause_left -= 1;
        if self.pause_left == 0 {
            self.window = Window { start: self.stats, ..Window::default() };
        }
    }

    /// Counts whether a read followed a neighbour's, which a random one does with this chance.
    pub fn count_locality(&mut self, follows: bool, chance: f64) {
        self.window.local += f64::from(follows) - chance;
    }

    fn earn(&mut self, credits: usize) {
        self.credits = (self.credits + credits).min(MOST_BUDGET * CREDITS_PER_ACCESS);
    }

    pub fn count_read(&mut self, is_hit: bool) {
        self.stats.hits += u64::from(is_hit);
        self.earn(1);
        self.window.reads += 1;
        if self.window.reads == WINDOW_READS {
            self.adapt();
        }
    }

    pub fn count_epoch(&mut self, accesses: usize) {
        self.window.epochs += 1;
        self.window.accesses += accesses;
    }

    pub fn count_saved(&mut self, accesses: usize) {
        self.stats.saved_accesses += accesses as u64;
        self.earn(accesses * CREDITS_PER_ACCESS);
    }

    /// Pays for some extra accesses, unless the budget lacks them. Static groups have no budget.
    pub fn spend(&mut self, accesses: usize) -> bool {
        let credits = if self.mode == Prefetch::Static { 0 } else { accesses * CREDITS_PER_ACCESS };
        let can_pay = credits <= self.credits;
        if can_pay {
            self.credits -= credits;
            self.stats.extra_accesses += accesses as u64;
        }
        can_pay
    }

    /// The paper's equation 1, with C = 1. Accesses that were not won back stand for its background
    /// evictions, and the size of epochs for the share of time that its ORAM is busy.
    fn adapt(&mut self) {
        let next = Window { start: self.stats, ..Window::default() };
        let Window { reads, local, epochs, accesses, start } =
            std::mem::replace(&mut self.window, next);
        let since = |count: fn(&PrefetchStats) -> u64| (count(&self.stats) - count(&start)) as f64;
        let wasted = since(|stats| stats.extra_accesses) - since(|stats| stats.saved_accesses);
        let busy = (accesses as f64 / f64::from(epochs.max(1)) / BUSY_EPOCH).min(1.0);
        let hit_rate = (since(|stats| stats.hits) + 1.0) / (since(|stats| stats.prefetched) + 1.0);
        if self.mode == Prefetch::Adaptive {
            let reads = f64::from(reads);
            self.threshold_scale = wasted.max(0.0) / reads * busy / hit_rate.min(1.0);
            let is_unproductive = -wasted < LEAST_SAVING * reads && local < LEAST_LOCALITY * reads;
            self.pause = if is_unproductive { (2 * self.pause + 1).min(LONGEST_PAUSE) } else { 0 };
            self.pause_left = self.pause * WINDOW_READS;
        }
    }

    fn threshold(&self, size: u32) -> u32 {
        (self.threshold_scale * f64::from(size * size)) as u32
    }

    /// The count at which two groups merge into one of `size`. It lies above the one at which that
    /// would break, so that it does not go back and forth.
    pub fn merge_threshold(&self, smaller: u32, size: u32) -> u32 {
        self.threshold(size).saturating_add(2 * smaller)
    }

    /// Whether a group is due to break.
    pub fn breaks(&self, counter: i32, size: u32) -> bool {
        self.mode != Prefetch::Static && i64::from(counter) < self.threshold(size).into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The thresholds after a window in which each epoch had `accesses`.
    fn after_window(mode: Prefetch, accesses: usize, hits: u32, saved: usize) -> (u32, bool) {
        let mut throttle = Throttle::new(mode);
        assert!(throttle.spend(30));
        throttle.stats.prefetched += 99;
        throttle.count_epoch(accesses);
        throttle.count_saved(saved);
        (0..WINDOW_READS).for_each(|read| throttle.count_read(read < hits));
        (throttle.merge_threshold(4, 8), throttle.breaks(16, 8))
    }

    #[test]
    fn adaptive_thresholds_rise_with_waste_and_load_and_fall_with_hits() {
        // 8² × 30/1000 × 1 ÷ 10/100 is 19.
        assert_eq!(after_window(Prefetch::Adaptive, 32, 9, 0), (19 + 8, true));
        assert_eq!(after_window(Prefetch::Adaptive, 8, 9, 0), (4 + 8, false));
        assert_eq!(after_window(Prefetch::Adaptive, 32, 49, 0), (3 + 8, false));
        assert_eq!(after_window(Prefetch::Adaptive, 32, 9, 30), (8, false));
        assert_eq!(after_window(Prefetch::Constant, 32, 9, 0), (8, false));
    }

    #[test]
    fn pauses_lengthen_while_there_is_no_locality_and_end_when_there_is() {
        let mut throttle = Throttle::new(Prefetch::Adaptive);
        let mut pause_after = |follows: u32, saved: usize| {
            throttle.count_saved(saved);
            for read in 0..WINDOW_READS {
                throttle.count_locality(read < follows, 0.2);
                throttle.count_read(false);
            }
            std::iter::from_fn(|| throttle.is_paused().then(|| throttle.count_skipped())).count()
                / 1000
        };
        let windows = [(200, 0), (240, 100), (0, 0), (0, 0), (0, 0), (260, 0), (0, 0), (0, 130)];
        assert_eq!(
            windows.map(|(follows, saved)| pause_after(follows, saved)),
            [1, 3, 7, 15, 15, 0, 1, 0]
        );
    }

    #[test]
    fn only_reads_and_savings_pay_for_extra_accesses() {
        let mut throttle = Throttle::new(Prefetch::Adaptive);
        assert!(throttle.spend(FIRST_BUDGET) && !throttle.spend(1));
        (0..100).for_each(|_| throttle.count_read(false));
        throttle.count_saved(5);
        assert!(!throttle.spend(8) && throttle.spend(7));
    }
}
