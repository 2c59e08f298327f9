//! Saving records in a checkpoint, and rebuilding them from that and the log.

use tacit_epoch::{Index, IndexSnapshot, Layout, PieceNote, restore_rows, save_rows, time_in};
use tacit_log::{Error, Keys, Result};
use tacit_oram::BlockId;

use super::change::Change;
use super::{Directory, Records, Space, growth};

impl Index for Records {
    fn new(layout: &Layout, keys: &Keys) -> Self {
        Self {
            directory: Directory::new(layout, keys),
            space: Space::new(layout.geometry.blocks, layout.geometry.block_size),
            tracker: Default::default(),
            marks: None,
            grows: growth::grows(layout),
            most_blocks: u32::MAX,
            needs_growth: false,
            last_written: None,
            next_id: Default::default(),
            changes: Vec::new(),
            expired_by: None,
            mirror: None,
            scratch: Vec::new(),
        }
    }

    fn snapshot(&self, note: &PieceNote) -> IndexSnapshot {
        let (links, shards) = (save_rows(&self.space.links, note), note.shards());
        let directory = self.directory.snapshot();
        Box::new(move |out| {
            out.extend_from_slice(&links);
            directory.write(&shards, out);
        })
    }

    fn load(
        &mut self,
        note: &PieceNote,
        blocks: usize,
        mut contents: &[u8],
        applies: impl Fn(u8) -> bool,
    ) -> Result<()> {
        let links = self.space.links.get_mut(..blocks);
        let restored = links.and_then(|links| restore_rows(links, note, &mut contents));
        restored.ok_or_else(|| Error::malformed("a checkpoint"))?;
        self.replay(contents, applies)
    }

    /// The changes end where the padding starts.
    fn replay(&mut self, mut changes: &[u8], applies: impl Fn(u8) -> bool) -> Result<()> {
        while changes.first().is_some_and(|&code| code != 0) {
            let change = Change::read(&mut changes);
            self.apply(change.ok_or_else(|| Error::malformed("the directory"))?, &applies);
        }
        self.last_written = time_in(changes).or(self.last_written);
        Ok(())
    }

    fn replay_fence(&mut self, applies: impl Fn(u8) -> bool) {
        self.directory.drop_stages(applies);
    }

    fn reshape(&mut self, layout: &Layout) {
        self.needs_growth &= self.space.block_count() == layout.geometry.blocks as usize;
        self.grows = growth::grows(layout);
        self.space.grow(layout.geometry.blocks);
        self.directory.reshape(layout);
    }

    /// Drops what was staged, and works out which space is taken.
    fn finish_recovery(&mut self) {
        self.directory.drop_stages(|_| true);
        self.recover_collections();
        for (_, entry) in self.directory.iter() {
            self.space.mark(entry.extent, true);
            let next_id = self.next_id.get_mut();
            *next_id = entry.collection().map_or(0, |id| id + 1).max(*next_id);
        }
    }

    fn is_used(&self, block: BlockId) -> bool {
        !self.space.is_empty(block)
    }
}
