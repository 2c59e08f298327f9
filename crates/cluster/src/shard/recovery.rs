//! Rebuilding a shard from its store, and taking its log over.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_batch::{Backlog, Table};
use tacit_log::{Entry, Error, Manifest, Mark, Result, Takeover, decode};

use super::storage::{LastBatch, Senders, ShardStorage};

const BATCH: &str = "a batch in the log";

/// A batch in the log. `B` is borrowed bytes for writing, and owned ones for reading.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Record<B> {
    pub sender: String,
    pub name: (u64, u64),
    pub requests: B,
    pub responses: B,
}

/// What a shard holds in memory.
pub struct State {
    pub table: Table,
    pub senders: Senders,
    /// The records and bytes in the log since the last snapshot began.
    pub unsaved: (u64, u64),
}

impl State {
    /// Notes that a batch's record is durable, and returns its responses.
    pub fn note(&mut self, number: u64, record: Record<impl AsRef<[u8]>>) -> Arc<[u8]> {
        let responses: Arc<[u8]> = record.responses.as_ref().into();
        self.unsaved = (self.unsaved.0 + 1, self.unsaved.1 + 2 * responses.len() as u64);
        let last =
            LastBatch { name: record.name, record: number, responses: Arc::clone(&responses) };
        self.senders.insert(record.sender, last);
        responses
    }
}

/// Recovers a shard's state, and fences whoever had it.
pub fn take_over(storage: &ShardStorage) -> Result<(State, Takeover)> {
    // Batches wait in a backlog, so that one pass over the table applies many.
    let load = |manifest: &Manifest| {
        let (table, senders) = storage.load(manifest)?;
        Ok((State { table, senders, unsaved: (0, 0) }, Backlog::new(&storage.layout.shape())))
    };
    let finish = |(mut state, mut backlog), takeover| {
        flush(&mut backlog, &mut state).map(|()| (state, takeover))
    };
    let (log, rng) = (storage.log(), &mut rand::rng());
    tacit_log::take_over(&log, (&storage.keys, &[]), rng, |_| Ok(()), load, apply, finish)
}

fn apply((state, backlog): &mut (State, Backlog), mark: Mark, entry: Entry) -> Result<()> {
    let Entry::Data(bytes) = entry else { return Ok(()) };
    let record: Record<Vec<u8>> = decode(&bytes, BATCH)?;
    backlog.add(&record.requests, &record.responses).ok_or_else(|| Error::malformed(BATCH))?;
    state.note(mark.number, record);
    if backlog.is_full() { flush(backlog, state) } else { Ok(()) }
}

fn flush(backlog: &mut Backlog, state: &mut State) -> Result<()> {
    let damaged = |error| Error::Damaged(format!("{BATCH} cannot be applied: {error}"));
    backlog.apply(&mut state.table).map_err(damaged)
}
