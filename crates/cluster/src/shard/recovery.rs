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

/// A batch's sender, and its incarnation and sequence. Every shard's batch of an epoch has the same.
pub type BatchName = (String, (u64, u64));

/// The name of the batch in a record, unless that is a fence.
pub fn name_of(entry: &Entry) -> Result<Option<BatchName>> {
    let Entry::Data(bytes) = entry else { return Ok(None) };
    BatchName::deserialize(&mut &bytes[..]).map(Some).map_err(|_| Error::malformed(BATCH))
}

/// A snapshot, and the records after it so far. Batches wait in a backlog, so that one pass over
/// the table applies many.
pub struct Replayed {
    state: State,
    backlog: Backlog,
}

impl Replayed {
    /// Starts from the snapshot that `manifest` names. It calls `progress` between pieces.
    pub fn load(
        storage: &ShardStorage,
        manifest: &Manifest,
        progress: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        let (table, senders) = storage.load(manifest, progress)?;
        let backlog = Backlog::new(&storage.layout.shape());
        Ok(Self { state: State { table, senders, unsaved: (0, 0) }, backlog })
    }

    pub fn apply(&mut self, mark: Mark, entry: Entry) -> Result<()> {
        let Entry::Data(bytes) = entry else { return Ok(()) };
        let record: Record<Vec<u8>> = decode(&bytes, BATCH)?;
        let added = self.backlog.add(&record.requests, &record.responses);
        added.ok_or_else(|| Error::malformed(BATCH))?;
        self.state.note(mark.number, record);
        if self.backlog.is_full() { self.flush() } else { Ok(()) }
    }

    fn flush(&mut self) -> Result<()> {
        let damaged = |error| Error::Damaged(format!("{BATCH} cannot be applied: {error}"));
        self.backlog.apply(&mut self.state.table).map_err(damaged)
    }

    pub fn finish(mut self) -> Result<State> {
        self.flush().map(|()| self.state)
    }
}

/// Recovers a shard's state, and fences whoever had it.
pub fn take_over(storage: &ShardStorage) -> Result<(State, Takeover)> {
    let load = |manifest: &Manifest| Replayed::load(storage, manifest, || Ok(()));
    let finish = |replayed: Replayed, takeover| Ok((replayed.finish()?, takeover));
    let (log, rng) = (storage.log(), &mut rand::rng());
    tacit_log::take_over(&log, (&storage.keys, &[]), rng, |_| Ok(()), load, Replayed::apply, finish)
}
