//! Bulk loads: any number of records, published together or not at all.

use bytes::Bytes;

use crate::engine::Mode;
use crate::{Error, MAX_KEY_BYTES, MAX_VALUE_BYTES, Result, Role, Session};

/// A load goes to the engine in parts of this many records, or about this many bytes.
const PART_RECORDS: usize = 16_384;
const PART_BYTES: usize = 16 << 20;

/// A key with its value.
#[derive(Clone, PartialEq, Eq)]
pub struct Record {
    /// The key.
    pub key: Bytes,
    /// The value.
    pub value: Bytes,
    /// When the record expires, in Unix milliseconds.
    pub expiry: Option<u64>,
}

/// Records that go into the store as they are added, and that nothing sees before the commit.
///
/// Until then the store needs room for the records that they replace as well. Dropping the load,
/// an error or a crash leaves the store as it was.
pub struct Load {
    session: Session,
    part: Vec<Record>,
    bytes: usize,
    /// The error that dropped the earlier parts.
    failed: Option<Error>,
}

impl Load {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, part: Vec::new(), bytes: 0, failed: None }
    }

    /// Adds a record, in place of any other with its key.
    pub fn add(&mut self, record: Record) -> Result<()> {
        if record.key.len() > MAX_KEY_BYTES {
            return Err(Error::KeyTooLong);
        }
        if record.value.len() > MAX_VALUE_BYTES {
            return Err(Error::ValueTooLong);
        }
        self.bytes += record.key.len() + record.value.len();
        self.part.push(record);
        if self.part.len() >= PART_RECORDS || self.bytes >= PART_BYTES {
            self.flush()
        } else {
            Ok(())
        }
    }

    fn flush(&mut self) -> Result<()> {
        let part = std::mem::take(&mut self.part);
        self.bytes = 0;
        if self.failed.is_none() && !part.is_empty() {
            let staged = self.session.call(Mode::Load, Role::Alone, move |txn| {
                part.iter().try_for_each(|record| {
                    txn.set(&record.key, record.value.clone(), record.expiry)
                })
            });
            // Whatever became of this part, the load will never be published.
            self.failed = staged.err().map(|error| match error {
                Error::Unknown(cause) => Error::Unavailable(cause),
                error => error,
            });
        }
        self.failed.clone().map_or(Ok(()), Err)
    }

    /// Makes all the records visible at once, durably.
    pub fn commit(mut self) -> Result<()> {
        self.flush()?;
        self.session.call(Mode::Publish, Role::Alone, |_| Ok(()))
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.session.cancel();
    }
}
