//! One connection's lines in the audit log.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::SystemTime;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use parking_lot::Mutex;
use serde::{Serialize, Serializer};
use tacit_db::{MAX_KEY_BYTES, Result};

use super::audit::{AppendId, AuditLog};
use crate::spec::Asked;

/// How many calls of scripts are remembered, so that running one again does not repeat its lines.
const REMEMBERED_CALLS: usize = 4096;

pub(super) struct Recorder {
    log: Arc<AuditLog>,
    client: u64,
    address: String,
    pipeline: Mutex<Pipeline>,
}

/// What the log holds of the pipeline that is running.
struct Pipeline {
    /// Its last append. A failure stays until the next pipeline.
    last: Result<AppendId>,
    /// The keys that its scripts declared, with their databases.
    declared: HashSet<(Option<u8>, Bytes)>,
    /// The SHA-256 of each of its scripts' calls.
    calls: HashSet<Vec<u8>>,
}

/// What happened. It has no field that could hold a value, a member or a password.
#[derive(Default, Serialize)]
struct Event {
    command: &'static str,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    keys: Vec<Name>,
    #[serde(skip_serializing_if = "Option::is_none")]
    db: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    to_db: Option<u8>,
    #[serde(skip_serializing_if = "Option::is_none")]
    swapped: Option<[u8; 2]>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    channels: Vec<Name>,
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

impl Recorder {
    pub fn new(log: Arc<AuditLog>, client: u64, peer: SocketAddr) -> Recorder {
        Recorder { log, client, address: peer.to_string(), pipeline: Mutex::new(Pipeline::new()) }
    }

    pub fn pipeline<'a>(&self, user: Option<&str>, requests: impl Iterator<Item = Asked<'a>>) {
        let mut pipeline = Pipeline::new();
        let note = |request: Asked| {
            let event = Event::of(request);
            let declared = event.keys.iter().filter(|_| request.spec.runs_script());
            pipeline.declared.extend(declared.map(|key| (event.db, key.0.clone())));
            event
        };
        let events: Vec<Event> = requests.map(note).collect();
        if !events.is_empty() {
            pipeline.last = self.log.append(&self.lines(user, &events));
        }
        *self.pipeline.lock() = pipeline;
    }

    /// Records a script's call, unless the script's own line has named all that it touches.
    /// Returns the bytes that this took.
    pub fn script_call(&self, user: Option<&str>, request: Asked, refused: bool) -> Result<usize> {
        let mut pipeline = self.pipeline.lock();
        pipeline.last.clone()?;
        let (spec, event) = (request.spec, Event { script: true, refused, ..Event::of(request) });
        let is_declared = |key: &Name| pipeline.declared.contains(&(event.db, key.0.clone()));
        let is_covered = !spec.is_data || (spec.keys.exist() && event.keys.iter().all(is_declared));
        if is_covered && event.to_db.is_none() && !refused {
            return Ok(0);
        }
        let text = serde_json::to_vec(&event).expect("an event has only text for names");
        let call = digest(&SHA256, &text).as_ref().to_vec();
        if pipeline.calls.contains(&call) {
            return Ok(0);
        }
        let line = self.lines(user, &[event]);
        pipeline.last = self.log.append(&line);
        if pipeline.calls.len() < REMEMBERED_CALLS {
            pipeline.calls.insert(call);
        }
        pipeline.last.clone().map(|_| line.len())
    }

    pub fn confirm(&self) -> Result<()> {
        let last = self.pipeline.lock().last.clone()?;
        self.log.sync_through(last)
    }

    /// Records a refusal, except of what clients send by themselves before they log in.
    pub fn refusal(&self, user: Option<&str>, request: Asked) {
        if user.is_some() || request.spec.keys.exist() || request.spec.is_data {
            self.try_record(user, Event { refused: true, ..Event::of(request) });
        }
    }

    pub fn local(&self, user: Option<&str>, request: Asked) {
        self.try_record(user, Event::of(request));
    }

    pub fn login(&self, user: Option<&str>, passed: bool) {
        self.try_record(user, Event { command: "auth", refused: !passed, ..Event::default() });
    }

    /// Records what touches no data, and so need not wait for the log. That reports its failure.
    fn try_record(&self, user: Option<&str>, event: Event) {
        let is_from_guest = user.is_none() || event.refused && event.command == "auth";
        let line = self.lines(user, &[event]);
        if !is_from_guest || self.log.has_room_for_guests(line.len()) {
            self.log.append(&line).ok();
        }
    }

    #[expect(clippy::disallowed_methods, reason = "the log is for people, who want the real time")]
    fn lines(&self, user: Option<&str>, events: &[Event]) -> Vec<u8> {
        let time = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
        let mut lines = Vec::new();
        for event in events {
            let line =
                Line { time: &time, user, client: self.client, address: &self.address, event };
            serde_json::to_writer(&mut lines, &line).expect("a line has only text for names");
            lines.push(b'\n');
        }
        lines
    }
}

impl Pipeline {
    fn new() -> Pipeline {
        Pipeline { last: Ok(AppendId::default()), declared: HashSet::new(), calls: HashSet::new() }
    }
}

impl Event {
    fn of(asked: Asked) -> Event {
        let Asked { spec, words: request, database } = asked;
        let name = |word: &Bytes| Name(word.slice(..word.len().min(MAX_KEY_BYTES)));
        let [keys, channels] =
            [spec.keys, spec.channels].map(|it| it.of(request).map(name).collect());
        let (db, to_db) = ((database > 0).then_some(database), asked.destination());
        let mut event = Event { command: spec.name, keys, db, to_db, channels, ..Event::default() };
        match (spec.name, request) {
            ("keys", [_, pattern]) => event.pattern = Some(name(pattern)),
            ("scan", [_, _, options @ ..]) => {
                let is_match = |option: &&[Bytes]| option[0].eq_ignore_ascii_case(b"match");
                let last = options.chunks_exact(2).rfind(is_match);
                event.pattern = Some(last.map_or(Name("*".into()), |option| name(&option[1])));
            }
            ("range", [_, min, max, ..]) => event.bounds = Some([name(min), name(max)]),
            ("swapdb", [_, one, other]) => {
                let number = |word: &Bytes| str::from_utf8(word).ok()?.parse::<u8>().ok();
                event.swapped = number(one).zip(number(other)).map(<[u8; 2]>::from);
            }
            _ => {}
        }
        event
    }
}

/// A key, a bound or a pattern: a string if it is plain text, otherwise `{"hex": ...}`.
struct Name(Bytes);

impl Serialize for Name {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        // JSON leaves these as they are, but they end a line, steer a terminal, reorder text or
        // cannot be seen.
        let misleads = |c| {
            matches!(c, '\u{7f}'..='\u{9f}' | '\u{ad}' | '\u{61c}' | '\u{180e}' | '\u{feff}')
                || matches!(c, '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
                || matches!(c, '\u{2060}'..='\u{206f}' | '\u{e0000}'..='\u{e007f}')
        };
        if let Some(text) = str::from_utf8(&self.0).ok().filter(|text| !text.contains(misleads)) {
            return serializer.serialize_str(text);
        }
        serializer.collect_map([("hex", hex::encode(&self.0))])
    }
}
