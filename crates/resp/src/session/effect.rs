//! What a request may do, as far as that can be told without running it.

use bytes::Bytes;

use super::dispatch::{Control, Handler};
use super::table::INDEX;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Effect {
    /// Nothing that it would be wrong to repeat.
    None,
    /// It is part of the connection's open transaction.
    Step,
    Writes,
    /// It may wait for as long as its client has asked, and then write.
    Blocks,
}

impl Effect {
    /// The effect of a request, which is not empty, inside MULTI or BEGIN or outside both.
    pub fn of(request: &[Bytes], in_transaction: bool) -> Effect {
        let Ok(entry) = INDEX.resolve(request) else { return Effect::None };
        match entry.command.handler {
            Handler::Control(Control::Exec | Control::Commit | Control::TxnCommit) => {
                Effect::Writes
            }
            Handler::Data(_) if in_transaction => Effect::Step,
            Handler::Data(_)
                if entry.command.wait.is_some_and(|wait| {
                    entry.command.spec.accepts(request.len()) && wait(request).is_some()
                }) =>
            {
                Effect::Blocks
            }
            Handler::Data(_) if !entry.command.spec.only_reads() => Effect::Writes,
            _ => Effect::None,
        }
    }

    pub fn may_write(self) -> bool {
        matches!(self, Effect::Writes | Effect::Blocks)
    }
}
