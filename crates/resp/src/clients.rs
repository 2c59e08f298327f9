//! What the server knows about its connections.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::outbox::Protocol;
use crate::server::Shared;

/// The open connections, by id.
#[derive(Default)]
pub(crate) struct Clients {
    pub profiles: Mutex<BTreeMap<u64, Arc<Mutex<Profile>>>>,
    pub accepted: AtomicU64,
}

/// The part of a connection's state that CLIENT LIST shows. Its texts hold no space or line break.
pub(crate) struct Profile {
    pub peer: SocketAddr,
    pub name: String,
    pub library: String,
    pub library_version: String,
    pub protocol: Protocol,
    pub connected: Instant,
    pub active: Instant,
    pub last_command: &'static str,
}

/// One connection as its local commands see it. It is listed until it is dropped.
pub(crate) struct Client {
    pub id: u64,
    pub profile: Arc<Mutex<Profile>>,
    pub server: Arc<Shared>,
    /// A copy of the profile's, because every reply needs it.
    protocol: Protocol,
}

impl Client {
    pub fn new(server: Arc<Shared>, peer: SocketAddr) -> Client {
        let id = server.clients.accepted.fetch_add(1, Ordering::Relaxed) + 1;
        let (now, protocol) = (Instant::now(), Protocol::Resp2);
        let profile = Arc::new(Mutex::new(Profile {
            peer,
            name: String::new(),
            library: String::new(),
            library_version: String::new(),
            protocol,
            connected: now,
            active: now,
            last_command: "NULL",
        }));
        server.clients.profiles.lock().insert(id, profile.clone());
        Client { id, profile, server, protocol }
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
        self.server.clients.profiles.lock().remove(&self.id);
    }
}
