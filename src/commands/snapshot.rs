//! `tacit snapshot`.

use anyhow::{Context, Result, anyhow};
use serde_json::json;
use tacit_db::{Error, Vault};
use tacit_files::{Snapshot, WriteBack};
use tokio::runtime::Runtime;

use crate::control::{self, Reply, Request};
use crate::exit::Exit;
use crate::files::Files;
use crate::options::Store;
use crate::report::{self, Output};
use crate::schedule;
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store what is buffered, and take a snapshot. It appears in the mount as .snapshots/NAME.
    Create {
        #[command(flatten)]
        store: Store,
        /// Its name [default: the time in UTC].
        #[arg(value_parser = parse_name)]
        name: Option<String>,
    },
    /// List the snapshots, oldest first.
    List {
        #[command(flatten)]
        store: Store,
        #[command(flatten)]
        output: Output,
    },
    /// Delete a snapshot, and free the room that only it needed.
    Delete(Named),
    /// Make the files what a snapshot shows. What has changed since the latest snapshot is lost.
    Revert(Named),
}

#[derive(clap::Args)]
pub struct Named {
    #[command(flatten)]
    store: Store,
    /// The snapshot.
    #[arg(value_parser = parse_name)]
    name: String,
}

fn parse_name(name: &str) -> Result<String, &'static str> {
    let rule = "a name has 1 to 255 bytes, with no / and no control character, and is not . or ..";
    Snapshot::is_name(name).then(|| name.to_owned()).ok_or(rule)
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Create { store, name } => {
            let name = name.clone().unwrap_or_else(|| report::time(schedule::now() * 1000));
            perform(store, Request::Create(name.clone()))?;
            say(format_args!("Took the snapshot {name}."));
        }
        Command::Delete(Named { store, name }) => {
            perform(store, Request::Delete(name.clone()))?;
            say(format_args!("Deleted the snapshot {name}."));
        }
        Command::Revert(Named { store, name }) => {
            perform(store, Request::Revert(name.clone()))?;
            say(format_args!("The files are as in the snapshot {name}."));
        }
        Command::List { store, output } => {
            let all = perform(store, Request::List)?.into_iter();
            let all: Vec<_> = all.map(|(name, time)| (name, report::time(time * 1000))).collect();
            let each = all.iter().map(|(name, time)| json!({ "name": name, "time": time }));
            let json = json!({ "snapshots": each.collect::<Vec<_>>() });
            output.print(report::table(all), &json)?;
        }
    }
    Ok(())
}

fn perform(store: &Store, request: Request) -> Result<Vec<(String, u64)>> {
    let (vault, runtime) =
        (store.vault()?, tokio::runtime::Builder::new_current_thread().enable_all().build()?);
    let (_, keys, home) = vault.parts()?;
    let reply = match runtime.block_on(control::ask(&home.key_path(keys.id()), &request))? {
        Some(reply) => reply,
        None => perform_alone(&vault, &runtime, request)?,
    };
    reply.map_err(anyhow::Error::msg)
}

/// With no server, this process is the store's writer for a moment.
fn perform_alone(vault: &Vault, runtime: &Runtime, request: Request) -> Result<Reply> {
    let db = vault.open_beside_no_other().map_err(|error| match error {
        Error::Log(tacit_log::Error::Locked | tacit_log::Error::Contended) => Exit::InUse.because(
            "the store is in use, and no server of it answers here. Run this on the machine of its server, \
             with the same TACIT_HOME, once that is ready",
        ).into(),
        error => anyhow!(error),
    })?;
    terminal::warn_if_unpinned(db.info().pinned, db.info().last_written);
    let reply = runtime.block_on(Files::own(&db, WriteBack::Off).perform(request));
    db.close().context("the store did not close cleanly").map(|()| reply)
}
