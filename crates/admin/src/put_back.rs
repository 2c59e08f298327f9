//! Putting back from the local copy or a backup the objects that a store needs before its buckets can be read.

use std::sync::Arc;

use tacit_copy::Folder;
use tacit_epoch::{Identity, Summary};
use tacit_home::name_of_retired;
use tacit_kv::{Error, Result};
use tacit_log::{Manifest, Replay, header, pack};
use tacit_store::Store;

use crate::repair::beyond_repair;
use crate::{Repository, Snapshot};

/// A place of backups, as a source of objects. None is believed before it has passed its seal.
pub(crate) struct Spares(Repository);

impl Spares {
    pub fn open(place: &Repository) -> Result<Self> {
        place.backups().map(|_| Self(place.clone()))
    }

    pub fn find(&self, name: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.0.store.find(name)?)
    }

    /// The latest backup. A loss is final, so one that cannot be used is not passed over.
    pub fn latest(&self) -> Result<Snapshot> {
        let refusal = |cause: &str| {
            Error::Refused(format!(
                "no bucket was changed, because the latest backup in {} {cause}. `tacit restore --backup` \
                 makes a store of any backup. A repair without --from gives up what is damaged",
                self.0.location
            ))
        };
        self.0.snapshot_of_backup(None).map(|(_, snapshot)| snapshot).map_err(|error| match error {
            Error::Log(tacit_log::Error::Key(_)) => {
                refusal("is from before a key rotation, which changed every block's label")
            }
            Error::Log(tacit_log::Error::Damaged(what)) => {
                refusal(&format!("is damaged too: {what}"))
            }
            error => error,
        })
    }

    /// Does so for the header and the retired keys, and returns the damage.
    pub fn put_header_back(&self, place: &Repository, is_trial: bool) -> Result<Vec<String>> {
        let (store, location) = (&*place.store, &place.location);
        let header =
            header::read(&*self.0.store)?.ok_or_else(|| tacit_log::Error::malformed("a backup"))?;
        let (id, ring) = (header.id, place.home.keyring(header.id)?);
        let unlocked = place.unlock().map(|(keys, _)| keys.id());
        let opens = |keys| Replay::opens(store, Arc::new(keys));
        if unlocked.as_ref().is_ok_and(|own| *own == id) {
            return Ok(Vec::new());
        } else if unlocked.is_ok() {
            let backups = &self.0.location;
            return Err(Error::Refused(format!(
                "{backups} holds the backups of another store than {location}"
            )));
        } else if is_trial || !ring.keys(id, ring.generation(), true).is_some_and(opens) {
            return unlocked.map(|_| Vec::new());
        }
        let (retired, mut damage) = (name_of_retired(ring.generation()), Vec::new());
        let is_sound = |generation| {
            ring.settings(&*self.0.store, header.clone(), generation).is_ok_and(|it| it.is_some())
        };
        for (name, copy, generation) in
            [(header::NAME, header::COPY, 0), (&retired, &retired, ring.generation())]
        {
            if let Some(sound) = self.find(copy)?.filter(|_| is_sound(generation))
                && store.find(name)?.as_ref() != Some(&sound)
            {
                damage.push(replace(store, name, sound)?);
            }
        }
        Ok(damage)
    }
}

/// An object from the local copy or else from the backups, if either has one that `passes`.
pub(crate) fn sound_spare(
    name: &str,
    (copy, spares): (&Folder, Option<&Spares>),
    passes: impl Fn(&[u8]) -> bool,
) -> Result<Option<Vec<u8>>> {
    match (copy.find(name).filter(|it| passes(it)), spares) {
        (None, Some(spares)) => Ok(spares.find(name)?.filter(|it| passes(it))),
        (found, _) => Ok(found),
    }
}

/// Gives a name its own bytes again, and returns the damage.
fn replace(store: &dyn Store, name: &str, sound: Vec<u8>) -> Result<String> {
    store.put_back(name, sound.into())?;
    Ok(format!("{name} was missing or altered"))
}

/// Does so for the pieces of the checkpoint, and deletes damaged packs. Returns the damage.
pub(crate) fn for_recovery(
    store: &dyn Store,
    Identity { keys, layout, .. }: &Identity,
    sources: (&Folder, Option<&Spares>),
    is_trial: bool,
) -> Result<Vec<String>> {
    let (manifest, mut damage) =
        (Manifest::highest(store, keys).map_err(beyond_repair)?, Vec::new());
    let mendable = |what: String| {
        Error::Refused(format!(
            "{what}. That loses nothing, but a trial cannot see past it. Run the repair"
        ))
    };
    for note in Summary::of(&manifest, layout.clone())?.pieces.notes {
        let (name, passes) =
            (note.name(), |object: &[u8]| note.open(keys, &mut object.to_vec()).is_ok());
        if !store.find(&name)?.is_some_and(|object| passes(&object))
            && let Some(sound) = sound_spare(&name, sources, passes)?
        {
            if is_trial {
                return Err(mendable(format!(
                    "{name} is damaged, and there is a sound copy of it"
                )));
            }
            damage.push(replace(store, &name, sound)?);
        }
    }
    let end = |avoids_packs: bool| {
        let mut replay = Replay::above(store, Arc::clone(keys), &manifest)?;
        if avoids_packs {
            replay.avoid_packs();
        }
        replay.skip_to_end(|| Ok(()))
    };
    if let Err(tacit_log::Error::Damaged(what)) = end(false)
        && end(true).is_ok()
    {
        let what = format!("a pack, which only copies the log, is damaged: {what}");
        if is_trial {
            return Err(mendable(what));
        }
        pack::delete_all(store)?;
        damage.push(what);
    }
    Ok(damage)
}
