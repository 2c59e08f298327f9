//! What the burst pace shows the store, and what it gives clients.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use rand::RngExt;
use tacit_audit::{Burst, Check, Event, Line, Request, Verdict, simulate_bursts};

use super::hostile::Hostile;
use super::paces::{alone, certain, idle};
use super::privacy::{KEYS, warm_disk};
use super::server::{SECOND, Server, Trace, view};
use super::sim::{Disk, Sim, rng};
use super::workload::{Op, Script, get, key, set};
use crate::{Order, Pace, Prefetch, Role};

const HASH: u32 = 9000;
/// Its value has 16 blocks.
const LONG: u32 = 9001;

pub static DISK: LazyLock<Disk> = LazyLock::new(|| {
    let disk = warm_disk();
    let mut sim = Sim::open(&disk, 2);
    sim.one(Script((0..10).map(|field| Op::Put(key(HASH), key(field), key(0))).collect())).unwrap();
    sim.one(set(LONG, 16 * 128)).unwrap();
    sim.drain();
    disk
});

type Dialogue = Vec<(Role, Script)>;

fn open(disk: &Disk, pace: &Pace) -> Server {
    Server::open(&disk.copy(), pace, 1)
}

/// Has a client send each request once it has the last one's result, and lets the server come to rest.
fn talk(server: &mut Server, dialogue: &[(Role, Script)]) {
    for request in dialogue {
        let ticket = server.send(1, vec![request.clone()]);
        let mut results = std::iter::repeat_with(|| server.step());
        results.find_map(|()| ticket.try_recv().ok()).unwrap().remove(0).unwrap();
    }
    idle(server, server.now() + 10 * SECOND);
}

/// The same for requests that are all sent at once.
fn pipeline(server: &mut Server, mut rest: Dialogue) {
    while !rest.is_empty() {
        let ticket = server.send(1, rest.clone());
        let mut results = std::iter::repeat_with(|| server.step());
        let results = results.find_map(|()| ticket.try_recv().ok()).unwrap();
        assert!(results.iter().all(Result::is_ok));
        rest.drain(..results.len());
    }
    idle(server, server.now() + 10 * SECOND);
}

/// The rung of each stage of each burst. The trace must pass the audit.
#[track_caller]
fn rungs(server: &Server) -> Vec<Vec<u8>> {
    let report = server.audit();
    assert!(report.failures().is_empty(), "{report}");
    report.bursts.into_iter().map(|burst| burst.rungs).collect()
}

fn short_work() -> Vec<Dialogue> {
    let transaction = |end| {
        let steps = [get(1), get(2), set(1, 9), set(3, 9)].map(|op| (Role::Within, op.into()));
        let signal = |role| [(role, Script(vec![]))];
        signal(Role::Begin).into_iter().chain(steps).chain(signal(end)).collect()
    };
    let fields = Script((0..10).map(|field| Op::Fetch(key(HASH), key(field))).collect());
    let update = || alone(Op::Append(key(1), "1".into()));
    vec![
        alone(get(1)),
        alone(get(KEYS)),
        alone(set(1, 5)),
        alone(Op::Delete(key(1))),
        update(),
        alone(Op::List(key(HASH), Order::Ascending, 0)),
        vec![(Role::Alone, fields)],
        alone(get(LONG)),
        alone(set(1, 16 * 128)),
        [update(), update()].concat(),
        [alone(set(1, 5)), alone(get(1))].concat(),
        transaction(Role::Commit),
        transaction(Role::Rollback),
    ]
}

/// How many different views the store gets of short work, after a read of the same keys.
pub fn views_of_short_work(disk: &Disk, pace: &Pace) -> usize {
    let view = |dialogue: Dialogue| {
        let mut server = open(disk, pace);
        (0..3).for_each(|_| talk(&mut server, &[alone(get(1)), alone(get(2))].concat()));
        let earlier = server.view().len();
        talk(&mut server, &dialogue);
        assert!(*pace != Pace::Burst || rungs(&server) == [[0]; 4], "{dialogue:?}");
        let view = server.view().split_off(earlier);
        let since_start = view.iter().map(|(at, request)| (at - view[0].0, request));
        format!("{:?}", since_start.collect::<Vec<_>>())
    };
    short_work().into_iter().map(view).collect::<BTreeSet<_>>().len()
}

#[test]
fn all_short_work_gives_the_same_requests_at_the_same_times() {
    assert_eq!(views_of_short_work(&DISK, &Pace::Burst), 1);
    assert!(views_of_short_work(&DISK, &Pace::OnDemand) > 6);
}

#[test]
fn a_read_from_the_cache_has_its_burst_too() {
    let disk = DISK.copy().with_prefetch(Prefetch::Static, 8 << 10);
    let mut server = open(&disk, &Pace::Burst);
    talk(&mut server, &alone(get(1)));
    let ticket = server.send(1, alone(get(2)));
    idle(&mut server, 10 * SECOND + SECOND / 2);
    let hit = server.send(1, alone(get(2)));
    server.step();
    assert!(ticket.try_recv().is_ok() && hit.try_recv().is_ok(), "the second needs no batch");
    idle(&mut server, 20 * SECOND);
    assert_eq!(rungs(&server), [[0]; 3]);
    assert_eq!(views_of_short_work(&disk, &Pace::Burst), 1);
}

#[test]
fn an_idle_server_sends_nothing_and_expiry_starts_no_burst() {
    let mut server = open(&DISK, &Pace::Burst);
    let requests = server.view().len();
    idle(&mut server, 60 * SECOND);
    assert_eq!(server.view().len(), requests);
    talk(&mut server, &alone(Op::Set(key(1), key(1), Some(1))));
    let requests = server.view().len();
    idle(&mut server, 600 * SECOND);
    assert_eq!(server.view().len(), requests);
}

#[test]
fn many_hits_misses_duplicates_and_writes_are_of_one_class() {
    let workloads: [fn(u32) -> Op; 4] =
        [|number| get(number), |number| get(KEYS + number), |_| get(7), |number| set(number, 90)];
    for workload in workloads {
        let mut server = open(&DISK, &Pace::Burst);
        pipeline(&mut server, (0..150).flat_map(|number| alone(workload(number))).collect());
        assert_eq!(rungs(&server), [[0, 1, 2]], "{:?}", workload(0));
    }
}

#[test]
fn a_long_value_shows_only_its_class() {
    let disk = Disk::new(16_384, 64 << 10);
    let classes = |pace: &Pace| {
        let view = |blocks: usize| {
            let mut server = open(&disk, pace);
            pipeline(
                &mut server,
                (0..blocks as u32).flat_map(|key| alone(set(key, 128))).collect(),
            );
            let is_record = |(_, request): &(u64, Request)| matches!(request, Request::Append(..));
            format!("{:?}", server.view().into_iter().filter(is_record).collect::<Vec<_>>())
        };
        (5..400).step_by(10).map(view).collect::<BTreeSet<_>>().len()
    };
    assert_eq!([Pace::Burst, Pace::OnDemand].each_ref().map(classes), [4, 40]);
}

#[test]
fn an_open_transaction_keeps_its_burst_going() {
    let mut server = open(&DISK, &Pace::Burst);
    talk(&mut server, &[(Role::Begin, Script(vec![])), (Role::Within, get(1).into())]);
    talk(&mut server, &[(Role::Within, set(1, 5).into()), (Role::Commit, Script(vec![]))]);
    let bursts = rungs(&server);
    assert!(bursts.len() == 1 && bursts[0].len() > 100 && bursts[0].iter().all(|&rung| rung == 0));
}

#[test]
fn a_lone_client_has_a_read_or_a_write_in_every_batch_and_small_values_share_blocks() {
    let workloads: [fn(u32) -> Op; 2] = [get, |number| set(KEYS + number, 9)];
    for workload in workloads {
        let mut server = open(&DISK, &Pace::Burst);
        let (before, mut numbers) = (server.stats().log_records, 0..);
        let empty_blocks = server.empty_blocks();
        let results = server.drive(1, SECOND, |_| alone(workload(numbers.next().unwrap() % KEYS)));
        let (commands, records) = (results.len() as u64, server.stats().log_records - before);
        assert!(commands > 300 && commands + 3 >= records, "{commands} in {records}");
        assert!(empty_blocks - server.empty_blocks() < commands / 8);
    }
}

#[test]
fn a_lone_client_has_a_commit_in_every_batch_if_it_reads_nothing() {
    let mut server = open(&DISK, &Pace::Burst);
    let (before, mut steps) = (server.stats().log_records, 0..);
    let results = server.drive(1, SECOND, |_| match steps.next().unwrap() % 3 {
        0 => vec![(Role::Begin, Script(vec![]))],
        1 => vec![(Role::Within, set(KEYS, 9).into())],
        _ => vec![(Role::Commit, Script(vec![]))],
    });
    assert!(results.iter().all(Result::is_ok));
    let (commits, records) = (results.len() as u64 / 3, server.stats().log_records - before);
    assert!(commits > 300 && commits + 3 >= records, "{commits} in {records}");
}

#[test]
fn one_pipeline_of_writes_reaches_the_widest_batches_and_fills_them() {
    let mut server = open(&Disk::new(16_384, 256 << 10), &Pace::Burst);
    let before = server.stats().accesses;
    pipeline(&mut server, (0..6000).flat_map(|number| alone(set(number, 128))).collect());
    let top = Pace::Burst.ladder(&Disk::new(16_384, 256 << 10).layout, true).unwrap().top;
    assert_eq!(rungs(&server)[0].last(), Some(&top));
    assert!(server.stats().accesses - before < 2 * 6000);
}

#[test]
fn a_stop_lets_the_burst_finish_for_as_long_as_clients_would_wait() {
    let view_after = |store_delay: u64, stops: bool| {
        let mut server = open(&DISK, &Pace::Burst);
        server.store_delay = store_delay..store_delay + 1;
        server.one(set(1, 5)).unwrap();
        stops.then(|| server.stop());
        idle(&mut server, 20 * SECOND);
        assert_eq!((server.has_ended(), rungs(&server)), (stops, vec![vec![0]]));
        server.view().iter().filter(|(_, request)| matches!(request, Request::Append(..))).count()
    };
    assert_eq!(view_after(1000, true), view_after(1000, false));
    assert!(view_after(SECOND / 2, true) < view_after(SECOND / 2, false));
}

/// The audit fails a store that changes its shape in the middle of a stage.
#[test]
fn a_store_grows_between_stages_and_never_while_it_is_idle() {
    let mut server = open(&Disk::new(1024, 64 << 10).growing(), &Pace::Burst);
    let first = server.stats().capacity;
    for round in 0..40 {
        let keys = 100 * round..100 * (round + 1);
        pipeline(&mut server, keys.flat_map(|number| alone(set(number, 128))).collect());
    }
    assert_eq!((server.stats().capacity / first, rungs(&server).len()), (8, 40));
}

#[test]
fn the_simulator_gives_the_engines_requests_from_the_choices_alone() {
    let mut server = open(&Disk::new(2048, 64 << 10).with_pieces(4, 400), &Pace::Burst);
    let mut draws = rng(3);
    for clients in [1, 30, 3, 90] {
        let until = server.now() + SECOND / 4;
        server.drive(clients, until, |_| alone(set(draws.random_range(0..500), 50)));
        idle(&mut server, until + SECOND);
    }
    let (report, trace) = (server.audit(), server.trace.lock());
    let passed = report.findings.iter().filter(|one| one.verdict == Verdict::Pass);
    assert_eq!(passed.filter(|one| one.check != Check::Replay).count(), 5, "{report}");
    let (mut start, mut lines) = (None, trace.iter());
    let ladder = lines.find_map(|line| match &line.event {
        Event::Start(found) => start.replace(found).and(None),
        Event::Bursts(ladder) => Some(*ladder),
        _ => None,
    });
    let simulated = |bursts: &[Burst]| simulate_bursts(start.unwrap(), ladder.unwrap(), bursts, 1);
    let untimed = |requests| certain(requests).map(|(_, request)| request.to_string()).collect();
    let real: BTreeSet<_> = untimed(view(lines.as_slice()));
    assert_eq!(real, untimed(view(&simulated(&report.bursts).unwrap())));
    assert!(real.len() > 500 && report.bursts.len() == 4, "{}", real.len());
    assert_eq!(simulated(&[Burst { rungs: vec![0, 2], bits: 0.0 }]), None);
}

#[test]
fn the_audit_counts_the_bits_of_each_choice() {
    let mut server = open(&DISK, &Pace::Burst);
    talk(&mut server, &alone(get(1)));
    pipeline(&mut server, (0..150).flat_map(|number| alone(get(number))).collect());
    // The narrowest stage cannot be followed by a narrower.
    let (report, narrowest) = (server.audit(), 3f64.log2());
    let bits: Vec<_> = report.bursts.iter().map(|burst| burst.bits).collect();
    assert_eq!(bits, [narrowest, narrowest + 2.0 + 2.0]);
    assert!(report.declared.contains("at most 8 bits"), "{report}");
}

#[test]
fn a_pack_that_one_server_leaves_to_the_next_passes_the_audit() {
    let (disk, trace) = (DISK.copy(), Trace::default());
    for seed in 0..12 {
        let link = Hostile::new(disk.store.clone(), disk.pin.clone(), rng(0));
        let mut server = Server::open_with(&disk, &Pace::Burst, seed, link, trace.clone()).unwrap();
        server.drive(1, SECOND / 3, |_| alone(get(1)));
        server.stop();
        idle(&mut server, 10 * SECOND);
        rungs(&server);
    }
    let inherits = |line: &Line| matches!(&line.event, Event::Start(it) if !it.packs.is_empty());
    assert!(trace.lock().iter().any(inherits));
}

#[test]
fn a_late_turn_at_the_end_of_one_burst_does_not_show_in_the_next() {
    for (reads, late_turn) in (68..84).flat_map(|reads| (14..22).map(move |turn| (reads, turn))) {
        let (mut server, mut turns) = (open(&DISK, &Pace::Burst), 0..);
        server.executor_delay = Box::new(move || 2000 * u64::from(turns.next() == Some(late_turn)));
        server.one(get(1)).unwrap();
        server.one(set(1, 5)).unwrap();
        pipeline(&mut server, (0..reads).flat_map(|number| alone(get(number))).collect());
        server.executor_delay = Box::new(|| 0);
        talk(&mut server, &alone(get(1)));
        assert_eq!(rungs(&server).last().unwrap(), &[0], "{reads} reads, turn {late_turn}");
    }
}

#[test]
fn a_lone_client_overwrites_in_every_batch_of_a_store_that_is_nearly_full() {
    let mut server = open(&Disk::new(1024, 64 << 10), &Pace::Burst);
    pipeline(&mut server, (0..1000).flat_map(|number| alone(set(number, 100))).collect());
    let (before, mut numbers) = (server.stats().log_records, 0..);
    let until = server.now() + SECOND;
    let results = server.drive(1, until, |_| alone(set(numbers.next().unwrap(), 99)));
    let (commands, records) = (results.len() as u64, server.stats().log_records - before);
    assert!(
        results.iter().all(Result::is_ok) && commands + 3 >= records,
        "{commands} in {records}"
    );
    idle(&mut server, until + SECOND);
    assert_eq!(server.empty_blocks(), 24);
}

#[test]
fn a_client_whose_writes_are_a_little_too_large_loses_few_batches() {
    let records = |count: usize| {
        let mut server = open(&DISK, &Pace::Burst);
        talk(&mut server, &vec![alone(set(1, 6 * 128)); count].concat());
        let view = server.view();
        let records = view.iter().filter(|(_, request)| matches!(request, Request::Append(..)));
        (records.count(), rungs(&server).concat())
    };
    // Each starts in the open batch, and is published in the next.
    assert_eq!(records(3), records(1));
    // Soon the width has risen, and each fits one batch.
    let (many, rungs) = records(200);
    assert!(many < 300 && rungs[..2] == [0, 1], "{many} {rungs:?}");
}
