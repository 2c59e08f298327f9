//! All that a process needs to become a store's writer, and its answers to other machines.

use std::cell::Cell;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use rand_chacha::ChaCha20Rng;
use tacit_copy::{Keeper, LocalCopy};
use tacit_epoch::{
    Burst, Clock, Clocked, Driver, Identity, Input, Layout, Reconfig, Recorder, system_rng,
};
use tacit_home::{PinFile, WriterLock};
use tacit_kv::records::Records;
use tacit_log::liveness::{ANSWER_EVERY_MS, LEASE_MS, Responder};
use tacit_log::{Appender, Keys, Pin, Pinner, ReconfigRequest, Salt, Striped};
use tacit_store::{Meter, Store};

use super::no_thread;
use super::room::{RoomWatch, has_rare_pieces};
use super::threads::{self, Threads};
use crate::engine::Engine;
use crate::offload::Offload;
use crate::{Info, Result};

/// How long the copy's keeper rests when it has nothing to do.
const KEEPER_PAUSE: Duration = Duration::from_millis(250);

pub struct Writer {
    pub log: Appender,
    pub identity: Identity,
    pub info: Info,
    pub recorder: Recorder,
    pub offload: Option<Offload>,
    /// The copy that `log` goes through, and the time that was given for a pass of verification.
    pub copy: Option<Arc<LocalCopy>>,
    pub pass: Option<Duration>,
    time_limit: Duration,
    control: Arc<Striped>,
    meter: Arc<Meter>,
    liveness: Arc<Liveness>,
}

/// The pin file, and what the thread that answers liveness probes must know.
struct Liveness {
    file: PinFile,
    /// The last pin that this process saved, while it means to serve.
    pin: Mutex<Option<Pin>>,
    engine: OnceLock<Weak<Engine>>,
}

impl Pinner for Liveness {
    fn save(&self, pin: &Pin) -> tacit_log::Result<()> {
        self.file.save(pin).map(|()| *self.pin.lock() = Some(*pin))
    }
}

/// It starts with the fence, so that a slow recovery is not taken for a death. It keeps to a clock
/// and sees nothing of the workload.
fn answer_probes(shared: &Weak<Liveness>, store: &dyn Store, keys: &Keys, mut rng: ChaCha20Rng) {
    let mut responder = Responder::default();
    loop {
        std::thread::sleep(Duration::from_millis(ANSWER_EVERY_MS));
        let Some(shared) = shared.upgrade() else { return };
        let engine = shared.engine.get().and_then(Weak::upgrade);
        if engine.as_ref().is_some_and(|engine| engine.ended().is_some()) {
            return;
        }
        // The responder asks for the pin just before it looks for the next record.
        let sent_at = Cell::new(0);
        let pin = || {
            sent_at.set(Clock::now().steady());
            *shared.pin.lock()
        };
        let answered = responder.answer(store, keys, pin, Salt::fresh(&mut rng));
        if let Some((engine, last)) = engine.as_ref().zip(responder.found_last) {
            engine.found_last(last, sent_at.get());
        }
        // The driver reports any other failure of the store.
        if let (Err(error @ tacit_log::Error::Fenced), Some(engine)) = (answered, engine) {
            engine.end(Err(error.into()));
        }
    }
}

/// Apart from the probes, since a store that is being added may keep it waiting.
fn take_reconfig_requests(engine: &Engine, store: &Striped) {
    loop {
        std::thread::sleep(Duration::from_millis(ANSWER_EVERY_MS));
        if engine.ended().is_some() {
            return;
        }
        let has_workers = engine.offload.as_ref().is_some_and(|it| it.workers.count() > 0);
        let spread = engine.stats.lock().spread;
        let request = ReconfigRequest::take(store).ok().flatten().and_then(|request| {
            let warn = |error: &_| tracing::warn!("a reconfiguration request is refused: {error}");
            request.inspect_err(warn).ok()
        });
        engine.tell_driver(Input::Reconfigure(Reconfig {
            request,
            has_rare_pieces: has_rare_pieces(store, spread, has_workers),
            ..Reconfig::default()
        }));
    }
}

fn keep_copy(engine: &Engine, mut keeper: Keeper) {
    let mut pause = Duration::ZERO;
    while !engine.ends_within(pause) {
        pause = if keeper.step(Clock::now().steady()) { Duration::ZERO } else { KEEPER_PAUSE };
        engine.stats.lock().copy = keeper.stats();
    }
}

impl Writer {
    /// The log goes to `store`, and probes and reconfiguration requests go through `control`.
    pub fn new(
        (store, control, meter): (Arc<dyn Store>, Arc<Striped>, Arc<Meter>),
        file: PinFile,
        identity: Identity,
        info: Info,
        time_limit: Duration,
    ) -> Result<Self> {
        let liveness = Arc::new(Liveness { file, pin: Mutex::default(), engine: OnceLock::new() });
        let weak = Arc::downgrade(&liveness);
        let thread = std::thread::Builder::new().name("tacit-liveness".into());
        let (probes, keys, rng) = (Arc::clone(&control), Arc::clone(&identity.keys), system_rng()?);
        thread.spawn(move || answer_probes(&weak, &*probes, &keys, rng)).map_err(no_thread)?;
        let log = Appender { store, pinner: liveness.clone() };
        let (recorder, offload, copy, pass) = Default::default();
        Ok(Self {
            log,
            identity,
            info,
            recorder,
            offload,
            copy,
            pass,
            time_limit,
            control,
            meter,
            liveness,
        })
    }

    /// Stops answering probes, and returns whether its fence was in the log.
    pub fn stand_down(&self) -> bool {
        self.liveness.pin.lock().take().is_some()
    }

    /// Readies the copy for the writes of a driver that has taken the log over.
    pub fn take_copy(&self, driver: &Driver) {
        if let Some(copy) = &self.copy {
            copy.reshape(&driver.storage().layout);
            // The keeper says why, if the folder still cannot be used.
            copy.attach().ok();
        }
    }

    /// Starts to serve with a driver that has taken the log over.
    pub fn start(
        &self,
        (driver, mut records): (Driver, Records),
        lock: WriterLock,
    ) -> Result<Threads> {
        let (log, Info { ladder, schedule, block_size, .. }) = (self.log.clone(), &self.info);
        let storage = driver.storage();
        if storage.layout.has_lease && !storage.earlier_fence().is_some_and(|it| lock.follows(it)) {
            // The last writer may be alive and answering reads. Its clock may be a little slow.
            std::thread::sleep(Duration::from_millis(LEASE_MS + LEASE_MS / 50));
        }
        lock.note_fence();
        let room = RoomWatch::new(Arc::clone(&self.control), &self.identity.layout);
        let layout = &driver.storage().layout;
        let spread = layout.geometry.spread;
        if let Ok(Some(room)) = self.control.room_in(spread)
            && room < layout.footprint()
        {
            let shortage = Layout::no_room(layout.footprint(), room);
            tracing::warn!("every command fails once the disk is full: {shortage}");
        }
        records
            .set_largest_size(room.largest_size(layout.size(), spread, false).unwrap_or_default());
        let patience = self.time_limit.as_micros() as u64;
        let bursts = ladder.map(|ladder| Box::new(Burst::new(ladder, *block_size, patience)) as _);
        let policy = bursts.or(schedule.clone().map(|it| Box::new(Clocked::new(it)) as _));
        let (recovered, log) = ((driver, records), (log, self.copy.clone()));
        let prefetch = (self.info.prefetch, self.info.memory);
        let mut engine =
            Engine::new(recovered, log, policy, prefetch, self.time_limit, Clock::now)?;
        engine.offload.clone_from(&self.offload);
        let (engine, control) = (Arc::new(engine), Arc::clone(&self.control));
        self.liveness.engine.get_or_init(|| Arc::downgrade(&engine));
        threads::spawn(&engine, "tacit-reconfig", move |it| take_reconfig_requests(it, &control))?;
        threads::spawn(&engine, "tacit-room", move |engine| room.run(engine))?;
        if let Some(copy) = self.copy.clone() {
            let keeper = Keeper::new(copy, Arc::clone(&engine.driver), self.pass);
            engine.stats.lock().copy = keeper.stats();
            // The first reads need not wait for the first regular probe.
            let (last, sent_at) =
                (engine.driver.lock().storage().tail.number, Clock::now().steady());
            if self.control.records(last + 1, 1).is_ok_and(|next| next.is_empty()) {
                engine.found_last(last, sent_at);
            }
            threads::spawn(&engine, "tacit-copy", move |engine| keep_copy(engine, keeper))?;
        }
        Threads::start(engine, Arc::clone(&self.meter), lock)
    }
}
