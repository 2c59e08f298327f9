//! Messages between clients. None is stored, and the store sees none.
//!
//! `events` gathers the messages of one transaction, which leave once it is durable. `hub` knows who gets
//! each, and `mailbox` holds them for one connection.

mod events;
mod hub;
mod mailbox;

use bytes::Bytes;

pub(crate) use self::events::{Events, Held};
pub(crate) use self::hub::{Hub, Message, Topic};
pub(crate) use self::mailbox::{Closing, Mailbox};
use super::Context;
pub(crate) use crate::protocol::event_classes::{Class, EventClasses};
use crate::protocol::{Outcome, Reply};

/// PUBLISH and SPUBLISH, in a transaction or behind other commands.
pub fn publish(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let message = Message::published(args);
    let receivers = cx.events.hub.receivers(&message);
    cx.txn.wait_for_log();
    cx.events.push(message);
    cx.events.check_size(0)?;
    Ok(Reply::count(receivers))
}
