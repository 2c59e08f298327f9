//! The commands that computed for longest, for SLOWLOG. They are only in memory.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::local::server::unix_time;
use super::shared::Profile;
use crate::protocol::Reply;

/// How much of a request is kept.
const MAX_WORDS: usize = 32;
const MAX_WORD_BYTES: usize = 128;
/// The most that the length may be set to.
pub(super) const MAX_ENTRIES: i64 = 100_000;

pub(crate) struct SlowLog {
    /// The microseconds from which a command counts as slow. A negative number turns it off.
    pub(super) threshold: AtomicI64,
    pub(super) max_len: AtomicI64,
    /// The newest first, and how many there have ever been.
    entries: Mutex<(VecDeque<Entry>, u64)>,
}

struct Entry {
    /// Its id, its Unix second and its microseconds.
    numbers: [u64; 3],
    words: Vec<Bytes>,
    /// Its client's address and name.
    client: [String; 2],
}

impl Default for SlowLog {
    fn default() -> SlowLog {
        SlowLog { threshold: 10_000.into(), max_len: 128.into(), entries: Mutex::default() }
    }
}

impl SlowLog {
    pub fn is_slow(&self, took: Duration) -> bool {
        u128::try_from(self.threshold.load(Ordering::Relaxed))
            .is_ok_and(|least| took.as_micros() >= least)
    }

    pub fn add(&self, request: &[Bytes], took: Duration, profile: &Profile) {
        let shorten = |word: &Bytes| match word.split_at_checked(MAX_WORD_BYTES) {
            Some((start, rest @ [_, ..])) => {
                [start, format!("... ({} more bytes)", rest.len()).as_bytes()].concat()
            }
            _ => word.to_vec(),
        };
        let kept = if request.len() > MAX_WORDS { MAX_WORDS - 1 } else { request.len() };
        let rest = (kept < request.len())
            .then(|| format!("... ({} more arguments)", request.len() - kept));
        let words = request[..kept].iter().map(shorten).chain(rest.map(String::into_bytes));
        let (words, client) =
            (words.map(Bytes::from).collect(), [profile.peer.to_string(), profile.name.clone()]);
        let (entries, count) = &mut *self.entries.lock();
        entries.push_front(Entry {
            numbers: [*count, unix_time().as_secs(), took.as_micros() as u64],
            words,
            client,
        });
        entries.truncate(self.max_len.load(Ordering::Relaxed) as usize);
        *count += 1;
    }

    pub(super) fn count(&self) -> usize {
        self.entries.lock().0.len()
    }

    pub(super) fn clear(&self) {
        self.entries.lock().0.clear();
    }

    pub(super) fn newest(&self, count: usize) -> Reply {
        let describe = |Entry { numbers, words, client }: &Entry| {
            let start = numbers.map(Reply::count).into_iter().chain([Reply::bulks(words.clone())]);
            Reply::Array(start.chain(client.clone().map(Reply::bulk)).collect())
        };
        Reply::Array(self.entries.lock().0.iter().take(count).map(describe).collect())
    }
}
