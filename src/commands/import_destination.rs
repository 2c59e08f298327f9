//! The store that an import goes into, whether it is of a file or of a folder.

use anyhow::{Result, anyhow};
use tacit_db::{Db, Error, Info, Vault};

use crate::exit::Exit;
use crate::options::Create;
use crate::{pace, terminal};

pub const HAS_FILES: &str = "the store has files already, or snapshots of some. Import into a new store, \
                             or delete them through a mount and with `tacit snapshot delete`";

/// Becomes the writer of a store that may just have been `created`.
pub fn open(vault: &Vault, create: &Create, created: bool) -> Result<Db> {
    let db = vault.open_beside_no_other().map_err(|error| match error {
        Error::Log(tacit_log::Error::Locked | tacit_log::Error::Contended) => Exit::InUse.because(
            "nothing was imported: a server is already serving this store. Stop it, import, and start it again. While \
             it runs, send it records as commands, as `redis-cli --pipe` does, and copy files to its mount",
        ).into(),
        error => anyhow!(error),
    })?;
    crate::allocator::set_memory(db.info().memory);
    if created {
        terminal::say(format_args!("Made a store at {}.", vault.repository.location));
        terminal::say_bucket_size(db.info());
        terminal::say_where_the_key_is(&db.info().key_path);
    } else {
        create.warn_of_other_sizes(db.info());
    }
    terminal::warn_if_unpinned(db.info().pinned, db.info().last_written);
    Ok(db)
}

/// Says so if the pace is not the store's own. The `source` is a file or a folder.
pub fn say_pace(info: &Info, source: &str) {
    let own = info.remembered_pace.clone().unwrap_or_default();
    let (now, usual) = (pace::spelling(&info.pace), pace::spelling(&own));
    if info.pace.shows_more_than(&own) {
        terminal::warn(format_args!(
            "importing at the pace `{now}`, which shows the store more of this {source}'s size \
             than its own pace would. The store keeps its own, `{usual}`"
        ));
    } else if info.pace != own {
        terminal::say(format_args!(
            "Importing at the pace `{now}`. The store keeps its own, `{usual}`."
        ));
    }
}
