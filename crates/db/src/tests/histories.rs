//! Interleaved transactions have a serial order, which a search over all orders finds.

use std::collections::VecDeque;

use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::model::check_nothing_leaks;
use super::oracle::Model;
use super::sim::{Disk, Sim, Ticket, rng};
use super::workload::{Answer, Op, Script, aborted, random_op};
use crate::engine::{Mode, SessionId};
use crate::{Error, Role};

const NOW: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Debug)]
enum Fate {
    Running,
    Committed,
    Discarded,
    /// Its commit was under way at a crash.
    Unknown,
}

/// One transaction, and what its client has seen of it.
struct Client {
    requests: VecDeque<(Role, Script)>,
    ticket: Option<(Ticket, usize)>,
    /// The steps that worked, with their answers if those arrived.
    steps: Vec<(Script, Option<Answer>)>,
    fate: Fate,
    began: Option<usize>,
    ended: usize,
}

impl Client {
    fn random(rng: &mut ChaCha20Rng, largest: u32) -> Self {
        let script = |rng: &mut ChaCha20Rng| {
            let ops = (0..rng.random_range(1..3)).map(|_| random_op(rng, 6, NOW, largest));
            Script(ops.filter(|op| !matches!(op, Op::Clear)).collect())
        };
        let mut requests = VecDeque::new();
        if rng.random_bool(0.25) {
            let script = if rng.random_bool(0.02) { Op::Clear.into() } else { script(rng) };
            requests.push_back((Role::Alone, script));
        } else {
            requests.push_back((Role::Begin, Script(vec![])));
            requests.extend((0..rng.random_range(1..5)).map(|_| (Role::Within, script(rng))));
            let end = if rng.random_bool(0.1) { Role::Rollback } else { Role::Commit };
            requests.push_back((end, Script(vec![])));
        }
        let (ticket, steps, began) = Default::default();
        Self { requests, ticket, steps, fate: Fate::Running, began, ended: usize::MAX }
    }

    fn take_results(&mut self, time: usize) {
        let Some(Ok(results)) = self.ticket.as_ref().map(|(ticket, _)| ticket.try_recv()) else {
            return;
        };
        self.ticket = None;
        for result in results {
            let (role, script) = self.requests.pop_front().unwrap();
            match &result {
                Ok(answer) => self.steps.push((script, Some(answer.clone()))),
                Err(error) => {
                    assert!(*error == aborted() || matches!(error, Error::Aborted(_)), "{error}")
                }
            }
            if self.requests.is_empty() {
                let counts = result.is_ok() && role != Role::Rollback;
                (self.fate, self.ended) =
                    (if counts { Fate::Committed } else { Fate::Discarded }, time);
            }
        }
    }

    /// Ends it with no further answer.
    fn cut_off(&mut self) {
        let sent = self.ticket.take().map_or(0, |(_, sent)| sent);
        let may_count = sent == self.requests.len() && self.requests[sent - 1].0 != Role::Rollback;
        self.fate = if may_count { Fate::Unknown } else { Fate::Discarded };
        self.steps.extend(self.requests.drain(..).map(|(_, script)| (script, None)));
    }
}

/// The state after some order of `clients` that keeps to real time and explains all that was seen.
fn explain(model: &Model, clients: &[&Client], dump: &Answer) -> Option<Model> {
    if clients.iter().all(|client| client.fate == Fate::Unknown) && model.dump(NOW) == *dump {
        return Some(model.clone());
    }
    (0..clients.len()).find_map(|index| {
        let (mut next, mut rest) = (model.clone(), clients.to_vec());
        let client = rest.remove(index);
        let agrees = |(script, seen): &(Script, Option<Answer>)| {
            let answer = next.run(script, NOW).ok();
            seen.is_none() || answer == *seen
        };
        let is_first = rest.iter().all(|other| Some(other.ended) >= client.began);
        (is_first && client.steps.iter().all(agrees)).then(|| explain(&next, &rest, dump))?
    })
}

/// Runs the clients in a random interleaving, to their ends or to a crash.
fn interleave(sim: &mut Sim, rng: &mut ChaCha20Rng, clients: &mut [Client]) {
    let crash_at = rng.random_range(0..1500u32) as usize;
    for time in 0.. {
        assert!(time < 100_000, "the clients wait for ever");
        clients.iter_mut().for_each(|client| client.take_results(time));
        let running = |client: &&mut Client| client.fate == Fate::Running;
        if time == crash_at {
            clients.iter_mut().filter(running).for_each(Client::cut_off);
            *sim = Sim::open(&sim.disk.copy(), rng.random());
        }
        if clients.iter_mut().filter(running).count() == 0 {
            return;
        }
        let session = rng.random_range(0..clients.len() as u64);
        let client = &mut clients[session as usize];
        if client.fate != Fate::Running || rng.random_bool(0.3) {
            sim.step();
        } else if rng.random_bool(0.003) {
            client.cut_off();
            sim.engine.desk.cancel(SessionId(session));
        } else if client.ticket.is_none() {
            let requests: Vec<_> =
                client.requests.iter().take(rng.random_range(1..4u8).into()).cloned().collect();
            let sent = requests.len();
            client.ticket = Some((sim.send(session, Mode::Apply, requests), sent));
            client.began.get_or_insert(time);
        }
    }
}

#[test]
fn random_interleavings_with_crashes_are_strictly_serializable() {
    let (mut committed, mut conflicts) = (0, 0);
    for seed in 0..4 {
        let disk = Disk::new(4096, 128 << 10).with_pieces(3, 300);
        let (mut rng, mut sim, mut model) = (rng(seed), Sim::open(&disk, seed), Model::default());
        for round in 0..400 {
            let largest = if round % 20 == 0 { 60_000 } else { 300 };
            let mut clients: Vec<_> = (0..6).map(|_| Client::random(&mut rng, largest)).collect();
            let aborts = sim.stats().aborts;
            interleave(&mut sim, &mut rng, &mut clients);
            conflicts += sim.stats().aborts.saturating_sub(aborts);
            assert_eq!(sim.stats().open_transactions, 0);
            let counted: Vec<_> =
                clients.iter().filter(|one| one.fate != Fate::Discarded).collect();
            committed += counted.len();
            let explained = explain(&model, &counted, &sim.one(Op::Dump).unwrap());
            model = explained.unwrap_or_else(|| panic!("seed {seed}, round {round} has no order"));
        }
        check_nothing_leaks(&mut sim);
    }
    assert!(committed > 5000 && conflicts > 500, "{committed}, {conflicts}");
}
