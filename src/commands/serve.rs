//! `tacit serve`.

use std::time::Duration;

use anyhow::{Context, Result};
use tacit_resp::{Config, EventClasses};

use crate::options::{Store, parse_duration};
use crate::redis_port::Listen;
use crate::served::{self, Defaults, OpenArgs};
use crate::terminal::say;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    store: Store,
    #[command(flatten)]
    listen: Listen,
    /// How long an interactive transaction may go without a command [default: 30s].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    transaction_idle: Option<Duration>,
    /// How soon a pipeline that may write is answered, if only with an error. Keep it half a second
    /// below the clients' time-out [default: 2500ms].
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    reply_limit: Option<Duration>,
    /// The keyspace notifications to publish, in the letters of Redis, such as Ex [default: none].
    #[arg(long, value_name = "CLASSES")]
    notify_keyspace_events: Option<EventClasses>,
    /// Follow the server that has the store, and take over when it dies. Until then, commands get LOADING.
    #[arg(long)]
    standby: bool,
    /// Use the store together with other machines that have its key and this flag.
    #[arg(long, conflicts_with = "standby")]
    shared: bool,
    #[command(flatten)]
    opening: OpenArgs,
}

pub fn run(args: &Args) -> Result<()> {
    args.opening.check()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // The port comes first, so that a server that cannot listen neither makes nor fences a store.
    let adjust = |config: &mut Config| {
        config.reply_limit = args.reply_limit.unwrap_or(config.reply_limit);
        config.keyspace_events = args.notify_keyspace_events.unwrap_or_default();
    };
    let port = runtime.block_on(async { args.listen.bind(&args.store.location, adjust) })?;
    let mut stop = runtime.block_on(async { port.stop_signals() })?;
    let usual = Defaults { stands_by: args.standby, ..Defaults::default() };
    if args.shared {
        let site = args.opening.join(&args.store, &usual, &runtime, &mut stop)?;
        let served =
            site.map(|site| runtime.block_on(port.share(site, args.transaction_idle, stop)));
        // A request to a store that is cut off must not hold the exit up.
        runtime.shutdown_background();
        return served.unwrap_or(Ok(()));
    }
    let Some(db) = args.opening.open(&args.store, &usual, &runtime, &mut stop)? else {
        return Ok(());
    };
    if args.standby {
        say("Standing by: commands get LOADING until the store has no other live server.");
    }
    if let Some(limit) = args.transaction_idle {
        db.set_idle_limit(limit);
    }
    let served = runtime.block_on(port.serve(db.clone(), served::until_stopped(&db, &mut stop)));
    served::close(&db, served.context("the server stopped"))
}
