//! What is known of a command without running it. `session::table` pairs each spec with a handler.

use bytes::Bytes;

use crate::protocol::parse_integer;

/// The description of one command.
pub(crate) struct Spec {
    /// In lower case. A subcommand is `parent|child`.
    pub name: &'static str,
    /// The number of words, counting the name; `-n` means at least `n`.
    pub arity: i8,
    /// Redis's flags, separated by spaces.
    pub flags: &'static str,
    pub keys: Keys,
    /// Whether it runs in a transaction, and not on the connection.
    pub is_data: bool,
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

    pub fn accepts(&self, words: usize) -> bool {
        let arity = usize::from(self.arity.unsigned_abs());
        words == arity || (self.arity < 0 && words > arity)
    }
}

/// Which words of a request are keys.
#[derive(Clone, Copy)]
pub(crate) struct Keys {
    /// Zero if there are none.
    pub first: u8,
    /// Negative to count from the end.
    pub last: i8,
    pub step: u8,
    /// The word that says how many more keys follow it, or zero.
    pub count_at: u8,
}

pub const NONE: Keys = Keys { first: 0, last: 0, step: 0, count_at: 0 };
pub const ONE: Keys = Keys { first: 1, last: 1, step: 1, count_at: 0 };
pub const TWO: Keys = Keys { last: 2, ..ONE };
pub const ALL: Keys = Keys { last: -1, ..ONE };
pub const PAIRS: Keys = Keys { step: 2, ..ALL };
/// Every argument but the last.
pub const ALL_BUT_LAST: Keys = Keys { last: -2, ..ONE };
/// A count, and then that many keys.
pub const COUNTED: Keys = Keys { count_at: 1, ..NONE };
/// The same after one other argument, or after a key.
pub const THEN_COUNTED: Keys = Keys { count_at: 2, ..NONE };
pub const ONE_THEN_COUNTED: Keys = Keys { count_at: 2, ..ONE };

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
