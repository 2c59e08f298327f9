//! A second copy of the directory and the links, kept by shard, from which a checkpoint's pieces are made.
//!
//! The directory is in key order, so a shard's keys are spread over all its pages. Here each shard has
//! its items as of its last piece in a sorted run, and a journal of what has changed since. Making a
//! piece merges the two, which reads that shard alone and takes no lock that transactions need for long.
//!
//! Each entry of a journal has the number of its step, which ends with each commit. So a piece can be
//! made as of a commit while later transactions are running.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use bytes::Buf;
use parking_lot::Mutex;
use tacit_epoch::{IndexSnapshot, LINK_BYTES, PieceNote, SHARDS};
use tacit_oram::BlockId;
use tacit_pager::{Pager, Part, Table, Tape};

use super::Records;
use super::change::code::LINK;
use super::change::{Change, LINK_CHANGE, StageId};
use super::item::Item;
use super::runs::{Row, merge};

/// So many pages of a journal are sorted at once.
const SORTED_PAGES: usize = 256;
const STEP_BYTES: usize = size_of::<u64>();

#[derive(Default)]
struct Shard {
    /// Sorted, oldest first.
    runs: Vec<Tape>,
    /// What was taken from its journal, and was too new for the last piece.
    later: Tape,
}

struct Shared {
    pager: Pager,
    step: AtomicU64,
    is_off: AtomicBool,
    journals: [Mutex<Tape>; SHARDS as usize],
    shards: Mutex<[Shard; SHARDS as usize]>,
    /// Each shard's as of its runs.
    links: Table,
}

/// Clones share it.
#[derive(Clone)]
pub struct Mirror(Arc<Shared>);

/// The means to make pieces without the records, and the step that it counts from.
pub struct MirrorView(Mirror, u64);

impl Records {
    /// A view that counts the calls of [`Records::take_changes`] from now on.
    pub fn mirror(&mut self) -> MirrorView {
        MirrorView(self.mirror.clone(), self.mirror.end_step())
    }

    /// For records of which no piece will ever be made.
    pub fn without_checkpoints(self) -> Self {
        self.mirror.0.is_off.store(true, Relaxed);
        self
    }
}

impl MirrorView {
    /// What a piece holds in a store of this many blocks, as of this many commits. That count must not
    /// fall from one piece to the next.
    pub fn snapshot(&self, note: PieceNote, blocks: u32, commits: u64) -> IndexSnapshot {
        self.0.snapshot(note, blocks, self.1 + commits)
    }
}

impl Mirror {
    pub(super) fn new(blocks: u32, pager: &Pager) -> Self {
        Self(Arc::new(Shared {
            pager: pager.clone(),
            step: AtomicU64::new(0),
            is_off: AtomicBool::new(false),
            journals: std::array::from_fn(|_| Mutex::default()),
            shards: std::array::from_fn(|_| Shard::default()).into(),
            links: Table::new(pager, Part::Other, blocks, LINK_BYTES),
        }))
    }

    pub(super) fn pager(&self) -> &Pager {
        &self.0.pager
    }

    /// Adds blocks until there are this many.
    pub(super) fn grow(&self, blocks: u32) {
        self.0.links.grow(blocks);
    }

    /// Returns the number of the next.
    pub(super) fn end_step(&self) -> u64 {
        self.0.step.fetch_add(1, Relaxed) + 1
    }

    fn note(&self, shard: u8, push: impl FnOnce(&[u8], &mut Tape)) {
        if !self.0.is_off.load(Relaxed) {
            let step = self.0.step.load(Relaxed).to_le_bytes();
            push(&step, &mut self.0.journals[usize::from(shard)].lock());
        }
    }

    fn note_row(&self, row: Row<'_>) {
        self.note(row.item.shard(), |step, journal| row.push(step, journal, self.pager()));
    }

    pub(super) fn set(&self, stage: Option<StageId>, item: Item<'_>) {
        self.note_row(Row { stage, item, is_gone: false });
    }

    pub(super) fn remove(&self, stage: Option<StageId>, item: Item<'_>) {
        self.note_row(Row { stage, item, is_gone: true });
    }

    pub(super) fn link(&self, from: BlockId, to: BlockId) {
        self.note((from.0 % u32::from(SHARDS)) as u8, |step, journal| {
            journal
                .push(self.pager(), &[step, &[LINK], &from.0.to_le_bytes(), &to.0.to_le_bytes()]);
        });
    }

    /// Takes in a piece, with the keys of the shards that `applies` picks.
    pub(super) fn load(
        &self,
        note: &PieceNote,
        blocks: u32,
        mut contents: &[u8],
        applies: impl Fn(u8) -> bool,
    ) -> Option<()> {
        self.0.links.restore(note.shards(), blocks, &mut contents)?;
        let (mut shards, mut last) = (self.0.shards.lock(), [None; SHARDS as usize]);
        // The changes end where the padding starts.
        while contents.first().is_some_and(|&code| code != 0) {
            let (stage, item, is_gone) = match Change::read(&mut contents)? {
                Change::Put(item) => (None, item, item.entry().is_none()),
                Change::Stage(stage, item) => (Some(stage), item, false),
                _ => return None,
            };
            let (row, shard) = (Row { stage, item, is_gone }, usize::from(item.shard()));
            if applies(item.shard()) {
                let runs = &mut shards[shard].runs;
                if last[shard].replace(row.order()).is_none_or(|last| last >= row.order()) {
                    runs.push(Tape::default());
                }
                row.push(&[], runs.last_mut()?, self.pager());
            }
        }
        Some(())
    }

    /// Visits in order all the items that were loaded.
    pub(super) fn visit(&self, mut visit: impl FnMut(Option<StageId>, Item<'_>)) {
        let shards = self.0.shards.lock();
        merge(shards.iter().flat_map(|shard| shard.runs.iter().cloned()), |bytes| {
            let (row, _) = Row::at(bytes);
            visit(row.stage, row.item);
        });
    }

    /// Ends a step of a replay. A standby makes no piece, so this keeps its journals from growing for ever.
    pub(super) fn keep_short(&self) {
        let step = self.end_step();
        let shard = (step % u64::from(SHARDS)) as usize;
        let held: u64 = self.0.shards.lock()[shard].runs.iter().map(Tape::bytes).sum();
        if self.0.journals[shard].lock().bytes() > held + 16 * self.pager().page_bytes() as u64 {
            self.update(shard, step);
        }
    }

    /// Brings a shard up to the start of step `end`, and returns its one run.
    fn update(&self, index: usize, end: u64) -> Tape {
        let (pager, shard) = (self.pager(), &mut self.0.shards.lock()[index]);
        let journal = std::mem::take(&mut *self.0.journals[index].lock());
        let mut unsorted = Vec::new();
        for tape in [std::mem::take(&mut shard.later), journal] {
            let mut reader = tape.into_reader();
            while let Some((step, mut change)) = reader.ahead().split_first_chunk::<STEP_BYTES>() {
                let len = if change[0] == LINK { LINK_CHANGE } else { Row::at(change).1 };
                if u64::from_le_bytes(*step) >= end {
                    shard.later.push(pager, &[step, &change[..len]]);
                } else if change[0] == LINK {
                    change.advance(1);
                    self.0.links.write(change.get_u32_le(), &change[..LINK_BYTES]);
                } else {
                    unsorted.extend_from_slice(&change[..len]);
                }
                reader.advance(STEP_BYTES + len);
                if unsorted.len() >= SORTED_PAGES * pager.page_bytes() {
                    shard.runs.push(sort(&std::mem::take(&mut unsorted), pager));
                }
            }
        }
        shard.runs.push(sort(&unsorted, pager));
        let mut run = Tape::default();
        merge(shard.runs.drain(..), |row| run.push(pager, &[row]));
        shard.runs.push(run.clone());
        run
    }

    /// What a piece holds now, in a store of this many blocks.
    pub(super) fn snapshot_now(&self, note: PieceNote, blocks: u32) -> IndexSnapshot {
        self.snapshot(note, blocks, self.end_step())
    }

    fn snapshot(&self, note: PieceNote, blocks: u32, end: u64) -> IndexSnapshot {
        let mirror = self.clone();
        Box::new(move |out| {
            let runs: Vec<_> =
                note.shards().map(|shard| mirror.update(shard.into(), end)).collect();
            // The records may not have heard of a doubling yet.
            mirror.grow(blocks);
            mirror.0.links.snapshot(note.shards(), blocks).write(out);
            for mut reader in runs.into_iter().map(Tape::into_reader) {
                while !reader.ahead().is_empty() {
                    out.extend_from_slice(reader.ahead());
                    reader.advance(reader.ahead().len());
                }
            }
        })
    }
}

/// Makes a run of rows that come oldest first.
fn sort(mut bytes: &[u8], pager: &Pager) -> Tape {
    let (mut rows, mut run) = (Vec::new(), Tape::default());
    while !bytes.is_empty() {
        let (row, len) = Row::at(bytes);
        rows.push(row);
        bytes.advance(len);
    }
    rows.reverse();
    rows.sort_by_key(|row| row.order());
    rows.dedup_by_key(|row| row.order());
    rows.into_iter().for_each(|row| row.push(&[], &mut run, pager));
    run
}
