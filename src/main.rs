//! The `tacit` command.

mod allocator;
mod commands;
mod config;
mod control;
mod cost;
mod disk;
mod evidence;
mod exit;
mod files;
#[cfg(test)]
mod flags_page;
mod fstab;
#[cfg(test)]
mod fuzz;
mod globals;
mod input;
mod losses;
mod metrics;
mod mounting;
mod options;
mod pace;
mod passphrase;
mod portable;
#[cfg(target_os = "linux")]
mod postgres;
mod prefetch;
mod prices;
mod redis_port;
mod report;
mod schedule;
mod served;
mod shared;
mod stop;
mod store_wait;
mod terminal;
mod which_backup;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{CommandFactory, Parser};

use crate::commands::{
    audit, backup, bench, check, cluster, export, grow, hash_password, head, import, info, init,
    key, manuals, mount, nbd, plan, rebuild, repair, salvage, serve, snapshot, store, stores,
    worker,
};
use crate::exit::Exit;
use crate::globals::Globals;

/// A database that hides from its storage which records are used.
#[derive(Parser)]
#[command(name = "tacit", version, after_help = format!("{HOME_HELP}\n\n{}", exit::HELP))]
struct Line {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    globals: Globals,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Make a new store and its key.
    Init(init::Args),
    /// Serve a store to Redis clients, and with --mount or --disk-socket its files and its disk too.
    Serve(serve::Args),
    /// Run this machine's PostgreSQL with all its data in a store.
    #[cfg(target_os = "linux")]
    Postgres(commands::postgres::Args),
    /// Show a store's files in a directory, for any program to use.
    Mount(mount::Args),
    /// Serve a disk in a store as a network block device.
    Nbd(nbd::Args),
    /// Take, list or delete snapshots of the files, or go back to one. A server may be running.
    #[command(subcommand)]
    Snapshot(snapshot::Command),
    /// Show a store's settings and how full it is.
    Info(info::Args),
    /// Print a fingerprint of a store's history, or check another site's against it.
    Head(head::Args),
    /// Load a CSV, TSV or JSON Lines file, Redis's data or a folder: all of it, or none.
    Import(import::Args),
    /// Write the records, the files and the disk as JSON Lines, or the records as a dump for Redis.
    Export(export::Args),
    /// Copy a store to a place of backups, and verify the copy. A server may be running.
    Backup(backup::Args),
    /// Make a new store from a backup.
    Restore(rebuild::Restore),
    /// Verify every object of a store, or of its backups. A server may be running.
    Check(check::Args),
    /// Mend a damaged store in place: from a backup, or by giving up what is lost. Stop the server first.
    Repair(repair::Args),
    /// Copy what survives of a damaged store to a new one, and list what is lost.
    Salvage(salvage::Args),
    /// Copy a store to a new one: to shrink it, change its block size, or accept a rollback.
    Rebuild(rebuild::Rebuild),
    /// Print the recovery key or use it, change the passphrase, or replace the key.
    #[command(subcommand)]
    Key(key::Command),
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
    /// Work out a store's geometry, its proxy's memory and its monthly bill.
    Plan(plan::Args),
    /// Print a shell's script that completes these commands.
    Completions {
        /// The shell.
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// Write a man page for each command.
    Manpages {
        /// The folder for them.
        #[arg(value_name = "DIR")]
        folder: PathBuf,
    },
}

const HOME_HELP: &str = "\
Keys and pins are kept under TACIT_HOME, by default `tacit` in the platform's data directory. A variable \
such as TACIT_LISTEN gives the flag of that name, and the config file gives what neither does.";

fn main() -> ExitCode {
    if let Some(code) = fstab::run_if_invoked(Line::command) {
        return code;
    }
    #[cfg(target_os = "linux")]
    if let Some(code) = postgres::launcher::run_if_invoked() {
        return code;
    }
    match forbid_core_dumps()
        .and_then(|()| read_line())
        .and_then(|it| tacit_pager::guard(|| run(it)))
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if error.is::<terminal::ReaderLeft>() => ExitCode::SUCCESS,
        Err(error) => {
            terminal::fail(&error);
            ExitCode::from(Exit::of(&error) as u8)
        }
    }
}

fn read_line() -> Result<Command> {
    let completed = config::complete(Line::command(), std::env::args_os().collect());
    let (words, file) = completed.map_err(|error| Exit::Usage.because(error))?;
    let Line { command, globals } = Line::parse_from(words);
    globals.install(file).map(|()| command)
}

fn run(command: Command) -> Result<()> {
    match command {
        // A shard copies its rows at each snapshot, and would stall while it took that memory anew.
        // Valgrind takes memory that went back to the system to be as secret as it was.
        Command::Cluster(
            cluster::Command::Shard(_) | cluster::Command::Dev(_) | cluster::Command::Selftest(_),
        ) => allocator::keep_all(),
        _ => allocator::keep_some(),
    }
    raise_open_file_limit();
    match command {
        Command::Init(args) => init::run(&args),
        Command::Serve(args) => serve::run(&args),
        #[cfg(target_os = "linux")]
        Command::Postgres(args) => commands::postgres::run(&args),
        Command::Mount(args) => mount::run(&args),
        Command::Nbd(args) => nbd::run(&args),
        Command::Snapshot(command) => snapshot::run(&command),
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
        Command::Plan(args) => plan::run(&args),
        Command::Backup(args) => backup::run(&args),
        Command::Restore(args) => rebuild::restore(&args),
        Command::Check(args) => check::run(&args),
        Command::Repair(args) => repair::run(&args),
        Command::Salvage(args) => salvage::run(&args),
        Command::Rebuild(args) => rebuild::rebuild(&args),
        Command::Key(command) => key::run(&command),
        Command::Completions { shell } => manuals::completions(shell, Line::command()),
        Command::Manpages { folder } => manuals::manpages(&folder, Line::command()),
    }
}

/// A core dump would put the keys, and the values that are in memory, on the disk.
fn forbid_core_dumps() -> Result<()> {
    use rustix::process::{self, Resource, Rlimit};
    // Linux ignores the limit where it pipes dumps to a program, as it does under systemd.
    #[cfg(target_os = "linux")]
    process::set_dumpable_behavior(process::DumpableBehavior::NotDumpable)
        .context("cannot turn core dumps off")?;
    let none = Rlimit { current: Some(0), maximum: Some(0) };
    // A sandbox that has set the limit may forbid the call.
    if process::getrlimit(Resource::Core) == none {
        return Ok(());
    }
    process::setrlimit(Resource::Core, none).context("cannot turn core dumps off")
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
