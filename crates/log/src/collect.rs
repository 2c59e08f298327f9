//! Collection: publishing a manifest, and then deleting what durable records have retired.

use std::ops::Range;

use bytes::Bytes;
use tacit_store::Store;

use crate::lease::ReadLeases;
use crate::manifest::{self, ManifestName};
use crate::{Chain, Durable, Manifest, Mark, Pack, Result, Salt, pack};

/// An object that the log no longer names.
#[derive(Clone, Debug)]
pub struct Garbage {
    /// Its name.
    pub name: String,
    /// The records within which it may have been current. The end is the one that retired it.
    pub life: Range<u64>,
}

struct SealedManifest {
    name: ManifestName,
    object: Bytes,
    fences: Vec<u64>,
}

/// Housekeeping that is owed to the store. Running it twice does no harm.
#[derive(Default)]
pub struct Collection {
    manifest: Option<SealedManifest>,
    packs: Vec<Pack>,
    garbage: Vec<Garbage>,
}

impl Collection {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.manifest.is_none() && self.packs.is_empty() && self.garbage.is_empty()
    }

    /// Adds a manifest at the tail of `chain`. Recovery will need only the records after `start`.
    pub fn publish_manifest(
        &mut self,
        _: &Durable,
        chain: &Chain,
        start: Mark,
        state: Vec<u8>,
        salt: Salt,
    ) {
        let (name, object) = Manifest::seal(chain, start, state, salt);
        let fences = chain.fences().iter().map(|fence| fence.number).collect();
        self.manifest = Some(SealedManifest { name, object, fences });
    }

    /// Adds packs to write.
    pub fn add_packs(&mut self, packs: Vec<Pack>) {
        self.packs.extend(packs);
    }

    /// Adds objects to delete, once the record that retired them is durable.
    pub fn retire(&mut self, _: &Durable, garbage: impl IntoIterator<Item = Garbage>) {
        self.garbage.extend(garbage);
    }

    /// Does the work, and returns the garbage that a reader has leased. `now` is in Unix milliseconds.
    pub fn run(&self, store: &dyn Store, now: u64) -> Result<Vec<Garbage>> {
        self.packs.iter().try_for_each(|pack| pack.write(store))?;
        if let Some(manifest) = &self.manifest {
            store.create_once(&manifest.name.name(), manifest.object.clone())?;
        }
        // A reader that takes a lease after this listing finds the new manifest and the retiring
        // records, so it needs nothing that goes below.
        let leases = ReadLeases::read(store, now)?;
        let (leased, free): (Vec<_>, Vec<_>) =
            self.garbage.iter().cloned().partition(|garbage| leases.cover(&garbage.life));
        if !free.is_empty() {
            store.delete(&free.into_iter().map(|garbage| garbage.name).collect::<Vec<_>>())?;
        }
        if let Some(manifest) = self.manifest.as_ref().filter(|_| !leases.cover_everything()) {
            manifest.clear_below(store)?;
        }
        Ok(leased)
    }
}

impl SealedManifest {
    /// Deletes the records and packs under this manifest. The lower manifests go last, because the
    /// lowest tells the next collector where an interrupted one began.
    fn clear_below(&self, store: &dyn Store) -> Result<()> {
        let mut lower = manifest::list(store)?;
        lower.retain(|manifest| manifest.at < self.name.at);
        let start = self.name.start;
        let cleared = lower.first().map_or(0, |manifest| manifest.start.min(start));
        if cleared < start {
            store.trim(cleared + 1..start + 1, &self.fences)?;
        }
        let packs = pack::list(store)?.into_iter().filter(|pack| pack.last <= start);
        let names =
            packs.map(pack::PackName::name).chain(lower.into_iter().map(ManifestName::name));
        Ok(store.delete(&names.collect::<Vec<_>>())?)
    }
}
