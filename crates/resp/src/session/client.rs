//! One connection's user, protocol and entry in CLIENT LIST.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

use super::remote::Remote;
use super::shared::{Profile, Shared};
use super::subscriptions::Subscriptions;
use crate::access::Caller;
use crate::commands::pubsub::{Held, Mailbox};
use crate::protocol::Protocol;

/// What CLIENT REPLY has asked for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Replies {
    On,
    Off,
    /// They are off for the command that is being answered, and for the next.
    SkipTwo,
    SkipOne,
}

/// One connection as its local commands see it. It is listed until it is dropped.
pub(crate) struct Client {
    pub id: u64,
    pub profile: Arc<Mutex<Profile>>,
    pub server: Arc<Shared>,
    /// That of the site which it is connected to.
    pub reply_limit: Duration,
    /// `None` unless that is another site.
    pub remote: Option<Arc<Remote>>,
    /// Whether a site passes its bytes on, even this one, and so must be told which answer which request.
    pub is_forwarded: bool,
    pub mailbox: Arc<Mailbox>,
    pub subscriptions: Subscriptions,
    /// The messages of its interactive transaction.
    pub held: Arc<Mutex<Held>>,
    pub replies: Replies,
    /// A copy of the profile's, because every reply needs it.
    protocol: Protocol,
    caller: Caller,
}

impl Client {
    pub fn new(server: Arc<Shared>, peer: SocketAddr) -> Client {
        let id = server.clients.accepted.fetch_add(1, Ordering::Relaxed) + 1;
        let (now, protocol, mailbox) = (Instant::now(), Protocol::Resp2, Arc::<Mailbox>::default());
        let profile = Arc::new(Mutex::new(Profile {
            peer,
            user: String::new(),
            name: String::new(),
            library: String::new(),
            library_version: String::new(),
            protocol,
            connected: now,
            active: now,
            last_command: "NULL",
            database: 0,
            subscriptions: [0; 3],
            mailbox: mailbox.clone(),
        }));
        server.clients.profiles.lock().insert(id, profile.clone());
        let (reply_limit, caller) = (server.config.reply_limit, Caller::default());
        let (remote, is_forwarded, subscriptions, held) = Default::default();
        let replies = Replies::On;
        let mut client = Client {
            id,
            profile,
            server,
            reply_limit,
            remote,
            is_forwarded,
            mailbox,
            subscriptions,
            held,
            replies,
            protocol,
            caller,
        };
        client.log_out();
        client
    }

    pub fn caller(&self) -> &Caller {
        &self.caller
    }

    pub fn set_caller(&mut self, caller: Caller) {
        self.profile.lock().user = caller.name().unwrap_or_default().to_owned();
        self.caller = caller;
    }

    /// Gives the client the rights of a new connection.
    pub fn log_out(&mut self) {
        let peer = self.profile.lock().peer;
        self.set_caller(Caller::new(&self.server.config, self.id, peer));
    }

    pub fn protocol(&self) -> Protocol {
        self.protocol
    }

    pub fn set_protocol(&mut self, protocol: Protocol) {
        self.protocol = protocol;
        self.profile.lock().protocol = protocol;
    }

    /// Records that `requests` have arrived, the last known one being `command`.
    pub fn note_requests(&self, requests: usize, command: Option<&'static str>) {
        self.server.requests.fetch_add(requests as u64, Ordering::Relaxed);
        let mut profile = self.profile.lock();
        profile.active = Instant::now();
        profile.last_command = command.unwrap_or(profile.last_command);
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.end_subscriptions();
        self.server.clients.profiles.lock().remove(&self.id);
    }
}
