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
    row("watch",   -2, ALL,  Control(Plan::watch),   "noscript loading stale fast allow_busy", "Makes the next EXEC fail if a key changes")
        .differs("It is refused between BEGIN and COMMIT. After a WATCH that failed in another way, EXEC answers null."),
    row("unwatch",  1, NONE, Control(Plan::unwatch), "noscript loading stale fast allow_busy", "Stops watching keys"),
    row("begin",    1, NONE, Control(Plan::begin),   "noscript fast no_multi", "Opens an interactive transaction")
        .differs("Tacit's own. Commands then give real replies, which are provisional until COMMIT. A conflict is an error that starts with `ABORTED`."),
    row("commit",   1, NONE, Control(Plan::commit),  "noscript no_multi", "Makes the interactive transaction durable")
        .differs("Tacit's own. It ends the transaction, whatever it answers."),
    row("rollback", 1, NONE, Control(Plan::rollback), "noscript fast no_multi", "Discards the interactive transaction")
        .differs("Tacit's own. It is also accepted straight after a COMMIT that failed."),
];
