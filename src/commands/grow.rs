//! `tacit grow`.

use anyhow::Result;

use crate::options::{Store, parse_size};
use crate::terminal::{self, say, size};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Double until the capacity is at least this [default: double once].
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    capacity: Option<u64>,
}

pub fn run(args: &Args) -> Result<()> {
    let capacity = args.store.vault()?.grow(args.capacity, &mut terminal::evictions("Growing"))?;
    say(format_args!("The store at {} has a capacity of {}.", args.store.location, size(capacity)));
    Ok(())
}
