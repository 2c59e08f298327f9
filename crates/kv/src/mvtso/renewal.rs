//! Moving a transaction that has come too late to the end of the order.
//!
//! Those that have read its writes must stay behind it, so they move too. Each may move only if it
//! would have read the same versions at its new stamp. Nothing else has seen any of them, so the
//! history is one that plain MVTSO allows, in which they started later.

use std::collections::BTreeMap;

use super::{Open, SessionId, Stamp, Transactions};
use crate::records::Chain;
use crate::{Error, Map, Result};

const CONFLICT: Error = Error::Aborted("another transaction changed what it had read");

impl Transactions {
    /// Gives a transaction that has started the newest stamp, or rolls it back.
    pub fn renew(&mut self, session: SessionId) -> Result<()> {
        let group = self.with_dependents(session);
        let moves: Map<Stamp, Stamp> = group.keys().map(|&old| (old, self.next_stamp())).collect();
        for member in group.values() {
            if self.check(*member).is_ok() && !self.reads_hold(&self.open[member], &moves) {
                self.fail(*member, &CONFLICT);
            }
        }
        for (old, member) in group {
            if self.by_stamp.remove(&old).is_some() {
                self.restamp(member, old, moves[&old]);
            }
        }
        self.check(session)
    }

    fn with_dependents(&self, session: SessionId) -> BTreeMap<Stamp, SessionId> {
        let (mut group, mut next) = (BTreeMap::new(), vec![session]);
        while let Some(member) = next.pop() {
            let open = &self.open[&member];
            if group.insert(open.stamp(), member).is_none() {
                next.extend(&open.dependents);
            }
        }
        group
    }

    /// Whether all that a transaction read is the last version before it once `moves` are made.
    fn reads_hold(&self, open: &Open, moves: &Map<Stamp, Stamp>) -> bool {
        let moved = |at: Stamp| moves.get(&at).copied().unwrap_or(at);
        let (old, new) = (open.stamp(), moved(open.stamp()));
        let holds = |chain: &Chain| {
            let seen = chain.writers_shown(true).rfind(|&at| at < old).unwrap_or(0);
            let shown = chain.writers_shown(true).map(moved);
            let to_see = shown.filter(|&at| at < new).max().unwrap_or(0);
            moved(seen.max(chain.committed_before(old))) == to_see.max(chain.committed_before(new))
        };
        self.chains_read(open).all(holds)
    }

    fn chains_read<'a>(&'a self, open: &'a Open) -> impl Iterator<Item = &'a Chain> {
        let of_keys = open.reads.iter().filter_map(|key| self.versions.chain(key));
        let of_spans = open.spans.iter().flat_map(|span| self.versions.chains(span));
        of_keys.chain(of_spans.map(|(_, chain)| chain))
    }

    fn restamp(&mut self, session: SessionId, old: Stamp, new: Stamp) {
        self.by_stamp.insert(new, session);
        let oldest = self.oldest();
        let open = self.open.get_mut(&session).expect("a stamp names an open transaction");
        (open.start, open.overtaken) = (open.start.map(|(_, now)| (new, now)), false);
        for key in &open.writes {
            if let Some(write) = self.versions.withdraw(key, old) {
                self.versions.propose(key, new, write);
            }
        }
        open.reads.iter().for_each(|key| self.markers.raise(key, new));
        open.spans.iter().for_each(|span| self.markers.raise_span(span, new, oldest));
        self.show_writes(session);
        let passed = self.chains_read(&self.open[&session]).flat_map(|it| it.writers_shown(false));
        self.overtake(passed.collect(), new);
    }
}
