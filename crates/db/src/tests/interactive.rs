//! What interactive transactions see, wait for and cost.

use bytes::Bytes;

use super::sim::{Disk, Seen, Sim, Ticket};
use super::workload::{Answer, Op, Script, get, key, set};
use crate::executor::Mode;
use crate::{Error, Order, Result, Role};

impl Sim {
    fn ask(&mut self, session: u64, role: Role) -> Ticket {
        self.send(session, Mode::Apply, vec![(role, Script(vec![]))])
    }

    fn signal(&mut self, session: u64, role: Role) -> Result<()> {
        let ticket = self.ask(session, role);
        self.wait(&ticket).remove(0).map(drop)
    }

    fn within(&mut self, session: u64, script: impl Into<Script>) -> Result<Answer> {
        let ticket = self.send(session, Mode::Apply, vec![(Role::Within, script.into())]);
        self.wait(&ticket).remove(0)
    }

    fn rest(&mut self, milliseconds: u64) {
        self.drain();
        self.pass(milliseconds);
    }
}

/// A store with keys 1 and 2 of one byte each, and transactions 1 to 3 begun.
fn begun() -> Sim {
    let mut sim = Sim::open(&Disk::new(4096, 128 << 10), 1);
    sim.one(Script(vec![set(1, 1), set(2, 1)])).unwrap();
    (1..=3).for_each(|session| sim.signal(session, Role::Begin).unwrap());
    sim
}

fn len(answer: Result<Answer>) -> Option<usize> {
    answer.unwrap()[0].as_ref().map(Bytes::len)
}

fn is_aborted<T>(result: Result<T>) -> bool {
    matches!(result, Err(Error::Aborted(_)))
}

#[test]
fn a_reader_of_uncommitted_data_commits_after_its_writer_or_aborts_with_it() {
    for end in [Role::Commit, Role::Rollback] {
        let mut sim = begun();
        sim.within(1, set(1, 5)).unwrap();
        assert_eq!(len(sim.within(2, get(1))), Some(5));
        assert_eq!(len(sim.one(get(1))), Some(1), "a single command sees only what is committed");
        let commit = sim.ask(2, Role::Commit);
        sim.drain();
        assert!(commit.try_recv().is_err());
        sim.signal(1, end).unwrap();
        assert_eq!(sim.wait(&commit).remove(0).is_ok(), end == Role::Commit);
    }
}

#[test]
fn a_read_only_commit_waits_until_what_it_read_is_durable() {
    let mut sim = begun();
    sim.within(1, set(1, 5)).unwrap();
    sim.within(2, get(1)).unwrap();
    let (reader, _writer) = (sim.ask(2, Role::Commit), sim.ask(1, Role::Commit));
    sim.wait(&reader).remove(0).unwrap();
    assert_eq!(len(Sim::open(&sim.disk.copy(), 2).one(get(1))), Some(5));
}

#[test]
fn an_old_transaction_reads_old_versions_and_cannot_overwrite_new_ones() {
    let mut sim = begun();
    (1..=2).for_each(|session| drop(sim.within(session, get(1)).unwrap()));
    sim.one(Script(vec![set(1, 7), set(2, 7), set(3, 7)])).unwrap();
    assert_eq!((len(sim.within(1, get(2))), len(sim.within(1, get(3)))), (Some(1), None));
    sim.signal(1, Role::Commit).unwrap();
    assert!(is_aborted(sim.within(2, set(1, 9))));
    assert!(is_aborted(sim.within(2, get(2))) && is_aborted(sim.signal(2, Role::Commit)));
    assert!(matches!(sim.signal(2, Role::Commit), Err(Error::Misplaced(_))));
}

#[test]
fn a_late_writer_goes_on_if_all_that_it_read_still_holds() {
    let mut sim = begun();
    sim.within(1, get(1)).unwrap();
    sim.one(Script(vec![get(1), set(2, 7)])).unwrap();
    sim.within(1, Script(vec![set(1, 3), set(2, 3)])).unwrap();
    sim.one(set(2, 8)).unwrap();
    sim.signal(1, Role::Commit).unwrap();
    assert_eq!(len(sim.one(get(2))), Some(3));
}

#[test]
fn a_version_that_is_gone_aborts_only_a_transaction_that_cannot_move() {
    let mut sim = begun();
    sim.one(set(3, 1000)).unwrap();
    sim.within(1, get(1)).unwrap();
    sim.within(2, get(2)).unwrap();
    sim.one(Script(vec![set(1, 2), set(3, 900)])).unwrap();
    assert!(is_aborted(sim.within(1, get(3))));
    assert_eq!(len(sim.within(2, get(3))), Some(900));
}

#[test]
fn of_two_that_find_a_range_empty_only_one_fills_it() {
    let mut sim = begun();
    let range = Op::Range(key(5), key(8), Order::Ascending, 10);
    (1..=2).for_each(|session| drop(sim.within(session, range.clone()).unwrap()));
    sim.within(1, set(6, 1)).unwrap();
    assert!(is_aborted(sim.within(2, set(7, 1))));
    sim.signal(1, Role::Commit).unwrap();
}

#[test]
fn an_idle_transaction_gives_way_to_a_waiter_and_in_the_end_to_the_clock() {
    let mut sim = begun();
    sim.within(1, set(1, 5)).unwrap();
    sim.within(2, get(1)).unwrap();
    let commit = sim.ask(2, Role::Commit);
    sim.rest(1999);
    assert!(commit.try_recv().is_err());
    sim.rest(1);
    assert!(is_aborted(commit.try_recv().unwrap().remove(0)));
    assert!(is_aborted(sim.signal(1, Role::Commit)));
    assert_eq!(len(sim.within(3, get(1))), Some(1));
    sim.rest(29_999);
    sim.within(3, get(1)).unwrap();
    sim.rest(30_000);
    assert!(is_aborted(sim.within(3, get(1))));
}

#[test]
fn a_waiter_gives_way_to_a_transaction_that_is_at_work() {
    let mut sim = begun();
    sim.within(1, set(1, 5)).unwrap();
    sim.within(2, get(1)).unwrap();
    let commit = sim.ask(2, Role::Commit);
    for _ in 0..4 {
        sim.within(1, get(2)).unwrap();
        sim.rest(500);
    }
    assert!(is_aborted(commit.try_recv().unwrap().remove(0)));
    sim.signal(1, Role::Commit).unwrap();
}

#[test]
fn a_transaction_that_is_at_work_gives_way_in_the_end() {
    let mut sim = begun();
    sim.within(1, set(1, 5)).unwrap();
    for (waiter, ticks) in [(2, 4), (3, 2)] {
        sim.within(waiter, get(1)).unwrap();
        let commit = sim.ask(waiter, Role::Commit);
        for _ in 0..ticks {
            sim.within(1, get(2)).unwrap();
            sim.rest(500);
        }
        assert!(is_aborted(commit.try_recv().unwrap().remove(0)));
    }
    assert!(is_aborted(sim.signal(1, Role::Commit)));
}

#[test]
fn a_reader_does_not_wait_long_for_a_large_commit() {
    let mut sim = begun();
    sim.within(1, Script(vec![set(1, 5), set(3, 200_000)])).unwrap();
    sim.within(2, get(1)).unwrap();
    let (writer, reader) = (sim.ask(1, Role::Commit), sim.ask(2, Role::Commit));
    sim.pass(3000);
    assert!(is_aborted(reader.try_recv().unwrap().remove(0)));
    sim.wait(&writer).remove(0).unwrap();
}

#[test]
fn moving_a_long_value_costs_the_same_commit_or_rollback() {
    let cost = |end| {
        let mut sim = begun();
        sim.one(set(3, 3000)).unwrap();
        let before = sim.stats().accesses;
        sim.within(1, Op::Rename(key(3), key(4))).unwrap();
        sim.signal(1, end).unwrap();
        sim.drain();
        sim.stats().accesses - before
    };
    assert_eq!(cost(Role::Commit), cost(Role::Rollback));
}

#[test]
fn a_transaction_that_does_not_fit_is_refused_whole() {
    let mut sim = begun();
    sim.within(1, Script(vec![set(1, 5), set(3, 300_000), set(4, 300_000)])).unwrap();
    assert_eq!(sim.signal(1, Role::Commit), Err(Error::Full));
    let large = Bytes::from(vec![0; 60 << 20]);
    let mut write = |number| sim.within(2, Op::Set(key(number), large.clone(), None));
    assert_eq!((1..).find(|&number| write(number) == Err(Error::TransactionTooLarge)), Some(9));
    assert_eq!(sim.signal(2, Role::Commit), Err(Error::TransactionTooLarge));
    assert!(matches!(sim.within(3, Op::Clear), Err(Error::Misplaced(_))));
    assert_eq!((len(sim.one(get(1))), sim.stats().keys), (Some(1), 2));
}

#[test]
fn a_transaction_gives_the_store_the_same_records_hit_or_miss_commit_or_rollback() {
    let records = |number: u32, end: Role| {
        let mut sim = begun();
        sim.drain();
        sim.tap.trace.lock().clear();
        let before = sim.stats().accesses;
        for op in [
            get(number),
            Op::Expire(key(number), None),
            Op::Append(key(number + 1), "more".into()),
            Op::Delete(key(number)),
            set(9, 50),
            get(9),
        ] {
            sim.within(1, op).unwrap();
        }
        sim.signal(1, end).unwrap();
        sim.drain();
        assert_eq!(sim.stats().accesses - before, 8);
        let trace = sim.tap.trace.lock();
        trace.iter().filter(|seen| matches!(seen, Seen::Append(..))).cloned().collect::<Vec<_>>()
    };
    let hit = records(1, Role::Commit);
    assert_eq!((records(5, Role::Commit), records(1, Role::Rollback)), (hit.clone(), hit));
}

#[test]
fn a_chain_of_dependent_commits_shares_one_epoch() {
    let mut sim = begun();
    (1..=3).for_each(|session| drop(sim.within(session, Op::Append(key(1), "x".into())).unwrap()));
    sim.drain();
    let before = sim.stats().log_records;
    let commits = [3, 2, 1].map(|session| sim.ask(session, Role::Commit));
    commits.iter().for_each(|commit| drop(sim.wait(commit).remove(0).unwrap()));
    assert_eq!((sim.stats().log_records - before, len(sim.one(get(1)))), (2, Some(4)));
}
