//! What a blocking command waits for, and what it knows when it runs again.
//!
//! Its handler makes one attempt, and answers a null if it finds nothing. The connection does the waiting.

use std::ops::Range;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::{Kind, StreamId};

use super::{Context, counts};
use crate::protocol::{Outcome, timeout};

/// How a request waits.
pub(crate) struct Wait {
    pub limit: Option<Duration>,
    /// Which of its words are the keys that it waits for.
    pub keys: Range<usize>,
    /// Clients with the same class want the same things of a key, so they are served in turn.
    pub class: Bytes,
}

/// Says how a request with the right arity waits, unless it does not or has an error.
pub(crate) type WaitFinder = fn(&[Bytes]) -> Option<Wait>;

/// What one attempt is told, and leaves for the next.
pub(crate) struct Waiting {
    /// The key whose change has woken it. Its other keys may have other clients queued before it.
    pub woken_by: Option<Bytes>,
    /// The ids that XREAD reads after, once an attempt has found out what `$` means.
    pub after: Vec<StreamId>,
    pub found_after: Mutex<Vec<StreamId>>,
}

impl Context<'_, '_> {
    pub(super) fn woken_by(&self) -> Option<&Bytes> {
        self.waiting?.woken_by.as_ref()
    }

    /// Those of `keys` that this attempt may take from. As in Redis, a value of another kind does not end
    /// a wait.
    pub(super) fn keys_to_try<'k>(
        &mut self,
        keys: &'k [Bytes],
        kind: Kind,
    ) -> Outcome<&'k [Bytes]> {
        let Some(at) = keys.iter().position(|key| Some(key) == self.woken_by()) else {
            return Ok(keys);
        };
        let is_other = self.txn.meta(&keys[at])?.is_some_and(|meta| meta.kind != kind);
        Ok(if is_other { &[] } else { &keys[at..=at] })
    }
}

fn wait(request: &[Bytes], limit: &[u8], keys: Range<usize>) -> Option<Wait> {
    let class = if request[0][1].eq_ignore_ascii_case(&b'z') { "zset" } else { "list" };
    request.get(keys.clone())?;
    Some(Wait { limit: timeout(limit).ok()?, keys, class: class.into() })
}

/// For keys and then a time-out.
pub fn on_all(request: &[Bytes]) -> Option<Wait> {
    wait(request, request.last()?, 1..request.len() - 1)
}

/// For a source, other words and then a time-out.
pub fn on_first(request: &[Bytes]) -> Option<Wait> {
    wait(request, request.last()?, 1..2)
}

/// For a time-out, a count and that many keys.
pub fn on_counted(request: &[Bytes]) -> Option<Wait> {
    wait(request, &request[1], 3..counts::keys(&request[2]).ok()?.checked_add(3)?)
}
