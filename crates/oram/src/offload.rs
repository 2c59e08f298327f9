//! Reads and evictions as messages, for another trusted machine to carry out.
//!
//! The length of each message, and of its answer, follows from what the store sees anyway.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Error, Keys, Mark, decode, encode};

use crate::bucket::{SlotSet, Version, dummy_entry, entry_header, id_and_label};
use crate::derive::tail_bound;
use crate::geometry::ID_AND_LABEL;
use crate::position::Label;
use crate::reads::Slots;
use crate::{BlockId, BucketFile, Evicted, Eviction, Geometry, Opened, Reads, Result};

const ANSWER: &str = "a worker's answer";

#[derive(BorshSerialize, BorshDeserialize)]
enum Message {
    Read { files: Vec<(Version, Slots)>, accesses: u32 },
    Evict { sources: Vec<(Version, SlotSet)>, targets: Vec<Version>, stash: Vec<u8> },
}

/// What a worker is asked to do.
pub enum WorkerRequest {
    /// Answer with [`Reads::answer`].
    Read(Reads),
    /// Create the buckets, and answer with [`Evicted::answer`].
    Evict(Eviction),
}

impl WorkerRequest {
    /// Reads what [`Reads::request`] or [`Eviction::request`] made.
    pub fn decode(bytes: &[u8], keys: &Arc<Keys>) -> tacit_log::Result<Self> {
        let (geometry, message): (Geometry, Message) = decode(bytes, "a worker request")?;
        let is_sound = match &message {
            Message::Read { accesses, .. } => *accesses as usize <= geometry.max_batch(),
            Message::Evict { .. } => true,
        };
        if !(is_sound && geometry.is_possible()) {
            return Err(Error::malformed("a worker request"));
        }
        let geometry = Arc::new(geometry);
        let file = |version| BucketFile::new(&geometry, keys, version);
        Ok(match message {
            Message::Read { files, accesses } => {
                let files = files.into_iter().map(|(version, slots)| Ok((file(version)?, slots)));
                let files = files.collect::<tacit_log::Result<_>>()?;
                Self::Read(Reads::new(geometry, files, accesses as usize))
            }
            Message::Evict { sources, targets, stash } => {
                let sources = sources.into_iter().map(|(version, live)| Ok((file(version)?, live)));
                let stash = stash.chunks_exact(geometry.entry_bytes()).filter(holds_a_block);
                Self::Evict(Eviction {
                    number: 0,
                    snapshot: Mark::default(),
                    sources: sources.collect::<tacit_log::Result<_>>()?,
                    stash: stash.map(Arc::from).collect(),
                    stash_mean: 0.0,
                    targets: targets.into_iter().map(file).collect::<tacit_log::Result<_>>()?,
                    geometry,
                })
            }
        })
    }
}

fn holds_a_block(entry: &&[u8]) -> bool {
    entry_header(entry).0 != BlockId::NONE
}

impl Reads {
    /// The message that has a worker make them.
    pub fn request(&self) -> Vec<u8> {
        let files = self.files.iter().map(|(file, slots)| (file.version, slots.clone())).collect();
        encode(&(&*self.geometry, Message::Read { files, accesses: self.accesses as u32 }))
    }

    /// One entry for each access: its block's, or a dummy.
    pub fn answer(&self, opened: &Opened) -> Vec<u8> {
        let dummy = dummy_entry(self.geometry.entry_bytes());
        let entry = |access| opened.entry(access, dummy.len()).unwrap_or(&dummy);
        (0..self.accesses).map(entry).collect::<Vec<_>>().concat()
    }

    /// Takes that answer.
    pub fn answered(&self, bytes: Vec<u8>) -> Result<Opened> {
        let entry_bytes = self.geometry.entry_bytes();
        if bytes.len() != self.accesses * entry_bytes {
            return Err(Error::malformed(ANSWER).into());
        }
        Ok(Opened { offsets: (0..bytes.len()).step_by(entry_bytes).map(Some).collect(), bytes })
    }
}

impl Eviction {
    /// The message that has a worker run it. The stash is padded to its tail bound.
    pub fn request(&self) -> Vec<u8> {
        let dummy = dummy_entry(self.geometry.entry_bytes());
        let mut stash: Vec<&[u8]> = self.stash.iter().map(|entry| &**entry).collect();
        stash.resize(stash.len().max(tail_bound(self.stash_mean) as usize), &dummy);
        let message = Message::Evict {
            sources: self.sources.iter().map(|(file, live)| (file.version, live.clone())).collect(),
            targets: self.targets.iter().map(|file| file.version).collect(),
            stash: stash.concat(),
        };
        encode(&(&*self.geometry, message))
    }

    /// Takes what [`Evicted::answer`] made.
    pub fn answered(&self, mut bytes: &[u8]) -> Result<Evicted> {
        let lay_out = |file: &Arc<BucketFile>| {
            let headers = bytes.split_off(..usize::from(file.level.real) * ID_AND_LABEL);
            let headers = headers.ok_or_else(|| Error::malformed(ANSWER))?;
            let blocks = headers.chunks(ID_AND_LABEL).filter(holds_a_block).map(entry_header);
            let blocks: Vec<_> = blocks.collect();
            if blocks.iter().any(|(block, _)| block.0 >= self.geometry.blocks) {
                return Err(Error::malformed(ANSWER).into());
            }
            self.lay_out(file, blocks.into_iter())
        };
        Ok(self.done(self.targets.iter().map(lay_out).collect::<Result<_>>()?))
    }
}

impl Evicted {
    /// The id and label in each real slot of each new bucket.
    pub fn answer(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for written in &self.written {
            let blocks = written.blocks.iter().map(|&(block, label, _)| (block, label));
            let padded = blocks.chain(std::iter::repeat((BlockId::NONE, Label(0))));
            for (block, label) in padded.take(written.bucket.file.level.real.into()) {
                bytes.extend(id_and_label(block, label));
            }
        }
        bytes
    }
}
