//! Turning records and the parts of collections into the writes of a bulk load.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use crate::collections::{Element, Encoder, Part};
use crate::records::Databases;
use crate::{
    DATABASES, Error, Kind, MAX_KEY_BYTES, MAX_VALUE_BYTES, Portable, Record, Result, Txn,
};

/// The database of some of a load's keys.
#[derive(Clone, Default)]
struct Place {
    database: u8,
    /// Their order at the load's first write. If two are swapped later, what was loaded goes along.
    databases: Arc<OnceLock<Databases>>,
}

impl Place {
    fn select(&self, txn: &mut Txn<'_>) -> Result<()> {
        txn.effects.databases = Some(*self.databases.get_or_init(|| txn.databases()));
        txn.select(self.database)
    }
}

/// A collection's key. A chunk cannot read what the earlier ones wrote, so they share this.
struct Header {
    place: Place,
    key: Bytes,
    kind: Kind,
    expiry: Option<u64>,
    id: OnceLock<u64>,
}

/// One write of a load.
pub struct LoadWrite(Write);

enum Write {
    Record(Place, Record),
    Library(Bytes, Bytes),
    Element(Arc<Header>, Element),
    File(FileWrite),
}

/// A key of a file or a volume, and what a load gives it.
pub enum FileWrite {
    /// A value.
    Value(Vec<u8>, Bytes),
    /// A number.
    Number(Vec<u8>, u64),
}

impl From<FileWrite> for LoadWrite {
    fn from(write: FileWrite) -> Self {
        Self(Write::File(write))
    }
}

impl LoadWrite {
    /// About the bytes that it takes.
    pub fn bytes(&self) -> usize {
        match &self.0 {
            Write::Record(_, Record { key, value, .. })
            | Write::Library(key, value)
            | Write::Element(_, Element::Value(key, value)) => key.len() + value.len(),
            Write::Element(_, Element::Number(name, _)) => name.len(),
            Write::File(FileWrite::Value(key, value)) => key.len() + value.len(),
            Write::File(FileWrite::Number(key, _)) => key.len(),
        }
    }

    /// Makes it.
    pub fn apply(&self, txn: &mut Txn<'_>) -> Result<()> {
        let (header, element) = match &self.0 {
            Write::Library(name, code) => return txn.set_library(name, Some(code.clone())),
            Write::Record(place, record) => {
                place.select(txn)?;
                return txn.set(&record.key, record.value.clone(), record.expiry);
            }
            Write::Element(header, element) => (header, element),
            Write::File(FileWrite::Value(key, value)) => {
                return txn.file_keys()?.set(key, value.clone());
            }
            Write::File(FileWrite::Number(key, word)) => {
                return txn.file_keys()?.set_number(key, *word);
            }
        };
        header.place.select(txn)?;
        element.put(&mut txn.loaded_elements(
            &header.key,
            header.kind,
            header.expiry,
            &header.id,
        )?)
    }
}

/// Checks what a load is given, and gives the writes for it.
#[derive(Default)]
pub struct LoadEncoder {
    /// The collection that was added to last, and may have more parts.
    open: Option<(Arc<Header>, Encoder)>,
    /// The number of its last part.
    parts: u64,
    place: Place,
}

impl LoadEncoder {
    /// The writes for a string or a part, after those that end the collection before it.
    pub fn add(&mut self, portable: Portable) -> Result<Vec<LoadWrite>> {
        if portable.key().len() > MAX_KEY_BYTES {
            return Err(Error::KeyTooLong);
        }
        let goes_on = matches!(portable, Portable::Part(Part { number: 2.., .. }));
        let mut writes = if goes_on { Vec::new() } else { self.close() };
        match portable {
            Portable::Record(record) if record.value.len() > MAX_VALUE_BYTES => {
                return Err(Error::ValueTooLong);
            }
            Portable::Record(record) => {
                writes.push(LoadWrite(Write::Record(self.place.clone(), record)));
            }
            Portable::Database(DATABASES..) => return Err(Error::NoSuchDatabase),
            Portable::Database(database) => self.place.database = database,
            Portable::Library { name, code } => writes.push(LoadWrite(Write::Library(name, code))),
            Portable::Part(part) => writes.extend(self.add_part(part)?),
        }
        Ok(writes)
    }

    fn add_part(&mut self, Part { key, number, contents, expiry }: Part) -> Result<Vec<LoadWrite>> {
        contents.check()?;
        let kind = contents.kind();
        if number <= 1 {
            let (place, key) = (self.place.clone(), key.clone());
            let header = Header { place, key, kind, expiry, id: OnceLock::new() };
            self.open = Some((Arc::new(header), Encoder::default()));
        }
        let is_next = number <= 1 || number == self.parts + 1;
        self.parts = number.max(1);
        let open = self.open.as_mut();
        let open = open.filter(|(header, _)| is_next && header.key == key && header.kind == kind);
        let (header, encoder) =
            open.ok_or(Error::Misplaced("a collection's parts must come one after another"))?;
        Ok(writes_of(header, encoder.encode(contents)))
    }

    /// The writes that end the open collection, if there is one.
    pub fn close(&mut self) -> Vec<LoadWrite> {
        let open = self.open.take();
        open.map_or(Vec::new(), |(header, encoder)| writes_of(&header, encoder.finish()))
    }
}

fn writes_of(header: &Arc<Header>, elements: impl IntoIterator<Item = Element>) -> Vec<LoadWrite> {
    elements.into_iter().map(|it| LoadWrite(Write::Element(Arc::clone(header), it))).collect()
}
