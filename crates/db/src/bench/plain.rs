//! NoPriv, the baseline of "Obladi: Oblivious Serializable Transactions in the Cloud" (OSDI 2018):
//! Tacit's directory and transactions over plain storage.
//!
//! It has no epochs. A transaction's reads take one round trip, side by side with all others, and
//! none if their values are not committed or not durable yet. A blind write reads nothing. Commits
//! share syncs, whose round trips overlap, and a result leaves once all that it saw is durable.

use std::collections::{BTreeMap, HashMap, HashSet, VecDeque};
use std::convert::Infallible;
use std::path::Path;
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender, select};
use foldhash::fast::RandomState;
use parking_lot::Mutex;
use rand::SeedableRng;
use tacit_epoch::{Clock, Index, Layout};
use tacit_kv::records::{Extent, Key, Records, Values, Write};
use tacit_log::{Keys, MasterKey, StoreId};

use super::Delay;
use super::journal::Journal;
use crate::executor::{Message, SessionId, Submission, TxnRunner, Verdict, cancelled};
use crate::runtime::Backend;
use crate::{Db, Error, Home, Info, Map, Result, Role, Settings, Stats};

const TICK: Duration = Duration::from_millis(100);

/// Makes a plain database in a folder that has none.
pub fn open_plain(folder: &Path, settings: &Settings, delay: Delay) -> Result<Db> {
    let (layout, id) = (Layout { grows: false, ..Layout::new(settings)? }, StoreId([0; 16]));
    let keys = Keys::new(id, &MasterKey::generate(&mut rand_chacha::ChaCha20Rng::seed_from_u64(0)));
    let (outbox, inbox) = crossbeam_channel::unbounded();
    let stats = Arc::<Mutex<Stats>>::default();
    let pager = tacit_pager::Pager::new(&tacit_pager::Spill::never(), 0);
    let records = Records::new(&layout, &keys, &pager).without_checkpoints();
    let engine = Plain {
        runner: TxnRunner::new(records, tacit_epoch::Cover::None),
        journal: Journal::create(folder).map_err(halted)?,
        delay,
        reading: VecDeque::new(),
        syncs: VecDeque::new(),
        durable: 0,
        recent: HashMap::default(),
        horizons: Map::default(),
        recent_in_order: None,
        replies: BTreeMap::new(),
    };
    let published = Arc::clone(&stats);
    let thread = std::thread::Builder::new().name("plain-engine".into());
    let thread = thread.spawn(move || engine.serve(&inbox, &published)).map_err(halted)?;
    let handle = Handle { outbox, stats, thread: Mutex::new(Some(thread)) };
    Ok(Db::new(Box::new(handle), Info::new(&Home::at(folder), id, &layout, false), None))
}

fn halted(error: std::io::Error) -> Error {
    Error::Halted(format!("the plain store failed: {error}"))
}

#[expect(clippy::disallowed_methods, reason = "round trips are finer than the engine's clock")]
fn instant() -> Instant {
    Instant::now()
}

struct Handle {
    outbox: Sender<Message>,
    stats: Arc<Mutex<Stats>>,
    thread: Mutex<Option<JoinHandle<Result<()>>>>,
}

impl Backend for Handle {
    fn send(&self, message: Message) {
        self.outbox.send(message).ok();
    }

    fn stats(&self) -> Stats {
        *self.stats.lock()
    }

    fn ended(&self) -> Option<Result<()>> {
        self.thread.lock().is_none().then_some(Ok(()))
    }

    fn wait(&self) -> Result<()> {
        let ended = self.thread.lock().take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The keys whose round trip a submission has waited for.
type Fetched = HashSet<Key, RandomState>;

struct Plain {
    runner: TxnRunner,
    journal: Journal,
    delay: Delay,
    /// The reads and the syncs that are on their way, each with the time when it is back.
    reading: VecDeque<(Instant, Submission, Fetched)>,
    syncs: VecDeque<(Instant, u64)>,
    /// The offset up to which the journal is known to be durable.
    durable: u64,
    /// Where the last write of a key ends, for those that may not be durable.
    recent: HashMap<Key, u64, RandomState>,
    /// The same in order, from the first range on.
    recent_in_order: Option<BTreeMap<Key, u64>>,
    /// The sessions that have seen something that may not be durable, and where the last ends.
    horizons: Map<SessionId, u64>,
    /// The submissions whose results wait for an offset.
    replies: BTreeMap<u64, Vec<Submission>>,
}

/// The values that need no further round trip.
struct LocalValues<'a> {
    journal: &'a Journal,
    recent: &'a HashMap<Key, u64, RandomState>,
    /// `None` for all.
    fetched: Option<&'a Fetched>,
}

impl Values for LocalValues<'_> {
    fn read(&self, _: &Records, key: &Key, extent: Extent) -> Option<Bytes> {
        let is_here = |fetched: &Fetched| fetched.contains(key) || self.recent.contains_key(key);
        self.fetched.is_none_or(is_here).then(|| self.journal.read(extent))?
    }
}

impl Plain {
    fn serve(mut self, inbox: &Receiver<Message>, stats: &Mutex<Stats>) -> Result<()> {
        let mut tick = instant();
        loop {
            let next =
                [self.reading.front().map(|read| read.0), self.syncs.front().map(|sync| sync.0)];
            let pause = next.into_iter().flatten().fold(tick, Instant::min) - instant();
            let (mut message, mut synced) = (None, None);
            select! {
                recv(inbox) -> first => message = Some(first.unwrap_or(Message::Stop)),
                recv(self.journal.synced) -> first => synced = first.ok(),
                default(pause) => {}
            }
            self.runner.clock = Clock::now();
            for end in synced.into_iter().chain(self.journal.synced.try_iter()) {
                self.syncs.push_back((instant() + self.delay.get(), end.map_err(halted)?));
            }
            for message in message.into_iter().chain(inbox.try_iter().take(inbox.len())) {
                match message {
                    Message::Submit(submission) => self.runner.admit(submission),
                    Message::Cancel(session) => self.cancel(session),
                    Message::IdleLimit(limit) => self.runner.idle_limit_ms = limit,
                    Message::Stop => return Ok(()),
                    _ => {}
                }
                self.run_waiting();
            }
            let now = instant();
            while let Some((_, submission, fetched)) =
                self.reading.pop_front_if(|read| read.0 <= now)
            {
                self.run(submission, fetched);
                self.run_waiting();
            }
            if now >= tick {
                tick = now + TICK;
                self.runner.tick(self.reading.iter().map(|(_, submission, _)| submission.session));
                self.run_waiting();
            }
            self.journal.flush().map_err(halted)?;
            *stats.lock() = Stats::default().with_runner(&self.runner);
            while let Some((_, end)) = self.syncs.pop_front_if(|sync| sync.0 <= now) {
                self.confirm(end);
            }
        }
    }

    fn cancel(&mut self, session: SessionId) {
        self.runner.transactions.roll_back(session);
        self.runner.refuse_waiting(&cancelled(), |submission| submission.session == session);
    }

    fn confirm(&mut self, end: u64) {
        self.durable = end;
        self.recent.retain(|_, at| *at > end);
        self.horizons.retain(|_, at| *at > end);
        self.recent_in_order.iter_mut().for_each(|recent| recent.retain(|_, at| *at > end));
        let due = self.replies.extract_if(..=end, |_, _| true);
        due.flat_map(|(_, submissions)| submissions).for_each(Submission::settle);
    }

    /// Runs all that can run, and answers all that can be answered.
    fn run_waiting(&mut self) {
        self.runner.wake();
        while !self.runner.waiting.is_empty() {
            for submission in std::mem::take(&mut self.runner.waiting) {
                self.run(submission, Fetched::default());
            }
            self.runner.wake();
        }
        for submission in self.runner.finished.drain(..) {
            let seen = self.horizons.get(&submission.session);
            match if submission.awaits_log { Some(self.journal.end()) } else { seen.copied() } {
                Some(end) if end > self.durable => {
                    self.replies.entry(end).or_default().push(submission)
                }
                _ => submission.settle(),
            }
        }
    }

    /// Runs a submission's next transaction.
    fn run(&mut self, mut submission: Submission, mut fetched: Fetched) {
        let delay = self.delay.get();
        // A commit reads only the values that it replaces, for older transactions, and never waits.
        let is_free = delay.is_zero() || submission.role(0) == Role::Commit;
        let (journal, recent) = (&self.journal, &self.recent);
        let values = LocalValues { journal, recent, fetched: (!is_free).then_some(&fetched) };
        let result = match self.runner.execute(&mut submission, 0, self.runner.clock.unix, &values)
        {
            Verdict::Early => return self.runner.waiting.push(submission),
            Verdict::Stalled if is_free => Err(Error::Halted("cannot read the plain store".into())),
            Verdict::Stalled => {
                let read = self.runner.effects.touches.iter().filter(|(_, touch)| touch.read);
                fetched.extend(read.map(|(key, _)| key.clone()));
                return self.reading.push_back((instant() + delay, submission, fetched));
            }
            Verdict::Ended(result) => result,
            Verdict::Install => {
                self.install();
                self.runner.installed(&submission, 0);
                Ok(())
            }
        };
        if let Some(end) = self.last_write_seen() {
            let horizon = self.horizons.entry(submission.session).or_default();
            *horizon = end.max(*horizon);
        }
        self.runner.conclude(submission, vec![result]);
    }

    /// Where the newest write ends that the last run saw or made, if that may not be durable.
    fn last_write_seen(&mut self) -> Option<u64> {
        let Self { runner: TxnRunner { effects, .. }, recent, recent_in_order, .. } = self;
        let sort = || recent.iter().map(|(key, &end)| (key.clone(), end)).collect();
        let in_spans = effects.spans.iter().filter_map(|span| {
            let inside = recent_in_order.get_or_insert_with(sort).range::<[u8], _>(span.bounds());
            inside.map(|(_, &end)| end).max()
        });
        effects.touches.keys().filter_map(|key| recent.get(key).copied()).chain(in_spans).max()
    }

    fn install(&mut self) {
        let TxnRunner { records, effects, .. } = &mut self.runner;
        for (key, _, write) in effects.writes() {
            if !matches!(write, Write::Value { .. }) {
                self.journal.append(key, &[]);
            }
            let Ok(entry) =
                write.entry(|value| Ok::<_, Infallible>(self.journal.append(key, value)));
            records.put_unlogged(key, entry);
            self.recent.insert(key.clone(), self.journal.end());
            if let Some(recent) = &mut self.recent_in_order {
                recent.insert(key.clone(), self.journal.end());
            }
        }
    }
}
