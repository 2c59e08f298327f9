//! What a store holds of its own keys: for each later one, the settings and all the keys before it.
//!
//! Creating that object begins a rotation, and an empty one beside it says that the rotation ended.

use bytes::Bytes;
use tacit_log::header::{Header, RETIRED_KEYS as FOLDER};
use tacit_log::{Error, Keys, Kind, MasterKey, Result, Salt, StoreId, TAG_BYTES, name_fields};
use tacit_store::{Error as StoreError, Store};
use zeroize::Zeroizing;

use super::{Keyring, RecoveryKey};

/// The name of the object that holds the keys before this generation.
pub fn name(generation: u16) -> String {
    format!("{FOLDER}/{generation:04x}")
}

fn end_name(generation: u16) -> String {
    format!("{}-done", name(generation))
}

fn generations(store: &dyn Store) -> Result<Vec<u16>> {
    let number = |found: &String| {
        name_fields::<1>(found)?[0].try_into().ok().filter(|&it| name(it) == *found)
    };
    Ok([0].into_iter().chain(store.list(FOLDER)?.iter().filter_map(number)).collect())
}

/// The last generation of key that a place has begun, which must be no later than `known`.
fn latest_of(store: &dyn Store, known: u16) -> Result<u16> {
    let latest = generations(store)?.into_iter().max().filter(|latest| *latest <= known);
    latest.ok_or_else(|| Error::NewerKey("the store".to_owned()))
}

/// Copies what recovering these keys needs.
pub fn copy_retired(from: &dyn Store, to: &dyn Store, keys: &Keys) -> Result<()> {
    let generation = keys.current().number();
    if generation > 0 {
        match to.create_once(&name(generation), from.get(&name(generation))?.into()) {
            // Whoever opens it names the damage.
            Err(StoreError::Exists(_)) => {}
            created => created?,
        }
        if !keys.is_rotating() {
            to.create_once(&end_name(generation), Bytes::new())?;
        }
    }
    Ok(())
}

/// The earlier keys and the settings, if `master` is the key of this generation.
fn open(
    id: StoreId,
    generation: u16,
    master: &MasterKey,
    object: Vec<u8>,
) -> Option<(Keyring, Vec<u8>)> {
    let mut object = Zeroizing::new(object);
    // The earlier keys are not known yet, and play no part in opening it.
    let keys = Keys::rotated(id, &vec![master.clone(); usize::from(generation) + 1], false);
    let contents = keys.open(Kind::Retired, b"", &mut object, "").ok()?;
    let (earlier, settings) = contents.split_at_checked(32 * usize::from(generation))?;
    Some((Keyring::split(earlier, false)?, settings.to_vec()))
}

impl Keyring {
    /// The keys of a store, and its settings. `None` means that it has other keys.
    pub(crate) fn unlock(
        &self,
        store: &dyn Store,
        header: Header,
    ) -> Result<Option<(Keys, Vec<u8>)>> {
        let (id, latest) = (header.id, self.generation());
        let (generation, is_rotating) = match self.is_rotating {
            true if store.find(&name(latest))?.is_none() => (latest - 1, false),
            // Another machine may have ended it.
            true => (latest, store.find(&end_name(latest))?.is_none()),
            false => (latest, false),
        };
        latest_of(store, generation)?;
        let settings = self.settings(store, header, generation)?;
        Ok(self.keys(id, generation, is_rotating).zip(settings))
    }

    /// The latest key that a store or a place of backups has taken on.
    pub fn recovery_key(&self, place: &dyn Store) -> Result<RecoveryKey> {
        Ok(RecoveryKey(self.master(latest_of(place, self.generation())?).clone()))
    }

    /// The settings, as the key of one generation has sealed them.
    pub fn settings(
        &self,
        store: &dyn Store,
        header: Header,
        generation: u16,
    ) -> Result<Option<Vec<u8>>> {
        let (id, Some(master)) = (header.id, self.masters.get(usize::from(generation))) else {
            return Ok(None);
        };
        Ok(match generation {
            0 => header.open(&Keys::new(id, master)),
            _ => open(id, generation, master, store.get(&name(generation))?).map(|found| found.1),
        })
    }

    /// Has the store take on the key of the rotation that has begun, unless it has a key in its place.
    pub fn publish(
        &self,
        store: &dyn Store,
        id: StoreId,
        settings: &[u8],
        salt: Salt,
    ) -> Result<()> {
        let earlier = Self::join(&self.masters[..self.masters.len() - 1]);
        let sealed = self.latest_alone(id).seal(Kind::Retired, salt, b"", |out| {
            out.reserve_exact(earlier.len() + settings.len() + TAG_BYTES);
            out.extend(earlier.iter().chain(settings));
        });
        match store.create(&name(self.generation()), sealed.into()) {
            Err(StoreError::Exists(_)) => Ok(()),
            created => Ok(created?),
        }
    }

    /// Ends a rotation, once no object of the key before is left.
    pub fn end_rotation(&mut self, store: &dyn Store) -> Result<()> {
        store.create_once(&end_name(self.generation()), Bytes::new())?;
        self.is_rotating = false;
        Ok(())
    }

    /// All the keys up to this one, from a store or a place of backups.
    pub fn recover(store: &dyn Store, header: &Header, key: &RecoveryKey) -> Result<Self> {
        let (generations, RecoveryKey(master)) = (generations(store)?, key);
        for &generation in &generations {
            let found = match generation {
                0 => header.clone().open(&Keys::new(header.id, master)).map(|_| Vec::new()),
                _ => open(header.id, generation, master, store.get(&name(generation))?)
                    .map(|it| it.0.masters),
            };
            let Some(mut masters) = found else { continue };
            if !header.is_of_backups && generations.last() != Some(&generation) {
                return Err(Error::Key(
                    "that recovery key has been retired. Use the one that `tacit key rotate` printed last".into(),
                ));
            }
            masters.push(master.clone());
            let is_rotating = generation > 0 && store.find(&end_name(generation))?.is_none();
            return Ok(Self { masters, is_rotating });
        }
        Err(Error::Key(
            "that recovery key does not open this place: it is another store's, or from a later rotation than any \
             backup here, or the header is damaged. Nothing was changed".into(),
        ))
    }
}
