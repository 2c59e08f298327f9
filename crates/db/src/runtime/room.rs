//! How far a store can grow on the disk that it has.

use std::sync::Arc;
use std::time::Duration;

use tacit_epoch::{Clock, Layout, Size};
use tacit_log::Striped;

use crate::engine::Engine;
use crate::executor::Message;

/// The disk is measured this often, and less often where that would take over a hundredth of the time.
const EVERY: Duration = Duration::from_secs(1);
const IDLE_SHARE: u32 = 100;

/// Whether to ask for [`Layout::has_rare_pieces`]. A later spread may have only the first store again.
pub fn has_rare_pieces(stores: &Striped, spread: u16, has_workers: bool) -> bool {
    has_workers || stores.locations(spread).is_ok_and(|others| !others.is_empty())
}

/// Measures a store's room on a timer, and sees nothing of the workload.
pub struct RoomWatch {
    stores: Arc<Striped>,
    /// The layouts that the store can have, smallest first.
    layouts: Vec<Layout>,
}

impl RoomWatch {
    pub fn new(stores: Arc<Striped>, first: &Layout) -> Self {
        Self { stores, layouts: first.doublings().take_while(|it| it.grows).collect() }
    }

    /// How far the blocks, and the room for keys, could each grow from this size. `None` if that cannot
    /// be told just now.
    pub fn largest_size(&self, now: Size, spread: u16, has_workers: bool) -> Option<Size> {
        let Some(room) = self.stores.room_in(spread).ok()? else {
            return Some(Size { blocks: u32::MAX, directory: u64::MAX });
        };
        let has_rare_pieces = has_rare_pieces(&self.stores, spread, has_workers);
        let fits =
            |layout: &Layout| Layout { has_rare_pieces, ..layout.clone() }.footprint() <= room;
        let more_keys = |layout: &Layout| {
            let all = std::iter::successors(Some(layout.clone()), Layout::with_more_keys);
            all.skip_while(|it| it.directory_budget < now.directory).take_while(fits)
        };
        let largest = self.layouts.iter().map_while(|it| more_keys(it).next()).last();
        let current = self.layouts.iter().find(|it| it.geometry.blocks >= now.blocks);
        Some(Size {
            blocks: largest.map_or(0, |it| it.geometry.blocks),
            directory: current
                .and_then(|it| more_keys(it).last())
                .map_or(0, |it| it.directory_budget),
        })
    }

    /// Keeps the executor told until the database ends.
    pub fn run(&self, engine: &Engine) {
        let mut pause = EVERY;
        while !self.layouts.is_empty() && !engine.ends_within(pause) {
            let (began, stats) = (Clock::now().micros, *engine.stats.lock());
            let blocks = (stats.capacity / u64::from(self.layouts[0].geometry.block_size)) as u32;
            let now = Size { blocks, directory: stats.directory_budget };
            let has_workers = engine.offload.as_ref().is_some_and(|it| it.workers.count() > 0);
            if let Some(size) = self.largest_size(now, stats.spread, has_workers) {
                engine.send(Message::LargestSize(size));
            }
            pause = EVERY.max(IDLE_SHARE * Duration::from_micros(Clock::now().micros - began));
        }
    }
}
