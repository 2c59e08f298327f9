//! All that a process needs to become a store's writer, and its answers to calls and orders.

use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tacit_log::liveness::{self, ANSWER_EVERY_MS};
use tacit_log::{Appender, Pin, PinFile, Pinner, ReconfigRequest, Striped, WriterLock};
use tacit_store::{Meter, Observed, Store};

use super::{
    Backend, Crew, Foreman, Identity, Message, OnDemand, clock, clocked, finish_chores, micros,
};
use crate::engine::{Engine, Wishes};
use crate::{Error, Info, Result, pace};

pub struct Writer {
    pub log: Appender,
    pub identity: Identity,
    pub info: Info,
    pub patience_ms: u64,
    pub foreman: Option<Foreman>,
    aside: Arc<Striped>,
    meter: Arc<Meter>,
    presence: Arc<Presence>,
}

/// The pin file, and what the thread that answers calls must know.
struct Presence {
    file: PinFile,
    /// The last pin that this process saved, while it means to serve.
    pin: Mutex<Option<Pin>>,
    crew: OnceLock<Weak<Crew>>,
}

impl Pinner for Presence {
    fn save(&self, pin: &Pin) -> tacit_log::Result<()> {
        self.file.save(pin).map(|()| *self.pin.lock() = Some(*pin))
    }
}

/// It starts with the fence, so that a slow recovery is not taken for a death. It keeps to a clock
/// and sees nothing of the workload.
fn answer_calls(presence: &Weak<Presence>, store: &dyn Store) {
    loop {
        std::thread::sleep(Duration::from_millis(ANSWER_EVERY_MS));
        let Some(presence) = presence.upgrade() else { return };
        let crew = presence.crew.get().and_then(Weak::upgrade);
        if crew.as_ref().is_some_and(|crew| crew.ended().is_some()) {
            return;
        }
        let Some(pin) = *presence.pin.lock() else { continue };
        // The engine reports any other failure of the store.
        if let (Err(error @ tacit_log::Error::Fenced), Some(crew)) =
            (liveness::answer(store, &pin), crew)
        {
            crew.end(Err(error.into()));
        }
    }
}

/// Apart from the calls, since a store that is being added may keep it waiting.
fn take_orders(crew: &Crew, store: &Striped, is_clocked: bool) {
    loop {
        std::thread::sleep(Duration::from_millis(ANSWER_EVERY_MS));
        if crew.ended().is_some() {
            return;
        }
        let has_workers = crew.foreman.as_ref().is_some_and(|it| it.workers.count() > 0);
        let spread = crew.stats.lock().spread;
        let has_others = store.locations(spread).is_ok_and(|others| !others.is_empty());
        let order = ReconfigRequest::take(store).ok().flatten().and_then(|order| {
            order.inspect_err(|error| tracing::warn!("an order is refused: {error}")).ok()
        });
        crew.send(Message::Wishes(Wishes {
            order,
            is_lean: (has_workers || has_others) && !is_clocked,
        }));
    }
}

impl Writer {
    /// The log goes to `store`, and calls and orders go through `aside`.
    pub fn new(
        (store, aside): (Arc<dyn Store>, Arc<Striped>),
        file: PinFile,
        identity: Identity,
        info: Info,
        patience_ms: u64,
    ) -> Result<Self> {
        let presence = Arc::new(Presence { file, pin: Mutex::default(), crew: OnceLock::new() });
        let (meter, weak) = (Arc::new(Meter::default()), Arc::downgrade(&presence));
        let thread = std::thread::Builder::new().name("tacit-calls".into());
        let calls = Arc::clone(&aside);
        thread.spawn(move || answer_calls(&weak, &*calls)).map_err(Error::no_thread)?;
        let store = Arc::new(Observed::new(store, meter.clone()));
        let log = Appender { store, pinner: presence.clone() };
        Ok(Self { log, identity, info, patience_ms, foreman: None, aside, meter, presence })
    }

    /// Stops answering calls, and returns whether its fence was in the log.
    pub fn stand_down(&self) -> bool {
        self.presence.pin.lock().take().is_some()
    }

    /// Starts the threads of an engine that has taken the log over.
    pub fn start(&self, mut engine: Engine, lock: WriterLock) -> Result<Box<dyn Backend>> {
        engine.desk.set_prefetch(self.info.prefetch, self.info.memory);
        if self.info.schedule.is_some() {
            finish_chores(&mut engine, &self.log, clock)?;
        }
        // One hand for each eviction, one for the checkpoint and one for collection.
        let hands = self.identity.layout.geometry.evictors as usize + 2;
        let stats = engine.stats(self.meter.traffic());
        let crew =
            Crew::new(self.log.clone(), self.foreman.clone(), Arc::clone(&self.meter), stats);
        self.presence.crew.get_or_init(|| Arc::downgrade(&crew));
        let (aside, is_clocked) = (Arc::clone(&self.aside), self.info.schedule.is_some());
        crew.spawn("tacit-orders", move |crew| take_orders(crew, &aside, is_clocked))?;
        let Some(schedule) = self.info.schedule.clone() else {
            return Ok(Box::new(OnDemand::start(engine, crew, hands, lock)?));
        };
        clocked::start(pace::start(engine, schedule, micros), &crew, hands, lock)?;
        Ok(Box::new(crew))
    }
}
