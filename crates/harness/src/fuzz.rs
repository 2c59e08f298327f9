//! The seeds that a fuzzer runs.

use std::ops::Range;

const VARIABLE: &str = "TACIT_FUZZ_SEEDS";

/// The seeds in `TACIT_FUZZ_SEEDS`, such as `0..500`. Without it, only seed 0.
///
/// Each is printed as it starts, so a failing test's output ends with the one that replays it.
pub fn fuzz_seeds() -> impl Iterator<Item = u64> {
    let parse = |text: &str| -> Option<Range<u64>> {
        let (start, end) = text.split_once("..")?;
        Some(start.parse().ok()?..end.parse().ok()?).filter(|seeds| !seeds.is_empty())
    };
    let text = std::env::var(VARIABLE).unwrap_or_else(|_| "0..1".to_owned());
    let seeds = parse(&text).unwrap_or_else(|| panic!("{VARIABLE} must be a range such as 0..500"));
    seeds.inspect(|seed| println!("{VARIABLE}={seed}..{}", seed + 1))
}
