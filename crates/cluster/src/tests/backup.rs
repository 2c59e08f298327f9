//! A backup is one consistent state of a running cluster, and counts only when it is whole.

use std::time::Duration;

use tacit_admin::{Repository, Step};
use tacit_log::encode;

use super::*;
use crate::Action::Get;
use crate::owner::cut::{self, ShardLog};
use crate::shard::ShardWriter;
use crate::wire::Batch;
use crate::{Backup, ClusterBackups, Resize};

fn unwatched(_: Step, _: u64, _: u64) {}

impl Site {
    fn place(&self, name: &str) -> Repository {
        let location = Location::Directory(self.folder.path().join(name));
        Repository::new(location, self.owner.home().clone()).unwrap()
    }

    fn backup(&self, keep: Option<usize>) -> Result<Backup> {
        self.owner.backup(&self.place("backups"), keep, &unwatched)
    }

    fn backups(&self) -> ClusterBackups {
        ClusterBackups::open(&self.place("backups")).unwrap()
    }

    /// The latest backup as a cluster of its own, whose keys are in this site's home.
    fn restored(&self) -> Self {
        let (folder, backups) = (tempfile::tempdir().unwrap(), self.backups());
        let store = Location::Directory(folder.path().join("store"));
        let to = Repository::new(store, self.owner.home().clone()).unwrap();
        let owner = backups.restore(backups.find(None).unwrap(), &to, false, &unwatched).unwrap();
        Self { folder, owner, pace: self.pace }
    }

    /// The shards' writers, as if the nodes ran.
    fn writers(&self) -> Vec<ShardWriter> {
        let layout = self.owner.layout().unwrap();
        let take = |index| ShardWriter::take_over(self.storage(layout, index)).unwrap();
        (0..layout.settings.shards).map(take).collect()
    }

    /// Gives one of two shards its batch of an epoch that sets the keys `SENDER0` to `SENDER39`.
    fn deliver(&self, writers: &mut [ShardWriter], shard: usize, sender: &str, sequence: u64) {
        let (width, router) = (width(VALUE_SIZE), self.owner.node_key().routing().router());
        let (keys, value) = (keys_of(sender), sequence.to_string());
        let calls: Vec<_> = keys.iter().map(|key| (key.as_str(), set(&value))).collect();
        let mut intake = Intake::new(width, calls.len());
        let client = Client { tag: [0; 2], rights: Owner::ALL_RIGHTS };
        intake.add(&router, client, &frames(&calls)).unwrap();
        let (epoch, rows) = Epoch::new(intake.authorize(&Rows::zeroed(width, 0)), 2).unwrap();
        let (size, position) = (epoch.batch_size(), encode(&writers[shard].position()));
        let requests = bytes_of(&rows, shard * size..(shard + 1) * size);
        let batch = Batch { incarnation: 1, sequence, position, requests };
        writers[shard].apply(sender, &batch, || true).unwrap();
    }
}

fn keys_of(sender: &str) -> Vec<String> {
    (0..40).map(|key| format!("{sender}{key}")).collect()
}

async fn values_of(gateway: &Gateway, sender: &str) -> Vec<String> {
    run(gateway, &Vec::from_iter(keys_of(sender).into_iter().map(|key| (key, Get)))).await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_epoch_that_is_under_way_is_waited_for_and_later_ones_are_left_out() {
    let site = Site::on_demand(200, 2);
    let mut writers = site.writers();
    [(0, "b"), (1, "b"), (0, "a")]
        .into_iter()
        .for_each(|(at, it)| site.deliver(&mut writers, at, it, 1));
    std::thread::scope(|scope| {
        let backup = scope.spawn(|| site.backup(None).unwrap());
        // By now it has read both logs, and waits for shard 1.
        let holds = site.store().join("shards/1-1/hold");
        while !backup.is_finished() && (!holds.exists() || files_in(&holds).is_empty()) {
            std::thread::sleep(Duration::from_millis(5));
        }
        std::thread::sleep(Duration::from_secs(1));
        for (shard, sender, sequence) in [(1, "b", 2), (1, "a", 1), (0, "b", 2)] {
            site.deliver(&mut writers, shard, sender, sequence);
        }
    });
    let restored = site.restored();
    let cluster = restored.start(1).await;
    assert_eq!(values_of(cluster.gateway(), "a").await, ["1"; 40]);
    assert_eq!(values_of(cluster.gateway(), "b").await, ["1"; 40]);
}

#[test]
fn an_epoch_that_failed_ends_the_wait_and_adds_no_later_record() {
    let site = Site::on_demand(200, 2);
    let mut writers = site.writers();
    site.deliver(&mut writers, 0, "a", 1);
    let storages = [0, 1].map(|index| site.storage(site.owner.layout().unwrap(), index));
    let mut logs = storages.each_ref().map(|it| ShardLog::read(it, &mut || Ok(())).unwrap());
    let ends = logs.each_ref().map(|log| log.end);
    (0..2).for_each(|shard| site.deliver(&mut writers, shard, "a", 2));
    assert!(!cut::align(&mut logs, Duration::from_millis(50), &mut || Ok(())).unwrap());
    assert_eq!(logs.each_ref().map(|log| log.end), ends);
    assert!(logs.iter().all(|log| log.skipped.is_empty()));
}

#[tokio::test(flavor = "multi_thread")]
async fn shards_keep_what_a_backup_needs_while_they_take_snapshots() {
    let site = Site::on_demand(200, 2);
    let writers = parking_lot::Mutex::new((site.writers(), 0));
    let snapshot = || {
        let (writers, sequence) = &mut *writers.lock();
        for _ in 0..52 {
            *sequence += 1;
            (0..2).for_each(|shard| site.deliver(writers, shard, "a", *sequence));
        }
        writers.iter_mut().for_each(ShardWriter::save_if_due);
        writers.iter_mut().for_each(ShardWriter::finish_saving);
    };
    let pieces = || files_in(&site.store().join("shards/1-1/piece")).len();
    snapshot();
    let overtake = |step, done, _| {
        if (step, done) == (Step::Copying, 0) {
            snapshot();
            assert_eq!(pieces(), 2);
        }
    };
    site.owner.backup(&site.place("backups"), None, &overtake).unwrap();
    snapshot();
    assert_eq!(pieces(), 1);
    let restored = site.restored();
    assert_eq!(values_of(restored.start(1).await.gateway(), "a").await, ["52"; 40]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_restored_cluster_has_its_own_keys_and_can_be_rebuilt_and_backed_up_in_turn() {
    let site = Site::on_demand(100, 2);
    let grant = Action::Grant { client: b"guest", read: true, write: false };
    run(site.start(1).await.gateway(), &[("a", set("1")), ("b", set("2")), ("a", grant)]).await;
    site.backup(None).unwrap();
    let first = site.restored();
    assert_ne!(first.owner.node_key().secret(), site.owner.node_key().secret());
    run(first.start(1).await.gateway(), &[("c", set("3"))]).await;
    let mut import = crate::Import::new(VALUE_SIZE);
    import.add(b"b", b"imported").unwrap();
    first.owner.rebuild(Resize { shards: Some(3), records: None }, Some(import)).unwrap();
    assert!(first.owner.check(&unwatched).unwrap().damage.is_empty());
    first.backup(None).unwrap();

    let second = first.restored();
    let cluster = second.start(1).await;
    let reads = ["a", "b", "c"].map(|key| (key, Get));
    assert_eq!(run(cluster.gateway(), &reads).await, ["1", "imported", "3"]);
    let guest =
        second.gateway(cluster.config(), second.client(cluster.config(), "guest", "granted"), 0);
    assert_eq!(run(&guest, &reads[..2]).await, ["1", "(denied)"]);
    assert_eq!(run(site.start(1).await.gateway(), &reads).await, ["1", "2", "(done)"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_store_that_is_behind_a_gateway_or_the_last_backup_is_not_backed_up() {
    let site = Site::on_demand(100, 2);
    let cluster = site.start(1).await;
    let old = files_in(&site.store());
    for value in ["1", "2"] {
        run(cluster.gateway(), &[("key", set(value))]).await;
    }
    drop(cluster);
    assert!(site.backup(None).unwrap().pinned);
    site.restore(&old);
    assert_fails(site.backup(Some(1)), "rolled back or forked");
    assert_eq!(site.owner.check(&unwatched).unwrap().damage.len(), 2);

    let id = site.owner.config().unwrap().id();
    fs::remove_file(site.owner.home().file(id, "positions-admin")).unwrap();
    assert!(!site.owner.check(&unwatched).unwrap().pinned);
    assert_fails(site.backup(Some(1)), "lacks writes that backup 1 has");
    let restored = site.restored();
    assert_eq!(run(restored.start(1).await.gateway(), &[("key", Get)]).await, ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn work_that_is_interrupted_does_not_count_and_can_be_repeated() {
    let site = Site::on_demand(100, 3);
    run(site.start(1).await.gateway(), &each(50, set("kept"))).await;
    site.owner.rebuild(Resize::default(), None).unwrap();
    let stop_at = |last: Step| move |step, done, _| assert!((step, done) != (last, 2), "stopped");
    let is_stopped =
        |work: &dyn Fn()| std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).is_err();
    let (place, to) = (site.place("backups"), site.place("restored"));
    assert!(is_stopped(&|| drop(site.owner.backup(&place, None, &stop_at(Step::Copying)))));
    assert_fails(site.backups().find(None), "backup");
    let backup = site.backup(None).unwrap();
    assert_eq!((backup.id.record, 3 * backup.new_bytes), (1, backup.bytes));

    assert!(is_stopped(&|| drop(site.backups().restore(
        backup.id,
        &to,
        false,
        &stop_at(Step::Writing)
    ))));
    let opened = Owner::open(to.location.clone(), to.home.clone());
    assert!(matches!(opened, Err(crate::Error::Log(tacit_log::Error::Unfinished(_)))));
    let owner = site.backups().restore(backup.id, &to, true, &unwatched).unwrap();
    let cluster = Local::with_patience(&owner, 1, site.pace, PATIENCE_MS).await.unwrap();
    assert_eq!(run(cluster.gateway(), &each(50, Get)).await, ["kept"; 50]);
}
