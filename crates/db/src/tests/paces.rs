//! What the clocked paces show the store, and what they give clients.

use std::collections::HashSet;
use std::time::Duration;

use rand::RngExt;
use tacit_audit::{Check, Event, Request, Verdict, simulate};

use super::privacy::{KEYS, warm_disk};
use super::server::{SECOND, Server, view};
use super::sim::{Disk, rng};
use super::workload::{Op, Script, get, key, set};
use crate::{Batches, Error, Pace, Role};

/// Epochs of two batches of 12 reads, 10 ms apart, and 4 writes.
pub fn batches() -> Batches {
    let (read_batches, read_batch, write_batch) = (Some(2), Some(12), Some(4));
    Batches {
        interval: Some(Duration::from_millis(10)),
        read_batches,
        read_batch,
        write_batch,
        rate: None,
    }
}

fn fixed(disk: &Disk, seed: u64) -> Server {
    Server::open(&disk.copy(), &Pace::Fixed(batches()), seed)
}

pub fn alone(op: Op) -> Vec<(Role, Script)> {
    vec![(Role::Alone, op.into())]
}

fn interactive(ops: [Op; 2], end: Role) -> Vec<(Role, Script)> {
    let steps = ops.map(|op| (Role::Within, op.into()));
    [(Role::Begin, Script(vec![]))]
        .into_iter()
        .chain(steps)
        .chain([(end, Script(vec![]))])
        .collect()
}

pub fn idle(server: &mut Server, until: u64) {
    server.drive(0, until, |_| unreachable!());
}

#[track_caller]
fn assert_passes(server: &Server) {
    let report = server.audit();
    let passed = report.findings.iter().filter(|one| one.verdict == Verdict::Pass);
    assert_eq!(passed.filter(|one| one.check != Check::Replay).count(), 5, "{report}");
}

#[test]
fn every_workload_gives_the_store_the_same_trace_however_slow_the_executor() {
    type Workload = fn(u32) -> Vec<(Role, Script)>;
    let workloads: [(&str, u64, Workload); 6] = [
        ("saturated", 200, |draw| {
            alone(if draw % 2 == 0 { get(draw % KEYS) } else { set(draw % KEYS, 99) })
        }),
        ("one client", 1, |draw| alone(get(draw))),
        ("long values", 3, |draw| alone(set(draw % 3, draw as usize % 9000))),
        ("flushing", 9, |draw| alone(if draw % 50 == 0 { Op::Clear } else { set(draw % KEYS, 9) })),
        ("contended", 20, |draw| match draw % 5 {
            0 => alone(set(draw % 2, 5)),
            1 => vec![(Role::Begin, Script(vec![])), (Role::Within, get(0).into())],
            2 => vec![(Role::Within, set(0, 5).into()), (Role::Commit, Script(vec![]))],
            _ => interactive([get(draw % 2), set(1 - draw % 2, 5)], Role::Commit),
        }),
        ("aborting", 20, |draw| interactive([set(draw % 9, 5), get(draw % 7)], Role::Rollback)),
    ];
    let disk = warm_disk();
    let mut reference = fixed(&disk, 1);
    idle(&mut reference, 4 * SECOND);
    assert_passes(&reference);
    let early = |server: &Server| {
        server.view().into_iter().filter(|(at, _)| *at < 4 * SECOND).collect::<Vec<_>>()
    };
    for (seed, (name, clients, workload)) in (2..).zip(workloads) {
        for slowest in [1, 30_000, 900_000] {
            let (mut server, mut draws, mut delays) = (fixed(&disk, seed), rng(seed), rng(seed));
            server.executor_delay = Box::new(move || {
                delays.random_range(0..slowest) * u64::from(delays.random_bool(0.1))
            });
            let results = server.drive(clients, 4 * SECOND, |_| workload(draws.random()));
            assert!(results.iter().any(Result::is_ok), "{name}");
            assert!(name != "contended" || server.stats().aborts > 0);
            assert!(
                early(&server) == early(&reference),
                "{name}, with an executor that takes up to {slowest}"
            );
            assert_passes(&server);
        }
    }
}

/// The requests of a view that the simulator must give exactly. The number of ranges is random until
/// every bucket is written, and the first manifest is written before the pace starts.
pub fn certain(requests: Vec<(u64, Request)>) -> impl Iterator<Item = (u64, Request)> {
    let one_by_one = requests.into_iter().flat_map(|(at, request)| match request {
        Request::Delete(names) => {
            names.into_iter().map(|name| (at, Request::Delete(vec![name]))).collect()
        }
        request => vec![(at, request)],
    });
    one_by_one.filter(|(_, request)| match request {
        Request::List(_) => false,
        Request::Get(names) => !names.is_empty(),
        Request::Delete(names) => names[0].starts_with("bucket") || names[0].starts_with("piece"),
        Request::Create(name, _) => !name.starts_with("floor/0000000000000001"),
        _ => true,
    })
}

#[test]
fn the_simulator_gives_the_engines_requests_from_public_parameters() {
    let mut server = fixed(&Disk::new(2048, 64 << 10).with_pieces(4, 400), 1);
    server.store_delay = 0..1;
    server.drive(30, 6 * SECOND, |client| alone(set(client as u32, 50)));
    let trace = server.trace.lock();
    let find =
        |wanted: fn(&Event) -> bool| trace.iter().position(|line| wanted(&line.event)).unwrap();
    let (start, clock) = (
        find(|event| matches!(event, Event::Start(_))),
        find(|event| matches!(event, Event::Clock { .. })),
    );
    let (Event::Start(start), Event::Clock { schedule, .. }) =
        (&trace[start].event, &trace[clock].event)
    else {
        unreachable!()
    };
    // Reads and background work leave a little after their record.
    let by_interval = |requests| {
        let early = certain(requests).filter(|(at, _)| *at < 6 * SECOND);
        early.map(|(at, request)| (at / 10_000, request)).collect::<HashSet<_>>()
    };
    let (real, simulated) = (
        by_interval(view(&trace[clock..])),
        by_interval(view(&simulate(start, schedule, 600, 1).unwrap())),
    );
    assert_eq!(real.symmetric_difference(&simulated).next(), None);
    assert!(real.len() > 900, "{}", real.len());
}

#[test]
fn duplicates_and_misses_take_no_read_and_writes_need_none() {
    let disk = warm_disk();
    let count = |workload: fn(u32) -> Op| {
        let mut numbers = 0..;
        fixed(&disk, 1).drive(100, SECOND, |_| alone(workload(numbers.next().unwrap()))).len()
    };
    let reads = count(|number| get(number % KEYS));
    assert!((1100..=1200).contains(&reads), "{reads}");
    assert!(count(|number| set(number % KEYS, 100)) > 1300);
    assert!(count(|_| get(7)) > 4000 && count(|number| get(KEYS + number)) > 4000);
}

#[test]
fn each_round_of_reads_takes_one_interval_and_a_commit_with_writes_waits_for_the_log() {
    let mut server = fixed(&warm_disk(), 1);
    let mut time = |role, op: Op| {
        let ticket = server.send(1, vec![(role, op.into())]);
        std::iter::repeat_with(|| server.step())
            .find_map(|()| ticket.try_recv().ok())
            .unwrap()
            .remove(0)
            .unwrap();
        server.now() / 10_000
    };
    for last in [get(1), set(1, 5)] {
        let steps = [(Role::Begin, get(1)), (Role::Within, get(1)), (Role::Within, get(1))];
        let [_, first, second] = steps.map(|(role, op)| time(role, op));
        let writes = matches!(last, Op::Set(..));
        let (third, end) = (time(Role::Within, last), time(Role::Commit, get(1)));
        assert_eq!((second - first, end > third), (1, writes));
    }
}

#[test]
fn the_longest_key_and_a_value_of_many_batches_survive_a_crash() {
    let disk = Disk::new(2048, 64 << 10).with_pieces(4, 100);
    let pace = Pace::Fixed(Batches { read_batch: Some(2), write_batch: Some(0), ..batches() });
    let mut server = Server::open(&disk, &pace, 1);
    let (long, value) = (
        crate::Bytes::from(vec![1; 4096]),
        (0..40_000u32).map(|at| at as u8).collect::<crate::Bytes>(),
    );
    server.one(Op::Set(long.clone(), value.clone(), None)).unwrap();
    idle(&mut server, 20 * SECOND);
    assert_eq!(Server::open(&disk, &pace, 2).one(Op::Get(long)).unwrap(), [Some(value)]);
}

#[test]
fn large_values_leave_room_for_one_that_is_only_larger_than_a_batch() {
    let mut server = fixed(&Disk::new(16_384, 64 << 10), 1);
    let large: Vec<_> =
        (0..4).map(|client| server.send(client, alone(set(client as u32, 400_000)))).collect();
    server.one(set(9, 5000)).unwrap();
    assert!(server.now() < SECOND && large.iter().all(|ticket| ticket.try_recv().is_err()));
}

#[test]
fn overload_gives_a_retryable_error_within_four_seconds() {
    let mut server = fixed(&warm_disk(), 1);
    let tickets: Vec<_> =
        (0..6000).map(|client| server.send(client, alone(set(client as u32 % KEYS, 99)))).collect();
    idle(&mut server, 4 * SECOND - 200_000);
    let results = tickets.iter().map(|ticket| ticket.try_recv().unwrap().remove(0));
    let errors: Vec<_> = results.filter_map(Result::err).collect();
    assert!((1000..2500).contains(&errors.len()), "{}", errors.len());
    assert!(
        errors.iter().all(|error| matches!(error, Error::Unavailable(why) if why.contains("pace")))
    );
    server.one(get(1)).unwrap();
}

#[test]
fn a_slow_store_slows_the_pace_whatever_the_workload_and_is_reported() {
    let disk = warm_disk();
    let [mut quiet, mut busy] = [1, 2].map(|seed| fixed(&disk, seed));
    for (server, clients) in [(&mut quiet, 0), (&mut busy, 50)] {
        server.store_delay = 5000..40_000;
        let results = server.drive(clients, 5 * SECOND, |client| alone(set(client as u32, 9)));
        assert!(results.iter().all(Result::is_ok) && results.len() as u64 >= 10 * clients);
        assert!(server.stats().is_behind && server.stats().late_batches > 50);
        assert_passes(server);
    }
    assert!(quiet.view().iter().zip(&busy.view()).all(|(a, b)| a == b));
    quiet.store_delay = 100..2000;
    idle(&mut quiet, 6 * SECOND);
    assert!(!quiet.stats().is_behind);
}

#[test]
fn a_stepped_pace_follows_the_load_once_in_each_window() {
    let pace = Pace::Stepped(batches(), Duration::from_secs(2));
    let mut server = Server::open(&warm_disk(), &pace, 1);
    let rate = |server: &Server| server.stats().rung.unwrap().rate().round();
    idle(&mut server, 2 * SECOND - 50_000);
    assert_eq!(rate(&server), 1400.0);
    idle(&mut server, 4 * SECOND);
    assert!(rate(&server) < 25.0);
    server.one(Op::Append(key(1), "night".into())).unwrap();
    let mut numbers = 0..;
    server.drive(40, 11 * SECOND, |_| alone(get(numbers.next().unwrap() % KEYS)));
    assert_eq!(rate(&server), 1400.0);
    assert_passes(&server);
    assert!(server.audit().declared.contains("86400 bits a day"));
}

#[test]
fn a_stop_answers_every_client_and_leaves_no_intent_open() {
    let disk = warm_disk();
    let mut server = Server::open(&disk, &Pace::Fixed(batches()), 1);
    let tickets: Vec<_> =
        (0..100).map(|client| server.send(client, alone(set(client as u32, 7)))).collect();
    idle(&mut server, 33_000);
    server.stop();
    idle(&mut server, SECOND);
    assert!(server.has_ended());
    let mut next = Server::open(&disk, &Pace::OnDemand, 2);
    assert!(
        !next
            .view()
            .iter()
            .any(|(_, request)| matches!(request, Request::List(what) if what.ends_with("ranges")))
    );
    let mut written = 0;
    for (number, ticket) in (0..).zip(tickets) {
        let is_written = next.one(get(number)).unwrap()[0].as_ref().unwrap().len() == 7;
        let result = ticket.try_recv().unwrap().remove(0);
        assert!(matches!(
            (result, is_written),
            (Ok(_), true) | (Err(Error::Unavailable(_)), false)
        ));
        written += u32::from(is_written);
    }
    assert!((20..60).contains(&written), "{written}");
}
