//! Whole runs from one seed: concurrent transactions at any pace, against crashes, a bad network,
//! paused writers, standbys and a malicious store, while the store grows, its stores come and go,
//! workers die, and its local copy is damaged.
//!
//! After each round some serial order must explain all that the clients saw and all that the store
//! then holds. So nothing acknowledged is lost, and no value is wrong. At the end the trace must pass
//! the audit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use parking_lot::Mutex;
use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_chacha::ChaCha20Rng;
use tacit_audit::{Audit, Counts, Cue, Event, Line};
use tacit_log::ReconfigRequest;

use super::client::{Client, Fate, explain};
use super::hostile::{Hostile, Straggler};
use super::oracle::Model;
use super::server::{Server, Trace, policy};
use super::sim::Follower;
use super::sim::{Disk, rng};
use super::workers::LocalWorker;
use super::workload::{Answer, Op};
use crate::{Batches, Pace, Prefetch, Role};
use tacit_epoch::Reconfig;

const ROUNDS: usize = 6;
const CLIENTS: usize = 5;
/// Seeds that once failed.
const REGRESSIONS: [u64; 11] = [102, 138, 159, 210, 3982, 5102, 14633, 29414, 73839, 74278, 95541];

/// How often each kind of trouble came about.
#[derive(Debug, Default, PartialEq)]
pub struct Tally {
    committed: u64,
    unknown: u64,
    crashes: u64,
    takeovers: u64,
    /// The servers that were standbys first.
    promotions: u64,
    stragglers: u64,
    forgeries: u64,
    rollbacks: u64,
    /// The batches of padding that a late executor caused, and those on a lower rung.
    missed: u64,
    slower: u64,
    doublings: u64,
    spreads: u64,
    workers: u64,
    /// The rounds that ended with a whole copy, and the times that a copy was damaged.
    whole_copies: u64,
    damaged_copies: u64,
}

struct World<'a> {
    rng: ChaCha20Rng,
    disk: Disk,
    /// An earlier state of the store, to roll back to.
    past: Disk,
    /// The chances of a failure and of a forgery at each request.
    unreliable: f64,
    malicious: f64,
    /// Every server that has started, until it dies. The last is the writer.
    servers: Vec<Option<Server>>,
    /// For how many more steps the others are paused.
    paused: u32,
    /// Whether it is given reconfiguration requests and workers.
    scales: bool,
    /// In some runs, the store as a standby reaches it, and the standby that is to serve next.
    followed: Option<&'a dyn tacit_store::Store>,
    standby: Option<Follower<'a>>,
    traces: Vec<Trace>,
    stragglers: Vec<Straggler>,
    tally: &'a mut Tally,
}

fn random_pace(rng: &mut ChaCha20Rng) -> Pace {
    let batches = Batches {
        interval: Some(Duration::from_millis(10)),
        read_batches: Some(rng.random_range(1..4)),
        read_batch: Some(rng.random_range(2..13)),
        write_batch: Some(rng.random_range(0..5)),
        rate: None,
    };
    match rng.random_range(0..8) {
        0 | 1 => Pace::OnDemand,
        2 | 3 => Pace::Fixed(batches),
        4..7 => Pace::Burst,
        _ => {
            let interval = Some(Duration::from_millis(1));
            Pace::Stepped(Batches { interval, ..batches }, Duration::from_millis(400))
        }
    }
}

impl World<'_> {
    /// Starts a server, through whatever goes wrong meanwhile.
    fn start(&mut self) {
        for attempt in 0.. {
            let (seed, pace) = (self.rng.random::<u64>(), random_pace(&mut self.rng));
            let link = Hostile::new(self.disk.store.clone(), self.disk.pin.clone(), rng(!seed));
            let mut mischief = link.mischief.lock();
            if attempt < 3 && self.rng.random() {
                (mischief.unreliable, mischief.malicious) = (self.unreliable, self.malicious);
                (mischief.forges_listings, mischief.life) = (true, self.rng.random_range(1..60));
            }
            drop(mischief);
            self.traces.push(Trace::default());
            let trace = Arc::clone(self.traces.last().unwrap());
            let (standby, link_too) = (self.standby.take(), Arc::clone(&link));
            let was_standby = standby.is_some();
            let opened = Server::open_after(
                standby,
                &self.disk,
                policy(&pace, &self.disk),
                seed,
                link_too,
                trace,
            );
            let mischief = &mut *link.mischief.lock();
            self.stragglers.append(&mut mischief.stragglers);
            let mut server = match opened {
                Ok(server) => server,
                Err(_) if attempt < 3 => continue,
                Err(error) => panic!("an honest store does not open: {error}"),
            };
            (mischief.unreliable, mischief.malicious) = (self.unreliable, self.malicious);
            mischief.life = self.rng.random_range(1..700);
            server.store_delay = 1..*[2, 3000, 3000, 20_000].choose(&mut self.rng).unwrap();
            if seed.is_multiple_of(4) {
                (server.slow_link.up, server.slow_link.requests) = (Some(2_000_000), Some(5000));
                server.slow_link.tail = Some(200);
            }
            let (mut delays, slow) = (rng(seed), *[0.0, 0.05, 0.3].choose(&mut self.rng).unwrap());
            server.executor_delay = Box::new(move || {
                delays.random_range(0..50_000) * u64::from(delays.random_bool(slow))
            });
            self.tally.promotions += u64::from(was_standby);
            let follow = |store| Follower::new(store, &self.disk.identity(), || Ok(())).unwrap();
            self.standby = self.followed.map(follow);
            return self.servers.push(Some(server));
        }
    }

    /// Runs one server for a step, unless it is paused, and replaces the writer if it dies.
    fn step(&mut self, number: usize) {
        let is_writer = number + 1 == self.servers.len();
        self.paused = self.paused.saturating_sub(1);
        let Some(server) = self.servers[number].as_mut().filter(|_| is_writer || self.paused == 0)
        else {
            return;
        };
        server.step();
        self.standby.iter_mut().for_each(|standby| standby.check(&[]).map(drop).unwrap());
        self.tally.missed += std::mem::take(&mut server.missed);
        assert_eq!(server.fooled, 0, "a forgery was believed");
        let mut mischief = server.link.mischief.lock();
        self.stragglers.append(&mut mischief.stragglers);
        self.tally.forgeries += std::mem::take(&mut mischief.forgeries);
        drop(mischief);
        if !self.stragglers.is_empty() && self.rng.random_bool(0.02) {
            let index = self.rng.random_range(0..self.stragglers.len() as u32) as usize;
            self.stragglers.swap_remove(index)(&self.disk.store).ok();
            self.tally.stragglers += 1;
        }
        if server.link.is_dead() || server.has_ended() {
            self.servers[number] = None;
            if is_writer {
                self.tally.crashes += 1;
                self.try_rollback();
                self.start();
            }
        }
    }

    /// Offers a new server an earlier state of the store.
    fn try_rollback(&mut self) {
        let past = std::mem::replace(&mut self.past, self.disk.copy());
        let pin = *self.disk.pin.lock();
        if pin.record.number > past.pin.lock().record.number + 1 {
            *past.pin.lock() = pin;
            let link = Hostile::new(past.store.clone(), past.pin.clone(), rng(0));
            let is_behind =
                tacit_store::Store::records(&*past.store, pin.record.number, 1).unwrap().is_empty();
            let opened = Server::open_with(&past, &Pace::OnDemand, 0, link, Trace::default());
            assert!(!is_behind || opened.is_err(), "a rollback was accepted");
            self.tally.rollbacks += u64::from(is_behind);
        }
    }

    /// Pauses the writer, and has another machine with a copy of its pin take over.
    fn take_over(&mut self) {
        let pin = *self.disk.pin.lock();
        self.disk.pin = Arc::new(Mutex::new(pin));
        self.paused = self.rng.random_range(0..600);
        self.tally.takeovers += 1;
        self.disk.cache = self.disk.copy().cache;
        self.start();
        // The new one acknowledges nothing meanwhile.
        let replaced = self.servers.iter_mut().rev().skip(1).flatten();
        replaced.filter(|server| server.has_lease()).for_each(Server::outlive_lease);
    }

    /// Gives a server a reconfiguration request or a worker.
    fn scale(&mut self, number: usize) {
        let server = self.servers[number].as_mut().unwrap();
        match self.rng.random_range(0..4) {
            0 => {
                let order =
                    Some(ReconfigRequest::Grow { blocks: 2048 << self.rng.random_range(1..3) });
                server.reconfigure(Reconfig { request: order, ..Reconfig::default() });
            }
            1 => {
                let others = *[&[][..], &[0], &[1], &[1, 0]].choose(&mut self.rng).unwrap();
                server.reconfigure(self.disk.spread_over(
                    others,
                    server.stats().spread,
                    self.rng.random(),
                ));
            }
            _ if self.disk.cache.is_some() => {}
            _ => {
                server
                    .add_workers(LocalWorker::new(&self.disk, 0.1, self.rng.random()), &self.disk);
                self.tally.workers += 1;
            }
        }
    }

    /// Runs each client to its end, on a server that was alive when it began.
    fn serve(&mut self, clients: &mut [Client], round: usize) {
        let mut homes = [0; CLIENTS];
        for time in 0.. {
            assert!(time < 1_000_000, "the clients wait for ever");
            for (client, &home) in clients.iter_mut().zip(&homes) {
                client.take_results(time, true);
                if client.fate == Fate::Running
                    && client.has_begun()
                    && self.servers[home].is_none()
                {
                    client.cut_off();
                }
            }
            if clients.iter().all(|client| client.fate != Fate::Running) {
                return;
            }
            let alive: Vec<_> =
                (0..self.servers.len()).filter(|&at| self.servers[at].is_some()).collect();
            let (index, number) = (
                self.rng.random_range(0..CLIENTS as u32) as usize,
                *alive.choose(&mut self.rng).unwrap(),
            );
            let (client, session) = (&mut clients[index], (round * CLIENTS + index) as u64);
            if !client.has_begun() {
                homes[index] = number;
            }
            match self.rng.random_range(0..2000) {
                0 => self.take_over(),
                1 => self.servers[number].as_mut().unwrap().stop(),
                2 => self.servers[number].as_mut().unwrap().store_delay.end = 5_000_000,
                3..40 => self.servers[number].as_mut().unwrap().store_delay.end = 3000,
                40..42 if client.fate == Fate::Running && client.has_begun() => {
                    client.cut_off();
                    self.servers[homes[index]].as_mut().unwrap().cancel(session);
                }
                608..611 if self.disk.cache.is_some() => {
                    self.tally.damaged_copies += u64::from(self.disk.damage_copy(&mut self.rng))
                }
                600..608 if self.scales => self.scale(number),
                42..600 if client.fate == Fate::Running && !client.is_waiting() => {
                    let server = self.servers[homes[index]].as_mut().unwrap();
                    client.send(&mut self.rng, time, |requests| server.send(session, requests));
                }
                _ => self.step(number),
            }
        }
    }

    /// All that the store holds, once no transaction so far can still take effect.
    fn dump(&mut self, round: usize) -> Answer {
        let mut ticket = None;
        for _ in 0..1_000_000 {
            let writer = self.servers.len() - 1;
            let sent = ticket.get_or_insert_with(|| {
                let server = self.servers[writer].as_mut().unwrap();
                server.store_delay.end = server.store_delay.end.min(20_000);
                (round * CLIENTS..(round + 1) * CLIENTS)
                    .for_each(|session| server.cancel(session as u64));
                server.send(u64::MAX, vec![(Role::Alone, Op::Dump.into())])
            });
            match sent.try_recv().map(|mut results| results.remove(0)) {
                Ok(Ok(dump)) => return dump,
                Ok(Err(_)) => ticket = None,
                Err(_) => {}
            }
            self.step(writer);
        }
        panic!("the store cannot be read");
    }
}

/// Runs a seed, and returns its trace.
pub fn run(seed: u64, tally: &mut Tally) -> Vec<Line> {
    static DISK: LazyLock<Disk> = LazyLock::new(|| Disk::new(2048, 96 << 10).with_pieces(4, 200));
    let (mut rng, mut model) = (rng(seed), Model::default());
    let [unreliable, malicious] = [(); 2].map(|()| *[0.0, 0.01, 0.05].choose(&mut rng).unwrap());
    let (servers, paused, traces, stragglers) = Default::default();
    let prefetch = [Prefetch::Off, Prefetch::Static, Prefetch::Off, Prefetch::Adaptive];
    let disk = DISK.copy().with_prefetch(prefetch[seed as usize % 4], 8 << 10);
    let disk = match seed % 7 {
        0 | 1 => disk.with_copy(u64::MAX),
        2 => disk.with_copy(1 << 20),
        _ => disk,
    };
    let (past, store) = (DISK.copy(), Arc::clone(&disk.store));
    let mut world = World {
        rng,
        disk,
        past,
        unreliable,
        malicious,
        servers,
        paused,
        scales: seed % 5 >= 3,
        followed: (seed % 3 == 1).then_some(&*store),
        standby: None,
        traces,
        stragglers,
        tally,
    };
    world.start();
    for round in 0..ROUNDS {
        let largest = if world.rng.random_bool(0.2) { 30_000 } else { 300 };
        let mut clients: Vec<_> =
            (0..CLIENTS).map(|_| Client::random(&mut world.rng, largest)).collect();
        world.serve(&mut clients, round);
        let count = |fate| clients.iter().filter(|client| client.fate == fate).count() as u64;
        world.tally.committed += count(Fate::Committed);
        world.tally.unknown += count(Fate::Unknown);
        let writer = world.servers.last().unwrap().as_ref().unwrap();
        world.tally.whole_copies += u64::from(writer.stats().copy.is_whole);
        let counted: Vec<_> = clients.iter().filter(|one| one.fate != Fate::Discarded).collect();
        let explained = explain(&model, &counted, &world.dump(round));
        model = explained.unwrap_or_else(|| panic!("round {round} has no serial order"));
    }
    let trace: Vec<_> =
        world.traces.iter().flat_map(|trace| std::mem::take(&mut *trace.lock())).collect();
    let is_slower = |line: &&Line| {
        matches!(line.event, Event::Cue(Cue::Record(Counts { tick: Some((_, 1..)), .. })))
    };
    world.tally.slower += trace.iter().filter(is_slower).count() as u64;
    let last = world.servers.last().unwrap().as_ref().unwrap().stats();
    world.tally.doublings += u64::from((last.capacity / DISK.layout.capacity()).ilog2());
    world.tally.spreads += u64::from(last.spread);
    let report = Audit::of(trace.iter().cloned()).unwrap();
    assert!(report.failures().is_empty(), "the trace fails the audit:\n{report}");
    trace
}

fn run_all(seeds: impl Iterator<Item = u64>) -> Tally {
    let mut tally = Tally::default();
    let fails = |&seed: &u64| catch_unwind(AssertUnwindSafe(|| run(seed, &mut tally))).is_err();
    assert_eq!(seeds.filter(fails).take(10).collect::<Vec<_>>(), [0; 0], "these seeds fail");
    tally
}

#[test]
fn the_quick_seeds_pass_and_meet_every_kind_of_trouble() {
    let tally = run_all((0..100).chain(REGRESSIONS));
    let Tally {
        committed,
        unknown,
        crashes,
        takeovers,
        promotions,
        stragglers,
        forgeries,
        rollbacks,
        missed,
        slower,
        doublings,
        spreads,
        workers,
        whole_copies,
        damaged_copies,
    } = tally;
    let troubles = [
        unknown,
        crashes,
        takeovers,
        promotions,
        stragglers,
        forgeries,
        rollbacks,
        missed,
        slower,
        doublings,
        spreads,
        workers,
        whole_copies,
        damaged_copies,
    ];
    assert!(committed > 1000 && troubles.iter().all(|&count| count > 10), "{tally:?}");
}

/// `TACIT_FUZZ_SEEDS=0..10000 cargo test -p tacit-db --lib chosen_seeds`
#[test]
fn the_chosen_seeds_pass() {
    println!("{:?}", run_all(tacit_harness::fuzz_seeds()));
}

#[test]
fn a_seed_gives_the_same_run_every_time() {
    let trace = |seed| run(seed, &mut Tally::default());
    assert!((0..5).all(|seed| trace(seed) == trace(seed)));
    assert!(trace(1) != trace(2));
}
