//! The argument that chooses super blocks, and what is said of them.

use tacit_db::{Info, Pace, Prefetch, PrefetchStats};

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Mode {
    /// Records that are read together are fetched together, until they no longer are.
    Adaptive,
    /// The same, at thresholds that do not follow the hit rate and the load.
    Constant,
    /// Every record is fetched with its neighbours, however it is used.
    Static,
    /// Every read costs the same.
    Off,
}

impl From<Mode> for Prefetch {
    fn from(mode: Mode) -> Self {
        match mode {
            Mode::Adaptive => Self::Adaptive,
            Mode::Constant => Self::Constant,
            Mode::Static => Self::Static,
            Mode::Off => Self::Off,
        }
    }
}

/// What the store learns from super blocks, if anything.
pub fn disclosure(info: &Info) -> Option<&'static str> {
    match info.pace {
        _ if info.prefetch == Prefetch::Off => None,
        Pace::Burst => Some(
            "Prefetch is on, so reads of neighbouring or recently read data are free, and can put long work\n\
             in a lower size class. The store can then tell that it was such data. --prefetch=off hides that.",
        ),
        Pace::OnDemand => Some(
            "Prefetch is on, so the number of accesses also shows how often reads are of neighbouring\n\
             or recently read data. --prefetch=off hides that.",
        ),
        _ => None,
    }
}

/// Logs what super blocks have done.
pub fn log(stats @ PrefetchStats { merges, breaks, hits, prefetched, .. }: &PrefetchStats) {
    let percent = 100.0 * stats.hit_rate();
    tracing::info!(
        "super blocks: {merges} merges, {breaks} breaks, and {hits} hits of {prefetched} \
         prefetched records ({percent:.0}%)"
    );
}
