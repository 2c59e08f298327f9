//! A follower keeps up in bounded memory, and takes over only the history that it should.

use std::sync::Arc;

use tacit_log::{Error as LogError, ReadLease, Salt, liveness, name_fields};
use tacit_store::Store;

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
    disk.store.trim(1..writer.stats().log_records + 1, &[]).unwrap();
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

#[test]
fn a_follower_that_is_shown_an_old_log_does_not_take_it_over_once_the_writer_has_vouched() {
    let disk = Disk::new(1024, 96 << 10);
    let mut writer = Sim::open(&disk, 1);
    let (shown, keys) = (disk.copy(), disk.identity().keys);
    let mut follower = Follower::new(&*shown.store, &shown.identity(), || Ok(())).unwrap();
    writer.one(set(1, 5)).unwrap();
    let pin = *disk.pin.lock();

    // The store passes the request on, and the answer back, but keeps the records from the follower.
    let pass = |folder, from: &Disk, to: &Disk| {
        let name = from.store.list(folder).unwrap().remove(0);
        let object = from.store.get(&name).unwrap();
        from.store.delete(std::slice::from_ref(&name)).unwrap();
        to.store.create(&name, object.clone().into()).unwrap();
        (name, object)
    };
    assert_eq!(follower.poll_vouch(Salt([2; 16]), 0), Ok(None));
    pass("call", &shown, &disk);
    liveness::Responder::default()
        .answer(&*disk.store, &keys, || Some(pin), Salt([3; 16]))
        .unwrap();
    let (name, vouch) = pass("vouch", &disk, &shown);
    assert_eq!(follower.poll_vouch(Salt([4; 16]), 1), Ok(Some(pin)));

    // An old answer does not pass for that to a later request.
    assert_eq!(follower.poll_vouch(Salt([5; 16]), 10_000), Ok(None));
    shown.store.create(&format!("{name}-1"), vouch.into()).unwrap();
    assert!(matches!(follower.poll_vouch(Salt([6; 16]), 10_001), Err(LogError::Damaged(_))));

    let opened = Sim::open_after(Some(follower), &shown, 2, Arc::default());
    assert!(matches!(opened.err(), Some(Error::Log(LogError::RolledBack { .. }))));
}

#[test]
fn a_follower_that_takes_minutes_to_start_keeps_its_lease_all_the_while() {
    let disk = Disk::new(1024, 96 << 10);
    let mut writer = Sim::open(&disk, 1);
    (0..10).for_each(|number| drop(writer.one(set(number, 5)).unwrap()));
    let (mut lease, mut now) = (ReadLease::new(disk.store.clone(), Salt([1; 16]), 0).unwrap(), 0);
    let slow_step = || {
        now += 20_000;
        let [name] = &disk.store.list("hold").unwrap()[..] else { panic!("there is one lease") };
        assert!(name_fields::<3>(name).unwrap()[0] > now.into());
        lease.renew(now)
    };
    Follower::new(&*disk.store, &disk.identity(), slow_step).unwrap();
    assert!(now > 180_000);
}
