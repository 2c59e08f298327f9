//! The warning that a store may be showing an older state.

use std::time::{Duration, UNIX_EPOCH};

/// The last second that has a year of four digits, in milliseconds.
const LATEST_TIME: u64 = 253_402_300_799_000;

/// What a user is told if this machine cannot rule out a rollback.
pub fn rollback_warning(last_written: Option<u64>) -> String {
    let time = last_written.map(|time| UNIX_EPOCH + Duration::from_millis(time.min(LATEST_TIME)));
    let when = time.map_or(
        "It shows no time of a write: it is empty, or from an earlier release".into(),
        |time| {
            format!("What it shows was last written at {}", humantime::format_rfc3339_seconds(time))
        },
    );
    format!(
        "this machine cannot rule out a rollback: it may not know of the store's latest writes, and \
         no running server confirms that the store shows them. {when}. If you expect later writes, \
         stop, and compare with the machine that made them"
    )
}
