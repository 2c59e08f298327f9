//! `tacit worker`.

use anyhow::Result;
use tacit_workers::WorkerClient;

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
    tacit_net::is_address(text.trim())
        .then(|| text.trim().to_owned())
        .ok_or("write a host and a port, such as proxy.internal:7380")
}

pub fn run(args: &Args) -> Result<()> {
    let (worker, runtime) =
        (WorkerClient::new(&args.store.vault()?)?, tokio::runtime::Runtime::new()?);
    let worked = runtime.block_on(async {
        let mut stop = Stop::listen()?;
        say(format_args!("Ready to work for {}", args.server));
        stop.unless(worker.work_for(&args.server)).await;
        Ok(())
    });
    // The server does again what is under way.
    runtime.shutdown_background();
    worked
}
