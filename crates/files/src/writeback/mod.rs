//! Calls that return before they are durable.
//!
//! A call runs on keys in memory, and its writes join a batch. Each batch is stored by one transaction,
//! after the one before. So a crash leaves the tree as it was after some call, with nothing of any later one.

mod layer;
mod overlay;

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use self::layer::Layer;
use self::overlay::Overlay;
use crate::engine::Engine;
use crate::keys::{self, Part, VOLUME};
use crate::snapshots::view::is_in_snapshot;
use crate::step::{Done, Keys, Step};
use crate::{Error, Result, Usage};

/// With [`WriteBack::Timed`], a batch takes calls for this long, unless it is full or somebody waits for it.
const DELAY: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A batch is at most this share of the buffer, so that calls go on while it is stored.
const BATCH_SHARE: usize = 4;
/// The entries that are remembered of the store: a few megabytes.
const MOST_REMEMBERED: usize = 32_768;
/// The pages whose bytes are remembered too, for a database that writes the end of its log again.
const RECENT_PAGES: usize = 256;

/// When calls are stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WriteBack {
    /// Each call on names or attributes before it returns, and writes at a sync or a close.
    Off,
    /// In order, at a sync or within about a second.
    Timed,
    /// In order, at a sync or once a quarter of the buffer is full. A page that would not change is left
    /// out, so zeros set no room aside, and a file's times may lag by a second. That suits a program that syncs all that it needs.
    ForDatabase,
}

type Code<T> = Arc<dyn Fn(usize, &mut Step<'_>) -> Result<T> + Send + Sync>;

struct Batch {
    number: u64,
    /// Shared with its transaction.
    layer: Arc<Layer>,
    weight: usize,
    is_sealed: bool,
}

#[derive(Default)]
struct State {
    /// Oldest first. One that is stored stays while a read may have seen the store before it.
    batches: VecDeque<Batch>,
    last_number: u64,
    /// The last batch that somebody waits for, and the last that is stored.
    awaited: u64,
    stored: u64,
    /// How many reads are under way that began after each batch was stored.
    reads: BTreeMap<u64, usize>,
    /// The store's keys, but for what the batches change.
    base: Layer,
    /// The pages that have their bytes there, oldest first, and how many may.
    recent: VecDeque<Vec<u8>>,
    most_recent: usize,
}

/// How storing goes.
#[derive(Default)]
struct Progress {
    stored: u64,
    /// Why the last try failed, if it did.
    failure: Option<Error>,
}

pub struct Buffer {
    engine: Arc<Engine>,
    page_size: u64,
    /// The pages' worth of keys that may wait.
    most_weight: usize,
    state: Mutex<State>,
    progress: watch::Sender<Progress>,
    /// Told when a batch starts, fills or is awaited.
    wake: Arc<Notify>,
}

/// Keeps the batches that are stored from now on in memory.
struct Reading<'a>(&'a Buffer, u64);

impl Drop for Reading<'_> {
    fn drop(&mut self) {
        let mut state = self.0.state.lock();
        state.reads.entry(self.1).and_modify(|count| *count -= 1);
        state.reads.retain(|_, count| *count > 0);
        state.retire();
    }
}

/// Snapshots, and the keys that keep track of them, change behind the buffer's back.
fn is_remembered(ino: u64) -> bool {
    ino != VOLUME && !is_in_snapshot(ino)
}

impl State {
    fn weight(&self) -> usize {
        self.batches.iter().filter(|it| it.number > self.stored).map(|it| it.weight).sum()
    }

    fn layers(&self) -> (Vec<&Layer>, &Layer) {
        (self.batches.iter().rev().map(|batch| &*batch.layer).collect(), &self.base)
    }

    /// Of values, only inodes and the latest pages are kept. The kernel has the other pages.
    fn remember(&mut self, layer: Layer) {
        if self.base.size() > MOST_REMEMBERED {
            self.base = Layer::default();
        }
        let values = layer.keys_with_values().filter(|key| !keys::is(key, Part::Inode));
        self.recent.extend(values.cloned());
        self.base.merge(layer, is_remembered);
        let old = self.recent.len().saturating_sub(self.most_recent);
        self.recent.drain(..old).for_each(|key| self.base.drop_value(&key));
    }

    fn retire(&mut self) {
        let last = self.reads.keys().next().copied().unwrap_or(self.stored);
        while let Some(batch) = self.batches.pop_front_if(|batch| batch.number <= last) {
            self.remember(Arc::unwrap_or_clone(batch.layer));
        }
    }
}

/// What came of a run in memory.
enum Attempt<T> {
    Ran(Result<Done<T>>),
    /// It needs keys from the store.
    Missed,
    BufferIsFull,
    /// The store might have no room for it, after those that wait.
    StoreIsFull,
}

impl Buffer {
    /// It needs a runtime.
    pub fn start(
        engine: Arc<Engine>,
        page_size: u64,
        most_weight: usize,
        when: WriteBack,
    ) -> Arc<Self> {
        let (delay, most_recent) = match when {
            WriteBack::ForDatabase => (Duration::MAX, RECENT_PAGES),
            _ => (DELAY, 0),
        };
        let state = Mutex::new(State { most_recent, ..State::default() });
        let (progress, wake) = Default::default();
        let writeback = Arc::new(Self { engine, page_size, most_weight, state, progress, wake });
        let wake = Arc::clone(&writeback.wake);
        tokio::spawn(Self::store_batches(Arc::downgrade(&writeback), wake, delay));
        writeback
    }

    /// The pages' worth of keys that are not stored yet.
    pub fn weight(&self) -> usize {
        self.state.lock().weight()
    }

    /// For when the store's keys are about to change in another way.
    pub fn forget_what_is_stored(&self) {
        self.state.lock().base = Layer::default();
    }

    /// Runs calls in order, until one fails or the store is nearly full. What they need of the store is fetched side by side.
    pub async fn run_each<T: Send + 'static>(
        self: &Arc<Self>,
        count: usize,
        code: Code<T>,
    ) -> Vec<Result<Done<T>>> {
        let (mut results, mut reading) = (Vec::with_capacity(count), None);
        let mut fetched = vec![Layer::default(); count];
        while results.len() < count && results.last().is_none_or(Result::is_ok) {
            let next = results.len();
            let waited = match self.attempt(|step| code(next, step), &mut fetched[next]) {
                Attempt::Ran(result) => {
                    results.push(result);
                    continue;
                }
                Attempt::StoreIsFull => break,
                Attempt::BufferIsFull => self.wait_for_room().await,
                Attempt::Missed => {
                    reading.get_or_insert_with(|| self.start_reading());
                    let left = fetched.iter_mut().enumerate().skip(next);
                    let each = left.map(|(number, into)| self.fetch((&code, number), into));
                    join_all(each).await.into_iter().next().unwrap_or(Ok(()))
                }
            };
            results.extend(waited.err().map(Err));
        }
        if reading.is_some() {
            let mut state = self.state.lock();
            fetched.into_iter().for_each(|layer| state.remember(layer));
        }
        results
    }

    fn start_reading(&self) -> Reading<'_> {
        let state = &mut *self.state.lock();
        *state.reads.entry(state.stored).or_default() += 1;
        Reading(self, state.stored)
    }

    fn attempt<T>(
        &self,
        code: impl FnOnce(&mut Step<'_>) -> Result<T>,
        fetched: &mut Layer,
    ) -> Attempt<T> {
        let usage = Usage::of(&self.engine.db, self.page_size, 0);
        let state = &mut *self.state.lock();
        let page_size = self.page_size as usize;
        let mut overlay = Overlay::new(state.layers(), std::mem::take(fetched), None, page_size);
        let (result, has_missed) = (Step::run(&mut overlay, code), overlay.is_pending());
        let Overlay { written, weight, fetched: kept, .. } = overlay;
        *fetched = kept;
        if has_missed {
            return Attempt::Missed;
        } else if result.is_err() || written.is_empty() {
            return Attempt::Ran(result);
        } else if state.weight() >= self.most_weight {
            return Attempt::BufferIsFull;
        }
        // Under a snapshot each key takes twice the room in the key directory.
        if usage.is_nearly_full(2 * (state.weight() + weight) as u64 * self.page_size) {
            return Attempt::StoreIsFull;
        }
        let open = state.batches.pop_back_if(|batch| !batch.is_sealed);
        let is_new = open.is_none();
        state.last_number += u64::from(is_new);
        let (number, layer) = (state.last_number, Arc::default());
        let mut batch = open.unwrap_or(Batch { number, layer, weight: 0, is_sealed: false });
        // Most calls change an inode that the batch has already.
        batch.weight += weight - batch.layer.overlap(&written).min(weight);
        Arc::make_mut(&mut batch.layer).merge(written, |_| true);
        batch.is_sealed = batch.weight >= self.most_weight / BATCH_SHARE;
        if is_new || batch.is_sealed {
            self.wake.notify_one();
        }
        state.batches.push_back(batch);
        Attempt::Ran(result)
    }

    /// Runs a call on the store only to see what it reads there.
    async fn fetch<T: 'static>(
        self: &Arc<Self>,
        (code, number): (&Code<T>, usize),
        into: &mut Layer,
    ) -> Result<()> {
        let (writeback, code, before) = (Arc::clone(self), Arc::clone(code), into.clone());
        let fetched = self.engine.run(move |stored| {
            let (state, page_size) = (writeback.state.lock(), writeback.page_size as usize);
            let mut overlay = Overlay::new(state.layers(), before.clone(), Some(stored), page_size);
            let result = Step::run(&mut overlay, |step| code(number, step));
            // Any other failure will be met again in memory.
            match result {
                Err(error @ (Error::Store(_) | Error::Refused(crate::Errno::STALE))) => Err(error),
                _ => Ok(overlay.fetched),
            }
        });
        fetched.await.map(|fetched| *into = fetched)
    }

    async fn wait_for_room(&self) -> Result<()> {
        let next = self.state.lock().stored + 1;
        self.wait_for(next, true).await
    }

    /// Waits until all the calls so far are durable. If that is `urgent`, their batch leaves at once.
    pub async fn settle(&self, urgent: bool) -> Result<()> {
        let last = self.state.lock().last_number;
        self.wait_for(last, urgent).await
    }

    /// It fails if the next try to store a batch does.
    async fn wait_for(&self, number: u64, urgent: bool) -> Result<()> {
        let mut progress = self.progress.subscribe();
        if progress.borrow_and_update().stored >= number {
            return Ok(());
        } else if urgent {
            let mut state = self.state.lock();
            state.awaited = state.awaited.max(number);
            self.wake.notify_one();
        }
        loop {
            progress.changed().await.ok();
            match &*progress.borrow_and_update() {
                Progress { stored, .. } if *stored >= number => return Ok(()),
                Progress { failure: Some(error), .. } => return Err(error.clone()),
                _ => {}
            }
        }
    }

    /// Whether there is a batch to store, and whether it must not wait.
    fn next_batch(&self) -> Option<bool> {
        let state = self.state.lock();
        let next = state.batches.iter().find(|batch| batch.number > state.stored)?;
        Some(next.is_sealed || next.number <= state.awaited)
    }

    async fn store_batches(writeback: Weak<Self>, wake: Arc<Notify>, delay: Duration) {
        let until = async |passes: fn(Option<bool>) -> bool| {
            while !passes(writeback.upgrade()?.next_batch()) {
                wake.notified().await;
            }
            Some(())
        };
        while until(|next| next.is_some()).await.is_some() {
            timeout(delay, until(|next| next == Some(true))).await.ok();
            let Some(writeback) = writeback.upgrade() else { return };
            if writeback.store_next().await.is_err() {
                drop(writeback);
                tokio::time::sleep(RETRY_AFTER).await;
            }
        }
    }

    /// A batch reads nothing, so one whose outcome is unknown can be stored again.
    async fn store_next(&self) -> Result<()> {
        let (number, layer) = {
            let State { batches, stored, .. } = &mut *self.state.lock();
            let Some(batch) = batches.iter_mut().find(|it| it.number > *stored) else {
                return Ok(());
            };
            batch.is_sealed = true;
            (batch.number, Arc::clone(&batch.layer))
        };
        let result = self.engine.run(move |stored| layer.store(stored)).await;
        let mut state = self.state.lock();
        if result.is_ok() {
            state.stored = number;
            state.retire();
        }
        let failure = result.clone().err();
        let before = self.progress.send_replace(Progress { stored: state.stored, failure });
        if result == Err(tacit_db::Error::Full.into()) && before.failure.is_none() {
            tracing::error!(
                "buffered calls wait for room in the store. Run `tacit grow`, or delete a snapshot or keys"
            );
        }
        result
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.wake.notify_one();
    }
}
