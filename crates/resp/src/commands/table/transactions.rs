//! The rows of the group `transactions`.

use super::{ALL, NONE, row};
use crate::commands::Handler::Control;
use crate::commands::Spec;
use crate::plan::Plan;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("multi",    1, NONE, Control(Plan::multi),   "noscript loading stale fast allow_busy", "Starts queuing commands"),
    row("exec",     1, NONE, Control(Plan::exec),    "noscript loading stale skip_slowlog", "Runs the queued commands as one transaction"),
    row("discard",  1, NONE, Control(Plan::discard), "noscript loading stale fast allow_busy", "Drops the queued commands"),
    row("watch",   -2, ALL,  Control(Plan::watch),   "noscript loading stale fast allow_busy", "Makes the next EXEC fail if a key changes"),
    row("unwatch",  1, NONE, Control(Plan::unwatch), "noscript loading stale fast allow_busy", "Stops watching keys"),
];
