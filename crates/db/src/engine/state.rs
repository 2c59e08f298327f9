//! What the log holds, and how replaying it rebuilds the proxy's state.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Entry, Floor, Keys, Mark, Result, decode};
use tacit_oram::{Commit, EvictionNote, Forest, Head, Intent};

use super::checkpoint::{self, PieceNote, Pieces};
use crate::records::Records;
use crate::settings::Layout;

/// The content of a log record. Its parts take effect in this order, so an eviction never takes
/// effect between an intent and its commit.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct LogRecord {
    /// The blocks of the intent in the record before, and the directory's changes.
    pub commit: Commit,
    pub changes: Vec<u8>,
    pub evictions: Vec<EvictionNote>,
    pub piece: Option<PieceNote>,
    pub intent: Intent,
}

/// What a floor holds for the engine.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Summary {
    pub head: Head,
    pub pieces: Pieces,
}

/// The state that the store and the key give back.
pub struct State {
    pub layout: Layout,
    pub keys: Arc<Keys>,
    pub forest: Forest,
    pub records: Records,
    pub pieces: Pieces,
    /// The last intent. No commit answers it, so its reads may or may not have left.
    pub open: Intent,
    /// The record that the floor is at, and the last record that each loaded piece holds.
    floor: u64,
    loaded: Vec<u64>,
}

impl State {
    /// Starts from a floor. Load each of `pieces` next, and then apply the records.
    pub fn new(layout: Layout, keys: Arc<Keys>, floor: &Floor) -> Result<Self> {
        let (forest, pieces) = if floor.at == Mark::default() {
            (Forest::new(layout.geometry.clone(), Arc::clone(&keys)), Pieces::new(&layout))
        } else {
            let Summary { head, pieces } = decode(&floor.state, "the floor")?;
            (Forest::from_head(head, Arc::clone(&keys)), pieces)
        };
        let loaded = pieces.snapshots().map(|mark| mark.number).collect();
        let records = Records::new(&layout, &keys);
        Ok(Self {
            layout,
            keys,
            forest,
            records,
            pieces,
            open: Intent::default(),
            floor: floor.at.number,
            loaded,
        })
    }

    pub fn load_piece(&mut self, piece: u8, contents: &[u8]) -> Result<()> {
        checkpoint::restore(&self.layout, piece, contents, &mut self.forest, &mut self.records)
    }

    pub fn apply(&mut self, mark: Mark, entry: Entry) -> Result<()> {
        let is_older = |piece: u8| self.loaded[usize::from(piece)] < mark.number;
        let Entry::Data(content) = entry else {
            self.records.directory.drop_stages(is_older);
            return Ok(());
        };
        let record: LogRecord = decode(&content, "a record of the log")?;
        self.forest.replay_commit(&record.commit);
        self.records.replay(&record.changes, is_older)?;
        record.evictions.iter().for_each(|note| self.forest.replay_eviction(note));
        if mark.number > self.floor {
            record.piece.and_then(|note| self.pieces.add(note));
            self.forest.replay_intent(&record.intent);
        }
        self.open = record.intent;
        Ok(())
    }

    /// Ends the replay.
    pub fn finish(&mut self) -> Result<()> {
        self.records.finish_recovery();
        self.forest.finish_recovery(&self.open, |block| !self.records.space.is_empty(block))
    }

    /// The names of the buckets and pieces that the log names.
    pub fn objects(&self) -> impl Iterator<Item = String> {
        let buckets = self.forest.buckets().map(|file| file.name.to_string());
        buckets.chain(self.pieces.names().map(|(_, name)| name))
    }
}
