//! The handshake, and the other commands that concern only the connection.

use bytes::Bytes;
use tacit_db::Error;

use super::REDIS_VERSION;
use super::client::parse_name;
use crate::access::DEFAULT_USER;
use crate::access::login::Credentials;
use crate::commands::databases;
use crate::protocol::{Failure, Outcome, Protocol, Reply, is, parse_integer};
use crate::session::client::{Client, Replies};
use crate::spec::Spec;

pub const WRONG_PASSWORD: Failure =
    Failure::new("WRONGPASS invalid username-password pair or user is disabled.");

/// What a well-formed AUTH or HELLO offers. On a server with users, the plan checks it and changes
/// the caller before the handler runs.
pub fn credentials(spec: &Spec, args: &[Bytes]) -> Option<Credentials> {
    match spec.name {
        "auth" => parse_auth(args).ok(),
        "hello" => Hello::parse(args).ok()?.offer,
        _ => None,
    }
}

fn parse_auth(args: &[Bytes]) -> Outcome<Credentials> {
    match args {
        [_, password] => Ok(Credentials { user: DEFAULT_USER.into(), password: password.clone() }),
        [_, user, password] => Ok(Credentials { user: user.clone(), password: password.clone() }),
        _ => Err(Failure::SYNTAX),
    }
}

/// As in a Redis with no password, a server with no users takes any from the default user.
fn accept(client: &Client, offer: &Credentials) -> Outcome<()> {
    let is_known = client.server.config.users.is_some() || offer.user == DEFAULT_USER;
    if is_known { Ok(()) } else { Err(WRONG_PASSWORD) }
}

pub fn auth(client: &mut Client, args: &[Bytes]) -> Outcome {
    if args.len() == 2 && client.server.config.users.is_none() {
        return Err(Failure::new(
            "ERR AUTH <password> called without any password configured for the default user. Are \
             you sure your configuration is correct?",
        ));
    }
    accept(client, &parse_auth(args)?)?;
    Ok(Reply::OK)
}

pub fn whoami(client: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(client.caller().name().map_or(Reply::Null, |name| Reply::bulk(name.to_owned())))
}

struct Hello {
    protocol: Option<Protocol>,
    offer: Option<Credentials>,
    name: Option<String>,
}

impl Hello {
    fn parse(args: &[Bytes]) -> Outcome<Hello> {
        let protocol = match args.get(1).map(|version| parse_integer(version)) {
            None => None,
            Some(Some(2)) => Some(Protocol::Resp2),
            Some(Some(3)) => Some(Protocol::Resp3),
            Some(Some(_)) => return Err(Failure::new("NOPROTO unsupported protocol version")),
            Some(None) => {
                return Err(Failure::new("ERR Protocol version is not an integer or out of range"));
            }
        };
        let mut hello = Hello { protocol, offer: None, name: None };
        let mut options = args.get(2..).unwrap_or_default();
        loop {
            options = match options {
                [] => return Ok(hello),
                [option, _, _, rest @ ..] if is(option, "auth") => {
                    hello.offer = Some(parse_auth(&options[..3])?);
                    rest
                }
                [option, text, rest @ ..] if is(option, "setname") => {
                    hello.name = Some(parse_name(text)?);
                    rest
                }
                [option, ..] => {
                    let before = "ERR Syntax error in HELLO option '";
                    return Err(Failure::quoting(before, option, "'"));
                }
            };
        }
    }
}

pub fn hello(client: &mut Client, args: &[Bytes]) -> Outcome {
    let Hello { protocol, offer, name } = Hello::parse(args)?;
    offer.map_or(Ok(()), |offer| accept(client, &offer))?;
    if client.caller().is_guest() {
        return Err(Failure::new(
            "NOAUTH HELLO must be called with the client already authenticated, otherwise the \
             HELLO AUTH <user> <pass> option can be used to authenticate the client and select \
             the RESP protocol version at the same time",
        ));
    }
    let protocol = protocol.unwrap_or(client.protocol());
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

/// A standby refuses it, as a Redis that is loading does, so that a health check finds the writer.
pub fn ping(client: &mut Client, args: &[Bytes]) -> Outcome {
    match args {
        _ if client.server.backend.is_standby() => Err(Error::standing_by().into()),
        [_] | [_, _] if client.is_only_subscriber() => {
            Ok(Reply::bulks(["pong".into(), args.get(1).cloned().unwrap_or_default()]))
        }
        [_] => Ok(Reply::Status("PONG")),
        [_, text] => Ok(Reply::Bulk(text.clone())),
        _ => Err(Failure::arity("ping")),
    }
}

pub fn echo(_: &mut Client, args: &[Bytes]) -> Outcome {
    Ok(Reply::Bulk(args[1].clone()))
}

/// The database that SELECT names. A cluster has only the first.
pub fn database(client: &Client, args: &[Bytes]) -> Outcome<u8> {
    let database = Some(databases::number(&args[1])?);
    database
        .filter(|&it| it == 0 || client.server.backend.store().is_some())
        .ok_or(Error::NoSuchDatabase.into())
}

/// The part of SELECT that waits for its place among the replies.
pub fn select(client: &mut Client, args: &[Bytes]) -> Outcome {
    client.profile.lock().database = database(client, args)?;
    Ok(Reply::OK)
}

/// The part of RESET that waits for its place among the replies.
pub fn reset(client: &mut Client, _: &[Bytes]) -> Outcome {
    client.set_protocol(Protocol::Resp2);
    client.end_subscriptions();
    client.replies = Replies::On;
    client.profile.lock().name.clear();
    client.profile.lock().database = 0;
    client.log_out();
    Ok(Reply::Status("RESET"))
}
