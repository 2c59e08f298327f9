//! Subscribing, and publishing with no transaction.

use bytes::Bytes;

use crate::commands::pubsub::{Message, Topic};
use crate::protocol::{Failure, Glob, Outcome, Reply};
use crate::session::client::Client;

/// A standby has nothing to tell, and its clients should look for the writer.
fn check_role(client: &Client) -> Outcome<()> {
    if client.server.backend.is_standby() {
        Err(tacit_db::Error::standing_by().into())
    } else {
        Ok(())
    }
}

/// SUBSCRIBE, PSUBSCRIBE and SSUBSCRIBE.
pub fn subscribe(client: &mut Client, args: &[Bytes]) -> Outcome {
    check_role(client)?;
    let topic = Topic::of_command(&args[0]);
    Ok(Reply::Several(args[1..].iter().map(|name| client.subscribe(topic, name)).collect()))
}

/// Their opposites.
pub fn unsubscribe(client: &mut Client, args: &[Bytes]) -> Outcome {
    let topic = Topic::of_command(&args[0]);
    let names = if args.len() > 1 { args[1..].to_vec() } else { client.subscribed(topic) };
    let none = names.is_empty().then_some(None);
    let names = names.into_iter().map(Some).chain(none);
    let confirmations: Vec<_> = names.map(|name| client.unsubscribe(topic, name)).collect();
    // After the last of them, a client would take a message for a reply.
    Ok(Reply::Several(client.mailbox.take().into_iter().chain(confirmations).collect()))
}

/// PUBLISH and SPUBLISH with no write to wait for.
pub fn publish(client: &mut Client, args: &[Bytes]) -> Outcome {
    check_role(client)?;
    Ok(Reply::count(client.server.hub.publish(&Message::published(args))))
}

/// The topic of a subcommand of PUBSUB.
fn topic(args: &[Bytes]) -> Topic {
    if args[1][0].eq_ignore_ascii_case(&b's') { Topic::Shard } else { Topic::Channel }
}

/// CHANNELS and SHARDCHANNELS.
pub fn channels(client: &mut Client, args: &[Bytes]) -> Outcome {
    let glob = match &args[2..] {
        [] => None,
        [pattern] => Some(Glob::new(pattern)),
        _ => return Err(Failure::subcommand(args)),
    };
    let mut names = client.server.hub.names(topic(args));
    names.retain(|name| {
        client.caller().may_use_channel(name) && glob.as_ref().is_none_or(|it| it.matches(name))
    });
    Ok(Reply::bulks(names))
}

/// NUMSUB and SHARDNUMSUB.
pub fn numsub(client: &mut Client, args: &[Bytes]) -> Outcome {
    let counted = args[2..].iter().flat_map(|name| {
        [Reply::Bulk(name.clone()), Reply::count(client.server.hub.subscribers(topic(args), name))]
    });
    Ok(Reply::Array(counted.collect()))
}

pub fn numpat(client: &mut Client, _: &[Bytes]) -> Outcome {
    let names = client.server.hub.names(Topic::Pattern);
    Ok(Reply::count(names.iter().filter(|name| client.caller().may_use_channel(name)).count()))
}
