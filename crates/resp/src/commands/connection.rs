//! The handshake, and the other commands that concern only the connection.

use bytes::Bytes;

use super::client::parse_name;
use super::{REDIS_VERSION, is};
use crate::clients::Client;
use crate::number::{integer, parse_integer};
use crate::outbox::Protocol;
use crate::reply::{Failure, Outcome, Reply};

pub fn hello(client: &mut Client, args: &[Bytes]) -> Outcome {
    let protocol = match args.get(1).map(|version| parse_integer(version)) {
        None => client.protocol(),
        Some(Some(2)) => Protocol::Resp2,
        Some(Some(3)) => Protocol::Resp3,
        Some(Some(_)) => return Err(Failure::new("NOPROTO unsupported protocol version")),
        Some(None) => {
            return Err(Failure::new("ERR Protocol version is not an integer or out of range"));
        }
    };
    let mut options = args.get(2..).unwrap_or_default();
    let mut name = None;
    loop {
        options = match options {
            [] => break,
            // As in a Redis with no password, the default user may give any.
            [option, user, _password, rest @ ..] if is(option, "auth") => {
                if user != "default" {
                    return Err(Failure::new(
                        "WRONGPASS invalid username-password pair or user is disabled.",
                    ));
                }
                rest
            }
            [option, text, rest @ ..] if is(option, "setname") => {
                name = Some(parse_name(text)?);
                rest
            }
            [option, ..] => {
                return Err(Failure::quoting("ERR Syntax error in HELLO option '", option, "'"));
            }
        };
    }
    if let Some(name) = name {
        client.profile.lock().name = name;
    }
    client.set_protocol(protocol);
    Ok(Reply::fields([
        ("server", Reply::bulk("redis")),
        ("version", Reply::bulk(REDIS_VERSION)),
        ("proto", Reply::Integer(protocol as i64)),
        ("id", Reply::count(client.id)),
        ("mode", Reply::bulk("standalone")),
        ("role", Reply::bulk("master")),
        ("modules", Reply::Array(Vec::new())),
    ]))
}

pub fn ping(_: &mut Client, args: &[Bytes]) -> Outcome {
    match args {
        [_] => Ok(Reply::Status("PONG")),
        [_, text] => Ok(Reply::Bulk(text.clone())),
        _ => Err(Failure::arity("ping")),
    }
}

pub fn echo(_: &mut Client, args: &[Bytes]) -> Outcome {
    Ok(Reply::Bulk(args[1].clone()))
}

pub fn select(_: &mut Client, args: &[Bytes]) -> Outcome {
    match i32::try_from(integer(&args[1])?) {
        Ok(0) => Ok(Reply::OK),
        Ok(_) => Err(Failure::new("ERR DB index is out of range")),
        Err(_) => Err(Failure::new(
            "ERR value is out of range, value must between -2147483648 and 2147483647",
        )),
    }
}

/// The part of RESET that waits for its place among the replies.
pub fn reset(client: &mut Client, _: &[Bytes]) -> Outcome {
    client.set_protocol(Protocol::Resp2);
    client.profile.lock().name.clear();
    Ok(Reply::Status("RESET"))
}
