//! Noticing a bucket that keeps what is deleted, with no right but to read, write and delete.
//!
//! A version in the answer to a write proves nothing, since GCS numbers every object. So now and then
//! an object's version is noted before its deletion, and asked for afterwards.

use std::time::Duration;

use object_store::path::Path;
use object_store::{GetOptions, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::Retention;
use crate::cloud::errors::{is_refusal, status};

const CHECK_EVERY: Duration = Duration::from_secs(600);
/// A server repeats a denied delete all the time. One that nothing repeats is forgotten after this.
const DENIAL_LASTS: Duration = Duration::from_secs(60);

/// What a bucket's answers have shown. It warns of each change for the worse.
#[derive(Default)]
pub struct RetentionWatch {
    bucket: String,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    writes_have_versions: bool,
    has_deleted: bool,
    checked_at: Option<Instant>,
    keeps_versions: bool,
    /// The last delete that was denied.
    denied: Option<(Instant, Path)>,
}

/// An object that is about to be deleted, and its version.
pub(super) struct Sample(Path, String);

/// S3 calls the version `null` where versioning is off or suspended.
fn real(version: Option<&str>) -> Option<&str> {
    version.filter(|version| !["", "null"].contains(version))
}

impl RetentionWatch {
    pub(super) fn new(bucket: String) -> Self {
        Self { bucket, state: Mutex::default() }
    }

    pub fn retention(&self) -> Retention {
        let state = self.state.lock();
        let denies_deletes = state.denied.as_ref().is_some_and(|it| it.0.elapsed() < DENIAL_LASTS);
        Retention { keeps_versions: state.keeps_versions, denies_deletes }
    }

    pub(super) fn note_write(&self, version: Option<&str>) {
        let mut state = self.state.lock();
        state.writes_have_versions = real(version).is_some();
        if !state.writes_have_versions {
            (state.keeps_versions, state.checked_at) = (false, None);
        }
    }

    /// Picks one of these objects, if a check is due.
    ///
    /// Opening a store makes the first delete. Later ones of a single object are left alone, since
    /// another machine may be waiting for them.
    pub(super) async fn sample(&self, objects: &dyn ObjectStore, paths: &[Path]) -> Option<Sample> {
        let is_due = {
            let mut state = self.state.lock();
            let is_first = !std::mem::replace(&mut state.has_deleted, true);
            state.writes_have_versions
                && (is_first || paths.len() > 1)
                && state.checked_at.is_none_or(|at| at.elapsed() >= CHECK_EVERY)
        };
        let path = paths.last().filter(|_| is_due)?;
        let version = objects.head(path).await.ok()?.version;
        Some(Sample(path.clone(), real(version.as_deref())?.to_owned()))
    }

    /// Asks for the version of an object that has been deleted.
    pub(super) async fn check(&self, objects: &dyn ObjectStore, Sample(path, version): Sample) {
        let options = GetOptions::new().with_version(Some(version)).with_head(true);
        let is_kept = match objects.get_opts(&path, options).await {
            Ok(_) => true,
            // Old versions take a right of their own, on the services that have them.
            Err(error) if is_refusal(&error) => true,
            Err(error) if matches!(status(&error), Some(400 | 404 | 405 | 501)) => false,
            Err(_) => return,
        };
        let mut state = self.state.lock();
        state.checked_at = Some(Instant::now());
        if !std::mem::replace(&mut state.keeps_versions, is_kept) && is_kept {
            tracing::warn!(
                "{} keeps old versions, so all that Tacit deletes stays there and is billed. The \
                 data is safe. Turn versioning off, or add a rule that expires old versions",
                self.bucket
            );
        }
    }

    pub(super) fn note_denied(&self, path: &Path) {
        if !self.retention().denies_deletes {
            tracing::warn!(
                "{} denies deletes, so it grows with every access. The data is safe. Allow \
                 deletes under the store's prefix, and lift any retention lock",
                self.bucket
            );
        }
        self.state.lock().denied = Some((Instant::now(), path.clone()));
    }

    /// A policy may spare some folders, so only a delete in the same one ends a denial.
    pub(super) fn note_deleted(&self, path: &Path) {
        self.state.lock().denied.take_if(|(_, denied)| denied.parent() == path.parent());
    }
}
