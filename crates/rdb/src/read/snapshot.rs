//! A whole snapshot, such as `dump.rdb`.

use std::io::{BufReader, Read};

use bytes::Bytes;
use tacit_kv::{DATABASES, Portable};

use super::input::{Input, MOST_BYTES};
use super::value::{Parts, ValueReader};
use crate::checksum::Summed;
use crate::error::require;
use crate::format::{Dialect, records};
use crate::{Error, Result};

const HEADER_BYTES: usize = 9;
/// Earlier versions end without a checksum.
const FIRST_SUMMED_VERSION: u16 = 5;
/// `redis-cli --rdb -` leaves this many hexadecimal digits after a snapshot.
const MARK_BYTES: usize = 40;

/// Whether a file that starts with these bytes is a snapshot. It takes ten to tell.
pub fn is_snapshot(start: &[u8]) -> bool {
    // A table's first heading could be spelled like the header, but text would follow it.
    let is_text = |byte: &u8| byte.is_ascii_graphic() || byte.is_ascii_whitespace();
    start.first_chunk().and_then(version_of).is_some()
        && !start.get(HEADER_BYTES).is_some_and(is_text)
}

fn version_of(header: &[u8; HEADER_BYTES]) -> Option<u16> {
    let digits = header.strip_prefix(b"REDIS").or(header.strip_prefix(b"VALKEY"))?;
    str::from_utf8(digits).ok()?.parse().ok()
}

/// A piece of a snapshot.
pub enum Entry {
    /// A string, a part of a collection, or the database of those that follow.
    Data(Portable),
    /// The code of a library of functions.
    Library(Bytes),
}

/// Gives the entries of a snapshot, and ends at an error. The checksum is known only at the end.
pub struct Reader<R> {
    input: Input<Summed<BufReader<R>>>,
    version: u16,
    dialect: Dialect,
    /// The database that the snapshot has selected, and the one that was last given out.
    database: u64,
    announced: u8,
    /// The key that is being read, and the rest of its value.
    key: Option<Bytes>,
    parts: Option<Parts>,
    has_ended: bool,
}

impl<R: Read> Reader<R> {
    /// Reads the header.
    pub fn new(source: R) -> Result<Self> {
        let mut input = Input::new(Summed::new(BufReader::with_capacity(64 << 10, source)));
        let version = version_of(&input.array()?).ok_or(Error::Damaged("it has no header"))?;
        let dialect = Dialect::of(version).ok_or(Error::Version(version))?;
        let (database, announced, key, parts, has_ended) = Default::default();
        Ok(Self { input, version, dialect, database, announced, key, parts, has_ended })
    }

    /// The database and the key that are being read. After an error, they say where it is.
    pub fn key(&self) -> Option<(u64, &Bytes)> {
        self.key.as_ref().map(|key| (self.database, key))
    }

    fn read(&mut self) -> Result<Option<Entry>> {
        let mut expiry = None;
        loop {
            if let Some(parts) = &mut self.parts
                && let Some(portable) = parts.next(&mut self.input)?
            {
                return Ok(Some(Entry::Data(portable)));
            }
            (self.key, self.parts) = (None, None);
            let input = &mut self.input;
            input.allow(MOST_BYTES);
            match input.byte()? {
                records::END => return self.read_end().map(|()| None),
                records::DATABASE => self.database = input.number()?,
                records::EXPIRY_MS => expiry = Some(input.time()?),
                records::EXPIRY_SECONDS => {
                    expiry = Some(1000 * u64::from(u32::from_le_bytes(input.array()?)));
                }
                records::LIBRARY => return Ok(Some(Entry::Library(input.string()?))),
                records::MODULE_DATA => return Err(Error::ModuleData(input.module_type()?)),
                records::PROPERTY => {
                    let (name, value) = (input.string()?, input.string()?);
                    if matches!(&name[..], b"aof-base" | b"aof-preamble") && value == "1" {
                        return Err(Error::AppendOnly);
                    }
                }
                records::FREQUENCY => input.byte().map(drop)?,
                records::IDLE_TIME => input.skip_numbers(1)?,
                records::DATABASE_SIZES => input.skip_numbers(2)?,
                records::SLOT_SIZES => input.skip_numbers(3)?,
                records::KEY_METADATA if self.dialect == Dialect::Valkey => {
                    input.string()?;
                    (0..input.number()?).try_for_each(|_| input.skip_numbers(2))?;
                }
                value_type => {
                    let database = self.start_key(value_type, expiry.take())?;
                    if std::mem::replace(&mut self.announced, database) != database {
                        return Ok(Some(Entry::Data(Portable::Database(database))));
                    }
                }
            }
        }
    }

    /// Returns the key's database.
    fn start_key(&mut self, value_type: u8, expiry: Option<u64>) -> Result<u8> {
        // What follows an unknown record is not a key.
        if value_type < 0x80 {
            self.key = Some(self.input.string()?);
        }
        let value = ValueReader::start(value_type, self.dialect, &mut self.input)?;
        self.parts = Some(Parts::new(self.key.clone().unwrap_or_default(), expiry, value)?);
        let database = u8::try_from(self.database).ok().filter(|&number| number < DATABASES);
        database.ok_or(Error::Database(self.database))
    }

    fn read_end(&mut self) -> Result<()> {
        let sum = self.input.source.sum();
        if self.version >= FIRST_SUMMED_VERSION {
            // A server writes zero if its checksums are turned off.
            let stated = u64::from_le_bytes(self.input.array()?);
            require(stated == sum || stated == 0, "its checksum is wrong")?;
        }
        let mut rest = Vec::new();
        self.input.source.by_ref().take(MARK_BYTES as u64 + 1).read_to_end(&mut rest)?;
        if rest.starts_with(b"*") {
            return Err(Error::AppendOnly);
        }
        let is_mark = rest.len() == MARK_BYTES && rest.iter().all(u8::is_ascii_hexdigit);
        require(rest.is_empty() || is_mark, "more bytes follow its end")
    }
}

impl<R: Read> Iterator for Reader<R> {
    type Item = Result<Entry>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = if self.has_ended { None } else { self.read().transpose() };
        self.has_ended = !matches!(next, Some(Ok(_)));
        next
    }
}
