//! Checking a batch of range reads: its form, and whether its paths and slots can be foreseen.

use std::collections::{BTreeMap, HashMap};

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use crate::shape::{Node, PREFIX};
use crate::simulator::Simulator;
use crate::trace::{shown, stem};
use crate::uniformity::UniformityTest;
use crate::{Check, Ranges, Shape};

/// A slot's rank among a bucket's unread ones is sorted into this many cells.
const SLOT_CELLS: u64 = 16;

pub type Failure = (Check, String);

/// The slots that have been read of one bucket.
struct Bucket {
    read: Vec<u64>,
    unread: u64,
    last_cell: u64,
}

pub struct Reads {
    buckets: HashMap<String, Bucket>,
    /// For the auditor's own random draws, which must not depend on the trace.
    rng: ChaCha20Rng,
    by_leaf: UniformityTest,
    within_batch: UniformityTest,
    by_last_batch: UniformityTest,
    by_age: UniformityTest,
    by_slot: UniformityTest,
    by_step: UniformityTest,
    pub paths: u64,
    pub slots: u64,
}

impl Reads {
    pub fn new(shape: &Shape) -> Self {
        Self {
            buckets: HashMap::new(),
            rng: ChaCha20Rng::seed_from_u64(0),
            by_leaf: UniformityTest::new(shape.leaves()),
            within_batch: UniformityTest::new(shape.leaves()),
            by_last_batch: UniformityTest::new(shape.leaves()),
            by_age: UniformityTest::new(shape.trees()),
            by_slot: UniformityTest::new(SLOT_CELLS),
            by_step: UniformityTest::new(SLOT_CELLS),
            paths: 0,
            slots: 0,
        }
    }

    pub fn forget(&mut self, name: &str) {
        self.buckets.remove(stem(name));
    }

    /// Takes the reads of the open intent, which have not been seen before.
    pub fn take(&mut self, simulator: &Simulator, batch: &[Ranges]) -> Result<(), Failure> {
        let (mut counts, mut slots) = (BTreeMap::new(), Vec::new());
        for ranges in batch {
            let (node, size, read) = parse(simulator, ranges)?;
            if counts.last_key_value().is_some_and(|(&last, _)| last >= node) {
                return Err((Check::Shape, "a batch's buckets are not in order".into()));
            }
            counts.insert(node, read.len() as u64);
            slots.push((stem(&ranges.name), size, read));
        }
        let leaves = self.leaves(simulator, counts)?;
        self.score_leaves(simulator, &leaves);
        slots.into_iter().try_for_each(|(name, size, read)| self.score_slots(name, size, read))
    }

    /// Each access's leaf. Where a path goes on into unwritten buckets the store sees no more of it,
    /// so the rest is drawn at random.
    fn leaves(
        &mut self,
        simulator: &Simulator,
        mut counts: BTreeMap<Node, u64>,
    ) -> Result<Vec<u64>, Failure> {
        let Simulator { shape, objects, open, .. } = simulator;
        let mismatch = || {
            (
                Check::Shape,
                format!("a batch is not one slot of each bucket on {} paths", open.reads),
            )
        };
        // Runs of leaves, as the first and the count, each with the paths that lead into it.
        let mut parents = BTreeMap::from([((0, shape.leaves()), u64::from(open.reads))]);
        for (height, level) in shape.levels.iter().enumerate().rev() {
            let (own_span, mut children) =
                (1 << (shape.levels[0].shift - level.shift), BTreeMap::new());
            for ((first, span), mut left) in parents {
                let (mut unwritten, mut leaf) = (Vec::new(), first);
                while leaf < first + span {
                    let own = objects.on_path(shape, height, leaf);
                    let run = (leaf, own.map_or(own_span, |(_, span, _)| span));
                    // An unwritten bucket may stand above a former root, or a rebuilt store's leaves.
                    let seen: Vec<_> = objects.topmost(shape, height, run).collect();
                    let count: u64 = seen.iter().filter_map(|node| counts.get(node)).sum();
                    left = left.checked_sub(count).ok_or_else(mismatch)?;
                    children.extend((count > 0).then_some((run, count)));
                    unwritten.extend(seen.is_empty().then_some(run));
                    own.and_then(|(node, ..)| counts.remove(&node));
                    leaf += run.1;
                }
                if left > 0 && unwritten.is_empty() {
                    return Err(mismatch());
                }
                for _ in 0..left {
                    let drawn = self.rng.random_range(0..unwritten.len() as u64);
                    *children.entry(unwritten[drawn as usize]).or_default() += 1;
                }
            }
            parents = children;
        }
        let runs = parents.into_iter().flat_map(|(run, count)| (0..count).map(move |_| run));
        let leaves = runs.map(|(first, span)| first + self.rng.random_range(0..span));
        if counts.is_empty() { Ok(leaves.collect()) } else { Err(mismatch()) }
    }

    /// No test's ratio after a batch depends on the order within it, so sorting gives no hint.
    fn score_leaves(&mut self, simulator: &Simulator, leaves: &[u64]) {
        let shape = &simulator.shape;
        self.by_age.set_cells(shape.trees());
        for test in [&mut self.by_leaf, &mut self.within_batch, &mut self.by_last_batch] {
            test.set_cells(shape.leaves());
        }
        self.within_batch.forget();
        for &leaf in leaves {
            self.by_leaf.score_and_learn(leaf);
            self.within_batch.score_and_learn(leaf);
            self.by_last_batch.score(leaf);
            self.by_age.score_and_learn(shape.age(simulator.evictions, leaf));
        }
        self.by_last_batch.forget();
        leaves.iter().for_each(|&leaf| self.by_last_batch.learn(leaf));
        self.paths += leaves.len() as u64;
    }

    fn score_slots(&mut self, name: &str, size: u16, mut slots: Vec<u64>) -> Result<(), Failure> {
        let words = usize::from(size).div_ceil(64);
        let new = || Bucket { read: vec![0; words], unread: size.into(), last_cell: 0 };
        let bucket = self.buckets.entry(name.to_owned()).or_insert_with(new);
        // A uniform set in a uniform order is a series of uniform draws.
        slots.shuffle(&mut self.rng);
        for slot in slots {
            let (word, bit) = (slot as usize / 64, 1 << (slot % 64));
            if bucket.read[word] & bit != 0 {
                return Err((Check::NoRepeats, format!("slot {slot} of {name} is read again")));
            }
            let below = bucket.read[..word].iter().copied().chain([bucket.read[word] & (bit - 1)]);
            let rank = slot - below.map(|word| u64::from(word.count_ones())).sum::<u64>();
            // The random term makes the cells equally likely, whatever the number of unread slots.
            let cell = (rank * SLOT_CELLS + self.rng.random_range(0..SLOT_CELLS)) / bucket.unread;
            self.by_slot.score_and_learn(cell);
            self.by_step.score_and_learn((cell + SLOT_CELLS - bucket.last_cell) % SLOT_CELLS);
            bucket.read[word] |= bit;
            (bucket.unread, bucket.last_cell) = (bucket.unread - 1, cell);
            self.slots += 1;
        }
        Ok(())
    }

    /// Each test, with its check and what it shows by rejecting.
    pub fn tests(&mut self) -> [(&mut UniformityTest, Check, &'static str); 6] {
        [
            (&mut self.by_leaf, Check::Leaves, "some leaves are read more than others"),
            (&mut self.within_batch, Check::Leaves, "the paths of one batch cluster"),
            (&mut self.by_last_batch, Check::Leaves, "a batch repeats the paths of the one before"),
            (&mut self.by_age, Check::Leaves, "the paths depend on which tree was evicted last"),
            (&mut self.by_slot, Check::Slots, "some parts of a bucket are read first"),
            (&mut self.by_step, Check::Slots, "a bucket's next slot depends on its last"),
        ]
    }
}

/// The node, the size and the slots that are read of a current bucket.
fn parse(simulator: &Simulator, ranges: &Ranges) -> Result<(Node, u16, Vec<u64>), Failure> {
    let (shape, name) = (&simulator.shape, stem(&ranges.name));
    let fault = |what: &str| (Check::Shape, format!("{} {what}", shown(name)));
    let node = Node::of(name).filter(|_| simulator.objects.has(name));
    let current = node.and_then(|node| Some((node, shape.level(node)?.slots)));
    let (node, size) = current.ok_or_else(|| fault("is no current bucket"))?;
    let slot = |offset: &u64| {
        let start = offset.checked_sub(PREFIX).filter(|_| ranges.len == shape.slot_bytes())?;
        let slot = start / ranges.len;
        (start % ranges.len == 0 && slot < size.into()).then_some(slot)
    };
    let slots = ranges.offsets.iter().map(slot).collect::<Option<Vec<_>>>();
    let slots = slots.filter(|slots| slots.is_sorted() && !slots.is_empty());
    Ok((node, size, slots.ok_or_else(|| fault("is not read in whole slots, in order"))?))
}
