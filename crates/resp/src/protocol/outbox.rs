//! Encoded replies that wait for the socket.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes, BytesMut};

use super::number::double_text;
use super::reply::Reply;

/// With this many bytes of replies unsent, no more commands run.
pub(crate) const UNSENT_BYTES: usize = 64 << 20;
/// A value longer than this is shared with the engine instead of copied.
const COPY_BYTES: usize = 256;
/// The buffer for copied bytes is closed at this size, so that it never has to move or stay large.
const CHUNK_BYTES: usize = 64 << 10;

/// What the holder of a shared store tells a site between two replies. No client ever gets one.
#[derive(Clone, Copy)]
pub(crate) enum Signal {
    /// The next reply is deferred.
    Deferral,
    /// The next value is not a request's one reply, but a message or an earlier part of that reply.
    Extra,
    /// The next request has no reply, since its client has turned them off.
    Silence,
}

impl Signal {
    pub const fn bytes(self) -> &'static [u8] {
        match self {
            Signal::Deferral => b"?\r\n",
            Signal::Extra => b"?+\r\n",
            Signal::Silence => b"?-\r\n",
        }
    }
}

/// The version of RESP in which a connection is answered.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Protocol {
    Resp2 = 2,
    Resp3 = 3,
}

/// A queue of bytes: `chunks`, none of them empty, and then `tail`.
#[derive(Default)]
pub(crate) struct Outbox {
    chunks: VecDeque<Bytes>,
    chunk_bytes: usize,
    tail: BytesMut,
}

impl Outbox {
    pub fn push(&mut self, reply: Reply, protocol: Protocol) {
        let resp3 = protocol == Protocol::Resp3;
        match reply {
            Reply::Status(text) => self.line(b'+', text.as_bytes()),
            Reply::Line(text) => self.foreign_line(b'+', &text),
            Reply::Error(text) => self.foreign_line(b'-', &text),
            Reply::Double(number) if resp3 => self.line(b',', double_text(number).as_bytes()),
            Reply::Double(number) => self.string(b'$', double_text(number).into()),
            Reply::Decimal(text) if resp3 => self.line(b',', text.as_bytes()),
            Reply::Decimal(text) => self.string(b'$', text.into()),
            Reply::Boolean(yes) if resp3 => self.line(b'#', if yes { b"t" } else { b"f" }),
            Reply::Boolean(yes) => self.header(b':', u8::from(yes)),
            Reply::Integer(number) => self.header(b':', number),
            Reply::Bulk(value) => self.string(b'$', value),
            Reply::Text(text) if resp3 => self.string(b'=', format!("txt:{text}").into()),
            Reply::Text(text) => self.string(b'$', text.into()),
            Reply::Null | Reply::NullArray if resp3 => self.line(b'_', b""),
            Reply::Null => self.line(b'$', b"-1"),
            Reply::NullArray => self.line(b'*', b"-1"),
            Reply::Set(items) if resp3 => self.sequence(b'~', items, protocol),
            Reply::Push(items) if resp3 => self.sequence(b'>', items, protocol),
            Reply::Set(items) | Reply::Array(items) | Reply::Push(items) => {
                self.sequence(b'*', items, protocol);
            }
            Reply::Several(replies) => replies.into_iter().for_each(|it| self.push(it, protocol)),
            Reply::Pairs(pairs) if resp3 => self.nested(pairs, protocol),
            Reply::Table(pairs) if !resp3 => self.nested(pairs, protocol),
            Reply::Map(pairs) | Reply::Pairs(pairs) | Reply::Table(pairs) => {
                if resp3 {
                    self.header(b'%', pairs.len());
                } else {
                    self.begin_array(2 * pairs.len());
                }
                for (name, value) in pairs {
                    self.push(name, protocol);
                    self.push(value, protocol);
                }
            }
        }
        if self.tail.len() >= CHUNK_BYTES {
            self.close_tail();
        }
    }

    /// Makes the next `len` replies the elements of an array.
    pub fn begin_array(&mut self, len: usize) {
        self.header(b'*', len);
    }

    pub fn signal(&mut self, signal: Signal) {
        self.tail.extend_from_slice(signal.bytes());
    }

    fn nested(&mut self, pairs: Vec<(Reply, Reply)>, protocol: Protocol) {
        self.begin_array(pairs.len());
        for pair in pairs {
            self.sequence(b'*', <[Reply; 2]>::from(pair).into(), protocol);
        }
    }

    fn sequence(&mut self, kind: u8, items: Vec<Reply>, protocol: Protocol) {
        self.header(kind, items.len());
        for item in items {
            self.push(item, protocol);
        }
    }

    fn string(&mut self, kind: u8, value: Bytes) {
        self.header(kind, value.len());
        if value.len() <= COPY_BYTES {
            self.tail.extend_from_slice(&value);
        } else {
            self.close_tail();
            self.enqueue(value);
        }
        self.tail.extend_from_slice(b"\r\n");
    }

    fn header(&mut self, kind: u8, number: impl itoa::Integer) {
        self.line(kind, itoa::Buffer::new().format(number).as_bytes());
    }

    /// A line that may repeat the client's text, which must not be able to end it.
    fn foreign_line(&mut self, kind: u8, text: &[u8]) {
        let blank = |&byte| if matches!(byte, b'\r' | b'\n') { b' ' } else { byte };
        self.line(kind, &text.iter().map(blank).collect::<Vec<u8>>());
    }

    fn line(&mut self, kind: u8, text: &[u8]) {
        self.tail.extend_from_slice(&[kind]);
        self.tail.extend_from_slice(text);
        self.tail.extend_from_slice(b"\r\n");
    }

    fn close_tail(&mut self) {
        let chunk = self.tail.split().freeze();
        self.enqueue(chunk);
    }

    fn enqueue(&mut self, chunk: Bytes) {
        self.chunk_bytes += chunk.len();
        self.chunks.push_back(chunk);
    }
}

impl Buf for Outbox {
    fn remaining(&self) -> usize {
        self.chunk_bytes + self.tail.len()
    }

    fn chunk(&self) -> &[u8] {
        self.chunks.front().map_or(&self.tail, |chunk| chunk)
    }

    fn chunks_vectored<'a>(&'a self, slices: &mut [IoSlice<'a>]) -> usize {
        let tail = Some(&self.tail[..]).filter(|tail| !tail.is_empty());
        let chunks = self.chunks.iter().map(|chunk| &chunk[..]).chain(tail);
        let mut filled = 0;
        for (slice, chunk) in slices.iter_mut().zip(chunks) {
            *slice = IoSlice::new(chunk);
            filled += 1;
        }
        filled
    }

    fn advance(&mut self, mut count: usize) {
        while let Some(chunk) = self.chunks.front_mut() {
            let taken = count.min(chunk.len());
            chunk.advance(taken);
            self.chunk_bytes -= taken;
            count -= taken;
            if !chunk.is_empty() {
                return;
            }
            self.chunks.pop_front();
        }
        self.tail.advance(count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn encode(reply: Reply, protocol: Protocol) -> Bytes {
        let mut outbox = Outbox::default();
        outbox.push(reply, protocol);
        outbox.copy_to_bytes(outbox.remaining())
    }

    #[test]
    fn each_protocol_has_its_own_types() {
        let reply = || {
            let set = Reply::Set(vec![Reply::Null, Reply::NullArray, Reply::Text("hi".into())]);
            Reply::fields([("a", set)])
        };
        assert_eq!(
            encode(reply(), Protocol::Resp2),
            "*2\r\n$1\r\na\r\n*3\r\n$-1\r\n*-1\r\n$2\r\nhi\r\n"
        );
        assert_eq!(
            encode(reply(), Protocol::Resp3),
            "%1\r\n$1\r\na\r\n~3\r\n_\r\n_\r\n=6\r\ntxt:hi\r\n"
        );
    }

    #[test]
    fn an_error_stays_on_one_line() {
        assert_eq!(encode(Reply::error("ERR a\r\n+OK"), Protocol::Resp2), "-ERR a  +OK\r\n");
    }

    #[test]
    fn a_long_value_is_shared() {
        let value = Bytes::from(vec![7; 1000]);
        let mut outbox = Outbox::default();
        outbox.push(Reply::Bulk(value.clone()), Protocol::Resp2);
        outbox.advance("$1000\r\n".len() + 1);
        assert_eq!(outbox.chunk().as_ptr(), value[1..].as_ptr());
        outbox.advance(999);
        assert_eq!((outbox.chunk(), outbox.remaining()), (&b"\r\n"[..], 2));
    }
}
