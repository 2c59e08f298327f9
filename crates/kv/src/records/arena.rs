//! The nodes of one tree that are in memory, by number, and their way to and from the pager's file.
//!
//! A node is in memory only while its parent is. Numbers hold until the next [`Arena::trim`].
//!
//! A command looks its key up several times, and only the first need search the tree: a hint remembers
//! which page had it. A hint is checked by finding the key in the page, so none has to be withdrawn.

use std::sync::Arc;

use tacit_pager::{Pager, Part, Stored};

use super::branch::{Branch, Place, Summary};
use super::page::Page;

pub const ROOT: u32 = 0;
/// Several for each key of the largest epochs.
const MOST_HINTS: usize = 1 << 15;
const HINTS_FOR_A_PAGE: usize = 16;
/// A node's place here, and the start of its contents.
const NODE_BYTES: usize = 160;
/// A tree keeps this share of the budget, even if another has taken the rest.
const LEAST_SHARE: usize = 16;
const LEAF: u8 = 0;
const BRANCH: u8 = 1;

#[derive(Default)]
pub enum Body {
    #[default]
    Vacant,
    /// A reader of a range shares it.
    Leaf(Arc<Page>),
    Branch(Box<Branch>),
}

impl Body {
    pub fn summary(&self) -> Summary {
        match self {
            Self::Vacant => Summary { count: 0, deadline: u64::MAX },
            Self::Leaf(page) => Summary { count: page.ptrs.len() as u64, deadline: page.deadline },
            Self::Branch(branch) => branch.summary(),
        }
    }

    /// The allocator rounds sizes up by about an eighth.
    fn weight(&self) -> usize {
        match self {
            Self::Vacant => 0,
            Self::Leaf(page) => NODE_BYTES + page.weight() / 8 * 9,
            Self::Branch(branch) => NODE_BYTES + branch.weight() / 8 * 9,
        }
    }
}

#[derive(Default)]
struct Node {
    body: Body,
    /// Its parent, and which child it is.
    seat: (u32, u32),
    /// Its copy in the file, while it is unchanged.
    stored: Option<Stored>,
    weight: u32,
    is_recent: bool,
}

pub struct Arena {
    pub pager: Pager,
    nodes: Vec<Node>,
    vacant: Vec<u32>,
    hints: Vec<u32>,
    weight: usize,
    /// The last node that was considered for writing out.
    hand: usize,
}

impl Arena {
    /// One with a root that has no child.
    pub fn new(pager: &Pager) -> Self {
        let (nodes, vacant, hints, weight, hand) = Default::default();
        let mut arena = Self { pager: pager.clone(), nodes, vacant, hints, weight, hand };
        arena.add(Body::Branch(Box::default()));
        arena
    }

    /// Returns the node's number. It has no parent yet.
    pub fn add(&mut self, body: Body) -> u32 {
        let number = self.vacant.pop().unwrap_or_else(|| {
            self.nodes.push(Node::default());
            let hints = (self.nodes.len() * HINTS_FOR_A_PAGE).next_power_of_two().min(MOST_HINTS);
            self.hints.resize(hints, 0);
            self.nodes.len() as u32 - 1
        });
        self.change(number, |vacant| *vacant = body);
        self.adopt(number, 0);
        number
    }

    pub fn remove(&mut self, number: u32) {
        self.change(number, |body| *body = Body::Vacant);
        self.vacant.push(number);
    }

    pub fn body(&self, number: u32) -> &Body {
        &self.nodes[number as usize].body
    }

    pub fn page(&self, number: u32) -> Option<&Arc<Page>> {
        if let Body::Leaf(page) = &self.nodes.get(number as usize)?.body {
            Some(page)
        } else {
            None
        }
    }

    pub fn branch(&self, number: u32) -> Option<&Branch> {
        if let Body::Branch(branch) = self.body(number) { Some(branch) } else { None }
    }

    /// A node's parent and its index there, unless it is the root.
    pub fn seat(&self, number: u32) -> Option<(u32, usize)> {
        let (parent, index) = self.nodes[number as usize].seat;
        (number != ROOT).then_some((parent, index as usize))
    }

    /// Keeps a node in memory for a while longer.
    pub fn touch(&mut self, number: u32) {
        self.nodes[number as usize].is_recent = true;
    }

    fn outdate(&mut self, number: u32) -> &mut Node {
        let node = &mut self.nodes[number as usize];
        node.stored.take().inspect(|&stored| self.pager.free(stored));
        node
    }

    /// Changes a node.
    pub fn change<T>(&mut self, number: u32, change: impl FnOnce(&mut Body) -> T) -> T {
        let node = self.outdate(number);
        let result = change(&mut node.body);
        let (before, after) = (node.weight as usize, node.body.weight());
        (node.weight, node.is_recent) = (after as u32, true);
        self.weight = self.weight - before + after;
        self.pager.count(Part::Directory, before, after);
        result
    }

    /// Changes a branch's children, and tells those from index `first` on where they are now.
    pub fn change_branch<T>(
        &mut self,
        number: u32,
        first: usize,
        change: impl FnOnce(&mut Branch) -> T,
    ) -> T {
        let result = self.change(number, |body| match body {
            Body::Branch(branch) => change(branch),
            _ => unreachable!("only a branch has children"),
        });
        self.adopt(number, first);
        result
    }

    fn adopt(&mut self, number: u32, first: usize) {
        for index in first..self.branch(number).map_or(0, |branch| branch.children.len()) {
            if let Place::Resident(child) = *self.place(number, index) {
                self.nodes[child as usize].seat = (number, index as u32);
            }
        }
    }

    fn place(&mut self, parent: u32, index: usize) -> &mut Place {
        match &mut self.nodes[parent as usize].body {
            Body::Branch(branch) => &mut branch.children[index].place,
            _ => unreachable!("only a branch has children"),
        }
    }

    /// Changes what each ancestor of a node knows of the child that leads to it.
    pub fn change_summaries(
        &mut self,
        mut number: u32,
        change: impl Fn(&Body, Summary) -> Summary,
    ) {
        while let Some((parent, index)) = self.seat(number) {
            let old = self.branch(parent).map(|branch| branch.children[index].summary);
            let new = old.map(|old| change(self.body(number), old));
            if let (Body::Branch(branch), Some(new)) = (&mut self.outdate(parent).body, new) {
                branch.children[index].summary = new;
            }
            number = parent;
        }
    }

    /// The number of a branch's child, which is read from the file if need be.
    pub fn child(&mut self, parent: u32, index: usize) -> u32 {
        let number = match *self.place(parent, index) {
            Place::Resident(number) => number,
            Place::Stored(stored) => {
                let mut bytes = self.pager.read(stored);
                let number = self.add(match bytes.pop() {
                    Some(LEAF) => Body::Leaf(Page::decode(bytes).into()),
                    _ => Body::Branch(Branch::decode(&bytes).into()),
                });
                let node = &mut self.nodes[number as usize];
                (node.seat, node.stored) = ((parent, index as u32), Some(stored));
                *self.place(parent, index) = Place::Resident(number);
                number
            }
        };
        self.touch(number);
        number
    }

    /// Writes out the nodes that have not been used lately, until the directory is within its budget.
    pub fn trim(&mut self) {
        let mut passed = 0;
        while self.pager.must_shed(Part::Directory)
            && self.weight > self.pager.budget() / LEAST_SHARE
            && passed <= 2 * self.nodes.len()
        {
            self.hand = (self.hand + 1) % self.nodes.len();
            let is_recent = std::mem::take(&mut self.nodes[self.hand].is_recent);
            passed = if !is_recent && self.write_out(self.hand as u32) { 0 } else { passed + 1 };
        }
    }

    /// Returns whether the node could go.
    fn write_out(&mut self, number: u32) -> bool {
        let Some((parent, index)) = self.seat(number) else { return false };
        let Node { body, stored, .. } = &self.nodes[number as usize];
        let (mut bytes, kind) = match (body, stored) {
            (Body::Vacant, _) => return false,
            (Body::Branch(branch), _) if !branch.is_bare() => return false,
            (_, Some(_)) => Default::default(),
            (Body::Leaf(page), None) => (page.encode(), LEAF),
            (Body::Branch(branch), None) => (branch.encode(), BRANCH),
        };
        let stored = self.nodes[number as usize].stored.take().unwrap_or_else(|| {
            bytes.push(kind);
            self.outdate(parent);
            self.pager.write(bytes)
        });
        *self.place(parent, index) = Place::Stored(stored);
        self.remove(number);
        true
    }

    /// A hash's low byte is for the key's pointer, and its high byte rules most wrong hints out.
    fn hint(&self, hash: u64) -> usize {
        (hash >> 8) as usize & (self.hints.len() - 1)
    }

    /// The node that last had a key with about this hash.
    pub fn recall(&self, hash: u64) -> Option<u32> {
        let hint = self.hints[self.hint(hash)];
        (hint >> 24 == (hash >> 56) as u32).then_some(hint & 0xff_ffff)
    }

    /// Of a very large number only the low bits stay, which is a wrong hint like any other.
    pub fn remember(&mut self, hash: u64, number: u32) {
        let at = self.hint(hash);
        self.hints[at] = ((hash >> 56) as u32) << 24 | number & 0xff_ffff;
    }
}

impl Drop for Arena {
    fn drop(&mut self) {
        self.pager.count(Part::Directory, self.weight, 0);
    }
}
