//! Feeds the parser damaged requests and noise, cut into reads at random.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use tacit_harness::{Client, fuzz_seeds};

use super::*;

const STREAMS: usize = 20_000;
/// Syntax, and numbers at and beyond each limit.
#[rustfmt::skip]
const TOKENS: &[&str] = &[
    "*", "$", "\r\n", "\r", "\n", " ", "\t", "\"", "'", "\\", "\\x", "\\x4", "\0", "-", "+", "a",
    "0", "1", "-1", "*2\r\n", "$1\r\n", "$0\r\n\r\n", "*0\r\n", "*-1\r\n", "*1048576\r\n",
    "*1048577\r\n", "*2147483647\r\n", "*2147483648\r\n", "$67108864\r\n", "$67108865\r\n",
    "$536870912\r\n", "$536870913\r\n", "9223372036854775807", "-9223372036854775808",
    "18446744073709551616",
];

fn tokens(random: &mut ChaCha8Rng, most: usize) -> Vec<u8> {
    (0..random.random_range(0..=most))
        .flat_map(|_| TOKENS.choose(random).unwrap().bytes())
        .collect()
}

/// Whole requests, in both forms.
fn requests(random: &mut ChaCha8Rng) -> Vec<u8> {
    let request = |_| match random.random_range(0..5) {
        0 => b"SET \"a\\x41\\n\" 'b c'\r\n".to_vec(),
        count => Client::encode(&(0..count).map(|_| tokens(random, 3)).collect::<Vec<_>>()),
    };
    (0..4).flat_map(request).collect()
}

fn damage(stream: &mut Vec<u8>, random: &mut ChaCha8Rng) {
    // Half of the damage is at the start of a line, where a header may be.
    let mut start = random.random_range(0..=stream.len());
    if random.random() {
        start = memchr::memrchr(b'\n', &stream[..start]).map_or(0, |end| end + 1);
    }
    let end = stream.len().min(start + random.random_range(0..6));
    let patch = match random.random_range(0..400) {
        0 => vec![b'1'; MAX_LINE_BYTES - 8 + random.random_range(0..16)],
        1..100 => vec![random.random()],
        100..200 => stream[random.random_range(0..=start)..end].to_vec(),
        _ => tokens(random, 2),
    };
    stream.splice(start..end, patch);
}

fn stream(random: &mut ChaCha8Rng) -> Vec<u8> {
    match random.random_range(0..8) {
        0 => (0..random.random_range(0..200)).map(|_| random.random()).collect(),
        1 | 2 => tokens(random, 20),
        _ => {
            let mut stream = requests(random);
            (0..random.random_range(1..4)).for_each(|_| damage(&mut stream, random));
            stream
        }
    }
}

/// All that is found up to a protocol error. Checks what the parser holds after each read.
fn parse(mut stream: &[u8], mut read_size: impl FnMut() -> usize) -> Vec<Parsed> {
    let (mut parser, mut input, mut found) = (Parser::default(), BytesMut::new(), Vec::new());
    let mut arrived = 0;
    while !stream.is_empty() {
        let read = stream.split_off(..read_size().min(stream.len())).unwrap();
        arrived += read.len();
        input.extend_from_slice(read);
        while let Some(parsed) = parser.next(&mut input) {
            found.push(parsed);
            match &found[found.len() - 1] {
                Parsed::Malformed(_) => return found,
                Parsed::Request(request) => assert!(!request.is_empty()),
                Parsed::Oversized(_) => {}
            }
        }
        // Memory follows what has arrived, whatever was announced.
        assert!(input.capacity() <= 2 * arrived + 8);
        assert!(parser.arguments.capacity() <= 2 * parser.arguments.len() + 3);
        // Only a line or one accepted argument is ever waited for, and nothing refused is kept.
        let awaited = match parser.body {
            Some(_) if parser.skipping => 1,
            Some(len) => len.min(MAX_VALUE_BYTES) + 1,
            None => MAX_LINE_BYTES,
        };
        assert!(input.len() <= awaited && (!parser.skipping || parser.arguments.is_empty()));
    }
    found
}

#[test]
fn any_bytes_parse_alike_however_they_are_split() {
    for seed in fuzz_seeds() {
        let random = &mut ChaCha8Rng::seed_from_u64(seed);
        let mut endings = [0; 3];
        for _ in 0..STREAMS {
            let stream = stream(random);
            let whole = parse(&stream, || usize::MAX);
            let most = 1 << random.random_range(0..8);
            let split = parse(&stream, || random.random_range(1..=most));
            assert_eq!(whole, split, "{}", stream.escape_ascii());
            match whole.last() {
                Some(Parsed::Request(_)) => endings[0] += 1,
                Some(Parsed::Oversized(_)) => endings[1] += 1,
                Some(Parsed::Malformed(_)) => endings[2] += 1,
                None => {}
            }
        }
        assert!(endings.iter().all(|&count| count > STREAMS / 1000), "{endings:?}");
    }
}
