//! Fingerprints, with which two sites check that a store shows them one history.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use tacit_log::{Error, Keys, Mark, Pin, Replay, Result, StoreId, reread};
use tacit_store::Store;

/// A record's number, and the start of the hash of its writer's fence.
///
/// A fence is bound to all that is before it, and a writer never seals two records under one number.
/// So this names a whole history, and can be checked after the record has been collected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fingerprint {
    record: u64,
    fence: [u8; 8],
}

impl fmt::Display for Fingerprint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.record)?;
        self.fence.chunks(2).try_for_each(|group| write!(f, "-{}", hex::encode(group)))
    }
}

impl FromStr for Fingerprint {
    type Err = &'static str;

    fn from_str(text: &str) -> std::result::Result<Self, Self::Err> {
        let mut groups = text.split(|c: char| !c.is_alphanumeric()).filter(|it| !it.is_empty());
        let (record, mut fence) = (groups.next().and_then(|record| record.parse().ok()), [0; 8]);
        let record =
            record.filter(|_| hex::decode_to_slice(groups.collect::<String>(), &mut fence).is_ok());
        record
            .map(|record| Self { record, fence })
            .ok_or("a fingerprint looks like 1207-9f3a-77c1-0b5e-d2aa")
    }
}

/// A log's fences and its last record.
#[derive(Clone, Debug)]
pub struct History {
    fences: Vec<Mark>,
    tail: Mark,
    /// What stands for the fence of a log that has none.
    id: StoreId,
    pub(crate) settled: Pin,
    /// Whether this machine can rule out a rollback: it is the store's last writer, or that has vouched.
    pub pinned: bool,
}

impl History {
    /// Reads and verifies a log to its end.
    pub(crate) fn read(store: &dyn Store, keys: &Arc<Keys>, pins: &[Pin]) -> Result<Self> {
        reread(store, || {
            let (mut replay, _) = Replay::start(store, Arc::clone(keys))?;
            replay.skip_to_end(|| Ok(()))?;
            let (chain, settled) = (replay.chain(), replay.settled());
            chain.check_all(pins)?;
            let (fences, tail) = (chain.fences().to_vec(), chain.tail());
            Ok(Self { fences, tail, id: keys.id(), settled, pinned: false })
        })
    }

    fn fingerprint_at(&self, record: u64) -> Fingerprint {
        let fence = self.fences.iter().rfind(|fence| fence.number <= record);
        let name = fence.map_or(&self.id.0[..], |fence| &fence.hash);
        Fingerprint { record, fence: std::array::from_fn(|index| name[index]) }
    }

    /// The fence of its last writer.
    #[doc(hidden)]
    pub fn fence(&self) -> Mark {
        self.fences.last().copied().unwrap_or_default()
    }

    /// The number of its last record.
    pub fn records(&self) -> u64 {
        self.tail.number
    }

    /// The fingerprint of its last record.
    pub fn head(&self) -> Fingerprint {
        self.fingerprint_at(self.tail.number)
    }

    /// Checks that it extends the history of a fingerprint that was taken earlier, anywhere.
    pub fn includes(&self, other: Fingerprint) -> Result<()> {
        if other.record > self.tail.number {
            return Err(Error::Forked(format!("ends at record {}", self.tail.number)));
        }
        match self.fingerprint_at(other.record) {
            own if own == other => Ok(()),
            // In a directory, a takeover may void a record that is being written.
            _ if self.fingerprint_at(other.record.saturating_sub(1)).fence == other.fence => {
                Err(Error::Forked(
                    "has a takeover in place of its last record, which is harmless only if the \
                     fingerprint was taken during that takeover"
                        .to_owned(),
                ))
            }
            own => Err(Error::Forked(format!("has {own} in its place"))),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fingerprint_is_read_as_people_copy_it() {
        let clean = "1207-9f3a-77c1-0b5e-d2aa";
        for text in [
            clean,
            " 1207 9F3A 77C1 0B5E D2AA.\n",
            "1207–9f3a–77c1–0b5e–d2aa",
            "1207-9f3a77c10b5ed2aa",
        ] {
            assert_eq!(text.parse::<Fingerprint>().unwrap().to_string(), clean);
        }
        for text in [
            "",
            "1207",
            "9f3a-77c1-0b5e-d2aa",
            "1207-9f3a-77c1-0b5e-d2a",
            "1207-9f3a-77c1-Ob5e-d2aa",
        ] {
            assert!(text.parse::<Fingerprint>().is_err(), "{text}");
        }
    }
}
