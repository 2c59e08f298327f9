//! A whole snapshot, such as `dump.rdb`.

use std::io::{self, Write};

use bytes::BufMut;
use tacit_kv::Portable;
use tacit_kv::collections::Part;

use super::collection::CollectionWriter;
use super::output::Output;
use crate::checksum::Summed;
use crate::format::{VERSION, records, types};

/// Writes a snapshot that Redis 7.0 and later load. It holds one collection in memory at a time.
pub struct Writer<W> {
    out: Summed<W>,
    /// What is encoded but not yet written. For an open collection, that is all before its length.
    buffer: Vec<u8>,
    open: Option<CollectionWriter>,
}

impl<W: Write> Writer<W> {
    /// Writes nothing yet.
    pub fn new(out: W) -> Self {
        let mut buffer = format!("REDIS{VERSION:04}").into_bytes();
        buffer.extend([records::DATABASE, 0]);
        Self { out: Summed::new(out), buffer, open: None }
    }

    /// Adds the next thing that an export gives.
    pub fn add(&mut self, portable: &Portable) -> io::Result<()> {
        if let (Portable::Part(Part { number: 2.., contents, .. }), Some(open)) =
            (portable, &mut self.open)
        {
            open.add(contents);
            return Ok(());
        }
        self.drain()?;
        let out = &mut self.buffer;
        if let Some(expiry) = portable.expiry() {
            out.put_u8(records::EXPIRY_MS);
            out.put_time(expiry);
        }
        match portable {
            Portable::Record(record) => {
                out.put_u8(types::STRING);
                out.put_string(&record.key);
                out.put_string(&record.value);
            }
            Portable::Part(part) => {
                out.put_u8(self.open.insert(CollectionWriter::new(&part.contents)).value_type());
                out.put_string(&part.key);
            }
            Portable::Database(database) => {
                out.put_u8(records::DATABASE);
                out.put_number((*database).into());
            }
            Portable::Library { code, .. } => {
                out.put_u8(records::LIBRARY);
                out.put_string(code);
            }
            _ => {
                return Err(io::Error::other("the store holds something that RDB has no form for"));
            }
        }
        Ok(())
    }

    /// Ends the snapshot. Without this, Redis refuses it.
    pub fn finish(mut self) -> io::Result<W> {
        self.drain()?;
        self.out.write_all(&[records::END])?;
        let sum = self.out.sum();
        self.out.write_all(&sum.to_le_bytes())?;
        Ok(self.out.inner)
    }

    fn drain(&mut self) -> io::Result<()> {
        self.out.write_all(&self.buffer)?;
        self.buffer.clear();
        let mut rest = self.open.take().into_iter().flat_map(CollectionWriter::finish);
        rest.try_for_each(|bytes| self.out.write_all(&bytes))
    }
}
