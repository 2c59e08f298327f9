//! Fields and variants. A type that a program could build or match in full must stay so.

use std::ops::Bound;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tacit_db::*;

fn backup(it: Backup) {
    let _: BackupId = it.id;
    let _: u64 = it.bytes;
    let _: u64 = it.new_bytes;
    let _: Result<usize> = it.pruned;
    let _: bool = it.pinned;
}

fn backup_id(record: u64, time: u64) -> BackupId {
    BackupId { record, time }
}

fn batches(it: Batches) {
    let _ = Batches { rate: it.rate, ..Default::default() };
    let _: Option<f64> = it.rate;
    let _: Option<Duration> = it.interval;
    let _: Option<u32> = it.read_batches;
    let _: Option<u32> = it.read_batch;
    let _: Option<u32> = it.write_batch;
}

fn between<'a>() {
    let _: fn(Bound<Score>, Bound<Score>) -> Between<'a> = Between::Scores;
    let _: fn(Bound<&'a [u8]>, Bound<&'a [u8]>) -> Between<'a> = Between::Names;
    let _ = |(Between::Scores(..) | Between::Names(..)): Between<'a>| ();
}

fn contents() {
    let _: fn(Vec<(Bytes, Bytes)>) -> Contents = Contents::Hash;
    let _: fn(Vec<Bytes>) -> Contents = Contents::List;
    let _: fn(Vec<Bytes>) -> Contents = Contents::Set;
    let _: fn(Vec<Scored>) -> Contents = Contents::SortedSet;
}

fn end() {
    let _: End = End::Left;
    let _: End = End::Right;
    let _ = |(End::Left | End::Right): End| ();
}

fn error() {
    let _: Error = Error::Pending;
    let _: Error = Error::Full;
    let _: Error = Error::KeyTooLong;
    let _: Error = Error::ValueTooLong;
    let _: Error = Error::TransactionTooLarge;
    let _: Error = Error::TooIntricate;
    let _: fn(String) -> Error = Error::Abandoned;
    let _: Error = Error::WrongType;
    let _: Error = Error::MemberTooLong;
    let _: fn(&'static str) -> Error = Error::Aborted;
    let _: fn(&'static str) -> Error = Error::Misplaced;
    let _: fn(Arc<str>) -> Error = Error::Unavailable;
    let _: fn(Arc<str>) -> Error = Error::Unknown;
    let _: fn(String) -> Error = Error::Settings;
    let _: fn(String) -> Error = Error::Refused;
    let _: fn(LogError) -> Error = Error::Log;
    let _: fn(String) -> Error = Error::Halted;
}

fn history(it: History) {
    let _: bool = it.pinned;
}

fn info(it: Info) {
    let _: String = it.id;
    let _: PathBuf = it.key_path;
    let _: bool = it.pinned;
    let _: u64 = it.capacity;
    let _: Option<u64> = it.grows_to;
    let _: u32 = it.block_size;
    let _: u64 = it.memory;
    let _: u64 = it.directory_budget;
    let _: u64 = it.buckets;
    let _: u64 = it.bucket_bytes;
    let _: Prefetch = it.prefetch;
}

fn kind() {
    let _: Kind = Kind::String;
    let _: Kind = Kind::Hash;
    let _: Kind = Kind::List;
    let _: Kind = Kind::Set;
    let _: Kind = Kind::SortedSet;
}

fn location() {
    let _: fn(PathBuf) -> Location = Location::Directory;
    let _ =
        |scheme: String, bucket: String, prefix: String| Location::Cloud { scheme, bucket, prefix };
    let _ = |address: String, path: String| Location::Remote { address, path };
}

fn log_error() {
    let _: fn(StoreError) -> LogError = LogError::Store;
    let _: fn(String) -> LogError = LogError::Damaged;
    let _ = |pinned: u64, found: String| LogError::RolledBack { pinned, found };
    let _: fn(String) -> LogError = LogError::Forked;
    let _: LogError = LogError::Fenced;
    let _: LogError = LogError::Contended;
    let _: LogError = LogError::Locked;
    let _: fn(String) -> LogError = LogError::NoStore;
    let _: fn(String) -> LogError = LogError::AlreadyStore;
    let _ = |location: String, name: String| LogError::NotEmpty { location, name };
    let _ = |location: String, id: String| LogError::Vanished { location, id };
    let _ =
        |location: String, id: String, memory: PathBuf| LogError::Replaced { location, id, memory };
    let _: fn(PathBuf) -> LogError = LogError::NoKey;
    let _: fn(PathBuf) -> LogError = LogError::WrongKey;
    let _: fn(String) -> LogError = LogError::Key;
    let _: fn(String) -> LogError = LogError::NewerKey;
    let _: fn(String) -> LogError = LogError::Backups;
    let _: fn(String) -> LogError = LogError::NoBackup;
    let _: fn(String) -> LogError = LogError::Unfinished;
    let _: fn(u16) -> LogError = LogError::Format;
    let _: fn(String) -> LogError = LogError::Spread;
    let _: LogError = LogError::OtherPace;
    let _: fn(String) -> LogError = LogError::Home;
}

fn meta(it: Meta) {
    let _: Kind = it.kind;
    let _: usize = it.len;
    let _: Option<u64> = it.expiry;
}

fn order() {
    let _: Order = Order::Ascending;
    let _: Order = Order::Descending;
    let _ = |(Order::Ascending | Order::Descending): Order| ();
}

fn pace() {
    let _: Pace = Pace::OnDemand;
    let _: fn(Batches) -> Pace = Pace::Fixed;
    let _: fn(Batches, Duration) -> Pace = Pace::Stepped;
}

fn part(key: Bytes, number: u64, contents: Contents, expiry: Option<u64>) -> Part {
    Part { key, number, contents, expiry }
}

fn portable() {
    let _: fn(Record) -> Portable = Portable::Record;
    let _: fn(Part) -> Portable = Portable::Part;
}

fn prefetch() {
    let _: Prefetch = Prefetch::Off;
    let _: Prefetch = Prefetch::Adaptive;
    let _: Prefetch = Prefetch::Constant;
    let _: Prefetch = Prefetch::Static;
}

fn prefetch_stats(it: PrefetchStats) {
    let _: u64 = it.prefetched;
    let _: u64 = it.hits;
    let _: u64 = it.saved_accesses;
    let _: u64 = it.extra_accesses;
    let _: u64 = it.merges;
    let _: u64 = it.breaks;
    let _: u64 = it.moves;
    let _: u64 = it.groups;
    let _: u64 = it.cached_bytes;
}

fn purpose() {
    let _: Purpose = Purpose::Open;
    let _: Purpose = Purpose::Protect;
}

fn rebuild(it: Rebuild) {
    let _ = Rebuild { capacity: it.capacity, ..Default::default() };
    let _: Option<u64> = it.capacity;
    let _: Option<u32> = it.block_size;
    let _: Option<u64> = it.memory;
    let _: Option<u64> = it.directory;
    let _: bool = it.new_key;
}

fn record(key: Bytes, value: Bytes, expiry: Option<u64>) -> Record {
    Record { key, value, expiry }
}

fn settings(it: Settings) {
    let _ = Settings { capacity: it.capacity, ..Default::default() };
    let _: Option<u64> = it.capacity;
    let _: u32 = it.block_size;
    let _: u64 = it.memory;
    let _: Option<u64> = it.directory;
}

fn stats(it: Stats) {
    let _: u64 = it.keys;
    let _: u64 = it.expiring_keys;
    let _: u64 = it.file_keys;
    let _: u64 = it.capacity;
    let _: u64 = it.directory_budget;
    let _: bool = it.is_draining;
    let _: u64 = it.workers;
    let _: u64 = it.worker_bytes;
    let _: u64 = it.used_bytes;
    let _: u64 = it.directory_bytes;
    let _: u64 = it.accesses;
    let _: u64 = it.evictions;
    let _: u64 = it.unwritten_buckets;
    let _: u64 = it.log_records;
    let _: u64 = it.slots_moved;
    let _: Traffic = it.traffic;
    let _: u64 = it.open_transactions;
    let _: u64 = it.commits;
    let _: u64 = it.aborts;
    let _: PrefetchStats = it.prefetch;
    let _: bool = it.outage;
    let _: bool = it.is_standby;
    let _: u64 = it.late_batches;
    let _: bool = it.is_behind;
}

fn step() {
    let _: Step = Step::Reading;
    let _: Step = Step::Copying;
    let _: Step = Step::Packing;
    let _: Step = Step::Writing;
    let _: Step = Step::Rotating;
}

fn store_error() {
    let _: fn(String) -> StoreError = StoreError::NotFound;
    let _: fn(String) -> StoreError = StoreError::Exists;
    let _: fn(String) -> StoreError = StoreError::Damaged;
    let _: fn(String) -> StoreError = StoreError::Refused;
    let _: fn(String) -> StoreError = StoreError::Failed;
}

fn stores(it: Stores) {
    let _: Vec<Location> = it.active;
    let _: bool = it.is_draining;
}

fn traffic(it: Traffic) {
    let _: u64 = it.range_reads;
    let _: u64 = it.appends;
    let _: u64 = it.gets;
    let _: u64 = it.creates;
    let _: u64 = it.lists;
    let _: u64 = it.deletes;
    let _: u64 = it.bytes_read;
    let _: u64 = it.bytes_written;
}
