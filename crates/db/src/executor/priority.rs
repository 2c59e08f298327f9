//! Priority for a large transaction that other writers keep forcing to restart.

use std::collections::HashSet;

use tacit_kv::records::{Effects, Key, Span, is_element};

use super::SessionId;

/// The restarts after which a transaction gets it. One comes with any round of writes.
pub const AFTER_RESTARTS: u32 = 2;
/// The most ranges that are guarded, since every write is checked against each.
const MAX_SPANS: usize = 16;

/// What nobody else may write until one transaction has ended. A collection's key guards its elements.
pub struct Priority {
    pub session: SessionId,
    keys: HashSet<Key>,
    spans: Vec<Span>,
}

impl Priority {
    pub fn new(session: SessionId, effects: &Effects) -> Self {
        let keys = effects.looked_at().filter(|key| !is_element(key)).cloned().collect();
        let spans = effects.spans.iter().filter(|span| !is_element(&span.start)).take(MAX_SPANS);
        Self { session, keys, spans: spans.cloned().collect() }
    }

    /// Whether a transaction with this dry run must wait.
    pub fn blocks(&self, effects: &Effects) -> bool {
        effects.touches.iter().any(|(key, touch)| {
            touch.is_writer()
                && (self.keys.contains(key) || self.spans.iter().any(|span| span.contains(key)))
        })
    }
}
