//! How far a store can grow on the disk that it has.

use std::sync::Arc;
use std::time::Duration;

use tacit_epoch::{Clock, Layout};
use tacit_log::Striped;

use crate::engine::Engine;
use crate::executor::Message;

/// The disk is measured this often, and less often where that would take over a hundredth of the time.
const EVERY: Duration = Duration::from_secs(1);
const IDLE_SHARE: u32 = 100;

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

    /// The blocks of the largest layout that fits. `None` if that cannot be told just now.
    pub fn most_blocks(&self, spread: u16, has_workers: bool) -> Option<u32> {
        let Some(room) = self.stores.room_in(spread).ok()? else { return Some(u32::MAX) };
        let has_rare_pieces = has_workers || spread > 0;
        let fits =
            |layout: &&Layout| Layout { has_rare_pieces, ..(*layout).clone() }.footprint() <= room;
        Some(self.layouts.iter().take_while(fits).last().map_or(0, |it| it.geometry.blocks))
    }

    /// Keeps the executor told until the database ends.
    pub fn run(&self, engine: &Engine) {
        let mut pause = EVERY;
        while !self.layouts.is_empty() && !engine.ends_within(pause) {
            let (began, spread) = (Clock::now().micros, engine.stats.lock().spread);
            let has_workers = engine.offload.as_ref().is_some_and(|it| it.workers.count() > 0);
            if let Some(blocks) = self.most_blocks(spread, has_workers) {
                engine.send(Message::MostBlocks(blocks));
            }
            pause = EVERY.max(IDLE_SHARE * Duration::from_micros(Clock::now().micros - began));
        }
    }
}
