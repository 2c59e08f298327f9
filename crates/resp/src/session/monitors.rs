//! The connections that have sent MONITOR, and the lines that they get.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use parking_lot::RwLock;

use super::client::Client;
use super::local::server::unix_time;
use crate::commands::pubsub::Mailbox;
use crate::protocol::Reply;
use crate::spec::Asked;

#[derive(Default)]
pub(crate) struct Monitors {
    by_client: RwLock<BTreeMap<u64, Arc<Mailbox>>>,
    /// So that a request takes no lock on a server that has never had one.
    has_had_any: AtomicBool,
}

impl Monitors {
    pub fn add(&self, client: &Client) {
        self.by_client.write().insert(client.id, client.mailbox.clone());
        self.has_had_any.store(true, Ordering::Relaxed);
    }

    pub fn remove(&self, client: u64) {
        self.by_client.write().remove(&client);
    }

    /// Shows them a request as it arrives, unless it is an operator's.
    pub fn show(&self, client: &Client, Asked { spec, words, database }: Asked) {
        if !self.has_had_any.load(Ordering::Relaxed)
            || self.by_client.read().is_empty()
            || spec.has_flag("admin")
        {
            return;
        }
        let (time, peer) = (unix_time(), client.profile.lock().peer);
        let mut line =
            format!("{}.{:06} [{database} {peer}]", time.as_secs(), time.subsec_micros());
        // Any word after the name of a login may be a password.
        let shown = if spec.has_flag("no_auth") { 1 } else { words.len() };
        for (at, word) in words.iter().enumerate() {
            let text =
                if at < shown { word.escape_ascii().to_string() } else { "(redacted)".to_owned() };
            line += &format!(" \"{}\"", text.replace("\\'", "'"));
        }
        let line = Bytes::from(line);
        // RESET ends a client's own monitoring, so its reply is the next thing that the client gets.
        let sees_it = |(id, _): &(&u64, _)| **id != client.id || spec.name != "reset";
        for (_, mailbox) in self.by_client.read().iter().filter(sees_it) {
            mailbox.post(Reply::Line(line.clone()), size_of::<Reply>() + line.len());
        }
    }
}
