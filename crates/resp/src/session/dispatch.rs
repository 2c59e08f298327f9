//! Finds the command that a request names, in the rows that `table` lists.

use bytes::Bytes;
use foldhash::HashMap;

use super::client::Client;
use crate::commands::DataHandler;
use crate::commands::waiting::WaitFinder;
use crate::protocol::{EXCERPT_BYTES, Failure, Outcome, excerpt, is};
use crate::spec::Spec;

pub(crate) type LocalHandler = fn(&mut Client, &[Bytes]) -> Outcome;

/// How a command runs. A handler gets the whole request, name first, with its arity checked.
#[derive(Clone, Copy)]
pub(crate) enum Handler {
    /// In a transaction, with its keys already charged. It runs more than once, so it changes
    /// data only through the transaction.
    Data(DataHandler),
    /// On the connection, when its reply is due. It costs no access.
    Local(LocalHandler),
    /// As soon as it is parsed, even inside MULTI.
    Control(Control),
    /// Only through its subcommands.
    Container,
}

/// The commands that decide what becomes of the requests behind them.
#[derive(Clone, Copy)]
pub(crate) enum Control {
    Multi,
    Exec,
    Discard,
    Watch,
    Unwatch,
    Begin,
    Commit,
    Rollback,
    TxnBegin,
    TxnRun,
    TxnCommit,
    TxnRollback,
    Select,
    Reset,
    Quit,
}

/// One row of the table.
pub(crate) struct Command {
    pub spec: Spec,
    pub handler: Handler,
    /// `None` unless it may block.
    pub wait: Option<WaitFinder>,
}

/// A row with what the table implies about it.
pub(super) struct Entry {
    pub command: &'static Command,
    pub group: &'static str,
    /// Their places in `Index::entries`.
    subcommands: Vec<usize>,
}

pub(super) struct Index {
    /// In the table's order.
    pub entries: Vec<Entry>,
    by_name: HashMap<&'static [u8], usize>,
}

impl Index {
    pub fn new(groups: &[(&'static str, &'static [Command])]) -> Index {
        let rows =
            || groups.iter().flat_map(|&(group, rows)| rows.iter().map(move |it| (group, it)));
        let names = || rows().map(|(_, command)| command.spec.name).zip(0..);
        let entry = |(group, command): (&'static str, &'static Command)| {
            let is_child =
                |name: &str| name.split_once('|').is_some_and(|n| n.0 == command.spec.name);
            let subcommands =
                names().filter_map(|(name, at)| is_child(name).then_some(at)).collect();
            Entry { command, group, subcommands }
        };
        let by_name = names().map(|(name, at)| (name.as_bytes(), at)).collect();
        Index { entries: rows().map(entry).collect(), by_name }
    }

    /// The entry for a command or a `parent|child`, in any letter case.
    pub fn find(&self, name: &[u8]) -> Option<&Entry> {
        let mut buffer = [0; 32];
        let lower = buffer.get_mut(..name.len())?;
        lower.copy_from_slice(name);
        lower.make_ascii_lowercase();
        self.by_name.get(&*lower).map(|&at| &self.entries[at])
    }

    pub fn children<'a>(&'a self, parent: &'a Entry) -> impl Iterator<Item = &'a Entry> {
        parent.subcommands.iter().map(|&at| &self.entries[at])
    }

    /// The entry that a request, which is not empty, calls.
    pub fn resolve(&self, request: &[Bytes]) -> Outcome<&Entry> {
        let entry = self.find(&request[0]).filter(|_| !request[0].contains(&b'|'));
        let entry = entry.ok_or_else(|| unknown(request))?;
        let Some(word) = request.get(1).filter(|_| !entry.subcommands.is_empty()) else {
            return Ok(entry);
        };
        let parent = entry.command.spec.name;
        let is_named = |child: &&Entry| is(word, &child.command.spec.name[parent.len() + 1..]);
        self.children(entry).find(is_named).ok_or_else(|| {
            let advice = format!("'. Try {} HELP.", parent.to_uppercase());
            Failure::quoting("ERR unknown subcommand '", word, &advice)
        })
    }
}

fn unknown(request: &[Bytes]) -> Failure {
    let mut arguments = Vec::new();
    for argument in &request[1..] {
        let Some(room @ 1..) = EXCERPT_BYTES.checked_sub(arguments.len()) else { break };
        arguments.extend([b"'", excerpt(argument, room), b"' "].concat());
    }
    let name = excerpt(&request[0], EXCERPT_BYTES);
    let parts = [b"ERR unknown command '", name, b"', with args beginning with: ", &arguments];
    Failure::Command(parts.concat().into())
}
