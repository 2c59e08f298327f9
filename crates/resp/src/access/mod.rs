//! Who a client is, what it may do, and the record of what it did.

pub(crate) mod audit;
pub(crate) mod config;
pub(crate) mod config_file;
pub(crate) mod login;
pub(crate) mod password;
mod recorder;
mod users;

use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;

use self::config::Config;
use self::recorder::Recorder;
use self::users::User;
use crate::protocol::{Failure, Outcome};
use crate::spec::{Asked, Spec};

/// The user of a server that has none, and of an AUTH that names none.
pub(crate) const DEFAULT_USER: &str = "default";

/// On whose behalf a command runs. The default may do anything, and is not audited.
#[derive(Clone, Default)]
pub(crate) struct Caller {
    identity: Identity,
    recorder: Option<Arc<Recorder>>,
}

#[derive(Clone, Default)]
enum Identity {
    /// The server has no users.
    #[default]
    Anyone,
    /// It has, and this client has not shown that it is one.
    Guest,
    User(Arc<User>),
}

impl Caller {
    /// The caller of a new connection.
    pub fn new(config: &Config, client: u64, peer: SocketAddr) -> Caller {
        Caller {
            identity: if config.users.is_some() { Identity::Guest } else { Identity::Anyone },
            recorder: config.audit.clone().map(|log| Arc::new(Recorder::new(log, client, peer))),
        }
    }

    /// The user's name, or `None` for a guest.
    pub fn name(&self) -> Option<&str> {
        match &self.identity {
            Identity::Anyone => Some(DEFAULT_USER),
            Identity::Guest => None,
            Identity::User(user) => Some(&user.name),
        }
    }

    pub fn is_guest(&self) -> bool {
        matches!(self.identity, Identity::Guest)
    }

    /// Whether the caller may learn about every key, and so about the work of other users.
    pub fn sees_everything(&self) -> bool {
        match &self.identity {
            Identity::Anyone => true,
            Identity::Guest => false,
            Identity::User(user) => user.patterns.is_none(),
        }
    }

    /// Checks a client's own request against the user's rights, and records a refusal.
    pub fn authorize(&self, request: Asked) -> Outcome<()> {
        self.check(request.spec, request.words).inspect_err(|_| {
            if let Some(recorder) = &self.recorder {
                recorder.refusal(self.name(), request);
            }
        })
    }

    /// Checks a command that a script calls against the user's rights, and adds to `audited` the
    /// bytes that the audit log takes of it.
    pub fn authorize_script_call(&self, request: Asked, audited: &mut usize) -> Outcome<()> {
        let verdict = self.check(request.spec, request.words);
        if let Some(recorder) = &self.recorder {
            *audited += recorder.script_call(self.name(), request, verdict.is_err())?;
        }
        verdict
    }

    /// Whether a listing may show `key`. Other keys must not count towards a page or a limit
    /// either, or the gaps would spell them out.
    pub fn may_list(&self, key: &[u8]) -> bool {
        match &self.identity {
            Identity::Anyone => true,
            Identity::Guest => false,
            Identity::User(user) => user.may_touch(key),
        }
    }

    /// Whether a listing may show a channel.
    pub fn may_use_channel(&self, channel: &[u8]) -> bool {
        match &self.identity {
            Identity::User(user) => user.channels.as_ref().is_none_or(|it| it.matches(channel)),
            identity => matches!(identity, Identity::Anyone),
        }
    }

    /// Checks a request against the user's rights, and records nothing.
    pub fn check(&self, spec: &Spec, request: &[Bytes]) -> Outcome<()> {
        match &self.identity {
            Identity::Anyone => Ok(()),
            Identity::Guest if spec.has_flag("no_auth") => Ok(()),
            Identity::Guest => Err(Failure::new("NOAUTH Authentication required.")),
            Identity::User(user) => user.check(spec, request),
        }
    }

    /// Writes requests that are about to go to the engine to the audit log, if there is one.
    pub fn record<'a>(&self, requests: impl Iterator<Item = Asked<'a>>) {
        if let Some(recorder) = &self.recorder {
            recorder.pipeline(self.name(), requests);
        }
    }

    /// The same for a command of the connection's that shows or affects the work of others.
    pub fn record_local(&self, request: Asked) {
        let is_notable =
            |spec: &Spec| spec.channels.exist() || users::FOR_OPERATORS.contains(&spec.name);
        if let Some(recorder) = self.recorder.as_ref().filter(|_| is_notable(request.spec)) {
            recorder.local(self.name(), request);
        }
    }

    pub fn is_audited(&self) -> bool {
        self.recorder.is_some()
    }

    /// Makes what was recorded durable. If this fails, none of it may take effect or be answered.
    pub fn confirm_record(&self) -> tacit_db::Result<()> {
        self.recorder.as_ref().map_or(Ok(()), |recorder| recorder.confirm())
    }
}
