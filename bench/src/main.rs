//! Measures Tacit beside its peers, puts the figures in `docs/internals/performance.md`, and
//! redraws its plots.

mod burst;
mod cluster;
mod commands;
mod distant;
mod files;
mod index;
mod load;
mod measure;
mod page;
mod peer;
mod plots;
mod postgres;
mod queue;
mod recovery;
mod scaling;
mod site;
mod super_blocks;
mod upkeep;

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use clap::{Parser, ValueEnum};

use self::site::Site;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Measures Tacit beside its peers, puts the figures in docs/internals/performance.md, and redraws its plots.
#[derive(Parser)]
struct Options {
    /// What to measure [default: all]
    parts: Vec<Part>,
    /// Print the figures, and change no file
    #[arg(long)]
    print: bool,
    #[command(flatten)]
    site: site::Options,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    Commands,
    Queue,
    Size,
    Recovery,
    Workloads,
    BurstCommands,
    BurstFiles,
    Sequential,
    SmallFiles,
    Office,
    OfficeFar,
    Disk,
    Postgres,
    PostgresFar,
    PostgresTimers,
    IndexKeys,
    IndexFiles,
    Locality,
    Prefetch,
    Upkeep,
    Stores,
    Workers,
    Growth,
    Distance,
    Takeover,
    RoundTrips,
    SlowStores,
    Primitives,
    Shard,
    Cluster,
    Planner,
    Model,
}

impl Part {
    fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
    }

    /// Prints its figures as Markdown, and its progress on standard error.
    fn run(self, site: &Site) -> Result<()> {
        let folder = &site.folder;
        match self {
            Self::Commands => commands::run(site),
            Self::Queue => queue::run(site),
            Self::Size => commands::size::run(site),
            Self::Recovery => recovery::run(folder),
            Self::Workloads => workloads(site),
            Self::BurstCommands => burst::commands(site),
            Self::BurstFiles => burst::files(site),
            Self::Sequential => files::sequential::run(site),
            Self::SmallFiles => files::tree::run(site),
            Self::Office => files::office::near(site),
            Self::OfficeFar => files::office::far(site),
            Self::Disk => files::disk::run(site),
            Self::Postgres => postgres::near(site),
            Self::PostgresFar => postgres::far::measure(site),
            Self::PostgresTimers => postgres::timers::measure(site),
            Self::IndexKeys => index::keys(site),
            Self::IndexFiles => index::files(site),
            Self::Locality => super_blocks::locality(folder),
            Self::Prefetch => super_blocks::workloads(folder),
            Self::Upkeep => upkeep::measure(site),
            Self::Stores => scaling::stores::measure(site),
            Self::Workers => scaling::workers::measure(site),
            Self::Growth => scaling::growth::measure(site),
            Self::Distance => scaling::distance::measure(site),
            Self::Takeover => scaling::takeover::measure(site),
            Self::RoundTrips => distant::round_trips::measure(site),
            Self::SlowStores => distant::slow_stores::measure(site),
            Self::Primitives => cluster::primitives::run(site),
            Self::Shard => cluster::shard::run(site),
            Self::Cluster => cluster::serving::run(site),
            Self::Planner => cluster::planner::run(site),
            Self::Model => cluster::scaling::run(site),
        }
    }
}

fn output_of(command: &mut Command) -> Result<String> {
    let output = command.stderr(Stdio::inherit()).output()?;
    let printed = String::from_utf8(output.stdout)?;
    ensure!(output.status.success(), "it ended with {}, after this:\n{printed}", output.status);
    Ok(printed)
}

/// `tacit bench`, less its long first table.
fn workloads(site: &Site) -> Result<()> {
    let report =
        output_of(Command::new(&site.binary).args(["bench", "--scratch"]).arg(&site.folder))?;
    print!("{}", &report[report.find("Peak commits").context("the report has no peaks")?..]);
    Ok(())
}

fn main() -> Result<()> {
    let Options { parts, print, site } = Options::parse();
    let site = Site::new(site)?;
    let parts = if parts.is_empty() { Part::value_variants() } else { &parts };
    if print {
        // As the `tacit` command does.
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
        // The peer has one core, and so has each part of the cluster that runs in this process.
        use Part::{Cluster, Model, Planner, Primitives, Shard};
        if parts.iter().any(|part| matches!(part, Primitives | Shard | Cluster | Planner | Model)) {
            rayon::ThreadPoolBuilder::new().num_threads(1).build_global()?;
        }
        return parts.iter().try_for_each(|part| part.run(&site));
    }
    let (docs, mut failed) =
        (Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/internals"), Vec::new());
    let program = std::env::current_exe()?;
    // In a process of its own, no part inherits the memory or the threads of another.
    for name in parts.iter().map(|part| part.name()) {
        eprintln!("== {name}");
        let done = output_of(site.pass_to(Command::new(&program).args([&name, "--print"])))
            .and_then(|figures| plots::draw(&docs, &page::update(&docs, &name, &figures)?));
        if let Err(error) = done {
            eprintln!("{name} failed: {error:#}");
            failed.push(name);
        }
    }
    ensure!(failed.is_empty(), "these failed: {}", failed.join(", "));
    Ok(())
}
