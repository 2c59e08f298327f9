//! What tools ask of a server: the time, saving, and what other clients do.

use std::time::{Duration, SystemTime};

use bytes::Bytes;

use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_integer, timeout_ms};
use crate::session::client::Client;

#[expect(clippy::disallowed_methods, reason = "it is only shown to clients")]
pub fn unix_time() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}

pub fn time(_: &mut Client, _: &[Bytes]) -> Outcome {
    let now = unix_time();
    Ok(Reply::bulks(
        [now.as_secs(), now.subsec_micros().into()].map(|part| part.to_string().into()),
    ))
}

/// Every write before it is durable by the time that it is answered.
pub fn save(_: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(Reply::OK)
}

pub fn bgsave(_: &mut Client, args: &[Bytes]) -> Outcome {
    match &args[1..] {
        [] => {}
        [option] if is(option, "schedule") => {}
        _ => return Err(Failure::SYNTAX),
    }
    Ok(Reply::Status("Background saving started"))
}

pub fn lastsave(_: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(Reply::count(unix_time().as_secs()))
}

/// There are no replicas to wait for.
pub fn wait(_: &mut Client, args: &[Bytes]) -> Outcome {
    integer(&args[1])?;
    timeout_ms(&args[2])?;
    Ok(Reply::Integer(0))
}

/// SCRIPT KILL and FUNCTION KILL.
pub fn kill_script(_: &mut Client, _: &[Bytes]) -> Outcome {
    Err(Failure::new("NOTBUSY No scripts in execution right now."))
}

pub fn monitor(client: &mut Client, _: &[Bytes]) -> Outcome {
    client.server.monitors.add(client);
    Ok(Reply::OK)
}

pub fn slowlog_get(client: &mut Client, args: &[Bytes]) -> Outcome {
    let count = match &args[2..] {
        [] => 10,
        [count] => parse_integer(count)
            .filter(|&count| count >= -1)
            .ok_or(Failure::new("ERR count should be greater than or equal to -1"))?,
        _ => return Err(Failure::subcommand(args)),
    };
    Ok(client.server.slow_log.newest(usize::try_from(count).unwrap_or(usize::MAX)))
}

pub fn slowlog_len(client: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(Reply::count(client.server.slow_log.count()))
}

pub fn slowlog_reset(client: &mut Client, _: &[Bytes]) -> Outcome {
    client.server.slow_log.clear();
    Ok(Reply::OK)
}
