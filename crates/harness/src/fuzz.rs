//! Seeded mutation of good input, for the fuzzers of every parser.

use std::ops::Range;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

const VARIABLE: &str = "TACIT_FUZZ_SEEDS";
/// Numbers at the edges of their types, as bytes and as text, and characters that parsers trip on.
#[rustfmt::skip]
const TOKENS: &[&[u8]] = &[
    &[0], &[0xff], &[0; 4], &[0xff; 4], &[0xff, 0xff, 0xff, 0x7f], &[0, 0, 0, 0x80], &[0; 8], &[0xff; 8],
    b"0", b"-1", b"65536", b"4294967295", b"9223372036854775807", b"18446744073709551615",
    b"18446744073709551616", b"ffffffffffffffff", b"1e308", b"1e-320", b"nan", b"inf", b".", b"-", b" ",
    b"\r\n", b"\n", b"\"", b"\\", b"\\u", b"\\ud800", b",", b"/", b"..", b":", b"=", b"%", b"[", b"{", b"[[",
    "\u{feff}".as_bytes(), "İ".as_bytes(), "😀".as_bytes(),
];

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

/// Gives `check` each sample with a few changes, `rounds` times for each seed.
pub fn fuzz(samples: &[impl AsRef<[u8]>], rounds: usize, mut check: impl FnMut(&[u8])) {
    for mut random in fuzz_seeds().map(ChaCha8Rng::seed_from_u64) {
        for sample in samples.iter().cycle().take(rounds) {
            let mut bytes = sample.as_ref().to_vec();
            for _ in 0..1 << random.random_range(0..3) {
                let other = samples.choose(&mut random).map_or(&[][..], AsRef::as_ref);
                mutate(&mut bytes, other, &mut random);
            }
            check(&bytes);
        }
    }
}

/// The same for a parser of text.
pub fn fuzz_text(samples: &[impl AsRef<[u8]>], rounds: usize, mut check: impl FnMut(&str)) {
    fuzz(samples, rounds, |bytes| check(&String::from_utf8_lossy(bytes)));
}

fn mutate(bytes: &mut Vec<u8>, other: &[u8], random: &mut ChaCha8Rng) {
    let mut run = |len: usize| {
        // Lengths and kinds come first in most formats.
        let reach = if random.random_bool(0.3) { len.min(48) } else { len };
        let start = random.random_range(0..=reach);
        start..len.min(start + random.random_range(0..24))
    };
    let (own, borrowed) = (run(bytes.len()), &other[run(other.len())]);
    let (at, token) = (own.start, TOKENS[random.random_range(0..TOKENS.len())]);
    let (replaced, new) = match random.random_range(0..9) {
        0 | 1 if at < bytes.len() => (at..at + 1, vec![bytes[at] ^ 1 << random.random_range(0..8)]),
        2 => (at..bytes.len().min(at + token.len()), token.to_vec()),
        3 => (at..at, token.to_vec()),
        4 => (own, token.to_vec()),
        5 => (own, borrowed.to_vec()),
        6 => (at..at, bytes[own].repeat(1 << random.random_range(0..8))),
        7 => (own, Vec::new()),
        _ => (at..bytes.len(), Vec::new()),
    };
    bytes.splice(replaced, new);
}
