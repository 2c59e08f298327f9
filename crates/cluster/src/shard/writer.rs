//! A shard's table together with its log. A batch is answered only once both have it.

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use bytes::Bytes;
use tacit_batch::{Count, Shape, Table};
use tacit_log::{Chain, Durable, Mark, SealedRecord, Takeover, decode};
use tacit_oblivious::Rows;
use tacit_store::retry;

use super::recovery::{self, Record, State};
use super::storage::{ShardStorage, fresh_salt};
use crate::Result;
use crate::error::require;
use crate::position::Position;
use crate::wire::{Batch, bytes_of};

/// A snapshot begins once the log has this many records, or twice the table's bytes.
const SNAPSHOT_RECORDS: u64 = 2048;
const FEWEST_SNAPSHOT_BYTES: u64 = 256 << 10;

/// The one writer of a shard.
pub struct ShardWriter {
    storage: ShardStorage,
    state: State,
    chain: Chain,
    /// That of the last record, which a snapshot in the background shares.
    durable: Arc<Durable>,
    saving: Option<JoinHandle<()>>,
}

/// The right to give up a shard's records.
pub struct ReplacedShard(ShardStorage, Chain, Arc<Durable>);

impl ReplacedShard {
    pub fn fences(&self) -> &[Mark] {
        self.1.fences()
    }

    pub fn run(&self) -> Result<()> {
        self.0.retire(&self.1, &self.2)
    }
}

impl ShardWriter {
    /// Recovers the shard, and fences whoever had it.
    pub fn take_over(storage: ShardStorage) -> Result<Self> {
        let (state, Takeover { chain, durable, .. }) = recovery::take_over(&storage)?;
        Ok(Self { storage, state, chain, durable: durable.into(), saving: None })
    }

    pub fn into_parts(self) -> (Table, ReplacedShard) {
        (self.state.table, ReplacedShard(self.storage, self.chain, self.durable))
    }

    fn shape(&self) -> Shape {
        self.storage.layout.shape()
    }

    pub fn records(&self) -> Count {
        self.state.table.records()
    }

    pub fn position(&self) -> Position {
        Position::at(self.storage.layout.generation, &self.chain)
    }

    /// Checks that the log has passed `seen`.
    pub fn check(&self, seen: &Position) -> Result<()> {
        seen.check(self.storage.layout.generation, &self.chain)
    }

    /// Carries out a batch once, however often it comes, and returns its responses.
    ///
    /// While the store is down it waits for as long as `is_wanted`. `Error::Refused` changed
    /// nothing. After any other error the table is ahead of the log, and must be dropped.
    pub fn apply(
        &mut self,
        sender: &str,
        batch: &Batch,
        is_wanted: impl Fn() -> bool,
    ) -> Result<Bytes> {
        let name = (batch.incarnation, batch.sequence);
        let seen: Position =
            decode(&batch.position, "it").map_err(|_| tacit_batch::Error::Malformed)?;
        self.check(&seen)?;
        require!(
            seen.generation == self.storage.layout.generation,
            "it was rebuilt by an import or a reshard"
        );
        if let Some(last) = self.state.senders.get(sender) {
            if last.name == name {
                return Ok(Bytes::from_owner(Arc::clone(&last.responses)));
            }
            // A new batch is made after its sender has seen what became of the last.
            require!(
                seen.pin.record.number >= last.record,
                "it refused a replayed batch: {sender} has sent a later one"
            );
        }
        let mut rows = Rows::with_room(self.shape().width, 0);
        rows.classify(&batch.requests).ok_or(tacit_batch::Error::Malformed)?;
        let rows = self.state.table.answer(rows)?;
        let responses = bytes_of(&rows, 0..rows.len());

        let record = Record {
            sender: sender.to_owned(),
            name,
            requests: &*batch.requests,
            responses: &*responses,
        };
        let sealed = self.chain.seal(fresh_salt(), &record);
        let durable = self.append(&sealed, is_wanted)?;
        Ok(self.reply(durable, record))
    }

    /// The responses to a new batch, which may leave only once its record is durable.
    fn reply(&mut self, durable: Durable, record: Record<&[u8]>) -> Bytes {
        let responses = self.state.note(durable.mark().number, record);
        self.durable = durable.into();
        Bytes::from_owner(responses)
    }

    fn append(&self, record: &SealedRecord, is_wanted: impl Fn() -> bool) -> Result<Durable> {
        let (log, mut is_logged) = (self.storage.log(), false);
        let goes_on = |error: &tacit_log::Error| {
            let goes_on = *error != tacit_log::Error::Fenced && is_wanted();
            if goes_on && !std::mem::replace(&mut is_logged, true) {
                tracing::warn!("shard {} waits for its store: {error}", self.storage.index);
            }
            goes_on
        };
        Ok(retry(|| log.append(record), goes_on)?)
    }

    /// Begins a snapshot in the background, if the log's length calls for one.
    pub fn save_if_due(&mut self) {
        let (records, bytes) = self.state.unsaved;
        let enough = FEWEST_SNAPSHOT_BYTES.max(2 * self.shape().shard_bytes());
        let is_busy = self.saving.as_ref().is_some_and(|thread| !thread.is_finished());
        if is_busy || (records < SNAPSHOT_RECORDS && bytes < enough) {
            return;
        }
        self.state.unsaved = (0, 0);
        let (storage, chain, durable) =
            (self.storage.clone(), self.chain.clone(), Arc::clone(&self.durable));
        let (table, senders) = (self.state.table.clone(), self.state.senders.clone());
        self.saving = Some(thread::spawn(move || {
            if let Err(error) = storage.save(Some(table), senders, &chain, &durable) {
                tracing::warn!(
                    "shard {} could not save a snapshot; its log has the data: {error}",
                    storage.index
                );
            }
        }));
    }

    /// Waits for the snapshot that is being written.
    pub fn finish_saving(&mut self) {
        self.saving.take().map(JoinHandle::join);
    }
}
