//! Collection: publishing a floor, and then deleting what durable records have retired.

use std::ops::Range;

use bytes::Bytes;
use tacit_store::Store;

use crate::floor::{self, FloorName};
use crate::hold::Holds;
use crate::{Chain, Durable, Floor, Mark, Pack, Result, Salt, pack};

/// An object that the log no longer names.
#[derive(Clone, Debug)]
pub struct Garbage {
    /// Its name.
    pub name: String,
    /// The records within which it may have been current. The end is the one that retired it.
    pub life: Range<u64>,
}

struct SealedFloor {
    name: FloorName,
    object: Bytes,
    fences: Vec<u64>,
}

/// Housekeeping that is owed to the store. Running it twice does no harm.
#[derive(Default)]
pub struct Collection {
    floor: Option<SealedFloor>,
    packs: Vec<Pack>,
    garbage: Vec<Garbage>,
}

impl Collection {
    /// Whether there is nothing to do.
    pub fn is_empty(&self) -> bool {
        self.floor.is_none() && self.packs.is_empty() && self.garbage.is_empty()
    }

    /// Adds a floor at the tail of `chain`. Recovery will need only the records after `start`.
    pub fn raise_floor(
        &mut self,
        _: &Durable,
        chain: &Chain,
        start: Mark,
        state: Vec<u8>,
        salt: Salt,
    ) {
        let (name, object) = Floor::seal(chain, start, state, salt);
        let fences = chain.fences().iter().map(|fence| fence.number).collect();
        self.floor = Some(SealedFloor { name, object, fences });
    }

    /// Adds packs to write.
    pub fn add_packs(&mut self, packs: Vec<Pack>) {
        self.packs.extend(packs);
    }

    /// Adds objects to delete, once the record that retired them is durable.
    pub fn retire(&mut self, _: &Durable, garbage: impl IntoIterator<Item = Garbage>) {
        self.garbage.extend(garbage);
    }

    /// Does the work, and returns the garbage that a reader holds. `now` is in Unix milliseconds.
    pub fn run(&self, store: &dyn Store, now: u64) -> Result<Vec<Garbage>> {
        self.packs.iter().try_for_each(|pack| pack.write(store))?;
        if let Some(floor) = &self.floor {
            store.create_once(&floor.name.name(), floor.object.clone())?;
        }
        // A reader that takes a hold after this listing finds the new floor and the retiring
        // records, so it needs nothing that goes below.
        let holds = Holds::read(store, now)?;
        let (held, free): (Vec<_>, Vec<_>) =
            self.garbage.iter().cloned().partition(|garbage| holds.cover(&garbage.life));
        if !free.is_empty() {
            store.delete(&free.into_iter().map(|garbage| garbage.name).collect::<Vec<_>>())?;
        }
        if let Some(floor) = self.floor.as_ref().filter(|_| !holds.cover_everything()) {
            floor.clear_below(store)?;
        }
        Ok(held)
    }
}

impl SealedFloor {
    /// Deletes the records and packs under this floor. The lower floors go last, because the
    /// lowest tells the next collector where an interrupted one began.
    fn clear_below(&self, store: &dyn Store) -> Result<()> {
        let mut lower = floor::list(store)?;
        lower.retain(|floor| floor.at < self.name.at);
        let start = self.name.start;
        let cleared = lower.first().map_or(0, |floor| floor.start.min(start));
        if cleared < start {
            store.trim(cleared + 1..start + 1, &self.fences)?;
        }
        let packs = pack::list(store)?.into_iter().filter(|pack| pack.last <= start);
        let names = packs.map(pack::PackName::name).chain(lower.into_iter().map(FloorName::name));
        Ok(store.delete(&names.collect::<Vec<_>>())?)
    }
}
