//! Bulk loads: any number of records and collections, published together or not at all.

use tacit_kv::load::{FileWrite, LoadEncoder, LoadWrite};

use crate::executor::Mode;
use crate::{Error, Portable, Result, Role, Session};

/// A load goes to the engine in chunks of this many writes, or about this many bytes.
const CHUNK_WRITES: usize = 16_384;
const CHUNK_BYTES: usize = 16 << 20;

/// Records that go into the store as they are added, and that nothing sees before the commit.
///
/// Until then the store needs room for the records that they replace as well. Dropping the load,
/// an error or a crash leaves the store as it was.
pub struct Load {
    session: Session,
    chunk: Vec<LoadWrite>,
    bytes: usize,
    encoder: LoadEncoder,
    /// The first error, after which nothing is published.
    failed: Option<Error>,
}

impl Load {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, chunk: Vec::new(), bytes: 0, encoder: LoadEncoder::default(), failed: None }
    }

    /// Adds a string or a collection's first part, in place of whatever else has its key.
    ///
    /// Each later part must come straight after the one before, whose expiry stands. Where a field
    /// or member is repeated, the last counts. A collection with no element changes nothing.
    pub fn add(&mut self, portable: impl Into<Portable>) -> Result<()> {
        let added = self.failed.clone().map_or_else(|| self.try_add(portable.into()), Err);
        added.inspect_err(|error| self.failed = Some(error.clone()))
    }

    /// Adds one key of a file or a volume, for the `tacit-files` crate.
    #[doc(hidden)]
    pub fn add_file_write(&mut self, write: FileWrite) -> Result<()> {
        self.failed.clone().map_or_else(|| self.push(write.into()), Err)
    }

    fn try_add(&mut self, portable: Portable) -> Result<()> {
        self.encoder.add(portable)?.into_iter().try_for_each(|write| self.push(write))
    }

    fn push(&mut self, write: LoadWrite) -> Result<()> {
        self.bytes += write.bytes();
        self.chunk.push(write);
        if self.chunk.len() >= CHUNK_WRITES || self.bytes >= CHUNK_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        let chunk = std::mem::take(&mut self.chunk);
        self.bytes = 0;
        if self.failed.is_none() && !chunk.is_empty() {
            let staged = self.session.call(Mode::Load, Role::Alone, move |txn| {
                chunk.iter().try_for_each(|write| write.apply(txn))
            });
            // Whatever became of this chunk, the load will never be published.
            self.failed = staged.err().map(|error| match error {
                Error::Unknown(cause) => Error::Unavailable(cause),
                error => error,
            });
        }
        self.failed.clone().map_or(Ok(()), Err)
    }

    /// Makes all the records visible at once, durably.
    pub fn commit(mut self) -> Result<()> {
        self.encoder.close().into_iter().try_for_each(|write| self.push(write))?;
        self.flush()?;
        self.session.call(Mode::Publish, Role::Alone, |_| Ok(()))
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.session.cancel();
    }
}
