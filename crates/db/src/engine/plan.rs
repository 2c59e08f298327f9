//! What a transaction costs, and which blocks its accesses fetch.

use smallvec::SmallVec;
use tacit_oram::BlockId;

use crate::Set;
use crate::records::{
    Charges, Effects, Extent, Key, Popped, Shape, Space, Stage, Touch, Write, key_cost,
};

/// The accesses of one epoch. `None` is padding.
#[derive(Default)]
pub struct Plan {
    pub accesses: Vec<Option<BlockId>>,
    fetched: Set<BlockId>,
    pub popped: Popped,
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
    /// Adds an access. A block that is fetched already makes it padding.
    pub fn access(&mut self, share: &mut Share, block: Option<BlockId>) {
        let block = block.filter(|&block| self.fetched.insert(block));
        self.accesses.push(block);
        share.accesses += 1;
        share.spare += usize::from(block.is_none());
    }

    /// Pads a share until it has `accesses`.
    pub fn pad(&mut self, share: &mut Share, accesses: usize) {
        while share.accesses < accesses {
            self.access(share, None);
        }
    }

    /// Adds the access that makes room for a record of `bytes`, in place of `old` if it can.
    pub fn make_room(
        &mut self,
        share: &mut Share,
        space: &mut Space,
        bytes: u32,
        old: Option<Extent>,
    ) {
        let in_place = old.filter(|&old| {
            matches!(space.shape_of(old), Shape::Shared(had) if space.free_bytes(old.block) + had >= bytes)
        });
        let block = in_place.map(|old| old.block).or_else(|| space.best_fit(bytes));
        block.inspect(|&block| space.set_aside(block));
        share.hints.push(block);
        self.access(share, block);
    }

    /// Adds the accesses of a transaction that runs whole in this epoch, `cost` of them in all.
    pub fn add(
        &mut self,
        effects: &Effects,
        stage: Option<&Stage>,
        cost: usize,
        space: &mut Space,
    ) -> Share {
        let mut share = Share::default();
        for (key, touch) in &effects.touches {
            let need = Need::of(key, touch, stage, space);
            let old = touch.old.map(|old| old.extent);
            for block in need.read.into_iter().flat_map(|extent| space.blocks(extent)) {
                self.access(&mut share, Some(block));
            }
            match need.write {
                Some(Shape::Shared(bytes)) => self.make_room(&mut share, space, bytes, old),
                // A delete spends its access on wiping the value from its block.
                Some(Shape::Empty) if need.read.is_none() => {
                    let shared = old.filter(|&old| matches!(space.shape_of(old), Shape::Shared(_)));
                    self.access(&mut share, shared.map(|old| old.block));
                }
                _ => {}
            }
        }
        for &(end, count) in &effects.popped {
            *self.popped.entry(end).or_default() += count;
        }
        assert!(share.accesses <= cost, "a transaction's cost covers its needs");
        self.pad(&mut share, cost);
        share
    }
}

/// What a touch still needs from the forest.
pub struct Need {
    pub read: Option<Extent>,
    /// The room for its write. One that changes only the directory is [`Shape::Empty`].
    pub write: Option<Shape>,
}

impl Need {
    pub fn of(key: &Key, touch: &Touch, stage: Option<&Stage>, space: &Space) -> Self {
        let read = touch.old.filter(|_| touch.read && touch.value.is_none()).map(|old| old.extent);
        let write = match &touch.write {
            Some(write) if stage.is_some_and(|stage| stage.holds(key, write)) => None,
            Some(Write::Value { value, .. }) => Some(value.len()),
            Some(_) => Some(0),
            None => touch.expected.filter(|_| read.is_some()),
        };
        Self { read, write: write.map(|len| space.shape(len)) }
    }
}

/// What a transaction has paid for in earlier epochs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paid {
    Nothing,
    /// A read of each key. A write of each is still to pay, whether it makes one or not.
    Reads,
    /// Each key's share. It pays only for what it still needs.
    Everything,
}

/// The accesses that a run of a transaction costs: what it was charged, or what it needs if more.
pub fn cost(effects: &Effects, stage: Option<&Stage>, paid: Paid, space: &Space) -> usize {
    let (mut needed, mut named) = (0, 0);
    for (key, touch) in &effects.touches {
        let Need { read, write } = Need::of(key, touch, stage, space);
        let pays_for_key =
            write.is_some() || touch.named && (paid != Paid::Everything || read.is_some());
        let read = read.map_or(0, |extent| space.shape_of(extent).cost());
        let write = write.filter(|&shape| shape != Shape::Empty).map_or(0, Shape::cost);
        needed += if pays_for_key { key_cost(key) - 1 + (read + write).max(1) } else { read };
        named += usize::from(touch.named) * key_cost(key);
    }
    let Charges { keys, updates, unnamed_reads, unnamed_writes, long_reads, long_writes } =
        effects.charges;
    let charged = match paid {
        Paid::Nothing => {
            keys.max(named) + updates + unnamed_reads + unnamed_writes + long_reads + long_writes
        }
        Paid::Reads => named + unnamed_writes,
        Paid::Everything => 0,
    };
    needed.max(charged).max(1)
}

/// The accesses that a step of an interactive transaction leaves for its end to pay.
pub fn debt(effects: &Effects, space: &Space) -> usize {
    if !effects.reads {
        return cost(effects, None, Paid::Nothing, space);
    }
    let written = effects.touches.iter().filter(|(_, touch)| touch.named && touch.may_write);
    let keys: usize = written.map(|(key, _)| key_cost(key)).sum();
    keys + effects.charges.unnamed_writes + effects.charges.long_writes
}
