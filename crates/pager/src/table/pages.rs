//! The pages of a table, as far as they are in memory. No I/O.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

use tacit_log::TAG_BYTES;

use super::COLUMNS;
use crate::pager::{Blob, PAGE_BYTES};
use crate::{Pager, Part};

/// A table that would start with more pages than this gets larger ones.
const MOST_PAGES: usize = 1 << 17;
/// What the allocator takes for a shared [`Blob`].
const BLOB_BYTES: usize = 48;
pub const HELD_BYTES: usize = 16;
/// A patch is an offset in its page, a length, and so many bytes.
const PATCH_HEADER: usize = 5;

#[derive(Clone, Copy)]
pub struct Shape {
    pub width: usize,
    /// A page has two to this power rows.
    shift: u32,
}

impl Shape {
    pub fn new(page_bytes: usize, rows: u32, width: usize) -> Self {
        let least = (rows as usize).div_ceil(MOST_PAGES).next_power_of_two();
        Self { width, shift: (page_bytes / width).max(least).ilog2() }
    }

    pub fn overhead(rows: u32, width: usize) -> u64 {
        (Self::new(PAGE_BYTES, rows, width).pages(rows) * (size_of::<Slot>() + BLOB_BYTES)) as u64
    }

    pub fn rows_in_a_page(self) -> usize {
        1 << self.shift
    }

    pub fn page_bytes(self) -> usize {
        self.width << self.shift
    }

    pub fn pages(self, rows: u32) -> usize {
        (rows as usize).div_ceil(COLUMNS << self.shift) * COLUMNS
    }

    /// A row's page, and its offset there.
    pub fn locate(self, row: u32) -> (usize, usize) {
        let (line, column) = (row as usize / COLUMNS, row as usize % COLUMNS);
        let within = line & (self.rows_in_a_page() - 1);
        ((line >> self.shift) * COLUMNS + column, within * self.width)
    }
}

/// One page. With neither `page` nor `blob`, it is zeros but for its patches.
#[derive(Default)]
pub struct Slot {
    pub page: Option<Box<[u8]>>,
    /// Its copy in the file. One that is in memory has that only while it is unchanged.
    pub blob: Option<Arc<Blob>>,
    /// The writes since it was last in memory, oldest first.
    pub patches: Vec<u8>,
    /// Changes whenever `page` does.
    pub writes: u32,
    is_recent: bool,
    is_in_resident: bool,
    is_in_patched: bool,
}

pub struct Held {
    pub bytes: [u8; HELD_BYTES],
    pub round: u64,
}

pub struct Pages {
    pub pager: Pager,
    pub part: Part,
    shape: Shape,
    pub slots: Vec<Slot>,
    /// The pages that may be in memory and those that may have patches, oldest first, with their bytes.
    resident: (VecDeque<u32>, usize),
    patched: (VecDeque<u32>, usize),
    has_spilled: bool,
    pub held: HashMap<u32, Held, foldhash::fast::FixedState>,
    pub round: u64,
}

pub fn patch(page: &mut [u8], mut patches: &[u8]) {
    while let Some((&[at @ .., len], rest)) = patches.split_first_chunk::<PATCH_HEADER>() {
        let bytes;
        (bytes, patches) = rest.split_at(len.into());
        page[u32::from_le_bytes(at) as usize..][..bytes.len()].copy_from_slice(bytes);
    }
}

impl Pages {
    pub fn new(pager: &Pager, part: Part, shape: Shape) -> Self {
        let (slots, resident, patched, has_spilled, held, round) = Default::default();
        let pager = pager.clone();
        Self { pager, part, shape, slots, resident, patched, has_spilled, held, round }
    }

    pub fn grow(&mut self, rows: u32) {
        let pages = self.shape.pages(rows).max(self.slots.len());
        self.slots.reserve_exact(pages - self.slots.len());
        self.slots.resize_with(pages, Slot::default);
    }

    pub fn blank(&self) -> Vec<u8> {
        vec![0; self.shape.page_bytes()]
    }

    pub fn with_room_for_a_seal(&self) -> Vec<u8> {
        Vec::with_capacity(self.shape.page_bytes() + TAG_BYTES)
    }

    /// A table that fits its share is never asked to give a page up.
    pub fn may_be_paged(&self) -> bool {
        self.has_spilled || self.slots.len() * self.shape.page_bytes() > self.pager.share(self.part)
    }

    /// Whether a page that is not needed in memory may as well be kept there.
    pub fn has_room(&self) -> bool {
        let with_more = self.shape.page_bytes() + self.pager.resident_bytes();
        with_more <= self.pager.budget()
            || self.resident.1 + self.patched.1 < self.pager.share(self.part) / 2
    }

    /// A row, if it is known without the file.
    pub fn at_hand(&mut self, row: u32) -> Option<&[u8]> {
        static ZEROS: [u8; 255] = [0; 255];
        let ((index, at), width) = (self.shape.locate(row), self.shape.width);
        let slot = &mut self.slots[index];
        match &slot.page {
            Some(page) => {
                slot.is_recent = true;
                Some(&page[at..at + width])
            }
            None if slot.blob.is_none() && slot.patches.is_empty() => Some(&ZEROS[..width]),
            None => self.held.get(&row).map(|held| &held.bytes[..width]),
        }
    }

    /// Returns whether that took more memory.
    pub fn write(&mut self, row: u32, offset: usize, bytes: &[u8]) -> bool {
        if !self.held.is_empty()
            && let Some(held) = self.held.get_mut(&row)
        {
            held.bytes[offset..][..bytes.len()].copy_from_slice(bytes);
        }
        let (index, at) = self.shape.locate(row);
        let slot = &self.slots[index];
        let is_new =
            slot.page.is_none() && slot.blob.is_none() && (!self.may_be_paged() || self.has_room());
        if is_new {
            self.install(index, self.blank());
        }
        if let Some(page) = self.change(index) {
            page[at + offset..][..bytes.len()].copy_from_slice(bytes);
            return is_new;
        }
        let slot = &mut self.slots[index];
        let (before, needed) = (slot.patches.capacity(), PATCH_HEADER + bytes.len());
        if slot.patches.len() + needed > before {
            slot.patches.reserve_exact(4 * needed + before / 2);
        }
        slot.patches.extend(((at + offset) as u32).to_le_bytes());
        slot.patches.push(bytes.len() as u8);
        slot.patches.extend_from_slice(bytes);
        if !std::mem::replace(&mut slot.is_in_patched, true) {
            self.patched.0.push_back(index as u32);
        }
        let more = slot.patches.capacity() - before;
        self.patched.1 += more;
        self.pager.count(self.part, 0, more);
        more > 0
    }

    /// A page to change, if it is in memory.
    pub fn change(&mut self, index: usize) -> Option<&mut [u8]> {
        let slot = &mut self.slots[index];
        let page = slot.page.as_mut()?;
        (slot.blob, slot.writes, slot.is_recent) = (None, slot.writes.wrapping_add(1), true);
        Some(page)
    }

    /// Takes in what the file has of a page, and applies its patches.
    pub fn install(&mut self, index: usize, mut page: Vec<u8>) {
        let slot = &mut self.slots[index];
        let patches = std::mem::take(&mut slot.patches);
        if !patches.is_empty() {
            patch(&mut page, &patches);
            slot.blob = None;
        }
        self.pager.count(self.part, patches.capacity(), page.len());
        self.patched.1 -= patches.capacity();
        self.resident.1 += page.len();
        (slot.page, slot.writes) = (Some(page.into()), slot.writes.wrapping_add(1));
        self.enqueue(index);
    }

    pub fn enqueue(&mut self, index: usize) {
        if !std::mem::replace(&mut self.slots[index].is_in_resident, true) {
            self.resident.0.push_back(index as u32);
        }
    }

    /// Takes a page off the queue, if it was the last to come in.
    pub fn take_newest(&mut self, index: usize) {
        if self.resident.0.pop_back_if(|last| *last as usize == index).is_some() {
            self.slots[index].is_in_resident = false;
        }
    }

    /// Forgets a page of which the file has a copy.
    pub fn drop_page(&mut self, index: usize) {
        let slot = &mut self.slots[index];
        let bytes = slot.page.take().map_or(0, |page| page.len());
        (slot.writes, self.has_spilled) = (slot.writes.wrapping_add(1), true);
        self.resident.1 -= bytes;
        self.pager.count(self.part, bytes, 0);
    }

    /// The page whose patches have waited longest, once patches have three quarters of the memory. A
    /// byte of them saves more I/O than a byte of a page that is read at random.
    pub fn next_patched(&mut self) -> Option<usize> {
        while self.patched.1 > 3 * self.resident.1 {
            let index = self.patched.0.pop_front()? as usize;
            self.slots[index].is_in_patched = false;
            if !self.slots[index].patches.is_empty() {
                return Some(index);
            }
        }
        None
    }

    /// The oldest page in memory that has not been used since it was last passed over.
    pub fn next_unused(&mut self) -> Option<usize> {
        loop {
            let index = self.resident.0.pop_front()?;
            let slot = &mut self.slots[index as usize];
            if std::mem::take(&mut slot.is_recent) {
                self.resident.0.push_back(index);
            } else {
                slot.is_in_resident = false;
                return Some(index as usize);
            }
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        self.pager.count(self.part, self.resident.1 + self.patched.1, 0);
    }
}
