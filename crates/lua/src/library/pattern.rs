//! Lua's patterns. Backtracking can take exponential time, so this matcher pays for each step.

use std::ops::Range;

use mlua::Result;

use crate::native::Call;

const MAX_CAPTURES: usize = 32;
/// How many choices may be open at once. Each is a frame on the stack.
const MAX_CHOICES: usize = 200;
/// Steps are paid for this many at a time.
const STEPS_PER_CHARGE: usize = 1024;

/// What a pair of brackets took from the text.
#[derive(Clone, Copy)]
pub enum Capture {
    Open(usize),
    Closed(usize, usize),
    /// An empty pair, which stands for its place.
    Position(usize),
}

/// Matches one pattern against one text. `at` is always an index of the text, and `item` of the
/// pattern.
pub struct Matcher<'a> {
    call: &'a Call<'a>,
    pub text: &'a [u8],
    pattern: &'a [u8],
    /// Those of the latest match.
    pub captures: Vec<Capture>,
    unpaid: usize,
}

/// The end of a match, if there is one.
type End = Result<Option<usize>>;

impl<'a> Matcher<'a> {
    /// As in Lua 5.1, a NUL ends the pattern.
    pub fn new(call: &'a Call<'a>, text: &'a [u8], pattern: &'a [u8]) -> Matcher<'a> {
        let pattern = &pattern[..memchr::memchr(0, pattern).unwrap_or(pattern.len())];
        Matcher { call, text, pattern, captures: Vec::new(), unpaid: 0 }
    }

    /// The first match that starts at `from` or, unless it is `anchored`, later.
    pub fn search(&mut self, from: usize, anchored: bool) -> Result<Option<Range<usize>>> {
        let last = if anchored { from } else { self.text.len() };
        let mut found = None;
        for start in from..=last {
            self.captures.clear();
            found = self.rest(start, 0, 0)?.map(|end| start..end);
            if found.is_some() {
                break;
            }
        }
        self.call.lib.meter.spend(std::mem::take(&mut self.unpaid))?;
        Ok(found)
    }

    fn count(&mut self, steps: usize) -> Result<()> {
        self.unpaid += steps;
        if self.unpaid >= STEPS_PER_CHARGE {
            self.call.lib.meter.spend(std::mem::take(&mut self.unpaid))?;
        }
        Ok(())
    }

    /// Matches the pattern from `item` on.
    fn rest(&mut self, mut at: usize, mut item: usize, depth: usize) -> End {
        if depth > MAX_CHOICES {
            return Err(self.call.fail("pattern too complex"));
        }
        loop {
            self.count(1)?;
            let (reached, next) = match self.pattern[item..] {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.text.len()).then_some(at)),
                [b'(', b')', ..] => return self.open(Capture::Position(at), at, item + 2, depth),
                [b'(', ..] => return self.open(Capture::Open(at), at, item + 1, depth),
                [b')', ..] => return self.close(at, item + 1, depth),
                [b'%', b'b', open, close, ..] => (self.balanced(at, open, close)?, item + 4),
                [b'%', b'b', ..] => return Err(self.call.fail("unbalanced pattern")),
                [b'%', b'f', b'[', ..] => {
                    let set = self.class(item + 2)?;
                    (self.is_frontier(at, set).then_some(at), item + 2 + set.len())
                }
                [b'%', b'f', ..] => {
                    return Err(self.call.fail("missing '[' after '%f' in pattern"));
                }
                [b'%', digit @ b'0'..=b'9', ..] => (self.repeated(at, digit)?, item + 2),
                _ => {
                    let class = self.class(item)?;
                    let next = item + class.len();
                    match self.pattern.get(next) {
                        Some(b'*') => {
                            return self.longest(at, class, (0, usize::MAX), next + 1, depth);
                        }
                        Some(b'+') => {
                            return self.longest(at, class, (1, usize::MAX), next + 1, depth);
                        }
                        Some(b'?') => return self.longest(at, class, (0, 1), next + 1, depth),
                        Some(b'-') => return self.shortest(at, class, next + 1, depth),
                        _ => (self.takes(at, class)?.then_some(at + 1), next),
                    }
                }
            };
            let Some(reached) = reached else { return Ok(None) };
            (at, item) = (reached, next);
        }
    }

    /// The piece of the pattern at `item` that stands for one byte.
    fn class(&mut self, item: usize) -> Result<&'a [u8]> {
        let rest = &self.pattern[item..];
        let len = match rest {
            [b'%'] => return Err(self.call.fail("malformed pattern (ends with '%')")),
            [b'%', ..] => 2,
            [b'[', ..] => {
                // A set's first byte belongs to it, even if that is `]`.
                let mut end = if rest.get(1) == Some(&b'^') { 2 } else { 1 };
                loop {
                    end += if rest.get(end) == Some(&b'%') { 2 } else { 1 };
                    match rest.get(end) {
                        Some(b']') => break end + 1,
                        Some(_) => {}
                        None => return Err(self.call.fail("malformed pattern (missing ']')")),
                    }
                }
            }
            _ => 1,
        };
        self.count(len / 4)?;
        Ok(&rest[..len])
    }

    fn takes(&mut self, at: usize, class: &[u8]) -> Result<bool> {
        self.count(1 + class.len() / 4)?;
        Ok(self.text.get(at).is_some_and(|&byte| is_in_class(byte, class)))
    }

    fn longest(
        &mut self,
        at: usize,
        class: &[u8],
        (least, most): (usize, usize),
        next: usize,
        depth: usize,
    ) -> End {
        let mut run = 0;
        while run < most && self.takes(at + run, class)? {
            run += 1;
        }
        for taken in (least..=run).rev() {
            if let Some(end) = self.rest(at + taken, next, depth + 1)? {
                return Ok(Some(end));
            }
        }
        Ok(None)
    }

    fn shortest(&mut self, mut at: usize, class: &[u8], next: usize, depth: usize) -> End {
        loop {
            let end = self.rest(at, next, depth + 1)?;
            if end.is_some() || !self.takes(at, class)? {
                return Ok(end);
            }
            at += 1;
        }
    }

    fn open(&mut self, capture: Capture, at: usize, next: usize, depth: usize) -> End {
        if self.captures.len() == MAX_CAPTURES {
            return Err(self.call.fail("too many captures"));
        }
        self.captures.push(capture);
        let end = self.rest(at, next, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, next: usize, depth: usize) -> End {
        let innermost = self.captures.iter().enumerate().rev().find_map(|found| match found {
            (index, &Capture::Open(start)) => Some((index, start)),
            _ => None,
        });
        let (index, start) = innermost.ok_or_else(|| self.call.fail("invalid pattern capture"))?;
        self.captures[index] = Capture::Closed(start, at);
        let end = self.rest(at, next, depth + 1)?;
        if end.is_none() {
            self.captures[index] = Capture::Open(start);
        }
        Ok(end)
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> End {
        if self.text.get(at) != Some(&open) {
            return Ok(None);
        }
        let mut unclosed = 1;
        for index in at + 1..self.text.len() {
            self.count(1)?;
            match self.text[index] {
                byte if byte == close && unclosed == 1 => return Ok(Some(index + 1)),
                byte if byte == close => unclosed -= 1,
                byte if byte == open => unclosed += 1,
                _ => {}
            }
        }
        Ok(None)
    }

    /// The text counts as having a NUL at each end.
    fn is_frontier(&self, at: usize, set: &[u8]) -> bool {
        let holds = |byte: Option<&u8>| is_in_class(byte.copied().unwrap_or(0), set);
        !holds(self.text[..at].last()) && holds(self.text.get(at))
    }

    /// Matches the text of an earlier capture again.
    fn repeated(&mut self, at: usize, digit: u8) -> End {
        match digit.checked_sub(b'1').and_then(|index| self.captures.get(usize::from(index))) {
            Some(&Capture::Closed(start, end)) => {
                self.count((end - start) / 16)?;
                Ok(self.text[at..].starts_with(&self.text[start..end]).then_some(at + end - start))
            }
            Some(Capture::Position(_)) => Ok(None),
            _ => Err(self.call.fail("invalid capture index")),
        }
    }
}

fn is_in_class(byte: u8, class: &[u8]) -> bool {
    match class {
        [b'.'] => true,
        [b'%', letter] => is_of_kind(byte, *letter),
        [b'[', b'^', members @ .., b']'] => !is_in_set(byte, members),
        [b'[', members @ .., b']'] => is_in_set(byte, members),
        _ => class == [byte],
    }
}

fn is_in_set(byte: u8, mut members: &[u8]) -> bool {
    loop {
        let found;
        (found, members) = match members {
            [] => return false,
            [b'%', letter, rest @ ..] => (is_of_kind(byte, *letter), rest),
            // A range took the `%` before this one, so this one escapes the closing bracket.
            [b'%'] => return byte == b']',
            [low, b'-', high, rest @ ..] => ((low..=high).contains(&&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
    }
}

/// Whether `byte` is what `%` and `letter` stand for.
fn is_of_kind(byte: u8, letter: u8) -> bool {
    let is_of_kind = match letter.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return byte == letter,
    };
    is_of_kind == letter.is_ascii_lowercase()
}
