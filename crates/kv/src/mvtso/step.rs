//! Entering what a run has read and written into the order.

use super::{SessionId, Stamp, Transactions};
use crate::records::{Chain, Effects, Span, footprint};
use crate::{Error, Result};

impl Transactions {
    /// Whether a step cannot count at its transaction's stamp: it needs a version that is gone, or
    /// writes a key that something later has read or committed.
    pub fn is_late(&self, session: SessionId, effects: &Effects) -> bool {
        let stamp = self.stamp(session);
        let is_taken = |key: &[u8]| {
            let committed = |chain: &Chain| chain.committed_before(Stamp::MAX);
            self.markers.get(key) > stamp || self.versions.chain(key).map_or(0, committed) > stamp
        };
        effects.outdated || stamp != Stamp::MAX && effects.writes().any(|(key, ..)| is_taken(key))
    }

    /// Makes a step part of its transaction, which takes `now` for its time if it is the first.
    pub fn record_step(
        &mut self,
        session: SessionId,
        effects: &Effects,
        debt: usize,
        now: u64,
    ) -> Result<()> {
        if self.get(session).start.is_none() {
            let stamp = self.next_stamp();
            self.get(session).start = Some((stamp, now));
            self.by_stamp.insert(stamp, session);
        }
        let oldest = self.oldest();
        let Self { open, versions, markers, by_stamp, .. } = self;
        let open = open.get_mut(&session).expect("the transaction was checked");
        let (stamp, before) = (open.stamp(), open.bytes);
        let (mut sources, mut passed) = (Vec::new(), Vec::new());
        let mut read = |chain: &Chain| {
            sources.extend(chain.visible(stamp).map(|(at, _)| at).filter(|&at| at != stamp));
            passed.extend(chain.writers_shown(false));
        };
        for key in effects.looked_at() {
            let chain = versions.chain(key);
            let is_own = chain.is_some_and(|chain| chain.own(stamp).is_some());
            if !is_own && open.reads.insert(key.clone()) {
                markers.raise(key, stamp);
                chain.into_iter().for_each(&mut read);
                open.bytes += footprint(key, None);
            }
        }
        for span in effects.spans.iter().filter(|&span| open.spans.insert(span.clone())) {
            markers.raise_span(span, stamp, oldest);
            versions.chains(span).for_each(|(_, chain)| read(chain));
            open.bytes += footprint(&span.start, None) + span.end.len();
        }
        for (key, _, write) in effects.writes() {
            open.bytes += footprint(key, Some(write));
            match versions.propose(key, stamp, write.detached()) {
                Some(earlier) => open.bytes -= footprint(key, Some(&earlier)),
                None => drop(open.writes.insert(key.clone())),
            }
        }
        let altered = effects.touches.iter().filter(|(_, touch)| touch.altered);
        open.altered.extend(altered.map(|(key, _)| key.clone()));
        open.created.extend(&effects.created);
        open.debt += debt;
        if open.sources.is_empty() {
            open.waits_since = open.last_seen;
        }
        let sources = sources.into_iter().map(|at| by_stamp[&at]);
        let new: Vec<_> = sources.filter(|&source| open.sources.insert(source)).collect();
        self.bytes = self.bytes + open.bytes - before;
        for source in new {
            self.get(source).dependents.insert(session);
        }
        self.overtake(passed, stamp);
        self.limit_size(session);
        self.check(session)
    }

    /// Enters the reads of a transaction that is whole in itself, and so the newest.
    pub fn observe(&mut self, effects: &Effects) {
        let (stamp, oldest) = (self.next_stamp(), self.oldest());
        for key in effects.looked_at() {
            self.markers.raise(key, stamp);
            let writers = self.versions.chain(key).into_iter().flat_map(Chain::writers);
            self.overtake(writers.collect(), stamp);
        }
        for span in &effects.spans {
            self.markers.raise_span(span, stamp, oldest);
            self.overtake_span(span, stamp);
        }
    }

    pub(super) fn overtake_span(&mut self, span: &Span, stamp: Stamp) {
        let writers = self.versions.chains(span).flat_map(|(_, chain)| chain.writers());
        self.overtake(writers.collect(), stamp);
    }

    /// Keeps those of `writers` that are before `stamp` from committing there.
    pub(super) fn overtake(&mut self, writers: Vec<Stamp>, stamp: Stamp) {
        for writer in writers.into_iter().filter(|&writer| writer < stamp) {
            self.get(self.by_stamp[&writer]).overtaken = true;
        }
    }

    /// Rolls back every transaction that has started, as all that they saw may have changed.
    pub fn fail_started(&mut self, why: &'static str) {
        let started: Vec<_> = self.by_stamp.values().copied().collect();
        self.fail_all(started, &Error::Aborted(why));
    }
}
