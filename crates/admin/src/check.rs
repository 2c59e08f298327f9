//! Verifying every object of a store, and that they agree with each other.

use parking_lot::Mutex;
use roaring::RoaringBitmap;
use tacit_kv::Result;
use tacit_oram::{BlockId, CopyStatus};

use crate::{Snapshot, Step, Watcher, pipeline, tolerate};

impl Snapshot {
    /// Reads every bucket, and returns all the damage that there is.
    pub fn check(self, watcher: Watcher<'_>) -> Result<Vec<String>> {
        tacit_pager::guard(|| self.find_damage(watcher))
    }

    fn find_damage(self, watcher: Watcher<'_>) -> Result<Vec<String>> {
        let Self { state, store, mut lease, gaps, .. } = self;
        let (forest, records) = (&state.forest, &state.index);
        let buckets: Vec<_> = forest.buckets().collect();
        let (damage, sound) = (Mutex::new(gaps.damage), Mutex::new(RoaringBitmap::new()));
        let fetch = |bucket: &&std::sync::Arc<tacit_oram::BucketFile>| {
            lease.renew()?;
            let object = store.get(&bucket.name).map_err(Into::into);
            Ok(tolerate(object, &mut damage.lock())?)
        };
        pipeline(&buckets, &state.layout, (Step::Reading, watcher), fetch, |at, object| {
            let (Some(mut object), bucket) = (object, buckets[at]) else { return Ok(()) };
            let (mut found, is_intact) = bucket.open_intact_slots(&mut object);
            found.retain(|it| {
                forest.status_of(bucket, it) == CopyStatus::Current
                    && records.agrees(it.block, it.contents)
            });
            sound.lock().extend(found.iter().map(|it| it.block.0));
            let forged = || format!("{} fails authentication", bucket.name);
            damage.lock().extend((!is_intact).then(forged));
            Ok(())
        })?;
        let (mut damage, sound) = (damage.into_inner(), sound.into_inner());
        let is_sound = |block: &BlockId| {
            sound.contains(block.0)
                || forest.in_stash(*block).is_some_and(|it| records.agrees(*block, it))
        };
        let unsound = records.space.used_blocks().filter(|block| !is_sound(block)).count();
        if damage.is_empty() && unsound > 0 {
            damage.push(format!(
                "{unsound} blocks are not as the position map and the directory say"
            ));
        }
        damage.sort_unstable();
        damage.dedup();
        Ok(damage)
    }
}
