//! Bytes in, numbered lines of text out.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

use anyhow::{Context, Result, ensure};
use encoding_rs::{Decoder, DecoderResult, Encoding};
use tacit_db::{MAX_KEY_BYTES, MAX_VALUE_BYTES};

/// The longest line that an export can have: JSON spells a control character in six bytes. A long
/// field shares the limit of its value, and the rest is room for a short one.
const MAX_LINE_BYTES: usize = 6 * (MAX_KEY_BYTES + MAX_VALUE_BYTES) + (64 << 10);
const CHUNK_BYTES: usize = 64 << 10;
/// Peeking stops once it holds this much.
const PEEK_BYTES: usize = 1 << 20;

/// One line of the file.
#[derive(Clone)]
pub struct Line {
    /// Counted from 1, as an editor does.
    pub number: u64,
    raw: String,
}

impl Line {
    /// The line without its end.
    pub fn text(&self) -> &str {
        self.raw.trim_end_matches(['\r', '\n'])
    }

    /// LF, CRLF or CR, or nothing at the end of the file.
    pub fn end(&self) -> &str {
        &self.raw[self.text().len()..]
    }
}

/// The lines of a file. A line that is not valid text is an error.
pub struct Lines<R> {
    bytes: BufReader<R>,
    decoder: Decoder,
    state: State,
    /// Decoded text, of which `taken` bytes have gone into lines.
    text: String,
    taken: usize,
    count: u64,
    peeked: VecDeque<Line>,
}

/// What follows the text that is decoded so far.
#[derive(PartialEq)]
enum State {
    More,
    Malformed,
    End,
}

impl<R: Read> Lines<R> {
    /// Reads `bytes` in the encoding that their byte-order mark names, or else in `encoding`.
    pub fn new(bytes: R, encoding: &'static Encoding) -> Self {
        Self {
            bytes: BufReader::with_capacity(CHUNK_BYTES, bytes),
            decoder: encoding.new_decoder(),
            state: State::More,
            text: String::with_capacity(CHUNK_BYTES),
            taken: 0,
            count: 0,
            peeked: VecDeque::new(),
        }
    }

    /// The next `count` lines, or fewer if they are very long, without taking them.
    pub fn peek(&mut self, count: usize) -> Result<&[Line]> {
        let mut held: usize = self.peeked.iter().map(|line| line.raw.len()).sum();
        while self.peeked.len() < count && held < PEEK_BYTES {
            let Some(line) = self.read_line()? else { break };
            held += line.raw.len();
            self.peeked.push_back(line);
        }
        let lines = self.peeked.make_contiguous();
        Ok(&lines[..count.min(lines.len())])
    }

    /// Drops lines up to the first that is wanted.
    pub fn drop_while(&mut self, unwanted: impl Fn(&Line) -> bool) -> Result<()> {
        while self.peek(1)?.first().is_some_and(&unwanted) {
            self.peeked.pop_front();
        }
        Ok(())
    }

    fn read_line(&mut self) -> Result<Option<Line>> {
        let number = self.count + 1;
        let mut raw = String::new();
        while !raw.ends_with(['\r', '\n']) {
            let rest = self.rest()?;
            if rest.is_empty() {
                ensure!(
                    self.state == State::End,
                    "line {number} is not valid {} text. Save the file as UTF-8 (in a spreadsheet, \
                     as \"CSV UTF-8\"), or name its encoding, as in --encoding windows-1252",
                    self.decoder.encoding().name(),
                );
                break;
            }
            let len =
                memchr::memchr2(b'\r', b'\n', rest.as_bytes()).map_or(rest.len(), |at| at + 1);
            raw.push_str(&rest[..len]);
            self.taken += len;
            ensure!(raw.len() <= MAX_LINE_BYTES, "line {number} is far over the 64 MiB limit");
        }
        if raw.ends_with('\r') && self.rest()?.starts_with('\n') {
            raw.push('\n');
            self.taken += 1;
        }
        self.count = number;
        Ok((!raw.is_empty()).then_some(Line { number, raw }))
    }

    /// The text that is not taken yet. It is empty only where the valid text ends.
    fn rest(&mut self) -> Result<&str> {
        while self.taken == self.text.len() && self.state == State::More {
            self.text.clear();
            self.taken = 0;
            let bytes = self.bytes.fill_buf().context("cannot read the file")?;
            let last = bytes.is_empty();
            let (outcome, used) =
                self.decoder.decode_to_string_without_replacement(bytes, &mut self.text, last);
            self.bytes.consume(used);
            self.state = match outcome {
                DecoderResult::Malformed(..) => State::Malformed,
                DecoderResult::InputEmpty if last => State::End,
                DecoderResult::InputEmpty | DecoderResult::OutputFull => State::More,
            };
        }
        Ok(&self.text[self.taken..])
    }
}

impl<R: Read> Iterator for Lines<R> {
    type Item = Result<Line>;

    fn next(&mut self) -> Option<Self::Item> {
        self.peeked.pop_front().map(Ok).or_else(|| self.read_line().transpose())
    }
}
