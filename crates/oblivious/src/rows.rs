//! An array of secret records, whose width is chosen at run time.

use std::ops::Range;
use std::slice::{ChunksExact, ChunksExactMut};

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::machine::{classify, declassify};

/// The bytes in a [`Lane`].
pub const LANE_BYTES: usize = 32;

const _: () = assert!(cfg!(target_endian = "little"), "rows are stored as they lie in memory");

/// What one vector instruction moves. A row is a whole number of them.
#[derive(Clone, Copy, Default, Pod, Zeroable)]
#[repr(C, align(32))]
pub struct Lane(pub [u64; 4]);

impl Lane {
    /// The bytes of some lanes.
    pub fn bytes(lanes: &[Lane]) -> &[u8] {
        cast_slice(lanes)
    }
}

/// Rows of one width. Their number and width are public, and their contents are not.
#[derive(Clone)]
pub struct Rows {
    pub(crate) lanes: Vec<Lane>,
    width: usize,
}

impl Rows {
    /// No rows, each of `width` lanes, with room for `room` of them.
    pub fn with_room(width: usize, room: usize) -> Self {
        assert!(width > 0, "a row has at least one lane");
        Self { lanes: Vec::with_capacity(width * room), width }
    }

    /// `len` rows of zeros.
    pub fn zeroed(width: usize, len: usize) -> Self {
        let mut rows = Self::with_room(width, len);
        rows.resize(len, Lane::default());
        rows
    }

    /// Adds the rows in `bytes`, which from now on are secret. `None` if they are not whole rows.
    #[must_use]
    pub fn classify(&mut self, bytes: &[u8]) -> Option<usize> {
        if !bytes.len().is_multiple_of(self.width * LANE_BYTES) {
            return None;
        }
        let start = self.lanes.len();
        let lanes = bytes.as_chunks::<LANE_BYTES>().0.iter();
        self.lanes.extend(lanes.map(|lane| bytemuck::cast::<_, Lane>(*lane)));
        classify(cast_slice_mut(&mut self.lanes[start..]));
        Some((self.lanes.len() - start) / self.width)
    }

    /// Adds the bytes of some rows to `out`, which the caller must encrypt and not look at.
    pub fn declassify(&self, rows: Range<usize>, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend_from_slice(cast_slice(self.slice(rows)));
        declassify(&mut out[start..]);
    }

    /// The lanes in a row.
    pub fn width(&self) -> usize {
        self.width
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.lanes.len() / self.width
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.lanes.is_empty()
    }

    /// One row.
    #[inline]
    pub fn row(&self, index: usize) -> &[Lane] {
        self.slice(index..index + 1)
    }

    /// One row, to be changed.
    #[inline]
    pub fn row_mut(&mut self, index: usize) -> &mut [Lane] {
        &mut self.lanes[index * self.width..][..self.width]
    }

    /// A row and the one after it.
    #[inline]
    pub fn neighbours(&mut self, first: usize) -> (&mut [Lane], &mut [Lane]) {
        self.lanes[first * self.width..][..2 * self.width].split_at_mut(self.width)
    }

    /// The lanes of consecutive rows.
    #[inline]
    pub fn slice(&self, rows: Range<usize>) -> &[Lane] {
        &self.lanes[rows.start * self.width..rows.end * self.width]
    }

    /// Each row.
    pub fn iter(&self) -> ChunksExact<'_, Lane> {
        self.lanes.chunks_exact(self.width)
    }

    /// Each row, to be changed.
    pub fn iter_mut(&mut self) -> ChunksExactMut<'_, Lane> {
        self.lanes.chunks_exact_mut(self.width)
    }

    /// Adds whole rows at the end.
    #[inline]
    pub fn extend(&mut self, rows: &[Lane]) {
        debug_assert!(rows.len().is_multiple_of(self.width));
        self.lanes.extend_from_slice(rows);
    }

    /// Allocates room for `len` rows in all, and no more.
    pub fn make_room(&mut self, len: usize) {
        self.lanes.reserve_exact((len * self.width).saturating_sub(self.lanes.len()));
    }

    /// Drops the rows after the first `len`.
    pub fn truncate(&mut self, len: usize) {
        self.lanes.truncate(len * self.width);
    }

    /// Drops rows, or adds rows that start with `head` and go on with zeros.
    pub fn resize(&mut self, len: usize, head: Lane) {
        let old = self.len();
        self.make_room(len);
        self.lanes.resize(len * self.width, Lane::default());
        self.iter_mut().skip(old).for_each(|row| row[0] = head);
    }
}
