//! A store in memory, and a server on demand that runs one job at a time and takes no time over it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use bytes::Bytes;
use parking_lot::Mutex;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_admin::Snapshot;
use tacit_copy::{Folder, LocalCopy};
use tacit_epoch::{Clock, Identity, Input, Job, Layout, Next, Policy, Reconfig, Recorder};
use tacit_kv::records::Records;
use tacit_log::{Appender, Keys, MasterKey, Pin, ReconfigRequest, Salt, StoreId, Striped};
use tacit_pager::Spill;
use tacit_store::{Location, MemoryStore, Observed, Observer, Ranges, Request, Store};

use super::workload::{Answer, Script};
use crate::engine::Engine;
use crate::executor::{Message, Mode, SessionId, Submission};
use crate::{Home, Pipeline, Prefetch, Result, Role, Settings, Stats, TIME_LIMIT, Txn};

const INDEX_BYTES: usize = 12 << 10;

pub type Follower<'a> = tacit_epoch::Follower<'a, Records>;

pub fn rng(seed: u64) -> ChaCha20Rng {
    ChaCha20Rng::seed_from_u64(seed)
}

/// Takes a log over as a standby does, or with none as a new server does.
pub fn take_over(
    follower: Option<Follower<'_>>,
    (disk, log, recorder): (&Disk, Appender, Recorder),
    copy: Option<Arc<LocalCopy>>,
    policy: Option<Box<dyn Policy>>,
    seed: u64,
    clock: Clock,
) -> Result<Engine> {
    let identity = disk.identity();
    copy.iter().for_each(|copy| copy.attach().unwrap());
    let (driver, records) = match super::faulty::recovered(&*log.store, &identity).or(follower) {
        Some(follower) => follower.take_over(&log, &identity.pins, rng(seed), recorder)?,
        None => tacit_epoch::take_over(&log, &identity, rng(seed), recorder, |_| Ok(()))?,
    };
    let policy = policy.map(super::faulty::leaky);
    copy.iter().for_each(|copy| copy.reshape(&driver.storage().layout));
    Engine::new((driver, records), (log, copy), policy, disk.prefetch, TIME_LIMIT, || clock)
}

/// What survives a crash: the store and the pin.
#[derive(Clone)]
pub struct Disk {
    pub store: Arc<MemoryStore>,
    /// The stores that may be added to it.
    pub others: [Arc<MemoryStore>; 2],
    pub pin: Arc<Mutex<Pin>>,
    pub layout: Layout,
    /// The super blocks of whoever opens it, and the memory that they take shares of.
    pub prefetch: (Prefetch, u64),
    /// Where their index goes. Its usual budget is so small that nearly every test pages it.
    pub spill: Spill,
    /// The folder and the size of the local copy of a [`Server`](super::server::Server) that opens it.
    pub cache: Option<(Arc<MemoryStore>, u64)>,
    /// What sees the requests that get past that copy.
    pub observer: Option<Arc<dyn Observer>>,
}

impl Disk {
    /// A new store of `blocks` blocks of 128 bytes.
    pub fn new(blocks: u64, directory: u64) -> Self {
        let settings = Settings {
            capacity: Some(blocks * 128),
            block_size: 128,
            directory: Some(directory),
            ..Settings::default()
        };
        let (layout, prefetch) = (Layout::new(&settings).unwrap(), (Prefetch::Off, 0));
        Self {
            store: Arc::default(),
            others: Default::default(),
            pin: Arc::default(),
            layout,
            prefetch,
            spill: Spill::never().with_budget(INDEX_BYTES),
            cache: None,
            observer: None,
        }
    }

    /// The same, opened with super blocks and a cache of this many bytes.
    pub fn with_prefetch(self, mode: Prefetch, cache: u64) -> Self {
        Self { prefetch: (mode, 16 * cache), ..self }
    }

    /// The same, with a checkpoint of `pieces` pieces and one written every `period` accesses.
    pub fn with_pieces(mut self, pieces: u8, period: u64) -> Self {
        (self.layout.pieces, self.layout.usual_piece_period) = (pieces, period);
        self
    }

    /// The same, served with a local copy of this size.
    pub fn with_copy(self, size: u64) -> Self {
        Self { cache: Some((Arc::default(), size)), ..self }
    }

    /// That copy, before this way to the store.
    pub fn local_copy(&self, store: Arc<dyn Store>) -> Option<Arc<LocalCopy>> {
        let (files, size) = self.cache.clone()?;
        let open = Box::new(move || Ok(Folder::new(files.clone())));
        Some(Arc::new(LocalCopy::new(store, open, Some(size), Clock::default())))
    }

    /// Deletes, cuts short or changes a file of that copy, or deletes them all. Returns whether it had any.
    pub fn damage_copy(&self, rng: &mut ChaCha20Rng) -> bool {
        let damage = |files: &mut BTreeMap<String, Bytes>| {
            let (name, file) = files.iter_mut().choose(rng)?;
            let (name, mut bytes) = (name.clone(), file.to_vec());
            let at = rng.random_range(0..bytes.len().max(1) as u32) as usize;
            match rng.random_range(0..7) {
                0 => files.clear(),
                1 | 2 => drop(files.remove(&name)),
                3 => file.truncate(at),
                _ => {
                    bytes[at..].iter_mut().for_each(|byte| *byte ^= 1);
                    *file = bytes.into();
                }
            }
            Some(())
        };
        self.cache.as_ref().and_then(|(files, _)| files.with_objects(damage)).is_some()
    }

    /// The same, but it doubles by itself.
    pub fn growing(mut self) -> Self {
        self.layout.grows = true;
        self
    }

    /// All its stores, with this way to the first.
    pub fn striped(&self, first: Arc<dyn Store>) -> Arc<Striped> {
        let others = self.others.clone();
        let connect = move |location: &Location| -> tacit_store::Result<Arc<dyn Store>> {
            Ok(others[location.to_string().parse::<usize>().unwrap()].clone())
        };
        let (keys, slot_bytes) = (self.identity().keys, self.layout.geometry.slot_bytes());
        Arc::new(Striped::new(first, keys, slot_bytes, Box::new(connect)))
    }

    /// The request that moves new buckets to the first store and these others.
    pub fn spread_over(&self, others: &[usize], from: u16, drains: bool) -> Reconfig {
        let stores = self.striped(self.store.clone());
        let locations: Vec<_> = others.iter().map(|it| it.to_string().parse().unwrap()).collect();
        locations
            .iter()
            .for_each(|location| stores.claim(location, Salt([0; 16]), || Ok(())).unwrap());
        let to = stores.publish(from, &locations, Salt::fresh(&mut rng(from.into()))).unwrap();
        Reconfig {
            request: Some(ReconfigRequest::Spread { from, to, drains }),
            ..Reconfig::default()
        }
    }

    pub fn copy(&self) -> Self {
        Self {
            store: Arc::new((*self.store).clone()),
            others: self.others.each_ref().map(|other| Arc::new((**other).clone())),
            pin: Arc::new(Mutex::new(*self.pin.lock())),
            cache: self.cache.as_ref().map(|(files, size)| (Arc::new((**files).clone()), *size)),
            ..self.clone()
        }
    }

    pub fn identity(&self) -> Identity {
        let keys = Keys::new(StoreId([1; 16]), &MasterKey::generate(&mut rng(0)));
        let (layout, pins) = (self.layout.clone(), vec![*self.pin.lock()]);
        Identity { keys: Arc::new(keys), layout, pins, spill: self.spill.clone() }
    }

    /// Exports the store, and calls `visit` for each record.
    pub fn export(&self, tap: Arc<Tap>, mut visit: impl FnMut()) {
        let (home, identity) = (tempfile::tempdir().unwrap(), self.identity());
        let store = Arc::new(Observed::new(self.striped(self.store.clone()), tap));
        let snapshot =
            Snapshot::take(store, &identity, &Home::at(home.path()), Default::default()).unwrap();
        let visit = |_| {
            visit();
            Result::Ok(())
        };
        snapshot.export(&|_, _, _| (), visit).unwrap();
    }

    pub fn names(&self, folder: &str) -> Vec<String> {
        self.store.list(folder).unwrap()
    }
}

/// A request as the store saw it.
#[derive(Clone, Debug, PartialEq)]
pub enum Seen {
    Get(Vec<String>),
    Ranges(Vec<Ranges>),
    Create(String, usize),
    Delete(Vec<String>),
    List(String),
    Append(u64, usize),
    Records(u64),
    Trim(Range<u64>),
}

pub type Hook = Box<dyn FnMut(&Request<'_>) -> tacit_store::Result<()> + Send>;

/// Records the requests, and lets a test act before and after each.
#[derive(Default)]
pub struct Tap {
    pub trace: Mutex<Vec<Seen>>,
    pub before: Mutex<Option<Hook>>,
    pub after: Mutex<Option<Hook>>,
}

impl Observer for Tap {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        self.trace.lock().push(match request.clone() {
            Request::Get(names) => Seen::Get(names.to_vec()),
            Request::Ranges(batch) => Seen::Ranges(batch.to_vec()),
            Request::Create(name, len) => Seen::Create(name.into(), len),
            Request::Delete(names) => Seen::Delete(names.to_vec()),
            Request::List(folder) => Seen::List(folder.into()),
            Request::Append(number, len) => Seen::Append(number, len),
            Request::Records(from) => Seen::Records(from),
            Request::Trim(numbers) => Seen::Trim(numbers),
        });
        self.before.lock().as_mut().map_or(Ok(()), |hook| hook(request))
    }

    fn after(&self, request: &Request<'_>, _: usize) -> tacit_store::Result<()> {
        self.after.lock().as_mut().map_or(Ok(()), |hook| hook(request))
    }
}

struct Scripts {
    scripts: Vec<(Role, Script)>,
    answers: Vec<Answer>,
    done: mpsc::Sender<Vec<Result<Answer>>>,
}

impl Pipeline for Scripts {
    fn transactions(&self) -> usize {
        self.scripts.len()
    }

    fn role(&self, index: usize) -> Role {
        self.scripts[index].0
    }

    fn run(&mut self, index: usize, txn: &mut Txn<'_>) -> Result<()> {
        self.answers[index] = self.scripts[index].1.run(txn)?;
        Ok(())
    }

    fn settle(self: Box<Self>, results: Vec<Result<()>>) {
        let answers =
            results.into_iter().zip(self.answers).map(|(result, answer)| result.map(|()| answer));
        self.done.send(answers.collect()).ok();
    }
}

pub type Ticket = mpsc::Receiver<Vec<Result<Answer>>>;

pub fn submission(session: u64, mode: Mode, scripts: Vec<(Role, Script)>) -> (Submission, Ticket) {
    let (done, ticket) = mpsc::channel();
    let pipeline = Scripts { answers: vec![Answer::new(); scripts.len()], scripts, done };
    (Submission::new(SessionId(session), mode, Box::new(pipeline)), ticket)
}

pub struct Sim {
    pub disk: Disk,
    pub tap: Arc<Tap>,
    pub engine: Engine,
    pub clock: Clock,
    foreground: Option<Job>,
    background: Vec<Job>,
    /// Decides which job runs next. It is apart from the engine's generator, so that two runs
    /// with different secrets can have the same delays.
    delays: ChaCha20Rng,
    /// The chance that a background job runs when a foreground one could.
    pub eagerness: f64,
}

impl Sim {
    pub fn open(disk: &Disk, seed: u64) -> Self {
        Self::open_tapped(disk, seed, Arc::default()).unwrap()
    }

    pub fn open_tapped(disk: &Disk, seed: u64, tap: Arc<Tap>) -> Result<Self> {
        Self::open_after(None, disk, seed, tap)
    }

    pub fn open_after(
        follower: Option<Follower<'_>>,
        disk: &Disk,
        seed: u64,
        tap: Arc<Tap>,
    ) -> Result<Self> {
        let store = Arc::new(Observed::new(disk.striped(disk.store.clone()), tap.clone()));
        let log = Appender { store, pinner: disk.pin.clone() };
        let clock = Clock { unix: 1000, micros: 0 };
        let parts = (disk, log, Recorder::default());
        let engine = take_over(follower, parts, None, None, seed, clock)?;
        Ok(Self {
            disk: disk.clone(),
            tap,
            engine,
            clock,
            foreground: None,
            background: Vec::new(),
            delays: rng(7),
            eagerness: 0.6,
        })
    }

    pub fn stats(&self) -> Stats {
        *self.engine.stats.lock()
    }

    pub fn submit_as(&mut self, session: u64, mode: Mode, scripts: Vec<Script>) -> Ticket {
        self.send(session, mode, scripts.into_iter().map(|script| (Role::Alone, script)).collect())
    }

    pub fn send(&mut self, session: u64, mode: Mode, scripts: Vec<(Role, Script)>) -> Ticket {
        let (submission, ticket) = submission(session, mode, scripts);
        self.tell(Message::Submit(submission));
        ticket
    }

    pub fn submit(&mut self, scripts: Vec<Script>) -> Ticket {
        self.submit_as(0, Mode::Apply, scripts)
    }

    pub fn tell(&mut self, message: Message) {
        self.engine.send(message);
        self.engine.poll_executor(&|| self.clock);
    }

    pub fn cancel(&mut self, session: u64) {
        self.tell(Message::Cancel(SessionId(session)));
    }

    pub fn reconfigure(&mut self, reconfig: Reconfig) {
        self.engine.tell_driver(Input::Reconfigure(reconfig));
    }

    fn poll(&mut self) {
        let spawn = |job| self.background.push(job);
        match self.engine.poll_driver(&|| self.clock, spawn) {
            Next::Run(job) => self.foreground = Some(job),
            // A record is held back for background work that has been slow.
            Next::Wait(Some(time)) => {
                self.clock.micros = time;
                self.poll();
            }
            Next::Wait(None) => {}
        }
    }

    /// Runs one job once, and returns whether there was one.
    pub fn step(&mut self) -> bool {
        self.poll();
        let in_background = !self.background.is_empty()
            && (self.foreground.is_none() || self.delays.random_bool(self.eagerness));
        let job = match in_background {
            true => Some(
                self.background
                    .remove(self.delays.random_range(0..self.background.len() as u32) as usize),
            ),
            false => self.foreground.take(),
        };
        let Some(job) = job else { return false };
        let result = self.engine.report(&job, self.engine.run(&job, &self.clock));
        if result.is_err_and(|error| !error.is_fatal()) {
            if in_background { self.background.push(job) } else { self.foreground = Some(job) }
        }
        self.poll();
        true
    }

    /// Whether only background jobs can run.
    pub fn is_held_back(&mut self) -> bool {
        self.poll();
        self.foreground.is_none()
    }

    /// Runs until nothing is left to do.
    pub fn drain(&mut self) {
        assert!((0..1_000_000).any(|_| !self.step()), "the engine never comes to rest");
    }

    pub fn wait(&mut self, ticket: &Ticket) -> Vec<Result<Answer>> {
        for _ in 0..1_000_000 {
            if let Ok(results) = ticket.try_recv() {
                return results;
            }
            assert!(self.step(), "a client waits, and the engine has nothing to do");
        }
        panic!("a client waits for ever");
    }

    /// Runs a pipeline to its end.
    pub fn run(&mut self, scripts: &[Script]) -> Vec<Result<Answer>> {
        let mut results = Vec::new();
        while results.len() < scripts.len() {
            let ticket = self.submit(scripts[results.len()..].to_vec());
            results.extend(self.wait(&ticket));
        }
        results
    }

    pub fn one(&mut self, script: impl Into<Script>) -> Result<Answer> {
        self.run(&[script.into()]).remove(0)
    }

    /// The accesses that a transaction costs.
    pub fn cost(&mut self, script: impl Into<Script>) -> u64 {
        let before = self.stats().accesses;
        self.one(script).unwrap();
        self.stats().accesses - before
    }

    /// Lets this many milliseconds pass, and has the executor look at its time-outs.
    pub fn pass(&mut self, milliseconds: u64) {
        self.clock.micros += 1000 * milliseconds;
        self.engine.executor.lock().check_time_limits(self.clock);
        self.engine.poll_executor(&|| self.clock);
    }

    /// Lets the clients' time limit run out.
    pub fn time_out(&mut self) {
        self.pass(TIME_LIMIT.as_millis() as u64);
    }
}
