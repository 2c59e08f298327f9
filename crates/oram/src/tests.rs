//! The forest's rules that only a view of its secrets can test.

use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_log::{Appender, Chain, Keys, MasterKey, Pin, Salt, SealedRecord, StoreId};
use tacit_store::{MemoryStore, Store};

use crate::derive::tail_bound;
use crate::position::{Label, Place};
use crate::*;

struct Bench {
    forest: Forest,
    store: Arc<MemoryStore>,
    log: Appender,
    /// It stands for every intent. Appending it again gives another proof.
    fence: SealedRecord,
    rng: ChaCha20Rng,
}

impl Bench {
    fn new(geometry: Geometry) -> Self {
        let mut rng = ChaCha20Rng::seed_from_u64(1);
        let keys = Arc::new(Keys::new(StoreId([0; 16]), &MasterKey::generate(&mut rng)));
        let store = Arc::<MemoryStore>::default();
        let fence = Chain::empty(keys.clone()).seal_fence(Salt([0; 16]));
        let log = Appender {
            store: store.clone(),
            pinner: Arc::new(parking_lot::Mutex::new(Pin::default())),
        };
        let pager = tacit_pager::Pager::new(&tacit_pager::Spill::never().with_budget(1 << 10), 0);
        Self { forest: Forest::new(geometry, keys, &pager), log, fence, store, rng }
    }

    /// A forest in which block `n` holds `n`, and every bucket is written.
    fn filled() -> Self {
        let mut bench = Self::new(geometry(1024, 128, 1 << 30));
        for block in (0..1024).cycle().take(3000) {
            bench.access(block, Some(block as u8));
            bench.evict_all();
        }
        assert_eq!(bench.forest.unwritten_buckets(), 0);
        bench
    }

    fn plan(&mut self, blocks: &[Option<BlockId>]) -> (Intent, Reads, Vec<u8>) {
        let intent = self.forest.plan(blocks, 0, &mut self.rng).unwrap();
        let reads = self.forest.reads(&intent, self.log.append(&self.fence).unwrap());
        let bytes = self.store.read_ranges(reads.ranges()).unwrap();
        (intent, reads, bytes)
    }

    /// Returns the block's first byte, and the leaf that was read.
    fn access(&mut self, block: u32, write: Option<u8>) -> (u8, u32) {
        let (intent, reads, bytes) = self.plan(&[Some(BlockId(block))]);
        let mut batch = self.forest.fetch(&intent, &reads.open(bytes).unwrap()).unwrap();
        let data = batch.get_mut(BlockId(block)).unwrap();
        let old = data[0];
        data[0] = write.unwrap_or(old);
        self.forest.commit(batch, &mut self.rng);
        (old, intent.accesses[0].leaf)
    }

    fn start(&mut self) -> Option<Eviction> {
        self.forest.start_eviction(self.fence.mark(), 1, &mut self.rng)
    }

    fn finish(&mut self, eviction: &Eviction) -> Result<()> {
        let (evicted, objects) = eviction.run(self.store.get_all(&eviction.sources()).unwrap())?;
        objects.into_iter().for_each(|(name, object)| self.store.create(&name, object).unwrap());
        self.forest.finish_eviction(evicted, 0);
        Ok(())
    }

    fn evict_all(&mut self) {
        while let Some(eviction) = self.start() {
            self.finish(&eviction).unwrap();
        }
    }

    fn path_of(&self, block: u32) -> u32 {
        self.forest.geometry.leaf(self.forest.positions.get(BlockId(block)).label)
    }

    fn double(&mut self, memory: u64) {
        let doubled = self.forest.geometry.doubled(memory).unwrap();
        self.forest.reshape(Geometry { since: self.forest.started, ..doubled });
    }
}

fn geometry(blocks: u32, block_size: u32, memory: u64) -> Geometry {
    Sizing { blocks, block_size, memory }.derive().unwrap()
}

#[test]
fn a_bucket_that_knows_few_dummies_ahead_reads_the_same_ones() {
    use crate::bucket::{Bucket, permutation};
    let bench = Bench::filled();
    let bucket = bench.forest.buckets.sorted()[0];
    let (order, mut short) =
        (permutation(&bucket.file), Bucket::new(bucket.file.clone(), bucket.snapshot, 5));
    let dummies = std::iter::from_fn(|| short.next_dummy(16));
    assert!(dummies.eq(order[5..bucket.file.level.dummy.into()].iter().copied()));
}

#[test]
fn a_stashed_block_has_its_own_path_read_and_gets_a_fresh_label() {
    let mut bench = Bench::filled();
    let mut stash_hits = 0;
    for _ in 0..200 {
        let (before, path) = (bench.forest.positions.get(BlockId(5)), bench.path_of(5));
        stash_hits += u32::from(before.place == Place::Stash);
        assert_eq!(bench.access(5, None), (5, path));
        assert!(bench.forest.positions.get(BlockId(5)).label != before.label);
        bench.evict_all();
    }
    assert!(stash_hits > 100);
}

#[test]
fn a_duplicate_reads_a_random_path_and_its_slot_can_carry_a_blind_write() {
    let mut bench = Bench::filled();
    let (accesses, label) = (bench.forest.accesses(), bench.forest.positions.get(BlockId(9)).label);
    let (intent, reads, bytes) = bench.plan(&[Some(BlockId(5)); 40]);
    let own = intent.accesses.iter().filter(|access| access.leaf == bench.path_of(5));
    assert!(own.count() < 30);
    assert_eq!(intent.accesses.iter().filter(|access| access.block == BlockId::NONE).count(), 39);
    let mut batch = bench.forest.fetch(&intent, &reads.open(bytes).unwrap()).unwrap();
    batch.add(BlockId(9))[0] = 77;
    let commit = bench.forest.commit(batch, &mut bench.rng);
    assert_eq!(commit.0.len(), 40 * bench.forest.geometry.entry_bytes());
    assert!(bench.forest.positions.get(BlockId(9)).label != label);
    assert_eq!((bench.forest.accesses(), bench.access(9, None).0), (accesses + 40, 77));
}

#[test]
fn a_flipped_bit_in_any_slot_fails_the_batch_or_the_eviction_alike() {
    let mut bench = Bench::filled();
    let (_, reads, bytes) = bench.plan(&[Some(BlockId(1)), None, Some(BlockId(2))]);
    let slot_bytes = bench.forest.geometry.slot_bytes();
    for at in (20..bytes.len()).step_by(slot_bytes) {
        let mut flipped = bytes.clone();
        flipped[at] ^= 1;
        assert!(matches!(reads.open(flipped), Err(tacit_log::Error::Damaged(_))));
    }
    let bucket = bench.forest.buckets().next().unwrap();
    let object = bench.store.get(&bucket.name).unwrap();
    for at in (4..object.len()).step_by(slot_bytes) {
        let mut flipped = object.clone();
        flipped[at] ^= 1;
        assert!(bucket.open(&mut flipped).is_err());
    }
}

#[test]
fn writes_during_the_latest_possible_evictions_are_kept_through_every_kind_of_doubling() {
    let mut bench = Bench::filled();
    let mut model: Vec<u8> = (0..1024).map(|block| block as u8).collect();
    let (mut running, mut budgets) =
        (std::collections::VecDeque::new(), vec![1 << 30, 0, 0, 0, 1 << 30]);
    let (first, mut flushed) = (bench.forest.geometry.clone(), bench.forest.flushed());
    for step in 0..60_000 {
        running.extend(std::iter::from_fn(|| bench.start()));
        assert!(running.len() <= bench.forest.geometry.trees() as usize);
        if step > 5000
            && bench.forest.may_double()
            && let Some(memory) = budgets.pop()
        {
            bench.double(memory);
            model.resize(2 * model.len(), 0);
        }
        if bench.forest.room() == 0 {
            bench.finish(&running.pop_front().unwrap()).unwrap();
            assert!(std::mem::replace(&mut flushed, bench.forest.flushed()) <= flushed);
        }
        let (block, value) = (bench.rng.random_range(0..model.len() as u32), bench.rng.random());
        let path = bench.path_of(block);
        let is_known = bench.forest.positions.get(BlockId(block)).place != Place::Nowhere;
        let (old, read) = bench.access(block, Some(value));
        assert_eq!(old, std::mem::replace(&mut model[block as usize], value));
        assert!(!is_known || read == path);
    }
    let last = &bench.forest.geometry;
    assert_eq!((last.blocks, last.trees()), (32 * 1024, 4 * first.trees()));
    assert!(last.levels.len() > first.levels.len());
    assert!(bench.forest.may_double() && bench.forest.unwritten_buckets() == 0);
}

#[test]
fn a_worker_gives_the_same_results_in_messages_whose_sizes_show_nothing() {
    let sizes = |blocks: fn(u32) -> Option<BlockId>| {
        let (mut bench, mut sizes) = (Bench::filled(), Vec::new());
        let keys = bench.forest.keys.clone();
        bench.double(1 << 30);
        for round in 0..100 {
            let blocks: Vec<_> = (round * 10..round * 10 + 10).map(blocks).collect();
            let (intent, reads, bytes) = bench.plan(&blocks);
            let Ok(WorkerRequest::Read(far)) = WorkerRequest::decode(&reads.request(), &keys)
            else {
                panic!()
            };
            assert_eq!(far.ranges(), reads.ranges());
            let answer = far.answer(&far.open(bytes).unwrap());
            sizes.extend([answer.len(), reads.request().len() - 46 * reads.ranges().len()]);
            let batch = bench.forest.fetch(&intent, &reads.answered(answer).unwrap()).unwrap();
            assert!(blocks.iter().flatten().all(|&id| batch.get(id).unwrap()[0] == id.0 as u8));
            bench.forest.commit(batch, &mut bench.rng);
            while let Some(eviction) = bench.start() {
                let Ok(WorkerRequest::Evict(far)) =
                    WorkerRequest::decode(&eviction.request(), &keys)
                else {
                    panic!()
                };
                let sources = bench.store.get_all(&far.sources()).unwrap();
                let (evicted, objects) = far.run(sources.clone()).unwrap();
                assert_eq!(objects, eviction.run(sources).unwrap().1);
                objects
                    .into_iter()
                    .for_each(|(name, object)| bench.store.create(&name, object).unwrap());
                sizes.extend([eviction.request().len(), evicted.answer().len()]);
                bench.forest.finish_eviction(eviction.answered(&evicted.answer()).unwrap(), 0);
            }
        }
        sizes
    };
    let distinct = sizes(|block| Some(BlockId(block)));
    assert_eq!((sizes(|_| Some(BlockId(7))), sizes(|_| None)), (distinct.clone(), distinct));
}

#[test]
fn a_bound_that_is_hit_is_an_error_and_loses_nothing() {
    let mut geometry = geometry(1024, 128, 1 << 30);
    geometry.levels.iter_mut().for_each(|level| level.real = 1);
    let mut bench = Bench::new(geometry);
    (0..200).for_each(|block| _ = bench.access(block, Some(block as u8)));
    let eviction = bench.start().unwrap();
    assert_eq!(bench.finish(&eviction), Err(Error::BoundHit("a bucket ran out of real slots")));
    assert_eq!(bench.access(7, None).0, 7);
}

#[test]
fn a_stash_past_its_bound_stops_accesses_until_an_eviction_drains_it() {
    let mut bench = Bench::new(geometry(4096, 128, 1 << 30));
    let (bound, mut written) = (bench.forest.geometry.stash_bound(), 0);
    let error = loop {
        // As if evictions were never due.
        (bench.forest.accesses, written) = (0, written + 1);
        bench.access(written, Some(7));
        if let Err(error) = bench.forest.plan(&[], 1, &mut bench.rng) {
            break error;
        }
        bench.forest.commit(crate::EpochBlocks::new(1, 128), &mut bench.rng);
    };
    assert_eq!(
        (error, written.into()),
        (Error::BoundHit("the stash has passed its bound"), bound + 1)
    );
    bench.forest.accesses = bench.forest.geometry.period.into();
    bench.evict_all();
    assert_eq!(bench.access(1, None).0, 7);
}

#[test]
fn evictions_go_in_reverse_lexicographic_order_across_a_doubling() {
    let levels = [2, 0].map(|shift| Level { shift, real: 1, dummy: 1 }).into();
    let small = Geometry { base: 2, levels, ..geometry(1024, 128, 1 << 30) };
    let leaves =
        |geometry: &Geometry| (0..9).map(|n| geometry.eviction_leaf(n)).collect::<Vec<_>>();
    assert_eq!(leaves(&small), [0, 4, 2, 6, 1, 5, 3, 7, 0]);
    assert_eq!(leaves(&small.doubled(u64::MAX).unwrap()), [0, 8, 4, 12, 2, 10, 6, 14, 1]);
    assert_eq!(
        [0, (1 << 63) - 1, 1 << 63, u64::MAX].map(|at| small.tree_of(Label(at))),
        [0, 0, 1, 1]
    );
}

#[test]
fn doubling_keeps_the_stash_within_memory() {
    let first = geometry(1 << 16, 1024, 160 << 20);
    let all = std::iter::successors(Some(first), |last| last.doubled(160 << 20));
    for geometry in all.take(15) {
        let stash = u64::from(geometry.trees()) * u64::from(geometry.period) / 2 * 1024;
        assert!(stash < 160 << 20 && geometry.memory() < 256 << 20, "{geometry:?}");
    }
}

#[test]
fn tail_bounds_hold_against_the_exact_poisson_tail() {
    for mean in [0.5, 16.0, 2189.0, 6026.0f64] {
        let log2_tail = |bound: u64| {
            let ln_first = -mean + (1..=bound + 1).map(|k| (mean / k as f64).ln()).sum::<f64>();
            let rest = (bound + 2..bound + 5000)
                .scan(1.0, |term, k| Some(*term * mean / k as f64).inspect(|next| *term = *next));
            (ln_first + (1.0 + rest.sum::<f64>()).ln()) / std::f64::consts::LN_2
        };
        assert!((-92.0..-80.0).contains(&log2_tail(tail_bound(mean))), "{mean}");
    }
}

#[test]
fn geometry_meets_the_budgets_and_adds_levels_to_fit_memory() {
    let usual = geometry(1 << 21, 192, 256 << 20);
    let path: usize = usual.levels.iter().map(|level| level.slots()).sum();
    assert_eq!(usual.levels.len(), 2);
    assert!(2 * path / usual.period as usize + 2 < 25);
    assert!(usual.stored_bytes() < 21 * (192 << 21) / 10);

    let large = geometry(1 << 26, 1024, 256 << 20);
    assert!(large.levels.len() > 2);
    assert!(u64::from(large.trees()) * u64::from(large.period) / 2 * 1024 < 256 << 20);
    let needed =
        Sizing { blocks: 1024, block_size: 1 << 20, memory: 1 << 20 }.derive().unwrap_err();
    assert!(Sizing { blocks: 1024, block_size: 1 << 20, memory: needed }.derive().is_ok());
}

#[test]
fn fuzzed_requests_and_answers_are_refused_or_keep_to_the_geometry() {
    let mut bench = Bench::filled();
    let eviction = (0..).find_map(|block| (bench.access(block, None), bench.start()).1).unwrap();
    let (_, reads, _) = bench.plan(&[Some(BlockId(1)), None]);
    tacit_harness::fuzz(&[reads.request(), eviction.request()], 5000, |bytes| {
        match WorkerRequest::decode(bytes, &bench.forest.keys) {
            Ok(WorkerRequest::Read(reads))
                if let Ok(bytes) = bench.store.read_ranges(reads.ranges()) =>
            {
                let answer = reads.open(bytes).map(|opened| reads.answer(&opened));
                assert!(answer.ok().is_none_or(|answer| reads.answered(answer).is_ok()));
            }
            Ok(WorkerRequest::Evict(it))
                if let Ok(sources) = bench.store.get_all(&it.sources()) =>
            {
                if let Ok((_, buckets)) = it.run(sources) {
                    let lengths = buckets.iter().map(|new| new.1.len());
                    assert!(lengths.eq(it.targets().iter().map(|file| file.bytes)));
                }
            }
            _ => {}
        }
    });
    let (evicted, _) = eviction.run(bench.store.get_all(&eviction.sources()).unwrap()).unwrap();
    tacit_harness::fuzz(&[evicted.answer()], 5000, |bytes| {
        let written = eviction.answered(bytes).into_iter().flat_map(|evicted| evicted.written);
        assert!(written.flat_map(|bucket| bucket.blocks).all(|(block, ..)| block.0 < 1024));
    });
}
