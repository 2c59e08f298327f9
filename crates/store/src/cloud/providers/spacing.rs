//! Keeping to one change a second to one name, on the services that allow no more.
//!
//! A client knows only of the objects that it has written or read itself. So machines that
//! signal each other through the store must also use a new name for each signal.

use std::collections::VecDeque;

use object_store::path::Path;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::CHANGE_EVERY;

/// The names that may have changed within the last second, oldest first.
#[derive(Default)]
pub struct Spacing(Mutex<VecDeque<(Instant, Path)>>);

impl Spacing {
    /// The object was written just now, or seen whole and so perhaps just made.
    pub fn note(&self, path: &Path) {
        let (mut recent, now) = (self.0.lock(), Instant::now());
        while recent.pop_front_if(|(at, _)| *at + CHANGE_EVERY <= now).is_some() {}
        recent.push_back((now, path.clone()));
    }

    /// Waits until all of these may change.
    pub async fn wait(&self, paths: &[Path]) {
        let latest = self.0.lock().iter().rfind(|(_, path)| paths.contains(path)).map(|it| it.0);
        if let Some(at) = latest {
            tokio::time::sleep_until(at + CHANGE_EVERY).await;
        }
    }
}
