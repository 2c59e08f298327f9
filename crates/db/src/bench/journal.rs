//! NoPriv's storage: one plain file of writes, which is both its log and where its values are read.
//!
//! It is neither sealed nor padded, and never compacted or recovered.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use crossbeam_channel::{Receiver, Sender};
use tacit_kv::records::Extent;
use tacit_oram::BlockId;

/// The file is filled with zeros this far ahead, so that a sync need not write its size.
const RESERVE_BYTES: u64 = 8 << 20;

pub struct Journal {
    file: Arc<File>,
    /// What is not in the file yet, and where it will start.
    tail: Vec<u8>,
    written: u64,
    reserved: u64,
    /// Takes the offsets that should become durable.
    to_sync: Sender<u64>,
    /// Gives those that have.
    pub synced: Receiver<std::io::Result<u64>>,
}

impl Journal {
    pub fn create(folder: &Path) -> std::io::Result<Self> {
        std::fs::create_dir_all(folder)?;
        let file = Arc::new(File::create_new(folder.join("journal"))?);
        let (to_sync, wanted) = crossbeam_channel::unbounded::<u64>();
        let (done, synced) = crossbeam_channel::unbounded();
        let shared = Arc::clone(&file);
        std::thread::Builder::new().name("plain-sync".into()).spawn(move || {
            while let Ok(end) = wanted.recv() {
                let end = wanted.try_iter().last().unwrap_or(end);
                done.send(shared.sync_data().map(|()| end)).ok();
            }
        })?;
        Ok(Self { file, tail: Vec::new(), written: 0, reserved: 0, to_sync, synced })
    }

    pub fn end(&self) -> u64 {
        self.written + self.tail.len() as u64
    }

    /// Adds a write. The extent's block and tag hold the offset of its value.
    pub fn append(&mut self, key: &[u8], value: &[u8]) -> Extent {
        self.tail.extend((key.len() as u16).to_le_bytes());
        self.tail.extend((value.len() as u32).to_le_bytes());
        self.tail.extend(key);
        let at = self.end();
        self.tail.extend(value);
        Extent::new(value.len() as u32, BlockId((at >> 8) as u32), at as u8)
    }

    pub fn read(&self, extent: Extent) -> Option<Bytes> {
        let at = u64::from(extent.block.0) << 8 | u64::from(extent.tag);
        let mut value = vec![0; extent.len as usize];
        match at.checked_sub(self.written) {
            Some(at) => value.copy_from_slice(&self.tail[at as usize..][..extent.len as usize]),
            None => self.file.read_exact_at(&mut value, at).ok()?,
        }
        Some(value.into())
    }

    /// Starts to make all that was added durable.
    pub fn flush(&mut self) -> std::io::Result<()> {
        if self.tail.is_empty() {
            return Ok(());
        }
        self.file.write_all_at(&self.tail, self.written)?;
        self.written = self.end();
        self.tail.clear();
        if self.written > self.reserved {
            self.file.write_all_at(&vec![0; RESERVE_BYTES as usize], self.written)?;
            self.reserved = self.written + RESERVE_BYTES;
        }
        self.to_sync.send(self.written).ok();
        Ok(())
    }
}
