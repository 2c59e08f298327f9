//! The gRPC messages. They hold only what any store sees.

use bytes::Bytes;
use tonic::{Code, Status};

use crate::{Error, Ranges};

include!(concat!(env!("OUT_DIR"), "/tacit.store.v1.Store.rs"));

/// More than any bucket, record or batch of ranges.
pub const MAX_MESSAGE_BYTES: usize = i32::MAX as usize;

#[derive(Clone, prost::Message)]
pub struct StoreRequest {
    /// Random. The daemon treats each as a process of its own that has the directory open.
    #[prost(fixed64, tag = 1)]
    pub session: u64,
    /// Which of the daemon's stores is meant.
    #[prost(string, tag = 2)]
    pub path: String,
    #[prost(oneof = "Action", tags = "3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14")]
    pub action: Option<Action>,
}

#[derive(Clone, prost::Oneof)]
pub enum Action {
    #[prost(message, tag = 3)]
    Prepare(()),
    #[prost(string, tag = 4)]
    Get(String),
    #[prost(message, tag = 5)]
    ReadRanges(Batch),
    #[prost(message, tag = 6)]
    Create(Object),
    #[prost(message, tag = 7)]
    Delete(Names),
    #[prost(string, tag = 8)]
    List(String),
    #[prost(message, tag = 9)]
    Append(Record),
    #[prost(message, tag = 10)]
    Records(Span),
    #[prost(message, tag = 11)]
    Trim(Span),
    #[prost(message, tag = 12)]
    Refresh(()),
    #[prost(message, tag = 13)]
    Room(()),
    #[prost(message, tag = 14)]
    PutBack(Object),
}

#[derive(Clone, prost::Message)]
pub struct Batch {
    #[prost(message, repeated, tag = 1)]
    pub objects: Vec<Slots>,
}

#[derive(Clone, prost::Message)]
pub struct Slots {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(uint64, tag = 2)]
    pub len: u64,
    #[prost(uint64, repeated, tag = 3)]
    pub offsets: Vec<u64>,
}

impl From<&Ranges> for Slots {
    fn from(Ranges { name, len, offsets }: &Ranges) -> Self {
        Self { name: name.to_string(), len: *len as u64, offsets: offsets.clone() }
    }
}

#[derive(Clone, prost::Message)]
pub struct Object {
    #[prost(string, tag = 1)]
    pub name: String,
    #[prost(bytes = "bytes", tag = 2)]
    pub bytes: Bytes,
}

#[derive(Clone, prost::Message)]
pub struct Names {
    #[prost(string, repeated, tag = 1)]
    pub names: Vec<String>,
}

#[derive(Clone, prost::Message)]
pub struct Record {
    #[prost(uint64, tag = 1)]
    pub number: u64,
    #[prost(bytes = "bytes", tag = 2)]
    pub bytes: Bytes,
    /// The record before it, if that is the last one that this client read. A directory may void a
    /// record that was read in passing, and a daemon that has restarted no longer knows who read it.
    #[prost(bytes = "bytes", optional, tag = 3)]
    pub after: Option<Bytes>,
}

/// The records from `start` up to `end`, except those in `keep`.
#[derive(Clone, prost::Message)]
pub struct Span {
    #[prost(uint64, tag = 1)]
    pub start: u64,
    #[prost(uint64, tag = 2)]
    pub end: u64,
    #[prost(uint64, repeated, tag = 3)]
    pub keep: Vec<u64>,
}

#[derive(Clone, prost::Message)]
pub struct StoreResponse {
    /// One object, the joined ranges, or some records.
    #[prost(bytes = "bytes", repeated, tag = 1)]
    pub parts: Vec<Bytes>,
    #[prost(string, repeated, tag = 2)]
    pub names: Vec<String>,
    #[prost(uint64, optional, tag = 3)]
    pub room: Option<u64>,
}

pub fn status(error: Error) -> Status {
    match error {
        Error::NotFound(name) => Status::not_found(name),
        Error::Exists(name) => Status::already_exists(name),
        Error::Damaged(what) => Status::data_loss(what),
        Error::Refused(why) => Status::failed_precondition(why),
        Error::Failed(why) => Status::unavailable(why),
    }
}

/// The daemon is not trusted, so its words are kept short and cannot steer a terminal.
pub fn error(status: &Status, address: &str) -> Error {
    let text: String =
        tacit_net::cause(status).chars().filter(|c| !c.is_control()).take(400).collect();
    match status.code() {
        Code::NotFound => Error::NotFound(text),
        Code::AlreadyExists => Error::Exists(text),
        Code::DataLoss => Error::Damaged(text),
        Code::FailedPrecondition => {
            Error::Refused(format!("the daemon at {address} refuses: {text}"))
        }
        _ => Error::Failed(format!("a request to the daemon at {address} failed: {text}")),
    }
}
