//! Recovery: rebuilding the state from the store and the key, and taking the log over.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand_chacha::ChaCha20Rng;
use tacit_log::{
    Appender, BUCKETS, Chain, Durable, Error, Garbage, Keys, Manifest, Mark, ObjectId, PIECES, Pin,
    Replay, Salt, SealedRecord,
};
use tacit_store::Store;

use crate::Result;
use crate::engine::{Clock, Engine, State, Tenure};
use crate::layout::Layout;
use crate::trace::Recorder;

/// How often to start again when a live writer collects what is being read.
const READ_TRIES: usize = 4;
/// The pieces that are fetched at once.
const PARALLEL_PIECES: usize = 4;
/// How often to race a live writer for the next record.
const FENCE_TRIES: usize = 100;

/// What must be known of a store before its log can be read.
#[derive(Clone)]
pub struct Identity {
    pub keys: Arc<Keys>,
    /// The one that the store began with.
    pub layout: Layout,
    pub pins: Vec<Pin>,
    pub recorder: Recorder,
}

pub fn list_objects(store: &dyn Store) -> tacit_log::Result<Vec<(String, ObjectId)>> {
    let names = store.list(BUCKETS)?.into_iter().chain(store.list(PIECES)?);
    Ok(names.filter_map(|name| ObjectId::parse(&name).map(|id| (name, id))).collect())
}

/// Applies the records up to the end of the log, and calls `progress` after each.
fn catch_up(
    replay: &mut Replay<'_>,
    state: &mut State,
    mut progress: impl FnMut() -> tacit_log::Result<()>,
) -> tacit_log::Result<()> {
    while let Some((mark, entry)) = replay.read()? {
        state.apply(mark, entry)?;
        progress()?;
    }
    Ok(())
}

/// Reads the checkpoint and the log to its end, and checks that no history is missing.
///
/// `progress` is called between the steps. The state is not yet finished.
pub fn read_state<'a>(
    store: &'a dyn Store,
    identity: &Identity,
    mut progress: impl FnMut() -> tacit_log::Result<()>,
) -> tacit_log::Result<(State, Replay<'a>)> {
    let objects = list_objects(store)?;
    let (mut replay, floor) = Replay::start(store, Arc::clone(&identity.keys))?;
    let mut state =
        load_checkpoint(store, (&identity.keys, identity.layout.clone()), &floor, &mut progress)?;
    catch_up(&mut replay, &mut state, progress)?;
    replay.chain().check_all(&identity.pins)?;
    check_end(objects, replay.chain().tail()).map(|()| (state, replay))
}

/// The state as a floor and its pieces have it, in a store that began with this layout.
pub fn load_checkpoint(
    store: &dyn Store,
    (keys, layout): (&Arc<Keys>, Layout),
    floor: &Manifest,
    mut progress: impl FnMut() -> tacit_log::Result<()>,
) -> tacit_log::Result<State> {
    let mut state = State::new(layout, Arc::clone(keys), floor)?;
    for notes in state.pieces.notes.clone().chunks(PARALLEL_PIECES) {
        let names: Vec<_> = notes.iter().map(|note| note.name()).collect();
        for (note, mut object) in notes.iter().zip(store.get_all(&names)?) {
            state.load_piece(note, &mut object)?;
        }
        progress()?;
    }
    Ok(state)
}

/// Even with no pin, an object from after the end of the log shows that records are lost. Going on
/// would delete it as an orphan.
pub fn check_end(
    objects: Vec<(String, ObjectId)>,
    Mark { number: end, .. }: Mark,
) -> tacit_log::Result<()> {
    objects.into_iter().find(|(_, id)| id.snapshot > end).map_or(Ok(()), |(name, _)| {
        Err(Error::Damaged(format!("the log ends at record {end}, before {name} was written")))
    })
}

/// Seals a fence for the end of a log, and appends it.
pub fn append_fence(
    log: &Appender,
    replay: &Replay<'_>,
    rng: &mut ChaCha20Rng,
) -> tacit_log::Result<Fence> {
    let mut chain = replay.chain().clone();
    let record = chain.seal_fence(Salt::fresh(rng));
    Ok(Fence { durable: log.append(&record)?, chain, record })
}

/// A fence that is in the log.
pub struct Fence {
    chain: Chain,
    record: SealedRecord,
    durable: Durable,
}

impl Fence {
    /// Finishes the state of the log that it ends, and finds what earlier writers left behind.
    pub fn tenure(
        self,
        store: &dyn Store,
        identity: &Identity,
        state: &mut State,
        replay: Replay<'_>,
    ) -> tacit_log::Result<Tenure> {
        let Self { chain, record: fence, durable } = self;
        state.finish()?;
        let number = fence.mark().number;
        let mut missing: BTreeSet<String> = state.objects().collect();
        let orphans = list_objects(store)?
            .into_iter()
            .filter(|(name, id)| !missing.remove(name) && id.fence < number)
            .map(|(name, id)| Garbage { name, life: id.snapshot..number })
            .collect();
        if let Some(name) = missing.first() {
            return Err(Error::Damaged(format!("{name} is missing")));
        }
        let (packer, recorder) = (replay.into_packer(), identity.recorder.clone());
        Ok(Tenure { chain, fence, durable, packer, orphans, recorder })
    }
}

/// Reads the log and adds a fence to it.
fn fence(
    log: &Appender,
    identity: &Identity,
    rng: &mut ChaCha20Rng,
) -> tacit_log::Result<(State, Tenure)> {
    let store = &*log.store;
    let (mut state, mut replay) = read_state(store, identity, || Ok(()))?;
    for _ in 0..FENCE_TRIES {
        match append_fence(log, &replay, rng) {
            Err(Error::Fenced) => catch_up(&mut replay, &mut state, || Ok(()))?,
            fence => {
                let tenure = fence?.tenure(store, identity, &mut state, replay)?;
                return Ok((state, tenure));
            }
        }
    }
    Err(Error::Contended)
}

/// Commits the intent that the last writer left open.
pub fn settle(mut engine: Engine, log: &Appender, clock: impl Fn() -> Clock) -> Result<Engine> {
    while !engine.is_idle()
        && let Some(job) = engine.foreground(clock())
    {
        engine.complete(super::run(&job, log, clock())?, clock());
    }
    engine.pads = true;
    engine.ended().cloned().unwrap_or(Ok(())).map(|()| engine)
}

/// Becomes the store's writer, whether or not another is alive.
pub fn take_over(
    log: &Appender,
    identity: &Identity,
    mut rng: ChaCha20Rng,
    patience_ms: u64,
    clock: impl Fn() -> Clock,
) -> Result<Engine> {
    for _ in 0..READ_TRIES {
        let floor = Replay::manifest_number(&*log.store)?;
        let (state, tenure) = match fence(log, identity, &mut rng) {
            Err(Error::Damaged(_)) if Replay::manifest_number(&*log.store)? != floor => continue,
            fenced => fenced?,
        };
        return settle(Engine::new(state, tenure, rng, patience_ms), log, clock);
    }
    Err(Error::Contended.into())
}

/// Does all the background work that is due, so that a clock can start from a clean slate.
pub fn finish_chores(engine: &mut Engine, log: &Appender, clock: impl Fn() -> Clock) -> Result<()> {
    (engine.hurries, engine.pads) = (true, false);
    while let Some(job) = engine.background().or_else(|| engine.foreground(clock())) {
        engine.complete(super::run(&job, log, clock())?, clock());
    }
    engine.ended().cloned().unwrap_or(Ok(()))
}
