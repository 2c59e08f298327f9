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
fn a_write_is_hidden_until_its_transaction_asks_to_commit() {
    let mut sim = begun();
    sim.within(1, set(1, 5)).unwrap();
    assert_eq!((len(sim.within(2, get(1))), len(sim.one(get(1)))), (Some(1), Some(1)));
    sim.signal(1, Role::Commit).unwrap();
    assert_eq!((len(sim.within(2, get(1))), len(sim.within(3, get(1)))), (Some(1), Some(5)));
    sim.signal(2, Role::Commit).unwrap();
}

/// Requests that look at key 3: one that needs no epoch, and one that reads its value.
fn looks() -> [Script; 2] {
    [Op::Delete(key(3)).into(), get(3).into()]
}

#[test]
fn a_step_is_answered_only_once_what_it_saw_is_durable() {
    for (look, jobs, is_alone) in itertools::iproduct!(looks(), 0..6, [true, false]) {
        let mut sim = begun();
        let unseen = sim.within(3, look.clone()).unwrap();
        sim.signal(3, Role::Rollback).unwrap();
        sim.drain();
        let _writer = match is_alone {
            true => sim.submit(vec![set(3, 5).into()]),
            false => sim.within(1, set(3, 5)).map(|_| sim.ask(1, Role::Commit)).unwrap(),
        };
        (0..jobs).for_each(|_| _ = sim.step());
        let has_seen = sim.within(2, look).unwrap() != unseen;
        let after_a_crash = len(Sim::open(&sim.disk.copy(), 2).one(get(3)));
        assert!(has_seen || is_alone && jobs < 5, "{jobs}");
        assert!(!has_seen || after_a_crash == Some(5), "{jobs}, {is_alone}");
    }
}

#[test]
fn a_step_that_read_from_a_commit_which_fails_shows_nothing_of_it() {
    for (look, end) in
        itertools::iproduct!(looks(), [None, Some(Role::Commit), Some(Role::Rollback)])
    {
        let mut sim = begun();
        sim.within(1, Script(vec![set(3, 5), set(4, 300_000), set(5, 300_000)])).unwrap();
        let writer = sim.ask(1, Role::Commit);
        let requests = [(Role::Within, look)].into_iter().chain(end.map(|it| (it, Script(vec![]))));
        let reader = sim.send(2, Mode::Apply, requests.collect());
        assert!(is_aborted(sim.wait(&reader).remove(0)));
        assert_eq!(sim.wait(&writer).remove(0), Err(Error::Full));
    }
}

#[test]
fn of_two_that_change_one_value_the_first_to_ask_commits() {
    for (first, second) in [(1, 2), (2, 1)] {
        let mut sim = begun();
        (1..=2).for_each(|it| drop(sim.within(it, Op::Append(key(1), "x".into())).unwrap()));
        sim.signal(first, Role::Commit).unwrap();
        assert!(is_aborted(sim.signal(second, Role::Commit)));
        assert_eq!(len(sim.one(get(1))), Some(2));
    }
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
    sim.within(2, set(7, 1)).unwrap();
    sim.signal(1, Role::Commit).unwrap();
    assert!(is_aborted(sim.signal(2, Role::Commit)));
}

#[test]
fn an_idle_transaction_is_rolled_back_in_the_end() {
    let mut sim = begun();
    sim.within(1, get(1)).unwrap();
    sim.rest(29_999);
    sim.within(1, get(1)).unwrap();
    sim.rest(30_000);
    assert!(is_aborted(sim.within(1, get(1))));
}

#[test]
fn a_reader_does_not_wait_long_for_a_large_commit() {
    let mut sim = begun();
    sim.within(1, Script(vec![set(1, 5), set(3, 200_000)])).unwrap();
    let writer = sim.ask(1, Role::Commit);
    let reader = sim.send(2, Mode::Apply, vec![(Role::Within, Op::Delete(key(1)).into())]);
    sim.pass(2999);
    assert!(reader.try_recv().is_err());
    sim.pass(1);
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
fn transactions_that_send_a_step_with_their_commit_share_its_epochs() {
    let mut sim = begun();
    sim.drain();
    let before = sim.stats().log_records;
    let append = (Role::Within, Op::Append(key(1), "x".into()).into());
    let requests = vec![append, (Role::Commit, Script(vec![]))];
    let commits = [1, 2, 3].map(|session| sim.send(session, Mode::Apply, requests.clone()));
    assert!(commits.iter().all(|commit| sim.wait(commit).iter().all(Result::is_ok)));
    assert_eq!((sim.stats().log_records - before, len(sim.one(get(1)))), (3, Some(4)));
}
