//! The deadline of a padded batch, and the count of those that were missed.

/// The pace is behind once this many of the last 32 batches were late, and until none was.
const BEHIND: u32 = 8;

/// When a record leaves. The steps before it take fixed parts of the interval.
#[derive(Clone, Copy)]
pub struct Deadline {
    /// The time at which it leaves.
    pub due: u64,
    /// The usual time since the record before, or in a burst since the store's last answer.
    pub interval: u64,
    /// The rung of its batch, for the trace.
    pub rung: u8,
    /// The time that sealing it has besides its part.
    extra: u64,
    is_postponed: bool,
}

impl Deadline {
    /// One on a clock.
    pub fn new(due: u64, interval: u64, rung: u8) -> Self {
        Self { due, interval, rung, extra: 0, is_postponed: false }
    }

    /// One that follows an answer by `delay`, and by `extra` for sealing.
    pub fn after(answered: u64, delay: u64, extra: u64, rung: u8) -> Self {
        Self { extra, ..Self::new(answered + delay + extra, delay, rung) }
    }

    /// When the executor starts to plan, unless enough work is waiting before.
    pub fn plan_at(&self) -> u64 {
        self.seal_at() - self.interval / 4
    }

    /// When it should have sent its proposal.
    pub fn plan_by(&self) -> u64 {
        self.seal_at() - self.interval / 16
    }

    /// When the record is sealed, with the proposal or without.
    pub(crate) fn seal_at(&self) -> u64 {
        self.due - self.extra - self.interval / 4
    }

    /// Only the store can postpone a record: it leaves at least half an interval after each answer
    /// that it needs.
    pub(crate) fn postpone_for(&mut self, answered: u64) {
        let earliest = answered + self.extra + self.interval / 2;
        self.is_postponed |= earliest > self.due;
        self.due = self.due.max(earliest);
    }
}

/// How well deadlines are kept.
#[derive(Clone, Copy, Default)]
pub struct Lateness {
    /// The batches that have left late.
    pub late_batches: u64,
    /// Whether many of the latest have.
    pub is_behind: bool,
    /// One bit for each of the latest.
    recent: u32,
}

impl Lateness {
    /// Counts a record that leaves now.
    pub(crate) fn count(&mut self, deadline: &Deadline, now: u64) {
        let is_late = deadline.is_postponed || now > deadline.due + deadline.interval / 2;
        self.late_batches += u64::from(is_late);
        self.recent = self.recent << 1 | u32::from(is_late);
        if !self.is_behind && self.recent.count_ones() >= BEHIND {
            tracing::warn!(
                "the store or this machine cannot keep the pace, so batches leave later. Choose a \
                 lower --rate or a longer --interval"
            );
            self.is_behind = true;
        } else if self.is_behind && self.recent == 0 {
            tracing::info!("the pace is kept again");
            self.is_behind = false;
        }
    }
}
