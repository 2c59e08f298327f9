//! The client of `tacit://`.

use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use futures::future::try_join_all;
use parking_lot::Mutex;
use rand::RngExt;
use tonic::transport::Channel;

use super::wire::store_client::StoreClient;
use super::wire::{self, Action, MAX_MESSAGE_BYTES, Span, StoreRequest, StoreResponse};
use super::{DAEMON, access};
use crate::retry::Motion;
use crate::runtime::ClientRuntime;
use crate::{Error, Ranges, Result, Store};

/// How long a request may wait on a connection that is alive, while no bytes move on it.
const STILL_LIMIT: Duration = Duration::from_secs(120);
/// Reads and writes of the socket that are shorter than this may be only its pings.
const PING_BYTES: usize = 256;

/// One of the stores of a `tacit store` daemon. A batch of ranges takes one round trip.
pub struct RemoteStore {
    /// An epoch has a connection of its own, so that it never queues behind a bucket.
    urgent: Connection,
    bulk: Connection,
    /// The last record that was read, with its number.
    last_read: Mutex<Option<(u64, Bytes)>>,
    runtime: ClientRuntime,
}

#[derive(Clone)]
struct Connection {
    client: StoreClient<Channel>,
    address: String,
    path: String,
    session: u64,
    motion: Motion,
}

impl Connection {
    async fn ask(self, action: Action) -> Result<StoreResponse> {
        let Self { mut client, address, path, session, motion } = self;
        let asked = client.ask(StoreRequest { session, path, action: Some(action) });
        let answer = motion.while_moving(STILL_LIMIT, asked).await;
        let answer = answer.unwrap_or_else(|| Err(tonic::Status::cancelled("it took too long")));
        motion.add(answer.is_ok().into());
        answer.map(tonic::Response::into_inner).map_err(|status| wire::error(&status, &address))
    }
}

/// The one part of an answer.
fn only(StoreResponse { parts, .. }: StoreResponse) -> Result<Vec<u8>> {
    let malformed = |_| Error::Damaged("the daemon's answer is malformed".to_owned());
    <[Bytes; 1]>::try_from(parts).map(|[part]| part.into()).map_err(malformed)
}

impl RemoteStore {
    /// The store `path` of the daemon at `address`, whose access file is in the folder `access`.
    /// It connects when it is used, and again if need be.
    pub fn connect(address: &str, path: &str, access: &Path) -> Result<Self> {
        let (endpoint, runtime) =
            (access::client_endpoint(access, address)?, ClientRuntime::new()?);
        let session = rand::rng().random();
        let [urgent, bulk] = [Motion::default(), Motion::default()].map(|motion| {
            let counted = motion.clone();
            let count = move |bytes| counted.add(if bytes < PING_BYTES { 0 } else { bytes });
            let channel = runtime.within(|| endpoint.counted_channel(DAEMON, address, count));
            let client = StoreClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES);
            let (address, path) = (address.to_owned(), path.to_owned());
            Connection { client, address, path, session, motion }
        });
        Ok(Self { urgent, bulk, last_read: Mutex::default(), runtime })
    }

    /// Makes the store's directory.
    pub fn prepare(&self) -> Result<()> {
        self.ask(&self.urgent, Action::Prepare(())).map(drop)
    }

    fn ask(&self, connection: &Connection, action: Action) -> Result<StoreResponse> {
        self.runtime.run(connection.clone().ask(action))
    }
}

impl Store for RemoteStore {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.ask(&self.bulk, Action::Get(name.to_owned())).and_then(only)
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        let gets = names.iter().map(|name| self.bulk.clone().ask(Action::Get(name.clone())));
        self.runtime.run(try_join_all(gets))?.into_iter().map(only).collect()
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        if batch.is_empty() {
            return Ok(Vec::new());
        }
        let objects = batch.iter().map(Into::into).collect();
        self.ask(&self.urgent, Action::ReadRanges(wire::Batch { objects })).and_then(only)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        let object = wire::Object { name: name.to_owned(), bytes };
        self.ask(&self.bulk, Action::Create(object)).map(drop)
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        let object = wire::Object { name: name.to_owned(), bytes };
        self.ask(&self.bulk, Action::PutBack(object)).map(drop)
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.ask(&self.bulk, Action::Delete(wire::Names { names: names.to_vec() })).map(drop)
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.ask(&self.bulk, Action::List(folder.to_owned()))?.names)
    }

    fn append(&self, number: u64, bytes: Bytes) -> Result<()> {
        let after = self.last_read.lock().clone();
        let after = after.filter(|(read, _)| read.checked_add(1) == Some(number));
        let record = wire::Record { number, bytes, after: after.map(|(_, record)| record) };
        self.ask(&self.urgent, Action::Append(record)).map(drop)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        let span = Span { start: from, end: from.saturating_add(limit as u64), keep: Vec::new() };
        let mut records = self.ask(&self.urgent, Action::Records(span))?.parts;
        records.truncate(limit);
        if let Some(last) = records.last() {
            let number = from.saturating_add(records.len() as u64 - 1);
            *self.last_read.lock() = Some((number, Bytes::copy_from_slice(last)));
        }
        Ok(records)
    }

    fn trim(&self, Range { start, end }: Range<u64>, keep: &[u64]) -> Result<()> {
        self.ask(&self.bulk, Action::Trim(Span { start, end, keep: keep.to_vec() })).map(drop)
    }

    fn room(&self) -> Result<Option<u64>> {
        Ok(self.ask(&self.bulk, Action::Room(()))?.room)
    }

    fn moved(&self) -> u64 {
        self.urgent.motion.bytes() + self.bulk.motion.bytes()
    }

    fn refresh(&self) {
        // The read that is sent again meets the same failure, and reports it.
        self.ask(&self.urgent, Action::Refresh(())).ok();
    }

    fn has_object_per_record(&self) -> bool {
        false
    }
}
