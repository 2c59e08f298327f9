//! What the benchmarks share.

pub mod load;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::{Context, Result, ensure};

/// Cargo's target folder.
pub fn target() -> Result<PathBuf> {
    let program = std::env::current_exe()?;
    Ok(program.ancestors().nth(2).context("cannot find Cargo's target folder")?.to_owned())
}

/// Runs `cargo build --release` with whatever `adjust` adds.
pub fn build(target: &Path, adjust: impl FnOnce(&mut Command) -> &mut Command) -> Result<()> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--target-dir"]).arg(target);
    let status = adjust(cargo.current_dir(env!("CARGO_MANIFEST_DIR"))).status();
    ensure!(status.context("cannot run cargo")?.success(), "the release build failed");
    Ok(())
}

/// The argument that says which `tacit` is measured.
#[derive(clap::Args)]
pub struct Binary {
    /// The binary to measure [default: a fresh release build]
    #[arg(long, value_name = "PATH")]
    tacit: Option<PathBuf>,
}

impl Binary {
    /// The one that was named, or else the release binary, brought up to date.
    pub fn path(&self, target: &Path) -> Result<PathBuf> {
        if let Some(named) = &self.tacit {
            return Ok(named.clone());
        }
        build(target, |cargo| cargo.args(["--package", "tacit"]))?;
        Ok(target.join("release/tacit"))
    }
}

/// The median of one or more numbers.
pub fn median(numbers: &[f64]) -> f64 {
    let mut sorted = numbers.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// The median of each figure, over rounds that measure them all in turn.
pub fn medians<const N: usize>(
    rounds: usize,
    mut round: impl FnMut() -> Result<[f64; N]>,
) -> Result<[f64; N]> {
    let rounds = (0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?;
    Ok(std::array::from_fn(|index| {
        median(&rounds.iter().map(|round| round[index]).collect::<Vec<_>>())
    }))
}

/// The seconds that `work` takes, and its result.
#[expect(clippy::disallowed_methods, reason = "a benchmark runs on the real clock")]
pub fn time<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (start, result) = (Instant::now(), work());
    (start.elapsed().as_secs_f64(), result)
}

/// The most bytes that a running process has had resident.
pub fn peak_resident(process: u32) -> Result<u64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status"))?;
    let field = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(field.context("the process has no VmHWM")?.trim().parse::<u64>()? * 1024)
}

/// What a table says of a target.
pub fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "**missed**" }
}
