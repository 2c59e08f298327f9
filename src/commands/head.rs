//! `tacit head`.

use anyhow::Result;
use tacit_db::Fingerprint;

use crate::options::Store;
use crate::report::Output;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// What this command printed earlier at another site. It fails unless the history includes that.
    #[arg(value_name = "FINGERPRINT")]
    other: Option<Fingerprint>,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<()> {
    let vault = args.store.vault()?;
    let history = vault.history()?;
    if !history.pinned {
        terminal::warn_if_unpinned(
            false,
            vault.repository.snapshot_on_trust()?.state.index.last_written,
        );
    }
    if let Some(other) = args.other {
        history.includes(other)?;
        say(format_args!("The history that this machine is shown includes {other}."));
    }
    let head = history.head().to_string();
    args.output.print(
        format_args!("{head}\n"),
        &serde_json::json!({ "fingerprint": head, "pinned": history.pinned }),
    )
}
