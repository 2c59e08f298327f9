//! CLIENT's subcommands.

use bytes::Bytes;

use crate::commands::pubsub::Closing;
use crate::protocol::{Failure, Outcome, Reply, integer, is, parse_integer};
use crate::session::client::{Client, Replies};
use crate::session::shared::Profile;

const MAX_LABEL_BYTES: usize = 4096;

pub fn id(client: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(Reply::count(client.id))
}

pub fn getname(client: &mut Client, _: &[Bytes]) -> Outcome {
    let name = client.profile.lock().name.clone();
    Ok(if name.is_empty() { Reply::Null } else { Reply::bulk(name) })
}

pub fn setname(client: &mut Client, args: &[Bytes]) -> Outcome {
    client.profile.lock().name = parse_name(&args[2])?;
    Ok(Reply::OK)
}

pub fn setinfo(client: &mut Client, args: &[Bytes]) -> Outcome {
    if is(&args[2], "lib-name") {
        client.profile.lock().library = label(&args[3], "lib-name")?;
    } else if is(&args[2], "lib-ver") {
        client.profile.lock().library_version = label(&args[3], "lib-ver")?;
    } else {
        return Err(Failure::quoting("ERR Unrecognized option '", &args[2], "'"));
    }
    Ok(Reply::OK)
}

pub fn parse_name(text: &[u8]) -> Outcome<String> {
    label(text, "Client names")
}

/// Checks a text that CLIENT LIST will show, where a space or a line break would forge a field.
fn label(text: &[u8], what: &str) -> Outcome<String> {
    let fault = if text.len() > MAX_LABEL_BYTES {
        format!("be longer than {MAX_LABEL_BYTES} bytes")
    } else if !text.iter().all(u8::is_ascii_graphic) {
        "contain spaces, newlines or special characters".to_owned()
    } else {
        return Ok(String::from_utf8_lossy(text).into_owned());
    };
    Err(Failure::Command(format!("ERR {what} cannot {fault}.").into()))
}

pub fn info(client: &mut Client, _: &[Bytes]) -> Outcome {
    Ok(Reply::Text(describe(client, client.id, &client.profile.lock())))
}

pub fn list(client: &mut Client, args: &[Bytes]) -> Outcome {
    let profiles = client.server.clients.profiles.lock();
    let mut listed: Vec<u64> = profiles.keys().copied().collect();
    let caller = client.caller();
    if !caller.sees_everything() {
        listed.retain(|id| caller.name() == Some(&profiles[id].lock().user));
    }
    match &args[2..] {
        [] => {}
        [option, kind] if is(option, "type") => {
            let kind = Type::parse(kind)?;
            listed.retain(|id| Type::of(&profiles[id].lock()) == kind);
        }
        [option, ids @ ..] if is(option, "id") && !ids.is_empty() => {
            let ids: Option<Vec<i64>> = ids.iter().map(|id| parse_integer(id)).collect();
            let mut ids = ids.ok_or(Failure::new("ERR Invalid client ID"))?;
            ids.sort_unstable();
            listed.retain(|id| ids.binary_search(&id.cast_signed()).is_ok());
        }
        _ => return Err(Failure::SYNTAX),
    }
    Ok(Reply::Text(listed.iter().map(|id| describe(client, *id, &profiles[id].lock())).collect()))
}

#[derive(Clone, Copy, PartialEq)]
enum Type {
    Normal,
    Subscriber,
    /// No client is one.
    Replication,
}

impl Type {
    fn parse(word: &[u8]) -> Outcome<Type> {
        match &word.to_ascii_lowercase()[..] {
            b"normal" => Ok(Type::Normal),
            b"pubsub" => Ok(Type::Subscriber),
            b"master" | b"replica" | b"slave" => Ok(Type::Replication),
            _ => Err(Failure::quoting("ERR Unknown client type '", word, "'")),
        }
    }

    fn of(profile: &Profile) -> Type {
        if profile.subscriptions == [0; 3] { Type::Normal } else { Type::Subscriber }
    }
}

/// One line of CLIENT LIST. Client libraries expect the constant fields to be there.
fn describe(asker: &Client, id: u64, profile: &Profile) -> String {
    let Profile { peer, user, name, library, library_version, last_command, database, .. } =
        profile;
    let [channels, patterns, shards] = profile.subscriptions;
    let flags = match Type::of(profile) {
        _ if profile.mailbox.is_blocked() => 'b',
        Type::Subscriber => 'P',
        _ => 'N',
    };
    format!(
        "id={id} addr={peer} laddr={} fd=0 name={name} age={} idle={} flags={flags} db={database} \
         sub={channels} psub={patterns} ssub={shards} \
         multi=-1 qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 obl=0 oll=0 omem=0 tot-mem=0 \
         events=r cmd={last_command} user={user} redir=-1 resp={} lib-name={library} lib-ver={library_version}\n",
        asker.server.address,
        profile.connected.elapsed().as_secs(),
        profile.active.elapsed().as_secs(),
        profile.protocol as u8,
    )
}

pub fn kill(client: &mut Client, args: &[Bytes]) -> Outcome {
    let profiles = client.server.clients.profiles.lock();
    let mut chosen: Vec<_> = profiles.iter().map(|(&id, profile)| (id, profile.lock())).collect();
    let by_address = [Bytes::from("addr"), args[2].clone(), "skipme".into(), "no".into()];
    let mut skips_itself = true;
    for filter in (if args.len() == 3 { &by_address } else { &args[2..] }).chunks(2) {
        match filter {
            [name, id] if is(name, "id") => {
                let id = parse_integer(id).filter(|&id| id > 0);
                let id = id.ok_or(Failure::new("ERR client-id should be greater than 0"))?;
                chosen.retain(|(own, _)| *own == id.cast_unsigned());
            }
            [name, kind] if is(name, "type") => {
                let kind = Type::parse(kind)?;
                chosen.retain(|(_, profile)| Type::of(profile) == kind);
            }
            [name, address] if is(name, "addr") => {
                chosen.retain(|(_, it)| *address == it.peer.to_string())
            }
            [name, address] if is(name, "laddr") => {
                chosen.retain(|_| *address == client.server.address.to_string())
            }
            [name, user] if is(name, "user") => {
                let users = client.server.config.users.as_ref();
                if users
                    .map_or(user != crate::access::DEFAULT_USER, |users| users.find(user).is_none())
                {
                    return Err(Failure::quoting("ERR No such user '", user, "'"));
                }
                chosen.retain(|(_, profile)| *user == profile.user);
            }
            [name, answer] if is(name, "skipme") && (is(answer, "yes") || is(answer, "no")) => {
                skips_itself = is(answer, "yes");
            }
            _ => return Err(Failure::SYNTAX),
        }
    }
    chosen.retain(|(id, _)| !skips_itself || *id != client.id);
    for (id, profile) in &chosen {
        profile.mailbox.close(if *id == client.id {
            Closing::AfterReplies
        } else {
            Closing::AtOnce
        });
    }
    match (args.len(), chosen.len()) {
        (3, 0) => Err(Failure::new("ERR No such client")),
        (3, _) => Ok(Reply::OK),
        (_, count) => Ok(Reply::count(count)),
    }
}

pub fn unblock(client: &mut Client, args: &[Bytes]) -> Outcome {
    let reply = match &args[3..] {
        [] => Reply::NullArray,
        [reason] if is(reason, "timeout") => Reply::NullArray,
        [reason] if is(reason, "error") => {
            Reply::error("UNBLOCKED client unblocked via CLIENT UNBLOCK")
        }
        [_] => return Err(Failure::new("ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR")),
        _ => return Err(Failure::subcommand(args)),
    };
    let id = integer(&args[2])?.cast_unsigned();
    let profiles = client.server.clients.profiles.lock();
    Ok(profiles.get(&id).is_some_and(|profile| profile.lock().mailbox.release(reply)).into())
}

pub fn reply(client: &mut Client, args: &[Bytes]) -> Outcome {
    client.replies = match &args[2].to_ascii_lowercase()[..] {
        b"on" => Replies::On,
        b"skip" if client.replies != Replies::Off => Replies::SkipTwo,
        b"off" | b"skip" => Replies::Off,
        _ => return Err(Failure::SYNTAX),
    };
    Ok(Reply::OK)
}

/// No client is evicted for its memory, so there is nothing to turn off.
pub fn no_evict(_: &mut Client, args: &[Bytes]) -> Outcome {
    if is(&args[2], "on") || is(&args[2], "off") { Ok(Reply::OK) } else { Err(Failure::SYNTAX) }
}
