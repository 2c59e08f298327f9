//! One connection's lines in the audit log.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use parking_lot::Mutex;
use serde::ser::SerializeMap;
use serde::{Serialize, Serializer};
use tacit_db::Result;

use super::audit::{AuditLog, Mark};
use crate::commands::{Handler, Spec};

/// How many calls of scripts are remembered, so that running one again does not repeat its lines.
const REMEMBERED_CALLS: usize = 4096;

pub(super) struct Trail {
    log: Arc<AuditLog>,
    client: u64,
    address: String,
    pipeline: Mutex<Pipeline>,
}

/// What the log holds of the pipeline that is running.
struct Pipeline {
    /// Its last append. A failure stays until the next pipeline.
    last: Result<Mark>,
    /// The keys that its scripts declared.
    declared: HashSet<Bytes>,
    calls: HashSet<Event>,
}

/// What happened. It has no field that could hold a value, a member or a password.
#[derive(Default, Serialize, PartialEq, Eq, Hash)]
struct Event {
    command: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pattern: Option<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bounds: Option<[Name; 2]>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    script: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    refused: bool,
}

#[derive(Serialize)]
struct Line<'a> {
    time: &'a str,
    user: Option<&'a str>,
    client: u64,
    address: &'a str,
    #[serde(flatten)]
    event: &'a Event,
}

impl Trail {
    pub fn new(log: Arc<AuditLog>, client: u64, peer: SocketAddr) -> Trail {
        Trail { log, client, address: peer.to_string(), pipeline: Mutex::new(Pipeline::new()) }
    }

    pub fn pipeline<'a>(
        &self,
        user: Option<&str>,
        requests: impl Iterator<Item = (&'static Spec, &'a [Bytes])>,
    ) {
        let mut pipeline = Pipeline::new();
        let events: Vec<Event> = requests.map(|(spec, request)| Event::of(spec, request)).collect();
        let scripts = events.iter().filter(|event| event.command.starts_with("eval"));
        pipeline.declared.extend(scripts.flat_map(|event| &event.keys).map(|key| key.0.clone()));
        if !events.is_empty() {
            pipeline.last = self.append(user, &events);
        }
        *self.pipeline.lock() = pipeline;
    }

    /// Records a script's call, unless the script's own line has named all that it touches.
    pub fn script_call(
        &self,
        user: Option<&str>,
        spec: &Spec,
        request: &[Bytes],
        refused: bool,
    ) -> Result<()> {
        let mut pipeline = self.pipeline.lock();
        pipeline.last.clone()?;
        let event = Event { script: true, refused, ..Event::of(spec, request) };
        let is_declared = |key: &Name| pipeline.declared.contains(&key.0);
        let is_covered = !matches!(spec.handler, Handler::Data(_))
            || (spec.keys.exist() && event.keys.iter().all(is_declared));
        if (is_covered && !refused) || pipeline.calls.contains(&event) {
            return Ok(());
        }
        pipeline.last = self.append(user, std::slice::from_ref(&event));
        if pipeline.calls.len() < REMEMBERED_CALLS {
            pipeline.calls.insert(event);
        }
        pipeline.last.clone().map(drop)
    }

    pub fn confirm(&self) -> Result<()> {
        let last = self.pipeline.lock().last.clone()?;
        self.log.sync_through(last)
    }

    /// Records a refusal, except of what clients send by themselves before they log in.
    pub fn refusal(&self, user: Option<&str>, spec: &Spec, request: &[Bytes]) {
        if user.is_some() || spec.keys.exist() || matches!(spec.handler, Handler::Data(_)) {
            self.mention(user, Event { refused: true, ..Event::of(spec, request) });
        }
    }

    pub fn login(&self, user: Option<&str>, passed: bool) {
        self.mention(user, Event { command: "auth", refused: !passed, ..Event::default() });
    }

    /// Records what touches no data, and so need not wait for the log. That reports its failure.
    fn mention(&self, user: Option<&str>, event: Event) {
        self.append(user, &[event]).ok();
    }

    #[expect(clippy::disallowed_methods, reason = "the log is for people, who want the real time")]
    fn append(&self, user: Option<&str>, events: &[Event]) -> Result<Mark> {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut lines = Vec::new();
        for event in events {
            let line =
                Line { time: &time, user, client: self.client, address: &self.address, event };
            serde_json::to_writer(&mut lines, &line).expect("a line has only text for names");
            lines.push(b'\n');
        }
        self.log.append(&lines)
    }
}

impl Pipeline {
    fn new() -> Pipeline {
        Pipeline { last: Ok(Mark::default()), declared: HashSet::new(), calls: HashSet::new() }
    }
}

impl Event {
    fn of(spec: &Spec, request: &[Bytes]) -> Event {
        let name = |word: &Bytes| Name(word.clone());
        let keys = spec.keys.of(request).map(name).collect();
        let mut event = Event { command: spec.name, keys, ..Event::default() };
        match (spec.name, request) {
            ("keys", [_, pattern]) => event.pattern = Some(name(pattern)),
            ("scan", [_, _, options @ ..]) => {
                let is_match = |option: &&[Bytes]| option[0].eq_ignore_ascii_case(b"match");
                let last = options.chunks_exact(2).rfind(is_match);
                event.pattern = Some(last.map_or(Name("*".into()), |option| name(&option[1])));
            }
            ("range", [_, min, max, ..]) => event.bounds = Some([name(min), name(max)]),
            _ => {}
        }
        event
    }
}

/// A key, a bound or a pattern: a string if it is plain text, otherwise `{"hex": ...}`.
#[derive(PartialEq, Eq, Hash)]
struct Name(Bytes);

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // JSON leaves these as they are, but they end a line, steer a terminal or reorder text.
        let misleads = |c| matches!(c, '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if let Some(text) = str::from_utf8(&self.0).ok().filter(|text| !text.contains(misleads)) {
            return serializer.serialize_str(text);
        }
        let mut map = serializer.serialize_map(Some(1))?;
        map.serialize_entry("hex", &hex::encode(&self.0))?;
        map.end()
    }
}
