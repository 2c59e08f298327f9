//! Super blocks merge, move and break as they should, and cost what they should.

use bytes::Bytes;
use rand::RngExt;
use rand::seq::SliceRandom;
use tacit_epoch::Reconfig;

use super::server::{SECOND, Server};
use super::sim::{Disk, Sim, rng};
use super::workload::{Answer, Op, Script, get, key, set};
use crate::{Batches, Order, Pace, Prefetch};

/// Numbers of one length, so that their keys sort as they do.
const FIRST: u32 = 10_000;
/// Eight such values fill a block.
const SMALL: usize = 12;

fn value(number: u32, len: usize) -> Answer {
    vec![Some(Bytes::from(vec![number as u8; len]))]
}

/// A store whose records were written in random order.
fn loaded(mode: Prefetch, count: u32, len: usize) -> Sim {
    loaded_into(8192, mode, count, len)
}

fn loaded_into(blocks: u64, mode: Prefetch, count: u32, len: usize) -> Sim {
    let disk = Disk::new(blocks, 1 << 20).with_prefetch(mode, 64 << 10);
    let mut scripts: Vec<Script> = (FIRST..FIRST + count).map(|n| set(n, len).into()).collect();
    scripts.shuffle(&mut rng(1));
    let mut sim = Sim::open(&disk, 1);
    assert!(sim.run(&scripts).iter().all(Result::is_ok));
    sim
}

/// Reads records one after another, and returns the accesses for each.
fn read(sim: &mut Sim, len: usize, numbers: impl Iterator<Item = u32>) -> f64 {
    let (before, mut count) = (sim.stats().accesses, 0);
    for number in numbers {
        assert!(sim.one(get(FIRST + number)) == Ok(value(FIRST + number, len)));
        count += 1;
    }
    (sim.stats().accesses - before) as f64 / f64::from(count)
}

fn at_random(seed: u64, below: u32, count: usize) -> impl Iterator<Item = u32> {
    let mut rng = rng(seed);
    (0..count).map(move |_| rng.random_range(0..below))
}

#[test]
fn neighbours_that_are_read_in_turn_move_into_one_block_and_stay_there() {
    let mut sim = loaded(Prefetch::Adaptive, 1600, SMALL);
    let passes = [(); 6].map(|()| read(&mut sim, SMALL, 0..1600));
    assert!(passes[0] < 1.01 && passes[1] < 1.0 + 2.0 * 0.02 + 32.0 / 1600.0, "{passes:?}");
    assert!(passes[5] < 0.2, "{passes:?}");
    let stats = sim.stats().prefetch;
    assert!(stats.hit_rate() > 0.95 && stats.moves > 1300 && stats.breaks == 0, "{stats:?}");

    // After a crash the groups are gone, but a range finds their records in few blocks.
    let mut sim = Sim::open(&sim.disk.copy(), 2);
    assert_eq!(sim.stats().used_bytes, 1600 * (SMALL as u64 + 4));
    assert_eq!(sim.cost(Op::Range(key(FIRST), key(2 * FIRST), Order::Ascending, 40)), 8);
    let passes = [(); 2].map(|()| read(&mut sim, SMALL, (50..1600).rev()));
    assert!(passes[0] > 0.5 && passes[1] < 0.2, "{passes:?}");
}

#[test]
fn a_store_with_little_room_gathers_its_groups_through_the_holes() {
    let mut sim = loaded_into(256, Prefetch::Adaptive, 1600, SMALL);
    let passes = [(); 12].map(|()| read(&mut sim, SMALL, 0..1600));
    assert!(passes[11] < 0.5, "{passes:?}");
    // It leaves the last eighth of the blocks empty.
    sim.one(set(1, 32 * 128)).unwrap();
}

#[test]
fn reads_at_random_break_dynamic_groups_and_never_static_ones() {
    for mode in [Prefetch::Adaptive, Prefetch::Constant, Prefetch::Static] {
        let mut sim = loaded(mode, 1600, 100);
        (0..3).for_each(|_| _ = read(&mut sim, 100, 0..1600));
        let before = sim.stats().prefetch;
        // A block each, so they save no access, but a group comes in one epoch.
        assert!((0.95..1.05).contains(&read(&mut sim, 100, 0..1600)));
        assert!(sim.stats().prefetch.hits - before.hits > 1400, "{mode}");

        let cost = read(
            &mut sim,
            100,
            at_random(2, 1600, if mode == Prefetch::Static { 500 } else { 5000 }),
        );
        let breaks = sim.stats().prefetch.breaks - before.breaks;
        match mode {
            Prefetch::Static => assert!(breaks == 0 && cost > 5.0, "{cost}"),
            _ => assert!(breaks > 20 && cost < 1.1, "{mode}: {breaks} breaks, {cost}"),
        }
    }
}

#[test]
fn reads_at_random_cost_what_they_do_without_super_blocks() {
    let mut sim = loaded(Prefetch::Adaptive, 20_000, SMALL);
    let cost = read(&mut sim, SMALL, at_random(3, 20_000, 6000));
    assert!((0.98..1.025).contains(&cost), "{cost}");
}

#[test]
fn a_hit_costs_nothing_but_a_miss_a_write_and_all_else_cost_as_ever() {
    let mut sim = loaded(Prefetch::Static, 64, SMALL);
    sim.one(get(FIRST)).unwrap();
    sim.drain();
    let requests = sim.tap.trace.lock().len();
    assert_eq!(sim.cost(Script(vec![get(FIRST + 1), get(FIRST + 2)])), 0);
    assert_eq!(sim.cost(Op::Range(key(FIRST), key(FIRST + 4), Order::Ascending, 9)), 0);
    assert_eq!(sim.tap.trace.lock().len(), requests);

    assert_eq!(sim.cost(get(1)), 1);
    assert_eq!(sim.cost(Script(vec![get(FIRST + 1), get(1)])), 1);
    assert_eq!(sim.cost(Op::Append(key(FIRST + 2), Bytes::new())), 1);
    assert_eq!(sim.cost(Op::Take(key(FIRST + 3))), 1);
    assert_eq!(sim.one(get(FIRST + 3)), Ok(vec![None]));
    // The same place, with another value.
    sim.one(Op::Set(key(FIRST + 4), vec![7; SMALL].into(), None)).unwrap();
    assert_eq!(sim.one(get(FIRST + 4)), Ok(value(7, SMALL)));
}

#[test]
fn a_replaced_server_gives_no_hit_once_its_lease_is_over() {
    let mut sim = loaded(Prefetch::Static, 64, SMALL);
    sim.one(get(FIRST)).unwrap();
    let costs = [1999, 1, 1999].map(|wait| {
        sim.clock.micros += 1000 * wait;
        sim.cost(get(FIRST + 1))
    });
    assert_eq!(costs, [0, 1, 0]);
    sim.drain();
    Sim::open(&Disk { pin: sim.disk.copy().pin, ..sim.disk.clone() }, 2);
    sim.clock.micros += 1000;
    assert!(sim.one(get(FIRST + 1)).is_err());
}

#[test]
fn the_log_tells_the_next_writer_to_wait_only_while_prefetch_is_on() {
    let mut sim = loaded(Prefetch::Off, 64, SMALL);
    sim.drain();
    let leases = [Prefetch::Adaptive, Prefetch::Off].map(|mode| {
        let disk = sim.disk.clone().with_prefetch(mode, 64 << 10);
        Server::open(&disk, &Pace::OnDemand, 5).has_lease()
    });
    assert_eq!(leases, [true, false]);
}

#[test]
fn a_hit_waits_until_what_it_read_is_durable() {
    let mut sim = loaded(Prefetch::Static, 64, SMALL);
    sim.drain();
    let write = Op::Set(key(FIRST + 1), vec![7; SMALL].into(), None);
    let epoch = sim.submit(vec![write.into(), get(FIRST).into()]);
    while sim.stats().prefetch.prefetched == 0 {
        assert!(sim.step());
    }
    let hit = sim.submit_as(1, crate::executor::Mode::Apply, vec![get(FIRST + 1).into()]);
    assert!(sim.stats().prefetch.hits == 1 && hit.try_recv().is_err());
    sim.wait(&epoch);
    assert_eq!(hit.try_recv().unwrap(), [Ok(value(7, SMALL))]);
}

#[test]
fn the_cache_and_the_groups_keep_to_their_memory() {
    let mut sim = loaded(Prefetch::Static, 4000, SMALL);
    for first in (0..4000).step_by(100) {
        read(&mut sim, SMALL, first..first + 100);
        let stats = sim.stats().prefetch;
        assert!(stats.cached_bytes <= 64 << 10 && stats.groups <= (32 << 10) / 96, "{stats:?}");
    }
    assert!(sim.stats().prefetch.cached_bytes > 60 << 10);
}

#[test]
fn on_a_clock_a_group_comes_in_the_padding_and_the_store_sees_no_difference() {
    let interval = Some(std::time::Duration::from_millis(10));
    let pace = Pace::Fixed(Batches { interval, read_batch: Some(12), ..Batches::default() });
    let mut sim = loaded_into(1024, Prefetch::Off, 256, 100);
    while sim.stats().unwritten_buckets > 0 {
        sim.run(&vec![get(1).into(); 100]);
    }
    // A server that first has a lease starts with a new layout. So must the other, to be compared.
    sim.reconfigure(Reconfig { has_rare_pieces: true, ..Reconfig::default() });
    sim.drain();
    let run = |mode| {
        let disk = sim.disk.copy().with_prefetch(mode, 64 << 10);
        let mut server = Server::open(&disk, &pace, 5);
        for number in FIRST..FIRST + 256 {
            assert!(server.one(get(number)) == Ok(value(number, 100)));
        }
        let took = server.now();
        while server.now() < 10 * SECOND {
            server.step();
        }
        assert!(server.audit().failures().is_empty());
        let seen = server.view().into_iter().filter(|(at, _)| *at < 9 * SECOND);
        (took, seen.collect::<Vec<_>>())
    };
    let ((plain, seen), (prefetching, seen_too)) = (run(Prefetch::Off), run(Prefetch::Static));
    assert!(prefetching * 3 < plain, "{prefetching} µs against {plain}");
    assert!(seen.len() > 1000 && seen == seen_too);
}
