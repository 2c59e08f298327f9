//! The gRPC messages. Each one's size follows from public counts alone.
//!
//! `build.rs` names the services that carry them. None has a `Debug` that shows its contents.

use std::ops::Range;

use bytes::Bytes;
use tacit_log::encode;
use tacit_oblivious::Rows;

use crate::Config;
use crate::position::Position;

include!(concat!(env!("OUT_DIR"), "/tacit.cluster.v1.Balancer.rs"));
include!(concat!(env!("OUT_DIR"), "/tacit.cluster.v1.Shard.rs"));

/// More than an epoch's rows, and the positions of every shard.
pub const MAX_MESSAGE_BYTES: usize = 33 << 20;

/// From a gateway. The first of a session has number 0 and no frames.
#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
pub struct Bundle {
    /// What the balancer's first answer called this session.
    #[prost(fixed64, tag = 1)]
    pub session: u64,
    #[prost(fixed64, tag = 2)]
    pub sequence: u64,
    #[prost(bytes = "bytes", tag = 3)]
    pub frames: Bytes,
    /// In the first: the digest of the gateway's config.
    #[prost(bytes = "vec", tag = 4)]
    pub context: Vec<u8>,
    /// In the first: the last position that the gateway saw of each shard.
    #[prost(bytes = "vec", tag = 5)]
    pub positions: Vec<u8>,
}

/// From a balancer, for a session's oldest bundles.
#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
pub struct Answer {
    #[prost(fixed64, tag = 1)]
    pub session: u64,
    /// How many bundles it answers.
    #[prost(fixed32, tag = 2)]
    pub bundles: u32,
    /// One for each of their frames, unless they failed.
    #[prost(bytes = "bytes", tag = 3)]
    pub replies: Bytes,
    /// Each shard's position once the replies were durable.
    #[prost(bytes = "vec", tag = 4)]
    pub positions: Vec<u8>,
    #[prost(string, optional, tag = 5)]
    pub failure: Option<String>,
    /// Whether the bundles that failed may have taken effect.
    #[prost(bool, tag = 6)]
    pub in_doubt: bool,
    /// In the first: the rows of a shard, which set the narrowest width of a burst.
    #[prost(fixed64, tag = 7)]
    pub shard_rows: u64,
}

/// To a shard: asks where its log is.
#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
pub struct Hello {
    /// The digest of the caller's config.
    #[prost(bytes = "vec", tag = 1)]
    pub context: Vec<u8>,
    /// Positions that the log must have passed.
    #[prost(bytes = "vec", tag = 2)]
    pub positions: Vec<u8>,
    /// The nodes' key, if the caller has it.
    #[prost(bytes = "vec", tag = 3)]
    pub key: Vec<u8>,
    /// How many shards the caller's config has. Gateways need not agree on that.
    #[prost(fixed64, tag = 4)]
    pub shards: u64,
    /// A gateway's position of every shard, which may be from before a rebuild.
    #[prost(bytes = "vec", tag = 5)]
    pub former: Vec<u8>,
}

impl Hello {
    pub fn new(config: &Config, key: &[u8], positions: &[Position], former: &[Position]) -> Self {
        Self {
            context: config.context().into(),
            positions: encode(&positions),
            key: key.to_vec(),
            shards: config.shards.len() as u64,
            former: encode(&former),
        }
    }
}

#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
pub struct Greeting {
    #[prost(bytes = "vec", tag = 1)]
    pub position: Vec<u8>,
    /// The nodes' key, if the caller is a balancer.
    #[prost(bytes = "vec", tag = 2)]
    pub key: Vec<u8>,
    /// The rows that each batch passes over.
    #[prost(fixed64, tag = 3)]
    pub rows: u64,
    /// How many records are sure to fit in the cluster.
    #[prost(fixed64, tag = 4)]
    pub room: u64,
    /// How many this shard holds, if the caller is a balancer.
    #[prost(bytes = "vec", tag = 5)]
    pub records: Vec<u8>,
    /// The keys that make ids, if the caller is a balancer.
    #[prost(bytes = "vec", tag = 6)]
    pub routing: Vec<u8>,
}

/// From a balancer. It may be sent again, unchanged.
#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
pub struct Batch {
    /// Random, and new each time that the balancer starts.
    #[prost(fixed64, tag = 1)]
    pub incarnation: u64,
    #[prost(fixed64, tag = 2)]
    pub sequence: u64,
    /// The last position that the balancer saw of this shard.
    #[prost(bytes = "vec", tag = 3)]
    pub position: Vec<u8>,
    #[prost(bytes = "bytes", tag = 4)]
    pub requests: Bytes,
}

#[derive(Clone, prost::Message)]
#[prost(skip_debug)]
pub struct Responses {
    #[prost(bytes = "vec", tag = 1)]
    pub position: Vec<u8>,
    #[prost(bytes = "bytes", tag = 2)]
    pub responses: Bytes,
    /// How many records the shard now holds.
    #[prost(bytes = "vec", tag = 3)]
    pub records: Vec<u8>,
}

/// Some rows, as a message or a record carries them.
pub fn bytes_of(rows: &Rows, range: Range<usize>) -> Bytes {
    let mut bytes = Vec::new();
    rows.declassify(range, &mut bytes);
    bytes.into()
}

/// Lets a generated client or server carry the largest message.
macro_rules! large_messages {
    ($side:expr) => {
        $side.max_decoding_message_size($crate::wire::MAX_MESSAGE_BYTES)
    };
}
pub(crate) use large_messages;
