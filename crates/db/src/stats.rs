//! The counters of a database.

use tacit_admin::State;
use tacit_epoch::{Driver, Layout, Rung};
use tacit_kv::records::Records;
use tacit_log::Mark;
use tacit_oram::Forest;

use crate::executor::{Executor, TxnRunner};
use crate::{CopyStats, DATABASES, PrefetchStats, Retention, Traffic};

/// Counters of a database. They are as sensitive as its workload.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// The number of keys, in all databases.
    pub keys: u64,
    /// How many of them have an expiry.
    pub expiring_keys: u64,
    /// The same two numbers for each database.
    pub databases: [(u64, u64); DATABASES as usize],
    /// The keys that files and volumes are made of, which are not among those.
    pub file_keys: u64,
    /// The bytes of blocks.
    pub capacity: u64,
    /// The same, or what they have been asked to reach if that is more.
    #[doc(hidden)]
    pub goal: u64,
    /// The largest capacity that the store's disk has room for, while it is being served.
    pub capacity_limit: u64,
    /// The byte budget of the key directory.
    pub directory_budget: u64,
    /// The number of the list of stores that new buckets go to. It rises with each change.
    #[doc(hidden)]
    pub spread: u16,
    /// Whether a store that has been drained still has buckets that are needed.
    pub is_draining: bool,
    /// The workers that are connected.
    pub workers: u64,
    /// The bytes to and from workers since the store was opened.
    pub worker_bytes: u64,
    /// The bytes of the capacity that values take.
    pub used_bytes: u64,
    /// The bytes of the directory's budget that keys take.
    pub directory_bytes: u64,
    /// The accesses over the store's life.
    pub accesses: u64,
    /// The evictions over the store's life.
    pub evictions: u64,
    /// The buckets that no eviction has reached. Accesses are cheaper until there are none.
    pub unwritten_buckets: u64,
    /// About how many bytes the store holds, by its geometry and the buckets that have been written.
    pub stored_bytes: u64,
    /// The fence of the store's writer.
    #[doc(hidden)]
    pub fence: Mark,
    /// The log records over the store's life.
    pub log_records: u64,
    /// The bucket slots read and written since the store was opened.
    pub slots_moved: u64,
    /// All traffic with the store since it was opened.
    pub traffic: Traffic,
    /// The interactive transactions that their clients have not ended.
    pub open_transactions: u64,
    /// Those that have committed since the store was opened.
    pub commits: u64,
    /// Those that the database has rolled back since then.
    pub aborts: u64,
    /// What super blocks have done.
    pub prefetch: PrefetchStats,
    /// Whether transactions are being refused, because the store is not answering.
    pub outage: bool,
    /// Whether they are being refused because this is a standby that has not taken over.
    pub is_standby: bool,
    /// On a clock, the sizes and the interval of the batches now.
    #[doc(hidden)]
    pub rung: Option<Rung>,
    /// The batches that have left late since the store was opened.
    pub late_batches: u64,
    /// Whether many of the latest have, so that the pace is slower than it should be.
    pub is_behind: bool,
    /// Whether a store holds on to what is deleted.
    pub retention: Retention,
    /// What the local copy holds.
    pub copy: CopyStats,
}

impl Stats {
    pub(crate) fn with_records(self, records: &Records) -> Self {
        let totals = records.directory.totals();
        let databases = std::array::from_fn(|database| {
            let count = totals.keyspaces[totals.databases.keyspace(database as u8).index()];
            (count.keys as u64, count.expiring as u64)
        });
        Self {
            databases,
            keys: totals.keys() as u64,
            expiring_keys: totals.expiring as u64,
            file_keys: totals.files as u64,
            capacity_limit: u64::from(records.most_blocks()) * records.space.block_size() as u64,
            used_bytes: records.space.used_bytes,
            directory_bytes: totals.bytes as u64,
            ..self
        }
    }

    pub(crate) fn with_runner(self, runner: &TxnRunner) -> Self {
        let TxnRunner { records, transactions, prefetcher, .. } = runner;
        Self {
            prefetch: prefetcher.as_ref().map(|it| it.stats(records)).unwrap_or_default(),
            open_transactions: transactions.count() as u64,
            commits: transactions.commits,
            aborts: transactions.aborts,
            ..self.with_records(records)
        }
    }

    pub(crate) fn with_executor(self, executor: &Executor) -> Self {
        Self { outage: executor.outage.is_some(), ..self.with_runner(&executor.scheduler.runner) }
    }

    /// Its slots are those of evictions alone, since the driver does not see the traffic.
    pub(crate) fn with_driver(self, driver: &Driver) -> Self {
        let (storage, lateness) = (driver.storage(), driver.lateness());
        Self {
            slots_moved: storage.evicted_slots,
            fence: storage.fence(),
            rung: driver.rung(),
            late_batches: lateness.late_batches,
            is_behind: lateness.is_behind,
            ..self.with_forest(&storage.layout, &storage.forest, storage.tail)
        }
    }

    pub(crate) fn with_state(self, state: &State, tail: Mark) -> Self {
        self.with_records(&state.index).with_forest(&state.layout, &state.forest, tail)
    }

    fn with_forest(self, layout: &Layout, forest: &Forest, tail: Mark) -> Self {
        Self {
            capacity: layout.capacity(),
            goal: layout
                .capacity()
                .max(u64::from(layout.goal) * u64::from(layout.geometry.block_size)),
            directory_budget: layout.directory_budget,
            spread: layout.geometry.spread,
            is_draining: layout.is_draining(forest),
            accesses: forest.accesses(),
            evictions: forest.evictions(),
            unwritten_buckets: forest.unwritten_buckets(),
            stored_bytes: layout.stored_bytes(forest),
            log_records: tail.number,
            ..self
        }
    }
}
