//! CLIENT's subcommands.

use bytes::Bytes;

use crate::protocol::{Failure, Outcome, Reply, is, parse_integer};
use crate::session::client::Client;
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
            if ["master", "replica", "slave", "pubsub"].iter().any(|other| is(kind, other)) {
                listed.clear();
            } else if !is(kind, "normal") {
                return Err(Failure::quoting("ERR Unknown client type '", kind, "'"));
            }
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

/// One line of CLIENT LIST. Client libraries expect the constant fields to be there.
fn describe(asker: &Client, id: u64, profile: &Profile) -> String {
    let Profile { peer, user, name, library, library_version, last_command, .. } = profile;
    format!(
        "id={id} addr={peer} laddr={} fd=0 name={name} age={} idle={} flags=N db=0 sub=0 psub=0 ssub=0 \
         multi=-1 qbuf=0 qbuf-free=0 argv-mem=0 multi-mem=0 obl=0 oll=0 omem=0 tot-mem=0 \
         events=r cmd={last_command} user={user} redir=-1 resp={} lib-name={library} lib-ver={library_version}\n",
        asker.server.address,
        profile.connected.elapsed().as_secs(),
        profile.active.elapsed().as_secs(),
        profile.protocol as u8,
    )
}
