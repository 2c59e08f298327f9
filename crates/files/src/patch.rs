//! Bytes that were written to one page, and are not stored yet.

use std::ops::Range;

/// What it does not cover holds zeros.
#[derive(Clone, Default)]
pub struct Patch {
    bytes: Vec<u8>,
    /// In order, with a gap between any two.
    covered: Vec<Range<usize>>,
}

impl Patch {
    pub fn write(&mut self, at: usize, data: &[u8]) {
        let end = at + data.len();
        if at == self.bytes.len() {
            self.bytes.extend_from_slice(data);
        } else {
            self.bytes.resize(end.max(self.bytes.len()), 0);
            self.bytes[at..end].copy_from_slice(data);
        }
        let first = self.covered.partition_point(|range| range.end < at);
        let last = self.covered.partition_point(|range| range.start <= end);
        let met = &self.covered[first..last];
        let joined = met.iter().fold(at..end, |a, b| a.start.min(b.start)..a.end.max(b.end));
        self.covered.splice(first..last, [joined]);
    }

    /// Where its last byte ends.
    pub fn end(&self) -> usize {
        self.bytes.len()
    }

    /// The ranges that it replaces, in order.
    pub fn ranges(&self) -> &[Range<usize>] {
        &self.covered
    }

    /// Whether it replaces all of `range`.
    pub fn covers(&self, range: &Range<usize>) -> bool {
        range.is_empty()
            || self.covered.iter().any(|own| own.start <= range.start && range.end <= own.end)
    }

    /// Writes it over `part`, which is the page from `start` on.
    pub fn apply(&self, start: usize, part: &mut [u8]) {
        for own in &self.covered {
            let (from, to) = (own.start.max(start), own.end.min(start + part.len()));
            if from < to {
                part[from - start..to - start].copy_from_slice(&self.bytes[from..to]);
            }
        }
    }
}

impl AsRef<[u8]> for Patch {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
