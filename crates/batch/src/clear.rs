//! Rows in the clear, for gateways and the owner's machine. This code branches on secrets.

use aws_lc_rs::digest::{SHA256, digest};
use tacit_oblivious::{LANE_BYTES, Lane, Rows};

use crate::intake::{MAY_READ, MAY_WRITE};
use crate::{Head, Shape, Table};

/// What stands for a key, or for a client's name: the first half of its SHA-256.
pub fn tag(text: &[u8]) -> [u64; 2] {
    let hash = digest(&SHA256, text);
    let words = hash.as_ref().as_chunks().0;
    [0, 1].map(|at| u64::from_le_bytes(words[at]))
}

/// What a frame asks for its key.
#[derive(Clone, Copy)]
pub enum Action<'a> {
    /// The value, if there is one.
    Get,
    /// To store this value.
    Set(&'a [u8]),
    /// To delete the record.
    Delete,
    /// To replace a client's grant. With neither right, the grant is deleted.
    Grant {
        /// The client's name.
        client: &'a [u8],
        /// Whether it may read the key.
        read: bool,
        /// Whether it may set and delete the key.
        write: bool,
    },
}

/// Adds a frame of `width` lanes to `out`. A value must fit.
pub fn write_frame(out: &mut Vec<u8>, width: usize, key: &[u8], action: Action<'_>) {
    let grant;
    let (control, value) = match action {
        Action::Get => (0, &[][..]),
        Action::Set(value) => (Head::SET, value),
        Action::Delete => (Head::DELETE, &[][..]),
        Action::Grant { client, read, write } => {
            let [high, low] = tag(client);
            let may = (u64::from(read) * MAY_READ) | (u64::from(write) * MAY_WRITE);
            grant = [Lane([high, low, may, 0])];
            (Head::GRANT | if may == 0 { Head::DELETE } else { Head::SET }, Lane::bytes(&grant))
        }
    };
    let end = out.len() + width * LANE_BYTES;
    out.extend(Lane::bytes(&[Head { id: tag(key), len: value.len() as u64, control }.lane()]));
    out.extend(value);
    assert!(out.len() <= end, "a value fits its frame");
    out.resize(end, 0);
}

/// What a frame was told.
#[derive(Clone, Copy, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub enum Response<V> {
    /// The record existed. For a read, this is its value.
    Found(V),
    /// There was no record, or the frame stored one.
    Done,
    /// There is no room for another record, or for all that its command would add.
    Full,
    /// The client has no right to this, or to some other part of its command.
    Denied,
}

impl<V> Response<V> {
    /// The same, with the value in another form.
    pub fn map<W>(self, convert: impl FnOnce(V) -> W) -> Response<W> {
        match self {
            Self::Found(value) => Response::Found(convert(value)),
            Self::Done => Response::Done,
            Self::Full => Response::Full,
            Self::Denied => Response::Denied,
        }
    }
}

pub(crate) fn read_head(row: &[u8]) -> Head {
    let words = row.as_chunks().0;
    Head::of(&[Lane([0, 1, 2, 3].map(|at| u64::from_le_bytes(words[at])))])
}

/// Reads one reply.
pub fn read_reply(row: &[u8]) -> Response<&[u8]> {
    let (Head { len, control, .. }, value) = (read_head(row), &row[LANE_BYTES..]);
    match control {
        // Another client chose the length.
        Head::FOUND => Response::Found(&value[..len.min(value.len() as u64) as usize]),
        Head::FULL => Response::Full,
        Head::DENIED => Response::Denied,
        _ if control & Head::DEFERRED != 0 => Response::Full,
        _ => Response::Done,
    }
}

/// The records in a bin, in order of id.
pub fn records(bin: &Rows) -> impl Iterator<Item = &[Lane]> {
    bin.iter().take_while(|row| Head::of(row).id != Head::NONE.id)
}

/// Builds the table of one shard from records.
pub struct Builder {
    shape: Shape,
    shard: usize,
    bins: Vec<Rows>,
    records: usize,
}

impl Builder {
    /// An empty shard.
    pub fn new(shape: Shape, shard: usize) -> Self {
        let bins = (0..shape.bins).map(|_| Rows::with_room(shape.width, shape.bin_rows)).collect();
        Self { shape, shard, bins, records: 0 }
    }

    /// Whether the record is this shard's.
    pub fn owns(&self, record: &[Lane]) -> bool {
        Head::of(record).part(self.shape.shards) == self.shard as u64
    }

    /// Adds one of this shard's records, whose id is above all before it.
    pub fn add(&mut self, record: &[Lane]) {
        let Shape { shards, bins, .. } = self.shape;
        self.bins[Head::of(record).part(shards * bins) as usize % bins].extend(record);
        self.records += 1;
    }

    /// The table, unless the records do not fit.
    pub fn finish(mut self) -> Option<Table> {
        for bin in &mut self.bins {
            bin.resize(bin.len().max(self.shape.bin_rows), Head::NONE.lane());
        }
        Table::from_bins(self.shape, self.shard, self.bins)
            .filter(|_| self.records <= self.shape.capacity)
    }
}
