//! Who a client is, and what it may do.

use bytes::Bytes;

use crate::commands::Spec;
use crate::reply::Outcome;

/// On whose behalf a command runs.
#[derive(Clone, Default)]
pub(crate) struct Caller {}

impl Caller {
    /// Checks a command that a script calls against the user's rights.
    pub fn admit(&self, _spec: &Spec, _request: &[Bytes]) -> Outcome<()> {
        Ok(())
    }

    /// Whether a listing may show `key`. Call it only for keys that the reply would hold.
    pub fn may_list(&self, _key: &[u8]) -> bool {
        true
    }
}
