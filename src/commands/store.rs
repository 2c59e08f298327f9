//! `tacit store`.

use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tacit_store::{AccessControl, DEFAULT_PORT, Daemon};
use tokio::net::TcpListener;

use crate::stop::Stop;
use crate::terminal::{self, say};

#[derive(clap::Args)]
pub struct Args {
    /// Where the daemon keeps its stores, and the list of its clients.
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Where to listen. Port 0 picks a free port.
    #[arg(long, value_name = "ADDRESS", default_value_t = format!("0.0.0.0:{DEFAULT_PORT}"))]
    listen: String,
    /// Do not serve, but admit one more client and print its access file. The first makes DIR.
    #[arg(long, value_name = "NAME", conflicts_with = "listen")]
    admit: Option<String>,
}

pub fn run(args: &Args) -> Result<()> {
    if let Some(name) = &args.admit {
        let file = AccessControl::admit(&args.folder, name)?;
        io::stdout().write_all(file.as_bytes()).map_err(terminal::output_error)?;
        say(
            "On the client, keep this as TACIT_HOME/access/HOST-PORT.pem, with the daemon's address.",
        );
        return Ok(());
    }
    let daemon = Daemon::new(AccessControl::open(&args.folder)?)?;
    tokio::runtime::Runtime::new()?.block_on(async {
        let (mut stop, listener) = (Stop::listen()?, TcpListener::bind(&args.listen).await);
        let listener = listener.with_context(|| format!("cannot listen on {}", args.listen))?;
        say(format_args!("Ready for store clients on {}", listener.local_addr()?));
        Ok(stop.unless(daemon.serve(listener)).await.unwrap_or(Ok(()))?)
    })
}
