//! Replacing damaged buckets with one record, once every bucket has been read whole.
//!
//! The store sees a fence, a new bucket for each damaged one, and a record. Their sizes follow from what it
//! knows: which slots are damaged, and the size of the open intent. That intent is committed from the
//! whole buckets, so its blocks get fresh labels and no range is read.

use std::sync::Arc;

use rand_chacha::ChaCha20Rng;
use tacit_log::{Appender, ObjectId, Replay, Result, Salt, Takeover};
use tacit_oram::{BlockId, BucketFile, Contents, Intent};

use crate::State;
use crate::record::LogRecord;

impl<I> State<I> {
    /// The blocks of the intent that the last writer left open.
    pub fn open_blocks(&self) -> impl Iterator<Item = BlockId> {
        self.open.blocks()
    }

    /// Takes over the log where `replay` has ended, and replaces the `damaged` buckets.
    ///
    /// `known` has the open intent's blocks, and contents for every block in use whose slot is damaged.
    /// `changes` to the index take effect with the same record, and must be padded to a public size.
    pub fn replace_buckets(
        mut self,
        (log, replay): (&Appender, &mut Replay<'_>),
        damaged: impl Iterator<Item = Result<(Arc<BucketFile>, Vec<u8>)>>,
        (known, changes): (&Contents, Vec<u8>),
        mut rng: ChaCha20Rng,
    ) -> Result<()> {
        let Takeover { mut chain, .. } = Takeover::attempt(log, replay, Salt::fresh(&mut rng))?;
        let commit = self.forest.commit(self.forest.fetch_known(&self.open, known), &mut rng);
        let (fence, mut evictions) = (chain.fence().number, Vec::new());
        for found in damaged {
            let (old, mut object) = found?;
            let id = ObjectId { fence, snapshot: fence, salt: Salt::fresh(&mut rng) };
            let (note, (name, bucket)) = self.forest.replacement((&old, &mut object), known, id)?;
            log.store.create_once(&name, bucket)?;
            evictions.push(note);
        }
        let intent = Intent::default();
        let record = LogRecord { commit, changes, evictions, piece: None, layout: None, intent };
        log.append(&chain.seal(Salt::fresh(&mut rng), &record)).map(drop)
    }
}
