//! The writer's state: the forest, the checkpoint and the end of the log, and what a record does to
//! each. The driver says when.

use rand_chacha::ChaCha20Rng;
use roaring::RoaringBitmap;
use tacit_audit::{Cue, Event};
use tacit_log::{
    Chain, Collection, Durable, Garbage, Mark, ObjectId, Packer, Salt, SealedRecord, encode,
};
use tacit_oram::{BlockId, Commit, EpochBlocks, Evicted, Eviction, EvictionNote, Forest, Intent};
use tacit_pager::Pager;

use crate::record::LogRecord;
use crate::{IndexSnapshot, Layout, PieceNote, PieceSnapshot, Pieces, Recorder, Result, Summary};

/// The forest and the log of a store's one writer.
pub struct StorageEngine {
    /// The ORAM.
    pub forest: Forest,
    /// The store's sizes now.
    pub layout: Layout,
    /// What keeps the forest and the executor's index within their memory.
    pub pager: Pager,
    /// The checkpoint.
    pub pieces: Pieces,
    /// The last record that is durable.
    pub tail: Mark,
    /// The bucket slots that evictions have read and written.
    pub evicted_slots: u64,
    /// Whether this writer has published a manifest from which recovery meets only the current key.
    pub(crate) is_rekeyed: bool,
    pub(crate) recorder: Recorder,
    pub(crate) rng: ChaCha20Rng,
    pub(crate) chain: Chain,
    pub(crate) packer: Packer,
    /// The blocks that the forest has yet to forget.
    pub(crate) unused: RoaringBitmap,
    /// What the record on its way to the store retires, and whether a manifest follows it.
    pub(crate) retiring: Vec<Garbage>,
    pub(crate) needs_manifest: bool,
    /// What durable records leave to the next collection.
    pub(crate) next_collection: Collection,
    /// Garbage that a reader's lease covered, to try again with the next.
    pub(crate) leased: Vec<Garbage>,
}

impl StorageEngine {
    /// This writer's fence.
    pub fn fence(&self) -> Mark {
        self.chain.fence()
    }

    /// That of the writer before it, if there was one.
    pub fn earlier_fence(&self) -> Option<Mark> {
        self.chain.fences().iter().rev().nth(1).copied()
    }

    /// Notes which blocks hold nothing after a commit of `written`.
    pub(crate) fn mark_unused(&mut self, written: &[BlockId], unused: &RoaringBitmap) {
        if !self.unused.is_empty() {
            self.unused -= written.iter().map(|block| block.0).collect::<RoaringBitmap>();
        }
        self.unused |= unused;
    }

    /// Commits the open intent's blocks under fresh labels, and forgets up to `discards` unused ones.
    pub(crate) fn commit(&mut self, blocks: EpochBlocks, discards: usize) -> Commit {
        let commit = self.forest.commit(blocks, &mut self.rng);
        let next =
            |unused: &RoaringBitmap| Vec::from_iter(unused.iter().take(discards).map(BlockId));
        for block in next(&self.unused) {
            if self.forest.try_discard(block) {
                self.unused.remove(block.0);
            }
        }
        self.forest.will_discard(next(&self.unused));
        commit
    }

    /// Makes written evictions, and perhaps a piece, take effect with the next record.
    pub(crate) fn install(
        &mut self,
        evicted: Vec<Evicted>,
        piece: Option<PieceNote>,
    ) -> Vec<EvictionNote> {
        let mut notes = Vec::new();
        for evicted in evicted {
            let (note, retired) = self.forest.finish_eviction(evicted, self.tail.number + 1);
            notes.push(note);
            self.retiring.extend(retired);
        }
        if let Some(note) = piece {
            self.retiring.extend(self.pieces.add(note, &self.layout));
            self.needs_manifest = true;
        }
        notes
    }

    /// The same for a layout.
    pub(crate) fn reshape(&mut self, layout: Layout) {
        if layout.capacity() > self.layout.capacity() {
            tracing::info!("the store has doubled, to {} MiB", layout.capacity() >> 20);
        } else if layout.directory_budget > self.layout.directory_budget {
            tracing::info!(
                "the room for keys has doubled, to {} MiB",
                layout.directory_budget >> 20
            );
        }
        self.pager.set_budget(layout.index_memory());
        self.recorder.record(|| Event::Reshape(layout.shape().into()));
        self.forest.reshape(layout.geometry.clone());
        (self.layout, self.needs_manifest) = (layout, true);
    }

    /// Draws the next intent.
    pub(crate) fn plan(&mut self, reads: &[Option<BlockId>], writes: usize) -> Result<Intent> {
        // No record follows the loss of a page, on whichever thread that was.
        self.pager.check()?;
        Ok(self.forest.plan(reads, writes as u32, &mut self.rng)?)
    }

    pub(crate) fn seal(&mut self, record: &LogRecord) -> SealedRecord {
        self.chain.seal(Salt::fresh(&mut self.rng), record)
    }

    /// The last record is durable, and the forest holds nothing newer.
    pub(crate) fn appended(&mut self, record: &SealedRecord, durable: &Durable) {
        self.recorder.cue(Cue::Durable);
        self.logged(record, durable);
    }

    /// Adds to the next collection what a durable record leaves to it.
    pub(crate) fn logged(&mut self, record: &SealedRecord, durable: &Durable) {
        self.tail = durable.mark();
        self.packer.push(record);
        self.next_collection.add_packs(self.packer.take());
        if std::mem::take(&mut self.needs_manifest) {
            let (layout, pieces) = (self.layout.clone(), self.pieces.clone());
            let start = pieces.snapshots().fold(self.forest.flushed(), Ord::min);
            self.is_rekeyed =
                start.number >= self.fence().number && self.forest.of_earlier_keys() == 0;
            let summary = encode(&Summary { layout, head: self.forest.head(), pieces });
            let salt = Salt::fresh(&mut self.rng);
            self.next_collection.publish_manifest(durable, &self.chain, start, summary, salt);
        }
        if !self.retiring.is_empty() {
            self.next_collection
                .retire(durable, self.retiring.drain(..).chain(self.leased.drain(..)));
        }
    }

    /// Snapshots the next eviction, if one is due. The forest must hold nothing newer than the log.
    pub(crate) fn start_eviction(&mut self) -> Option<Eviction> {
        self.forest.start_eviction(self.tail, self.chain.fence().number, &mut self.rng)
    }

    /// Snapshots the next piece, on the same terms.
    pub(crate) fn start_piece(
        &mut self,
        index: impl FnOnce(&PieceNote, u32) -> IndexSnapshot,
    ) -> PieceSnapshot {
        let (fence, snapshot) = (self.fence().number, self.tail.number);
        let id = ObjectId { fence, snapshot, salt: Salt::fresh(&mut self.rng) };
        let note = self.pieces.next(&self.layout, id, self.tail);
        let index = index(&note, self.layout.geometry.blocks);
        PieceSnapshot::new(note, &self.layout, &self.forest, index)
    }
}
