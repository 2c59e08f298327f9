//! CONFIG, with the Redis settings that come closest to how Tacit behaves.

use std::ops::RangeInclusive;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;
use tacit_db::{DATABASES, MAX_VALUE_BYTES};

use super::info::{Fields, fields, memory_limit};
use crate::commands::pubsub::EventClasses;
use crate::protocol::{Failure, Glob, Outcome, Reply, is, parse_integer};
use crate::session::client::Client;
use crate::session::shared::{Backend, Shared};
use crate::session::slow_log::MAX_ENTRIES;

fn settings(server: &Shared) -> Fields {
    let (capacity, longest, databases) = match &server.backend {
        Backend::Store(db) => (memory_limit(db), MAX_VALUE_BYTES, DATABASES),
        Backend::Cluster(gateway) => (0, gateway.value_size(), 1),
    };
    fields! {
        "appendfsync": "always",
        "appendonly": "yes",
        "bind": server.address.ip(),
        "cluster-enabled": "no",
        "databases": databases,
        "maxclients": server.config.max_clients,
        "maxmemory": capacity,
        "maxmemory-policy": "noeviction",
        "notify-keyspace-events": server.hub.classes(),
        "port": server.address.port(),
        "proto-max-bulk-len": longest,
        "save": "",
        "slowlog-log-slower-than": server.slow_log.threshold.load(Relaxed),
        "slowlog-max-len": server.slow_log.max_len.load(Relaxed),
        "timeout": 0,
    }
}

pub fn get(client: &mut Client, args: &[Bytes]) -> Outcome {
    let (mut settings, mut found) = (settings(&client.server), Vec::new());
    for pattern in &args[2..] {
        let glob = Glob::new(&pattern.to_ascii_lowercase());
        for (name, value) in settings.extract_if(.., |(name, _)| glob.matches(name.as_bytes())) {
            // Redis repeats an exact name in the client's own letter case.
            let name = if is(pattern, name) { pattern.clone() } else { name.into() };
            found.push((Reply::Bulk(name), Reply::bulk(value)));
        }
    }
    Ok(Reply::Map(found))
}

enum Change {
    Events(EventClasses),
    SlowThreshold(i64),
    SlowLength(i64),
    /// A setting that cannot change is given the value that it has.
    None,
}

impl Change {
    fn parse(
        server: &Shared,
        (name, now): &(&str, String),
        value: &[u8],
    ) -> Result<Change, String> {
        let number = |range: RangeInclusive<i64>| {
            let number =
                parse_integer(value).ok_or("argument couldn't be parsed into an integer")?;
            let refusal = || {
                format!("argument must be between {} and {} inclusive", range.start(), range.end())
            };
            Some(number).filter(|number| range.contains(number)).ok_or_else(refusal)
        };
        match *name {
            "notify-keyspace-events" if server.backend.store().is_some() => {
                Ok(Change::Events(String::from_utf8_lossy(value).parse()?))
            }
            "slowlog-log-slower-than" => number(-1..=i64::MAX).map(Change::SlowThreshold),
            "slowlog-max-len" => number(0..=MAX_ENTRIES).map(Change::SlowLength),
            _ if is(value, now) => Ok(Change::None),
            _ => Err("can't set immutable config".to_owned()),
        }
    }
}

/// It makes all the changes or none. They last until the server stops.
pub fn set(client: &mut Client, args: &[Bytes]) -> Outcome {
    let (pairs, []) = args[2..].as_chunks() else { return Err(Failure::SYNTAX) };
    let server = &client.server;
    let (settings, mut changes) = (settings(server), Vec::new());
    for [name, value] in pairs {
        let setting = settings.iter().find(|(own, _)| is(name, own)).ok_or_else(|| {
            Failure::quoting(
                "ERR Unknown option or number of arguments for CONFIG SET - '",
                name,
                "'",
            )
        })?;
        let change = match changes.iter().any(|(earlier, _)| *earlier == setting.0) {
            true => Err("duplicate parameter".to_owned()),
            false => Change::parse(server, setting, value),
        };
        let before = "ERR CONFIG SET failed (possibly related to argument '";
        changes.push((
            setting.0,
            change.map_err(|why| Failure::quoting(before, name, &format!("') - {why}")))?,
        ));
    }
    for (_, change) in changes {
        match change {
            Change::Events(classes) => server.set_event_classes(classes),
            Change::SlowThreshold(micros) => server.slow_log.threshold.store(micros, Relaxed),
            Change::SlowLength(len) => server.slow_log.max_len.store(len, Relaxed),
            Change::None => {}
        }
    }
    Ok(Reply::OK)
}

pub fn resetstat(client: &mut Client, _: &[Bytes]) -> Outcome {
    client.server.requests.store(0, Relaxed);
    client.server.clients.rejected.store(0, Relaxed);
    Ok(Reply::OK)
}
