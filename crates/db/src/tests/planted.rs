//! The checks can fail: each planted fault is caught, and the same run without it passes.

use std::sync::{Arc, LazyLock};

use rand::RngExt;
use tacit_audit::{Audit, Check};

use super::faulty::Fault;
use super::hostile::Hostile;
use super::paces::{alone, batches, idle};
use super::privacy::{WORKLOADS, warm_disk};
use super::server::{SECOND, Server};
use super::sim::{Disk, Sim, rng};
use super::workload::{get, set};
use super::{bursts, scheduling, simulation};
use crate::Pace;

static DISK: LazyLock<Disk> = LazyLock::new(warm_disk);

/// The checks that fail when clients read among so many keys.
fn reading(disk: &Disk, pace: &Pace, clients: u64, keys: u32, seconds: u64) -> Vec<Check> {
    let (mut server, mut draws) = (Server::open(&disk.copy(), pace, 1), rng(2));
    server.drive(clients, seconds * SECOND, |_| alone(get(draws.random_range(0..keys))));
    server.audit().failures()
}

#[track_caller]
fn assert_caught(fault: Fault, check: Check, run: impl Fn() -> Vec<Check>) {
    assert_eq!(run(), []);
    assert_eq!(Fault::None.during(&run), []);
    let failures = fault.during(run);
    assert!(failures.contains(&check), "{failures:?}");
}

fn paces() -> [Pace; 3] {
    [Pace::Burst, Pace::OnDemand, Pace::Fixed(batches())]
}

#[test]
fn no_relabelling() {
    for pace in paces() {
        assert_caught(Fault::NoRelabelling, Check::Leaves, || reading(&DISK, &pace, 8, 12, 4));
    }
}

#[test]
fn a_random_path_for_a_stash_hit() {
    let disk = Disk::new(16_384, 64 << 10);
    let mut sim = Sim::open(&disk, 1);
    sim.run(&(0..400).map(|number| set(number, 100).into()).collect::<Vec<_>>());
    assert_caught(Fault::RandomPathForStashHit, Check::Leaves, || {
        reading(&disk, &Pace::OnDemand, 30, 400, 3)
    });
}

#[test]
fn dummies_chosen_in_position_order() {
    for pace in paces() {
        assert_caught(Fault::DummiesInOrder, Check::Slots, || reading(&DISK, &pace, 8, 600, 2));
    }
}

#[test]
fn an_unpadded_commit() {
    for pace in paces() {
        assert_caught(Fault::UnpaddedCommit, Check::Shape, || reading(&DISK, &pace, 8, 900, 1));
    }
}

#[test]
fn duplicates_not_replaced() {
    assert_caught(Fault::DuplicatesNotReplaced, Check::Leaves, || {
        reading(&DISK, &Pace::OnDemand, 8, 3, 1)
    });
}

#[test]
fn no_intent_replay_after_a_crash() {
    assert_caught(Fault::NoIntentReplay, Check::Replay, || {
        let (disk, pace) = (DISK.copy(), Pace::Fixed(batches()));
        let mut server = Server::open(&disk, &pace, 1);
        server.drive(8, SECOND / 10 + 5000, |client| alone(get(client as u32)));
        let link = Hostile::new(disk.store.clone(), disk.pin.clone(), rng(0));
        Server::open_with(&disk, &pace, 2, link, Arc::clone(&server.trace)).unwrap();
        Audit::of(server.trace.lock().clone()).unwrap().failures()
    });
}

/// A trace does not hold the store's answers, so it takes the simulation's malicious store.
#[test]
fn a_dummy_left_unverified() {
    let fails =
        |seed| std::panic::catch_unwind(|| simulation::run(seed, &mut Default::default())).err();
    let panic = Fault::DummyUnverified.during(|| (0..20).find_map(fails)).unwrap();
    assert!(panic.downcast_ref::<String>().unwrap().contains("a forgery was believed"));
}

/// Each trace alone is one that some workload could give, so it takes two with equal counts.
#[test]
fn cache_hits_answered_early() {
    let differ = || {
        let [uniform, hot] = [0, 1].map(|index| scheduling::view(&DISK, 1, WORKLOADS[index].1));
        uniform != hot
    };
    assert!(!differ() && !Fault::None.during(differ));
    assert!(Fault::CacheHitsAnsweredEarly.during(differ));
}

#[test]
fn a_burst_that_leaves_its_stages_or_its_delay() {
    let run = || {
        let mut server = Server::open(&DISK.copy(), &Pace::Burst, 1);
        server.store_delay = 20..21;
        for _ in 0..2 {
            server.one(set(1, 1000)).unwrap();
            let until = server.now() + SECOND;
            idle(&mut server, until);
        }
        server.audit().failures()
    };
    assert_caught(Fault::BurstStopsEarly, Check::Shape, run);
    assert_caught(Fault::WidthFollowsWork, Check::Shape, run);
    assert_caught(Fault::NoDelay, Check::Timing, run);
}

/// It is far within the audit's tolerance, so it takes the traces of different work.
#[test]
fn a_delay_that_follows_the_work() {
    let views = || bursts::views_of_short_work(&bursts::DISK, &Pace::Burst);
    assert_eq!(Fault::None.during(views), 1);
    assert!(Fault::DelayFollowsWork.during(views) > 1);
}
