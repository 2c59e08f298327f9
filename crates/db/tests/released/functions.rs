//! Functions and methods. A generic one is called from a function with its released signature.

use std::path::{Path, PathBuf};
use std::result::Result as Std;
use std::time::Duration;

use tacit_db::*;
use zeroize::Zeroizing;

fn gather_results<T>(results: impl IntoIterator<Item = Result<T>>) -> Result<Vec<T>> {
    gather(results)
}

fn contents() {
    let _: fn(&Contents) -> Kind = Contents::kind;
}

fn db() {
    let _: fn(&Db) -> &Info = Db::info;
    let _: fn(&Db) -> Stats = Db::stats;
    let _: fn(&Db, &[u8]) -> Result<Option<Bytes>> = Db::get;
    let _: fn(&Db, &[u8]) -> Result<bool> = Db::delete;
    let _: fn(&Db, Duration) = Db::set_idle_limit;
    let _: fn(&Db) -> Load = Db::load;
    let _: fn(&Db) -> Result<()> = Db::wait;
    let _: fn(&Db) -> Result<()> = Db::close;
    let _: fn(&Db) -> Result<Transaction> = Db::begin;
}

fn db_set(this: &Db, key: &[u8], value: impl Into<Bytes>) -> Result<()> {
    Db::set(this, key, value)
}

fn db_transact<T: Send + 'static>(
    this: &Db,
    code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    Db::transact(this, code)
}

fn db_retrying<T>(this: &Db, code: impl FnMut(&mut Transaction) -> Result<T>) -> Result<T> {
    Db::retrying(this, code)
}

fn hash<'t, 'a: 't>() {
    let _: fn(&mut Hash<'t, 'a>) -> usize = Hash::len;
    let _: fn(&Hash<'t, 'a>) -> bool = Hash::is_empty;
    let _: fn(&mut Hash<'t, 'a>, &[u8]) -> Result<Option<usize>> = Hash::value_len;
    let _: fn(&mut Hash<'t, 'a>, &[u8]) -> Result<Option<Bytes>> = Hash::get;
    let _: fn(&mut Hash<'t, 'a>, &[u8], Bytes) -> Result<bool> = Hash::set;
    let _: fn(&mut Hash<'t, 'a>, &[u8], Bytes) -> Result<bool> = Hash::set_if_new;
    let _: fn(&mut Hash<'t, 'a>) -> Vec<Bytes> = Hash::fields;
    let _: fn(&mut Hash<'t, 'a>) -> Result<Vec<(Bytes, Bytes)>> = Hash::entries;
}

fn hash_set_all<'f>(
    this: &mut Hash<'_, '_>,
    pairs: impl IntoIterator<Item = (&'f [u8], Bytes)> + Clone,
) -> Result<usize> {
    Hash::set_all(this, pairs)
}

fn hash_update<E: From<Error>>(
    this: &mut Hash<'_, '_>,
    field: &[u8],
    new_len: usize,
    change: impl FnOnce(Option<Bytes>) -> Std<Bytes, E>,
) -> Std<Bytes, E> {
    Hash::update(this, field, new_len, change)
}

fn hash_remove(this: &mut Hash<'_, '_>, fields: &[impl AsRef<[u8]>]) -> Result<usize> {
    Hash::remove(this, fields)
}

fn hash_scan(this: &mut Hash<'_, '_>, after: Option<&[u8]>, visit: impl FnMut(&[u8]) -> bool) {
    Hash::scan(this, after, visit)
}

fn history() {
    let _: fn(&History) -> u64 = History::records;
    let _: fn(&History) -> Fingerprint = History::head;
    let _: fn(&History, Fingerprint) -> Std<(), LogError> = History::includes;
}

fn home() {
    let _: fn() -> Std<Home, LogError> = Home::from_env;
    let _: fn(Home, Ask) -> Home = Home::with_passphrases;
    let _: fn(&Home) -> &Path = Home::path;
}

fn home_at(path: impl Into<PathBuf>) -> Home {
    Home::at(path)
}

fn list<'t, 'a: 't>() {
    let _: fn(&mut List<'t, 'a>) -> usize = List::len;
    let _: fn(&List<'t, 'a>) -> bool = List::is_empty;
    let _: fn(&mut List<'t, 'a>, i64) -> Result<Option<Bytes>> = List::get;
    let _: fn(&mut List<'t, 'a>, i64, Bytes) -> Result<bool> = List::set;
    let _: fn(&mut List<'t, 'a>, End, &[Bytes]) -> Result<()> = List::push;
    let _: fn(&mut List<'t, 'a>, End, usize) -> Result<Vec<Bytes>> = List::pop;
    let _: fn(&mut List<'t, 'a>, i64, i64) -> Result<Vec<Bytes>> = List::range;
    let _: fn(&mut List<'t, 'a>, i64, i64) = List::trim;
    let _: fn(&mut List<'t, 'a>, End, &[u8], Bytes) -> Result<bool> = List::insert;
    let _: fn(&mut List<'t, 'a>, End, &[u8], usize) -> Result<usize> = List::remove;
}

fn load() {
    let _: fn(Load) -> Result<()> = Load::commit;
}

fn load_add(this: &mut Load, portable: impl Into<Portable>) -> Result<()> {
    Load::add(this, portable)
}

fn members<'t, 'a: 't>() {
    let _: fn(&mut Members<'t, 'a>) -> usize = Members::len;
    let _: fn(&Members<'t, 'a>) -> bool = Members::is_empty;
    let _: fn(&mut Members<'t, 'a>, &[u8]) -> Result<bool> = Members::contains;
}

fn members_scan(
    this: &mut Members<'_, '_>,
    after: Option<&[u8]>,
    visit: impl FnMut(&[u8]) -> bool,
) {
    Members::scan(this, after, visit)
}

fn members_add(this: &mut Members<'_, '_>, members: &[impl AsRef<[u8]>]) -> Result<usize> {
    Members::add(this, members)
}

fn members_remove(this: &mut Members<'_, '_>, members: &[impl AsRef<[u8]>]) -> Result<usize> {
    Members::remove(this, members)
}

fn passphrase() {
    let _: fn(&str) -> Std<Passphrase, LogError> = Passphrase::new;
}

fn portable() {
    let _: fn(&Portable) -> &Bytes = Portable::key;
    let _: fn(&Portable) -> Option<u64> = Portable::expiry;
    let _: fn(&Portable) -> bool = Portable::starts_key;
}

fn prefetch_stats() {
    let _: fn(&PrefetchStats) -> f64 = PrefetchStats::hit_rate;
}

fn recovery_key() {
    let _: fn(&RecoveryKey) -> Zeroizing<String> = RecoveryKey::text;
}

fn score() {
    let _: fn(f64) -> Option<Score> = Score::new;
    let _: fn(Score) -> f64 = Score::get;
}

fn snapshot() {
    let _: fn(Snapshot, Watcher<'_>) -> Result<Vec<String>> = Snapshot::check;
    let _: fn(&Snapshot) -> &Info = Snapshot::info;
    let _: fn(&Snapshot) -> Stats = Snapshot::stats;
}

fn snapshot_export<E: From<Error>>(
    this: Snapshot,
    watcher: Watcher<'_>,
    visit: impl FnMut(Portable) -> Std<(), E>,
) -> Std<(), E> {
    Snapshot::export(this, watcher, visit)
}

fn sorted_set<'t, 'a: 't>() {
    let _: fn(&mut SortedSet<'t, 'a>, Between<'_>) -> usize = SortedSet::count;
    let _: fn(&mut SortedSet<'t, 'a>, &[u8]) -> Result<Option<Score>> = SortedSet::score;
    let _: fn(&mut SortedSet<'t, 'a>, &[u8], Order) -> Result<Option<usize>> = SortedSet::rank;
    let _: fn(&mut SortedSet<'t, 'a>, Between<'_>, Order, usize, usize) -> Vec<Scored> =
        SortedSet::range;
    let _: fn(&mut SortedSet<'t, 'a>, i64, i64, Order) -> Vec<Scored> = SortedSet::range_by_rank;
    let _: fn(&mut SortedSet<'t, 'a>, &[u8], Score) -> Result<Option<Score>> = SortedSet::insert;
    let _: fn(&mut SortedSet<'t, 'a>, Order, usize) -> Vec<Scored> = SortedSet::pop;
}

fn sorted_set_scan(
    this: &mut SortedSet<'_, '_>,
    after: Option<&[u8]>,
    visit: impl FnMut(&[u8], Score) -> bool,
) {
    SortedSet::scan(this, after, visit)
}

fn sorted_set_update(
    this: &mut SortedSet<'_, '_>,
    member: &[u8],
    decide: impl FnOnce(Option<Score>) -> Option<Score>,
) -> Result<Option<Score>> {
    SortedSet::update(this, member, decide)
}

fn sorted_set_remove(this: &mut SortedSet<'_, '_>, members: &[impl AsRef<[u8]>]) -> Result<usize> {
    SortedSet::remove(this, members)
}

fn transaction() {
    let _: fn(&mut Transaction, &[u8]) -> Result<Option<Bytes>> = Transaction::get;
    let _: fn(&mut Transaction, &[u8]) -> Result<bool> = Transaction::delete;
    let _: fn(&mut Transaction, &[u8], &[u8], Order, usize) -> Result<Vec<(Bytes, Bytes)>> =
        Transaction::range;
    let _: fn(Transaction) -> Result<()> = Transaction::commit;
    let _: fn(Transaction) = Transaction::rollback;
}

fn transaction_run<T: Send + 'static>(
    this: &mut Transaction,
    code: impl FnMut(&mut Txn<'_>) -> Result<T> + Send + 'static,
) -> Result<T> {
    Transaction::run(this, code)
}

fn transaction_set(this: &mut Transaction, key: &[u8], value: impl Into<Bytes>) -> Result<()> {
    Transaction::set(this, key, value)
}

fn txn<'a>() {
    let _: for<'t> fn(&'t mut Txn<'a>, &[u8]) -> Result<Hash<'t, 'a>> = Txn::hash;
    let _: for<'t> fn(&'t mut Txn<'a>, &[u8]) -> Result<List<'t, 'a>> = Txn::list;
    let _: for<'t> fn(&'t mut Txn<'a>, &[u8]) -> Result<Members<'t, 'a>> = Txn::members;
    let _: for<'t> fn(&'t mut Txn<'a>, &[u8]) -> Result<SortedSet<'t, 'a>> = Txn::sorted_set;
    let _: fn(&Txn<'a>) -> u64 = Txn::now;
    let _: fn(&mut Txn<'a>, &[u8]) -> Result<()> = Txn::charge;
    let _: fn(&mut Txn<'a>, &[u8]) -> Result<()> = Txn::may_write;
    let _: fn(&mut Txn<'a>, &[u8]) -> Result<Option<Meta>> = Txn::meta;
    let _: fn(&mut Txn<'a>, &[u8]) -> Result<Option<Bytes>> = Txn::get;
    let _: fn(&mut Txn<'a>, &[u8], usize) -> Result<Option<Bytes>> = Txn::get_for_update;
    let _: fn(&mut Txn<'a>, &[u8], Bytes, Option<u64>) -> Result<()> = Txn::set;
    let _: fn(&mut Txn<'a>, &[u8], Option<u64>) -> Result<bool> = Txn::set_expiry;
    let _: fn(&mut Txn<'a>, &[u8]) -> Result<bool> = Txn::delete;
    let _: fn(&mut Txn<'a>, &[u8], &[u8]) -> Result<bool> = Txn::rename;
    let _: fn(&mut Txn<'a>) = Txn::clear;
    let _: fn(&mut Txn<'a>) -> u64 = Txn::key_count;
    let _: fn(&mut Txn<'a>, &[u8], &[u8], Order, usize) -> Result<Vec<(Bytes, Bytes)>> = Txn::range;
}

fn txn_scan(
    this: &mut Txn<'_>,
    after: Option<&[u8]>,
    visit: impl FnMut(&[u8], Meta) -> bool,
) -> Result<()> {
    Txn::scan(this, after, visit)
}

fn vault() {
    let _: fn(&Vault) -> Result<RecoveryKey> = Vault::recovery_key;
    let _: fn(&Vault, &RecoveryKey) -> Result<PathBuf> = Vault::recover_key;
    let _: fn(&Vault, &Vault, Option<usize>, Watcher<'_>) -> Result<Backup> = Vault::backup;
    let _: fn(&Vault) -> Result<Vec<BackupId>> = Vault::backups;
    let _: fn(&Vault, Option<u64>) -> Result<(BackupId, Snapshot)> = Vault::snapshot_of_backup;
    let _: fn(&Vault, Snapshot, Rebuild, Watcher<'_>) -> Result<Info> = Vault::rebuild;
    let _: fn(&Vault) -> Result<Snapshot> = Vault::snapshot;
    let _: fn(&Vault) -> Result<Db> = Vault::open;
    let _: fn(&Vault) -> Result<Db> = Vault::open_patiently;
    let _: fn(&Vault) -> Result<Db> = Vault::stand_by;
    let _: fn(&Vault) -> Result<Db> = Vault::open_beside_no_other;
    let _: fn(&Vault, Option<u64>, Progress<'_>) -> Result<u64> = Vault::grow;
    let _: fn(&Vault) -> Result<Stores> = Vault::stores;
    let _: fn(&Vault, &Location) -> Result<()> = Vault::add_store;
    let _: fn(&Vault, &Location, Progress<'_>) -> Result<()> = Vault::drain_store;
    let _: fn(Location, Home) -> Result<Vault> = Vault::new;
    let _: fn(Vault, Pace) -> Vault = Vault::with_pace;
    let _: fn(Vault, Prefetch) -> Vault = Vault::with_prefetch;
    let _: fn(Vault, &Path) -> Result<Vault> = Vault::with_trace;
    let _: fn(&Vault, &Settings) -> Result<Info> = Vault::init;
    let _: fn(&Vault, &Settings) -> Result<bool> = Vault::create_if_new;
    let _: fn(&Vault) -> Result<bool> = Vault::exists;
    let _: fn(&Vault) -> Result<History> = Vault::history;
}

fn vault_change_passphrase(
    this: &Vault,
    new: impl FnOnce() -> Std<Option<Passphrase>, LogError>,
) -> Result<()> {
    Vault::change_passphrase(this, new)
}

fn vault_rotate_key<E: From<Error>>(
    this: &Vault,
    show: impl FnOnce(&RecoveryKey) -> Std<(), E>,
    watcher: Watcher<'_>,
) -> Std<bool, E> {
    Vault::rotate_key(this, show, watcher)
}
