//! Redis's glob patterns: `*`, `?`, `[a-z]`, `[^abc]` and `\` to escape.

use tacit_db::MAX_KEY_BYTES;

/// A pattern of up to this many bytes is compiled whole, and so suits a text of any length.
pub(crate) const WHOLE_PATTERN_BYTES: usize = 2 * MAX_KEY_BYTES;

/// A compiled pattern. One of over [`WHOLE_PATTERN_BYTES`] is right only for texts no longer than
/// a key. Matching takes at most quadratic time.
pub(crate) struct Glob {
    tokens: Vec<Token>,
    matches_empty: bool,
}

enum Token {
    Star,
    One(ByteSet),
}

#[derive(Default)]
struct ByteSet([u64; 4]);

impl ByteSet {
    fn with(mut self, from: u8, to: u8) -> ByteSet {
        let (start, end) = (usize::from(from.min(to)), usize::from(from.max(to)) + 1);
        for (index, word) in self.0.iter_mut().enumerate() {
            let below =
                |byte: usize| ((1u128 << byte.saturating_sub(64 * index).min(64)) - 1) as u64;
            *word |= below(end) & !below(start);
        }
        self
    }

    fn inverted(self) -> ByteSet {
        ByteSet(self.0.map(|word| !word))
    }

    fn contains(&self, byte: u8) -> bool {
        self.0[usize::from(byte / 64)] & (1 << (byte % 64)) != 0
    }
}

impl Glob {
    pub fn new(mut pattern: &[u8]) -> Glob {
        // In Redis not even `**` matches the empty key.
        let matches_empty = matches!(pattern, b"" | b"*");
        let mut tokens = Vec::new();
        // Stars never adjoin, so this many tokens already need more bytes than any key has.
        while tokens.len() < 2 * (MAX_KEY_BYTES + 1) {
            let (set, rest) = match pattern {
                [] => break,
                [b'*', rest @ ..] => {
                    if !matches!(tokens.last(), Some(Token::Star)) {
                        tokens.push(Token::Star);
                    }
                    pattern = rest;
                    continue;
                }
                [b'?', rest @ ..] => (ByteSet::default().inverted(), rest),
                [b'[', b'^', rest @ ..] => {
                    let (set, rest) = class(rest);
                    (set.inverted(), rest)
                }
                [b'[', rest @ ..] => class(rest),
                [b'\\', byte, rest @ ..] | [byte, rest @ ..] => {
                    (ByteSet::default().with(*byte, *byte), rest)
                }
            };
            tokens.push(Token::One(set));
            pattern = rest;
        }
        Glob { tokens, matches_empty }
    }

    pub fn matches(&self, text: &[u8]) -> bool {
        let mut steps = usize::MAX;
        self.matches_within(text, &mut steps) == Some(true)
    }

    /// The same, unless it runs out of `steps`.
    pub fn matches_within(&self, text: &[u8], steps: &mut usize) -> Option<bool> {
        if text.is_empty() {
            return Some(self.matches_empty);
        }
        let (mut token, mut position) = (0, 0);
        // Only the latest star ever needs to take more: it can absorb what an earlier one would.
        let mut retry = None;
        while let Some(&byte) = text.get(position) {
            *steps = steps.checked_sub(1)?;
            match self.tokens.get(token) {
                Some(Token::Star) if token + 1 == self.tokens.len() => return Some(true),
                Some(Token::Star) => {
                    token += 1;
                    retry = Some((token, position + 1));
                }
                Some(Token::One(set)) if set.contains(byte) => {
                    token += 1;
                    position += 1;
                }
                _ => {
                    let Some(place) = retry else { return Some(false) };
                    (token, position) = place;
                    retry = Some((token, position + 1));
                }
            }
        }
        Some(matches!(self.tokens[token..], [] | [Token::Star]))
    }
}

/// Reads a class up to its `]`, or to the end of the pattern, and returns what follows.
fn class(mut pattern: &[u8]) -> (ByteSet, &[u8]) {
    let mut set = ByteSet::default();
    loop {
        (set, pattern) = match pattern {
            [] => return (set, pattern),
            [b']', rest @ ..] => return (set, rest),
            [b'\\', byte, rest @ ..] => (set.with(*byte, *byte), rest),
            [from, b'-', to, rest @ ..] => (set.with(*from, *to), rest),
            [byte, rest @ ..] => (set.with(*byte, *byte), rest),
        };
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    #[test]
    fn examples() {
        for (pattern, yes, no) in [
            ("h?llo", "hello", "hllo"),
            ("h*llo", "hllo", "hellos"),
            ("h[ae]llo", "hallo", "hillo"),
            ("h[^e]llo", "hallo", "hello"),
            ("[c-a]", "b", "d"),
            ("[0-A][0-A]", "?@", "?B"),
            (r"[\]]", "]", r"\"),
            (r"\*", "*", "a"),
            (r"a\", r"a\", "a"),
            ("[ab", "b", "[ab"),
            ("**", "a", ""),
            ("", "", "a"),
        ] {
            let glob = Glob::new(pattern.as_bytes());
            assert!(glob.matches(yes.as_bytes()) && !glob.matches(no.as_bytes()), "{pattern}");
        }
    }

    #[test]
    fn long_patterns_neither_explode_nor_match_by_truncation() {
        let key = [b'a'; MAX_KEY_BYTES];
        assert!(!Glob::new(format!("{}b", "a*".repeat(2000)).as_bytes()).matches(&key));
        assert!(Glob::new("*a".repeat(MAX_KEY_BYTES).as_bytes()).matches(&key));
        assert!(!Glob::new("*a".repeat(1_000_000).as_bytes()).matches(&key));
    }

    #[test]
    fn agrees_with_exhaustive_search() {
        fn search(pattern: &[u8], text: &[u8]) -> bool {
            match (pattern, text) {
                ([], _) => text.is_empty(),
                ([b'*', rest @ ..], _) => (0..=text.len()).any(|skip| search(rest, &text[skip..])),
                (_, []) => false,
                ([want, rest @ ..], [byte, tail @ ..]) => {
                    (*want == b'?' || want == byte) && search(rest, tail)
                }
            }
        }
        let mut random = ChaCha8Rng::seed_from_u64(3);
        let mut word = |letters: &[u8]| -> Vec<u8> {
            (0..random.random_range(1..8)).map(|_| *letters.choose(&mut random).unwrap()).collect()
        };
        for _ in 0..50_000 {
            let (pattern, text) = (word(b"ab*?"), word(b"ab"));
            assert_eq!(Glob::new(&pattern).matches(&text), search(&pattern, &text), "{pattern:?}");
        }
    }
}
