//! `tacit cluster client`.

use anyhow::{Result, ensure};
use tacit_cluster::{Rights, check_client_name, parse_rights};

use super::options::Dir;
use crate::options::Store;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// The name that GRANT and the config's `banned` know it by.
    name: String,
    /// What it may do: read or write every key, use the keys granted to it, or be an admin, which
    /// may also grant. Join several with commas.
    #[arg(long, value_name = "read,write,granted,admin", value_parser = parse_rights)]
    rights: Rights,
    #[command(flatten)]
    dir: Dir,
}

pub fn run(args: &Args) -> Result<()> {
    check_client_name(args.name.as_bytes())?;
    let (owner, folder) = (args.store.cluster()?, args.dir.folder());
    args.dir.config_of(&owner)?;
    let path = folder.client_path(&args.name);
    ensure!(
        !path.exists(),
        "{} exists, and its copies would keep their rights. Choose another name, and add this one to \
         `banned` in the config",
        path.display()
    );
    folder.add_client(&owner, &args.name, args.rights)?;
    let (path, name) = (path.display(), &args.name);
    say(format_args!("Wrote {path}, for `tacit cluster gateway --client {name}`."));
    Ok(())
}
