//! Making a new store that already holds files, with each object written once and none read.
//!
//! The labels and the salts of its leaves derive from its key and from a digest of all that it holds. So
//! a second try with the same files makes the same leaves, and sends only those that are missing. With any
//! difference it shares no label and no salt with the first.

use std::sync::Arc;

use aws_lc_rs::digest;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_epoch::{Index, Layout, Settings, system_rng};
use tacit_kv::load::FileWrite;
use tacit_kv::records::{Entry, Extent, Key, Records};
use tacit_kv::{Error, Result};
use tacit_log::{Keys, MasterKey, Pinner, StoreId, encode};
use tacit_pager::Pager;

use crate::repack::{Packer, too_small};
use crate::{Repository, Watcher, bootstrap};

/// The room that some contents take, at most.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    /// In bytes of blocks.
    pub capacity: u64,
    /// In bytes of the key directory.
    pub directory: u64,
}

/// What takes each key of the files once.
pub type Sink<'a> = &'a mut dyn FnMut(FileWrite) -> Result<()>;

impl Needs {
    /// The layout that a new store has once it has grown to hold them.
    pub fn layout(self, settings: &Settings) -> Result<Layout> {
        let first = Layout::new(settings)?;
        if !first.grows {
            return Ok(first);
        }
        let large = first.doublings().find(|it| it.capacity() >= self.capacity);
        let all = std::iter::successors(large, Layout::with_more_keys);
        let fitting = all.into_iter().find(|it| it.directory_budget >= self.directory);
        Ok(fitting.ok_or_else(|| too_small("files", "--memory"))?.anew())
    }
}

impl Repository {
    /// The id and the key of an earlier try that this very folder made, or else new ones.
    fn keys_to_fill(&self, attempt: &str) -> Result<Keys> {
        let earlier = self.home.recall(attempt)?.filter(|&id| self.home.is_original(id));
        if let Some(id) = earlier {
            return Ok(Keys::new(id, self.home.keyring(id)?.latest()));
        }
        let mut rng = system_rng()?;
        let (id, key) = (StoreId(rng.random()), MasterKey::generate(&mut rng));
        self.home.add_store(id, &key)?;
        self.home.remember(attempt, id)?;
        Ok(Keys::new(id, &key))
    }

    /// Makes this place a new store, with the files that `fill` gives.
    pub fn create_filled<E: From<Error>>(
        &self,
        layout: &Layout,
        fill: impl FnOnce(Sink<'_>) -> std::result::Result<(), E>,
        watcher: Watcher<'_>,
    ) -> std::result::Result<StoreId, E> {
        self.check_place(layout)?;
        let attempt = format!("an import into {}", self.location.canonical());
        let keys = Arc::new(self.keys_to_fill(&attempt)?);
        let _lock = self.home.lock(keys.id()).map_err(Error::from)?;
        let pager = Pager::new(&self.home.spill_without_store(), layout.index_memory());
        let mut packer = Packer::new(Records::new(layout, &keys, &pager), &self.home)?;

        let mut digest = digest::Context::new(&digest::SHA256);
        digest.update(&encode(&(env!("CARGO_PKG_VERSION"), layout)));
        fill(&mut |write| {
            let (key, entry, value) = match write {
                FileWrite::Value(key, value) => (key, Entry::stored(Extent::EMPTY, None), value),
                FileWrite::Number(key, word) => (key, Entry::number(word), Default::default()),
            };
            let Extent { len, block, tag, .. } = packer.put(&Key::file(&key), entry, &value)?;
            digest.update(&encode(&(key, entry.inline.map(|it| it.word), len, block.0, tag)));
            digest.update(&value);
            Ok(())
        })?;
        let mut placing = ChaCha20Rng::from_seed(*keys.derive("import", digest.finish().as_ref()));
        self.write_objects((&packer.finish()?, &pager), (layout, &keys), &mut placing, watcher)?;
        Ok(self.finish_filling(&attempt, layout, &keys)?)
    }

    fn finish_filling(&self, attempt: &str, layout: &Layout, keys: &Keys) -> Result<StoreId> {
        // Once the store can be used, no other may get its labels.
        self.home.forget(attempt)?;
        self.home.pin(keys.id()).save(&bootstrap::pin())?;
        self.home.claim_pin(keys.id())?;
        self.write_header(layout, keys).map(|()| keys.id())
    }
}
