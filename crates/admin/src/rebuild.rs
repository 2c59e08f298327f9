//! Writing all that a store or a backup holds to a new store, under fresh labels.
//!
//! The new store's provider sees every leaf and every piece written once, whatever they hold. The
//! header comes last, so until then the place is no store.

use std::sync::Arc;
use tacit_epoch::{Index, Layout, PieceSnapshot, Pieces, Settings, Summary, system_rng};
use tacit_kv::{Error, Result, Set};

use rand::{CryptoRng, RngExt};
use tacit_log::{Keys, MasterKey, ObjectId, Salt, StoreId, encode, header, list_objects};
use tacit_oram::Forest;
use tacit_pager::Pager;

use crate::key_file::RebuiltKey;
use crate::repack::Packed;
use crate::{Image, Repository, Snapshot, Step, Watcher, bootstrap, pipeline};

/// What a rebuild changes. Each size is as in [`Settings`], and `None` keeps the old one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rebuild {
    /// With this the new store does not double by itself.
    pub capacity: Option<u64>,
    /// The bytes in a block.
    pub block_size: Option<u32>,
    /// The proxy's memory.
    pub memory: Option<u64>,
    /// The byte budget of the key directory. With a new capacity, `None` derives it from that.
    pub directory: Option<u64>,
    /// Whether the new store gets a master key of its own, and so another recovery key.
    pub new_key: bool,
}

impl Rebuild {
    fn apply(self, old: &Layout) -> Result<Layout> {
        if self == (Self { new_key: self.new_key, ..Self::default() }) {
            return Ok(old.anew());
        }
        let layout = Layout::new(&Settings {
            capacity: self.capacity.or(Some(old.capacity())),
            block_size: self.block_size.unwrap_or(old.geometry.block_size),
            memory: self.memory.unwrap_or(old.memory),
            directory: self.directory.or(self.capacity.is_none().then_some(old.directory_budget)),
        })?;
        Ok(Layout { grows: old.grows && self.capacity.is_none(), pace: old.pace, ..layout })
    }
}

impl Repository {
    /// Makes this place a new store with all that `from` holds, and the same passphrase.
    pub fn rebuild(
        &self,
        from: Snapshot,
        changes: Rebuild,
        watcher: Watcher<'_>,
    ) -> Result<(StoreId, Layout)> {
        tacit_pager::guard(|| {
            let layout = self.plan_rebuild(&from, changes)?;
            self.build(&Image::new(from, false, watcher)?, (layout, changes.new_key), watcher)
        })
    }

    /// Refuses what can be refused before the long read.
    pub(crate) fn plan_rebuild(&self, from: &Snapshot, changes: Rebuild) -> Result<Layout> {
        let layout = changes.apply(&from.state.layout)?;
        crate::repack::check_room(&from.state.index, &layout)?;
        self.check_place(&layout).map(|()| layout)
    }

    pub(crate) fn check_place(&self, layout: &Layout) -> Result<()> {
        let room = self.prepare()?;
        bootstrap::check(&*self.store, &self.location.to_string())?;
        if let Some(room) = room.filter(|&room| room < layout.footprint()) {
            return Err(Layout::no_room(layout.footprint(), room).into());
        }
        Ok(header::probe(&*self.store, Salt::fresh(&mut system_rng()?))?)
    }

    pub(crate) fn build(
        &self,
        image: &Image,
        (layout, new_key): (Layout, bool),
        watcher: Watcher<'_>,
    ) -> Result<(StoreId, Layout)> {
        let mut rng = system_rng()?;
        let (id, master) = (StoreId(rng.random()), new_key.then(|| MasterKey::generate(&mut rng)));
        let rebuilt_key = RebuiltKey::new(&image.home, &image.state.keys, id, master)?;
        let keys = Arc::new(rebuilt_key.keys());
        let packed = Packed::new(image, &layout, &keys, watcher)?;
        self.write_objects((&packed, &image.state.pager), (&layout, &keys), &mut rng, watcher)?;
        // The key is durable before anything that needs it.
        rebuilt_key.save(&self.home)?;
        self.write_header(&layout, &keys).map(|()| (id, layout))
    }

    /// Writes all but the header. Labels and the leaves' salts come from `placing`. A leaf that is there
    /// already stays, so that generator must never give the same twice for other contents.
    pub(crate) fn write_objects(
        &self,
        (packed, pager): (&Packed<'_>, &Pager),
        (layout, keys): (&Layout, &Arc<Keys>),
        placing: &mut impl CryptoRng,
        watcher: Watcher<'_>,
    ) -> Result<()> {
        let (mut rng, store, name) = (system_rng()?, &*self.store, self.location.to_string());
        let start = bootstrap::pin().record;
        let mut forest = Forest::new(layout.geometry.clone(), Arc::clone(keys), pager);
        let leaves = forest.bulk_load(packed.records.space.used_blocks(), start, placing);
        let leaves = leaves.map_err(tacit_epoch::Error::from)?;

        let wanted: Set<_> = leaves.iter().map(|leaf| leaf.name()).collect();
        let kept = bootstrap::begin_keeping(store, &name, |name| wanted.contains(name))?;
        let missing: Vec<_> = leaves.iter().filter(|leaf| !kept.contains(leaf.name())).collect();
        let write = |at: usize, ()| {
            let (name, object) = missing[at].seal(|block, into| packed.fill(block, into))?;
            Ok(store.create_once(&name, object)?)
        };
        pipeline(&missing, layout, (Step::Writing, watcher), |_| Ok(()), write)?;
        let mut pieces = Pieces::new(layout);
        for _ in 0..layout.pieces {
            let object = ObjectId { fence: 0, snapshot: start.number, salt: Salt::fresh(&mut rng) };
            let note = pieces.next(layout, object, start);
            let piece = PieceSnapshot::new(note, layout, &forest, packed.records.snapshot(&note));
            store.create_once(&note.name(), piece.seal()?.object)?;
            pieces.notes.push(note);
        }
        let summary = encode(&Summary { layout: layout.clone(), head: forest.head(), pieces });
        bootstrap::write_manifest(store, Arc::clone(keys), summary, Salt::fresh(&mut rng))?;
        if list_objects(store)?.len() != leaves.len() + usize::from(layout.pieces) {
            return Err(Error::Refused(format!(
                "another command is writing to {name}. Run this one again, alone"
            )));
        }
        Ok(())
    }

    /// Makes the place a store.
    pub(crate) fn write_header(&self, layout: &Layout, keys: &Keys) -> Result<()> {
        self.home.forget(&self.location.canonical())?;
        header::write(&*self.store, keys, &encode(layout), &self.location.to_string())?;
        Ok(self.home.remember(&self.location.canonical(), keys.id())?)
    }
}
