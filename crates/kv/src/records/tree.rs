//! Finding pages in a B+ tree, and keeping its shape as they come and go.
//!
//! Each branch knows how many items are under each child, and when the first of them expires. So a
//! count, a skip and an expiry read no page that they do not need.

use std::sync::Arc;

use super::arena::{Arena, Body, ROOT};
use super::branch::{Branch, Child, Place};
use super::key::Key;
use super::page::{Few, Page, hash};

/// About what a child takes of a page of its parent.
const CHILD_BYTES: usize = 64;

/// The shortest key that is above `before` and at most `first`.
fn separator(before: &[u8], first: &[u8]) -> Key {
    let shared = before.iter().zip(first).take_while(|(a, b)| a == b).count();
    Key::new(&first[..=shared])
}

impl Arena {
    /// The page that `choose` leads to from the root. There is none in an empty tree.
    fn descend(&mut self, mut choose: impl FnMut(&Branch) -> usize) -> Option<u32> {
        let mut number = ROOT;
        while let Some(branch) = self.branch(number) {
            let index = (!branch.children.is_empty()).then(|| choose(branch))?;
            number = self.child(number, index);
        }
        Some(number)
    }

    pub fn leaf(&self, number: u32) -> &Arc<Page> {
        self.page(number).expect("a search ends at a page")
    }

    /// The page where a key belongs.
    pub fn search(&mut self, key: &[u8], hash: u64) -> Option<u32> {
        self.descend(|branch| branch.search(key)).inspect(|&number| self.remember(hash, number))
    }

    /// The same for many keys with their hashes, a level at a time. Each starts at any hint.
    pub fn search_all(&mut self, keys: &[(Key, u64)]) -> Few<u32> {
        let start = |&(_, hash): &_| self.recall(hash).filter(|&it| self.page(it).is_some());
        let mut numbers: Few<_> = keys.iter().map(|key| start(key).unwrap_or(ROOT)).collect();
        loop {
            let search = |at: usize| {
                let branch = self.branch(numbers[at]).filter(|it| !it.children.is_empty())?;
                Some((at, (branch, &*keys[at].0)))
            };
            let (unfinished, searches): (Few<_>, Few<_>) =
                (0..keys.len()).filter_map(search).unzip();
            if unfinished.is_empty() {
                return numbers;
            }
            for (at, index) in unfinished.into_iter().zip(Branch::search_all(searches)) {
                numbers[at] = self.child(numbers[at], index);
                self.remember(keys[at].1, numbers[at]);
            }
        }
    }

    /// The page where a key belongs, and the key's index there if it has an item.
    pub fn locate(&mut self, key: &[u8]) -> Option<(u32, Option<usize>)> {
        let hash = hash(key);
        let look = |number| Some((number, self.page(number)?.find(key, hash)?));
        if let Some((number, index)) = self.recall(hash).and_then(look) {
            self.touch(number);
            return Some((number, Some(index)));
        }
        self.search(key, hash).map(|number| (number, self.leaf(number).find(key, hash)))
    }

    pub fn count(&self) -> u64 {
        self.body(ROOT).summary().count
    }

    /// How many items are below a key.
    pub fn rank(&mut self, key: &[u8]) -> u64 {
        let mut below = 0;
        let found = self.descend(|branch| {
            let index = branch.search(key);
            below += branch.children[..index].iter().map(|child| child.summary.count).sum::<u64>();
            index
        });
        below + found.map_or(0, |number| self.leaf(number).rank(key) as u64)
    }

    /// The page that has the item with so many below it, and its index there.
    pub fn select(&mut self, mut rank: u64) -> Option<(Arc<Page>, usize)> {
        let number = self.descend(|branch| {
            let is_passed = |child: &&Child| {
                rank.checked_sub(child.summary.count).map(|rest| rank = rest).is_some()
            };
            branch.children.iter().take_while(is_passed).count()
        })?;
        Some((Arc::clone(self.leaf(number)), rank as usize))
    }

    /// The first page under a node that may have a key from `from` on which expires by `due`, and the
    /// name of whatever follows that page there.
    pub fn next_due(&mut self, number: u32, from: &[u8], due: u64) -> Option<(u32, Option<Key>)> {
        let Some(branch) = self.branch(number) else { return Some((number, None)) };
        let mut index = branch.search(from);
        loop {
            let rest = self.branch(number)?.children.get(index..)?;
            index += rest.iter().position(|child| child.summary.deadline <= due)?;
            let child = self.child(number, index);
            index += 1;
            if let Some((page, next)) = self.next_due(child, from, due) {
                return Some((
                    page,
                    next.or_else(|| self.branch(number)?.names.get(index).cloned()),
                ));
            }
        }
    }

    fn resident(&mut self, body: Body) -> Child {
        Child { summary: body.summary(), place: Place::Resident(self.add(body)) }
    }

    /// Adds a page whose keys are above all others.
    pub fn push(&mut self, page: Page) {
        match self.descend(|branch| branch.children.len() - 1) {
            Some(last) => self.insert_after(last, page),
            None => {
                let child = self.resident(Body::Leaf(page.into()));
                self.change_branch(ROOT, 0, |root| root.insert(0, Key::default(), child));
            }
        }
    }

    /// Adds a page whose keys come next after another's.
    pub fn insert_after(&mut self, mut number: u32, page: Page) {
        let before = self.leaf(number);
        let mut name = separator(before.nth(before.ptrs.len() - 1).key(), page.nth(0).key());
        let mut child = self.resident(Body::Leaf(page.into()));
        let most = self.pager.page_bytes() / CHILD_BYTES;
        while let Some((parent, index)) = self.seat(number) {
            let summary = self.body(number).summary();
            let high = self.change_branch(parent, index, |branch| {
                branch.children[index].summary = summary;
                branch.insert(index + 1, std::mem::take(&mut name), child);
                let len = branch.children.len();
                // Keys that come in order leave full nodes behind them.
                (len > most)
                    .then(|| branch.split_off(if index + 2 == len { len - 1 } else { len / 2 }))
            });
            let Some(high) = high else { return self.summarise(parent) };
            name = high.names[0].clone();
            (child, number) = (self.resident(Body::Branch(high.into())), parent);
        }
        let low = self.change_branch(ROOT, 0, std::mem::take);
        let low = self.resident(Body::Branch(low.into()));
        self.change_branch(ROOT, 0, |root| {
            root.insert(0, Key::default(), low);
            root.insert(1, name, child);
        });
    }

    /// Brings what a node's ancestors know of it up to date.
    pub fn summarise(&mut self, number: u32) {
        self.change_summaries(number, |body, _| body.summary());
    }

    /// Takes a page out, and with it each branch that has no other child.
    pub fn unlink(&mut self, mut number: u32) {
        while let Some((parent, index)) = self.seat(number) {
            self.remove(number);
            let has_others = self.change_branch(parent, index, |branch| {
                branch.names.remove(index);
                branch.children.remove(index);
                !branch.children.is_empty()
            });
            if has_others {
                return self.summarise(parent);
            }
            number = parent;
        }
    }
}
