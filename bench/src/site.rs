//! What is measured, and where.

use std::num::{NonZeroU64, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};
use tacit_harness::Tacit;

#[derive(clap::Args)]
#[group(skip)]
pub struct Options {
    /// The binary to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    tacit: Option<PathBuf>,
    /// Where the data goes, on a real disk [default: Cargo's target folder]
    #[arg(long, value_name = "DIR")]
    dir: Option<PathBuf>,
    /// How often a rate is measured beside its peer. The median counts
    #[arg(long, value_name = "COUNT", default_value = "3")]
    rounds: NonZeroUsize,
    /// Divides the sizes of the index's parts, for a machine with less disk or time
    #[arg(long, value_name = "TIMES", default_value = "1")]
    shrink: NonZeroU64,
}

pub struct Site {
    pub binary: PathBuf,
    pub folder: PathBuf,
    /// Cargo's target folder, where the peers are built too.
    pub target: PathBuf,
    pub rounds: usize,
    pub shrink: u64,
}

impl Site {
    pub fn new(Options { tacit, dir, rounds, shrink }: Options) -> Result<Self> {
        let program = std::env::current_exe()?;
        let target = program.ancestors().nth(2).context("cannot find Cargo's target folder")?;
        let folder = dir.unwrap_or(target.to_owned());
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
        if tacit.is_none() {
            build(target, |cargo| cargo.args(["--package", "tacit"]))?;
        }
        let binary = std::path::absolute(tacit.unwrap_or(target.join("release/tacit")))?;
        Ok(Self {
            binary,
            folder,
            target: target.to_owned(),
            rounds: rounds.get(),
            shrink: shrink.get(),
        })
    }

    /// The arguments that give another process the same site.
    pub fn pass_to<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.arg("--tacit").arg(&self.binary).arg("--dir").arg(&self.folder);
        command.arg(format!("--rounds={}", self.rounds)).arg(format!("--shrink={}", self.shrink))
    }

    /// A machine with no store yet.
    pub fn machine(&self) -> Tacit {
        Tacit::new_in(&self.binary, &self.folder)
    }
}

/// Runs `cargo build --release` with whatever `adjust` adds.
pub fn build(target: &Path, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target-dir"]).arg(target);
    let status = adjust(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).status();
    ensure!(status.context("cannot run cargo")?.success(), "the release build failed");
    Ok(())
}
