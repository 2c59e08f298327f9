use std::time::Duration;

use super::*;

const SIZES: Settings = Settings { capacity: Some(1 << 20), ..SMALL };

/// Checks a forecast for each of `accesses` against what passed between two moments.
#[track_caller]
fn assert_near(mut usage: Usage, per_second: f64, before: Stats, after: Stats) {
    let seconds = (after.accesses - before.accesses) as f64 / per_second;
    // The looks for calls and orders are not metered.
    usage.reads -= 3.0;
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
    let forecast = [
        usage.reads,
        usage.writes,
        usage.lists,
        usage.deletes,
        usage.bytes_read,
        usage.bytes_written,
    ];
    let (before, after) = (counts(before.traffic), counts(after.traffic));
    let ratios: [f64; 6] =
        std::array::from_fn(|at| forecast[at] * seconds / (after[at] - before[at]) as f64);
    println!("{ratios:.3?}");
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
    let period = u64::from(tacit_epoch::Layout::new(&SIZES).unwrap().geometry.period);
    for together in [1, 20] {
        let load = Workload {
            accesses: 1.0,
            together: together.into(),
            round_trip: Duration::from_millis(30),
        };
        let before = db.stats();
        for _ in 0..3000 / u32::from(together) {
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

#[test]
fn a_forecast_on_a_clock_is_within_a_tenth() {
    let machine = Machine::new();
    let pace = Pace::Fixed(Batches {
        rate: Some(3000.0),
        interval: Some(Duration::from_millis(10)),
        ..Batches::default()
    });
    let db = warm(&machine).vault.with_pace(pace.clone()).open().unwrap();
    let load = Workload { accesses: 0.0, together: 1.0, round_trip: Duration::from_millis(30) };
    let Forecast { info, idle, .. } = Forecast::new(&SIZES, &pace, load).unwrap();
    let from = |accesses| {
        tacit_harness::eventually("accesses", || {
            Some(db.stats()).filter(|it| it.accesses > accesses)
        })
    };
    let before = from(db.stats().accesses + 500);
    assert_near(idle, info.schedule.unwrap().rungs[0].rate(), before, from(before.accesses + 6000));
}
