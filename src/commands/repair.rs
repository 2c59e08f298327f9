//! `tacit repair`.

use anyhow::Result;
use rustix::process::{getegid, geteuid};
use tacit_db::{FileIndex, Location, Repair};

use crate::losses::Losses;
use crate::options::{Store, vault_at};
use crate::report::Output;
use crate::terminal::{self, count, say};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// A place of this store's backups, to take what is damaged from.
    #[arg(long, value_name = "DEST", visible_alias = "backup")]
    from: Option<Location>,
    /// List what a repair would lose, and change nothing.
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(args: &Args) -> Result<()> {
    let (vault, backups) = (args.store.vault()?, args.from.as_ref().map(vault_at).transpose()?);
    let (mut files, owner) = (Vec::new(), (geteuid().as_raw(), getegid().as_raw()));
    let make_up = |index: FileIndex<'_>, lost: Vec<_>| {
        let inodes;
        (inodes, files) = tacit_files::make_up_inodes(index, &lost, owner);
        inodes
    };
    let backups = backups.as_ref().map(|backups| &backups.repository);
    let Repair { damage, lost, .. } =
        vault.repository.repair((backups, args.dry_run), make_up, &terminal::watcher())?;
    damage.iter().for_each(terminal::warn);
    let objects = count(damage.len() as u64, "damaged object");
    match (damage.is_empty(), args.dry_run) {
        (true, _) => say("No object is damaged."),
        (false, true) => say(format_args!("Found {objects}, and changed nothing.")),
        (false, false) => say(format_args!("Repaired {objects}. The store can be served.")),
    }
    let verdict = match args.dry_run {
        true => "a repair would leave the store without",
        false => "the store has lost",
    };
    Losses { damage, keys: lost, files, ..Losses::default() }.report(&args.output, verdict)
}
