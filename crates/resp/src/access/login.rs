//! Checking a name and a password, while other connections go on.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;

use super::recorder::Recorder;
use super::users::{User, Users};
use super::{Caller, Identity};

/// What AUTH or HELLO offers.
pub(crate) struct Credentials {
    pub user: Bytes,
    pub password: Bytes,
}

/// Gives the caller that the client may become, or `None` for wrong credentials.
pub(crate) type Login = Pin<Box<dyn Future<Output = Option<Caller>> + Send>>;

pub(crate) fn start(users: &Arc<Users>, caller: &Caller, offer: Credentials) -> Login {
    let users = users.clone();
    let mut attempt =
        Attempt { user: users.find(&offer.user), recorder: caller.recorder.clone(), passed: false };
    Box::pin(async move {
        let password = attempt.user.as_ref().map(|user| &user.password);
        attempt.passed = users.verifier.verify(password, offer.password).await;
        attempt.caller()
    })
}

/// It is recorded when it is dropped, so that hanging up does not hide a guess.
struct Attempt {
    user: Option<Arc<User>>,
    recorder: Option<Arc<Recorder>>,
    passed: bool,
}

impl Attempt {
    fn caller(&self) -> Option<Caller> {
        let user = self.user.clone().filter(|_| self.passed)?;
        Some(Caller { identity: Identity::User(user), recorder: self.recorder.clone() })
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        if let Some(recorder) = &self.recorder {
            // A name that no user has may be a password typed in the wrong place.
            recorder.login(self.user.as_ref().map(|user| &*user.name), self.passed);
        }
    }
}
