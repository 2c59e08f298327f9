//! What the store sees follows from public counts and fresh randomness alone.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
use rand::RngExt;
use tacit_store::{Ranges, Request};

use super::sim::{Disk, Seen, Sim, Tap, rng};
use super::workload::{Op, Script, get, key, set};
use crate::executor::Mode;

pub const KEYS: u32 = 600;

/// A store with records in it, and every bucket written.
pub fn warm_disk() -> Disk {
    let disk = Disk::new(2048, 64 << 10).with_pieces(4, 400);
    let mut sim = Sim::open(&disk, 1);
    while sim.stats().unwritten_buckets > 0 {
        sim.run(&(0..KEYS).map(|number| set(number, 100).into()).collect::<Vec<_>>());
    }
    sim.drain();
    disk
}

pub type Workload = fn(u32) -> Op;

pub const WORKLOADS: [(&str, Workload); 6] = [
    ("uniform", |draw| get(draw % KEYS)),
    ("hot key", |_| get(7)),
    ("all miss", |draw| get(KEYS + draw % 1000)),
    ("all write", |draw| set(draw % (2 * KEYS), draw as usize % 125)),
    ("all delete", |draw| Op::Delete(key(draw % KEYS))),
    ("expiring", |draw| Op::Set(format!("{:064}", draw % 99).into(), "x".into(), Some(1100))),
];

/// What the store sees of a workload, in pipelines whose lengths are the same for every workload.
fn trace(disk: &Disk, seed: u64, workload: Workload) -> Vec<Seen> {
    let (mut sim, mut lengths, mut draws) = (Sim::open(&disk.copy(), seed), rng(5), rng(seed));
    for _ in 0..200 {
        let scripts: Vec<Script> =
            (0..lengths.random_range(1..60)).map(|_| workload(draws.random()).into()).collect();
        assert!(sim.run(&scripts).iter().all(Result::is_ok));
        sim.clock.unix += 1;
    }
    sim.drain();
    std::mem::take(&mut *sim.tap.trace.lock())
}

/// A request without what is drawn at random: salts, and which slots a batch reads.
fn shape(seen: &Seen) -> String {
    let unsalted = |name: &String| match name.starts_with("bucket") || name.starts_with("piece") {
        true => name[..name.len() - 32].to_owned(),
        false => name.clone(),
    };
    match seen {
        Seen::Get(names) => format!("get {:?}", names.iter().map(unsalted).collect::<Vec<_>>()),
        Seen::Delete(names) => {
            format!("delete {:?}", names.iter().map(unsalted).collect::<Vec<_>>())
        }
        Seen::Create(name, len) => format!("create {} {len}", unsalted(name)),
        Seen::Ranges(batch) => format!("ranges {}", batch.iter().map(Ranges::bytes).sum::<usize>()),
        other => format!("{other:?}"),
    }
}

fn batches(trace: &[Seen]) -> impl Iterator<Item = &Vec<Ranges>> {
    trace.iter().filter_map(|seen| if let Seen::Ranges(batch) = seen { Some(batch) } else { None })
}

/// A bucket's tree and node.
fn bucket_number(name: &str) -> u64 {
    u64::from_str_radix(name["bucket/".len()..].split('-').next().unwrap(), 16).unwrap()
}

/// Whether counts are too uneven for equal chances: Pearson's statistic, six deviations out.
fn is_skewed(counts: &[u64]) -> bool {
    let (mean, freedom) =
        (counts.iter().sum::<u64>() as f64 / counts.len() as f64, counts.len() as f64 - 1.0);
    let statistic: f64 = counts.iter().map(|&count| (count as f64 - mean).powi(2) / mean).sum();
    statistic > freedom + 6.0 * (2.0 * freedom).sqrt()
}

#[test]
fn every_workload_gives_the_store_the_same_shape() {
    let disk = warm_disk();
    let shapes =
        |seed, workload| trace(&disk, seed, workload).iter().map(shape).collect::<Vec<_>>();
    let reference = shapes(10, WORKLOADS[0].1);
    for kind in ["create bucket", "create piece", "create floor", "delete", "Trim", "ranges"] {
        assert!(reference.iter().any(|line| line.starts_with(kind)), "the trace has no {kind}");
    }
    for (seed, (name, workload)) in (11..).zip(&WORKLOADS[1..]) {
        let other = shapes(seed, *workload);
        assert_eq!(other.iter().zip(&reference).find(|(a, b)| a != b), None, "{name}");
        assert_eq!(other.len(), reference.len(), "{name}");
    }
    assert_ne!(shapes(20, |draw| set(draw % KEYS, 200)), reference, "a leak would not show");
}

#[test]
fn reads_are_sorted_uniform_and_never_repeat_a_slot() {
    let disk = warm_disk();
    let geometry = &disk.layout.geometry;
    let (leaves, slots) = (geometry.width(geometry.levels[0]), geometry.levels[0].slots() as u64);
    for (seed, (name, workload)) in (30..).zip(WORKLOADS) {
        let trace = trace(&disk, seed, workload);
        let (mut read, mut by_leaf, mut by_eighth) =
            (HashSet::new(), BTreeMap::<u64, u64>::new(), [0; 8]);
        for batch in batches(&trace) {
            assert!(batch.is_sorted_by_key(|ranges| bucket_number(&ranges.name)), "{name}");
            for ranges in batch {
                assert!(ranges.offsets.is_sorted(), "{name}");
                assert!(
                    ranges.offsets.iter().all(|&at| read.insert((ranges.name.clone(), at))),
                    "{name}"
                );
                let number = bucket_number(&ranges.name);
                if number < leaves.into() {
                    *by_leaf.entry(number).or_default() += ranges.offsets.len() as u64;
                    ranges.offsets.iter().for_each(|at| {
                        by_eighth[(at / ranges.len as u64 * 8 / slots) as usize] += 1
                    });
                }
            }
        }
        assert_eq!(by_leaf.len(), leaves as usize, "{name}");
        assert!(!is_skewed(&by_leaf.into_values().collect::<Vec<_>>()), "{name}: leaves");
        assert!(!is_skewed(&by_eighth), "{name}: slots {by_eighth:?}");
    }
}

#[test]
fn a_command_costs_the_same_hit_or_miss() {
    let mut sim = Sim::open(&warm_disk(), 2);
    for number in [3, 9999] {
        assert_eq!(sim.cost(get(number)), 1);
        assert_eq!(sim.cost(Script(vec![get(number), get(number)])), 2);
        assert_eq!(sim.cost(Op::Append(key(number), "grow".into())), 2);
        assert_eq!(sim.cost(Op::Delete(key(number))), 1);
        assert_eq!(sim.cost(set(number, 1)), 1);
        assert_eq!(sim.cost(set(number, 124)), 1);
    }
    for (len, cost) in [(64, 1), (65, 2), (1000, 16), (4096, 64)] {
        let key = Bytes::from(vec![b'k'; len]);
        for op in [
            Op::Get(key.clone()),
            Op::Set(key.clone(), "v".into(), None),
            Op::Get(key.clone()),
            Op::Delete(key),
        ] {
            assert_eq!(sim.cost(op), cost);
        }
    }
    // One more access publishes a transaction that was spread over epochs.
    for (blocks, cost) in [(2, 2), (3, 4), (17, 32), (32, 32), (257, 513), (512, 513)] {
        assert_eq!(sim.cost(set(1, blocks * 128)), cost);
        assert_eq!(sim.cost(get(1)), cost);
    }
}

#[test]
fn a_pipeline_shares_one_epoch() {
    let mut sim = Sim::open(&warm_disk(), 2);
    let scripts: Vec<Script> =
        (0..30).flat_map(|len| [set(9000, len).into(), get(9000).into()]).collect();
    let ticket = sim.submit(scripts);
    let results = sim.wait(&ticket);
    assert_eq!(results.len(), 60);
    assert_eq!(results[59].as_ref().unwrap()[0].as_ref().unwrap().len(), 29);
    assert_eq!(batches(&sim.tap.trace.lock()).count(), 1);
}

#[test]
fn recovery_repeats_an_open_intent_and_relabels_its_blocks() {
    let disk = warm_disk();
    let scripts: Vec<Script> = (0..40).map(|number| get(number).into()).collect();
    let mut sim = Sim::open(&disk, 2);
    sim.run(&scripts[..20]);
    sim.drain();
    *sim.tap.after.lock() = Some(Box::new(|request| match request {
        Request::Ranges(_) => Err(tacit_store::Error::Failed("crash".to_owned())),
        _ => Ok(()),
    }));
    sim.submit(scripts.clone());
    (0..2).for_each(|_| assert!(sim.step()));
    let interrupted = batches(&sim.tap.trace.lock()).last().unwrap().clone();

    let tap = Arc::<Tap>::default();
    let mut sim = Sim::open_tapped(&disk, 3, Arc::clone(&tap)).unwrap();
    assert_eq!(batches(&tap.trace.lock()).collect::<Vec<_>>(), [&interrupted]);
    sim.run(&scripts);
    let paths = |batch: &Vec<Ranges>| {
        batch.iter().map(|r| (bucket_number(&r.name), r.offsets.len())).collect::<Vec<_>>()
    };
    assert_ne!(paths(batches(&tap.trace.lock()).last().unwrap()), paths(&interrupted));
}

#[test]
fn a_deleted_value_leaves_the_forest() {
    let disk = warm_disk();
    let mut sim = Sim::open(&disk, 2);
    let secret = b"a value that must not linger";
    let count = |disk: &Disk| {
        let (mut state, _) = tacit_epoch::read_state::<tacit_kv::records::Records>(
            &*disk.store,
            &disk.identity(),
            || Ok(()),
        )
        .unwrap();
        state.finish().unwrap();
        let found = state.forest.buckets().map(|bucket| {
            let mut object = tacit_store::Store::get(&*disk.store, &bucket.name).unwrap();
            bucket
                .open(&mut object)
                .unwrap()
                .filter(|slot| slot.windows(secret.len()).any(|w| w == secret))
                .count()
        });
        found.sum::<usize>()
    };
    let churn = |sim: &mut Sim| {
        sim.run(&vec![get(99_999).into(); 3000]);
        sim.drain();
    };
    sim.one(Script(vec![Op::Set(key(9001), secret[..].into(), None), set(9002, 5)])).unwrap();
    sim.one(Op::Set(key(9003), secret.repeat(9).into(), None)).unwrap();
    churn(&mut sim);
    assert!(count(&disk) >= 3);
    sim.one(Script(vec![Op::Delete(key(9001)), Op::Delete(key(9003))])).unwrap();
    churn(&mut sim);
    assert_eq!(count(&disk), 0);
}

#[test]
fn a_transaction_that_is_spread_over_epochs_looks_the_same_hit_or_miss() {
    let long = |number: u32| Bytes::from(format!("{number:0150}"));
    let disk = Disk::new(2048, 256 << 10);
    let mut sim = Sim::open(&disk, 1);
    sim.one(Script((0..400).map(|number| Op::Set(long(number), "v".into(), None)).collect()))
        .unwrap();
    sim.drain();
    let ops: [fn(Bytes) -> Op; 5] = [
        Op::Get,
        Op::Take,
        Op::Delete,
        |key| Op::Expire(key, None),
        |key| Op::Append(key, "more".into()),
    ];
    for op in ops {
        let records = |first: u32| {
            let mut sim = Sim::open(&disk.copy(), first.into());
            sim.one(Script((first..first + 400).map(|number| op(long(number))).collect())).unwrap();
            let trace = sim.tap.trace.lock();
            trace
                .iter()
                .filter(|seen| matches!(seen, Seen::Append(..)))
                .cloned()
                .collect::<Vec<_>>()
        };
        let hits = records(0);
        assert!(hits.len() > 4);
        assert_eq!((records(300), records(400)), (hits.clone(), hits), "{:?}", op(Bytes::new()));
    }
}

#[test]
fn a_read_beside_a_long_transaction_costs_one_access_whichever_key_it_names() {
    let disk = warm_disk();
    let writes: Workload = |number| set(number, 50);
    for (op, delay) in
        [writes, get].into_iter().flat_map(|op| (0..12).map(move |delay| (op, delay)))
    {
        let total = |number| {
            let mut sim = Sim::open(&disk.copy(), 1);
            let long = Script((0..300).map(op).collect());
            let ticket = sim.submit_as(1, Mode::Apply, vec![long, get(number).into()]);
            (0..delay).for_each(|_| drop(sim.one(get(number))));
            let settled = sim.wait(&ticket).len();
            sim.stats().accesses + 2 - settled as u64
        };
        assert_eq!(total(7), total(500), "{delay}");
    }
}

#[test]
fn an_export_reads_whole_buckets_in_a_public_order() {
    let disk = warm_disk();
    let (tap, mut requests_at_each_record) = (Arc::<Tap>::default(), Vec::new());
    disk.export(Arc::clone(&tap), || requests_at_each_record.push(tap.trace.lock().len()));

    let trace = tap.trace.lock();
    assert_eq!(requests_at_each_record, vec![trace.len(); KEYS as usize]);
    assert!(!trace.iter().any(|seen| matches!(seen, Seen::Ranges(_) | Seen::Append(..))));
    let read =
        trace.iter().flat_map(|seen| if let Seen::Get(names) = seen { &names[..] } else { &[] });
    let mut all = disk.names("bucket");
    all.sort_by_key(|name| bucket_number(name));
    assert!(read.filter(|name| name.starts_with("bucket")).eq(&all));
}
