//! An index that is many times its memory gives the same answers, shows the store the same, and ends
//! cleanly if its file fails. Nearly every other test here pages its index too.

use std::sync::Arc;

use parking_lot::Mutex;
use rand::RngExt;
use tacit_pager::{MemoryMedium, Spill};

use super::server::{SECOND, Server};
use super::sim::{Disk, Sim, rng};
use super::workload::{Op, Script, get, key, set};
use crate::{Error, Pace, Role};

const KEYS: u32 = 6000;
const BUDGET: usize = 32 << 10;

/// A store, and the file of whichever index last needed one.
fn disk(budget: usize) -> (Disk, Arc<Mutex<Option<Arc<MemoryMedium>>>>) {
    let last = Arc::<Mutex<Option<Arc<MemoryMedium>>>>::default();
    let noted = Arc::clone(&last);
    let spill = Spill::new("the cache", move || Ok(noted.lock().insert(Arc::default()).clone()));
    (
        Disk { spill: spill.with_budget(budget), ..Disk::new(8192, 512 << 10).with_pieces(4, 900) },
        last,
    )
}

fn len(number: u32) -> usize {
    if number.is_multiple_of(50) { 300 } else { 60 }
}

fn filled(disk: &Disk) -> Sim {
    let mut sim = Sim::open(disk, 1);
    let sets = (0..KEYS).map(|it| it * 7919 % KEYS).map(|it| set(it, len(it)).into());
    assert!(sim.run(&sets.collect::<Vec<Script>>()).iter().all(Result::is_ok));
    sim
}

fn value(number: u32) -> Vec<Option<bytes::Bytes>> {
    vec![Some(vec![number as u8; len(number)].into())]
}

#[test]
fn the_index_keeps_to_its_budget_and_has_no_file_while_it_fits() {
    let (roomy, file) = disk(8 << 20);
    let mut sim = filled(&roomy);
    let (dump, whole) =
        (sim.one(Op::Dump).unwrap(), sim.engine.driver.lock().storage().pager.resident_bytes());
    assert!(Sim::open(&roomy, 2).one(Op::Dump).unwrap() == dump);
    assert!(file.lock().is_none() && whole > 10 * BUDGET, "{whole}");

    let (tight, file) = disk(BUDGET);
    for opens in [filled, |disk: &Disk| Sim::open(disk, 2)] {
        let mut sim = opens(&tight);
        assert!(sim.one(Op::Dump).unwrap() == dump);
        // What an eviction notes stays in memory until the next batch.
        assert_eq!(sim.one(get(1)).unwrap(), value(1));
        let resident = sim.engine.driver.lock().storage().pager.resident_bytes();
        assert!(resident < BUDGET * 5 / 4, "{resident}");
        let bytes = file.lock().clone().unwrap().bytes.lock().clone();
        assert!(bytes.len() > 10 * BUDGET && !bytes.windows(6).any(|it| it == b"key123"));
    }
}

#[test]
fn a_damaged_or_full_cache_ends_the_server_with_no_wrong_answer_and_no_loss() {
    let (first, file) = disk(BUDGET);
    drop(filled(&first));
    for seed in 0..12 {
        let (disk, mut rng) = (first.copy(), rng(seed));
        let mut sim = Sim::open(&disk, seed);
        let medium = file.lock().clone().unwrap();
        let old = medium.bytes.lock().clone();
        sim.run(&(0..300).map(|it| set(it * 20, len(it * 20)).into()).collect::<Vec<Script>>());
        match seed % 4 {
            0 => *medium.is_full.lock() = true,
            1 => *medium.bytes.lock() = old,
            2 => medium.bytes.lock().clear(),
            _ => medium.bytes.lock().iter_mut().step_by(20_000).for_each(|byte| *byte ^= 1),
        }
        let mut written = Vec::new();
        while sim.engine.ended().is_none() {
            let (number, fresh) = (rng.random_range(0..KEYS), KEYS + written.len() as u32);
            // One of these is too large for an epoch, and has a stage to give up.
            let large = Script((0..200).map(|it| set(it * 30, len(it * 30))).collect());
            let others = (written.len() % 20 == 3)
                .then(|| sim.submit_as(1, crate::executor::Mode::Apply, vec![large]));
            let ticket = sim.submit(vec![get(number).into(), set(fresh, len(fresh)).into()]);
            while sim.engine.ended().is_none() && sim.step() {}
            sim.engine.poll_executor(&|| sim.clock);
            let results = ticket.try_recv().expect("every client is answered");
            others.inspect(|ticket| assert!(ticket.try_recv().is_ok()));
            assert!(results[0].as_ref().ok().is_none_or(|found| *found == value(number)));
            written.push(results.get(1).is_some_and(Result::is_ok));
            assert!(written.len() < 2000, "the damage is never met");
        }
        let error = sim.engine.ended().unwrap().unwrap_err().to_string();
        assert!(error.contains("cannot keep the index in the cache"), "{error}");
        assert!(matches!(sim.one(get(1)), Err(Error::Unavailable(_))));

        let mut sim = Sim::open(&disk, !seed);
        let acknowledged =
            (KEYS..).zip(written).filter_map(|(it, is_written)| is_written.then_some(it));
        let numbers: Vec<_> = (0..KEYS).step_by(7).chain(acknowledged).collect();
        let found = sim.run(&numbers.iter().map(|&it| get(it).into()).collect::<Vec<Script>>());
        assert!(found.into_iter().map(Result::unwrap).eq(numbers.into_iter().map(value)));
    }
}

#[test]
fn a_store_does_not_open_without_room_for_its_index() {
    let (disk, _) = disk(BUDGET);
    drop(filled(&disk));
    let spill = Spill::new("the cache", || Err(std::io::ErrorKind::StorageFull.into()));
    let broken = Disk { spill: spill.with_budget(BUDGET), ..disk.clone() };
    let error = Sim::open_tapped(&broken, 2, Arc::default()).err().unwrap().to_string();
    assert!(error.contains("cannot keep the index in the cache"), "{error}");
    assert_eq!(Sim::open(&disk, 3).stats().keys, u64::from(KEYS));
}

/// The simulated server also checks, in every test, that the driver's thread reads no page.
#[test]
fn the_store_sees_the_same_whether_or_not_the_index_is_paged() {
    let views = [BUDGET, 8 << 20].map(|budget| {
        let (disk, _) = disk(budget);
        drop(filled(&disk));
        let (mut server, mut rng) = (Server::open(&disk, &Pace::Burst, 1), rng(5));
        let results = server.drive(8, 2 * SECOND, |_| {
            let number = rng.random_range(0..KEYS);
            let ops = [get(number), set(number, 300), Op::Delete(key(number))];
            vec![(Role::Alone, ops[rng.random_range(0..3u8) as usize].clone().into())]
        });
        assert!(results.len() > 500 && results.iter().all(Result::is_ok));
        assert!(server.audit().failures().is_empty());
        assert_eq!(server.engine.driver.lock().storage().pager.reads() > 1000, budget == BUDGET);
        server.view()
    });
    assert!(views[0] == views[1]);
}
