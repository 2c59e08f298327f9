//! How long the store takes over evictions and pieces, and how batches slow down to match.
//!
//! Batches must stop once that work is a fixed number of accesses behind. On a slow link they would run
//! into this limit and then stand for seconds, which clients take for an outage. So they spread out
//! before they reach it. All of this follows from counts and the times of jobs, in microseconds.

/// Batches are held back once the store has finished none of its jobs for this long.
const SLOW_JOB: u64 = 500_000;
/// They are spread as if the job still needed this many times as long as it has had.
const STILL_NEEDED: u64 = 4;

#[derive(Default)]
pub struct StoreLoad {
    /// The jobs that are with the store, and when the first began or the last ended.
    jobs: usize,
    since: u64,
    /// The time for which it has had any, since the last eviction was written.
    busy: u64,
    /// The same for each eviction. It rises at once and falls by halves.
    per_eviction: Option<u64>,
}

impl StoreLoad {
    pub fn job_started(&mut self, now: u64) {
        self.since = if self.jobs == 0 { now } else { self.since };
        self.jobs += 1;
    }

    pub fn job_ended(&mut self, wrote_eviction: bool, now: u64) {
        self.busy += self.waited(now);
        (self.jobs, self.since) = (self.jobs - 1, now);
        if wrote_eviction {
            let time = std::mem::take(&mut self.busy);
            self.per_eviction = Some(time.max(time.midpoint(self.per_eviction.unwrap_or(0))));
        }
    }

    fn waited(&self, now: u64) -> u64 {
        if self.jobs == 0 { 0 } else { now.saturating_sub(self.since) }
    }

    /// The time that an eviction takes of the store, once one has been written.
    pub fn per_eviction(&self, now: u64) -> Option<u64> {
        self.per_eviction.map(|time| time.max(self.busy + self.waited(now)))
    }

    /// How long to hold back a batch of so many accesses, if only `left` can go before the jobs end.
    pub fn hold(&self, accesses: u64, left: u64, now: u64) -> u64 {
        match self.waited(now) {
            ..SLOW_JOB => 0,
            waited => STILL_NEEDED * waited * accesses / left.max(1),
        }
    }
}
