//! Recovery: rebuilding the state from the store and the key, and taking the log over.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand_chacha::ChaCha20Rng;
use tacit_log::{
    Appender, Error, Garbage, Keys, Manifest, Pin, Recovery, Replay, Takeover, list_objects,
};
use tacit_store::Store;

use crate::Result;
use crate::engine::{Clock, Engine, State, Tenure};
use crate::layout::Layout;
use crate::trace::Recorder;

/// The pieces that are fetched at once.
const PARALLEL_PIECES: usize = 4;

/// What must be known of a store before its log can be read.
#[derive(Clone)]
pub struct Identity {
    pub keys: Arc<Keys>,
    /// The one that the store began with.
    pub layout: Layout,
    pub pins: Vec<Pin>,
    pub recorder: Recorder,
}

/// Reads the checkpoint and the log to its end, and checks that no history is missing.
///
/// `progress` is called between the steps. The state is not yet finished.
pub fn read_state<'a>(
    store: &'a dyn Store,
    identity: &Identity,
    mut progress: impl FnMut() -> tacit_log::Result<()>,
) -> tacit_log::Result<(State, Replay<'a>)> {
    let (recovery, floor) = Recovery::start(store, &identity.keys)?;
    let mut state =
        load_checkpoint(store, (&identity.keys, identity.layout.clone()), &floor, &mut progress)?;
    let apply = |mark, entry| state.apply(mark, entry).and_then(|()| progress());
    let replay = recovery.finish(&identity.pins, apply)?;
    Ok((state, replay))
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

/// Finishes the state of a log that has been taken over, and finds what earlier writers left behind.
pub fn begin_tenure(
    store: &dyn Store,
    identity: &Identity,
    mut state: State,
    takeover: Takeover,
) -> tacit_log::Result<(State, Tenure)> {
    state.finish()?;
    let number = takeover.fence.mark().number;
    let mut missing: BTreeSet<String> = state.objects().collect();
    let orphans = list_objects(store)?
        .into_iter()
        .filter(|(name, id)| !missing.remove(name) && id.fence < number)
        .map(|(name, id)| Garbage { name, life: id.snapshot..number })
        .collect();
    if let Some(name) = missing.first() {
        return Err(Error::Damaged(format!("{name} is missing")));
    }
    Ok((state, Tenure { takeover, orphans, recorder: identity.recorder.clone() }))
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
    let (store, Identity { keys, layout, pins, .. }) = (&*log.store, identity);
    let load = |manifest: &_| load_checkpoint(store, (keys, layout.clone()), manifest, || Ok(()));
    let finish = |state, takeover| begin_tenure(store, identity, state, takeover);
    let (state, tenure) =
        tacit_log::take_over(log, keys, pins, &mut rng, load, State::apply, finish)?;
    settle(Engine::new(state, tenure, rng, patience_ms), log, clock)
}

/// Does all the background work that is due, so that a clock can start from a clean slate.
pub fn finish_chores(engine: &mut Engine, log: &Appender, clock: impl Fn() -> Clock) -> Result<()> {
    (engine.hurries, engine.pads) = (true, false);
    while let Some(job) = engine.background().or_else(|| engine.foreground(clock())) {
        engine.complete(super::run(&job, log, clock())?, clock());
    }
    engine.ended().cloned().unwrap_or(Ok(()))
}
