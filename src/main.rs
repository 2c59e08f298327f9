//! The `tacit` command.

mod commands;
mod evidence;
mod front;
mod input;
mod options;
mod pace;
mod portable;
mod prefetch;
mod served;
mod shared;
mod stop;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

use crate::commands::{
    audit, bench, cluster, export, grow, hash_password, head, import, info, init, mount, nbd, plan,
    serve, store, stores, worker,
};

/// It reuses the large buffers of evictions, and backs the tables with huge pages.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// With the usual second, a busy server spends a tenth of its time taking memory back from the system.
const KEEP_FREED_MEMORY_MS: std::ffi::c_long = 10_000;
const FOR_EVER: std::ffi::c_long = -1;

/// A database that hides from its storage which records are used.
#[derive(Parser)]
#[command(name = "tacit", version, after_help = HOME_HELP)]
enum Command {
    /// Make a new store and its key.
    Init(init::Args),
    /// Serve a store to Redis clients.
    Serve(serve::Args),
    /// Show a store's files in a directory, for any program to use.
    Mount(mount::Args),
    /// Serve a disk in a store as a network block device.
    Nbd(nbd::Args),
    /// Show a store's settings and how full it is.
    Info(info::Args),
    /// Print a fingerprint of a store's history, or check another site's against it.
    Head(head::Args),
    /// Load a CSV, TSV or JSON Lines file: all of it, or none.
    Import(import::Args),
    /// Write every record as JSON Lines, which import reads back.
    Export(export::Args),
    /// Double a store's capacity. A server may be running.
    Grow(grow::Args),
    /// List the stores that a database is spread over, or add or drain one. A server may be running.
    Stores(stores::Args),
    /// Do a server's reads and evictions, on a trusted machine near the store.
    Worker(worker::Args),
    /// Keep stores for other machines, which reach them as tacit://. It needs no key.
    Store(store::Args),
    /// Check a trace of what the store saw. With none, show what Tacit hides in a clinic.
    Audit(audit::Args),
    /// Hash the password on standard input, for a config file.
    HashPassword,
    /// Measure what privacy costs, on YCSB, TPC-C, SmallBank and FreeHealth.
    Bench(bench::Args),
    /// Make and run a confidential cluster, whose own machines cannot tell which keys are used.
    #[command(subcommand)]
    Cluster(cluster::Command),
    /// Work out what a deployment needs.
    #[command(subcommand)]
    Plan(plan::Command),
}

const HOME_HELP: &str =
    "Keys and pins are kept under TACIT_HOME, by default `tacit` in the platform's data directory.";

fn main() -> ExitCode {
    let command = Command::parse();
    let keep = match command {
        // A shard copies its rows at each snapshot, and would stall while it took that memory anew.
        Command::Cluster(cluster::Command::Shard(_) | cluster::Command::Dev(_)) => FOR_EVER,
        _ => KEEP_FREED_MEMORY_MS,
    };
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, keep);
    terminal::start_logging();
    raise_open_file_limit();
    let outcome = match command {
        Command::Init(args) => init::run(&args),
        Command::Serve(args) => serve::run(&args),
        Command::Mount(args) => mount::run(&args),
        Command::Nbd(args) => nbd::run(&args),
        Command::Info(args) => info::run(&args),
        Command::Head(args) => head::run(&args),
        Command::Import(args) => import::run(&args),
        Command::Export(args) => export::run(&args),
        Command::Grow(args) => grow::run(&args),
        Command::Stores(args) => stores::run(&args),
        Command::Worker(args) => worker::run(&args),
        Command::Store(args) => store::run(&args),
        Command::Audit(args) => audit::run(&args),
        Command::HashPassword => hash_password::run(),
        Command::Bench(args) => bench::run(&args),
        Command::Cluster(command) => cluster::run(&command),
        Command::Plan(command) => plan::run(&command),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<terminal::ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) => {
            terminal::say(format_args!("error: {error:#}"));
            ExitCode::FAILURE
        }
    }
}

/// Clients and a directory store's buckets each take a descriptor, and the usual limit is 1,024.
fn raise_open_file_limit() {
    use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
    /// What macOS grants where it reports no maximum.
    const WHEN_UNLIMITED: u64 = 10_240;

    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(WHEN_UNLIMITED);
    if current.is_some_and(|current| current < wanted)
        && let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum })
    {
        tracing::warn!(%error, "cannot raise the limit on open files");
    }
}
