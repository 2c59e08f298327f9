//! Work on a whole store at once: export, check, backup, repair, keys, and the rebuild behind restore and
//! salvage. `tacit-db` gives it its public names.
//!
//! All but a key rotation reads whole buckets in the order of their places, and verifies every slot. So the store
//! learns no label.

mod backup;
mod backup_store;
pub mod bootstrap;
mod check;
mod export;
mod fill;
mod image;
mod key_file;
mod keys;
mod losses;
mod put_back;
mod rebuild;
mod repack;
mod repair;
mod repository;
mod rollback;
mod salvage;
mod snapshot;
mod survivors;

use parking_lot::Mutex;

pub use backup::{Backup, Copier};
pub use backup_store::{BackupId, BackupManifest, Backups};
pub use fill::{Needs, Sink};
pub use image::Image;
pub use key_file::RebuiltKey;
pub use losses::{FileIndex, Loss, Lost};
pub use rebuild::Rebuild;
pub use repair::{MakeUp, Repair};
pub use repository::Repository;
pub use rollback::rollback_warning;
pub use salvage::Salvage;
pub use snapshot::{OptionalLease, Snapshot};

use tacit_epoch::Layout;
use tacit_kv::Result;
use tacit_kv::records::Records;

/// A store's state, with its keys.
pub type State = tacit_epoch::State<Records>;

/// A step of long work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Step {
    /// Reading and verifying buckets.
    Reading,
    /// Copying them to a backup.
    Copying,
    /// Putting records in blocks of another size or number.
    Packing,
    /// Writing a new store's buckets.
    Writing,
    /// Sealing a store anew under its next key.
    Rotating,
    /// Giving every block a new label, as part of that.
    Relabelling,
}

/// What is told the step, how much of it is done, and how much there is.
pub type Watcher<'a> = &'a (dyn Fn(Step, u64, u64) + Sync);

/// Does `first` for each item in order, and then `second` on several threads, which hold no more
/// buckets at once than a server's evictions do. It stops at the first error.
fn pipeline<T: Sync, U>(
    items: &[T],
    layout: &Layout,
    (step, watcher): (Step, Watcher<'_>),
    first: impl FnMut(&T) -> Result<U> + Send,
    second: impl Fn(usize, U) -> Result<()> + Sync,
) -> Result<()> {
    let queue = Mutex::new((0..items.len(), first));
    let next = || {
        let (numbers, first) = &mut *queue.lock();
        let number = numbers.next()?;
        watcher(step, number as u64, items.len() as u64);
        Some(first(&items[number]).map(|taken| (number, taken)))
    };
    let work = || {
        let done = std::iter::from_fn(next)
            .try_for_each(|taken| taken.and_then(|(at, it)| second(at, it)));
        done.inspect_err(|_| queue.lock().0 = 0..0)
    };
    std::thread::scope(|scope| {
        // A thread that cannot start leaves its share to the others.
        let spawn = |_| std::thread::Builder::new().spawn_scoped(scope, work).ok();
        let helpers: Vec<_> = (0..layout.geometry.evictors).filter_map(spawn).collect();
        let join = |helper: std::thread::ScopedJoinHandle<'_, _>| {
            helper.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
        };
        helpers.into_iter().map(join).fold(work(), Result::and)
    })
}

/// Turns a sign of damage into a note of it.
fn tolerate<T>(
    result: tacit_log::Result<T>,
    damage: &mut Vec<String>,
) -> tacit_log::Result<Option<T>> {
    use tacit_log::Error::{Damaged, NewerKey};
    damage.push(match result {
        Err(Damaged(what)) => what,
        Err(NewerKey(what)) => format!("{what} fails authentication"),
        result => return result.map(Some),
    });
    Ok(None)
}
