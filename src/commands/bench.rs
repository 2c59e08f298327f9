//! `tacit bench`.

use std::fmt;
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::{ValueEnum, value_parser};
use tacit_workloads::{Plan, Scale, Watcher, Workload};

use crate::exit::usage;
use crate::options::parse_time;
use crate::stop::Stop;
use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// The workloads to run [default: all].
    #[arg(long, value_name = "NAMES", value_delimiter = ',', ignore_case = true)]
    workloads: Vec<Workload>,
    /// The times to add to every round trip to the store, up to 1s.
    #[arg(long, value_name = "TIMES", value_delimiter = ',', default_value = "0.3ms,10ms")]
    #[arg(value_parser = |text: &str| parse_time(text, Duration::ZERO..=Duration::from_secs(1)))]
    delays: Vec<Duration>,
    /// The numbers of clients [default: more and more, until both systems have peaked].
    #[arg(long, value_name = "COUNTS", value_delimiter = ',')]
    #[arg(value_parser = value_parser!(u32).range(1..=65_536))]
    clients: Vec<u32>,
    /// How long each measurement lasts.
    #[arg(long, value_name = "TIME", default_value = "2s")]
    #[arg(value_parser = |text: &str| parse_time(text, Duration::from_millis(100)..=Duration::from_secs(600)))]
    duration: Duration,
    /// Decides the data and each client's inputs.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// How much data to load.
    #[arg(long, default_value = "full")]
    scale: Scale,
    /// Where to put the temporary stores: a folder on a real disk [default: the system's].
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Also write the results to this file, as JSON.
    #[arg(long, value_name = "FILE")]
    results: Option<PathBuf>,
}

pub fn run(args: &Args) -> Result<()> {
    let folder = args.scratch.clone().unwrap_or_else(std::env::temp_dir);
    ensure!(folder.is_dir(), usage(format!("{} is not a folder", folder.display())));
    // A file that cannot be written is better found before the run than after it.
    let create = |path: &PathBuf| {
        File::create(path).with_context(|| format!("cannot write {}", path.display()))
    };
    let json = args.results.as_ref().map(create).transpose()?;
    let all = Workload::value_variants();
    let plan = Plan {
        workloads: if args.workloads.is_empty() { all } else { &args.workloads }.to_vec(),
        delays: args.delays.clone(),
        clients: args.clients.clone(),
        window: args.duration,
        seed: args.seed,
        scale: args.scale,
        folder,
    };

    let report = tacit_workloads::run(&plan, &Terminal::new()?);
    if let Some(mut file) = json {
        writeln!(file, "{}", serde_json::to_string_pretty(&report)?)
            .context("cannot write the JSON file")?;
    }
    let printed = io::stdout().write_all(report.to_string().as_bytes());
    ensure!(report.is_sound(), "a workload did not finish, or left inconsistent data");
    printed.map_err(terminal::output_error)
}

/// Shows progress, and turns a signal into an orderly end, which removes gigabytes of stores.
struct Terminal {
    signalled: Arc<AtomicBool>,
}

impl Terminal {
    fn new() -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
        let mut stop = runtime.block_on(async { Stop::listen() })?;
        let signalled = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&signalled);
        std::thread::Builder::new().spawn(move || {
            runtime.block_on(async {
                loop {
                    stop.requested().await;
                    if flag.swap(true, Ordering::Relaxed) {
                        std::process::exit(1);
                    }
                    terminal::say("Stopping. Another signal ends the run without cleaning up.");
                }
            })
        })?;
        Ok(Self { signalled })
    }
}

impl Watcher for Terminal {
    fn say(&self, line: fmt::Arguments<'_>) {
        terminal::say(line);
    }

    fn wants_to_stop(&self) -> bool {
        self.signalled.load(Ordering::Relaxed)
    }
}
