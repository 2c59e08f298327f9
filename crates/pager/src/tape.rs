//! Records that are appended, and read back in order.

use std::sync::Arc;

use parking_lot::Mutex;

use crate::pager::{Blob, PAGE_BYTES};
use crate::{Pager, Part};

const PAGES_IN_A_CHUNK: usize = 12;
/// What a chunk in the file takes in memory.
const CHUNK_OVERHEAD: u64 = 80;

enum Contents {
    Resident(Arc<Vec<u8>>),
    Stored(Blob),
}

/// Some whole records, which never change.
pub(crate) struct Chunk(Pager, Mutex<Contents>);

impl Chunk {
    pub fn write_out(&self) {
        let mut contents = self.1.lock();
        if let Contents::Resident(bytes) = &*contents {
            let (blob, weight) = (Blob::write(&self.0, bytes.to_vec()), bytes.capacity());
            self.0.count(Part::Tapes, weight, 0);
            *contents = Contents::Stored(blob);
        }
    }

    fn read(&self) -> Arc<Vec<u8>> {
        match &*self.1.lock() {
            Contents::Resident(bytes) => Arc::clone(bytes),
            Contents::Stored(blob) => blob.read().into(),
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Contents::Resident(bytes) = self.1.get_mut() {
            self.0.count(Part::Tapes, bytes.capacity(), 0);
        }
    }
}

/// A series of records, each of which must show where it ends. A clone shares the full chunks.
#[derive(Clone, Default)]
pub struct Tape {
    chunks: Vec<Arc<Chunk>>,
    tail: Vec<u8>,
    bytes: u64,
}

impl Tape {
    /// The memory that tapes of so many bytes take outside the budget, to know where their chunks are.
    pub fn overhead(bytes: u64) -> u64 {
        bytes / (PAGES_IN_A_CHUNK * PAGE_BYTES) as u64 * CHUNK_OVERHEAD
    }

    /// The length of all its records.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Appends one record, which is given in parts.
    pub fn push(&mut self, pager: &Pager, parts: &[&[u8]]) {
        let len: usize = parts.iter().map(|part| part.len()).sum();
        // That leaves a chunk room for its seal within whole pages.
        let most = PAGES_IN_A_CHUNK * pager.page_bytes() - tacit_log::TAG_BYTES;
        if self.tail.len() + len > most && !self.tail.is_empty() {
            let full = std::mem::replace(&mut self.tail, Vec::with_capacity(most));
            self.add_chunk(pager, full);
        }
        parts.iter().for_each(|part| self.tail.extend_from_slice(part));
        self.bytes += len as u64;
    }

    fn add_chunk(&mut self, pager: &Pager, bytes: Vec<u8>) {
        pager.count(Part::Tapes, 0, bytes.capacity());
        let chunk = Arc::new(Chunk(pager.clone(), Contents::Resident(bytes.into()).into()));
        pager.add_chunk(&chunk);
        self.chunks.push(chunk);
        pager.must_shed(Part::Tapes);
    }

    /// Reads it from the start, and frees it on the way.
    pub fn into_reader(self) -> TapeReader {
        let (chunks, tail) = (self.chunks.into_iter(), Some(self.tail));
        let mut reader = TapeReader { chunks, tail, current: Arc::default(), at: 0 };
        reader.advance(0);
        reader
    }
}

/// A place on a tape.
pub struct TapeReader {
    chunks: std::vec::IntoIter<Arc<Chunk>>,
    tail: Option<Vec<u8>>,
    current: Arc<Vec<u8>>,
    at: usize,
}

impl TapeReader {
    /// One or more whole records from here on, or nothing at the end.
    pub fn ahead(&self) -> &[u8] {
        &self.current[self.at..]
    }

    /// Passes so many of those bytes.
    pub fn advance(&mut self, bytes: usize) {
        self.at += bytes;
        if self.at == self.current.len() {
            let next = self.chunks.next().map(|chunk| chunk.read());
            self.current = next.or_else(|| self.tail.take().map(Arc::new)).unwrap_or_default();
            self.at = 0;
        }
    }
}
