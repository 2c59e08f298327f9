//! `tacit import` of a folder. It looks at every name first, and then reads the files.

use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use tacit_db::{Error, FileWrite, Location, Settings, Vault};
use tacit_files::{Destination, Folder, Importer, Item, Totals, Upload};

use super::import_destination::{self, HAS_FILES};
use crate::options::Create;
use crate::terminal::{self, count, say, size};
use crate::{mounting, report};

const GOES_ON: &str =
    "the import is not finished, and none of it shows yet. Run it again, and it goes on";

/// An earlier try had other files.
#[derive(Debug, thiserror::Error)]
#[error("the folder has changed")]
struct Differs;

pub fn run(vault: &Vault, path: &Path, create: &Create) -> Result<()> {
    let folder = Folder::at(path).with_context(|| format!("cannot read {}", path.display()))?;
    let (place, repository) = (Location::Directory(folder.path().to_owned()), &vault.repository);
    let has_home =
        [repository.home.path(), repository.home.cache()].iter().any(|it| place.contains(it));
    ensure!(
        !place.overlaps(&repository.location) && !has_home,
        "nothing was imported: the store, TACIT_HOME or the cache folder is in that folder, and would \
         change while it is read"
    );
    let is_new = match vault.exists() {
        Err(Error::Log(tacit_log::Error::Unfinished(_))) => true,
        exists => !exists?,
    };
    let totals = match is_new && create.create {
        true => into_new_store(vault, &folder, &mounting::defaults().settings(create))?,
        false => into_store(vault, &folder, create)?,
    };
    say(format_args!("Imported {} with {}.", count(totals.names, "file"), size(totals.bytes)));
    Ok(())
}

fn into_new_store(vault: &Vault, folder: &Folder, settings: &Settings) -> Result<Totals> {
    ensure!(settings.block_size > 0, crate::exit::usage("a block has at least 128 bytes"));
    let totals = folder.measure(settings.block_size).context("nothing was imported")?;
    let destination = Destination::empty(settings.block_size);
    let fill = |sink: &mut dyn FnMut(FileWrite) -> tacit_db::Result<()>| {
        read(folder, (totals, "Reading"), destination, |write| Ok(sink(write)?))
    };
    let info = vault.create_filled((settings, totals.needs), fill, &terminal::watcher());
    let info = info.map_err(|error| explain(error, totals))?;
    say(format_args!(
        "Made a store at {}: {}.",
        vault.repository.location,
        report::capacity(&info)
    ));
    terminal::say_bucket_size(&info);
    terminal::say_where_the_key_is(&info.key_path);
    Ok(totals)
}

fn into_store(vault: &Vault, folder: &Folder, create: &Create) -> Result<Totals> {
    let db = import_destination::open(vault, create, false)?;
    let totals = folder.measure(db.info().block_size).context("nothing was imported")?;
    import_destination::say_pace(db.info(), "folder");
    let upload = || {
        let mut upload = Upload::start(&db)?;
        if upload.destination.has_files {
            bail!("nothing was imported: {HAS_FILES}");
        } else if upload.is_resumed() {
            say("Going on with an import that was interrupted.");
        }
        let same = |is_same: bool| if is_same { Ok(()) } else { Err(anyhow!(Differs)) };
        read(folder, (totals, "Importing"), upload.destination, |write| same(upload.add(write)?))?;
        same(upload.finish()?)
    };
    let uploaded = upload().or_else(|error| {
        if !error.is::<Differs>() {
            return Err(error);
        }
        say("The folder has changed since, so it starts again.");
        upload()
    });
    uploaded.map_err(|error| explain(error, totals))?;
    db.close().context("the import is complete, but the store did not close cleanly")?;
    Ok(totals)
}

/// Gives every key of the folder's files to `write`.
fn read(
    folder: &Folder,
    (totals, action): (Totals, &'static str),
    destination: Destination,
    mut write: impl FnMut(FileWrite) -> Result<()>,
) -> Result<()> {
    /// What a name counts for in the progress, in bytes.
    const NAME_BYTES: u64 = 1024;
    let bar = terminal::progress(action, totals.bytes + totals.names * NAME_BYTES);
    let (mut importer, mut number) = (Importer::new(destination), 0);
    folder.read(|item| {
        bar.inc(if let Item::Data(_, _, data) = &item { data.len() as u64 } else { NAME_BYTES });
        number += 1;
        importer.add(number, item).map_err(anyhow::Error::msg)?.into_iter().try_for_each(&mut write)
    })?;
    importer.finish().map_err(anyhow::Error::msg)?.into_iter().try_for_each(write)
}

fn explain(error: anyhow::Error, totals: Totals) -> anyhow::Error {
    match error.downcast_ref() {
        Some(Error::Full) => anyhow!(
            "the store is full, and the folder needs up to {}. Run `tacit grow`, and then this again",
            size(totals.needs.capacity)
        ),
        Some(Error::Settings(cause)) if cause.contains("--capacity") => {
            error.context(format!("the folder needs up to {}", size(totals.needs.capacity)))
        }
        Some(
            Error::Unknown(_) | Error::Unavailable(_) | Error::Log(tacit_log::Error::Store(_)),
        ) => error.context(GOES_ON),
        _ => error,
    }
}
