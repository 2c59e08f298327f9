//! Saving records in a checkpoint, and rebuilding them from that and the log.

use tacit_epoch::{Index, IndexSnapshot, Layout, PieceNote, time_in};
use tacit_log::{Error, Keys, Result};
use tacit_oram::BlockId;
use tacit_pager::Pager;

use super::change::Change;
use super::{Directory, Growth, Mirror, Records, Space};

impl Index for Records {
    fn new(layout: &Layout, keys: &Keys, pager: &Pager) -> Self {
        let mirror = Mirror::new(layout.geometry.blocks, pager);
        Self {
            directory: Directory::new(layout, keys, &mirror),
            space: Space::new(layout, &mirror),
            tracker: Default::default(),
            marks: None,
            growth: Growth::new(layout),
            last_written: None,
            next_id: Default::default(),
            changes: Vec::new(),
            expired_by: None,
            expired: None,
            mirror,
            scratch: Vec::new(),
        }
    }

    fn snapshot(&self, note: &PieceNote) -> IndexSnapshot {
        self.mirror.snapshot_now(*note, self.size().blocks)
    }

    fn load(
        &mut self,
        note: &PieceNote,
        blocks: u32,
        contents: &[u8],
        applies: impl Fn(u8) -> bool,
    ) -> Result<()> {
        let restored = self.space.links.restore(note.shards(), blocks, &mut &*contents);
        let loaded = restored.and_then(|()| self.mirror.load(note, blocks, contents, applies));
        loaded.ok_or_else(|| Error::malformed("a checkpoint"))
    }

    fn finish_loading(&mut self) {
        self.directory.fill();
    }

    /// The changes end where the padding starts.
    fn replay(&mut self, mut changes: &[u8], applies: impl Fn(u8) -> bool) -> Result<()> {
        while changes.first().is_some_and(|&code| code != 0) {
            let change = Change::read(&mut changes);
            self.apply(change.ok_or_else(|| Error::malformed("the directory"))?, &applies);
        }
        self.mirror.keep_short();
        self.last_written = time_in(changes).or(self.last_written);
        Ok(())
    }

    fn replay_fence(&mut self, applies: impl Fn(u8) -> bool) {
        self.directory.drop_stages(applies);
    }

    fn reshape(&mut self, layout: &Layout) {
        self.growth.reshape(self.size(), layout);
        self.space.grow(layout.geometry.blocks);
        self.directory.reshape(layout);
    }

    /// Drops what was staged, and works out which space is taken.
    fn finish_recovery(&mut self) {
        self.directory.drop_stages(|_| true);
        self.recover_collections();
        let next_id = self.next_id.get_mut();
        let extents = self.directory.entries().map(|entry| {
            *next_id = entry.collection().map_or(0, |id| id + 1).max(*next_id);
            entry.extent
        });
        self.space.mark_all(extents, true);
    }

    fn is_used(&self, block: BlockId) -> bool {
        !self.space.is_empty(block)
    }
}
