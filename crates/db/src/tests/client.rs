//! Random transactions as their clients see them, and a search for an order that explains them.

use std::collections::VecDeque;

use rand::RngExt;
use rand_chacha::ChaCha20Rng;

use super::oracle::Model;
use super::sim::Ticket;
use super::workload::{Answer, Op, Script, aborted, random_op};
use crate::{Error, Role};

pub const NOW: u64 = 1000;

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Fate {
    Running,
    Committed,
    Discarded,
    /// Its commit was under way at a crash or an outage.
    Unknown,
}

/// One transaction, and what its client has seen of it.
pub struct Client {
    requests: VecDeque<(Role, Script)>,
    ticket: Option<(Ticket, usize)>,
    /// The steps that worked, with their answers if those arrived.
    steps: Vec<(Script, Option<Answer>)>,
    pub fate: Fate,
    began: Option<usize>,
    ended: usize,
}

impl Client {
    pub fn random(rng: &mut ChaCha20Rng, largest: u32) -> Self {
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

    pub fn has_begun(&self) -> bool {
        self.began.is_some()
    }

    pub fn is_waiting(&self) -> bool {
        self.ticket.is_some()
    }

    /// Sends its next few requests.
    pub fn send(
        &mut self,
        rng: &mut ChaCha20Rng,
        time: usize,
        send: impl FnOnce(Vec<(Role, Script)>) -> Ticket,
    ) {
        let count = self.requests.len().min(rng.random_range(1..4u8).into());
        self.ticket = Some((send(self.requests.range(..count).cloned().collect()), count));
        self.began.get_or_insert(time);
    }

    /// Takes its results, if they are here. Unless the server `may_fail`, only conflicts are errors.
    pub fn take_results(&mut self, time: usize, may_fail: bool) {
        let Some(Ok(results)) = self.ticket.as_ref().map(|(ticket, _)| ticket.try_recv()) else {
            return;
        };
        self.ticket = None;
        for result in results {
            let (role, script) = self.requests.pop_front().unwrap();
            let fate = match result {
                Ok(answer) => {
                    self.steps.push((script, Some(answer)));
                    if role == Role::Rollback { Fate::Discarded } else { Fate::Committed }
                }
                Err(Error::Unknown(_)) if may_fail => {
                    self.steps.push((script, None));
                    Fate::Unknown
                }
                Err(Error::Unavailable(_) | Error::Misplaced(_)) if may_fail => Fate::Discarded,
                Err(error) => {
                    assert!(error == aborted() || matches!(error, Error::Aborted(_)), "{error}");
                    Fate::Discarded
                }
            };
            if self.requests.is_empty() {
                (self.fate, self.ended) =
                    (fate, if fate == Fate::Unknown { usize::MAX } else { time });
            }
        }
    }

    /// Ends it with no further answer.
    pub fn cut_off(&mut self) {
        let sent = self.ticket.take().map_or(0, |(_, sent)| sent);
        let may_count = sent == self.requests.len() && self.requests[sent - 1].0 != Role::Rollback;
        self.fate = if may_count { Fate::Unknown } else { Fate::Discarded };
        self.steps.extend(self.requests.drain(..).map(|(_, script)| (script, None)));
    }
}

/// The state after some order of `clients` that keeps to real time and explains all that was seen.
pub fn explain(model: &Model, clients: &[&Client], dump: &Answer) -> Option<Model> {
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
