//! The small values that scripts have read or written lately.
//!
//! A script's later calls depend on what its earlier ones read, so a dry run that must guess those values
//! plans the wrong work. With these it need not guess. They save no access: a dry run still plans to
//! fetch each value that it reads.

use bytes::Bytes;
use tacit_oram::EpochBlocks;

use super::{Effects, Extent, Key, Records, Txn, Write};

/// The memory for them, and the longest that is kept.
const MAX_BYTES: usize = 4 << 20;
const MAX_VALUE_BYTES: usize = 16 << 10;

impl Txn<'_> {
    /// Lets this run see them, and adds its own values to them if it commits.
    #[doc(hidden)]
    pub fn use_recent_values(&mut self) {
        self.effects.uses_recent = true;
    }

    /// Whether it is a dry run that has seen any.
    #[doc(hidden)]
    pub fn has_foreseen(&self) -> bool {
        self.is_planning() && self.effects.touches.values().any(|touch| touch.is_recent)
    }
}

impl Effects {
    /// The keys whose values a script's dry run had to guess.
    pub fn guessed(&self) -> impl Iterator<Item = &Key> {
        let touches = self.uses_recent.then_some(&self.touches).into_iter().flatten();
        touches.filter(|(_, touch)| touch.read && touch.value.is_none()).map(|(key, _)| key)
    }
}

impl Records {
    /// Keeps those of these keys' values that have been fetched. A script that then cannot run, since one
    /// before it in its pipeline must run again, gets a step further in its next dry run.
    pub fn keep_fetched(&mut self, keys: impl Iterator<Item = Key>, blocks: &EpochBlocks) {
        for key in keys {
            self.keep_if_small(&key, |records, extent| records.read(extent, blocks));
        }
    }

    /// Keeps the values of a run that has been installed.
    pub(super) fn keep_recent(&mut self, effects: &Effects) {
        for (key, touch) in &effects.touches {
            let value = match &touch.write {
                Some(Write::Value { value, .. }) => Some(value),
                Some(_) => None,
                None => touch.value.as_ref(),
            };
            if let Some(value) = value {
                self.keep_if_small(key, |_, _| Some(Bytes::copy_from_slice(value)));
            }
        }
    }

    /// Keeps a key's stored value, if that is small and `value` gives it.
    fn keep_if_small(&mut self, key: &[u8], value: impl FnOnce(&Self, Extent) -> Option<Bytes>) {
        if let Some(entry) = self.directory.get(key)
            && (1..=MAX_VALUE_BYTES).contains(&(entry.extent.len as usize))
            && let Some(value) = value(&*self, entry.extent)
        {
            self.space.recent.insert(entry.extent, value, false);
            self.space.recent.trim(MAX_BYTES);
        }
    }
}
