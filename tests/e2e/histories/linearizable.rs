//! Porcupine finds the history of each key linearizable, through crashes and unknown outcomes.

use std::fs::{self, File};
use std::path::Path;

use rand::RngExt;
use serde::Serialize;
use tacit_harness::checker::Outcome;
use tacit_harness::{Value, fuzz_seeds, run};

use super::{Caller, Event, FEWEST_CRASHES, Recorder, command, outcome_of};
use crate::site::Site;

const KEYS: u32 = 3;
/// About this many calls run between two crashes.
const ROUND: usize = 500;
/// `swap` is a GET and a SET between BEGIN and COMMIT. The others are commands.
const KINDS: [&str; 9] = ["get", "get", "get", "set", "del", "append", "setnx", "getset", "swap"];

/// A call, as `tests/porcupine` reads it. An absent key's value is empty.
#[derive(Clone, Serialize)]
struct Call {
    kind: &'static str,
    key: String,
    value: String,
    /// `None` if the outcome is unknown.
    reply: Option<String>,
}

fn call(caller: &mut Caller, kind: &'static str, key: u32) -> (Outcome, Call) {
    let (key, value) = (format!("key{key}"), format!("{:x},", caller.random.random::<u32>()));
    let replies = match kind {
        "get" | "del" => caller.exchange(&[command(&format!("{kind} {key}"))]),
        "swap" => {
            let steps = ["BEGIN", &format!("GET {key}"), &format!("SET {key} {value}"), "COMMIT"];
            caller.exchange(&steps.map(command))
        }
        _ => caller.exchange(&[command(&format!("{kind} {key} {value}"))]),
    };
    let replies = replies.unwrap_or_default();
    let outcome = outcome_of(replies.last());
    let reply =
        (outcome == Outcome::Committed).then(|| match &replies[usize::from(kind == "swap")] {
            Value::Null => String::new(),
            reply => reply.text().to_owned(),
        });
    (outcome, Call { kind, key, value, reply })
}

/// Porcupine's verdict: `Ok`, `Illegal`, or `Unknown` if it ran out of time.
fn verdict(events: &[Event<Call>], folder: &Path) -> String {
    let kept = events.iter().filter(|event| event.outcome != Outcome::Aborted);
    let json = |Event { start, end, what, .. }: &Event<Call>| serde_json::json!({ "start": start, "end": end, "call": what });
    let file = folder.join("history.json");
    fs::write(&file, serde_json::Value::from_iter(kept.map(json)).to_string()).expect("a file");
    let mut porcupine = tacit_harness::command("go");
    porcupine
        .args(["run", "."])
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/porcupine"));
    run(porcupine.stdin(File::open(file).expect("the history"))).trim().to_owned()
}

#[test]
fn on_a_directory() {
    fuzz_seeds().for_each(|seed| check(Recorder::start(Site::directory(), seed)));
}

fn check(mut recorder: Recorder<Call>) {
    let count = |events: &[Event<Call>], outcome| {
        events.iter().filter(|event| event.outcome == outcome && event.what.kind != "get").count()
    };
    while recorder.crashes < FEWEST_CRASHES
        || count(&recorder.events, Outcome::Committed) < 1000
        || count(&recorder.events, Outcome::Unknown) < 15
    {
        recorder.crash_during(ROUND, |caller| {
            let kind = KINDS[caller.random.random_range(0..KINDS.len())];
            let key = caller.random.random_range(0..KEYS);
            call(caller, kind, key)
        });
        (0..KEYS).for_each(|key| recorder.alone(|caller| call(caller, "get", key)));
    }
    let (events, folder) = (&mut recorder.events, recorder.site.tacit.folder());
    println!("{} calls, {} unknown writes", events.len(), count(events, Outcome::Unknown));
    assert_eq!(verdict(events, folder), "Ok");

    // The same history fails if its last read goes back to the key's first value.
    let (last, earlier) = events.split_last_mut().expect("a read");
    let first = earlier.iter().find(|Event { outcome, what, .. }| {
        *outcome == Outcome::Committed && what.kind == "set" && what.key == last.what.key
    });
    last.what.reply = Some(first.expect("a write").what.value.clone());
    assert_eq!(verdict(events, folder), "Illegal");
}
