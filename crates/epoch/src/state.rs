//! Rebuilding the writer's state from a checkpoint and the records after it. No I/O.

use std::sync::Arc;

use tacit_log::{Entry, Error, Keys, Manifest, Mark, Result, decode};
use tacit_oram::{BlockId, Forest, Intent};
use tacit_pager::{Pager, Spill, guard};

use crate::record::LogRecord;
use crate::{IndexSnapshot, Layout, PieceNote, Pieces, SHARDS, Summary};

/// The executor's index of keys, as recovery needs it. Its bytes mean nothing here.
///
/// Each of its shards is saved at its own moment, so a step takes a test for the shards that it
/// `applies` to.
pub trait Index {
    /// An empty one.
    fn new(layout: &Layout, keys: &Keys, pager: &Pager) -> Self;

    /// What a piece holds of it now.
    fn snapshot(&self, note: &PieceNote) -> IndexSnapshot;

    /// Loads such a snapshot, which was taken when the store had this many blocks.
    fn load(
        &mut self,
        note: &PieceNote,
        blocks: u32,
        contents: &[u8],
        applies: impl Fn(u8) -> bool,
    ) -> Result<()>;

    /// Follows the last of those.
    fn finish_loading(&mut self);

    /// Repeats a record's changes.
    fn replay(&mut self, changes: &[u8], applies: impl Fn(u8) -> bool) -> Result<()>;

    /// Drops what a writer left unfinished, at the next one's fence.
    fn replay_fence(&mut self, applies: impl Fn(u8) -> bool);

    /// Takes on another layout.
    fn reshape(&mut self, layout: &Layout);

    /// Ends the replay.
    fn finish_recovery(&mut self);

    /// Whether a block holds anything.
    fn is_used(&self, block: BlockId) -> bool;
}

/// The state that the store and the key give back.
pub struct State<I> {
    /// The layout of the last record.
    pub layout: Layout,
    /// The store's keys.
    pub keys: Arc<Keys>,
    /// The ORAM.
    pub forest: Forest,
    /// The executor's index.
    pub index: I,
    /// What keeps both within their memory.
    pub pager: Pager,
    /// The checkpoint.
    pub pieces: Pieces,
    /// The last intent. No commit answers it, so its reads may or may not have left.
    pub(crate) open: Intent,
    /// The record that the manifest is at, and the last record that the pieces hold of each shard.
    manifest: u64,
    loaded: Vec<u64>,
}

impl<I: Index> State<I> {
    /// Starts from a manifest. Load each of `pieces` next, finish loading the index, and then apply the
    /// records.
    pub fn new(
        layout: Layout,
        keys: Arc<Keys>,
        spill: &Spill,
        manifest: &Manifest,
    ) -> Result<Self> {
        let Summary { layout, head, pieces } = Summary::of(manifest, layout)?;
        let pager = Pager::new(spill, layout.index_memory());
        Ok(Self {
            forest: Forest::from_head(layout.geometry.clone(), head, Arc::clone(&keys), &pager)?,
            index: I::new(&layout, &keys, &pager),
            pager,
            loaded: pieces.snapshots().map(|mark| mark.number).collect(),
            layout,
            keys,
            pieces,
            open: Intent::default(),
            manifest: manifest.at.number,
        })
    }

    /// Opens and loads one piece. The oldest goes first.
    pub fn load_piece(&mut self, note: &PieceNote, object: &mut [u8]) -> Result<()> {
        let mut contents = note.open(&self.keys, object)?;
        let mut positions = || {
            let blocks = bytes::Buf::try_get_u32_le(&mut contents).ok();
            let blocks = blocks.filter(|&blocks| blocks <= self.layout.geometry.blocks)?;
            self.forest.positions().restore(note.shards(), blocks, &mut contents).map(|()| blocks)
        };
        let blocks = positions().ok_or_else(|| Error::malformed("a checkpoint"))?;
        let is_newest = |shard: u8| self.loaded[usize::from(shard)] == note.snapshot.number;
        self.index.load(note, blocks, contents, is_newest)
    }

    /// Forgets the positions that the pieces held of the shards with these bits, and lets the whole
    /// log apply to those shards.
    pub fn forget(&mut self, shards: u64) {
        for shard in (0..SHARDS).filter(|shard| shards >> shard & 1 == 1) {
            self.loaded[usize::from(shard)] = 0;
            for block in (shard.into()..self.layout.geometry.blocks).step_by(SHARDS.into()) {
                self.forest.positions().write(block, &[0; Forest::POSITION_BYTES]);
            }
        }
    }

    /// Repeats the next record.
    pub fn apply(&mut self, mark: Mark, entry: Entry) -> Result<()> {
        guard(|| self.repeat(mark, entry))
    }

    fn repeat(&mut self, mark: Mark, entry: Entry) -> Result<()> {
        let is_older = |shard: u8| self.loaded[usize::from(shard)] < mark.number;
        let Entry::Data(content) = entry else {
            self.index.replay_fence(is_older);
            return Ok(());
        };
        let record: LogRecord = decode(&content, "a record of the log")?;
        self.forest.replay_commit(&record.commit);
        self.index.replay(&record.changes, is_older)?;
        let is_new = mark.number > self.manifest;
        record.evictions.iter().try_for_each(|note| self.forest.replay_eviction(note, is_new))?;
        if is_new {
            record.piece.and_then(|note| self.pieces.add(note, &self.layout));
            if let Some(layout) = record.layout {
                self.pager.set_budget(layout.index_memory());
                self.forest.reshape(layout.geometry.clone());
                self.index.reshape(&layout);
                self.layout = layout;
            }
            self.forest.replay_intent(&record.intent);
        }
        self.open = record.intent;
        Ok(())
    }

    /// Ends the replay.
    pub fn finish(&mut self) -> Result<()> {
        guard(|| {
            self.index.finish_recovery();
            self.forest.finish_recovery(&self.open, |block| self.index.is_used(block))
        })
    }

    /// The names of the buckets and pieces that the log names.
    pub fn objects(&self) -> impl Iterator<Item = String> {
        let buckets = self.forest.buckets().map(|file| file.name.to_string());
        buckets.chain(self.pieces.notes.iter().map(PieceNote::name))
    }
}
