//! When a transaction may commit, and what its commit leaves for those before it to read.

use super::{Progress, SessionId, Stamp, Transactions};
use crate::Result;
use crate::records::{ALL, Effects, Entry, Key, Records, Span, Touch, Write};

/// What a commit waits for.
pub enum Readiness {
    /// Nothing, as it wrote and owes nothing.
    Done,
    /// Its sources, and nothing else. It will be among the `woken`.
    Blocked,
    /// An epoch.
    Queued,
}

impl Transactions {
    /// Takes a request to commit, at first or again.
    pub fn ask_to_commit(&mut self, session: SessionId) -> Result<Readiness> {
        self.check(session)?;
        let open = &self.open[&session];
        if open.debt > 0 || !open.writes.is_empty() {
            // Those that passed over its writes must go on not seeing them.
            self.certify(session)?;
            self.get(session).progress = Progress::Queued;
            self.show_writes(session);
            Ok(Readiness::Queued)
        } else if open.sources.is_empty() {
            self.committed(session);
            Ok(Readiness::Done)
        } else {
            Ok(Readiness::Blocked)
        }
    }

    /// Lets others read a transaction's writes, if it has asked to commit.
    pub(super) fn show_writes(&mut self, session: SessionId) {
        let open = &self.open[&session];
        if open.progress == Progress::Queued {
            open.writes.iter().for_each(|key| self.versions.show(key, open.stamp()));
        }
    }

    /// The transactions that must commit before this one.
    pub fn sources(&self, session: SessionId) -> impl Iterator<Item = SessionId> {
        self.open.get(&session).into_iter().flat_map(|open| open.sources.iter().copied())
    }

    /// Fills `effects` with all of a transaction's writes, at the cost of its debt.
    pub fn write_set(&self, session: SessionId, records: &Records, effects: &mut Effects) {
        let Some(open) = self.open.get(&session) else { return };
        for key in &open.writes {
            let own = self.versions.chain(key).and_then(|chain| chain.own(open.stamp()));
            let (old, write) = (records.directory.get(key), own.cloned());
            effects.touches.insert(key.clone(), Touch { old, write, ..Touch::default() });
        }
        for key in &open.altered {
            effects.touches.entry(key.clone()).or_default().altered = true;
        }
        effects.created.clone_from(&open.created);
        effects.charges.keys = open.debt;
    }

    /// Notes that a commit's accesses are planned.
    pub fn paid(&mut self, session: SessionId) {
        self.open.entry(session).and_modify(|open| open.debt = 0);
    }

    /// Makes sure that a transaction's writes may be installed at its stamp.
    pub fn certify(&mut self, session: SessionId) -> Result<()> {
        if self.get(session).overtaken { self.renew(session) } else { Ok(()) }
    }

    pub fn committed(&mut self, session: SessionId) {
        let dependents = self.close(session);
        self.woken.extend(dependents);
        self.commits += 1;
    }

    /// Whether an open transaction is before `stamp`, and so may read what a commit there replaces.
    pub fn has_before(&self, stamp: Stamp) -> bool {
        self.oldest() < stamp
    }

    /// Enters writes that were installed at `stamp`, or as the newest if that is `Stamp::MAX`.
    /// `replaced` has what each key held, where that is known.
    pub fn installed(&mut self, stamp: Stamp, effects: &Effects, replaced: Vec<Option<Write>>) {
        let stamp = if stamp == Stamp::MAX { self.next_stamp() } else { stamp };
        for ((key, ..), old) in effects.writes().zip(replaced) {
            self.supersede(key, stamp, old);
        }
        effects.dropped.iter().for_each(|&id| self.drop_collection(id, stamp));
    }

    /// Enters a key's removal at its expiry.
    pub fn expired(&mut self, key: &[u8], entry: Entry) {
        if self.is_active() {
            let stamp = self.next_stamp();
            self.supersede(&Key::new(key), stamp, None);
            entry.collection().inspect(|&id| self.drop_collection(id, stamp));
        }
    }

    fn supersede(&mut self, key: &Key, stamp: Stamp, old: Option<Write>) {
        if let Some((&reader, _)) = self.by_stamp.range(..stamp).next_back() {
            let chain = self.versions.supersede(key, stamp, old, reader);
            let passed = chain.writers().take_while(|&at| at < stamp).collect();
            self.overtake(passed, stamp);
        }
    }

    fn drop_collection(&mut self, id: u64, stamp: Stamp) {
        self.versions.drop_collection(id, stamp);
        self.overtake_span(&Span::elements(id, ALL), stamp);
    }
}
