//! Recovery and takeover: reading a log from its manifest to its end, and racing for the fence.
//!
//! What a manifest and a record mean is the caller's business, be it a proxy or a shard.

use std::sync::Arc;

use rand::CryptoRng;
use tacit_store::Store;

use crate::{
    Appender, BUCKETS, Chain, Durable, Entry, Error, Keys, Manifest, Mark, ObjectId, PIECES,
    Packer, Pin, Replay, Result, Salt, SealedRecord,
};

/// How often to start again when a live writer collects what is being read.
const READ_TRIES: usize = 10;
/// How often to race a live writer for the next record.
const FENCE_TRIES: usize = 100;

/// The buckets and pieces in a store.
pub fn list_objects(store: &dyn Store) -> Result<Vec<(String, ObjectId)>> {
    let names = store.list(BUCKETS)?.into_iter().chain(store.list(PIECES)?);
    Ok(names.filter_map(|name| ObjectId::parse(&name).map(|id| (name, id))).collect())
}

/// Checks that a log reaches every object that was listed before it was read.
///
/// Even with no pin, an object from after the end of the log shows that records are lost. Going on
/// would delete it as an orphan.
pub fn check_end(objects: Vec<(String, ObjectId)>, Mark { number: end, .. }: Mark) -> Result<()> {
    objects.into_iter().find(|(_, id)| id.snapshot > end).map_or(Ok(()), |(name, _)| {
        Err(Error::Damaged(format!("the log ends at record {end}, before {name} was written")))
    })
}

/// Runs `read`, and runs it again if it met damage while a live writer published a manifest.
pub fn reread<T>(store: &dyn Store, mut read: impl FnMut() -> Result<T>) -> Result<T> {
    for _ in 0..READ_TRIES {
        let manifest = Replay::manifest_number(store)?;
        match read() {
            Err(Error::Damaged(_)) if Replay::manifest_number(store)? != manifest => {}
            result => return result,
        }
    }
    Err(Error::Contended)
}

/// A log whose highest manifest has been read, and whose records have not.
pub struct Recovery<'a> {
    objects: Vec<(String, ObjectId)>,
    replay: Replay<'a>,
}

impl<'a> Recovery<'a> {
    /// Starts at the highest manifest, and returns that too.
    pub fn start(store: &'a dyn Store, keys: &Arc<Keys>) -> Result<(Self, Manifest)> {
        let objects = list_objects(store)?;
        let (replay, manifest) = Replay::start(store, Arc::clone(keys))?;
        Ok((Self { objects, replay }, manifest))
    }

    /// Applies the records up to the end of the log, and checks that no history is missing.
    pub fn finish(
        mut self,
        pins: &[Pin],
        apply: impl FnMut(Mark, Entry) -> Result<()>,
    ) -> Result<Replay<'a>> {
        self.replay.catch_up(apply)?;
        self.replay.chain().check_all(pins)?;
        check_end(self.objects, self.replay.chain().tail()).map(|()| self.replay)
    }
}

/// A log that ends with this writer's fence.
pub struct Takeover {
    /// The chain up to the fence.
    pub chain: Chain,
    /// The fence.
    pub fence: SealedRecord,
    /// The proof that it is in the log.
    pub durable: Durable,
    /// The records before it that no pack has yet.
    pub packer: Packer,
}

impl Takeover {
    /// Appends a fence where `replay` has ended. [`Error::Fenced`] means that a record came first.
    pub fn attempt(log: &Appender, replay: &mut Replay<'_>, salt: Salt) -> Result<Self> {
        let mut chain = replay.chain().clone();
        let fence = chain.seal_fence(salt);
        let durable = log.append(&fence)?;
        Ok(Self { chain, fence, durable, packer: replay.take_packer() })
    }
}

/// Becomes a log's writer, unless `may_replace` fails for the fence of the last.
///
/// `load` makes a state from the manifest, `apply` adds each later record to it, and `finish` gets
/// it once the fence is durable. They start again if a live writer collects what they need.
pub fn take_over<S, T>(
    log: &Appender,
    (keys, pins): (&Arc<Keys>, &[Pin]),
    rng: &mut impl CryptoRng,
    may_replace: impl Fn(Mark) -> Result<()>,
    load: impl Fn(&Manifest) -> Result<S>,
    apply: impl Fn(&mut S, Mark, Entry) -> Result<()>,
    finish: impl Fn(S, Takeover) -> Result<T>,
) -> Result<T> {
    reread(&*log.store, || {
        let (recovery, manifest) = Recovery::start(&*log.store, keys)?;
        let mut state = load(&manifest)?;
        let mut replay = recovery.finish(pins, |mark, entry| apply(&mut state, mark, entry))?;
        for _ in 0..FENCE_TRIES {
            may_replace(replay.chain().fence())?;
            match Takeover::attempt(log, &mut replay, Salt::fresh(rng)) {
                Err(Error::Fenced) => {
                    replay.catch_up(|mark, entry| apply(&mut state, mark, entry))?
                }
                takeover => return finish(state, takeover?),
            }
        }
        Err(Error::Contended)
    })
}
