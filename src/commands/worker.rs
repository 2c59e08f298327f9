//! `tacit worker`.

use anyhow::Result;
use tacit_workers::Shift;

use crate::options::Store;
use crate::stop::Stop;
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    /// Where the store's server listens for workers: its --workers.
    #[arg(long, value_name = "HOST:PORT", value_parser = parse_address)]
    server: String,
}

fn parse_address(text: &str) -> Result<String, &'static str> {
    let parts = text.trim().rsplit_once(':');
    let is_sound = parts.is_some_and(|(host, port)| {
        !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok()
    });
    is_sound
        .then(|| text.trim().to_owned())
        .ok_or("write a host and a port, such as proxy.internal:7380")
}

pub fn run(args: &Args) -> Result<()> {
    let (shift, runtime) = (Shift::new(&args.store.vault()?)?, tokio::runtime::Runtime::new()?);
    let worked = runtime.block_on(async {
        let mut stop = Stop::listen()?;
        say(format_args!("Ready to work for {}", args.server));
        stop.unless(shift.work_for(&args.server)).await;
        Ok(())
    });
    // The server does again what is under way.
    runtime.shutdown_background();
    worked
}
