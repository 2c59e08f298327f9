//! The lines of a trace. Nothing in them is secret from the store.

use serde::{Deserialize, Serialize};

use crate::{Ladder, Schedule, Shape};

/// The version of the trace's format.
pub const VERSION: u32 = 1;

/// One line of a trace.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Line {
    /// Microseconds on the server's steady clock.
    pub at: u64,
    /// What happened.
    pub event: Event,
}

/// Something that the store sees, or can work out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    /// A server begins to open the store, and writes this version of the trace.
    Open(u32),
    /// Its fence is in the log.
    Start(Box<Start>),
    /// From here on it keeps to a clock.
    Clock {
        /// Its pace.
        schedule: Schedule,
        /// The time from which its deadlines and windows count.
        started: u64,
    },
    /// From here on it sends bursts of these sizes.
    Bursts(Ladder),
    /// Its next record doubles the store, moves new buckets to other stores, or spaces the pieces anew.
    Reshape(Box<Shape>),
    /// It has decided on some requests.
    Cue(Cue),
    /// It sends one.
    Request(Request),
    /// The store has answered one that reads whole objects.
    Fetched,
    /// It has answered any other.
    Answer,
    /// The server has rejected an answer, or given up waiting for one, and will ask again.
    Failed,
    /// The store has listed a read lease, which delays deletions.
    Held,
}

/// The public state of a store when a server takes it over.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    /// Its sizes.
    pub shape: Shape,
    /// The number of this server's fence.
    pub fence: u64,
    /// How many fences the log has.
    pub fences: u64,
    /// The accesses in all intents.
    pub accesses: u64,
    /// The evictions in the log.
    pub evictions: u64,
    /// The count of accesses at which the next piece is due.
    pub piece_due: u64,
    /// The intent that no commit has answered.
    pub open: BatchSize,
    /// The names of the current buckets and pieces.
    pub objects: Vec<String>,
    /// Those that earlier servers left behind.
    pub orphans: Vec<String>,
    /// The sizes of the records before the fence that wait for a pack, on a store that has packs.
    pub unpacked: Option<Vec<u64>>,
    /// The name and the size of each pack that earlier servers left unwritten.
    #[serde(default)]
    pub packs: Vec<(String, u64)>,
}

/// The accesses of one intent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BatchSize {
    /// Those that read a path.
    pub reads: u32,
    /// Those that are only a slot in the commit.
    pub writes: u32,
}

impl BatchSize {
    /// The slots of its commit.
    pub(crate) fn slots(self) -> u64 {
        u64::from(self.reads) + u64::from(self.writes)
    }
}

/// The public counts of a record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Counts {
    /// Its intent.
    pub batch: BatchSize,
    /// The evictions that take effect with it.
    pub evictions: u32,
    /// Whether a piece does.
    pub piece: bool,
    /// If it is padded, its deadline and its rung.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tick: Option<(u64, u8)>,
}

/// A decision that requests follow from. On demand the cues are what the store is declared to
/// learn. At the other paces they follow from the sizes, and from the choices of rung.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cue {
    /// The next record is sealed.
    Record(Counts),
    /// It is durable, so its reads may leave.
    Durable,
    /// The next eviction may read its path.
    Evict,
    /// The next eviction may write its path.
    WriteBuckets,
    /// The next piece's contents are chosen.
    SealPiece,
    /// It may be written.
    WritePiece,
    /// The manifest, the packs and the deletions that are owed may go.
    Collect,
}

/// One request to the store.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Reads whole objects.
    Get(Vec<String>),
    /// Reads a batch of slots.
    Ranges(Vec<Ranges>),
    /// Creates an object of this size.
    Create(String, u64),
    /// Deletes objects.
    Delete(Vec<String>),
    /// Lists a folder.
    List(String),
    /// Appends the record with this number and size.
    Append(u64, u64),
    /// Reads the log from this record on.
    Records(u64),
    /// Deletes the records before this one.
    Trim(u64),
}

/// Equal-sized ranges of one object.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Ranges {
    /// Its name.
    pub name: String,
    /// The length of each.
    pub len: u64,
    /// Where each starts.
    pub offsets: Vec<u64>,
}

/// A name without its random salt, if it has one.
pub(crate) fn stem(name: &str) -> &str {
    let is_salted = name.starts_with("bucket/") || name.starts_with("piece/");
    let split = name.rsplit_once('-').filter(|(_, salt)| is_salted && salt.len() == 32);
    split.map_or(name, |(stem, _)| stem)
}

/// The hexadecimal numbers in a name of the form `folder/a-b-c`.
pub(crate) fn numbers<const N: usize>(name: &str, folder: &str) -> Option<[u64; N]> {
    let fields = name.strip_prefix(folder)?.strip_prefix('/')?.split('-');
    fields
        .map(|field| u64::from_str_radix(field, 16).ok())
        .collect::<Option<Vec<_>>>()?
        .try_into()
        .ok()
}

impl Request {
    /// The request without its salts.
    pub fn unsalted(&self) -> Self {
        let stems = |names: &[String]| names.iter().map(|name| stem(name).to_owned()).collect();
        match self {
            Self::Get(names) => Self::Get(stems(names)),
            Self::Delete(names) => Self::Delete(stems(names)),
            Self::Create(name, bytes) => Self::Create(stem(name).to_owned(), *bytes),
            other => other.clone(),
        }
    }
}

impl std::fmt::Display for Request {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Get(names) => write!(f, "a read of {}", shown(&names.join(", "))),
            Self::Ranges(_) => write!(f, "a batch of range reads"),
            Self::Create(name, bytes) => write!(f, "{bytes} bytes in {}", shown(name)),
            Self::Delete(names) => write!(f, "the deletion of {}", shown(&names.join(", "))),
            Self::List(folder) => write!(f, "a listing of {}", shown(folder)),
            Self::Append(number, bytes) => write!(f, "{bytes} bytes in record {number}"),
            Self::Records(from) => write!(f, "a read of the log from record {from}"),
            Self::Trim(end) => write!(f, "the deletion of the records before {end}"),
        }
    }
}

/// A name from a trace, short and with nothing that could steer a terminal.
pub(crate) fn shown(name: &str) -> String {
    name.escape_debug().take(200).collect()
}
