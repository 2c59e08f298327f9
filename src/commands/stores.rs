//! `tacit stores`.

use anyhow::Result;
use tacit_db::Location;

use crate::options::Store;
use crate::report::Output;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Give this empty store a share of the buckets.
    #[arg(long, value_name = "OTHER", conflicts_with = "drain")]
    add: Option<Location>,
    /// Move every bucket off this store, and wait until that is done.
    #[arg(long, value_name = "OTHER")]
    drain: Option<Location>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<()> {
    let vault = args.store.vault()?;
    if let Some(other) = &args.add {
        vault.add_store(other)?;
        say(format_args!(
            "{other} takes a share of each bucket from now on. Losing it loses the database."
        ));
    } else if let Some(other) = &args.drain {
        vault.drain_store(other, &mut terminal::evictions("Draining"))?;
        say(format_args!("{other} is drained, and may be deleted."));
    }
    let stores = vault.stores()?;
    if stores.is_draining {
        terminal::warn(
            "a store that is being drained is still needed too. Run that --drain again to wait for it",
        );
    }
    let all = [&args.store.location].into_iter().chain(&stores.active);
    let all: Vec<_> = all.map(ToString::to_string).collect();
    let json = serde_json::json!({ "stores": all, "draining": stores.is_draining });
    args.output.print(all.join("\n") + "\n", &json)
}
