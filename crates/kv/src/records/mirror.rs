//! A second view of the directory and the links, from which a checkpoint's piece can be made while
//! transactions are running. It shares every page with the directory until that changes.

use std::collections::BTreeMap;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use tacit_epoch::{IndexSnapshot, LINK_BYTES, PieceNote, save_rows};
use tacit_oram::BlockId;

use super::Records;
use super::change::StageId;
use super::directory::DirectorySnapshot;
use super::key::Key;
use super::page::Page;
use super::pages::ChangedPages;

/// What one commit has changed.
struct Delta {
    pages: Vec<(Option<StageId>, ChangedPages)>,
    links: Vec<(BlockId, BlockId)>,
}

/// The records' end of a mirror.
pub(super) struct MirrorFeed {
    deltas: mpsc::Sender<Delta>,
    /// The links that are not in a delta yet.
    pub links: Vec<(BlockId, BlockId)>,
}

/// The end that pieces are made from. It takes the deltas only then, on the thread that seals.
pub struct Mirror(Arc<Mutex<Mirrored>>);

struct Mirrored {
    deltas: mpsc::Receiver<Delta>,
    applied: u64,
    pages: BTreeMap<Option<StageId>, BTreeMap<Key, Arc<Page>>>,
    links: Vec<[u8; LINK_BYTES]>,
}

impl Records {
    /// Makes a mirror, which gets a delta with each [`Records::take_changes`].
    pub fn mirror(&mut self) -> Mirror {
        let ((sender, deltas), links) = (mpsc::channel(), self.space.links.clone());
        self.mirror = Some(MirrorFeed { deltas: sender, links: Vec::new() });
        let mut mirrored = Mirrored { deltas, applied: 0, pages: BTreeMap::new(), links };
        mirrored.apply(Delta { pages: self.directory.take_changed(), links: Vec::new() });
        Mirror(Arc::new(mirrored.into()))
    }

    pub(super) fn feed_mirror(&mut self) {
        if let Some(MirrorFeed { deltas, links }) = &mut self.mirror {
            let (pages, links) = (self.directory.take_changed(), std::mem::take(links));
            deltas.send(Delta { pages, links }).ok();
        }
    }
}

impl Mirror {
    /// What a piece holds in a store of this many blocks, as of this many deltas. That count must not
    /// fall from one piece to the next.
    pub fn snapshot(&self, note: PieceNote, blocks: u32, deltas: u64) -> IndexSnapshot {
        let mirrored = Arc::clone(&self.0);
        Box::new(move |out| {
            let mut mirrored = mirrored.lock();
            while mirrored.applied < deltas {
                let delta = mirrored.deltas.try_recv().expect("a delta is sent before its commit");
                mirrored.apply(delta);
                mirrored.applied += 1;
            }
            out.extend(save_rows(mirrored.links(blocks as usize), &note));
            let stages = mirrored.pages.iter();
            let stages = stages.map(|(&stage, pages)| (stage, pages.values().cloned().collect()));
            DirectorySnapshot(stages.collect()).write(&note.shards(), out);
        })
    }
}

impl Mirrored {
    fn apply(&mut self, Delta { pages, links }: Delta) {
        let mut old = std::mem::take(&mut self.pages);
        for (stage, changed) in pages {
            let pages = self.pages.entry(stage).or_insert(old.remove(&stage).unwrap_or_default());
            for (name, page) in changed {
                match page {
                    Some(page) => pages.insert(name, page),
                    None => pages.remove(&name),
                };
            }
        }
        for (from, to) in links {
            self.links(from.index() + 1)[from.index()] = to.0.to_le_bytes();
        }
    }

    /// The links of a store that has at least this many blocks.
    fn links(&mut self, blocks: usize) -> &mut [[u8; LINK_BYTES]] {
        self.links.resize(blocks.max(self.links.len()), [0; LINK_BYTES]);
        &mut self.links[..blocks]
    }
}
