//! What the store sees with a local copy, and what clients get when that or the store is damaged.

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use rand::RngExt;
use tacit_copy::Share;
use tacit_store::{Observer, Request, Store};

use super::bursts::DISK;
use super::client::NOW;
use super::paces::{alone, batches, idle};
use super::privacy::KEYS;
use super::server::{PASS, SECOND, Server};
use super::sim::{Disk, Sim, rng};
use super::workload::{Answer, Op, Script, get, key, set};
use crate::{Error, Order, Pace, Result, Role, Traffic};

const WHOLE: u64 = u64::MAX;
const ROUND_TRIP: u64 = 30_000;

fn open(size: u64, pace: &Pace) -> (Disk, Server) {
    let disk = DISK.copy().with_copy(size);
    let mut server = Server::open(&disk, pace, 1);
    server.store_delay = ROUND_TRIP..ROUND_TRIP + 1;
    wait(&mut server, 10);
    (disk, server)
}

fn wait(server: &mut Server, seconds: u64) {
    idle(server, server.now() + seconds * SECOND);
}

/// Sends each request once the last has its result.
fn talk(server: &mut Server, dialogue: &[(Role, Script)]) -> Vec<Result<Answer>> {
    let mut ask = |request: &(Role, Script)| {
        let ticket = server.send(1, vec![request.clone()]);
        loop {
            server.run_threads();
            match ticket.try_recv() {
                Ok(mut results) => return results.remove(0),
                Err(_) => server.step(),
            }
        }
    };
    dialogue.iter().map(&mut ask).collect()
}

fn transaction(ops: impl IntoIterator<Item = Op>, end: Role) -> Vec<(Role, Script)> {
    let steps = ops.into_iter().map(|op| (Role::Within, op.into()));
    [(Role::Begin, Script(vec![]))]
        .into_iter()
        .chain(steps)
        .chain([(end, Script(vec![]))])
        .collect()
}

fn reads() -> Vec<(Role, Script)> {
    let range = Op::Range(key(1), key(2), Order::Ascending, 99);
    let ops = [
        get(1),
        get(777_777),
        get(9001),
        Op::Fetch(key(9000), key(1)),
        range,
        Op::Scan(key(8)),
        Op::Dump,
    ];
    let ends = [Role::Commit, Role::Rollback].map(|end| transaction(ops.clone(), end));
    ops.into_iter().flat_map(alone).chain(ends.concat()).collect()
}

/// All but the whole objects and listings that the copy asks for on its own clock.
fn workload_traffic(server: &Server) -> [u64; 4] {
    let Traffic { range_reads, appends, creates, deletes, .. } = server.meter.traffic();
    [range_reads, appends, creates, deletes]
}

fn files(disk: &Disk) -> Arc<tacit_store::MemoryStore> {
    Arc::clone(&disk.cache.as_ref().unwrap().0)
}

/// The place of each bucket in a folder, which stays when it is rewritten.
fn places(store: &dyn Store) -> BTreeSet<String> {
    store
        .list("bucket")
        .unwrap()
        .iter()
        .map(|name| name.split('-').next().unwrap().to_owned())
        .collect()
}

#[test]
fn with_a_whole_copy_reads_give_the_same_answers_and_the_store_sees_nothing() {
    let expected = talk(&mut Server::open(&DISK.copy(), &Pace::Burst, 1), &reads());
    assert!(expected.iter().all(Result::is_ok));
    for pace in [Pace::Burst, Pace::OnDemand] {
        let ((_, mut busy), (_, mut silent)) = (open(WHOLE, &pace), open(WHOLE, &pace));
        assert!(busy.stats().copy.is_whole);
        let start = busy.now();
        assert_eq!(talk(&mut busy, &reads()), expected);
        assert_eq!(busy.now(), start);
        [&mut busy, &mut silent].into_iter().for_each(|it| idle(it, start + 100 * SECOND));
        assert_eq!((busy.meter.traffic(), busy.view()), (silent.meter.traffic(), silent.view()));
    }
}

#[test]
fn reads_beside_writes_and_in_their_pipeline_do_not_show() {
    for pace in [Pace::Burst, Pace::OnDemand, Pace::Fixed(batches())] {
        let view = |readers: u64, trailing: u32| {
            let (_, mut server) = open(WHOLE, &pace);
            let (start, mut rest) = (server.now(), alone(set(1, 9)));
            rest.extend((2..2 + trailing).flat_map(|number| alone(get(number))));
            while !rest.is_empty() {
                let ticket = server.send(99, rest.clone());
                let mut steps = std::iter::repeat_with(|| server.step());
                rest.drain(..steps.find_map(|()| ticket.try_recv().ok()).unwrap().len());
            }
            // One of them leaves its transaction open.
            let open = &transaction([get(3)], Role::Commit)[..2];
            (0..readers).for_each(|it| {
                drop(server.send(it, if it == 0 { open.to_vec() } else { alone(get(2)) }))
            });
            idle(&mut server, start + 5 * SECOND);
            server.view()
        };
        assert!(view(0, 0) == view(300, 0) && view(0, 0) == view(0, 300), "{pace}");
    }
}

#[test]
fn a_lone_client_takes_the_round_trips_that_the_docs_say() {
    let increment = Op::Append(key(5), "".into());
    let dialogues = [
        alone(get(1)),
        alone(set(1, 9)),
        alone(increment),
        transaction([get(1), get(2), get(3), set(4, 9)], Role::Commit),
    ];
    for (size, most) in [(0, [2.3, 2.3, 4.4, 10.5]), (WHOLE, [0.0, 1.3, 1.3, 1.5])] {
        let trips = dialogues.each_ref().map(|dialogue| {
            let (_, mut server) = open(size, &Pace::Burst);
            let start = server.now();
            (0..50).for_each(|_| assert!(talk(&mut server, dialogue).iter().all(Result::is_ok)));
            (server.now() - start) as f64 / (50 * ROUND_TRIP) as f64
        });
        assert!(trips.iter().zip(most).all(|(trips, most)| *trips <= most), "{trips:?}");
    }
}

#[test]
fn a_part_of_a_copy_holds_the_top_levels_whatever_is_used() {
    let all = Share::new(&DISK.layout, WHOLE).bytes;
    let size = (1..40)
        .map(|it| all * it / 40)
        .find(|&it| Share::new(&DISK.layout, it).fractions()[0] > 0.3);
    let (size, geometry) = (size.unwrap(), &DISK.layout.geometry);
    let share = Share::new(&DISK.layout, size);
    let workloads: [fn(u32) -> Op; 2] = [|_| get(1), |number| set(number % KEYS, 99)];
    let held = workloads.map(|workload| {
        let (disk, mut server) = open(size, &Pace::OnDemand);
        let (files, accesses) = (files(&disk), server.stats().accesses);
        for number in 0..600 {
            server.one(workload(number)).unwrap();
            let bytes: usize = files.with_objects(|all| all.values().map(|it| it.len()).sum());
            assert!(bytes as u64 <= size);
        }
        let each =
            server.meter.traffic().range_reads as f64 / (server.stats().accesses - accesses) as f64;
        let remote = geometry.levels.len() as f64 - share.fractions().iter().sum::<f64>();
        assert!((each - remote).abs() < 0.1 && !server.stats().copy.is_whole, "{each} {remote}");
        places(&*files)
    });
    assert!(held[0] == held[1] && held[0].len() as u64 == share.buckets());
}

#[derive(Default)]
struct Downloads(Mutex<Vec<String>>);

impl Observer for Downloads {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        if let Request::Get(names) = request {
            self.0.lock().extend(names.iter().filter(|name| name.starts_with("bucket")).cloned());
        }
        Ok(())
    }
}

#[test]
fn a_read_that_meets_damage_has_the_whole_copy_filled_anew_from_the_top() {
    let disk = DISK.copy().with_copy(WHOLE);
    let downloads = Arc::<Downloads>::default();
    let disk = Disk { observer: Some(downloads.clone()), ..disk };
    let mut server = Server::open(&disk, &Pace::OnDemand, 1);
    wait(&mut server, 5);
    let dump = server.one(Op::Dump).unwrap();
    let leaf = disk.names("bucket").into_iter().find(|name| name.starts_with("bucket/3-")).unwrap();
    files(&disk).put_back(&leaf, vec![0; 1 << 20].into()).unwrap();
    let number = (0..KEYS).find(|&number| {
        server.one(get(number)).unwrap();
        server.meter.traffic().range_reads > 0
    });
    assert!(number.is_some());
    downloads.0.lock().clear();
    wait(&mut server, 4);
    let height = |name: &String| disk.layout.geometry.place_of(name).unwrap().0;
    let fetched = downloads.0.lock().clone();
    assert_eq!(fetched.iter().collect::<BTreeSet<_>>().len(), disk.names("bucket").len());
    // The pass of verification may come in between.
    assert!(fetched.windows(2).filter(|pair| height(&pair[0]) < height(&pair[1])).count() <= 2);
    assert!(server.stats().copy.is_whole && server.one(Op::Dump).unwrap() == dump);
}

#[test]
fn damage_to_the_copy_at_any_moment_loses_nothing() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        let (mut draws, (disk, mut server)) = (rng(1), open(WHOLE, &pace));
        let mut lens = [None; 40];
        for step in 0..1500 {
            if draws.random_bool(0.03) {
                disk.damage_copy(&mut draws);
            }
            let (number, len) = (draws.random_range(0..40), draws.random_range(1..400u32) as usize);
            if draws.random() {
                server.one(set(number, len)).unwrap();
                lens[number as usize] = Some(len);
            } else if let Some(len) = lens[number as usize] {
                assert_eq!(
                    server.one(get(number)).unwrap(),
                    [Some(vec![number as u8; len].into())]
                );
            }
            if step % 300 == 299 {
                let report = server.audit();
                assert!(report.failures().is_empty(), "{report}");
                (0..9).for_each(|_| _ = disk.damage_copy(&mut draws));
                server = Server::open(&disk, &pace, step);
            }
        }
        wait(&mut server, 3 * PASS.as_secs());
        assert!(server.stats().copy.is_whole && places(&*files(&disk)) == places(&*disk.store));
    }
}

#[test]
fn the_copy_puts_back_what_the_store_has_damaged_or_lost() {
    let (disk, mut server) = open(WHOLE, &Pace::Burst);
    let (sound, dump) = (disk.store.with_objects(|all| all.clone()), server.one(Op::Dump).unwrap());
    let (buckets, piece) = (disk.names("bucket"), disk.names("piece").remove(0));
    disk.store.with_objects(|all| {
        all.remove(&buckets[0]);
        all.get_mut(&buckets[1]).unwrap().truncate(500);
        for name in [&buckets[2], &piece] {
            let mut bytes = all[name].to_vec();
            bytes[300] ^= 1;
            all.insert(name.clone(), bytes.into());
        }
    });
    // A restart finds both a bucket missing and a piece damaged.
    let mut restarted = Server::open(&disk.copy(), &Pace::Burst, 2);
    wait(&mut restarted, PASS.as_secs() * 2);
    assert!(restarted.stats().copy.repaired == 4 && restarted.one(Op::Dump).unwrap() == dump);

    wait(&mut server, PASS.as_secs() * 2);
    assert_eq!((server.stats().copy.repaired, server.stats().copy.beyond_repair), (4, 0));
    assert!(disk.store.with_objects(|all| *all == sound));
}

#[test]
fn a_bucket_that_is_damaged_in_the_store_never_enters_the_copy() {
    let disk = DISK.copy().with_copy(WHOLE);
    let mut server = Server::open(&disk, &Pace::Burst, 1);
    let name = disk.names("bucket").into_iter().find(|it| files(&disk).get(it).is_err()).unwrap();
    let sound = disk.store.get(&name).unwrap();
    disk.store.put_back(&name, vec![0; sound.len()].into()).unwrap();
    wait(&mut server, 10);
    let copy = server.stats().copy;
    assert!(!copy.is_whole && copy.beyond_repair == 1 && files(&disk).get(&name).is_err());
    disk.store.put_back(&name, sound.into()).unwrap();
    wait(&mut server, 2 * PASS.as_secs());
    assert!(server.stats().copy.is_whole && server.stats().copy.beyond_repair == 0);
}

#[test]
fn without_a_lease_a_read_waits_and_still_sends_nothing() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        let (_, mut server) = open(WHOLE, &pace);
        let (before, value) = (workload_traffic(&server), server.one(get(1)).unwrap());
        server.answers_probes = false;
        // Use does not renew it.
        assert_eq!(talk(&mut server, &alone(get(1))), [Ok(value.clone())]);
        server.outlive_lease();
        let tickets = [alone(get(1)), transaction([Op::Scan(key(1))], Role::Commit)];
        let tickets: Vec<_> = (1..).zip(tickets).map(|(at, it)| server.send(at, it)).collect();
        wait(&mut server, 2);
        assert!(tickets.iter().all(|ticket| ticket.try_recv().is_err()));
        server.answers_probes = true;
        wait(&mut server, 1);
        assert!(tickets.iter().all(|it| it.try_recv().unwrap().iter().all(Result::is_ok)));

        server.answers_probes = false;
        server.outlive_lease();
        assert!(matches!(server.one(get(1)), Err(Error::Unavailable(_))) && server.stats().outage);
        server.answers_probes = true;
        wait(&mut server, 1);
        assert_eq!((server.one(get(1)).unwrap(), workload_traffic(&server)), (value, before));
    }
}

#[test]
fn a_replaced_writer_answers_no_read_once_its_lease_is_over() {
    let (disk, mut old) = open(WHOLE, &Pace::Burst);
    let pin = Arc::new(Mutex::new(*disk.pin.lock()));
    let mut new = Sim::open(&Disk { pin, cache: None, ..disk }, 2);
    old.outlive_lease();
    new.one(set(1, 33)).unwrap();
    assert!(matches!(old.one(get(1)), Err(Error::Unavailable(_))));
}

#[test]
fn a_read_of_a_write_waits_for_its_record_and_other_reads_do_not() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        let (_, mut server) = open(WHOLE, &pace);
        let (old, written) = (server.one(get(1)).unwrap(), server.send(9, alone(set(1, 33))));
        // The write has run, and its record is on its way.
        let appends = server.meter.traffic().appends;
        while server.meter.traffic().appends < appends + 2 {
            server.step();
        }
        let (same, other) = (server.send(2, alone(get(1))), server.send(3, alone(get(2))));
        server.run_threads();
        assert!(
            other.try_recv().is_ok() && same.try_recv().is_err() && written.try_recv().is_err()
        );
        wait(&mut server, 1);
        assert_ne!(same.try_recv().unwrap().remove(0).unwrap(), old);
    }
}

#[test]
fn a_key_that_a_read_finds_expired_is_gone_with_the_next_record() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        let (disk, mut server) = open(WHOLE, &pace);
        server.one(Op::Set(key(9002), vec![1; 600].into(), Some(NOW + 5))).unwrap();
        wait(&mut server, 5);
        let (keys, before) = (server.stats().keys, workload_traffic(&server));
        server.unix += 10;
        server.one(Op::Scan(key(0))).unwrap();
        wait(&mut server, 5);
        assert_eq!((server.stats().keys, workload_traffic(&server)), (keys - 1, before));
        // Its blocks are used again, even though the clock is set back.
        server.unix -= 10;
        server.one(set(9003, 600)).unwrap();
        assert_eq!(Sim::open(&disk, 2).one(Op::Dump).unwrap(), server.one(Op::Dump).unwrap());
    }
}

#[test]
fn a_copy_that_is_fetched_again_still_gives_the_store_a_bucket_that_it_has_lost() {
    let (disk, mut server) = open(WHOLE, &Pace::OnDemand);
    let (dump, buckets) = (server.one(Op::Dump).unwrap(), disk.names("bucket"));
    disk.store.delete(&buckets[..1]).unwrap();
    buckets[1..].iter().for_each(|name| files(&disk).put_back(name, "short".into()).unwrap());
    let _meets_the_damage = server.send(1, alone(Op::Dump));
    wait(&mut server, 20);
    let copy = server.stats().copy;
    assert!(copy.is_whole && copy.repaired == 1 && server.one(Op::Dump).unwrap() == dump);
}

/// Fails the requests that it picks, and counts them.
struct Refusals(fn(&Request<'_>) -> bool, Mutex<Option<u32>>);

impl Observer for Refusals {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        let mut count = self.1.lock();
        let Some(count) = count.as_mut().filter(|_| self.0(request)) else { return Ok(()) };
        *count += 1;
        Err(tacit_store::Error::Refused("denied".into()))
    }
}

#[test]
fn downloads_that_fail_come_ever_more_seldom() {
    let refusals = Arc::new(Refusals(|it| matches!(it, Request::Get(_)), None.into()));
    let disk = Disk { observer: Some(refusals.clone()), ..DISK.copy().with_copy(WHOLE) };
    let mut server = Server::open(&disk, &Pace::Burst, 1);
    *refusals.1.lock() = Some(0);
    wait(&mut server, 600);
    assert!((5..12).contains(&refusals.1.lock().take().unwrap()));
    wait(&mut server, 310);
    assert!(server.stats().copy.is_whole);
}

#[test]
fn the_copy_stays_within_its_room_while_the_store_denies_deletes() {
    let refusals = Arc::new(Refusals(|it| matches!(it, Request::Delete(_)), None.into()));
    let size = Share::new(&DISK.layout, WHOLE).bytes;
    let disk = Disk { observer: Some(refusals.clone()), ..DISK.copy().with_copy(size) };
    let mut server = Server::open(&disk, &Pace::Burst, 1);
    wait(&mut server, 5);
    *refusals.1.lock() = Some(0);
    let bytes = |store: &tacit_store::MemoryStore| {
        store.with_objects(|all| all.values().map(|it| it.len() as u64).sum::<u64>())
    };
    for number in (0..).take_while(|&number| server.one(set(number % KEYS, 99)).is_ok()) {
        assert!(bytes(&files(&disk)) <= size, "{number}");
    }
    assert!(server.stats().copy.is_whole && bytes(&disk.store) > size);
}
