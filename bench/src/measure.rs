//! Timing, medians and verdicts.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result};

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

/// Runs `work`, and then raises the flag that other threads wait for, even after a panic.
pub fn then_set_flag<T>(flag: &AtomicBool, work: impl FnOnce() -> T) -> T {
    let result = catch_unwind(AssertUnwindSafe(work));
    flag.store(true, Ordering::Relaxed);
    result.unwrap_or_else(|panic| resume_unwind(panic))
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
