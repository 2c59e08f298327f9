//! Transactions in every form, mixed and cut short by crashes, are strictly serializable.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fmt, slice};

use rand::RngExt;
use rand::seq::IndexedRandom;
use tacit_harness::checker::{self, Anomaly, Op, Outcome, Transaction};
use tacit_harness::{Client, Value, fuzz_seeds};

use super::steps::Step;
use super::{Caller, Command, Event, FEWEST_CRASHES, Recorder, command, outcome_of};
use crate::site::Site;

/// About this many transactions run between two crashes.
const ROUND: usize = 400;
/// The clients crowd on one group of keys, and move to the next after this many steps.
const GROUP_STEPS: u64 = 150;
/// Runs the commands in a JSON array.
const SCRIPT: &str = "local replies = {}
    for i, call in ipairs(cjson.decode(ARGV[1])) do replies[i] = redis.call(unpack(call)) end
    return replies";

/// How steps are made into a transaction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Form {
    Single,
    Multi,
    /// WATCH and a read, then MULTI.
    Watched,
    Script,
    /// BEGIN, and then one request at a time.
    Stepwise,
    /// From BEGIN to COMMIT in one write.
    Pipelined,
    /// BEGIN, with a MULTI and a script as its steps.
    Nested,
    RolledBack,
    /// The client hangs up before COMMIT.
    Dropped,
    /// The client hangs up as soon as it has sent COMMIT.
    Unheard,
}

/// The forms, with their weights.
const FORMS: [(Form, u32); 10] = [
    (Form::Single, 6),
    (Form::Multi, 3),
    (Form::Watched, 2),
    (Form::Script, 3),
    (Form::Stepwise, 10),
    (Form::Pipelined, 6),
    (Form::Nested, 2),
    (Form::RolledBack, 2),
    (Form::Dropped, 1),
    (Form::Unheard, 1),
];

/// Commands, of which the last one's reply answers for some steps.
struct Request<'a> {
    commands: Vec<Command>,
    steps: &'a [Step],
    /// Whether that reply is an array with an element for each step.
    joint: bool,
}

impl<'a> Request<'a> {
    fn control(words: &str) -> Self {
        Self { commands: vec![command(words)], steps: &[], joint: false }
    }

    fn single(step: &'a Step) -> Self {
        Self { commands: vec![step.command.clone()], steps: slice::from_ref(step), joint: false }
    }

    fn multi(steps: &'a [Step]) -> Self {
        let queued = steps.iter().map(|step| step.command.clone());
        let commands = [command("MULTI")].into_iter().chain(queued).chain([command("EXEC")]);
        Self { commands: commands.collect(), steps, joint: true }
    }

    fn script(steps: &'a [Step]) -> Self {
        let calls: Vec<_> = steps.iter().map(|step| &step.command).collect();
        let calls = serde_json::to_string(&calls).expect("JSON");
        Self {
            commands: vec![["EVAL", SCRIPT, "0", &calls].map(String::from).into()],
            steps,
            joint: true,
        }
    }

    fn ops(&self, reply: Option<&Value>) -> Vec<Op> {
        let reply = reply.filter(|reply| outcome_of(Some(reply)) == Outcome::Committed);
        let part =
            |place| reply.map(|reply| if self.joint { &reply.items()[place] } else { reply });
        self.steps.iter().enumerate().flat_map(|(place, step)| step.ops(part(place))).collect()
    }
}

impl Form {
    fn requests(self, steps: &[Step]) -> Vec<Request<'_>> {
        let interactive = |body: Vec<_>, end: Option<&str>| {
            let begin = [Request::control("BEGIN")];
            begin.into_iter().chain(body).chain(end.map(Request::control)).collect()
        };
        let singles = || steps.iter().map(Request::single).collect();
        let (first, rest) = steps.split_at(1);
        match self {
            Self::Single => vec![Request::single(&first[0])],
            Self::Multi => vec![Request::multi(steps)],
            Self::Script => vec![Request::script(steps)],
            Self::Watched => {
                let key = first[0].only_reads().expect("a read");
                let watch = Request::control(&format!("WATCH {key}"));
                vec![watch, Request::single(&first[0]), Request::multi(rest)]
            }
            Self::Stepwise | Self::Pipelined | Self::Unheard => {
                interactive(singles(), Some("COMMIT"))
            }
            Self::Nested => {
                interactive(vec![Request::script(first), Request::multi(rest)], Some("COMMIT"))
            }
            Self::RolledBack => interactive(singles(), Some("ROLLBACK")),
            Self::Dropped => interactive(singles(), None),
        }
    }
}

/// What a client sent and saw.
#[derive(Debug)]
struct Attempt {
    form: Form,
    ops: Vec<Op>,
    /// The server refused the commit because of another transaction.
    conflicted: bool,
    /// The connection broke.
    cut: bool,
}

fn attempt(caller: &mut Caller, form: Form, steps: &[Step]) -> (Outcome, Attempt) {
    let requests = form.requests(steps);
    let per_write = if form == Form::Pipelined { requests.len() } else { 1 };
    let (mut replies, mut sent, mut cut) = (Vec::new(), 0, false);
    for batch in requests.chunks(per_write) {
        let commands: Vec<_> = batch.iter().flat_map(|request| request.commands.clone()).collect();
        sent += batch.len();
        if form == Form::Unheard && sent == requests.len() {
            cut = caller.send(&commands).is_err();
            break;
        }
        let Some(all) = caller.exchange(&commands) else {
            cut = true;
            break;
        };
        let mut all = all.into_iter();
        replies.extend(batch.iter().filter_map(|request| all.nth(request.commands.len() - 1)));
    }
    if cut || matches!(form, Form::Dropped | Form::Unheard) {
        caller.hang_up();
    }

    let last = replies.get(requests.len() - 1);
    let spoiled = form == Form::Watched && last == Some(&Value::Null);
    let aborted =
        |reply: &Value| matches!(reply, Value::Error(text) if text.starts_with("ABORTED"));
    let conflicted = spoiled || last.is_some_and(aborted);
    let outcome = match form {
        Form::RolledBack | Form::Dropped => Outcome::Aborted,
        _ if spoiled || sent < requests.len() => Outcome::Aborted,
        _ => outcome_of(last),
    };
    // Once a step is refused, so is all that follows it. Only what follows BEGIN is ever refused.
    let mut refused = replies.iter().skip_while(|reply| !aborted(reply));
    assert!(form == Form::RolledBack || refused.all(aborted), "{form:?}: {replies:?}");
    assert!(
        requests[0].commands[0] == ["BEGIN"] || !replies.iter().any(aborted),
        "{form:?}: {replies:?}"
    );

    replies.truncate(if spoiled { 0 } else { replies.len() });
    let ops = requests[..sent].iter().enumerate().flat_map(|(place, r)| r.ops(replies.get(place)));
    (outcome, Attempt { form, ops: ops.collect(), conflicted, cut })
}

fn random_attempt(caller: &mut Caller, ids: &AtomicU64) -> (Outcome, Attempt) {
    let random = &mut caller.random;
    let form = FORMS.choose_weighted(random, |&(_, weight)| weight).expect("a form").0;
    let count = random.random_range(2..6);
    let steps = std::iter::repeat_with(|| {
        let id = ids.fetch_add(1, Ordering::Relaxed);
        Step::random(
            (id / GROUP_STEPS).saturating_sub(random.random_ratio(1, 5).into()),
            id,
            random,
        )
    });
    let steps = steps.skip_while(|step| form == Form::Watched && step.only_reads().is_none());
    let steps: Vec<_> = steps.take(count).collect();
    attempt(caller, form, &steps)
}

/// How much a history holds.
#[derive(Debug, Default)]
struct Tally {
    committed: BTreeMap<Form, usize>,
    /// COMMITs that were answered ABORTED.
    conflicts: usize,
    /// Transactions that a crash met before their commit was sent, and after.
    cut_open: usize,
    cut_committing: usize,
}

impl Tally {
    fn of(events: &[Event<Attempt>]) -> Self {
        let mut tally = Self::default();
        for Event { outcome, what, .. } in events {
            match outcome {
                Outcome::Committed => *tally.committed.entry(what.form).or_default() += 1,
                Outcome::Aborted if what.cut => tally.cut_open += 1,
                Outcome::Unknown if what.cut => tally.cut_committing += 1,
                _ => tally.conflicts += usize::from(what.conflicted && what.form != Form::Watched),
            }
        }
        tally
    }

    fn is_enough(&self) -> bool {
        let committed = |form| self.committed.get(&form).copied().unwrap_or(0);
        [Form::Single, Form::Multi, Form::Script, Form::Stepwise, Form::Pipelined]
            .iter()
            .all(|&form| committed(form) >= 100)
            && committed(Form::Watched).min(committed(Form::Nested)) >= 20
            && self.conflicts >= 50
            && self.cut_open.min(self.cut_committing) >= 8
    }
}

/// An anomaly, with the transactions that it names.
struct Report<'a>(Anomaly, &'a [Event<Attempt>]);

impl fmt::Display for Report<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let named = match &self.0 {
            Anomaly::Cycle(cycle) => cycle.iter().map(|&(id, _)| id).collect(),
            Anomaly::Garbage(id, _)
            | Anomaly::AbortedRead(id, _)
            | Anomaly::IntermediateRead(id, _)
            | Anomaly::Internal(id, _)
            | Anomaly::Fork(id, _) => vec![*id],
            Anomaly::NoOrder | Anomaly::Undecided => Vec::new(),
        };
        writeln!(f, "{:?}", self.0)?;
        named.into_iter().try_for_each(|id| {
            let Event { start, end, outcome, what } = &self.1[id];
            writeln!(f, "{id}, from {start} to {end}, {outcome:?}: {what:?}")
        })
    }
}

#[test]
fn on_a_directory() {
    fuzz_seeds().for_each(|seed| run(Site::directory(), seed));
}

#[test]
fn on_minio() {
    fuzz_seeds().for_each(|seed| run(Site::minio(), seed));
}

fn run(site: Site, seed: u64) {
    let (mut recorder, ids) = (Recorder::start(site, seed), AtomicU64::new(0));
    let newest_group = || ids.load(Ordering::Relaxed) / GROUP_STEPS;
    let audit = |recorder: &mut Recorder<_>, group| {
        recorder.alone(|caller| attempt(caller, Form::Multi, &Step::audit(group)));
    };
    while recorder.crashes < FEWEST_CRASHES || !Tally::of(&recorder.events).is_enough() {
        recorder.crash_during(ROUND, |caller| random_attempt(caller, &ids));
        // Sees what the crash left before anything overwrites it.
        (newest_group().saturating_sub(2)..=newest_group()).for_each(|g| audit(&mut recorder, g));
    }
    (0..=newest_group()).for_each(|group| audit(&mut recorder, group));
    assert!(Client::connect(recorder.server.port()).info().number("tacit_evictions") > 0);

    let events = &recorder.events;
    let transaction = |&Event { start, end, outcome, ref what }: &Event<Attempt>| Transaction {
        start,
        end,
        outcome,
        ops: what.ops.clone(),
    };
    let mut history: Vec<_> = events.iter().map(transaction).collect();
    let resolved =
        checker::check(&history).unwrap_or_else(|found| panic!("{}", Report(found, events)));
    println!(
        "{} transactions, {} crashes, {resolved} unknown commits seen, {:?}",
        history.len(),
        recorder.crashes,
        Tally::of(events)
    );

    // The same history fails if one acknowledged append is missing from every list that was read.
    let acknowledged = history.iter().filter(|t| t.outcome == Outcome::Committed);
    let lost = acknowledged.flat_map(|transaction| &transaction.ops).find_map(|op| match op {
        Op::Append(_, element) => Some(*element),
        _ => None,
    });
    for op in history.iter_mut().flat_map(|transaction| &mut transaction.ops) {
        if let Op::List(_, list) = op {
            list.retain(|&element| Some(element) != lost);
        }
    }
    assert!(checker::check(&history).is_err());
}
