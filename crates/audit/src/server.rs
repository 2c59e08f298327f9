//! Following one server's cues.

use std::collections::VecDeque;

use crate::pending::{Match, Pending};
use crate::simulator::Simulator;
use crate::timetable::Timetable;
use crate::{Counts, Cue, Request};

/// One server, from its start until the next opens the store.
#[derive(Default)]
pub struct Server {
    pub simulator: Simulator,
    pub pending: Pending,
    /// At a padded pace, its timetable and the cues that must come next.
    pub paced: Option<(Timetable, VecDeque<Cue>)>,
    /// The last append, and its deadline until it has been sent.
    pub append: Option<(Request, Option<u64>)>,
    /// The time from which the open intent's reads may leave, and whether they have.
    pub reading: Option<(u64, bool)>,
    /// Whether it has made any access at no such pace.
    pub has_run_on_demand: bool,
}

impl Server {
    /// What the simulator says of a request, unless it makes none such.
    pub fn expects(&mut self, request: &Request) -> Option<Match> {
        let is_housekeeping = self.simulator.follows_from_listings(request);
        self.pending.take(request.unsalted()).or(is_housekeeping.then_some(Match::Extra))
    }

    /// Takes a cue. Fails if it is out of turn, or if a request is missing before it.
    pub fn follow(&mut self, cue: Cue, at: u64) -> Result<(), String> {
        self.check_schedule(cue)?;
        let missing = |request: &Request| Err(format!("the simulator has sent {request} by now"));
        match (cue, &self.append, self.reading) {
            (Cue::Record(_), _, Some((_, false))) if self.simulator.open.reads > 0 => {
                return missing(&Request::Ranges(Vec::new()));
            }
            (Cue::Durable, Some((append, Some(_))), _) => return missing(append),
            _ => {}
        }
        let mut requests = self.simulator.follow(cue)?;
        let overdue = match cue {
            Cue::Record(counts) => {
                self.has_run_on_demand |= self.paced.is_none() && counts.batch.slots() > 0;
                let due = counts.tick.map_or(at, |(due, _)| due);
                (self.append, self.reading) = (requests.pop().map(|one| (one, Some(due))), None);
                self.pending.passed(|name| self.simulator.objects.has(name))
            }
            Cue::Durable => {
                self.reading = Some((at, false));
                if let Some((timetable, next_cues)) = &mut self.paced {
                    *next_cues = timetable.maintenance(&self.simulator).into();
                }
                None
            }
            Cue::Collect => self.pending.add_collection(requests),
            _ => {
                self.pending.add(requests, at);
                None
            }
        };
        overdue.map_or(Ok(()), missing)
    }

    /// At a padded pace, fails unless the cue is the timetable's next.
    fn check_schedule(&mut self, cue: Cue) -> Result<(), String> {
        let Some((timetable, next_cues)) = &mut self.paced else { return Ok(()) };
        let is_record = matches!(cue, Cue::Record(_));
        if timetable.has_stopped && is_record {
            return Err("the server goes on after a record with no intent".to_owned());
        }
        if is_record && self.simulator.next_shape.is_some() && !timetable.is_between_stages() {
            return Err("the store changes its shape in the middle of a stage".to_owned());
        }
        let expected = next_cues.pop_front().unwrap_or_else(|| match cue {
            Cue::Record(Counts { batch, tick, .. }) => {
                let (due, rung) = tick.unwrap_or_default();
                Cue::Record(timetable.record(&self.simulator, due, rung, batch.slots() == 0))
            }
            _ => Cue::Durable,
        });
        if cue == expected {
            Ok(())
        } else {
            Err(format!("the schedule has {expected:?}, not {cue:?}"))
        }
    }
}
