//! One database over several stores.
//!
//! A spread is a numbered, sealed list of the stores besides the first. A bucket's name says which
//! spread it was written to, and each of those stores has a part of it under that name. All other
//! objects are in the first store.

mod striped;
mod stripes;

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_store::{Error as StoreError, Location, Ranges, Store};

use crate::keys::generation_of;
use crate::{Error, Keys, Kind, Result, Salt, decode, encode, header, name_fields};

pub(crate) const FOLDER: &str = "spread";
/// The folder whose one name says which database a store besides the first belongs to.
const CLAIMS: &str = "claim";
/// The most stores, the first included.
const MAX_STORES: usize = 32;

/// How to reach a store.
pub type Connect = Box<dyn Fn(&Location) -> tacit_store::Result<Arc<dyn Store>> + Send + Sync>;

/// A database's stores, as one.
pub struct Striped {
    first: Arc<dyn Store>,
    pub(crate) keys: Arc<Keys>,
    slot_bytes: usize,
    connect: Connect,
    /// The spreads that have been read, and the stores whose claims have been seen.
    spreads: Mutex<BTreeMap<u16, Vec<Location>>>,
    others: Mutex<BTreeMap<String, Arc<dyn Store>>>,
    /// The last batch of ranges that failed, and what had arrived of it.
    unfinished: Mutex<Option<(Vec<Ranges>, Arrived)>>,
}

/// For each store's share of a batch, its bytes if they have come.
type Arrived = Vec<Option<Vec<u8>>>;

fn name(number: u16) -> String {
    format!("{FOLDER}/{number:04x}")
}

fn claims(store: &dyn Store) -> Result<Vec<String>> {
    let is_claim =
        |name: &String| name.len() == CLAIMS.len() + 33 && name_fields::<1>(name).is_some();
    Ok(store.list(CLAIMS)?.into_iter().filter(is_claim).collect())
}

/// Fails if a place with no header is a store besides some database's first.
pub(crate) fn check_unclaimed(store: &dyn Store, location: &str) -> Result<()> {
    if claims(store).is_ok_and(|claims| !claims.is_empty()) {
        return Err(Error::Spread(format!(
            "{location} holds a part of a database, and was left as it is. Name that database's first store"
        )));
    }
    Ok(())
}

impl Striped {
    /// It reaches each other store when a bucket first leads there.
    pub fn new(
        first: Arc<dyn Store>,
        keys: Arc<Keys>,
        slot_bytes: usize,
        connect: Connect,
    ) -> Self {
        let (spreads, others) = (Mutex::new([(0, Vec::new())].into()), Mutex::default());
        Self { first, keys, slot_bytes, connect, spreads, others, unfinished: Mutex::default() }
    }

    /// The stores of a spread, besides the first.
    pub fn locations(&self, number: u16) -> Result<Vec<Location>> {
        if let Some(locations) = self.spreads.lock().get(&number) {
            return Ok(locations.clone());
        }
        let name = name(number);
        let mut sealed = self.first.get(&name)?;
        let texts: Vec<String> =
            decode(self.keys.open(Kind::Spread, name.as_bytes(), &mut sealed, &name)?, &name)?;
        let locations =
            texts.iter().map(|text| text.parse()).collect::<tacit_store::Result<Vec<_>>>()?;
        self.spreads.lock().insert(number, locations.clone());
        Ok(locations)
    }

    fn numbers(&self) -> Result<Vec<u16>> {
        let number = |found: &String| {
            name_fields::<1>(found)?[0].try_into().ok().filter(|&it| name(it) == *found)
        };
        Ok(self.first.list(FOLDER)?.iter().filter_map(number).collect())
    }

    /// The stores that any spread has had.
    pub fn ever_listed(&self) -> Result<Vec<Location>> {
        let spreads = self.numbers()?.into_iter().map(|number| self.locations(number));
        Ok(spreads.collect::<Result<Vec<_>>>()?.concat())
    }

    /// Writes a spread, and returns its number, which is above `after`. A [`ReconfigRequest`](crate::ReconfigRequest)
    /// puts it to use.
    pub fn publish(&self, after: u16, locations: &[Location], salt: Salt) -> Result<u16> {
        let number = self.numbers()?.into_iter().fold(after, u16::max).checked_add(1);
        let Some(number) = number.filter(|_| locations.len() < MAX_STORES) else {
            return Err(Error::Spread(format!(
                "a database has at most {MAX_STORES} stores, and 65,535 changes to them"
            )));
        };
        let texts: Vec<String> = locations.iter().map(ToString::to_string).collect();
        let name = name(number);
        let sealed =
            self.keys.seal(Kind::Spread, salt, name.as_bytes(), |out| out.extend(encode(&texts)));
        Ok(self.first.create_once(&name, sealed.into()).map(|()| number)?)
    }

    /// The spreads that an earlier key than the current one has sealed.
    pub fn of_earlier_keys(&self) -> Result<Vec<u16>> {
        let mut earlier = Vec::new();
        for number in self.numbers()? {
            if generation_of(&self.first.get(&name(number))?) < Some(self.keys.current().number()) {
                earlier.push(number);
            }
        }
        Ok(earlier)
    }

    /// Deletes spreads that no bucket has.
    pub fn forget(&self, numbers: &[u16]) -> Result<()> {
        Ok(self.first.delete(&numbers.iter().copied().map(name).collect::<Vec<_>>())?)
    }

    fn claim_name(&self) -> String {
        format!("{CLAIMS}/{}", self.keys.id())
    }

    /// Makes an empty place, or one that was drained, this database's. `prepare` makes the place.
    pub fn claim(
        &self,
        location: &Location,
        salt: Salt,
        prepare: impl FnOnce() -> tacit_store::Result<()>,
    ) -> Result<()> {
        let store = (self.connect)(location)?;
        prepare()?;
        if claims(&*store)? == [self.claim_name()] {
            return self.check_no_alias(location, &*store, salt);
        }
        let is_taken = match header::check_empty(&*store, "") {
            Err(Error::NotEmpty { .. } | Error::Spread(_) | Error::Unfinished(_)) => true,
            checked => checked.and_then(|()| header::read(&*store))?.is_some(),
        };
        if is_taken {
            return Err(Error::Spread(format!(
                "{location} holds a database, or a part of one. It was left as it is. Choose an empty place"
            )));
        }
        Ok(store.create_once(&self.claim_name(), Bytes::new())?)
    }

    /// Two stripes of a bucket cannot be in one place, whatever it is called.
    fn check_no_alias(&self, location: &Location, store: &dyn Store, salt: Salt) -> Result<()> {
        let (listed, probe) = (self.ever_listed()?, format!("probe/{}", hex::encode(salt.0)));
        store.create_once(&probe, Bytes::new())?;
        let shows_it = |other: &&Location| self.other(other).is_ok_and(|it| it.get(&probe).is_ok());
        let alias = listed.iter().filter(|&other| other != location).find(shows_it);
        store.delete(&[probe])?;
        alias.map_or(Ok(()), |alias| {
            Err(Error::Spread(format!("{location} is another name for {alias}. Use that one")))
        })
    }

    /// A store besides the first. Its claim keeps a disk that is not mounted from passing for it.
    fn other(&self, location: &Location) -> tacit_store::Result<Arc<dyn Store>> {
        let place = location.to_string();
        if let Some(store) = self.others.lock().get(&place) {
            return Ok(Arc::clone(store));
        }
        let store = (self.connect)(location)?;
        match store.get(&self.claim_name()) {
            Err(StoreError::NotFound(_)) => Err(StoreError::Failed(format!(
                "{place} is one of this database's stores, and its objects are not there. Check \
                 that the storage is mounted and intact"
            ))),
            found => found.map(|_| Arc::clone(self.others.lock().entry(place).or_insert(store))),
        }
    }

    /// The bytes that the stores of a spread have room for together, if any of them has a limit.
    pub fn room_in(&self, spread: u16) -> Result<Option<u64>> {
        let (others, mut rooms) = (self.locations(spread)?, vec![self.first.room()?]);
        for location in &others {
            rooms.push(self.other(location)?.room()?);
        }
        // No store has a larger share of a bucket than the others would have without the first.
        let shares = others.len().max(1) as u64;
        Ok(rooms.into_iter().flatten().min().map(|least| least.saturating_mul(shares)))
    }

    /// Checks that this machine can reach every store of a spread.
    pub(crate) fn reach(&self, number: u16) -> Result<()> {
        let locations = self.locations(number)?;
        Ok(locations.iter().try_for_each(|location| self.other(location).map(drop))?)
    }
}
