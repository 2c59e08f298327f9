//! Rebuilding a shard from its store, and taking its log over.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_batch::{Backlog, Table};
use tacit_log::{Chain, Durable, Entry, Error, ObjectId, PIECES, Replay, decode};

use super::place::{Last, Place, Senders, fresh_salt};
use crate::Result;

/// How often to start again when a live writer collects what is being read.
const READ_TRIES: usize = 4;
/// How often to race a live writer for the next record.
const FENCE_TRIES: usize = 100;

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
        let last = Last { name: record.name, record: number, responses: Arc::clone(&responses) };
        self.senders.insert(record.sender, last);
        responses
    }
}

/// Returns the state, and the chain up to this writer's fence.
pub fn take_over(place: &Place) -> Result<(State, Chain, Durable)> {
    for _ in 0..READ_TRIES {
        let floor = Replay::manifest_number(&*place.store)?;
        match fence(place) {
            Err(crate::Error::Log(Error::Damaged(_)))
                if Replay::manifest_number(&*place.store)? != floor => {}
            fenced => return fenced,
        }
    }
    Err(Error::Contended.into())
}

fn fence(place: &Place) -> Result<(State, Chain, Durable)> {
    let pieces = place.store.list(PIECES)?;
    let (mut replay, floor) = Replay::start(&*place.store, Arc::clone(&place.keys))?;
    let (table, senders) = place.load(&floor)?;
    let mut state = State { table, senders, unsaved: (0, 0) };
    let mut backlog = Backlog::new(&place.layout.shape());
    for _ in 0..FENCE_TRIES {
        while let Some((mark, entry)) = replay.read()? {
            let Entry::Data(bytes) = entry else { continue };
            let record: Record<Vec<u8>> = decode(&bytes, "a batch in the log")?;
            let added = backlog.add(&record.requests, &record.responses);
            added.ok_or_else(|| Error::malformed("a batch in the log"))?;
            state.note(mark.number, record);
            if backlog.is_full() {
                backlog.apply(&mut state.table)?;
            }
        }
        let mut chain = replay.chain().clone();
        let end = chain.tail().number;
        if let Some(name) =
            pieces.iter().find(|name| ObjectId::parse(name).is_some_and(|id| id.snapshot > end))
        {
            return Err(Error::Damaged(format!(
                "the log ends at record {end}, before {name} was written"
            ))
            .into());
        }
        match place.log().append(&chain.seal_fence(fresh_salt())) {
            Err(Error::Fenced) => {}
            appended => {
                let durable = appended?;
                backlog.apply(&mut state.table)?;
                return Ok((state, chain, durable));
            }
        }
    }
    Err(Error::Contended.into())
}
