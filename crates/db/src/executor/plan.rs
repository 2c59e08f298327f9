//! Which blocks the accesses of an epoch fetch, and what each transaction takes of its budget.
//!
//! Where the store sees how many accesses are asked for, a transaction makes all that it costs, needed
//! or not. In a padded batch it takes only what it needs. This is the one file that tells the two apart.

use std::cell::LazyCell;

use smallvec::SmallVec;
use tacit_epoch::{Cost, Cover, EpochBudget};
use tacit_kv::records::{Effects, Extent, Key, Popped, Shape, Space, Stage, Touch, Write};
use tacit_oram::{BlockId, EpochBlocks};

use crate::Set;

/// Small records are written blind only while more than one block in this many is empty.
const EMPTY_RESERVE: usize = 8;

/// The accesses of one epoch.
#[derive(Default)]
pub struct Plan {
    /// The paths to read. `None` is padding, which a padded batch leaves to the driver.
    pub reads: Vec<Option<BlockId>>,
    pub popped: Popped,
    /// The parts of its [`EpochBudget`].
    all: Cost,
    whole: Cost,
    is_padded: bool,
    fetched: Set<BlockId>,
    /// The accesses that are spent, and the slots that blind writes will take.
    pub spent: usize,
    pub blind: usize,
    /// The reads that the transaction being added must still have.
    reserved_reads: usize,
    /// Whether the transaction being added frees a block for the one that it would take.
    pub frees_a_block: bool,
    /// Whether some work was left for a later batch, for lack of room or of time.
    pub is_crowded: bool,
    /// Whether small records go to the write batch first, which leaves the reads to others.
    pub prefers_blind: bool,
    /// Whether a read of a value that is cached or fetched anyway is free, and the blocks so saved.
    pub prefetches: bool,
    pub saved: usize,
    /// If so, the keys whose values are not cached, and whether a client named each.
    pub missed: Vec<(Key, bool)>,
}

/// One transaction's part of a plan.
#[derive(Default)]
pub struct Share {
    pub accesses: usize,
    /// How many of its accesses fetch no block, and so leave a commit slot for a blind write.
    pub spare: usize,
    /// For each small value that it writes, the block that was fetched to take it.
    pub hints: SmallVec<[Option<BlockId>; 1]>,
}

impl Plan {
    pub fn new(EpochBudget { all, whole }: EpochBudget, cover: Cover, prefetches: bool) -> Self {
        Self { all, whole, is_padded: cover != Cover::None, prefetches, ..Self::default() }
    }

    /// One for what is left of a padded batch that has been read, and has so many `accesses` unspent.
    pub fn rest_of(blocks: &EpochBlocks, accesses: usize) -> Self {
        let all = Cost { accesses, reads: blocks.ids().len(), slots: blocks.slots() };
        let fetched = blocks.ids().iter().copied().collect();
        Self { all, whole: all, is_padded: true, fetched, ..Self::default() }
    }

    /// All the slots of its batch.
    pub fn slots(&self) -> usize {
        self.all.slots
    }

    /// The slots that are taken.
    pub fn places(&self) -> usize {
        self.all.slots.min(self.fetched.len() + self.blind)
    }

    /// Spends what is left on accesses that are `owed`, and returns how many still are.
    pub fn pay(&mut self, owed: usize) -> usize {
        let paid = owed.min(self.weight(self.left()));
        if self.is_padded {
            self.blind += paid
        } else {
            self.pad(&mut Share::default(), paid)
        }
        owed - paid
    }

    /// Whether it fetches a block.
    pub fn has(&self, block: BlockId) -> bool {
        self.fetched.contains(&block)
    }

    /// Tells of each of a transaction's reads in turn whether its blocks come anyway.
    pub fn free_reads(&self, space: &Space) -> impl FnMut(Extent) -> bool {
        let (mut first, mut own) = (None, Set::default());
        // Most transactions read one block, and need no set.
        let mut is_new = move |block| match first {
            None => first.replace(block).is_none(),
            Some(first) => first != block && own.insert(block),
        };
        move |extent| {
            let new = space.blocks(extent).filter(|&block| !self.has(block) && is_new(block));
            self.prefetches && new.count() == 0
        }
    }

    /// What is left of the budget.
    pub fn left(&self) -> Cost {
        let Cost { accesses, reads, slots } = self.all;
        let slots = slots.saturating_sub(self.fetched.len() + self.blind);
        let reads = slots.min(reads - self.fetched.len());
        Cost { accesses: accesses - self.spent, reads, slots }
    }

    /// Whether a transaction of this cost can ever run in one epoch.
    pub fn fits_whole(&self, cost: Cost) -> bool {
        cost.fits(self.whole)
    }

    /// The part of a cost that clients share evenly.
    pub fn weight(&self, cost: Cost) -> usize {
        if self.is_padded { cost.slots } else { cost.accesses }
    }

    /// The weight that each of some submissions may take of what is left.
    ///
    /// With padded batches a writer sits out the batch after its last, while its results wait for their
    /// commit. Double shares leave half of them for that batch, which might otherwise be empty.
    pub fn fair_share(&self, submissions: usize) -> usize {
        self.weight(self.left()) * (1 + usize::from(self.is_padded)) / submissions
    }

    /// How many of these accesses, which only hide what a transaction needed, must be made.
    pub fn cover(&self, accesses: usize) -> usize {
        if self.is_padded { 0 } else { accesses }
    }

    /// Adds an access. A block that is fetched already makes it padding.
    pub fn access(&mut self, share: &mut Share, asked: Option<BlockId>) {
        let block = asked.filter(|&block| self.fetched.insert(block));
        if block.is_some() || !self.is_padded {
            self.reads.push(block);
        }
        self.spent += 1;
        share.accesses += 1;
        share.spare += usize::from(block.is_none());
    }

    /// Pads a share until it has `accesses`.
    pub fn pad(&mut self, share: &mut Share, accesses: usize) {
        while share.accesses < accesses {
            self.access(share, None);
        }
    }

    /// Whether a small record can do without a read.
    pub fn can_write_blind(space: &Space) -> bool {
        space.empty_blocks() as usize > space.block_count() / EMPTY_RESERVE
    }

    /// Whether a small record of the transaction being added must go to a block that is fetched.
    fn must_read(&self, space: &Space) -> bool {
        !(self.frees_a_block || Self::can_write_blind(space))
    }

    /// Whether to fetch a block that a write could do without.
    fn spares_a_read(&self, block: BlockId) -> bool {
        let Cost { reads, slots, .. } = self.all;
        let is_wanted = !self.prefers_blind || self.blind >= slots - reads;
        self.fetched.contains(&block) || is_wanted && self.left().reads > self.reserved_reads
    }

    /// Adds the access that finds a block for a record of `bytes`, in place of `old` if it can.
    pub fn place(&mut self, share: &mut Share, space: &mut Space, bytes: u32, old: Option<Extent>) {
        let growth = old.and_then(|old| match space.shape_of(old) {
            Shape::Shared(had) => Some((old.block, bytes.saturating_sub(had))),
            _ => None,
        });
        let in_place = growth.filter(|&(block, growth)| space.free_bytes(block) >= growth);
        // Another write may take the free bytes first, and this one then needs a slot after all.
        let may_move = self.is_padded
            && in_place.is_some_and(|(block, growth)| growth > 0 && space.is_reserved(block));
        let block = in_place.map(|(block, _)| block).or_else(|| space.best_fit(bytes));
        let block = block
            .filter(|&block| !self.is_padded || self.must_read(space) || self.spares_a_read(block));
        // A record that does not grow needs none of its block's free bytes.
        let needs_room = in_place.is_none_or(|(_, growth)| growth > 0);
        block.filter(|_| needs_room).inspect(|&block| space.reserve(block));
        self.blind +=
            usize::from(block.is_none() || may_move && block.is_some_and(|it| self.has(it)));
        share.hints.push(block);
        self.access(share, block);
    }

    /// What a transaction with this many `accesses` takes of the budget.
    ///
    /// In a padded batch, one that cannot write takes no allowance for changes.
    pub fn cost(
        &self,
        effects: &Effects,
        stage: Option<&Stage>,
        accesses: usize,
        may_write: impl FnOnce() -> bool,
        space: &Space,
    ) -> Cost {
        if !self.is_padded {
            return Cost { accesses, reads: 0, slots: 0 };
        }
        let mut cost = Cost { accesses: accesses * usize::from(may_write()), reads: 0, slots: 0 };
        for (key, touch) in &effects.touches {
            let need = Need::of(key, touch, stage, space);
            let blocks = need.read.into_iter().flat_map(|extent| space.blocks(extent));
            let reads = blocks.filter(|block| !self.fetched.contains(block)).count();
            let (slots, must_read) = match need.write {
                Some(Shape::Shared(_)) => (1, self.must_read(space)),
                Some(Shape::Chain(blocks)) => (blocks, false),
                Some(Shape::Empty) => (usize::from(need.wiped(touch, space).is_some()), false),
                None => (0, false),
            };
            cost.reads += reads + usize::from(must_read);
            cost.slots += reads + slots;
        }
        cost
    }

    /// Adds the accesses of a transaction that runs whole in this epoch.
    pub fn add(
        &mut self,
        effects: &Effects,
        stage: Option<&Stage>,
        cost: Cost,
        space: &mut Space,
    ) -> Share {
        let (mut share, kept) = (Share::default(), LazyCell::new(|| effects.kept()));
        self.reserved_reads = cost.reads;
        for (key, touch) in &effects.touches {
            let need = Need::of(key, touch, stage, space);
            let fetched = self.fetched.len();
            for block in need.read.into_iter().flat_map(|extent| space.blocks(extent)) {
                if !(self.prefetches && self.has(block)) {
                    self.access(&mut share, Some(block));
                }
            }
            if self.prefetches {
                let wanted = need.read.or_else(|| touch.prefetched(space));
                let wanted = wanted.map_or(0, |extent| space.shape_of(extent).blocks());
                self.saved += wanted - (self.fetched.len() - fetched);
                self.missed.extend(need.read.map(|_| (key.clone(), touch.named)));
            }
            self.reserved_reads = self.reserved_reads.saturating_sub(self.fetched.len() - fetched);
            match need.write {
                Some(Shape::Shared(bytes)) => {
                    let freed = touch.old.map(|old| old.extent).filter(|old| !kept.contains(old));
                    self.place(&mut share, space, bytes, freed);
                }
                Some(Shape::Chain(blocks)) => self.blind += blocks,
                Some(Shape::Empty) if need.read.is_none() => {
                    let wiped = need.wiped(touch, space);
                    let is_spared = |&block: &_| !self.is_padded || self.spares_a_read(block);
                    self.access(&mut share, wiped.filter(is_spared));
                }
                _ => {}
            }
        }
        self.reserved_reads = 0;
        for &(end, count) in &effects.popped {
            *self.popped.entry(end).or_default() += count;
        }
        if self.is_padded && cost.accesses == 0 {
            self.spent -= share.accesses;
            return Share::default();
        }
        assert!(share.accesses <= cost.accesses, "a transaction's cost covers its needs");
        self.pad(&mut share, cost.accesses);
        share
    }
}

/// What a touch still needs from the forest.
pub struct Need {
    pub read: Option<Extent>,
    /// The shape of its write. One that changes only the directory is [`Shape::Empty`].
    pub write: Option<Shape>,
}

impl Need {
    pub fn of(key: &Key, touch: &Touch, stage: Option<&Stage>, space: &Space) -> Self {
        let read = touch
            .old
            .filter(|_| touch.read && (touch.value.is_none() || touch.is_recent))
            .map(|old| old.extent);
        let write = match &touch.write {
            Some(write) if stage.is_some_and(|stage| stage.holds(key, write)) => None,
            Some(Write::Value { value, .. }) => Some(value.len()),
            Some(_) => Some(0),
            None => touch.expected.filter(|_| read.is_some()),
        };
        Self { read, write: write.map(|len| space.shape(len)) }
    }

    /// A delete that reads nothing spends its access on wiping the value from this block.
    fn wiped(&self, touch: &Touch, space: &Space) -> Option<BlockId> {
        let old = touch.old.filter(|_| self.read.is_none())?.extent;
        matches!(space.shape_of(old), Shape::Shared(_)).then_some(old.block)
    }
}
