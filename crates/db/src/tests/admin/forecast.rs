use std::time::Duration;

use tacit_audit::{Event, Line, Request};

use super::*;
use crate::tests::paces::{alone, idle};
use crate::tests::server::Server;
use crate::tests::sim::Disk;
use crate::tests::workload::{get, set};

const SIZES: Settings = Settings { capacity: Some(1 << 20), ..SMALL };

const IDLE: Workload = Workload {
    accesses: 0.0,
    writes: 1.0,
    together: 1.0,
    round_trip: Duration::from_millis(30),
    cache_size: 0,
};

/// Checks a forecast for each of `accesses` against what passed between two moments.
#[track_caller]
fn assert_near(usage: Usage, per_second: f64, before: Stats, after: Stats) {
    let seconds = (after.accesses - before.accesses) as f64 / per_second;
    let counts = |it: Traffic| {
        [
            it.range_reads + it.gets,
            it.appends + it.creates,
            it.lists,
            it.deletes,
            it.bytes_read,
            it.bytes_written,
        ]
    };
    let (before, after) = (counts(before.traffic), counts(after.traffic));
    assert_counts(usage, seconds, std::array::from_fn(|at| after[at] - before[at]));
}

/// The same against the reads, writes, listings, deletes, bytes read and bytes written of some time.
#[track_caller]
fn assert_counts(usage: Usage, seconds: f64, counts: [u64; 6]) {
    let forecast = [
        // The polls are not metered.
        usage.reads - 3.0,
        usage.writes,
        usage.lists,
        usage.deletes,
        usage.bytes_read,
        usage.bytes_written,
    ];
    let ratios: [f64; 6] = std::array::from_fn(|at| forecast[at] * seconds / counts[at] as f64);
    println!("{ratios:.3?} of {counts:?}");
    assert!(ratios.iter().all(|ratio| (0.9..=1.1).contains(ratio)), "{ratios:.3?}");
}

fn warm(machine: &Machine) -> Place {
    let store = machine.empty("store");
    store.vault.init(&SIZES).unwrap();
    let db = store.vault.open().unwrap();
    while db.stats().unwritten_buckets > 0 {
        read(&db, 100);
    }
    db.close().map(|()| store).unwrap()
}

fn read(db: &Db, keys: u8) {
    db.transact(move |txn| (0..keys).try_for_each(|key| txn.charge(&[key]))).unwrap();
}

#[test]
fn a_forecast_on_demand_is_within_a_tenth() {
    let machine = Machine::new();
    let db = warm(&machine).vault.with_pace(Pace::OnDemand).open().unwrap();
    let shape = tacit_epoch::Layout::new(&SIZES).unwrap().shape();
    // A piece of the checkpoint takes several requests, so no part of one is counted.
    let (period, accesses) =
        (u64::from(shape.period), 3000_u64.next_multiple_of(shape.piece_period));
    for together in [1, 20] {
        let load = Workload { accesses: 1.0, together: together.into(), ..IDLE };
        let before = db.stats();
        for _ in 0..accesses / u64::from(together) {
            read(&db, together);
            // At one access a second, an eviction has ended long before the next.
            let is_idle = |it: &Stats| it.evictions == it.accesses / period;
            tacit_harness::eventually("the evictions", || Some(db.stats()).filter(is_idle));
        }
        assert_near(
            Forecast::new(&SIZES, &Pace::OnDemand, load).unwrap().busy,
            1.0,
            before,
            db.stats(),
        );
    }
}

/// The counts of a whole trace, from one of its lines on.
fn meter(trace: &[Line], from: usize) -> [u64; 6] {
    let (mut sizes, mut totals) = (BTreeMap::new(), [0; 6]);
    for (number, line) in trace.iter().enumerate() {
        let Event::Request(request) = &line.event else { continue };
        let counts = match request {
            Request::Ranges(batch) => batch.iter().fold([0; 6], |sum, ranges| {
                let slots = ranges.offsets.len() as u64;
                [sum[0] + slots, 0, 0, 0, sum[4] + slots * ranges.len, 0]
            }),
            Request::Get(names) => [
                names.len() as u64,
                0,
                0,
                0,
                names.iter().filter_map(|name| sizes.get(name)).sum(),
                0,
            ],
            Request::Records(_) => [1, 0, 0, 0, 0, 0],
            Request::Create(name, bytes) => {
                sizes.insert(name, *bytes);
                [0, 1, 0, 0, 0, *bytes]
            }
            Request::Append(_, bytes) => [0, 1, 0, 0, 0, *bytes],
            Request::List(_) => [0, 0, 1, 0, 0, 0],
            Request::Delete(names) => [0, 0, 0, (!names.is_empty()).into(), 0, 0],
            Request::Trim(_) => [0, 0, 0, 1, 0, 0],
        };
        totals = std::array::from_fn(|at| totals[at] + counts[at] * u64::from(number >= from));
    }
    totals
}

/// Bursts depend on when work arrives, so this server runs in simulated time.
#[test]
fn a_forecast_of_bursts_is_within_a_tenth() {
    const ROUND_TRIP: u64 = 30_000;
    let sizes = Settings { capacity: Some(4096 * 128), block_size: 128, ..SMALL };
    // Sparse work, short and long. Then work that overlaps, and work that never stops.
    let loads = [
        (0.05, 1, 300),
        (1.0, 100, 60),
        (2.0, 1, 800),
        (40.0, 20, 400),
        (30.0, 1, 5000),
        (500.0, 1, 12_000),
    ];
    for (accesses, together, groups) in loads {
        let mut server = Server::open(&Disk::new(4096, 64 << 10), &Pace::Burst, 1);
        server.store_delay = ROUND_TRIP..ROUND_TRIP + 1;
        let (mut draws, mut sessions, mean) = (rng(1), 0.., f64::from(together) / accesses);
        let mut arrive = |server: &mut Server, groups: u32| {
            let (mut at, mut seconds) = (server.now(), 0.0);
            for _ in 0..groups {
                let gap = -mean * (1.0 - draws.random::<f64>()).ln();
                (at, seconds) = (at + (gap * 1e6) as u64, seconds + gap);
                idle(server, at);
                // A silent server sleeps past the time, which changes no count.
                at = if server.now() > at + ROUND_TRIP { server.now() } else { at };
                for session in sessions.by_ref().take(together as usize) {
                    server.send(session, alone(get(session as u32)));
                }
            }
            seconds
        };
        while server.stats().unwritten_buckets > 0 {
            arrive(&mut server, groups / 20);
        }
        let from = server.trace.lock().len();
        let seconds = arrive(&mut server, groups);
        let round_trip = Duration::from_micros(ROUND_TRIP);
        let load = Workload {
            accesses: f64::from(groups * together) / seconds,
            together: together.into(),
            round_trip,
            ..IDLE
        };
        let usage = Forecast::new(&sizes, &Pace::Burst, load).unwrap().busy;
        assert_counts(usage, seconds, meter(&server.trace.lock(), from));
    }
}

#[test]
fn a_forecast_on_a_clock_is_within_a_tenth() {
    let machine = Machine::new();
    let pace = Pace::Fixed(Batches {
        rate: Some(3000.0),
        interval: Some(Duration::from_millis(10)),
        ..Batches::default()
    });
    let db = warm(&machine).vault.with_pace(pace.clone()).open().unwrap();
    let Forecast { info, idle, .. } = Forecast::new(&SIZES, &pace, IDLE).unwrap();
    let from = |accesses| {
        tacit_harness::eventually("accesses", || {
            Some(db.stats()).filter(|it| it.accesses > accesses)
        })
    };
    let before = from(db.stats().accesses + 500);
    assert_near(idle, info.schedule.unwrap().rungs[0].rate(), before, from(before.accesses + 6000));
}

#[test]
fn a_forecast_with_a_whole_copy_counts_the_writes_alone() {
    let sizes = Settings { capacity: Some(4096 * 128), block_size: 128, ..SMALL };
    let mut server = Server::open(&Disk::new(4096, 64 << 10).with_copy(u64::MAX), &Pace::Burst, 1);
    server.store_delay = 30_000..30_001;
    let (mut draws, mut at) = (rng(1), 0);
    for session in 0..4000 {
        at += (-200_000.0 * (1.0 - draws.random::<f64>()).ln()) as u64;
        idle(&mut server, at);
        let is_write = draws.random_bool(0.2);
        server.send(session, alone(if is_write { set(session as u32 % 50, 9) } else { get(1) }));
    }
    let load = Workload { accesses: 5.0, writes: 0.2, cache_size: u64::MAX, ..IDLE };
    let (usage, traffic) =
        (Forecast::new(&sizes, &Pace::Burst, load).unwrap().busy, server.meter.traffic());
    let ratio = usage.writes * at as f64 / 1e6 / (traffic.appends + traffic.creates) as f64;
    assert!((0.9..=1.1).contains(&ratio), "{ratio}");
    assert!(traffic.range_reads == 0 && usage.reads < 3.1);
}
