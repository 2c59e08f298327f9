//! What a gateway's callers are told.

use super::*;
use crate::Action::{Delete, Get};

#[tokio::test(flavor = "multi_thread")]
async fn calls_on_one_key_take_effect_in_order_and_outlive_a_restart() {
    let site = Site::new(100, 3);
    let cluster = site.start(1).await;
    let calls = [Get, set("1"), Get, Delete, Get, Delete, set(""), Get, set("2")];
    let told = run(cluster.gateway(), &calls.map(|action| ("key", action))).await;
    assert_eq!(told, ["(done)", "(done)", "1", "", "(done)", "(done)", "(done)", "", "(done)"]);
    drop(cluster);
    assert_eq!(run(site.start(1).await.gateway(), &[("key", Get)]).await, ["2"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn balancers_side_by_side_see_each_other_s_writes() {
    let site = Site::new(100, 2);
    let cluster = site.start(3).await;
    let config = cluster.config();
    let gateways = [0, 1, 2]
        .map(|at| site.gateway(config, site.client(config, &format!("app{at}"), "read,write"), at));
    for turn in 0..9 {
        let value = turn.to_string();
        run(&gateways[turn % 3], &[("key", set(&value))]).await;
        assert_eq!(run(&gateways[(turn + 1) % 3], &[("key", Get)]).await, [value]);
    }
    assert_eq!(gateways.map(|gateway| gateway.status()), [Ok(0), Ok(1), Ok(2)]);
}

#[tokio::test(flavor = "multi_thread")]
async fn input_past_a_limit_is_refused_whole() {
    let site = Site::new(100, 1);
    let cluster = site.start(1).await;
    let (gateway, key) = (cluster.gateway(), &b"key"[..]);
    let long = gateway.run([(key, set("fits")), (key, Action::Set(&[0; VALUE_SIZE + 1]))]);
    assert_fails(long.await, "longer than this cluster's limit of 32 bytes");
    let many = gateway.run(std::iter::repeat_n((key, set("fits")), gateway.most_calls() + 1));
    assert_fails(many.await, "more than the limit of 131072 calls");
    assert_eq!(run(gateway, &[("key", Get)]).await, ["(done)"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_cluster_refuses_the_latest_inserts_and_serves_the_rest() {
    let site = Site::new(50, 1);
    let cluster = site.start(1).await;
    let told = run(cluster.gateway(), &each(60, set("first"))).await;
    assert_eq!(told, [&["(done)"; 50][..], &["(full)"; 10]].concat());
    let told = run(cluster.gateway(), &[("0", set("second")), ("1", Delete), ("55", Get)]).await;
    assert_eq!(told, ["(done)", "", "(done)"]);
    let told = run(cluster.gateway(), &[("a", set("a")), ("b", set("b")), ("b", Get)]).await;
    assert_eq!(told, ["(done)", "(full)", "(done)"]);
    drop(cluster);
    let reads = ["0", "1", "49", "50", "a", "b"].map(|key| (key, Get));
    let told = run(site.start(1).await.gateway(), &reads).await;
    assert_eq!(told, ["second", "(done)", "first", "(done)", "a", "(done)"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_client_can_do_what_its_certificate_and_its_grants_allow() {
    let site = Site::new(100, 2);
    let cluster = site.start(1).await;
    let (config, admin) = (cluster.config(), cluster.gateway());
    let client = |name, rights| site.gateway(config, site.client(config, name, rights), 0);
    let grant = |read, write| Action::Grant { client: b"guest", read, write };
    run(admin, &[("a", set("1")), ("b", set("2")), ("c", set("3"))]).await;
    run(admin, &[("a", grant(true, false)), ("b", grant(false, true))]).await;

    let calls = [("a", Get), ("a", set("x")), ("a", Delete), ("c", grant(true, true))];
    let told = run(&client("reader", "read"), &calls).await;
    assert_eq!(told, ["1", "(denied)", "(denied)", "(denied)"]);
    let told = run(&client("writer", "write"), &[("c", set("4")), ("c", Get)]).await;
    assert_eq!(told, ["(done)", "(denied)"]);
    assert_eq!(run(&client("stranger", "granted"), &[("a", Get)]).await, ["(denied)"]);

    let guest = client("guest", "granted");
    let calls = [("a", Get), ("a", set("x")), ("b", set("5")), ("b", Get), ("c", Get), ("d", Get)];
    let told = run(&guest, &calls).await;
    assert_eq!(told, ["1", "(denied)", "(done)", "(denied)", "(denied)", "(denied)"]);
    run(admin, &[("a", grant(false, false))]).await;
    assert_eq!(run(&guest, &[("a", Get)]).await, ["(denied)"]);
    assert_eq!(run(admin, &[("a", Get), ("b", Get), ("c", Get)]).await, ["1", "5", "4"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_gateway_notices_a_rollback_and_a_fork() {
    let site = Site::on_demand(100, 2);
    let cluster = site.start(1).await;
    run(cluster.gateway(), &[("key", set("old"))]).await;
    let old = files_in(&site.store());
    run(cluster.gateway(), &[("key", set("new"))]).await;
    drop(cluster);
    let new = files_in(&site.store());

    // Each start adds a fence, so the log soon is longer than the one that was seen.
    site.restore(&old);
    for _ in 0..3 {
        assert_fails(site.try_start(1).await, "rolled back or forked");
    }
    site.restore(&new);
    assert_eq!(run(site.start(1).await.gateway(), &[("key", Get)]).await, ["new"]);
}
