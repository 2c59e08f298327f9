//! What is wanted of a store's layout, and the steps that lead there.

use tacit_log::ReconfigRequest;
use tacit_oram::Forest;

use crate::layout::Layout;

/// What comes from outside the engine. An order that is obeyed twice does no more than once.
#[derive(Clone, Copy, Default)]
pub struct Wishes {
    pub order: Option<ReconfigRequest>,
    pub is_lean: bool,
}

impl Wishes {
    /// Takes the latest. An order stands until another comes.
    pub fn update(&mut self, latest: Self) {
        *self = Self { order: latest.order.or(self.order), ..latest };
    }

    /// The layout that the next record should bring in, if any. Records want this many blocks.
    pub fn next(&self, now: &Layout, forest: &Forest, wanted: u32) -> Option<Layout> {
        let mut next = Layout { is_lean: self.is_lean, ..now.clone() };
        match self.order {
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
            next = next.larger(wanted).unwrap_or(next);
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
    pub fn needs_evictions(&self, forest: &Forest, wanted: u32) -> bool {
        self.is_draining(forest) || self.larger(wanted).is_some()
    }
}
