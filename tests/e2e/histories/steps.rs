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
use Shows::{Keys, Length, List, Nothing, Pairs, Presence, Register, Rows, Set};

const ROWS: [&str; 5] = ["a", "b", "c", "d", "e"];
const MEMBERS: [&str; 3] = ["a", "b", "c"];

/// What a reply shows.
enum Shows {
    Nothing,
    /// The value that a register had.
    Register(String),
    /// Whether a register was present: it was if the reply is this text.
    Presence(String, &'static str),
    /// Which rows were present, of those with this prefix.
    Keys(String),
    /// The length of a list, after the step's own append if it makes one.
    Length(String),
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

    fn writing(words: String, writes: &[Op]) -> Self {
        Self { command: command(&words), shows: Nothing, writes: writes.to_vec() }
    }

    fn showing(self, shows: Shows) -> Self {
        Self { shows, ..self }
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
        let (field, scored) = (format!("{hash}/{member}"), format!("{zset}/{member}"));
        let write = |key: &str| [Op::Write(key.to_owned(), Some(id))];
        let delete = |key: &str| [Op::Write(key.to_owned(), None)];
        let each = |key, value| MEMBERS.map(|member| Op::Write(format!("{key}/{member}"), value));
        let (reads, writes) = (Self::reading, Self::writing);
        match random.random_range(0..38) {
            0..3 => reads(format!("GET {row}"), Register(row)),
            3..5 => writes(format!("SET {row} {value}"), &write(&row)),
            5 => writes(format!("SET {row} {value} GET"), &write(&row)).showing(Register(row)),
            6 => writes(format!("DEL {row}"), &delete(&row)).showing(Presence(row, "1")),
            7 => writes(format!("GETDEL {row}"), &delete(&row)).showing(Register(row)),
            8..12 => Self::range(row, other, random.random_range(1..=ROWS.len())),
            12..14 => writes(format!("APPEND {log} {value}"), &[Op::Append(log, id)]),
            14..16 => reads(format!("GET {log}"), List(log)),
            16..18 => writes(format!("RPUSH {list} {value}"), &[Op::Append(list.clone(), id)])
                .showing(Length(list)),
            18..20 => reads(format!("LRANGE {list} 0 -1"), List(list)),
            20 => writes(format!("HSET {hash} {member} {value}"), &write(&field))
                .showing(Presence(field, "0")),
            21 => writes(format!("HDEL {hash} {member}"), &delete(&field))
                .showing(Presence(field, "1")),
            22 => reads(format!("HGET {hash} {member}"), Register(field)),
            23 => reads(format!("HGETALL {hash}"), Pairs(hash)),
            24 => writes(format!("ZADD {zset} {id} {member}"), &write(&scored))
                .showing(Presence(scored, "0")),
            25 => writes(format!("ZREM {zset} {member}"), &delete(&scored))
                .showing(Presence(scored, "1")),
            26 => reads(format!("ZSCORE {zset} {member}"), Register(scored)),
            27 => reads(format!("ZRANGE {zset} 0 -1 WITHSCORES"), Pairs(zset)),
            28 => writes(format!("SADD {set} {id}"), &write(&format!("{set}/{id}"))),
            29 => reads(format!("SMEMBERS {set}"), Set(set)),
            30 => {
                writes(format!("HSET {hash} a {value} b {value} c {value}"), &each(&hash, Some(id)))
            }
            31 => writes(format!("DEL {hash}"), &each(&hash, None)),
            32 => writes(format!("DEL {zset}"), &each(&zset, None)),
            // These ask for no value, so inside BEGIN they are answered without an epoch.
            33 => reads(format!("EXISTS {row}"), Presence(row, "1")),
            34 => reads(format!("KEYS {group}:row:*"), Keys(format!("{group}:row:"))),
            35 => reads(format!("LLEN {list}"), Length(list)),
            36 => reads(format!("HEXISTS {hash} {member}"), Presence(field, "1")),
            // The longest values are written and read over several epochs.
            _ => {
                let padding = ".".repeat(1 << random.random_range(8..17));
                writes(format!("SET {row} {value}{padding}"), &write(&row))
            }
        }
    }

    fn range(from: String, to: String, limit: usize) -> Self {
        let bounds = if from <= to { format!("{from} {to}") } else { format!("{to} {from} REV") };
        Self::reading(format!("RANGE {bounds} LIMIT {limit}"), Rows(from, to, limit))
    }

    /// Reads all the keys of a group.
    pub fn audit(group: u64) -> Vec<Self> {
        let key = |name| format!("{group}:{name}");
        vec![
            Self::range(key("row:a"), key("row:z"), ROWS.len() + 1),
            Self::reading(format!("GET {group}:log"), List(key("log"))),
            Self::reading(format!("LRANGE {group}:list 0 -1"), List(key("list"))),
            Self::reading(format!("HGETALL {group}:hash"), Pairs(key("hash"))),
            Self::reading(format!("SMEMBERS {group}:set"), Set(key("set"))),
            Self::reading(format!("ZRANGE {group}:zset 0 -1 WITHSCORES"), Pairs(key("zset"))),
        ]
    }

    /// The one key that the step reads, if it does nothing else.
    pub fn only_reads(&self) -> Option<&str> {
        (self.writes.is_empty() && !matches!(self.shows, Rows(..) | Keys(_)))
            .then(|| &*self.command[1])
    }

    /// What the step did. Without a reply, only its writes are known.
    pub fn ops(&self, reply: Option<&Value>) -> Vec<Op> {
        let reads = reply.map_or_else(Vec::new, |reply| self.shows.read(reply));
        let writes = self.writes.clone();
        if let Length(_) = self.shows { [writes, reads] } else { [reads, writes] }.concat()
    }
}

impl Shows {
    fn read(&self, reply: &Value) -> Vec<Op> {
        let collection =
            |key, found| Op::Scan { min: format!("{key}/"), max: format!("{key}/~"), found };
        let presence = |key, present| if present { Op::Exists(key) } else { Op::Read(key, None) };
        vec![match self {
            Nothing => {
                assert!(matches!(reply, Value::Text(_)), "a write was answered {reply:?}");
                return Vec::new();
            }
            Keys(prefix) => {
                let listed =
                    |key: String| presence(key.clone(), reply.items().contains(&Value::Text(key)));
                return ROWS.map(|row| listed(format!("{prefix}{row}"))).into();
            }
            Presence(key, text) => presence(key.clone(), reply.text() == *text),
            Length(key) => Op::Length(key.clone(), reply.text().parse().expect("a length")),
            Register(key) => Op::Read(key.clone(), (*reply != Value::Null).then(|| id(reply))),
            List(key) => Op::List(key.clone(), ids(reply)),
            Pairs(key) => collection(key, pairs(&format!("{key}/"), reply)),
            Set(key) => collection(
                key,
                ids(reply).into_iter().map(|id| (format!("{key}/{id}"), id)).collect(),
            ),
            Rows(from, to, limit) => {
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
        }]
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
