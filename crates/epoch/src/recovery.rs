//! Recovery: reading the state from the store, and taking the log over.

use std::collections::BTreeSet;
use std::sync::Arc;

use rand_chacha::ChaCha20Rng;
use tacit_log::{
    Appender, Error, Garbage, Keys, Manifest, Mark, Pin, Recovery, Replay, Result, Takeover,
    list_objects,
};
use tacit_pager::{Spill, guard};
use tacit_store::Store;

use crate::{Driver, Index, Layout, Recorder, State, StorageEngine};

/// What must be known of a store before its log can be read.
#[derive(Clone)]
pub struct Identity {
    /// Its keys.
    pub keys: Arc<Keys>,
    /// The layout that it began with.
    pub layout: Layout,
    /// The records that this machine has seen.
    pub pins: Vec<Pin>,
    /// Where its index goes if that does not fit memory.
    pub spill: Spill,
}

/// Reads the checkpoint and the log to its end, and checks that no history is missing.
///
/// `progress` is called between the steps. The state is not yet finished.
pub fn read_state<'a, I: Index>(
    store: &'a dyn Store,
    Identity { keys, layout, pins, spill }: &Identity,
    mut progress: impl FnMut() -> Result<()>,
) -> Result<(State<I>, Replay<'a>)> {
    let (recovery, manifest) = Recovery::start(store, keys)?;
    let mut state =
        load_checkpoint(store, (keys, layout.clone(), spill), &manifest, &mut progress)?;
    let apply = |mark, entry| state.apply(mark, entry).and_then(|()| progress());
    recovery.finish(pins, apply).map(|replay| (state, replay))
}

/// The state as a manifest and its pieces have it, in a store that began with this layout.
pub fn load_checkpoint<I: Index>(
    store: &dyn Store,
    (keys, layout, spill): (&Arc<Keys>, Layout, &Spill),
    manifest: &Manifest,
    mut progress: impl FnMut() -> Result<()>,
) -> Result<State<I>> {
    let mut state = State::<I>::new(layout, Arc::clone(keys), spill, manifest)?;
    guard(|| {
        for notes in state.pieces.notes.clone().chunks(state.layout.pieces_at_once()) {
            let names: Vec<_> = notes.iter().map(|note| note.name()).collect();
            for (note, mut object) in notes.iter().zip(store.get_all(&names)?) {
                while let Err(error) = state.load_piece(note, &mut object) {
                    if !store.reject(&note.name()) {
                        return Err(error);
                    }
                    object = store.get(&note.name())?;
                }
            }
            progress()?;
        }
        state.index.finish_loading();
        Ok(state)
    })
}

/// Becomes the store's writer, unless `may_replace` fails for the fence of the last.
pub fn take_over<I: Index>(
    log: &Appender,
    Identity { keys, layout, pins, spill }: &Identity,
    mut rng: ChaCha20Rng,
    recorder: Recorder,
    may_replace: impl Fn(Mark) -> Result<()>,
) -> Result<(Driver, I)> {
    let store = &*log.store;
    let load =
        |manifest: &_| load_checkpoint(store, (keys, layout.clone(), spill), manifest, || Ok(()));
    let finish = |state, takeover| Recovered::new(store, state, takeover);
    let recovered =
        tacit_log::take_over(log, (keys, pins), &mut rng, may_replace, load, State::apply, finish)?;
    Ok(recovered.into_driver(rng, recorder))
}

/// The finished state of a log that has been taken over, and what earlier writers left unnamed.
pub(crate) struct Recovered<I>(State<I>, Takeover, Vec<Garbage>);

impl<I: Index> Recovered<I> {
    pub fn new(store: &dyn Store, mut state: State<I>, takeover: Takeover) -> Result<Self> {
        state.finish()?;
        let number = takeover.fence.mark().number;
        let mut missing: BTreeSet<String> = state.objects().collect();
        let orphans = list_objects(store)?
            .into_iter()
            .filter(|(name, id)| !missing.remove(name) && id.fence < number)
            .map(|(name, id)| Garbage { name, life: id.snapshot..number })
            .collect();
        // A local copy may have it, and then puts it back.
        for name in &missing {
            store.get(name).map_err(|error| match error {
                tacit_store::Error::NotFound(_) => Error::Damaged(format!("{name} is missing")),
                error => Error::from(error),
            })?;
        }
        Ok(Self(state, takeover, orphans))
    }

    /// A manifest at the new fence comes before the orphans go, since the one that stands may name a
    /// piece among them.
    pub fn into_driver(self, rng: ChaCha20Rng, recorder: Recorder) -> (Driver, I) {
        let Self(state, Takeover { chain, fence, durable, packer }, orphans) = self;
        let objects = state.objects().collect();
        let State { layout, forest, index, pager, pieces, open, .. } = state;
        let mut storage = StorageEngine {
            forest,
            layout,
            pager,
            pieces,
            tail: fence.mark(),
            evicted_slots: 0,
            is_rekeyed: false,
            recorder,
            rng,
            chain,
            packer,
            unused: Default::default(),
            retiring: orphans,
            needs_manifest: true,
            next_collection: Default::default(),
            leased: Vec::new(),
        };
        storage.recorder.start(&storage, &open, objects);
        storage.logged(&fence, &durable);
        (Driver::new(storage, open, durable), index)
    }
}
