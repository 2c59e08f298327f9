//! The framing of records in a segment file: number, length, CRC-32, record.
//!
//! The checksum only tells a torn write from a whole one. The record's seal authenticates it.

use bytes::{Buf, Bytes};

pub const HEADER: usize = 16;
const MOST_FALSE_STARTS: usize = 16;

pub fn header(number: u64, record: &[u8]) -> [u8; HEADER] {
    let mut header = [0; HEADER];
    header[..8].copy_from_slice(&number.to_le_bytes());
    header[8..12].copy_from_slice(&(record.len() as u32).to_le_bytes());
    let mut crc = crc32fast::Hasher::new();
    crc.update(&header[..12]);
    crc.update(record);
    header[12..].copy_from_slice(&crc.finalize().to_le_bytes());
    header
}

/// A record with its header.
pub fn encode(number: u64, record: &[u8]) -> Vec<u8> {
    [&header(number, record), record].concat()
}

/// The record in the frame at the start of `bytes`, if that is a whole frame for `number`.
fn parse(bytes: &[u8], number: u64) -> Option<&[u8]> {
    let (found, rest) = bytes.split_first_chunk::<HEADER>()?;
    let record = rest.get(..(&found[8..]).get_u32_le() as usize)?;
    (*found == header(number, record)).then_some(record)
}

/// The whole records at the start of a segment, and what follows them.
pub struct Scan {
    pub records: Vec<Bytes>,
    /// A frame is broken and the next one is whole, which no torn write explains.
    pub broken: bool,
}

pub fn scan(segment: &Bytes, first: u64) -> Scan {
    let mut records = Vec::new();
    let mut rest = &segment[..];
    let mut number = first;
    while let Some(record) = parse(rest, number) {
        records.push(segment.slice_ref(record));
        rest = &rest[HEADER + record.len()..];
        number = number.wrapping_add(1);
    }
    let later = number.wrapping_add(1);
    // Sealed bytes hold that number by chance next to never, and each costs a checksum.
    let broken = memchr::memmem::find_iter(rest, &later.to_le_bytes())
        .enumerate()
        .any(|(tried, at)| tried == MOST_FALSE_STARTS || parse(&rest[at..], later).is_some());
    Scan { records, broken }
}
