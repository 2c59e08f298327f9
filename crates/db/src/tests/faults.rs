//! Outages, takeovers, tampering and rollbacks.

use std::sync::Arc;

use bytes::Bytes;
use rand::RngExt;
use tacit_log::{Appender, ReadLease, Replay, Salt};
use tacit_store::{Request, Store};

use super::oracle::Model;
use super::sim::{Disk, Hook, Seen, Sim, Tap, rng};
use super::workload::{Op, Script, get, set};
use crate::Error;
use crate::executor::Message;

fn small_disk() -> Disk {
    Disk::new(512, 16 << 10).with_pieces(2, 100)
}

/// Enough work for every bucket, piece and record to be replaced.
fn churn(sim: &mut Sim) {
    let scripts: Vec<Script> = (0..100).map(|number| set(100 + number, 30).into()).collect();
    for _ in 0..20 {
        assert!(sim.run(&scripts).iter().all(Result::is_ok));
    }
    sim.drain();
}

fn failing(mut picks: impl FnMut(&Request<'_>) -> bool + Send + 'static) -> Option<Hook> {
    Some(Box::new(move |request| match picks(request) {
        true => Err(tacit_store::Error::Failed("the line is down".to_owned())),
        false => Ok(()),
    }))
}

fn open_error(disk: &Disk) -> tacit_log::Error {
    match Sim::open_tapped(disk, 99, Arc::default()) {
        Err(Error::Log(error)) => error,
        other => panic!("the store opened, or failed oddly: {:?}", other.err()),
    }
}

#[test]
fn lost_requests_and_lost_answers_change_nothing() {
    let disk = small_disk();
    let (mut sim, mut model, mut scripts) = (Sim::open(&disk, 1), Model::default(), rng(2));
    for (hook, mut rng) in [(&sim.tap.before, rng(3)), (&sim.tap.after, rng(4))] {
        *hook.lock() = failing(move |_| rng.random_bool(0.08));
    }
    for _ in 0..600 {
        let script = Script::random(&mut scripts, 30, 1000, 500);
        assert!(sim.one(script.clone()) == model.run(&script, 1000));
    }
    assert!(Sim::open(&disk, 5).one(Op::Dump).unwrap() == model.dump(1000));
}

#[test]
fn an_outage_is_retryable_until_the_commit_is_sent_and_unknown_after() {
    for (failing_step, unknown) in [(0, false), (1, false), (2, true)] {
        let mut sim = Sim::open(&small_disk(), 1);
        sim.drain();
        let mut steps = 0;
        *sim.tap.before.lock() = failing(move |_| {
            steps += 1;
            steps > failing_step
        });
        let ticket = sim.submit(vec![set(1, 5).into()]);
        (0..10).for_each(|_| assert!(sim.step()));
        assert!(ticket.try_recv().is_err(), "a passing error reached the client");
        sim.time_out();
        match ticket.try_recv().unwrap().remove(0) {
            Err(Error::Unknown(cause)) if unknown => assert!(cause.contains("the line is down")),
            Err(Error::Unavailable(cause)) if !unknown => {
                assert!(cause.contains("the line is down"))
            }
            other => panic!("{other:?}"),
        }
        assert!(matches!(sim.one(get(1)), Err(Error::Unavailable(_))) && sim.stats().outage);
        *sim.tap.before.lock() = None;
        sim.drain();
        assert_eq!(sim.one(get(1)).unwrap()[0].is_some(), unknown);
    }
}

#[test]
fn a_long_transaction_outlasts_slow_evictions() {
    let mut sim = Sim::open(&Disk::new(4096, 16 << 10), 1);
    sim.eagerness = 0.0;
    let ticket = sim.submit(vec![set(1, 400_000).into()]);
    let mut waits = 0;
    while sim.step() {
        if sim.is_held_back() {
            waits += 1;
            sim.time_out();
        }
    }
    assert!(waits > 5);
    assert_eq!(ticket.try_recv().unwrap(), [Ok(vec![])]);
}

#[test]
fn reads_and_replies_wait_for_the_pin() {
    let disk = small_disk();
    let mut sim = Sim::open(&disk, 1);
    let watched = disk.clone();
    *sim.tap.before.lock() = Some(Box::new(move |request| {
        if matches!(request, Request::Ranges(_)) {
            let pinned = format!("log/{:016x}", watched.pin.lock().record.number);
            assert_eq!(watched.names("log").last(), Some(&pinned));
        }
        Ok(())
    }));
    for number in 0..50 {
        sim.one(set(number, 5)).unwrap();
        assert_eq!(disk.pin.lock().record.number, sim.stats().log_records);
        assert_eq!(Sim::open(&disk.copy(), 2).stats().keys, u64::from(number) + 1);
    }
}

#[test]
fn a_writer_that_wakes_after_a_takeover_and_a_collection_acknowledges_nothing() {
    for paused_after in 0..12 {
        let disk = small_disk();
        let mut old = Sim::open(&disk, 1);
        old.eagerness = 0.1;
        old.run(&(0..200).map(|number| set(number % 50, 9).into()).collect::<Vec<_>>());
        old.submit_as(1, crate::executor::Mode::Apply, vec![set(2, 2).into()]);
        (0..paused_after).for_each(|_| _ = old.step());

        let elsewhere = Disk { store: Arc::clone(&disk.store), ..disk.copy() };
        let mut new = Sim::open(&elsewhere, 2);
        new.one(set(1, 77)).unwrap();
        churn(&mut new);
        let expected = new.one(Op::Dump).unwrap();

        let late = old.submit(vec![set(1, 1).into(), get(1).into()]);
        (0..200).for_each(|_| _ = old.step());
        old.time_out();
        assert!(late.try_recv().unwrap().iter().all(Result::is_err));
        assert!(new.one(Op::Dump).unwrap() == expected);
        assert!(Sim::open(&elsewhere, 3).one(Op::Dump).unwrap() == expected);
    }
}

#[test]
fn a_slow_new_writer_cannot_put_its_fence_under_the_floor() {
    let disk = small_disk();
    let mut live = Sim::open(&disk, 1);
    let identity = disk.identity();
    let (_, replay) =
        tacit_epoch::read_state::<tacit_kv::records::Records>(&*disk.store, &identity, || Ok(()))
            .unwrap();
    churn(&mut live);
    let fence = replay.chain().clone().seal_fence(Salt([0; 16]));
    assert!(disk.store.records(fence.mark().number, 1).unwrap().is_empty());
    let log = Appender { store: disk.store.clone(), pinner: disk.copy().pin };
    assert_eq!(log.append(&fence).err(), Some(tacit_log::Error::Fenced));
    // A follower that is as far behind does not take the gap for the end.
    let mut replay = replay;
    assert!(std::iter::repeat_with(|| replay.read()).take(2).any(|read| read.is_err()));
    assert_eq!(Sim::open(&disk, 2).stats().keys, 100);
}

#[test]
fn rollbacks_and_forks_are_refused() {
    let disk = small_disk();
    let mut sim = Sim::open(&disk, 1);
    sim.one(set(1, 1)).unwrap();
    let old = disk.copy();
    sim.one(set(1, 2)).unwrap();
    let shown = |store: &Disk| Disk { store: store.copy().store, ..disk.copy() };
    assert!(matches!(open_error(&shown(&old)), tacit_log::Error::RolledBack { .. }));
    // Another writer's longer history from the old state is no better, even once it is collected.
    churn(&mut Sim::open(&old, 2));
    assert!(matches!(open_error(&shown(&old)), tacit_log::Error::RolledBack { .. }));
    // One that extends what this machine saw is.
    let extended = disk.copy();
    churn(&mut Sim::open(&extended, 3));
    assert_eq!(Sim::open(&shown(&extended), 4).stats().keys, 101);
}

#[test]
fn no_damage_to_any_object_gives_a_wrong_answer() {
    let disk = small_disk();
    let mut sim = Sim::open(&disk, 1);
    churn(&mut sim);
    let expected = sim.one(Op::Dump).unwrap();
    sim.drain();
    let objects = disk.store.with_objects(|objects| objects.clone());
    let mut noticed = 0;
    for (name, object) in objects.iter().filter(|(name, _)| *name != "log/0000000000000001") {
        let flipped: Bytes =
            object.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at % 100 == 99)).collect();
        let swapped = objects.iter().find(|(other, _)| *other != name && other[..3] == name[..3]);
        for replacement in [
            None,
            Some(flipped),
            Some(object.slice(..object.len() / 2)),
            swapped.map(|(_, o)| o.clone()),
        ] {
            let damaged = disk.copy();
            damaged.store.with_objects(|objects| match replacement {
                Some(bytes) => objects.insert(name.clone(), bytes),
                None => objects.remove(name),
            });
            let answer = Sim::open_tapped(&damaged, 2, Arc::default()).and_then(|mut sim| {
                let ticket = sim.submit(vec![Op::Dump.into()]);
                (0..300).for_each(|_| _ = sim.step());
                sim.time_out();
                ticket.try_recv().unwrap().remove(0)
            });
            match answer {
                Ok(answer) => assert!(answer == expected, "{name}"),
                Err(error) => {
                    noticed += 1;
                    let text = error.to_string();
                    assert!(
                        text.contains("tampered") || text.contains("rolled back"),
                        "{name}: {text}"
                    );
                }
            }
        }
    }
    assert!(noticed > 3 * objects.len(), "{noticed} of {}", 4 * objects.len());
}

#[test]
fn without_a_pin_a_lost_log_is_still_not_an_empty_store() {
    let disk = small_disk();
    churn(&mut Sim::open(&disk, 1));
    disk.store.delete(&[disk.names("floor"), disk.names("log")].concat()).unwrap();
    let unpinned = Disk { pin: Arc::default(), ..disk.clone() };
    assert!(matches!(open_error(&unpinned), tacit_log::Error::Damaged(_)));
}

#[test]
fn collection_keeps_the_store_bounded_and_spares_what_a_reader_holds() {
    let disk = small_disk();
    let mut sim = Sim::open(&disk, 1);
    churn(&mut sim);
    let (buckets, records) = (disk.names("bucket"), disk.names("log").len());
    assert_eq!(buckets.len(), disk.layout.geometry.buckets() as usize);

    let mut hold = ReadLease::new(disk.store.clone(), Salt([1; 16]), sim.clock.unix).unwrap();
    let (held_at, held_log) = (sim.stats().log_records, disk.names("log"));
    churn(&mut sim);
    assert!(disk.store.get_all(&held_log).is_ok());
    hold.narrow(held_at, sim.clock.unix).unwrap();
    churn(&mut sim);
    assert!(disk.store.get_all(&buckets).is_ok());
    assert!(disk.names("bucket").len() <= 2 * buckets.len() + 4);

    // The reader dies, and its hold expires.
    std::mem::forget(hold);
    sim.clock.unix += 601_000;
    churn(&mut sim);
    assert_eq!(disk.names("bucket").len(), buckets.len());
    assert!(disk.names("log").len() < 2 * records && disk.names("hold").is_empty());
    assert_eq!((disk.names("piece").len(), disk.names("floor").len()), (2, 1));
}

#[test]
fn a_new_writer_deletes_what_a_crash_orphaned() {
    let disk = small_disk();
    let mut sim = Sim::open(&disk, 1);
    churn(&mut sim);
    let buckets = disk.names("bucket").len();
    *sim.tap.before.lock() = failing(|request| matches!(request, Request::Delete(_)));
    sim.run(&vec![get(1).into(); 100]);
    (0..100).for_each(|_| _ = sim.step());
    assert!(disk.names("bucket").len() > buckets);
    Sim::open(&disk, 2).drain();
    assert_eq!(disk.names("bucket").len(), buckets);
}

#[test]
fn recovery_after_many_small_epochs_fetches_few_objects() {
    let disk = Disk::new(8192, 1 << 20);
    let mut sim = Sim::open(&disk, 1);
    (0..1600).for_each(|number| drop(sim.one(set(number, 3)).unwrap()));
    sim.drain();
    assert_eq!(disk.names("log").len() as u64, sim.stats().log_records);

    let tap = Arc::<Tap>::default();
    assert_eq!(Sim::open_tapped(&disk, 2, Arc::clone(&tap)).unwrap().stats().keys, 1600);
    let first_single = tap.trace.lock().iter().find_map(|seen| match seen {
        Seen::Records(from) => Some(*from),
        _ => None,
    });
    assert!(sim.stats().log_records - first_single.unwrap() < 1024);
    assert!(Replay::manifest_number(&*disk.store).unwrap() < 10);
}

#[test]
fn a_store_that_takes_no_writes_can_still_be_exported() {
    let disk = small_disk();
    churn(&mut Sim::open(&disk, 1));
    let tap = Arc::<Tap>::default();
    *tap.before.lock() =
        failing(|request| matches!(request, Request::Create(..) | Request::Delete(_)));
    let mut records = 0;
    disk.export(tap, || records += 1);
    assert_eq!(records, 100);
}

#[test]
fn a_stop_that_comes_between_a_plan_and_its_record_lets_that_epoch_finish() {
    let disk = small_disk();
    let mut sim = Sim::open(&disk, 1);
    sim.drain();
    sim.engine.is_inline = false;
    let ticket = sim.submit(vec![set(1, 5).into()]);
    assert!(sim.is_held_back());
    sim.engine.poll_executor(&|| sim.clock);
    sim.tell(Message::Stop);
    sim.engine.is_inline = true;
    sim.drain();
    assert!(ticket.try_recv().unwrap()[0].is_ok() && sim.engine.ended() == Some(Ok(())));
    assert!(Sim::open(&disk, 2).one(get(1)).unwrap()[0].is_some());
}
