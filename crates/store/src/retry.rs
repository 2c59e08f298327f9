//! The one place that repeats what has failed, and that knows how long to pause.
//!
//! A store from [`Location::connect`](crate::Location::connect) sends each request a few times
//! before it reports [`Error::Failed`], so nothing above it needs a [`Retrying`]. That takes about a
//! second at most if the store fails at once. A server then tells its clients the cause, and waits
//! the outage out with [`retry`].
//!
//! An attempt must send the same bytes every time, so seal them before the first.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;

use crate::{Error, Ranges, Result, Store};

/// Each pause is twice the one before, from the first up to the longest.
const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// How often one request is sent to a directory or a daemon, and to a cloud, which sheds load by
/// failing some.
const TRIES: u32 = 4;
const CLOUD_TRIES: u32 = 8;

/// Runs `attempt` until it works. `goes_on` sees each error, and says whether to try again.
pub fn retry<T, E>(
    mut attempt: impl FnMut() -> std::result::Result<T, E>,
    mut goes_on: impl FnMut(&E) -> bool,
) -> std::result::Result<T, E> {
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
pub async fn retry_async<T, E, F: Future<Output = std::result::Result<T, E>>>(
    mut attempt: impl FnMut() -> F,
    mut goes_on: impl FnMut(&E) -> bool,
) -> std::result::Result<T, E> {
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

/// Sends one request to a cloud. A batch has thousands, and only those that fail are sent again.
pub(crate) async fn cloud_request<T, F: Future<Output = Result<T>>>(
    send: impl FnMut() -> F,
) -> Result<T> {
    retry_async(send, up_to(CLOUD_TRIES)).await
}

/// A store that sends a request again, unchanged, when it fails with [`Error::Failed`].
///
/// A write whose first try landed then reports [`Error::Exists`].
pub struct Retrying(pub Arc<dyn Store>);

impl Retrying {
    fn retry<T>(&self, send: impl Fn(&dyn Store) -> Result<T>) -> Result<T> {
        retry(|| send(&*self.0), up_to(TRIES))
    }
}

impl Store for Retrying {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.retry(|store| store.get(name))
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        self.retry(|store| store.get_all(names))
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        self.retry(|store| store.read_ranges(batch))
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.retry(|store| store.create(name, bytes.clone()))
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.retry(|store| store.delete(names))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.retry(|store| store.list(folder))
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.retry(|store| store.append(number, record.clone()))
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.retry(|store| store.records(from, limit))
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.retry(|store| store.trim(numbers.clone(), keep))
    }

    fn refresh(&self) {
        self.0.refresh();
    }

    fn has_object_per_record(&self) -> bool {
        self.0.has_object_per_record()
    }
}
