//! Saving and restoring a run of columns, with the rows in rising order.

use std::ops::Range;
use std::sync::Arc;

use super::pages::{Shape, patch};
use super::{COLUMNS, Table};
use crate::pager::Blob;

/// Which rows are saved.
#[derive(Clone)]
struct Selection {
    shape: Shape,
    columns: Range<usize>,
    rows: u32,
}

impl Selection {
    fn new(shape: Shape, columns: Range<u8>, rows: u32) -> Self {
        Self { shape, columns: columns.start.into()..columns.end.into(), rows }
    }

    fn lines(&self, column: usize) -> usize {
        (self.rows as usize).saturating_sub(column).div_ceil(COLUMNS)
    }

    fn bytes(&self) -> usize {
        self.columns.clone().map(|column| self.lines(column)).sum::<usize>() * self.shape.width
    }

    fn pages(&self) -> impl Iterator<Item = usize> {
        let bands = (0..self.shape.pages(self.rows)).step_by(COLUMNS);
        bands.flat_map(|first| self.columns.clone().map(move |column| first + column))
    }

    /// Where each row of a page is among the saved bytes.
    fn places(&self, index: usize) -> impl Iterator<Item = Range<usize>> + Clone {
        let (column, count) = (index % COLUMNS, self.shape.rows_in_a_page());
        let first = index / COLUMNS * count;
        (first..self.lines(column).min(first + count)).map(move |line| {
            let at = (line * self.columns.len() + column - self.columns.start) * self.shape.width;
            at..at + self.shape.width
        })
    }
}

enum Saved {
    Resident(Box<[u8]>),
    /// With its patches.
    Absent(Option<Arc<Blob>>, Vec<u8>),
}

/// Some columns at one moment, which any thread can write out.
pub struct TableSnapshot(Selection, Vec<Saved>);

impl TableSnapshot {
    /// The length of its rows.
    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// Appends them.
    pub fn write(&self, out: &mut Vec<u8>) {
        let (Self(selection, pages), start) = (self, out.len());
        out.resize(start + self.bytes(), 0);
        for (index, saved) in selection.pages().zip(pages) {
            let mut read;
            let page = match saved {
                Saved::Resident(page) => page,
                Saved::Absent(None, patches) if patches.is_empty() => continue,
                Saved::Absent(blob, patches) => {
                    let blank = || vec![0; selection.shape.page_bytes()];
                    read = blob.as_ref().map_or_else(blank, |blob| blob.read());
                    patch(&mut read, patches);
                    &read[..]
                }
            };
            for (place, row) in selection.places(index).zip(page.chunks(selection.shape.width)) {
                out[start..][place].copy_from_slice(row);
            }
        }
    }
}

impl Table {
    /// Some columns of its first `rows` rows, as they are now. This does no I/O.
    pub fn snapshot(&self, columns: Range<u8>, rows: u32) -> TableSnapshot {
        let (selection, pages) = (Selection::new(self.shape, columns, rows), self.pages.lock());
        let save = |index: usize| match &pages.slots[index] {
            slot if slot.page.is_some() && slot.blob.is_none() => {
                Saved::Resident(slot.page.clone().unwrap_or_default())
            }
            slot => Saved::Absent(slot.blob.clone(), slot.patches.clone()),
        };
        let saved = selection.pages().map(save).collect();
        TableSnapshot(selection, saved)
    }

    /// Takes what such a snapshot wrote off the front of `from`, and puts it back. No row may be held.
    pub fn restore(&self, columns: Range<u8>, rows: u32, from: &mut &[u8]) -> Option<()> {
        let selection = Selection::new(self.shape, columns, rows);
        let (saved, mut pages) = (from.split_off(..selection.bytes())?, self.pages.lock());
        if self.shape.pages(rows) > pages.slots.len() || selection.columns.end > COLUMNS {
            return None;
        }
        for index in selection.pages() {
            let (slot, rows) = (&pages.slots[index], selection.places(index).map(|at| &saved[at]));
            let is_blank = slot.page.is_none() && slot.blob.is_none() && slot.patches.is_empty();
            // Most links are zero, and a page that is never written takes no room.
            if is_blank && rows.clone().flatten().all(|&byte| byte == 0) {
                continue;
            }
            Self::fault(&mut pages, index);
            let page = pages.change(index)?.chunks_mut(self.shape.width);
            page.zip(rows).for_each(|(into, row)| into.copy_from_slice(row));
            Self::shed(&mut pages);
        }
        Some(())
    }
}
