//! Cuts requests from a stream of bytes.
//!
//! The parser keeps its place between calls, so it looks at each byte once however the stream is
//! split. It allocates by what has arrived, never by what a header announces, and the arguments
//! share the input's memory.

#[cfg(test)]
mod fuzz;

use bytes::{Buf, Bytes, BytesMut};
use tacit_db::MAX_VALUE_BYTES;

use super::inline;
use super::number::parse_integer;
use super::request::Request;

/// The most that the arguments of one request may add up to.
pub(crate) const MAX_REQUEST_BYTES: usize = 256 << 20;
const MAX_ARGUMENTS: usize = 1 << 20;
/// The longest inline command or header.
const MAX_LINE_BYTES: usize = 64 << 10;
/// Redis's own limit. A longer string is taken for a broken stream, and not waited for.
const MAX_SKIPPED_BYTES: usize = 512 << 20;

const ARGUMENT_TOO_LONG: &str = "ERR argument is longer than the limit of 64 MiB";
const REQUEST_TOO_LONG: &str = "ERR request is longer than the limit of 256 MiB";
const TOO_MANY_ARGUMENTS: &str = "ERR request has more than the limit of 1048576 arguments";

/// What the parser found next.
#[cfg_attr(test, derive(Debug, PartialEq))]
pub(crate) enum Parsed {
    /// A whole request, never empty.
    Request(Request),
    /// The error for a request whose header passes a limit. The rest of it will be skipped.
    Oversized(&'static str),
    /// The error for a stream that is not RESP. Nothing after it can be trusted.
    Malformed(Bytes),
}

#[derive(Default)]
pub(crate) struct Parser {
    arguments: Request,
    /// Arguments of the current request that have not fully arrived.
    missing: usize,
    /// The announced bytes of the current request.
    total: usize,
    /// The bytes of the current argument that are still to be taken, once its header is read.
    body: Option<usize>,
    /// Whether the current request was refused.
    skipping: bool,
    /// How much of the input is known to hold no line feed.
    searched: usize,
}

/// `Err` stops parsing, with what was found or with `None` if more input is needed.
type Progress<T = ()> = Result<T, Option<Parsed>>;

impl Parser {
    /// Consumes `input` up to the end of the next request. `None` asks for more input.
    pub fn next(&mut self, input: &mut BytesMut) -> Option<Parsed> {
        loop {
            let progress = match self.body {
                Some(len) => self.argument_body(input, len),
                None if self.missing > 0 => self.argument_header(input),
                None if *input.first()? == b'*' => self.array_header(input),
                None => self.inline(input),
            };
            if let Err(found) = progress {
                return found;
            }
        }
    }

    /// Whether it has taken no part of the next request.
    pub fn is_between_requests(&self) -> bool {
        self.missing == 0
    }

    fn inline(&mut self, input: &mut BytesMut) -> Progress {
        let end = self.line_end(input, "too big inline request")?;
        let request = inline::split(&input[..end]);
        input.advance(end + 1);
        match request {
            None => Err(malformed("unbalanced quotes in request")),
            Some(request) if request.is_empty() => Ok(()),
            Some(request) => Err(Some(Parsed::Request(request))),
        }
    }

    fn array_header(&mut self, input: &mut BytesMut) -> Progress {
        let count = self
            .header(input, "too big mbulk count string")?
            .filter(|&count| count <= i32::MAX.into())
            .ok_or_else(|| malformed("invalid multibulk length"))?;
        // Like an empty array, one of negative length is ignored.
        self.missing = usize::try_from(count).unwrap_or(0);
        self.total = 0;
        self.skipping = false;
        if self.missing > MAX_ARGUMENTS { self.refuse(TOO_MANY_ARGUMENTS) } else { Ok(()) }
    }

    fn argument_header(&mut self, input: &mut BytesMut) -> Progress {
        let kind = *input.first().ok_or(None)?;
        if kind != b'$' {
            return Err(malformed([b"expected '$', got '", &[kind][..], b"'"].concat()));
        }
        let len = self
            .header(input, "too big bulk count string")?
            .and_then(|len| usize::try_from(len).ok())
            .ok_or_else(|| malformed("invalid bulk length"))?;
        if len > MAX_SKIPPED_BYTES {
            return Err(malformed("invalid bulk length, over the limit of 64 MiB"));
        }
        self.body = Some(len);
        if self.skipping {
            return Ok(());
        }
        self.total += len;
        if len > MAX_VALUE_BYTES {
            self.refuse(ARGUMENT_TOO_LONG)
        } else if self.total > MAX_REQUEST_BYTES {
            self.refuse(REQUEST_TOO_LONG)
        } else {
            Ok(())
        }
    }

    fn argument_body(&mut self, input: &mut BytesMut, mut len: usize) -> Progress {
        if self.skipping {
            let dropped = len.min(input.len());
            input.advance(dropped);
            len -= dropped;
            self.body = Some(len);
        }
        if input.get(len..len + 2).ok_or(None)? != b"\r\n" {
            return Err(malformed("expected CRLF after the announced bulk length"));
        }
        if !self.skipping {
            self.arguments.push(input.split_to(len).freeze());
        }
        input.advance(2);
        self.body = None;
        self.missing -= 1;
        if self.missing > 0 || self.skipping {
            return Ok(());
        }
        Err(Some(Parsed::Request(std::mem::take(&mut self.arguments))))
    }

    fn refuse(&mut self, error: &'static str) -> Progress {
        self.skipping = true;
        self.arguments = Request::new();
        Err(Some(Parsed::Oversized(error)))
    }

    /// Consumes a line that starts with a type byte, and returns its number if it is one.
    fn header(&mut self, input: &mut BytesMut, too_long: &str) -> Progress<Option<i64>> {
        let end = self.line_end(input, too_long)?;
        let number = input[1..end].strip_suffix(b"\r").and_then(parse_integer);
        input.advance(end + 1);
        Ok(number)
    }

    fn line_end(&mut self, input: &[u8], too_long: &str) -> Progress<usize> {
        let window = &input[..input.len().min(MAX_LINE_BYTES + 1)];
        match memchr::memchr(b'\n', &window[self.searched..]) {
            Some(offset) => Ok(std::mem::take(&mut self.searched) + offset),
            None if window.len() > MAX_LINE_BYTES => Err(malformed(too_long)),
            None => {
                self.searched = window.len();
                Err(None)
            }
        }
    }
}

fn malformed(cause: impl AsRef<[u8]>) -> Option<Parsed> {
    Some(Parsed::Malformed([b"ERR Protocol error: ", cause.as_ref()].concat().into()))
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Everything found in `stream`, up to a protocol error, when it arrives in pieces of `size`.
    fn parse(stream: &[u8], size: usize) -> Vec<Parsed> {
        let (mut parser, mut input, mut found) = (Parser::default(), BytesMut::new(), Vec::new());
        for piece in stream.chunks(size) {
            input.extend_from_slice(piece);
            while let Some(parsed) = parser.next(&mut input) {
                found.push(parsed);
                if matches!(found.last(), Some(Parsed::Malformed(_))) {
                    return found;
                }
            }
        }
        found
    }

    fn request(words: &[&'static str]) -> Parsed {
        Parsed::Request(words.iter().map(|&word| Bytes::from(word)).collect())
    }

    #[test]
    fn arrays_and_inline_commands_mix() {
        let stream = b"\r\n*0\r\n*-1\r\nPING\n  \r\n*2\r\n$4\r\nECHO\r\n$0\r\n\r\nGET 'a b'\r\n";
        let expected = [request(&["PING"]), request(&["ECHO", ""]), request(&["GET", "a b"])];
        assert_eq!(parse(stream, 1), expected);
    }

    #[test]
    fn malformed_streams_name_the_cause() {
        let long = "1".repeat(MAX_LINE_BYTES + 1);
        for (stream, cause) in [
            ("*x\r\n", "invalid multibulk length"),
            ("*1\n", "invalid multibulk length"),
            ("*2147483648\r\n", "invalid multibulk length"),
            ("*1\r\n:1\r\n", "expected '$', got ':'"),
            ("*1\r\n$-1\r\n", "invalid bulk length"),
            ("*1\r\n$99999999999\r\n", "invalid bulk length, over the limit of 64 MiB"),
            ("*1\r\n$1\r\nabc\r\n", "expected CRLF after the announced bulk length"),
            ("GET \"a\r\n", "unbalanced quotes in request"),
            (&long, "too big inline request"),
            (&format!("*{long}"), "too big mbulk count string"),
            (&format!("*1\r\n${long}"), "too big bulk count string"),
        ] {
            assert_eq!(parse(stream.as_bytes(), 3).pop(), malformed(cause));
        }
    }

    #[test]
    fn an_oversized_argument_is_refused_at_its_header_and_skipped() {
        let mut stream = format!("*3\r\n$1\r\na\r\n${}\r\n", MAX_VALUE_BYTES + 1).into_bytes();
        assert_eq!(parse(&stream, 5), [Parsed::Oversized(ARGUMENT_TOO_LONG)]);
        stream.resize(stream.len() + MAX_VALUE_BYTES + 1, b'\n');
        stream.extend(b"\r\n$1\r\nb\r\n*1\r\n$4\r\nPING\r\n");
        let expected = [Parsed::Oversized(ARGUMENT_TOO_LONG), request(&["PING"])];
        assert_eq!(parse(&stream, 1 << 16), expected);
    }

    #[test]
    fn the_total_and_the_count_are_limited() {
        assert_eq!(parse(b"*1048577\r\n", 1), [Parsed::Oversized(TOO_MANY_ARGUMENTS)]);
        let mut parser = Parser { missing: 1, total: MAX_REQUEST_BYTES, ..Parser::default() };
        assert_eq!(parser.next(&mut "$1\r\n".into()), Some(Parsed::Oversized(REQUEST_TOO_LONG)));
    }

    #[test]
    fn an_announcement_allocates_nothing() {
        let (mut parser, mut input) = (Parser::default(), "*1000000\r\n$60000000\r\n".into());
        assert_eq!(parser.next(&mut input), None);
        assert!(input.capacity() < 100 && !parser.arguments.spilled());
    }

    #[test]
    fn random_requests_survive_any_split() {
        let mut random = ChaCha8Rng::seed_from_u64(1);
        for _ in 0..300 {
            let (mut stream, mut expected) = (Vec::new(), Vec::new());
            for _ in 0..5 {
                let count = random.random_range(1..8);
                stream.extend(format!("*{count}\r\n").bytes());
                let arguments = (0..count).map(|_| {
                    let len = random.random_range(0..40);
                    let argument: Bytes =
                        (0..len).map(|_| *b"\r\n$*\0a1\xff".choose(&mut random).unwrap()).collect();
                    stream.extend([format!("${len}\r\n").as_bytes(), &argument, b"\r\n"].concat());
                    argument
                });
                expected.push(Parsed::Request(arguments.collect()));
            }
            assert_eq!(parse(&stream, random.random_range(1..100)), expected);
        }
    }
}
