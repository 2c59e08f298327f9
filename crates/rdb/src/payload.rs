//! What DUMP and FUNCTION DUMP reply: some records, the version of the format, and a checksum.

use bytes::{BufMut, Bytes};
use tacit_kv::{MAX_TRANSACTION_BYTES, Portable, Whole};

use crate::checksum::checksum;
use crate::error::require;
use crate::format::{Dialect, VERSION, records, types};
use crate::read::{Input, Parts, ValueReader};
use crate::write::{CollectionWriter, Output};
use crate::{Error, Result};

/// About the memory that a transaction takes to store one element, besides the element's bytes.
const STORING_BYTES: u64 = 512;

/// The payload of a value, which Redis 7.0 and later restore.
pub fn dump(whole: &Whole) -> Bytes {
    let mut out = Vec::new();
    match whole {
        Whole::String(value) => {
            out.put_u8(types::STRING);
            out.put_string(value);
        }
        Whole::Collection(contents) => {
            let collection = CollectionWriter::new(contents);
            out.put_u8(collection.value_type());
            collection.finish().iter().for_each(|bytes| out.put_slice(bytes));
        }
    }
    seal(out)
}

/// The value in a payload. It may take no more memory than one transaction may write.
pub fn restore(payload: &[u8]) -> Result<Whole> {
    let (mut input, mut value) = open_value(payload)?;
    input.allow(MAX_TRANSACTION_BYTES as u64);
    input.overhead = STORING_BYTES;
    value.read(&mut input, u64::MAX)?.ok_or(Error::Damaged("a collection is empty"))
}

/// The value in a payload of any size, as the record or the parts of a key. It ends at an error.
pub fn restore_in_parts(
    payload: &[u8],
    key: Bytes,
    expiry: Option<u64>,
) -> Result<impl Iterator<Item = Result<Portable>>> {
    let (mut input, value) = open_value(payload)?;
    let mut parts = Parts::new(key, expiry, value)?;
    Ok(std::iter::from_fn(move || parts.next(&mut input).transpose()))
}

/// The payload of some libraries of functions, each given as its code.
pub fn dump_libraries(codes: &[Bytes]) -> Bytes {
    let mut out = Vec::new();
    for code in codes {
        out.put_u8(records::LIBRARY);
        out.put_string(code);
    }
    seal(out)
}

/// The code of each library in a payload.
pub fn restore_libraries(payload: &[u8]) -> Result<Vec<Bytes>> {
    let (mut input, mut codes) = (Input::new(open(payload)?.0), Vec::new());
    input.allow(MAX_TRANSACTION_BYTES as u64);
    while !input.source.is_empty() {
        require(input.byte()? == records::LIBRARY, "a record is not a library")?;
        codes.push(input.string()?);
    }
    Ok(codes)
}

fn seal(mut body: Vec<u8>) -> Bytes {
    body.put_u16_le(VERSION);
    body.put_u64_le(checksum(&body));
    body.into()
}

fn open(payload: &[u8]) -> Result<(&[u8], Dialect)> {
    let (summed, sum) = payload.split_last_chunk().ok_or(Error::Payload)?;
    let (body, version) = summed.split_last_chunk().ok_or(Error::Payload)?;
    let dialect = Dialect::of(u16::from_le_bytes(*version));
    let is_intact = checksum(summed) == u64::from_le_bytes(*sum);
    Ok((body, dialect.filter(|_| is_intact).ok_or(Error::Payload)?))
}

fn open_value(payload: &[u8]) -> Result<(Input<&[u8]>, ValueReader)> {
    let (body, dialect) = open(payload)?;
    let mut input = Input::new(body);
    let value = ValueReader::start(input.byte()?, dialect, &mut input)?;
    Ok((input, value))
}
