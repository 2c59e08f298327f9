//! A follower keeps up in bounded memory, and takes over only the history that it should.

use std::sync::Arc;

use tacit_log::{Error as LogError, Salt};

use super::sim::Follower;
use super::sim::{Disk, Sim};
use super::workload::{Op, get, key, set};
use crate::Error;
use tacit_epoch::Clock;

fn look(follower: &mut Follower<'_>, steady: u64) -> bool {
    follower.poll(Salt([1; 16]), || Clock { unix: 0, micros: 1000 * steady }).unwrap()
}

#[test]
fn a_follower_forgets_the_blocks_that_its_writer_discarded() {
    let disk = Disk::new(8192, 96 << 10);
    let (mut writer, identity) = (Sim::open(&disk, 1), disk.identity());
    let mut follower = Follower::new(&*disk.store, &identity, || Ok(())).unwrap();
    let mut run = |op: Op| {
        let answer = writer.one(op).unwrap();
        assert!(!look(&mut follower, 0));
        answer
    };
    // Each round's blocks are freed while they are in the stash, and are not the next to be used.
    for round in 0..60 {
        run(set(round, 64 * 128));
    }
    for round in (0..60).rev() {
        run(Op::Take(key(round)));
    }
    run(set(100, 50));
    let value = (0..100).map(|_| run(get(100))).last();
    for _ in 0..40 {
        writer.run(&vec![get(1).into(); 100]);
        look(&mut follower, 0);
    }
    assert!(follower.sweep.kept() <= 1, "{}", follower.sweep.kept());
    let mut promoted = Sim::open_after(Some(follower), &disk, 2, Arc::default()).unwrap();
    assert_eq!(promoted.one(get(100)).ok(), value);
}

#[test]
fn a_writer_that_moves_the_log_is_alive_and_its_record_beats_the_fence() {
    let disk = Disk::new(1024, 96 << 10);
    let (mut writer, identity) = (Sim::open(&disk, 1), disk.identity());
    let mut follower = Follower::new(&*disk.store, &identity, || Ok(())).unwrap();
    for second in (0..20_000).step_by(1000) {
        if second % 3000 == 0 {
            writer.one(set(1, 5)).unwrap();
        }
        assert!(!look(&mut follower, second));
    }
    assert!((20..24).any(|second| look(&mut follower, second * 1000)));

    let elsewhere = Disk { pin: disk.copy().pin, ..disk.clone() };
    writer.one(set(2, 5)).unwrap();
    let late = Sim::open_after(Some(follower), &elsewhere, 2, Arc::default());
    assert_eq!(late.err(), Some(Error::Log(LogError::Fenced)));
    assert!(writer.one(get(2)).unwrap()[0].is_some());
}

#[test]
fn a_follower_adds_no_fence_to_a_log_that_is_gone() {
    let disk = Disk::new(1024, 96 << 10);
    let mut writer = Sim::open(&disk, 1);
    writer.one(set(1, 5)).unwrap();
    let follower = Follower::new(&*disk.store, &disk.identity(), || Ok(())).unwrap();
    tacit_store::Store::trim(&*disk.store, 1..writer.stats().log_records + 1, &[]).unwrap();
    let opened = Sim::open_after(Some(follower), &disk, 2, Arc::default());
    assert!(
        matches!(opened.err(), Some(Error::Log(LogError::Damaged(why))) if why.contains("is gone"))
    );
}

#[test]
fn a_follower_does_not_take_over_a_log_that_ends_before_the_pin() {
    let disk = Disk::new(1024, 96 << 10);
    let mut writer = Sim::open(&disk, 1);
    let withheld = Disk { pin: Arc::clone(&disk.pin), ..disk.copy() };
    let follower = Follower::new(&*withheld.store, &withheld.identity(), || Ok(())).unwrap();
    writer.one(set(1, 5)).unwrap();
    let opened = Sim::open_after(Some(follower), &withheld, 2, Arc::default());
    assert!(matches!(opened.err(), Some(Error::Log(LogError::RolledBack { .. }))));
}
