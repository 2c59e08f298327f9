//! The space, the ids and the costs of collections.

use bytes::Bytes;

use super::sim::{Disk, Sim};
use super::workload::{Op, Script, key, set};
use crate::executor::Mode;
use crate::{Error, Order};

fn fill(number: u32, count: u32) -> Script {
    let put = |at: u32| Op::Put(key(number), format!("{at:05}").into(), at.to_string().into());
    Script((0..count).map(put).collect())
}

#[test]
fn a_dropped_collection_frees_all_its_room_for_one_access_and_stays_gone() {
    let drops = [Op::Delete(key(1)), set(1, 0), Op::Expire(key(1), Some(1001))];
    for drop in drops {
        let mut sim = Sim::open(&Disk::new(1024, 128 << 10).with_pieces(4, 400), 1);
        sim.one(fill(1, 2000)).unwrap();
        assert_eq!(sim.cost(drop), 1);
        sim.clock.unix += 1;
        sim.one(Op::Delete(key(1))).unwrap();
        assert_eq!((sim.stats().used_bytes, sim.stats().directory_bytes), (0, 0));
        // The log still has the old elements, whose blocks the new ones take.
        for _ in 0..3 {
            sim = Sim::open(&sim.disk, 2);
            sim.one(fill(1, 1)).unwrap();
            let only = sim.one(Op::List(key(1), Order::Ascending, 0)).unwrap();
            assert_eq!(only, [Some(Bytes::from(r#"(1, [b"00000"])"#))]);
            assert_eq!(sim.stats().used_bytes, 5);
        }
    }
}

#[test]
fn many_clients_pop_one_end_in_one_epoch() {
    let mut sim = Sim::open(&Disk::new(1024, 128 << 10), 1);
    sim.one(fill(1, 2000)).unwrap();
    let before = sim.stats().accesses;
    let pop = Script::from(Op::Pop(key(1), Order::Ascending));
    let tickets: Vec<_> =
        (0..40).map(|at| sim.submit_as(at, Mode::Apply, vec![pop.clone()])).collect();
    for (at, ticket) in tickets.iter().enumerate() {
        assert_eq!(sim.wait(ticket), [Ok(vec![Some(at.to_string().into())])]);
    }
    assert_eq!(sim.stats().accesses - before, 40 * 3);
}

#[test]
fn one_transaction_pops_from_both_ends_and_refills_what_it_emptied() {
    let mut sim = Sim::open(&Disk::new(1024, 128 << 10), 1);
    sim.one(fill(1, 200)).unwrap();
    let pops = |order| vec![Op::Pop(key(1), order); 50];
    let refill = [10, 190].map(|at| Op::Put(key(1), format!("{at:05}").into(), "back".into()));
    let ends = [Order::Ascending, Order::Descending].map(|order| Op::Pop(key(1), order));
    let ops = [pops(Order::Ascending), pops(Order::Descending), refill.into(), ends.into()];
    let popped = sim.one(Script(ops.concat())).unwrap();
    let numbers = (0..50).chain((150..200).rev()).map(|at: u32| at.to_string());
    let expected = numbers.chain(["back".into(), "back".into()]).map(|value| Some(value.into()));
    assert_eq!(popped, expected.collect::<Vec<_>>());
}

#[test]
fn a_transaction_that_would_count_its_own_changes_for_minutes_is_refused() {
    let mut sim = Sim::open(&Disk::new(1024, 1 << 20), 1);
    let counted = |puts| {
        let count = |put| [put, Op::List(key(1), Order::Ascending, 0)];
        Script(fill(1, puts).0.into_iter().flat_map(count).collect())
    };
    assert_eq!(sim.one(counted(50_000)), Err(Error::TooIntricate));
    assert_eq!(sim.one(counted(1000)).unwrap().len(), 1000);
}
