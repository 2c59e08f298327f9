//! A store that doubles, or moves to other stores, keeps every record and shows nothing new.

use std::time::Duration;

use tacit_audit::{Audit, Check, Event, Verdict};
use tacit_log::ReconfigRequest;
use tacit_store::Store;

use super::server::{SECOND, Server};
use super::sim::{Disk, Sim};
use super::workload::{Op, Script, get, set};
use crate::{Batches, Error, Pace, Role};
use tacit_epoch::Reconfig;

fn grow_to(blocks: u32) -> Reconfig {
    Reconfig { request: Some(ReconfigRequest::Grow { blocks }), ..Reconfig::default() }
}

fn sets(keys: std::ops::Range<u32>, len: usize) -> Vec<Script> {
    keys.map(|key| set(key, len).into()).collect()
}

#[test]
fn a_growing_store_is_never_full_of_blocks_or_of_keys() {
    for (keys, len) in [(3000, 100), (6000, 0), (3, 100_000)] {
        let disk = Disk::new(256, 16 << 10).with_pieces(2, 60).growing();
        let mut sim = Sim::open(&disk, 1);
        assert!(sim.run(&sets(0..keys, len)).iter().all(Result::is_ok));
        sim.one(Script((keys..keys + 3000).map(|key| set(key, len.min(100))).collect())).unwrap();
        let dump = sim.one(Op::Dump).unwrap();
        assert_eq!(sim.stats().keys, u64::from(keys) + 3000);
        // Keys with no values take no blocks, and only their own room doubles.
        let doubled = if len == 0 { 1..=1 } else { 8..=64 };
        assert!(doubled.contains(&(sim.stats().capacity / (256 * 128))), "{:?}", sim.stats());
        assert!(Sim::open(&disk, 2).one(Op::Dump).unwrap() == dump);
    }
}

#[test]
fn the_room_for_keys_doubles_by_itself_at_every_pace_as_the_audit_predicts() {
    let batches = Batches {
        rate: Some(2000.0),
        interval: Some(Duration::from_millis(10)),
        ..Batches::default()
    };
    for (seed, pace) in (1..).zip([Pace::OnDemand, Pace::Burst, Pace::Fixed(batches)]) {
        let disk = Disk::new(1024, 16 << 10).with_pieces(2, 200).growing();
        let (mut server, mut key) = (Server::open(&disk, &pace, seed), 0);
        let results = server.drive(32, 3 * SECOND, |_| {
            key += 1;
            vec![(Role::Alone, set(key.min(2500), 0).into())]
        });
        assert!(results.iter().all(Result::is_ok));
        let report = server.audit();
        assert!(report.failures().is_empty(), "{report}");
        let stats = Sim::open(&disk, 9).stats();
        assert_eq!(
            (stats.keys, stats.capacity, stats.directory_budget),
            (2500, 1024 * 128, 128 << 10)
        );
    }
}

#[test]
fn a_fixed_store_grows_only_on_an_order_and_goes_on_after_each_crash() {
    let mut disk = Disk::new(256, 16 << 10).with_pieces(2, 60);
    // With no room for more trees, it must get taller.
    disk.layout.memory = 0;
    let mut sim = Sim::open(&disk, 1);
    assert!(sim.run(&sets(0..300, 100)).contains(&Err(Error::Full)));
    let dump = sim.one(Op::Dump).unwrap();
    sim.drain();
    assert_eq!(sim.stats().capacity, 256 * 128);

    sim.reconfigure(grow_to(4000));
    while Sim::open(&disk.copy(), 2).stats().goal < 4000 * 128 {
        sim.step();
    }
    let crashes = (3..).take_while(|&seed| {
        sim = Sim::open(&disk, seed);
        (0..12).for_each(|_| _ = sim.step());
        assert!(Sim::open(&disk.copy(), !seed).one(Op::Dump).unwrap() == dump);
        sim.stats().capacity < 4096 * 128
    });
    assert!(crashes.count() > 5);
    assert!(
        sim.engine.driver.lock().storage().layout.geometry.levels.len()
            > disk.layout.geometry.levels.len()
    );
    assert!(sim.run(&sets(0..300, 100)).iter().all(Result::is_ok));
    sim.reconfigure(grow_to(4000));
    sim.drain();
    assert_eq!(sim.stats().capacity, 4096 * 128);
}

#[test]
fn labels_stay_uniform_during_and_after_growth_at_every_pace() {
    let batches = Batches {
        rate: Some(2000.0),
        interval: Some(Duration::from_millis(10)),
        ..Batches::default()
    };
    for (seed, pace) in (1..).zip([Pace::OnDemand, Pace::Fixed(batches)]) {
        let disk = Disk::new(1024, 64 << 10).with_pieces(2, 200).growing();
        let (mut server, mut key) = (Server::open(&disk, &pace, seed), 0);
        // One hot key, and a store that fills.
        let results = server.drive(6, 14 * SECOND, |client| {
            key += u32::from(client < 2);
            vec![(
                Role::Alone,
                if client < 2 && key < 3500 { set(key, 100) } else { get(1) }.into(),
            )]
        });
        assert!(results.iter().all(Result::is_ok));
        let steps =
            server.trace.lock().iter().filter(|it| matches!(it.event, Event::Reshape(_))).count();
        assert!(steps >= 1, "{steps}");
        let report = server.audit();
        assert!(report.failures().is_empty(), "{report}");
        assert!(
            report
                .findings
                .iter()
                .any(|it| it.check == Check::Leaves && it.verdict == Verdict::Pass)
        );

        let unannounced = server.trace.lock().clone().into_iter();
        let unannounced = unannounced.filter(|it| !matches!(it.event, Event::Reshape(_)));
        assert!(Audit::of(unannounced).unwrap().failures().contains(&Check::Shape));
    }
}

#[test]
fn an_added_store_takes_its_share_and_a_drained_one_can_go() {
    let disk = Disk::new(2048, 96 << 10);
    let bytes =
        |store: &dyn Store| store.get_all(&store.list("bucket").unwrap()).unwrap().concat().len();
    let mut sim = Sim::open(&disk, 1);
    sim.run(&sets(0..1000, 100));
    let dump = sim.one(Op::Dump).unwrap();
    let added = disk.spread_over(&[0, 1], 0, true);
    sim.reconfigure(added);
    sim.drain();
    let share = bytes(&*disk.others[1]) as f64 / bytes(&*disk.store) as f64;
    assert!((1.4..1.7).contains(&share), "{share}");

    sim.reconfigure(disk.spread_over(&[1], 1, true));
    while !Sim::open(&disk.copy(), 2).stats().is_draining {
        sim.step();
    }
    let mut sim = Sim::open(&disk, 3);
    // The store replays an old order.
    sim.reconfigure(added);
    sim.drain();
    assert_eq!(
        (sim.stats().is_draining, sim.stats().spread, bytes(&*disk.others[0])),
        (false, 2, 0)
    );
    disk.others[0].with_objects(|objects| objects.clear());
    assert!(Sim::open(&disk, 4).one(Op::Dump).unwrap() == dump);

    disk.others[1].with_objects(|objects| objects.clear());
    let lost = Sim::open_tapped(&disk, 5, Default::default()).err().unwrap().to_string();
    assert!(lost.contains("1 is one of this database's stores"), "{lost}");
}
