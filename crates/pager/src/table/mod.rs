//! A table of rows of one width, which start as zeros.
//!
//! A row's column is its number modulo [`COLUMNS`], and a page has rows of one column. So saving a few
//! columns reads only their pages.
//!
//! One thread can use it without ever waiting for the file, if others [hold](Table::hold) the rows that
//! it will read and [tidy](Table::tidy) after its [blind writes](Table::write_blind). The lock is never
//! held during I/O.

mod pages;
mod snapshot;

use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};

use crate::pager::Blob;
use crate::{Pager, Part};
use pages::{HELD_BYTES, Held, Pages, Shape};
pub use snapshot::TableSnapshot;

/// The columns of every table.
pub const COLUMNS: usize = 64;
/// A row stays held for this many rounds after the one in which it was asked for.
const HELD_ROUNDS: u64 = 2;

/// A paged table. Clones share it.
#[derive(Clone)]
pub struct Table {
    shape: Shape,
    pages: Arc<Mutex<Pages>>,
}

type Guard<'a> = MutexGuard<'a, Pages>;

impl Table {
    /// One of so many rows, of `width` bytes each.
    pub fn new(pager: &Pager, part: Part, rows: u32, width: usize) -> Self {
        let shape = Shape::new(pager.page_bytes(), rows, width);
        let table = Self { shape, pages: Arc::new(Pages::new(pager, part, shape).into()) };
        table.grow(rows);
        table
    }

    /// The memory that such a table takes outside the budget, to know where its pages are.
    pub fn overhead(rows: u32, width: usize) -> u64 {
        Shape::overhead(rows, width)
    }

    /// Adds rows until it has this many.
    pub fn grow(&self, rows: u32) {
        self.pages.lock().grow(rows);
    }

    /// Brings a page in. The lock is given up while the file is read.
    fn fault(pages: &mut Guard<'_>, index: usize) {
        while pages.slots[index].page.is_none() {
            if let Some(page) = Self::read_stored(pages, index) {
                pages.install(index, page);
            }
        }
    }

    /// What the file has of a page that is not in memory, unless that has changed meanwhile.
    fn read_stored(pages: &mut Guard<'_>, index: usize) -> Option<Vec<u8>> {
        let Some(blob) = pages.slots[index].blob.clone() else { return Some(pages.blank()) };
        let page = MutexGuard::unlocked(pages, || blob.read());
        let slot = &pages.slots[index];
        let is_same = slot.blob.as_ref().is_some_and(|now| Arc::ptr_eq(now, &blob));
        (is_same && slot.page.is_none()).then_some(page)
    }

    /// Shows a row.
    pub fn read<T>(&self, row: u32, look: impl FnOnce(&[u8]) -> T) -> T {
        let mut pages = self.pages.lock();
        if let Some(bytes) = pages.at_hand(row) {
            return look(bytes);
        }
        Self::fault(&mut pages, self.shape.locate(row).0);
        let found = look(pages.at_hand(row).expect("its page has just come in"));
        Self::shed(&mut pages);
        found
    }

    /// Brings rows that are in memory into the processor's cache. In a loop of their own, the waits
    /// overlap.
    pub fn warm(&self, rows: impl Iterator<Item = u32>) {
        let mut pages = self.pages.lock();
        let ends = |bytes: &[u8]| bytes[0] ^ bytes[bytes.len() - 1];
        std::hint::black_box(rows.fold(0, |seen, row| seen ^ pages.at_hand(row).map_or(0, ends)));
    }

    /// Shows a row, if that needs no I/O.
    pub fn read_at_hand<T>(&self, row: u32, look: impl FnOnce(&[u8]) -> T) -> Option<T> {
        self.pages.lock().at_hand(row).map(look)
    }

    /// Writes the start of a row.
    pub fn write(&self, row: u32, bytes: &[u8]) {
        let mut pages = self.pages.lock();
        if pages.write(row, 0, bytes) {
            Self::shed(&mut pages);
        }
    }

    /// Writes bytes from `offset` on in each of some rows, with no I/O. Those whose pages are not in
    /// memory wait there until [`Table::tidy`] has gathered many for each page.
    pub fn write_blind<const N: usize>(
        &self,
        offset: usize,
        rows: impl IntoIterator<Item = (u32, [u8; N])>,
    ) {
        let mut pages = self.pages.lock();
        for (row, bytes) in rows {
            pages.write(row, offset, &bytes);
        }
    }

    /// Keeps some rows at hand for this round and the next two, whatever becomes of their pages.
    ///
    /// # Panics
    /// If rows are wider than 16 bytes.
    pub fn hold(&self, rows: impl Iterator<Item = u32>) {
        let mut pages = self.pages.lock();
        if !pages.may_be_paged() {
            return;
        }
        for row in rows {
            let (index, at) = self.shape.locate(row);
            let mut bytes = [0; HELD_BYTES];
            let into = &mut bytes[..self.shape.width];
            loop {
                if let Some(found) = pages.at_hand(row) {
                    break into.copy_from_slice(found);
                }
                match Self::read_stored(&mut pages, index) {
                    Some(page) if pages.has_room() => pages.install(index, page),
                    // The page is left as it is, so that reading it costs no write.
                    Some(mut page) => {
                        pages::patch(&mut page, &pages.slots[index].patches);
                        break into.copy_from_slice(&page[at..at + self.shape.width]);
                    }
                    None => {}
                }
            }
            let round = pages.round;
            pages.held.insert(row, Held { bytes, round });
            // Another thread may be waiting with a deadline.
            MutexGuard::bump(&mut pages);
        }
    }

    /// Holds some rows only during `work`. No other thread may hold rows meanwhile.
    pub fn while_holding<T>(&self, rows: impl Iterator<Item = u32>, work: impl FnOnce() -> T) -> T {
        let pages = self.pages.lock();
        let new: Vec<u32> =
            rows.filter(|row| pages.may_be_paged() && !pages.held.contains_key(row)).collect();
        drop(pages);
        self.hold(new.iter().copied());
        let result = work();
        let mut pages = self.pages.lock();
        new.iter().for_each(|row| _ = pages.held.remove(row));
        result
    }

    /// Starts the next round of holding.
    pub fn next_round(&self) {
        let Pages { held, round, .. } = &mut *self.pages.lock();
        *round += 1;
        held.retain(|_, held| held.round + HELD_ROUNDS >= *round);
    }

    /// Writes pages out until it is within its budget.
    pub fn tidy(&self) {
        Self::shed(&mut self.pages.lock());
    }

    fn shed(pages: &mut Guard<'_>) {
        if !pages.pager.is_over(pages.part) {
            return;
        }
        let (pager, part) = (pages.pager.clone(), pages.part);
        while MutexGuard::unlocked(pages, || pager.must_shed(part)) {
            if let Some(index) = pages.next_patched() {
                Self::fault(pages, index);
                pages.take_newest(index);
                Self::evict(pages, index, &pager);
            } else if let Some(index) = pages.next_unused() {
                Self::evict(pages, index, &pager);
            } else {
                return;
            }
        }
    }

    /// A page that changes while it is being written stays.
    fn evict(pages: &mut Guard<'_>, index: usize, pager: &Pager) {
        let slot = &pages.slots[index];
        let Some(page) = &slot.page else { return };
        if slot.blob.is_none() {
            let (mut copy, writes) = (pages.with_room_for_a_seal(), slot.writes);
            copy.extend_from_slice(page);
            let blob = MutexGuard::unlocked(pages, || Blob::write(pager, copy));
            if pages.slots[index].writes != writes {
                return pages.enqueue(index);
            }
            pages.slots[index].blob = Some(blob.into());
        }
        pages.drop_page(index);
    }
}
