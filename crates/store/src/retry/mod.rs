//! The one place that repeats what has failed or is late, and that limits what is sent.
//!
//! A store from [`Location::connect`](crate::Location::connect) sends each request a few times
//! before it reports [`Error::Failed`], so nothing above it needs a [`Retrying`]. That takes about a
//! second at most if the store fails at once. A server then tells its clients the cause, and waits
//! the outage out with [`retry`].
//!
//! An attempt must send the same bytes every time, so seal them before the first.

mod latency;
mod link;
mod motion;
mod rate;

use std::sync::Arc;
use std::time::Duration;

pub(crate) use self::link::{Kind, Link};
pub(crate) use self::motion::{LOOK_EVERY, Motion};
use crate::layer::Layer;
use crate::{Error, Request, Result, Store};

/// Each pause is twice the one before, from the first up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// How often one request is sent to a directory or a daemon.
const TRIES: u32 = 4;

/// Runs `attempt` until it works. `goes_on` sees each error, and says whether to try again.
pub fn retry<T, E>(
    mut attempt: impl FnMut() -> Result<T, E>,
    mut goes_on: impl FnMut(&E) -> bool,
) -> Result<T, E> {
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt() {
            Err(error) if goes_on(&error) => std::thread::sleep(pause),
            result => return result,
        }
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

/// [`retry`] for a task on a Tokio runtime.
pub async fn retry_async<T, E, F: Future<Output = Result<T, E>>>(
    mut attempt: impl FnMut() -> F,
    mut goes_on: impl FnMut(&E) -> bool,
) -> Result<T, E> {
    let mut pause = FIRST_PAUSE;
    loop {
        match attempt().await {
            Err(error) if goes_on(&error) => {}
            result => return result,
        }
        tokio::time::sleep(pause).await;
        pause = LONGEST_PAUSE.min(2 * pause);
    }
}

/// Goes on after an error that may pass, until there have been this many tries.
fn up_to(mut tries: u32) -> impl FnMut(&Error) -> bool {
    move |error| {
        tries -= 1;
        tries > 0 && matches!(error, Error::Failed(_))
    }
}

/// A store that sends a request again, unchanged, when it fails with [`Error::Failed`].
///
/// A write whose first try landed then reports [`Error::Exists`].
pub struct Retrying(pub Arc<dyn Store>);

impl Layer for Retrying {
    fn inner(&self) -> &dyn Store {
        &*self.0
    }

    fn send<T>(
        &self,
        _: Request<'_>,
        send: impl Fn() -> Result<T>,
        _: fn(&T) -> usize,
    ) -> Result<T> {
        retry(send, up_to(TRIES))
    }
}
