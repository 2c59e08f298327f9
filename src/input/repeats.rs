//! Refuses a file that gives a key, a field or a member twice, or a collection's parts out of order.

use std::collections::HashMap;

use anyhow::{Result, bail, ensure};
use tacit_db::{Kind, Portable};

use super::excerpt;

/// The line on which each name was first seen.
type FirstLines = HashMap<Box<[u8]>, u64>;
/// A part's key, kind, expiry and number.
type Heading = (Box<[u8]>, Kind, Option<u64>, u64);

/// What the lines so far have used.
#[derive(Default)]
pub struct Repeats {
    keys: FirstLines,
    /// The fields or members of the last collection.
    names: FirstLines,
    /// The part that could come next.
    next: Option<Heading>,
}

impl Repeats {
    pub fn check(&mut self, line: u64, portable: &Portable) -> Result<()> {
        let (key, next) = (&portable.key()[..], self.next.take());
        if portable.starts_key() {
            self.names = FirstLines::new();
            if let Some(first) = self.keys.insert(key.into(), line) {
                bail!(
                    "line {first} and line {line} have the same key, {}. Each row needs its own",
                    excerpt(&String::from_utf8_lossy(key)),
                );
            }
        }
        let Portable::Part(part) = portable else { return Ok(()) };
        let kind = part.contents.kind();
        ensure!(
            portable.starts_key() || next == Some((key.into(), kind, part.expiry, part.number)),
            "line {line}: part {} must come straight after part {}, with the same key, type and \
             expiry. A line may be missing or out of order",
            part.number,
            part.number - 1,
        );
        self.next = Some((key.into(), kind, part.expiry, part.number + 1));
        for name in part.contents.elements().into_iter().filter_map(|(name, _)| name) {
            if let Some(first) = self.names.insert(name[..].into(), line) {
                bail!(
                    "line {line}: the collection has the field or member {} already, from line \
                     {first}. Keep one",
                    excerpt(&String::from_utf8_lossy(name)),
                );
            }
        }
        Ok(())
    }
}
