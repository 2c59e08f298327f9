//! Tracking the changes to records that a watch or a large transaction depends on.
//!
//! A record has a version only while a watch or an unfinished transaction holds it, so the rest
//! cost no memory. What is cached follows from the workload alone, never from the forest.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::task::{Poll, Waker};

use bytes::Bytes;
use parking_lot::Mutex;

use super::databases::Keyspaces;
use super::key::Key;

/// About the memory that watching a key takes, besides two copies of it.
const WATCH_OVERHEAD: usize = 256;

/// A record's current version.
#[derive(Default)]
pub struct Version {
    /// Counts the changes since someone began to hold it.
    pub number: u64,
    /// The value, where it is known and someone wants it.
    pub value: Option<Bytes>,
    /// The watches that wait for a change.
    waiting: Vec<Weak<Mutex<Option<Waker>>>>,
}

/// Keeps a record's version tracked for as long as it lives.
pub type VersionRef = Arc<Mutex<Version>>;

/// Versions by key, each for as long as it is held.
#[derive(Default)]
pub struct TrackedKeys {
    versions: HashMap<Key, Weak<Mutex<Version>>>,
    prune_at: usize,
}

impl TrackedKeys {
    pub fn hold(&mut self, key: &Key) -> VersionRef {
        if self.versions.len() >= self.prune_at {
            self.prune();
        }
        self.get(key).unwrap_or_else(|| {
            let version = VersionRef::default();
            self.versions.insert(key.clone(), Arc::downgrade(&version));
            version
        })
    }

    pub fn prune(&mut self) {
        self.versions.retain(|_, version| version.strong_count() > 0);
        self.versions.shrink_to(2 * self.versions.len());
        self.prune_at = 2 * self.versions.len() + 64;
    }

    pub fn get(&self, key: &[u8]) -> Option<VersionRef> {
        self.versions.get(key)?.upgrade()
    }

    fn bump(&self, key: &[u8], value: Option<&Bytes>) {
        if let Some(tracked) = self.get(key) {
            let mut version = tracked.lock();
            // A clone would keep alive the buffer that the value arrived in.
            let value = value.map(|value| Bytes::copy_from_slice(value));
            (version.number, version.value) = (version.number + 1, value);
            let waiting = version.waiting.drain(..).filter_map(|waker| waker.upgrade());
            waiting.filter_map(|waker| waker.lock().take()).for_each(Waker::wake);
        }
    }
}

#[derive(Default)]
pub struct ChangeTracker {
    /// Counts every change to a watched key.
    watched: TrackedKeys,
    /// The values that unfinished transactions have read, kept current by every writer.
    pub values: TrackedKeys,
}

impl ChangeTracker {
    /// A key's expiry changed, or an element of its collection.
    pub fn touched(&self, key: &[u8]) {
        self.watched.bump(key, None);
    }

    /// These keyspaces belong to other databases now.
    pub fn touched_all(&self, keyspaces: Keyspaces) {
        let keys = self.watched.versions.keys().filter(|key| keyspaces.hold(key));
        keys.for_each(|key| self.touched(key));
    }

    /// A key's value changed, to `value` if that is known.
    pub fn replaced(&self, key: &[u8], value: Option<&Bytes>) {
        self.touched(key);
        self.values.bump(key, value);
    }

    /// A key's stored value, if an unfinished transaction has read it.
    pub fn value(&self, key: &[u8]) -> Option<Bytes> {
        self.values.get(key)?.lock().value.clone()
    }

    pub fn watch(&mut self, key: &Key, watch: &Watch) {
        let tracked = self.watched.hold(key);
        let Watched { seen, waker, bytes, .. } = &mut *watch.0.lock();
        seen.entry(key.clone()).or_insert_with(|| {
            *bytes += 2 * key.len() + WATCH_OVERHEAD;
            let mut version = tracked.lock();
            if version.waiting.len() == version.waiting.capacity() {
                version.waiting.retain(|waker| waker.strong_count() > 0);
            }
            version.waiting.push(Arc::downgrade(waker));
            (Arc::clone(&tracked), version.number)
        });
    }
}

#[derive(Default)]
struct Watched {
    seen: HashMap<Key, (VersionRef, u64)>,
    bytes: usize,
    is_incomplete: bool,
    waker: Arc<Mutex<Option<Waker>>>,
}

/// The versions of some keys as a client saw them. Drop it to stop watching.
#[derive(Clone, Default)]
pub struct Watch(Arc<Mutex<Watched>>);

impl Watch {
    /// Whether any watched key has changed or expired since it was added.
    pub fn is_broken(&self) -> bool {
        let watched = self.0.lock();
        watched.is_incomplete
            || watched.seen.values().any(|(tracked, seen)| tracked.lock().number != *seen)
    }

    pub(super) fn bytes(&self) -> usize {
        self.0.lock().bytes
    }

    pub(super) fn keys(&self) -> Vec<Key> {
        self.0.lock().seen.keys().cloned().collect()
    }

    /// Waits until a watched key changes. The change may not be durable yet.
    pub async fn changed(&self) {
        std::future::poll_fn(|cx| {
            *self.0.lock().waker.lock() = Some(cx.waker().clone());
            if self.is_broken() { Poll::Ready(()) } else { Poll::Pending }
        })
        .await;
    }

    /// Makes the watch count as broken, for when a key could not be added to it.
    pub fn invalidate(&self) {
        self.0.lock().is_incomplete = true;
    }
}
