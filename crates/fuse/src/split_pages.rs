//! Pages that a program has written in parts.
//!
//! The kernel keeps such a page in its cache, but does not trust it. Read-ahead passes it by, so a program
//! that maps the file waits for each page in turn, as `git` does with a pack that it has just received.

use std::ops::Range;

/// The smallest page of any kernel.
const PAGE: u64 = 4096;
/// Fewer are not worth the loss of the whole pages between them.
const MANY: u64 = 8;

/// The writes through one open file that began in the middle of a page.
#[derive(Default)]
pub struct SplitPages {
    count: u64,
    span: Option<Range<u64>>,
}

impl SplitPages {
    pub fn note_write(&mut self, start: u64) {
        if !start.is_multiple_of(PAGE) {
            let span = self.span.get_or_insert(start..start);
            *span = span.start.min(start)..span.end.max(start.saturating_add(1));
            self.count += 1;
        }
    }

    /// The bytes from the first to the last, if they are many, and in at least every fourth page.
    pub fn span(&self) -> Option<Range<u64>> {
        let is_dense = |span: &Range<u64>| (span.end - span.start) / PAGE <= 4 * self.count;
        self.span.clone().filter(|span| self.count >= MANY && is_dense(span))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_split_pages_that_lie_close_together_are_dropped() {
        let span = |first: u64, step: usize, count| {
            let mut pages = SplitPages::default();
            (first..).step_by(step).take(count).for_each(|start| pages.note_write(start));
            pages.span()
        };
        assert_eq!(span(12, 4096, 100), Some(12..99 * 4096 + 13));
        assert_eq!(
            [span(0, 4096, 100), span(12, 4096, 3), span(12, 1 << 20, 100)],
            [const { None }; 3]
        );
    }
}
