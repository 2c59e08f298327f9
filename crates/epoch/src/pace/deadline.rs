//! The deadline of a padded batch, and the count of those that were missed.

/// The pace is behind once this many of the last 32 batches were late, and until none was.
const BEHIND: u32 = 8;
/// The microseconds of a burst's turn in which a client that was answered can come back, besides an
/// eighth of it.
const FOR_CLIENTS: u64 = 120;
/// Those that are left for handing the plan over, besides a sixteenth.
const FOR_HANDING_OVER: u64 = 30;

/// When a record leaves, and when each step before it comes.
#[derive(Clone, Copy)]
pub struct Deadline {
    /// The time at which it leaves.
    pub due: u64,
    /// The rung of its batch, for the trace.
    pub rung: u8,
    /// The time that is left for sealing it, and before that for planning.
    sealing: u64,
    planning: u64,
    /// The part of the second that is kept for handing the plan over.
    margin: u64,
    is_postponed: bool,
}

impl Deadline {
    /// One on a clock. Planning and sealing each have a quarter of the interval.
    pub fn new(due: u64, interval: u64, rung: u8) -> Self {
        let (sealing, planning, margin) = (interval / 4, interval / 4, interval / 16);
        Self { due, rung, sealing, planning, margin, is_postponed: false }
    }

    /// One that follows an answer by the time for the executor's turn, and the time for sealing. Where
    /// the store's delays make the turn longer than it `needs`, most of that is for clients to join.
    pub fn after(answered: u64, (needs, turn): (u64, u64), sealing: u64, rung: u8) -> Self {
        let planning = needs.saturating_sub(FOR_CLIENTS + needs / 8).max(turn / 8);
        let margin = (FOR_HANDING_OVER + turn / 16).min(planning / 4);
        Self {
            due: answered + turn + sealing,
            rung,
            sealing,
            planning,
            margin,
            is_postponed: false,
        }
    }

    /// When the executor starts to plan, unless enough work is waiting before.
    pub fn plan_at(&self) -> u64 {
        self.seal_at() - self.planning
    }

    /// When it should have sent its proposal.
    pub fn plan_by(&self) -> u64 {
        self.seal_at() - self.margin
    }

    /// When the record is sealed without the proposal, if that has not come.
    pub(crate) fn seal_at(&self) -> u64 {
        self.due - self.sealing
    }

    /// Only the store can postpone a record: each answer that it needs leaves the time for
    /// planning and sealing.
    pub(crate) fn postpone_for(&mut self, answered: u64) {
        let earliest = answered + self.planning + self.sealing;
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
        let is_late =
            deadline.is_postponed || now > deadline.due + deadline.planning + deadline.sealing;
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
