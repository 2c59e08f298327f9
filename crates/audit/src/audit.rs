//! Comparing a trace with the simulator, line by line.

use std::collections::{BTreeMap, VecDeque};

use crate::bursts::least_delay;
use crate::pending::{Extras, Match};
use crate::reads::{Failure, Reads};
use crate::server::Server;
use crate::simulator::Simulator;
use crate::timetable::{Pace, Timetable};
use crate::timing::{Timing, milliseconds};
use crate::trace::stem;
use crate::uniformity::ALARM;
use crate::{
    BatchSize, Burst, Check, Counts, Cue, Error, Event, Finding, Line, Ranges, Report, Request,
    Shape, Start, VERSION, Verdict,
};

/// Later than any steady clock, and early enough that no sum overflows.
const MAX_TIME: u64 = 1 << 60;

/// An intent, and its reads if they have been seen.
#[derive(Clone, Default)]
struct Intent {
    batch: BatchSize,
    reads: Option<Vec<Ranges>>,
}

/// What lasts from one server to the next.
struct Store {
    shape: Shape,
    /// The number of the last fence, and their count.
    fences: (u64, u64),
    /// The intents of the last two records, either of which a crash can leave open.
    intents: BTreeMap<u64, Intent>,
    reads: Reads,
}

/// The checks of one trace.
#[derive(Default)]
pub struct Audit {
    line: u64,
    is_opening: bool,
    /// Just after an opening's listing, the last name that it asked for because the listing lacked it.
    unlisted: Option<String>,
    store: Option<Store>,
    /// `None` while a server opens the store, and after it has departed from the simulator.
    server: Option<Server>,
    timing: Timing,
    extras: Extras,
    failures: BTreeMap<Check, String>,
    requests: u64,
    replays: u64,
    /// The servers that have started, those of them at a padded pace, and the most that one on a
    /// clock leaks a day.
    servers: u64,
    padded: u64,
    bits_per_day: Option<f64>,
    /// The bursts of the servers that have ended, if any kept to that pace.
    bursts: Option<Vec<Burst>>,
    /// When the last batch of reads left.
    read_at: u64,
}

impl Audit {
    /// Audits a whole trace.
    pub fn of(lines: impl IntoIterator<Item = Line>) -> Result<Report, Error> {
        let mut audit = Self::default();
        (1..).zip(lines).try_for_each(|(number, line)| audit.take(number, line))?;
        audit.report()
    }

    /// Takes the line with this number.
    pub fn take(&mut self, number: u64, Line { at, event }: Line) -> Result<(), Error> {
        let damaged = |what: &str| Err(Error::Damaged(number, what.to_owned()));
        if self.line == 0 && !matches!(event, Event::Open(_)) {
            return damaged("is not how a trace starts");
        }
        let due = if let Event::Cue(Cue::Record(counts)) = &event { counts.tick } else { None };
        if at.max(due.map_or(0, |(due, _)| due)) > MAX_TIME {
            return damaged("has an impossible time");
        }
        self.line = number;
        let checked = match event {
            Event::Open(VERSION) => {
                self.end_server();
                (self.is_opening, self.unlisted) = (true, None);
                self.timing.answer(0, true);
                Ok(())
            }
            Event::Open(_) => return damaged("is of another version of Tacit's traces"),
            Event::Start(start) => return self.start(&start, at).or_else(damaged),
            Event::Clock { schedule, started } => {
                let is_possible = self.shape().is_none_or(|shape| schedule.is_possible(shape));
                let bits = self.bits_per_day.unwrap_or(0.0).max(schedule.bits_per_day());
                self.bits_per_day = Some(bits);
                let timetable = Timetable::on_a_clock(schedule, started.min(at));
                return self.start_pace(timetable, is_possible).or_else(damaged);
            }
            Event::Bursts(ladder) => {
                let is_possible = self.shape().is_none_or(|shape| ladder.is_possible(shape));
                return self.start_pace(Timetable::in_bursts(ladder), is_possible).or_else(damaged);
            }
            Event::Reshape(shape) => {
                self.server
                    .iter_mut()
                    .for_each(|it| it.simulator.next_shape = Some((*shape).clone()));
                Ok(())
            }
            Event::Cue(cue) => self.cue(cue, at),
            Event::Request(request) => self.request(request, at),
            Event::Answer | Event::Fetched | Event::Failed => {
                self.extras.failures +=
                    if event == Event::Failed { 1 } else { -i64::from(self.server.is_some()) };
                let paced = self.server.as_ref().and_then(|server| server.paced.as_ref());
                let is_slow = paced
                    .is_some_and(|(table, _)| at > table.due + table.interval().unwrap_or(0) / 2);
                self.timing.answer(at, is_slow || event == Event::Fetched);
                Ok(())
            }
            Event::Held => {
                self.server.iter_mut().for_each(|server| server.pending.excuse_deletions());
                Ok(())
            }
        };
        checked.unwrap_or_else(|failure| self.fail(failure));
        Ok(())
    }

    fn fail(&mut self, (check, what): Failure) {
        self.failures.entry(check).or_insert_with(|| format!("at line {}, {what}", self.line));
    }

    fn start(&mut self, start: &Start, at: u64) -> Result<(), &'static str> {
        let simulator = Simulator::new(start).ok_or("describes an impossible store")?;
        let store = self.store.get_or_insert_with(|| Store {
            shape: start.shape.clone(),
            fences: (0, 0),
            intents: BTreeMap::new(),
            reads: Reads::new(&start.shape),
        });
        if !store.shape.is_compatible(&start.shape) || store.fences.0 >= start.fence {
            return Err(
                "starts another store, or an older copy of this one. Give each its own trace",
            );
        }
        let last = start.fence.saturating_sub(start.fences.saturating_sub(store.fences.1));
        let known = store.intents.remove(&last);
        // An intent whose reads never left may not be the record that is in the log.
        let known = known.filter(|known| known.reads.is_some());
        let is_abandoned = known.as_ref().is_some_and(|known| known.batch != start.open);
        let open =
            known.filter(|_| !is_abandoned).unwrap_or(Intent { batch: start.open, reads: None });
        (store.fences, store.intents) = ((start.fence, start.fences), [(start.fence, open)].into());
        self.server = Some(Server { simulator, reading: Some((at, false)), ..Server::default() });
        self.timing.forget_requests();
        (self.is_opening, self.servers) = (false, self.servers + 1);
        if is_abandoned {
            self.fail((Check::Replay, format!("the intent of record {last} is abandoned")));
        }
        Ok(())
    }

    fn shape(&self) -> Option<&Shape> {
        self.server.as_ref().map(|server| &server.simulator.shape)
    }

    fn start_pace(&mut self, timetable: Timetable, is_possible: bool) -> Result<(), &'static str> {
        let Some(server) = &mut self.server else { return Ok(()) };
        if !is_possible || server.paced.is_some() {
            return Err("describes an impossible pace");
        }
        self.padded += u64::from(!server.has_run_on_demand);
        server.paced = Some((timetable, VecDeque::new()));
        Ok(())
    }

    fn end_server(&mut self) {
        if let Some(Server {
            paced: Some((Timetable { pace: Pace::Bursts(stages), .. }, _)), ..
        }) = self.server.take()
        {
            self.bursts.get_or_insert_default().extend(stages.bursts);
        }
    }

    /// Checks when a cue comes, or the deadline that it names.
    fn time(&mut self, cue: Cue, at: u64) -> Result<(), String> {
        let Some(Server { paced: Some((table, _)), simulator, .. }) = &self.server else {
            return Ok(());
        };
        match (cue, table.interval()) {
            (Cue::Record(Counts { tick: Some((due, _)), .. }), Some(interval)) => {
                self.timing.deadline(due, table.due, interval)
            }
            (Cue::Record(Counts { tick: Some((due, _)), batch, .. }), None)
                if simulator.open.reads > 0 =>
            {
                let delay =
                    least_delay(&simulator.shape, batch.slots().max(simulator.open.slots()));
                self.timing.delay(due, table.due, self.read_at, delay)
            }
            (Cue::Durable, interval) => self.timing.reaction(at, interval.unwrap_or(0)),
            _ => Ok(()),
        }
    }

    fn cue(&mut self, cue: Cue, at: u64) -> Result<(), Failure> {
        let timed = self.time(cue, at);
        let (Some(server), Some(store)) = (&mut self.server, &mut self.store) else {
            return Ok(());
        };
        self.extras.collections += u64::from(cue == Cue::Collect);
        if let Err(what) = server.follow(cue, at) {
            self.end_server();
            return Err((Check::Shape, what));
        }
        if let Cue::Record(Counts { batch, .. }) = cue {
            let record = server.simulator.record;
            store.intents.retain(|&number, _| number + 1 == record);
            store.intents.insert(record, Intent { batch, reads: None });
        }
        timed.map_err(|what| (Check::Timing, what))
    }

    fn request(&mut self, request: Request, at: u64) -> Result<(), Failure> {
        let unexpected =
            |request: &Request| (Check::Shape, format!("the simulator does not send {request}"));
        self.requests += 1;
        self.timing.request(at, matches!(request, Request::Get(_) | Request::Create(..)));
        let (Some(server), Some(store)) = (&mut self.server, &mut self.store) else {
            let is_bucket = |name: &String| name.starts_with("bucket/");
            let touches_buckets = match (&request, self.unlisted.take()) {
                (Request::List(folder), _) if folder == "piece" => {
                    self.unlisted = Some(String::new());
                    false
                }
                // The store chooses these by what it lists, and they go in the order of their names.
                (Request::Get(names), Some(last)) if names.len() == 1 && names[0] > last => {
                    self.unlisted = Some(names[0].clone());
                    false
                }
                (Request::Get(names) | Request::Delete(names), _) => names.iter().any(is_bucket),
                (Request::Create(name, _), _) => is_bucket(name),
                (other, _) => matches!(other, Request::Ranges(_)),
            };
            return if self.is_opening && touches_buckets {
                Err(unexpected(&request))
            } else {
                Ok(())
            };
        };
        let (mut checked, mut is_read) = (Ok(()), false);
        let reads_whole = matches!(request, Request::Get(_) | Request::Records(_));
        self.extras.failures += 1;
        let matched = match request {
            Request::Ranges(batch) => {
                let (from, is_sent) = server.reading.as_mut().ok_or_else(|| {
                    (Check::Shape, "reads leave before their intent is durable".to_owned())
                })?;
                let is_first = !std::mem::replace(is_sent, true);
                let is_replay = is_first && server.append.is_none();
                (self.replays, self.read_at) = (self.replays + u64::from(is_replay), at);
                (checked, is_read) = (store.read(&server.simulator, batch, is_replay), true);
                if is_first { Match::First(Some(*from)) } else { Match::Extra }
            }
            Request::Append(..) => match &mut server.append {
                Some((expected, due)) if *expected == request => {
                    due.take().map_or(Match::Extra, |due| Match::First(Some(due)))
                }
                Some((expected, due)) => {
                    *due = None;
                    return Err((Check::Shape, format!("{request} are sent, not {expected}")));
                }
                None => return Err(unexpected(&request)),
            },
            Request::Delete(names) => {
                let mut matched = Match::Extra;
                for name in names {
                    store.reads.forget(&name);
                    let one = Request::Delete(vec![stem(&name).to_owned()]);
                    if server.expects(&one).ok_or_else(|| unexpected(&one))? != Match::Extra {
                        matched = Match::First(None);
                    }
                }
                matched
            }
            _ => match server.expects(&request).ok_or_else(|| unexpected(&request))? {
                Match::First(due) => Match::First(due.map(|due| self.timing.excused(due))),
                Match::Extra => Match::Extra,
            },
        };
        self.extras.count += u64::from(matched == Match::Extra);
        if reads_whole && matched == Match::Extra {
            // It reads back a write that was refused, which has no line for its end.
            self.timing.request_ended(at);
        }
        let mut failures = Vec::new();
        if let (Match::First(Some(due)), Some((timetable, _))) = (matched, &server.paced) {
            let timed = self.timing.departure(at, due, timetable.interval().unwrap_or(0));
            failures.extend(timed.err().map(|what| (Check::Timing, what)));
        }
        for (test, check, what) in store.reads.tests().into_iter().filter(|_| is_read) {
            failures.extend(test.rejects().then(|| (check, what.to_owned())));
        }
        failures.into_iter().for_each(|failure| self.fail(failure));
        checked
    }

    /// The results so far.
    pub fn report(mut self) -> Result<Report, Error> {
        self.end_server();
        let declared = self.declared();
        let mut reads = self.store.ok_or(Error::Empty)?.reads;
        let Timing { requests: timed, late, latest, put_off, .. } = self.timing;
        let lateness = format!(
            "{late} of {timed} requests left late, and the latest by {}. The store put off \
             {put_off} {}",
            milliseconds(latest),
            if put_off == 1 { "deadline" } else { "deadlines" }
        );
        if !self.extras.are_explained() {
            let extras = format!(
                "{} repeats and listings are more than failures and collections explain",
                self.extras.count
            );
            self.failures.entry(Check::Shape).or_insert(extras);
        }
        if self.timing.is_often_late() {
            self.failures.entry(Check::Timing).or_insert_with(|| lateness.clone());
        }
        let (paths, slots, replays) = (reads.paths, reads.slots, self.replays);
        let mut evidence = |wanted: Check| {
            let tests = reads.tests().into_iter().filter(|(_, check, _)| *check == wanted);
            let best = tests.map(|(test, ..)| test.best).fold(1.0, f64::max);
            format!(
                "the best bet on them won {best:.1} times its stake, and {ALARM:.0e} would fail"
            )
        };
        let unread = "no written bucket was read";
        let findings = [
            (
                Check::Shape,
                self.requests,
                format!("{} requests match the simulator's", self.requests),
                "no request was sent",
            ),
            (Check::NoRepeats, slots, format!("{slots} slots were each read once"), unread),
            (
                Check::Replay,
                replays,
                format!("open intents repeated: {replays}"),
                "no crash left an intent open",
            ),
            (Check::Leaves, slots, format!("{paths} paths; {}", evidence(Check::Leaves)), unread),
            (Check::Slots, slots, format!("{slots} slots; {}", evidence(Check::Slots)), unread),
            (Check::Timing, timed, lateness, "no batch had a deadline"),
        ];
        let findings = findings.into_iter().map(|(check, count, passed, skipped)| {
            let (verdict, detail) = match self.failures.remove(&check) {
                Some(failure) => (Verdict::Fail, failure),
                None if count == 0 => (Verdict::Skip, skipped.to_owned()),
                None => (Verdict::Pass, passed),
            };
            Finding { check, verdict, detail }
        });
        let (findings, bursts) = (findings.collect(), self.bursts.unwrap_or_default());
        Ok(Report { findings, declared, bursts })
    }

    /// What the pace that shows the most has let the store learn.
    fn declared(&self) -> String {
        match (&self.bursts, self.bits_per_day) {
            _ if self.padded < self.servers => {
                "On demand, the store is declared to learn how many accesses there are, and when.".to_owned()
            }
            (Some(bursts), _) => {
                let short = bursts.iter().filter(|burst| burst.rungs.len() == 1).count();
                let stages: usize = bursts.iter().map(|burst| burst.rungs.len()).sum();
                let bits = bursts.iter().fold(0.0, |bits, burst| bits + burst.bits).ceil();
                format!(
                    "At the burst pace the store learnt when each burst began, and at most {bits} bits \
                     from the ends of their stages. Bursts: {}, of which {short} were short and so \
                     all alike. Stages: {stages}.",
                    bursts.len()
                )
            }
            (_, Some(bits)) if bits > 0.0 => format!(
                "At this stepped pace the store learns at most {bits:.0} bits a day of the workload."
            ),
            _ => "At a fixed pace the store learns only its own sizes, and when a server starts and stops.".to_owned(),
        }
    }
}

impl Store {
    /// Takes the reads of the open intent. If they have been seen before, they must be the same.
    fn read(
        &mut self,
        simulator: &Simulator,
        batch: Vec<Ranges>,
        is_replay: bool,
    ) -> Result<(), Failure> {
        let seen = &mut self.intents.entry(simulator.record).or_default().reads;
        match seen {
            Some(seen) if *seen == batch => Ok(()),
            Some(_) => {
                let check = if is_replay { Check::Replay } else { Check::Shape };
                Err((check, "an intent is read again with other ranges".to_owned()))
            }
            None => self.reads.take(simulator, seen.insert(batch)),
        }
    }
}
