//! A second view of the directory and the links, from which a checkpoint's piece can be made while
//! transactions are running. It shares every page with the directory until that changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use tacit_oram::BlockId;

use super::change::StageId;
use super::key::Key;
use super::page::Page;
use super::pages::ChangedPages;
use super::{Frozen, LINK_BYTES, Records};

/// What has changed since the last one.
pub struct Delta {
    pages: Vec<(Option<StageId>, ChangedPages)>,
    links: Vec<(BlockId, BlockId)>,
}

pub struct Mirror {
    pages: BTreeMap<Option<StageId>, BTreeMap<Key, Arc<Page>>>,
    links: Vec<[u8; LINK_BYTES]>,
}

impl Records {
    /// Makes a mirror, which must be given every later delta in order.
    pub fn mirror(&mut self) -> Mirror {
        let links = self.space.links().to_vec();
        let mut mirror = Mirror { pages: BTreeMap::new(), links };
        mirror.apply(self.take_delta());
        mirror
    }

    pub fn take_delta(&mut self) -> Delta {
        let links = self.linked.replace(Vec::new()).unwrap_or_default();
        Delta { pages: self.directory.take_changed(), links }
    }
}

impl Mirror {
    pub fn apply(&mut self, Delta { pages, links }: Delta) {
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
    pub fn links(&mut self, blocks: usize) -> &mut [[u8; LINK_BYTES]] {
        self.links.resize(blocks.max(self.links.len()), [0; LINK_BYTES]);
        &mut self.links[..blocks]
    }

    pub fn freeze(&self) -> Frozen {
        let stages = self.pages.iter();
        Frozen(stages.map(|(&stage, pages)| (stage, pages.values().cloned().collect())).collect())
    }
}
