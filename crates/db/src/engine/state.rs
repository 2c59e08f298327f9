//! What the log holds, and how replaying it rebuilds the proxy's state.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Entry, Keys, Manifest, Mark, Result, decode};
use tacit_oram::{Commit, EvictionNote, Forest, Head, Intent};

use super::pieces::{self, PieceNote, Pieces};
use crate::layout::Layout;
use crate::records::{Records, SHARDS};

/// The content of a log record. Its parts take effect in this order, so an eviction never takes
/// effect between an intent and its commit.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct LogRecord {
    /// The blocks of the intent in the record before, and the directory's changes.
    pub commit: Commit,
    pub changes: Vec<u8>,
    pub evictions: Vec<EvictionNote>,
    pub piece: Option<PieceNote>,
    pub layout: Option<Layout>,
    pub intent: Intent,
}

/// What a floor holds for the engine.
#[derive(BorshSerialize, BorshDeserialize)]
pub struct Summary {
    pub layout: Layout,
    pub head: Head,
    pub pieces: Pieces,
}

impl Summary {
    /// That of a floor, in a store that began with this layout.
    pub fn of(floor: &Manifest, layout: Layout) -> Result<Self> {
        if floor.at != Mark::default() {
            return decode(&floor.state, "the floor");
        }
        Ok(Self { head: Head::default(), pieces: Pieces::new(&layout), layout })
    }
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
    /// The record that the floor is at, and the last record that the pieces hold of each shard.
    floor: u64,
    loaded: Vec<u64>,
}

impl State {
    /// Starts from a floor. Load each of `pieces` next, and then apply the records.
    pub fn new(layout: Layout, keys: Arc<Keys>, floor: &Manifest) -> Result<Self> {
        let Summary { layout, head, pieces } = Summary::of(floor, layout)?;
        let forest = Forest::from_head(layout.geometry.clone(), head, Arc::clone(&keys))?;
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

    pub fn load_piece(&mut self, note: &PieceNote, object: &mut [u8]) -> Result<()> {
        let contents = note.open(&self.keys, object)?;
        let is_newest = |shard: u8, snapshot| self.loaded[usize::from(shard)] == snapshot;
        pieces::restore(note, contents, is_newest, &mut self.forest, &mut self.records)
    }

    /// Forgets what the pieces held of the shards with these bits, which the log alone then fills.
    pub fn forget(&mut self, shards: u64) {
        let is_lost = |index: usize| shards >> (index % usize::from(SHARDS)) & 1 == 1;
        let (loaded, positions) = (self.loaded.iter_mut(), self.forest.positions_mut().iter_mut());
        loaded.enumerate().filter(|(shard, _)| is_lost(*shard)).for_each(|(_, saved)| *saved = 0);
        positions.enumerate().filter(|(block, _)| is_lost(*block)).for_each(|(_, row)| row.fill(0));
        self.records.forget(shards);
    }

    pub fn apply(&mut self, mark: Mark, entry: Entry) -> Result<()> {
        let is_older = |shard: u8| self.loaded[usize::from(shard)] < mark.number;
        let Entry::Data(content) = entry else {
            self.records.directory.drop_stages(is_older);
            return Ok(());
        };
        let record: LogRecord = decode(&content, "a record of the log")?;
        self.forest.replay_commit(&record.commit);
        self.records.replay(&record.changes, is_older)?;
        record.evictions.iter().try_for_each(|note| self.forest.replay_eviction(note))?;
        if mark.number > self.floor {
            record.piece.and_then(|note| self.pieces.add(note, &self.layout));
            if let Some(layout) = record.layout {
                self.forest.reshape(layout.geometry.clone());
                self.records.reshape(&layout);
                self.layout = layout;
            }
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
        buckets.chain(self.pieces.notes.iter().map(PieceNote::name))
    }
}
