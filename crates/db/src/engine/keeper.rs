//! The store's side of the engine: the forest, the log, and what is owed to both. It knows nothing
//! of transactions, and leaves it to a pace to say when each thing happens.

use std::collections::BTreeMap;

use rand_chacha::ChaCha20Rng;
use tacit_audit::{Batch, Counts, Cue, Event, Start};
use tacit_log::{
    Chain, Collection, Durable, Garbage, Mark, ObjectId, Packer, Salt, SealedRecord, Takeover,
    encode,
};
use tacit_oram::{Commit, Evicted, Eviction, EvictionNote, Forest, Intent};

use super::Wishes;
use super::checkpoint::Checkpointer;
use super::job::{Job, Outcome};
use super::pieces::{Contents, PieceNote};
use super::state::{LogRecord, Summary};
use crate::layout::Layout;
use crate::records::changes_room;
use crate::trace::Recorder;

/// A log that has just been taken over.
pub struct Tenure {
    pub takeover: Takeover,
    /// The objects that earlier writers left unnamed.
    pub orphans: Vec<Garbage>,
    pub recorder: Recorder,
}

/// What takes effect with a record, besides its commit.
pub struct Notes {
    evictions: Vec<EvictionNote>,
    piece: Option<PieceNote>,
    pub layout: Option<Layout>,
}

/// What a record commits: blocks, and changes with the allowance of this many accesses.
#[derive(Default)]
pub struct Committed {
    pub blocks: Commit,
    pub changes: Vec<u8>,
    pub accesses: usize,
}

pub struct Keeper {
    pub forest: Forest,
    pub checkpointer: Checkpointer,
    /// The last durable record, and the proof of that until its intent's reads have used it up.
    pub durable: Mark,
    pub proof: Option<Durable>,
    pub rng: ChaCha20Rng,
    pub recorder: Recorder,
    pub wishes: Wishes,
    /// Whether this writer has raised a floor from which recovery meets only the current key.
    pub is_floor_renewed: bool,
    chain: Chain,
    packer: Packer,
    /// The evictions that are running, and the written ones that wait to be logged.
    evicting: u32,
    evicted: BTreeMap<u64, Evicted>,
    pub evicted_slots: u64,
    /// What the record on its way to the store retires, and whether it raises the floor.
    retiring: Vec<Garbage>,
    raises_floor: bool,
    owed: Collection,
    pub is_collecting: bool,
    /// Garbage that a reader held, to try again with the next.
    held: Vec<Garbage>,
}

impl Keeper {
    /// The floor rises to the new fence before the orphans go, since the floor that stands may name
    /// a piece among them.
    pub fn new(
        forest: Forest,
        checkpointer: Checkpointer,
        open: &Intent,
        tenure: Tenure,
        rng: ChaCha20Rng,
    ) -> Self {
        let Tenure { takeover: Takeover { chain, fence, durable, packer }, orphans, recorder } =
            tenure;
        recorder.record(|| {
            let buckets = forest.buckets().map(|file| file.name.to_string());
            let pieces = checkpointer.pieces.notes.iter().map(PieceNote::name);
            Event::Start(Box::new(Start {
                shape: checkpointer.layout.shape(),
                fence: fence.mark().number,
                fences: chain.fences().len() as u64,
                accesses: forest.accesses(),
                evictions: forest.evictions(),
                piece_due: checkpointer.due_at(),
                open: batch_of(open),
                objects: buckets.chain(pieces).collect(),
                orphans: orphans.iter().map(|orphan| orphan.name.clone()).collect(),
                unpacked: packer.waiting(),
            }))
        });
        let (wishes, evicted, owed, held) = Default::default();
        let mut keeper = Self {
            forest,
            checkpointer,
            durable: durable.mark(),
            proof: None,
            rng,
            recorder,
            wishes,
            is_floor_renewed: false,
            chain,
            packer,
            evicting: 0,
            evicted,
            evicted_slots: 0,
            retiring: orphans,
            raises_floor: true,
            owed,
            is_collecting: false,
            held,
        };
        keeper.logged(&fence, durable);
        keeper
    }

    pub fn cue(&self, cue: Cue) {
        self.recorder.record(|| Event::Cue(cue));
    }

    /// The count of evictions that could have taken effect by now.
    pub fn evictions_written(&self) -> u64 {
        (self.forest.evictions()..)
            .find(|next| !self.evicted.contains_key(next))
            .unwrap_or(u64::MAX)
    }

    pub fn fence(&self) -> Mark {
        self.chain.fence()
    }

    pub fn layout(&self) -> &Layout {
        &self.checkpointer.layout
    }

    /// The layout that the next record should bring in, if any. Records want this many blocks.
    pub fn next_layout(&self, blocks: u32) -> Option<Layout> {
        self.wishes.next(self.layout(), &self.forest, blocks)
    }

    /// Makes written work take effect with the next record: evictions until there have been this
    /// many, the piece if that is wanted, and then the next layout.
    pub fn take_notes(&mut self, evictions: u64, piece: bool, blocks: u32) -> Notes {
        let mut notes = Vec::new();
        while self.forest.evictions() < evictions
            && let Some(evicted) = self.evicted.remove(&self.forest.evictions())
        {
            let (note, retired) =
                self.forest.finish_eviction(evicted, self.chain.tail().number + 1);
            notes.push(note);
            self.retiring.extend(retired);
        }
        let piece =
            piece.then(|| self.checkpointer.take_note()).flatten().map(|(note, retired)| {
                self.retiring.extend(retired);
                self.raises_floor = true;
                note
            });
        let layout = self.next_layout(blocks);
        if let Some(layout) = &layout {
            if layout.capacity() > self.layout().capacity() {
                tracing::info!("the store has doubled, to {} MiB", layout.capacity() >> 20);
            }
            self.recorder.record(|| Event::Reshape(layout.shape().into()));
            self.forest.reshape(layout.geometry.clone());
            (self.checkpointer.layout, self.raises_floor) = (layout.clone(), true);
        }
        Notes { evictions: notes, piece, layout }
    }

    /// Seals the next record, and gives the intent back. On a clock it has a deadline and a rung.
    pub fn seal(
        &mut self,
        Committed { blocks: commit, mut changes, accesses }: Committed,
        Notes { evictions, piece, layout }: Notes,
        intent: Intent,
        tick: Option<(u64, u8)>,
    ) -> (SealedRecord, Intent) {
        assert!(
            changes.len() <= changes_room(accesses),
            "a commit's changes must fit its allowance"
        );
        changes.resize(changes_room(accesses), 0);
        let batch = batch_of(&intent);
        self.cue(Cue::Record(Counts {
            batch,
            evictions: evictions.len() as u32,
            piece: piece.is_some(),
            tick,
        }));
        let content = LogRecord { commit, changes, evictions, piece, layout, intent };
        (self.chain.seal(Salt::fresh(&mut self.rng), &content), content.intent)
    }

    /// The last record is durable, and the forest holds nothing newer.
    pub fn appended(&mut self, record: &SealedRecord, durable: Durable) {
        self.cue(Cue::Durable);
        self.logged(record, durable);
    }

    fn logged(&mut self, record: &SealedRecord, durable: Durable) {
        self.packer.push(record);
        self.owed.add_packs(self.packer.take());
        if std::mem::take(&mut self.raises_floor) {
            let pieces = self.checkpointer.pieces.clone();
            let start = pieces.snapshots().fold(self.forest.flushed(), Ord::min);
            self.is_floor_renewed =
                start.number >= self.fence().number && self.forest.of_earlier_keys() == 0;
            let summary = encode(&Summary {
                layout: self.layout().clone(),
                head: self.forest.head(),
                pieces,
            });
            let salt = Salt::fresh(&mut self.rng);
            self.owed.publish_manifest(&durable, &self.chain, start, summary, salt);
        }
        if !self.retiring.is_empty() {
            self.owed.retire(&durable, self.retiring.drain(..).chain(self.held.drain(..)));
        }
        (self.durable, self.proof) = (durable.mark(), Some(durable));
    }

    pub fn owes_collection(&self) -> bool {
        !self.owed.is_empty()
    }

    pub fn take_collection(&mut self) -> Collection {
        self.cue(Cue::Collect);
        std::mem::take(&mut self.owed)
    }

    /// Snapshots the next eviction, if it may run. The forest must hold nothing that is not durable.
    pub fn start_eviction(&mut self) -> Option<Eviction> {
        if self.evicting == self.forest.geometry().evictors {
            return None;
        }
        let fence = self.chain.fence().number;
        let eviction = self.forest.start_eviction(self.durable, fence, &mut self.rng)?;
        self.evicting += 1;
        self.cue(Cue::Evict);
        Some(eviction)
    }

    /// The same for the next piece, if it is due by this count of accesses.
    pub fn start_piece(
        &mut self,
        accesses: u64,
        contents: impl FnOnce(&PieceNote) -> Contents,
    ) -> Option<Job> {
        let (fence, snapshot) = (self.chain.fence().number, self.durable.number);
        let id = || ObjectId { fence, snapshot, salt: Salt::fresh(&mut self.rng) };
        let job = self.checkpointer.start(accesses, &self.forest, id, self.durable, contents)?;
        self.cue(Cue::SealPiece);
        Some(job)
    }

    /// Takes the outcome of a background job.
    pub fn complete(&mut self, outcome: Outcome) {
        match outcome {
            Outcome::Evicted(evicted) => {
                self.evicting -= 1;
                self.evicted_slots += evicted.slots_moved;
                self.evicted.insert(evicted.number, evicted);
            }
            Outcome::PieceSealed(piece) => self.checkpointer.sealed(piece),
            Outcome::PieceWritten(note) => self.checkpointer.written(note),
            Outcome::Collected(held) => {
                self.is_collecting = false;
                self.held.extend(held);
            }
            _ => unreachable!("the pace takes the other outcomes"),
        }
    }
}

fn batch_of(intent: &Intent) -> Batch {
    Batch { reads: intent.reads() as u32, writes: (intent.accesses() - intent.reads()) as u32 }
}
