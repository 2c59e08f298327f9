//! Random commands of every type, and what they and their replies mean to the checker.
//!
//! A string is a register, or a list if it is only appended to. A member of a hash, set or sorted
//! set is a register named `key/member`, so reading the whole collection is a scan.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha8Rng;
use tacit_harness::Value;
use tacit_harness::checker::Op;

use super::{Command, command};

const ROWS: [&str; 5] = ["a", "b", "c", "d", "e"];
const MEMBERS: [&str; 3] = ["a", "b", "c"];

/// What a reply shows.
enum Shows {
    Nothing,
    /// The value that a register had.
    Register(String),
    /// Rows of a range, from the first of these keys towards the second, up to a limit.
    Rows(String, String, usize),
    /// A collection's members, each followed by its value.
    Pairs(String),
    /// A set whose members are their own values.
    Set(String),
    List(String),
}

/// One command.
pub struct Step {
    pub command: Command,
    shows: Shows,
    writes: Vec<Op>,
}

impl Step {
    fn reading(words: String, shows: Shows) -> Self {
        Self { command: command(&words), shows, writes: Vec::new() }
    }

    fn writing(words: String, writes: impl IntoIterator<Item = Op>) -> Self {
        Self { command: command(&words), shows: Shows::Nothing, writes: Vec::from_iter(writes) }
    }

    /// A command on the keys of one group. Only this step may write `id`.
    pub fn random(group: u64, id: u64, random: &mut ChaCha8Rng) -> Self {
        let mut name = |names: &[&'static str]| *names.choose(random).expect("a name");
        let [row, other] = [(); 2].map(|()| format!("{group}:row:{}", name(&ROWS)));
        let member = name(&MEMBERS);
        let [log, list, hash, set, zset] =
            ["log", "list", "hash", "set", "zset"].map(|key| format!("{group}:{key}"));
        // Some values span blocks.
        let value =
            format!("{id},{}", ".".repeat(if random.random_ratio(1, 12) { 600 } else { 0 }));
        let inside = |key: &str| format!("{key}/{member}");
        let write = |key: &str| [Op::Write(key.to_owned(), Some(id))];
        let delete = |key: &str| [Op::Write(key.to_owned(), None)];
        let and_read = |step: Self| Self { shows: Shows::Register(row.clone()), ..step };
        match random.random_range(0..32) {
            0..3 => Self::reading(format!("GET {row}"), Shows::Register(row.clone())),
            3..5 => Self::writing(format!("SET {row} {value}"), write(&row)),
            5 => and_read(Self::writing(format!("SET {row} {value} GET"), write(&row))),
            6 => Self::writing(format!("DEL {row}"), delete(&row)),
            7 => and_read(Self::writing(format!("GETDEL {row}"), delete(&row))),
            8..12 => Self::range(row.clone(), other, random.random_range(1..=ROWS.len())),
            12..14 => Self::writing(format!("APPEND {log} {value}"), [Op::Append(log, id)]),
            14..16 => Self::reading(format!("GET {log}"), Shows::List(log)),
            16..18 => Self::writing(format!("RPUSH {list} {value}"), [Op::Append(list, id)]),
            18..20 => Self::reading(format!("LRANGE {list} 0 -1"), Shows::List(list)),
            20 => Self::writing(format!("HSET {hash} {member} {value}"), write(&inside(&hash))),
            21 => Self::writing(format!("HDEL {hash} {member}"), delete(&inside(&hash))),
            22 => Self::reading(format!("HGET {hash} {member}"), Shows::Register(inside(&hash))),
            23 => Self::reading(format!("HGETALL {hash}"), Shows::Pairs(hash)),
            24 => Self::writing(format!("ZADD {zset} {id} {member}"), write(&inside(&zset))),
            25 => Self::writing(format!("ZREM {zset} {member}"), delete(&inside(&zset))),
            26 => Self::reading(format!("ZSCORE {zset} {member}"), Shows::Register(inside(&zset))),
            27 => Self::reading(format!("ZRANGE {zset} 0 -1 WITHSCORES"), Shows::Pairs(zset)),
            28 => Self::writing(format!("SADD {set} {id}"), write(&format!("{set}/{id}"))),
            29 => Self::reading(format!("SMEMBERS {set}"), Shows::Set(set)),
            30 => Self::writing(
                format!("HSET {hash} a {value} b {value} c {value}"),
                MEMBERS.map(|member| Op::Write(format!("{hash}/{member}"), Some(id))),
            ),
            _ => {
                let key = if random.random() { hash } else { zset };
                let members = MEMBERS.map(|member| Op::Write(format!("{key}/{member}"), None));
                Self::writing(format!("DEL {key}"), members)
            }
        }
    }

    fn range(from: String, to: String, limit: usize) -> Self {
        let bounds = if from <= to { format!("{from} {to}") } else { format!("{to} {from} REV") };
        Self::reading(format!("RANGE {bounds} LIMIT {limit}"), Shows::Rows(from, to, limit))
    }

    /// Reads all the keys of a group.
    pub fn audit(group: u64) -> Vec<Self> {
        let key = |name| format!("{group}:{name}");
        vec![
            Self::range(key("row:a"), key("row:z"), ROWS.len() + 1),
            Self::reading(format!("GET {group}:log"), Shows::List(key("log"))),
            Self::reading(format!("LRANGE {group}:list 0 -1"), Shows::List(key("list"))),
            Self::reading(format!("HGETALL {group}:hash"), Shows::Pairs(key("hash"))),
            Self::reading(format!("SMEMBERS {group}:set"), Shows::Set(key("set"))),
            Self::reading(
                format!("ZRANGE {group}:zset 0 -1 WITHSCORES"),
                Shows::Pairs(key("zset")),
            ),
        ]
    }

    /// The one key that the step reads, if it does nothing else.
    pub fn only_reads(&self) -> Option<&str> {
        (self.writes.is_empty() && !matches!(self.shows, Shows::Rows(..)))
            .then(|| &*self.command[1])
    }

    /// What the step did. Without a reply, only its writes are known.
    pub fn ops(&self, reply: Option<&Value>) -> impl Iterator<Item = Op> {
        let read = reply.and_then(|reply| self.shows.read(reply));
        read.into_iter().chain(self.writes.clone())
    }
}

impl Shows {
    fn read(&self, reply: &Value) -> Option<Op> {
        let collection =
            |key, found| Op::Scan { min: format!("{key}/"), max: format!("{key}/~"), found };
        Some(match self {
            Self::Nothing => {
                assert!(matches!(reply, Value::Text(_)), "a write was answered {reply:?}");
                return None;
            }
            Self::Register(key) => {
                Op::Read(key.clone(), (*reply != Value::Null).then(|| id(reply)))
            }
            Self::List(key) => Op::List(key.clone(), ids(reply)),
            Self::Pairs(key) => collection(key, pairs(&format!("{key}/"), reply)),
            Self::Set(key) => collection(
                key,
                ids(reply).into_iter().map(|id| (format!("{key}/{id}"), id)).collect(),
            ),
            Self::Rows(from, to, limit) => {
                let found = pairs("", reply);
                assert!(
                    found.len() <= *limit && found.is_sorted_by(|a, b| (a < b) == (from <= to))
                );
                // A full page says nothing of the keys beyond its last.
                let to = found
                    .get(limit - 1)
                    .map_or(to, |(key, _)| key.clamp(from.min(to), from.max(to)));
                Op::Scan { min: from.min(to).clone(), max: from.max(to).clone(), found }
            }
        })
    }
}

/// The ids in a value, in values joined by APPEND, or in an array of them.
fn ids(reply: &Value) -> Vec<u64> {
    match reply {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(id).collect(),
        _ => {
            let parts = reply.text().split([',', '.']).filter(|part| !part.is_empty());
            parts.map(|part| part.parse().expect("an id")).collect()
        }
    }
}

fn id(reply: &Value) -> u64 {
    let [id] = ids(reply)[..] else { panic!("not one value: {reply:?}") };
    id
}

fn pairs(prefix: &str, reply: &Value) -> Vec<(String, u64)> {
    reply
        .items()
        .chunks(2)
        .map(|pair| (format!("{prefix}{}", pair[0].text()), id(&pair[1])))
        .collect()
}
