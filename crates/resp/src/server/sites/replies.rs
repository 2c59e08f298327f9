//! Finding where each reply ends, in a stream that a Tacit server wrote.

use crate::protocol::parse_integer;

#[derive(Default)]
pub(super) struct Replies {
    /// The values that the reply still lacks, or the bytes that its string does.
    values: u64,
    bytes: usize,
    /// The start of the line so far, which is enough for any header.
    line: Vec<u8>,
}

const HEADER_BYTES: usize = 24;

impl Replies {
    /// Takes bytes off the front of `input` up to the end of a reply. Returns whether it came to one.
    pub fn take(&mut self, input: &mut &[u8]) -> bool {
        while !input.is_empty() {
            self.values = self.values.max(1);
            let is_whole = match self.bytes {
                0 => self.take_line(input),
                bytes => {
                    let len = bytes.min(input.len());
                    (*input, self.bytes) = (&input[len..], bytes - len);
                    self.bytes == 0
                }
            };
            self.values -= u64::from(is_whole);
            if self.values == 0 {
                return true;
            }
        }
        false
    }

    /// Returns whether that ends a value.
    fn take_line(&mut self, input: &mut &[u8]) -> bool {
        let end = memchr::memchr(b'\n', input);
        let (text, rest) = input.split_at(end.map_or(input.len(), |end| end + 1));
        self.line.extend(text.iter().take(HEADER_BYTES - self.line.len()));
        *input = rest;
        if end.is_none() {
            return false;
        }
        let count = self.line[1..].strip_suffix(b"\r\n").and_then(parse_integer);
        match (self.line[0], count.and_then(|count| u32::try_from(count).ok())) {
            (b'$' | b'=', Some(len)) => self.bytes = len as usize + 2,
            (b'*' | b'~' | b'>', Some(len)) => self.values += u64::from(len),
            (b'%', Some(pairs)) => self.values += 2 * u64::from(pairs),
            _ => {}
        }
        self.line.clear();
        self.bytes == 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_reply_ends_in_its_place_however_the_stream_is_cut() {
        let long = format!("-ERR {}\r\n", "*9".repeat(30));
        let all = [
            "+OK\r\n",
            "$-1\r\n",
            "$4\r\n*1\r\n\r\n",
            &long,
            "*0\r\n",
            "%1\r\n$0\r\n\r\n~2\r\n_\r\n*-1\r\n",
        ];
        let stream = all.concat();
        for step in 1..stream.len() {
            let (mut replies, mut lens, mut len) = (Replies::default(), Vec::new(), 0);
            for mut part in stream.as_bytes().chunks(step) {
                while !part.is_empty() {
                    let (before, is_end) = (part.len(), replies.take(&mut part));
                    len += before - part.len();
                    assert_eq!(is_end, replies.values == 0);
                    lens.extend(is_end.then(|| std::mem::take(&mut len)));
                }
            }
            assert_eq!(lens, all.map(str::len));
        }
    }

    #[test]
    fn a_fuzzed_stream_has_the_same_ends_whole_and_byte_by_byte() {
        let ends = |bytes: &[u8], step| {
            let (mut replies, mut ends, mut seen) = (Replies::default(), Vec::new(), 0);
            for mut part in bytes.chunks(step) {
                seen += part.len();
                while replies.take(&mut part) {
                    ends.push(seen - part.len());
                }
            }
            ends
        };
        tacit_harness::fuzz(&["%1\r\n$2\r\nab\r\n*2\r\n:1\r\n_\r\n+OK\r\n"], 50_000, |bytes| {
            assert_eq!(ends(bytes, 1), ends(bytes, usize::MAX));
        });
    }
}
