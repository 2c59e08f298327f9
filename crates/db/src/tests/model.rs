//! The engine gives the answers of a plain map.

use std::sync::{Arc, mpsc};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::RngExt;

use super::oracle::Model;
use super::sim::{Disk, Sim, rng};
use super::workload::{Answer, Op, Script, get, key, set};
use crate::executor::{Message, Mode, SessionId, Submission};
use crate::{Error, Pipeline, Prefetch, Result, Txn};

pub fn check_all(sim: &mut Sim, model: &Model) {
    assert!(sim.one(Op::Dump).unwrap() == model.dump(sim.clock.unix), "the records differ");
}

pub fn check_nothing_leaks(sim: &mut Sim) {
    sim.one(Op::Clear).unwrap();
    let stats = sim.stats();
    assert_eq!(
        (stats.keys, stats.expiring_keys, stats.used_bytes, stats.directory_bytes),
        (0, 0, 0, 0)
    );
}

/// Runs random pipelines with restarts, and returns how many transactions found the store full.
fn pipelines(seed: u64, disk: &Disk, largest: u32) -> usize {
    let (mut rng, mut model, mut sim, mut full) =
        (rng(seed), Model::default(), Sim::open(disk, seed), 0);
    for round in 0..150 {
        let now = sim.clock.unix + rng.random_range(0..3);
        sim.clock.unix = now;
        sim.eagerness = [0.05, 0.5, 0.95][round / 10 % 3];
        let scripts: Vec<Script> = (0..rng.random_range(1..40))
            .map(|_| Script::random(&mut rng, 150, now, largest))
            .collect();
        for (script, result) in scripts.iter().zip(sim.run(&scripts)) {
            if result == Err(Error::Full) {
                full += 1;
            } else {
                assert!(
                    result == model.run(script, now),
                    "seed {seed}, round {round}: {:?}",
                    result.err()
                );
            }
        }
        if round % 15 == 14 {
            sim = Sim::open(disk, rng.random());
            sim.clock.unix = now;
            check_all(&mut sim, &model);
        }
    }
    assert!(sim.stats().evictions > 50 && !disk.names("piece").is_empty());
    check_nothing_leaks(&mut sim);
    full
}

#[test]
fn pipelines_agree_with_a_plain_map_across_restarts() {
    for seed in 0..4 {
        assert_eq!(pipelines(seed, &Disk::new(8192, 128 << 10).with_pieces(8, 150), 20_000), 0);
    }
}

#[test]
fn pipelines_agree_with_a_plain_map_with_super_blocks() {
    for (seed, mode) in (4..).zip([Prefetch::Static, Prefetch::Adaptive].repeat(2)) {
        let disk = |blocks, directory| {
            Disk::new(blocks, directory).with_pieces(4, 100).with_prefetch(mode, 1 << (seed + 7))
        };
        assert_eq!(pipelines(seed, &disk(8192, 128 << 10), 20_000), 0);
        assert!(pipelines(seed, &disk(64, 16 << 10), 3000) > 20);
    }
}

#[test]
fn a_store_that_keeps_filling_up_refuses_whole_and_stays_right() {
    for seed in (10..15).chain([223]) {
        assert!(pipelines(seed, &Disk::new(64, 16 << 10).with_pieces(4, 100), 3000) > 20);
    }
}

/// A transaction that notes when it ran for real, which for the last run is its place in the order.
struct Stamped {
    script: Script,
    answer: Answer,
    runs: Arc<Mutex<u64>>,
    stamp: u64,
    done: mpsc::Sender<Finished>,
}

type Finished = (u64, Script, Result<Answer>);

impl Pipeline for Stamped {
    fn transactions(&self) -> usize {
        1
    }

    fn run(&mut self, _: usize, txn: &mut Txn<'_>) -> Result<()> {
        *self.runs.lock() += 1;
        self.stamp = *self.runs.lock();
        self.script.run(txn).map(|answer| self.answer = answer)
    }

    fn settle(self: Box<Self>, mut results: Vec<Result<()>>) {
        let Self { stamp, script, answer, done, .. } = *self;
        done.send((stamp, script, results.remove(0).map(|()| answer))).unwrap();
    }
}

fn submit_stamped(
    sim: &mut Sim,
    session: u64,
    script: Script,
    runs: &Arc<Mutex<u64>>,
    done: &mpsc::Sender<Finished>,
) {
    let stamped = Stamped {
        script,
        answer: Answer::new(),
        runs: Arc::clone(runs),
        stamp: 0,
        done: done.clone(),
    };
    sim.tell(Message::Submit(Submission::new(SessionId(session), Mode::Apply, Box::new(stamped))));
}

/// Checks that running the transactions one after another gives the same answers and records.
fn check_history(sim: &mut Sim, mut history: Vec<Finished>) {
    history.sort_by_key(|(stamp, ..)| *stamp);
    let mut model = Model::default();
    for (stamp, script, result) in history {
        assert!(result == model.run(&script, 1000), "run {stamp}: {:?}", result.err());
    }
    check_all(&mut Sim::open(&sim.disk.copy(), 1), &model);
    check_all(sim, &model);
    check_nothing_leaks(sim);
}

#[test]
fn concurrent_long_and_short_transactions_are_serializable() {
    for (seed, mode) in (20..).zip([Prefetch::Off, Prefetch::Static, Prefetch::Adaptive].repeat(3))
    {
        let disk = Disk::new(8192, 128 << 10).with_pieces(4, 200).with_prefetch(mode, 8 << 10);
        let (mut rng, mut sim, runs) = (rng(seed), Sim::open(&disk, seed), Arc::default());
        let (done, history) = mpsc::channel();
        for session in 0..1200 {
            let mut script = Script::random(&mut rng, 25, 1000, 25_000);
            script.0.extend(rng.random_bool(0.03).then(|| set(rng.random_range(2..25), 20_000)));
            submit_stamped(&mut sim, session, script, &runs, &done);
            (0..rng.random_range(0..4)).for_each(|_| _ = sim.step());
            if rng.random_bool(0.2) {
                sim.cancel(session.saturating_sub(rng.random_range(0..20)));
            }
        }
        sim.drain();
        let mut history: Vec<_> = history.try_iter().collect();
        assert_eq!(history.len(), 1200);
        history.retain(|(.., result)| !matches!(result, Err(Error::Unavailable(why)) if why.contains("gave up")));
        check_history(&mut sim, history);
    }
}

#[test]
fn large_deletes_in_a_crowded_directory_agree_with_a_plain_map() {
    for seed in 30..34 {
        let mut disk = Disk::new(1024, 16 << 10).with_pieces(4, 150);
        disk.layout.piece_room = 5 << 10;
        let (mut rng, mut sim, runs) = (rng(seed), Sim::open(&disk, seed), Arc::default());
        let (done, history) = mpsc::channel();
        for session in 0..1500 {
            let first = rng.random_range(0..600);
            let script = match rng.random_range(0..60) {
                0 => Script((first..first + 150).map(|number| Op::Delete(key(number))).collect()),
                1 => Script((first..first + 70).map(|number| set(number, 2)).collect()),
                _ => Script((first..first + 12).map(|number| set(number, 1)).collect()),
            };
            submit_stamped(&mut sim, session, script, &runs, &done);
            (0..rng.random_range(0..4)).for_each(|_| _ = sim.step());
        }
        sim.drain();
        let history: Vec<_> =
            history.try_iter().filter(|(.., result)| *result != Err(Error::Full)).collect();
        check_history(&mut sim, history);
    }
}

#[test]
fn small_records_share_blocks_and_a_full_store_reads_overwrites_and_deletes() {
    let mut sim = Sim::open(&Disk::new(64, 64 << 10), 1);
    let scripts: Vec<Script> = (0..300).map(|number| set(number, 28).into()).collect();
    let results = sim.run(&scripts);
    // Four records of 28 + 4 bytes fill a block.
    assert!(
        results[..256].iter().all(Result::is_ok)
            && results[256..].iter().all(|r| *r == Err(Error::Full))
    );
    assert_eq!(sim.one(get(7)), Ok(vec![Some(vec![7; 28].into())]));
    assert_eq!(sim.cost(set(7, 28)), 1);
    assert_eq!(sim.one(Script(vec![Op::Delete(key(1)), set(999, 100)])), Err(Error::Full));
    assert_eq!(sim.one(get(1)), Ok(vec![Some(vec![1; 28].into())]));
    sim.one(Script((0..200).map(|number| Op::Delete(key(number))).collect())).unwrap();
    let again: Vec<Script> = (1000..1200).map(|number| set(number, 28).into()).collect();
    assert!(sim.run(&again).iter().all(Result::is_ok));
}

#[test]
fn long_values_reuse_the_holes_that_small_records_leave() {
    for (mode, blocks) in [(Mode::Apply, 20), (Mode::Apply, 450), (Mode::Load, 450)] {
        let disk = Disk::new(1024, 256 << 10);
        let (mut sim, mut model) = (Sim::open(&disk, 1), Model::default());
        let halve = (0..4096).step_by(2).map(|number| Op::Delete(key(number)));
        let scripts: Vec<Script> =
            (0..4096).map(|number| set(number, 28)).chain(halve).map(Script::from).collect();
        assert!(sim.run(&scripts).iter().all(Result::is_ok));
        model
            .run(&Script(scripts.into_iter().flat_map(|script| script.0).collect()), 1000)
            .unwrap();

        assert_eq!(sim.one(set(9999, 513 * 128)), Err(Error::Full));
        let long = Script::from(set(9999, blocks * 128));
        let ticket = sim.submit_as(9, mode, vec![long.clone()]);
        assert_eq!(sim.wait(&ticket), [model.run(&long, 1000)]);
        let ticket = sim.submit_as(9, Mode::Publish, vec![Script(vec![])]);
        sim.wait(&ticket);
        check_all(&mut Sim::open(&disk, 2), &model);
    }
}

#[test]
fn a_full_directory_still_deletes_many_keys_at_once() {
    let mut disk = Disk::new(64, 16 << 10).with_pieces(1, 100);
    disk.layout.piece_room = 16 << 10;
    let mut sim = Sim::open(&disk, 1);
    let stored = (1000..).take_while(|&number| sim.one(set(number, 0)).is_ok()).count();
    assert_eq!(stored, (16 << 10) / (23 + 7));
    let delete = |numbers: std::ops::Range<u32>| {
        Script(numbers.map(|number| Op::Delete(key(number))).collect())
    };
    // One that is given up leaves marks behind, which must not delete anything later.
    sim.submit_as(1, Mode::Apply, vec![delete(1000..1540)]);
    (0..8).for_each(|_| assert!(sim.step()));
    sim.cancel(1);
    let ticket = sim.submit_as(2, Mode::Apply, vec![delete(1180..1540)]);
    (0..3).for_each(|_| drop(sim.one(set(1201, 0))));
    loop {
        // A crash at any point leaves all the keys, or none.
        let left = Sim::open(&disk.copy(), 2).stats().keys as usize;
        if let Ok(results) = ticket.try_recv() {
            assert!(results[0].is_ok());
            assert_eq!((left, sim.stats().keys as usize), (stored - 360, stored - 360));
            break;
        }
        assert!(left == stored || left == stored - 360);
        sim.step();
    }
}

#[test]
fn expired_records_give_their_room_back_and_start_no_epoch() {
    let mut sim = Sim::open(&Disk::new(16, 16 << 10), 1);
    sim.one(Op::Set(key(1), vec![1; 2048].into(), Some(2000))).unwrap();
    assert_eq!(sim.one(set(2, 10)), Err(Error::Full));
    sim.drain();
    let requests = sim.tap.trace.lock().len();
    sim.clock.unix = 2000;
    sim.time_out();
    sim.drain();
    assert_eq!(sim.tap.trace.lock().len(), requests);
    sim.one(set(2, 2048)).unwrap();
    // The expiry is in the log, so a clock that goes back cannot bring the record back.
    assert_eq!(Sim::open(&sim.disk, 2).one(get(1)), Ok(vec![None]));
}

#[test]
fn a_long_transaction_leaves_room_for_short_ones() {
    let mut sim = Sim::open(&Disk::new(8192, 64 << 10), 1);
    let long = sim.submit_as(1, Mode::Apply, vec![set(1, 500_000).into()]);
    for _ in 0..5 {
        assert_eq!(sim.one(get(1)), Ok(vec![None]));
    }
    assert_eq!(sim.wait(&long), [Ok(vec![])]);
    assert_eq!(sim.one(get(1)), Ok(vec![Some(Bytes::from(vec![1; 500_000]))]));
}

#[test]
fn a_bulk_load_appears_whole_or_not_at_all() {
    let disk = Disk::new(1024, 64 << 10).with_pieces(4, 100);
    let mut sim = Sim::open(&disk, 1);
    sim.one(set(5, 300)).unwrap();
    let load = |sim: &mut Sim, mode, numbers: std::ops::Range<u32>| {
        let ticket =
            sim.submit_as(9, mode, vec![Script(numbers.map(|number| set(number, 40)).collect())]);
        sim.wait(&ticket).remove(0).unwrap();
    };
    load(&mut sim, Mode::Load, 0..600);
    sim.cancel(9);
    assert_eq!(sim.stats().used_bytes, 3 * 128);
    load(&mut sim, Mode::Load, 0..500);
    load(&mut sim, Mode::Load, 400..900);
    assert_eq!(sim.stats().keys, 1);
    assert_eq!(Sim::open(&disk.copy(), 2).stats().used_bytes, 3 * 128);
    load(&mut sim, Mode::Publish, 0..0);
    for sim in [&mut Sim::open(&disk.copy(), 3), &mut sim] {
        assert_eq!((sim.stats().keys, sim.stats().used_bytes), (900, 900 * 44));
        assert_eq!(sim.one(get(5)), Ok(vec![Some(vec![5; 40].into())]));
    }
}

#[test]
fn a_write_between_a_collected_stage_and_its_publication_stays_overwritten() {
    let disk = Disk::new(256, 16 << 10).with_pieces(4, 100);
    let mut sim = Sim::open(&disk, 1);
    let all = |len| Script((0..20).map(|number| set(number, len)).collect());
    let idle = |sim: &mut Sim, accesses| sim.run(&vec![get(99).into(); accesses]);
    let ticket = sim.submit_as(9, Mode::Load, vec![all(7)]);
    sim.wait(&ticket);
    idle(&mut sim, 2000);
    sim.one(all(3)).unwrap();
    let ticket = sim.submit_as(9, Mode::Publish, vec![Script(vec![])]);
    sim.wait(&ticket);
    // The pieces pass the publication one by one, while the log still holds the write before it.
    for _ in 0..40 {
        idle(&mut sim, 20);
        assert_eq!(Sim::open(&disk.copy(), 2).stats().used_bytes, 20 * (7 + 4));
    }
}
