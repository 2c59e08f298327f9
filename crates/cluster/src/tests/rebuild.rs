//! Import and reshard are all or nothing.

use tacit_batch::Table;
use tacit_log::PIECES;

use super::*;
use crate::Action::{Delete, Get};
use crate::layout::{ClusterLog, connect, shard_location};
use crate::shard::ShardWriter;
use crate::{Import, Resize};

fn import(keys: std::ops::Range<usize>, value: &str) -> Option<Import> {
    let mut import = Import::new(VALUE_SIZE);
    keys.for_each(|key| import.add(key.to_string().as_bytes(), value.as_bytes()).unwrap());
    Some(import)
}

async fn read(site: &Site, count: usize) -> Vec<String> {
    run(site.start(1).await.gateway(), &each(count, Get)).await
}

#[tokio::test(flavor = "multi_thread")]
async fn records_and_grants_outlive_imports_and_reshards() {
    let site = Site::on_demand(400, 2);
    let cluster = site.start(1).await;
    run(cluster.gateway(), &each(200, set("served"))).await;
    let grant = Action::Grant { client: b"guest", read: true, write: false };
    run(cluster.gateway(), &[("0", Delete), ("1", grant)]).await;
    drop(cluster);

    let (_, records) = site.owner.rebuild(Resize::default(), import(100..300, "imported")).unwrap();
    assert_eq!(records, 300);
    let expected = [&["(done)"][..], &["served"; 99], &["imported"; 200]].concat();
    for (shards, records) in [(5, 40_000), (1, 300), (3, 300)] {
        site.owner.rebuild(Resize { shards: Some(shards), records: Some(records) }, None).unwrap();
        let cluster = site.start(1).await;
        let config = cluster.config();
        assert_eq!(config.shards.len(), shards);
        assert_eq!(run(cluster.gateway(), &each(300, Get)).await, expected);
        let guest = site.gateway(config, site.client(config, "guest", "granted"), 0);
        assert_eq!(run(&guest, &[("1", Get), ("2", Get)]).await, ["served", "(denied)"]);
    }
    let bytes: usize = files_in(&site.store()).values().map(Vec::len).sum();
    assert!(bytes < 40_000 * 64 / 2, "the large generation is still among {bytes} bytes");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuild_that_does_not_fit_changes_nothing() {
    let site = Site::on_demand(100, 2);
    site.owner.rebuild(Resize::default(), import(0..80, "first")).unwrap();
    let too_many = site.owner.rebuild(Resize::default(), import(50..101, "second"));
    assert_fails(too_many, "would hold 101 records, and has room for 100");
    let too_small = site.owner.rebuild(Resize { records: Some(79), shards: Some(3) }, None);
    assert_fails(too_small, "Give a larger --records");
    assert_eq!(read(&site, 81).await, [&["first"; 80][..], &["(done)"]].concat());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_cluster_that_is_filled_into_its_margin_can_be_copied() {
    let site = Site::on_demand(100, 2);
    run(site.start(1).await.gateway(), &each(120, set("served"))).await;
    assert_eq!(site.owner.rebuild(Resize::default(), None).unwrap().1, 120);
    assert_eq!(read(&site, 120).await, ["served"; 120]);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_interrupted_rebuild_keeps_the_records_until_the_next_one() {
    let site = Site::on_demand(100, 2);
    site.owner.rebuild(Resize::default(), import(0..80, "first")).unwrap();
    // It had closed the cluster, fenced an old shard, and written a new one.
    let old = site.owner.layout().unwrap();
    let store = connect(site.owner.location()).unwrap();
    let mut chain = ClusterLog::read(&*store, &site.owner.node_key()).unwrap().chain;
    let new = Layout::new(site.owner.close(&mut chain).unwrap(), old.settings).unwrap();
    ShardWriter::take_over(site.storage(old, 0)).unwrap();
    crate::layout::prepare(&shard_location(site.owner.location(), new.generation, 0)).unwrap();
    let unfinished = site.storage(new, 0);
    unfinished.create(Some(Table::empty(new.shape(), 0))).unwrap();
    assert!(!unfinished.store.list(PIECES).unwrap().is_empty());

    assert_fails(site.try_start(1).await, "import or a reshard is under way");
    site.owner.rebuild(Resize::default(), None).unwrap();
    assert_eq!(read(&site, 80).await, ["first"; 80]);
    assert!(unfinished.store.list(PIECES).unwrap().is_empty());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_rebuild_does_not_hide_a_rollback() {
    let site = Site::on_demand(100, 2);
    let cluster = site.start(1).await;
    let old = files_in(&site.store());
    run(cluster.gateway(), &[("key", set("acknowledged"))]).await;
    drop(cluster);
    site.restore(&old);
    assert_fails(site.owner.rebuild(Resize::default(), None), "rolled back or forked");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_elsewhere_notices_a_rebuild_from_shards_that_were_rolled_back() {
    for is_rolled_back in [false, true] {
        let mut site = Site::on_demand(100, 3);
        let elsewhere = |site: &Site, cluster: &Local| {
            let (config, home) = (cluster.config(), Home::at(site.folder.path().join("elsewhere")));
            Gateway::start(
                config.clone(),
                site.client(config, "app", "admin"),
                home,
                None,
                site.pace,
            )
            .unwrap()
        };
        let cluster = site.start(1).await;
        let mut files = files_in(&site.store());
        run(&elsewhere(&site, &cluster), &[("key", set("acknowledged"))]).await;
        drop(cluster);
        // Only the last shard goes back, and later generations have no shard with its number.
        let is_lost =
            |path: &PathBuf| is_rolled_back && path.starts_with(site.store().join("shards/1-2"));
        files.retain(|path, _| is_lost(path));
        files.extend(files_in(&site.store()).into_iter().filter(|(path, _)| !is_lost(path)));
        site.restore(&files);
        site.owner = Owner::open(site.owner.location().clone(), site.owner.home().clone()).unwrap();

        assert_fails(site.owner.rebuild(Resize::default(), import(0..101, "")), "larger --records");
        for shards in [2, 1] {
            site.owner.rebuild(Resize { shards: Some(shards), records: None }, None).unwrap();
        }
        let cluster = site.start(1).await;
        match is_rolled_back {
            true => {
                assert_fails(elsewhere(&site, &cluster).settled().await, "rolled back or forked")
            }
            false => assert_eq!(
                run(&elsewhere(&site, &cluster), &[("key", Get)]).await,
                ["acknowledged"]
            ),
        }
    }
}
