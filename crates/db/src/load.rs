//! Bulk loads: any number of records and collections, published together or not at all.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::collections::{Element, Encoder};
use crate::engine::Mode;
use crate::{Error, Kind, MAX_KEY_BYTES, MAX_VALUE_BYTES, Part, Result, Role, Session, Txn};

/// A load goes to the engine in chunks of this many writes, or about this many bytes.
const CHUNK_WRITES: usize = 16_384;
const CHUNK_BYTES: usize = 16 << 20;

/// A key with its string.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Record {
    /// The key.
    pub key: Bytes,
    /// The value.
    pub value: Bytes,
    /// When the record expires, in Unix milliseconds.
    pub expiry: Option<u64>,
}

/// What an export gives, and a load takes.
#[derive(Clone, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Portable {
    /// A string.
    Record(Record),
    /// Some of a collection. Its parts come one after another.
    Part(Part),
}

impl Portable {
    /// The key that it belongs to.
    pub fn key(&self) -> &Bytes {
        let (Self::Record(Record { key, .. }) | Self::Part(Part { key, .. })) = self;
        key
    }

    /// When that key expires, in Unix milliseconds.
    pub fn expiry(&self) -> Option<u64> {
        let (Self::Record(Record { expiry, .. }) | Self::Part(Part { expiry, .. })) = self;
        *expiry
    }

    /// Whether it is the first with its key: a string, or a collection's first part.
    pub fn starts_key(&self) -> bool {
        !matches!(self, Self::Part(part) if part.number > 1)
    }
}

impl From<Record> for Portable {
    fn from(record: Record) -> Self {
        Self::Record(record)
    }
}

impl From<Part> for Portable {
    fn from(part: Part) -> Self {
        Self::Part(part)
    }
}

/// A collection's key. A chunk cannot read what the earlier ones wrote, so they share this.
struct Header {
    key: Bytes,
    kind: Kind,
    expiry: Option<u64>,
    id: OnceLock<u64>,
}

enum Write {
    Record(Record),
    Element(Arc<Header>, Element),
}

impl Write {
    fn bytes(&self) -> usize {
        match self {
            Self::Record(Record { key, value, .. })
            | Self::Element(_, Element::Value(key, value)) => key.len() + value.len(),
            Self::Element(_, Element::Number(name, _)) => name.len(),
        }
    }

    fn apply(&self, txn: &mut Txn<'_>) -> Result<()> {
        let (header, element) = match self {
            Self::Record(record) => {
                return txn.set(&record.key, record.value.clone(), record.expiry);
            }
            Self::Element(header, element) => (header, element),
        };
        let mut elements =
            txn.loaded_elements(&header.key, header.kind, header.expiry, &header.id)?;
        match element {
            Element::Value(name, value) => elements.put(name, value.clone())?,
            Element::Number(name, word) => elements.put_number(name, *word),
        }
        Ok(())
    }
}

/// Records that go into the store as they are added, and that nothing sees before the commit.
///
/// Until then the store needs room for the records that they replace as well. Dropping the load,
/// an error or a crash leaves the store as it was.
pub struct Load {
    session: Session,
    chunk: Vec<Write>,
    bytes: usize,
    /// The collection that was added to last, and may have more parts.
    open: Option<(Arc<Header>, Encoder)>,
    /// The number of its last part.
    parts: u64,
    /// The first error, after which nothing is published.
    failed: Option<Error>,
}

impl Load {
    pub(crate) fn new(session: Session) -> Self {
        Self { session, chunk: Vec::new(), bytes: 0, open: None, parts: 0, failed: None }
    }

    /// Adds a string or a collection's first part, in place of whatever else has its key.
    ///
    /// Each later part must come straight after the one before, whose expiry stands. Where a field
    /// or member is repeated, the last counts. A collection with no element changes nothing.
    pub fn add(&mut self, portable: impl Into<Portable>) -> Result<()> {
        let added = self.failed.clone().map_or_else(|| self.try_add(portable.into()), Err);
        added.inspect_err(|error| self.failed = Some(error.clone()))
    }

    fn try_add(&mut self, portable: Portable) -> Result<()> {
        if portable.key().len() > MAX_KEY_BYTES {
            return Err(Error::KeyTooLong);
        }
        match portable {
            Portable::Record(record) if record.value.len() > MAX_VALUE_BYTES => {
                Err(Error::ValueTooLong)
            }
            Portable::Record(record) => {
                self.close().and_then(|()| self.push(Write::Record(record)))
            }
            Portable::Part(part) => self.add_part(part),
        }
    }

    fn add_part(&mut self, Part { key, number, contents, expiry }: Part) -> Result<()> {
        contents.check()?;
        let kind = contents.kind();
        if number <= 1 {
            self.close()?;
            let header = Header { key: key.clone(), kind, expiry, id: OnceLock::new() };
            self.open = Some((Arc::new(header), Encoder::default()));
        }
        let is_next = number <= 1 || number == self.parts + 1;
        self.parts = number.max(1);
        let open = self.open.as_mut();
        let open = open.filter(|(header, _)| is_next && header.key == key && header.kind == kind);
        let (header, encoder) =
            open.ok_or(Error::Misplaced("a collection's parts must come one after another"))?;
        let (header, elements) = (Arc::clone(header), encoder.encode(contents));
        self.push_elements(&header, elements)
    }

    /// Ends the open collection.
    fn close(&mut self) -> Result<()> {
        let Some((header, encoder)) = self.open.take() else { return Ok(()) };
        self.push_elements(&header, encoder.finish())
    }

    fn push_elements(
        &mut self,
        header: &Arc<Header>,
        elements: impl IntoIterator<Item = Element>,
    ) -> Result<()> {
        elements
            .into_iter()
            .try_for_each(|element| self.push(Write::Element(header.clone(), element)))
    }

    fn push(&mut self, write: Write) -> Result<()> {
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
        self.close()?;
        self.flush()?;
        self.session.call(Mode::Publish, Role::Alone, |_| Ok(()))
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.session.cancel();
    }
}
