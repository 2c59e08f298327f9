//! The bytes that have arrived on a connection and are not parsed yet.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::pin;
use std::task::Poll;

use bytes::BytesMut;
use tokio::io::{AsyncRead, AsyncReadExt};

pub(crate) const READ_BYTES: usize = 32 << 10;

#[derive(Default)]
pub(crate) struct Input {
    pub bytes: BytesMut,
    /// The parser can do nothing more with `bytes`.
    pub exhausted: bool,
    pub ended: bool,
    /// The buffer has been large, and is to be given back when it is empty.
    grown: bool,
}

impl Input {
    /// Whether to read, given that `limit` bytes of whole requests may wait.
    pub fn has_room(&self, limit: usize) -> bool {
        !self.ended && (self.exhausted || self.bytes.len() < limit)
    }

    /// Waits for more input or for its end. It then takes what else has arrived, up to `limit`, so
    /// that neither the buffer's size nor a TLS record's splits a pipeline.
    pub async fn fill(
        &mut self,
        reader: &mut (impl AsyncRead + Unpin),
        limit: usize,
    ) -> io::Result<()> {
        self.read(reader).await?;
        while !self.ended && self.bytes.len() < limit {
            let mut more = pin!(self.read(reader));
            match poll_fn(|cx| Poll::Ready(more.as_mut().poll(cx))).await {
                Poll::Ready(result) => result?,
                Poll::Pending => break,
            }
        }
        Ok(())
    }

    async fn read(&mut self, reader: &mut (impl AsyncRead + Unpin)) -> io::Result<()> {
        self.make_room();
        match reader.read_buf(&mut self.bytes).await {
            Ok(1..) => self.exhausted = false,
            // Many clients send no TLS close_notify. A request shows by itself if it is whole.
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => return Err(error),
            _ => self.ended = true,
        }
        Ok(())
    }

    fn make_room(&mut self) {
        let len = self.bytes.len();
        if self.grown && len == 0 {
            (self.bytes, self.grown) = (BytesMut::new(), false);
        }
        if self.bytes.capacity() - len < READ_BYTES / 8 {
            // Doubling keeps the copying linear for a long argument.
            self.bytes.reserve(len.max(READ_BYTES));
            self.grown |= len > READ_BYTES;
        }
    }
}
