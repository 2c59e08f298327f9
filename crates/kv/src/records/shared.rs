//! The layout of a block that small records share: length, tag and value, repeated, then zeros.

use std::ops::Range;

/// A record's three bytes of length, and its tag.
pub const RECORD_HEADER: usize = 4;

/// The tag and the bytes, header included, of the record at `at`.
fn record_at(block: &[u8], at: usize) -> Option<(u8, Range<usize>)> {
    let &[a, b, c, tag] = block.get(at..)?.first_chunk()?;
    let len = u32::from_le_bytes([a, b, c, 0]) as usize;
    let end = at + RECORD_HEADER + len;
    (len > 0 && end <= block.len()).then_some((tag, at..end))
}

pub fn records(block: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
    std::iter::successors(record_at(block, 0), |(_, bytes)| record_at(block, bytes.end))
}

pub fn find(block: &[u8], tag: u8) -> Option<&[u8]> {
    let (_, bytes) = records(block).find(|&(found, _)| found == tag)?;
    Some(&block[bytes][RECORD_HEADER..])
}

/// Closes the holes: keeps the records that `keep` picks, and wipes the rest.
pub fn retain(block: &mut [u8], keep: impl Fn(u8) -> bool) {
    let (mut from, mut to) = (0, 0);
    while let Some((tag, bytes)) = record_at(block, from) {
        from = bytes.end;
        if keep(tag) {
            block.copy_within(bytes.clone(), to);
            to += bytes.len();
        }
    }
    block[to..from].fill(0);
}

/// Adds a record, for which the block has room.
pub fn append(block: &mut [u8], tag: u8, value: &[u8]) {
    let end = records(block).last().map_or(0, |(_, bytes)| bytes.end);
    let (header, rest) = block[end..].split_at_mut(RECORD_HEADER);
    header.copy_from_slice(&(value.len() as u32 | u32::from(tag) << 24).to_le_bytes());
    rest[..value.len()].copy_from_slice(value);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fuzzed_block_keeps_exactly_the_chosen_records() {
        let mut block = [0; 128];
        (1..6).for_each(|tag| append(&mut block, tag, &vec![tag; 5 * usize::from(tag)]));
        tacit_harness::fuzz(&[block], 50_000, |bytes| {
            let mut kept = bytes.to_vec();
            retain(&mut kept, |tag| tag != 2);
            for tag in [1, 3, 4, 5] {
                assert!(find(bytes, tag).is_none_or(|value| find(&kept, tag) == Some(value)));
            }
        });
    }
}
