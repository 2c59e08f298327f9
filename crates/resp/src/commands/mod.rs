//! The commands. To add one, write its handler and give it a row in `table`.

mod client;
pub(crate) mod connection;
mod counters;
mod counts;
mod expiry;
mod hashes;
mod info;
mod introspection;
mod keys;
mod lists;
#[cfg(test)]
mod manual;
mod range;
mod scan;
pub(crate) mod scripts;
mod sets;
mod sorted_sets;
mod strings;
mod table;

use std::sync::LazyLock;

use bytes::Bytes;
use foldhash::HashMap;
use tacit_db::Txn;

use crate::access::Caller;
use crate::clients::Client;
use crate::number::parse_integer;
use crate::parser::Request;
use crate::plan::{Plan, Step};
use crate::relay::Verb;
use crate::reply::{EXCERPT_BYTES, Failure, Outcome, excerpt};
use crate::shared::Shared;

/// The version of Redis whose behaviour the commands follow.
const REDIS_VERSION: &str = "7.0.15";

/// What a data command works with.
pub(crate) struct Context<'a, 'txn> {
    pub txn: &'a mut Txn<'txn>,
    /// The command's name in lower case, for errors.
    pub name: &'static str,
    pub server: &'a Shared,
    pub caller: &'a Caller,
    /// Random, and the same in each run of one request.
    pub seed: u64,
}

pub(crate) type DataHandler = fn(&mut Context, &[Bytes]) -> Outcome;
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
    Control(fn(&mut Plan, Request) -> Outcome<Step>),
    /// Only through its subcommands.
    Container,
}

/// One row of the table.
pub(crate) struct Spec {
    /// In lower case. A subcommand is `parent|child`.
    pub name: &'static str,
    /// The number of words, counting the name; `-n` means at least `n`.
    arity: i8,
    /// Redis's flags, separated by spaces.
    flags: &'static str,
    pub keys: Keys,
    pub handler: Handler,
    /// What it does on a cluster, if that has it.
    pub verb: Option<Verb>,
    summary: &'static str,
    /// How it differs from Redis, if it does.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test writes the manual from it"))]
    difference: &'static str,
}

impl Spec {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(' ').any(|own| own == flag)
    }

    /// Whether it is one of the commonest commands, which are not worth timing.
    pub fn is_brief(&self) -> bool {
        matches!(self.name, "get" | "set" | "del" | "incr")
    }

    pub fn accepts(&self, words: usize) -> bool {
        let arity = usize::from(self.arity.unsigned_abs());
        words == arity || (self.arity < 0 && words > arity)
    }
}

/// Which words of a request are keys.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// Zero if there are none.
    first: u8,
    /// Negative to count from the end.
    last: i8,
    step: u8,
    /// The word that says how many more keys follow it, or zero.
    count_at: u8,
}

impl Keys {
    /// Whether the command has a place for keys.
    pub fn exist(self) -> bool {
        self.first > 0 || self.count_at > 0
    }

    pub fn of(self, request: &[Bytes]) -> impl Iterator<Item = &Bytes> {
        let distance = usize::from(self.last.unsigned_abs());
        let end = match self.last {
            0 => 0,
            1.. => distance + 1,
            ..0 => (request.len() + 1).saturating_sub(distance),
        };
        let words = request.get(self.first.into()..end).unwrap_or_default();
        words.iter().step_by(self.step.max(1).into()).chain(self.counted(request).unwrap_or(&[]))
    }

    fn counted(self, request: &[Bytes]) -> Option<&[Bytes]> {
        let (count, rest) = request.get(self.count_at.into()..)?.split_first()?;
        let count = (self.count_at > 0).then(|| parse_integer(count))??;
        rest.get(..usize::try_from(count).ok()?)
    }
}

/// A row with what the table implies about it.
struct Entry {
    spec: &'static Spec,
    group: &'static str,
    subcommands: Vec<&'static Spec>,
    blocks: bool,
}

/// A row, with the flag that every request needs and must not search for.
pub(crate) struct Command {
    pub spec: &'static Spec,
    pub blocks: bool,
}

/// Every row, with its group, in the table's order.
fn rows() -> impl Iterator<Item = (&'static str, &'static Spec)> {
    table::GROUPS.iter().flat_map(|&(group, specs)| specs.iter().map(move |spec| (group, spec)))
}

static INDEX: LazyLock<HashMap<&[u8], Entry>> = LazyLock::new(|| {
    let entry = |(group, spec): (&'static str, &'static Spec)| {
        let is_child = |row: &&Spec| row.name.split_once('|').is_some_and(|n| n.0 == spec.name);
        let subcommands = rows().map(|(_, row)| row).filter(is_child).collect();
        (
            spec.name.as_bytes(),
            Entry { spec, group, subcommands, blocks: spec.has_flag("blocking") },
        )
    };
    rows().map(entry).collect()
});

/// The entry for a command or a `parent|child`, in any letter case.
fn find(name: &[u8]) -> Option<&'static Entry> {
    let mut buffer = [0; 32];
    let lower = buffer.get_mut(..name.len())?;
    lower.copy_from_slice(name);
    lower.make_ascii_lowercase();
    INDEX.get(&*lower)
}

/// The row that a request, which is not empty, calls.
pub(crate) fn resolve(request: &[Bytes]) -> Outcome<&'static Spec> {
    look_up(request).map(|command| command.spec)
}

pub(crate) fn look_up(request: &[Bytes]) -> Outcome<Command> {
    let entry = find(&request[0]).filter(|_| !request[0].contains(&b'|'));
    let &Entry { spec, ref subcommands, blocks, .. } = entry.ok_or_else(|| unknown(request))?;
    let Some(child) = request.get(1).filter(|_| !subcommands.is_empty()) else {
        return Ok(Command { spec, blocks });
    };
    let found = subcommands.iter().find(|row| is(child, &row.name[spec.name.len() + 1..]));
    found.map(|&spec| Command { spec, blocks }).ok_or_else(|| {
        let advice = format!("'. Try {} HELP.", spec.name.to_uppercase());
        Failure::quoting("ERR unknown subcommand '", child, &advice)
    })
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

/// Whether `argument` is `word`, in any letter case.
pub(crate) fn is(argument: &[u8], word: &str) -> bool {
    argument.eq_ignore_ascii_case(word.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_under_its_own_name() {
        for (_, spec) in rows() {
            let words = spec.name.split('|').map(|word| Bytes::from(word.to_uppercase()));
            let found = resolve(&words.collect::<Vec<_>>());
            assert!(found.is_ok_and(|found| std::ptr::eq(found, spec)), "{}", spec.name);
        }
    }
}
