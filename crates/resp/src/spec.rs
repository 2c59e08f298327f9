//! What is known of a command without running it. `session::table` pairs each spec with a handler.

use bytes::Bytes;

use tacit_db::{Error, MAX_KEY_BYTES};

use crate::protocol::{Failure, Outcome, parse_integer};

/// The description of one command.
pub(crate) struct Spec {
    /// In lower case. A subcommand is `parent|child`.
    pub name: &'static str,
    /// The number of words, counting the name; `-n` means at least `n`.
    pub arity: i8,
    /// Redis's flags, separated by spaces.
    pub flags: &'static str,
    pub keys: Keys,
    /// Which of its words are channels, or patterns of them.
    pub channels: Keys,
    /// Whether it runs in a transaction, and not on the connection.
    pub is_data: bool,
    /// Whether it is refused inside MULTI and BEGIN.
    pub is_alone: bool,
    /// What it does on a cluster, if that has it.
    pub cluster_op: Option<ClusterOp>,
    pub summary: &'static str,
    /// How it differs from Redis, if it does.
    #[cfg_attr(not(test), expect(dead_code, reason = "a test writes the manual from it"))]
    pub difference: &'static str,
}

impl Spec {
    pub fn has_flag(&self, flag: &str) -> bool {
        self.flags.split(' ').any(|own| own == flag)
    }

    /// Whether it is one of the commonest commands, which are not worth timing.
    pub fn is_brief(&self) -> bool {
        matches!(self.name, "get" | "set" | "del" | "incr")
    }

    pub fn runs_script(&self) -> bool {
        self.name.starts_with("eval") || self.name.starts_with("fcall")
    }

    /// Whether a data command is safe to repeat.
    pub fn only_reads(&self) -> bool {
        self.has_flag("readonly") || self.name.starts_with("function|") && !self.has_flag("write")
    }

    /// Whether it writes or publishes, so that it is not for those who may only read.
    pub fn changes_something(&self) -> bool {
        self.has_flag("write") || self.name.ends_with("publish")
    }

    /// Refuses a key or a channel that is too long.
    pub fn check_lengths(&self, request: &[Bytes]) -> Outcome<()> {
        let is_long = |name: &Bytes| name.len() > MAX_KEY_BYTES;
        if self.keys.of(request).any(is_long) {
            Err(Error::KeyTooLong.into())
        } else if self.channels.exist() && self.channels.of(request).any(is_long) {
            Err(Failure::new("ERR the channel is longer than the limit of 4 KiB"))
        } else {
            Ok(())
        }
    }

    pub fn accepts(&self, words: usize) -> bool {
        let arity = usize::from(self.arity.unsigned_abs());
        words == arity || (self.arity < 0 && words > arity)
    }
}

/// A request, with its command and its database.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub spec: &'static Spec,
    pub words: &'a [Bytes],
    pub database: u8,
}

impl Asked<'_> {
    /// The database that MOVE or COPY writes to, if that is another.
    pub fn destination(&self) -> Option<u8> {
        let word = match (self.spec.name, self.words) {
            ("move", [_, _, word]) => word,
            ("copy", [_, _, _, options @ ..]) => {
                &options.windows(2).rfind(|pair| pair[0].eq_ignore_ascii_case(b"db"))?[1]
            }
            _ => return None,
        };
        let number: u8 = str::from_utf8(word).ok()?.parse().ok()?;
        (number != self.database).then_some(number)
    }
}

/// Finds the keys that have no fixed place, in a request of any length but zero.
pub(crate) type KeyFinder = fn(&[Bytes]) -> Option<&[Bytes]>;

/// Which words of a request are keys.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// Zero if there are none.
    pub first: u8,
    /// Negative to count from the end.
    pub last: i8,
    pub step: u8,
    pub more: Option<KeyFinder>,
}

pub const NONE: Keys = Keys { first: 0, last: 0, step: 0, more: None };
pub const ONE: Keys = Keys { first: 1, last: 1, step: 1, more: None };
pub const TWO: Keys = Keys { last: 2, ..ONE };
/// The word after a subcommand or an operation, or all the words after that.
pub const SECOND: Keys = Keys { first: 2, last: 2, ..ONE };
pub const FROM_SECOND: Keys = Keys { last: -1, ..SECOND };
pub const ALL: Keys = Keys { last: -1, ..ONE };
pub const PAIRS: Keys = Keys { step: 2, ..ALL };
/// Every argument but the last.
pub const ALL_BUT_LAST: Keys = Keys { last: -2, ..ONE };
/// A count, and then that many keys.
pub const COUNTED: Keys = NONE.and(|request| counted(request, 1));
/// The same after one other argument, or after a key.
pub const THEN_COUNTED: Keys = NONE.and(|request| counted(request, 2));
pub const ONE_THEN_COUNTED: Keys = ONE.and(|request| counted(request, 2));

/// The keys after the word that says how many they are.
fn counted(request: &[Bytes], at: usize) -> Option<&[Bytes]> {
    let (count, rest) = request.get(at..)?.split_first()?;
    rest.get(..usize::try_from(parse_integer(count)?).ok()?)
}

impl Keys {
    pub const fn and(self, more: KeyFinder) -> Keys {
        Keys { more: Some(more), ..self }
    }

    /// Whether the command has a place for keys.
    pub fn exist(self) -> bool {
        self.first > 0 || self.more.is_some()
    }

    pub fn of(self, request: &[Bytes]) -> impl Iterator<Item = &Bytes> {
        let distance = usize::from(self.last.unsigned_abs());
        let end = match self.last {
            0 => 0,
            1.. => distance + 1,
            ..0 => (request.len() + 1).saturating_sub(distance),
        };
        let words = request.get(self.first.into()..end).unwrap_or_default();
        let more = self.more.and_then(|find| find(request)).unwrap_or_default();
        words.iter().step_by(self.step.max(1).into()).chain(more)
    }
}

/// What a command does to each of its keys, on a cluster.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ClusterOp {
    Get,
    GetMany,
    Exists,
    Set,
    SetMany,
    Delete,
    Grant,
}
