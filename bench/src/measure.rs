//! Timing, medians and verdicts.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use anyhow::{Context, Result, anyhow};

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
    Ok(median_of_each(&(0..rounds).map(|_| round()).collect::<Result<Vec<_>>>()?))
}

/// The same for rounds that have been measured.
pub fn median_of_each<const N: usize>(rounds: &[[f64; N]]) -> [f64; N] {
    std::array::from_fn(|at| median(&rounds.iter().map(|round| round[at]).collect::<Vec<_>>()))
}

/// The seconds that `work` takes, and its result.
#[expect(clippy::disallowed_methods, reason = "a benchmark runs on the real clock")]
pub fn time<T>(work: impl FnOnce() -> T) -> (f64, T) {
    let (start, result) = (Instant::now(), work());
    (start.elapsed().as_secs_f64(), result)
}

/// Runs `work` while each of `steps` is repeated on a thread of its own, and returns the results of
/// both. `name` is what an error calls a step that panics.
pub fn while_repeating<T, R: Send, S: FnMut() -> Result<R> + Send>(
    name: &str,
    steps: impl IntoIterator<Item = S>,
    work: impl FnOnce() -> T,
) -> Result<(T, Vec<R>)> {
    let is_done = &AtomicBool::new(false);
    let repeat = move |mut step: S| -> Result<Vec<R>> {
        std::iter::from_fn(|| (!is_done.load(Ordering::Relaxed)).then(&mut step)).collect()
    };
    std::thread::scope(|scope| {
        let spawn = |step| scope.spawn(move || repeat(step));
        let threads: Vec<_> = steps.into_iter().map(spawn).collect();
        // The threads must end even after a panic, since the scope waits for them.
        let (worked, mut results) = (catch_unwind(AssertUnwindSafe(work)), Vec::new());
        is_done.store(true, Ordering::Relaxed);
        let worked = worked.unwrap_or_else(|panic| resume_unwind(panic));
        for thread in threads {
            results.extend(thread.join().map_err(|_| anyhow!("{name} failed"))??);
        }
        Ok((worked, results))
    })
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
