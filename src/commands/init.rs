//! `tacit init`.

use anyhow::Result;
use tacit_db::Vault;

use crate::options::{Sizes, Store};
use crate::{globals, report, terminal};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Ask at the terminal for a passphrase for the key.
    #[arg(long)]
    ask_passphrase: bool,
    #[command(flatten)]
    sizes: Sizes,
}

pub fn run(args: &Args) -> Result<()> {
    let vault =
        Vault::new(args.store.location.clone(), globals::home_asking(args.ask_passphrase)?)?;
    let info = vault.init(&args.sizes.or(&Default::default()))?;
    let (location, capacity) = (&args.store.location, report::capacity(&info));
    terminal::say(format_args!("Made a store at {location}: {capacity}."));
    terminal::say_bucket_size(&info);
    terminal::say_where_the_key_is(&info.key_path);
    Ok(())
}
