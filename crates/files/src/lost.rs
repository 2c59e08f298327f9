//! The bytes that were lost with a damaged part of the store. Reading them fails until they are overwritten.
//!
//! A file's lost ranges do not overlap, and each has a key. Looking for them costs no access.

use std::ops::Range;

use crate::keys::{self, Between, Part};
use crate::step::Step;
use crate::{Error, Result};

/// The key of the range that has this end.
pub fn key(ino: u64, end: u64) -> Vec<u8> {
    keys::key(ino, Part::Lost, &end.to_be_bytes())
}

/// The first lost range that ends after `offset`.
fn first_after(step: &mut Step<'_>, ino: u64, offset: u64) -> Result<Option<Range<u64>>> {
    let Some(next) = offset.checked_add(1) else { return Ok(None) };
    let found = step.keys.list(&Between::part(ino, Part::Lost, &next.to_be_bytes()), 1)?.pop();
    Ok(found.map(|(key, start)| start.word..keys::number(keys::rest(&key))))
}

/// The first lost range that has any of these bytes.
pub fn find(step: &mut Step<'_>, ino: u64, range: &Range<u64>) -> Result<Option<Range<u64>>> {
    let first = first_after(step, ino, range.start)?;
    Ok(first.filter(|lost| lost.start < range.end && !range.is_empty()))
}

/// Fails if any of these bytes is lost.
pub fn check(step: &mut Step<'_>, ino: u64, range: &Range<u64>) -> Result<()> {
    find(step, ino, range)?.map_or(Ok(()), |_| Err(Error::Lost))
}

/// Notes that these bytes are lost, before any of them are cleared.
pub fn add(step: &mut Step<'_>, ino: u64, mut range: Range<u64>) -> Result<()> {
    while !range.is_empty() {
        let next = find(step, ino, &range)?.unwrap_or(range.end..range.end);
        if next.start > range.start {
            step.keys.set_number(&key(ino, next.start), range.start)?;
        }
        range.start = next.end;
    }
    Ok(())
}

/// Notes that these bytes have been replaced. One transaction must give its ranges in order.
pub fn clear(step: &mut Step<'_>, ino: u64, range: &Range<u64>) -> Result<()> {
    let Some(first) = find(step, ino, range)? else { return Ok(()) };
    if let Some(last) = first_after(step, ino, range.end)?.filter(|last| last.start < range.end) {
        step.keys.set_number(&key(ino, last.end), range.end)?;
    }
    if first.start < range.start {
        step.keys.set_number(&key(ino, range.start), first.start)?;
    }
    if first.end <= range.end {
        let after = |offset| keys::after(&key(ino, offset));
        step.keys.cut(&Between(after(range.start), after(range.end)))?;
    }
    Ok(())
}
