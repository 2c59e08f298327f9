//! What is wanted of a store's layout, and the steps that lead there.

use tacit_log::ReconfigRequest;
use tacit_oram::Forest;

use crate::{Layout, Size, StorageEngine, StoredPace};

/// What is asked from outside. A request that is obeyed twice does no more than once.
#[derive(Clone, Copy, Default)]
pub struct Reconfig {
    /// Growth, or another list of stores.
    pub request: Option<ReconfigRequest>,
    /// See [`Layout::has_rare_pieces`].
    pub has_rare_pieces: bool,
    /// The pace for the store to remember. It does not change the policy that runs.
    pub pace: Option<StoredPace>,
    /// See [`Layout::has_lease`].
    pub has_lease: Option<bool>,
}

impl Reconfig {
    /// Takes the latest. A request, a pace or a lease stands until another comes.
    pub(crate) fn update(&mut self, latest: Self) {
        let (request, pace) = (latest.request.or(self.request), latest.pace.or(self.pace));
        *self = Self { request, pace, has_lease: latest.has_lease.or(self.has_lease), ..latest };
    }

    /// The layout that the next record should bring in, if any. The executor wants this size.
    pub(crate) fn next(&self, storage: &StorageEngine, wanted: Size) -> Option<Layout> {
        let StorageEngine { layout: now, forest, .. } = storage;
        let (pace, has_lease) = (self.pace.or(now.pace), self.has_lease.unwrap_or(now.has_lease));
        let mut next =
            Layout { has_rare_pieces: self.has_rare_pieces, pace, has_lease, ..now.clone() };
        match self.request {
            Some(ReconfigRequest::Grow { blocks }) if blocks > now.geometry.blocks => {
                next.goal = next.goal.max(blocks);
            }
            Some(ReconfigRequest::Spread { from, to, drains })
                if from == now.geometry.spread && to > from =>
            {
                next.geometry.spread = to;
                next.drained_below = if drains { to } else { now.drained_below };
            }
            _ => {}
        }
        if forest.may_double() {
            next = next.larger(wanted.blocks).unwrap_or(next);
        }
        if wanted.directory > next.directory_budget {
            next = next.with_more_keys().unwrap_or(next);
        }
        if next.geometry != now.geometry {
            next.geometry.since = forest.evictions_started();
        }
        (next != *now).then_some(next)
    }
}

impl Layout {
    fn larger(&self, wanted: u32) -> Option<Self> {
        (self.goal.max(wanted) > self.geometry.blocks).then(|| self.doubled())?
    }

    /// Whether a store that is to be emptied still has buckets.
    pub fn is_draining(&self, forest: &Forest) -> bool {
        !forest.is_spread_from(self.drained_below)
    }

    /// Whether that, or the next doubling, waits for evictions.
    pub(crate) fn needs_evictions(&self, forest: &Forest, wanted: u32) -> bool {
        self.is_draining(forest) || self.larger(wanted).is_some()
    }
}
