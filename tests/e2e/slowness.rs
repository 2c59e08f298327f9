//! A store that is slow, throttled or away makes work slower, and does not make it fail.

use std::time::Duration;

use tacit_harness::{Client, Process, Relay, run};

use crate::site::{SMALL, Site};

const OK: &[u8] = b"+OK\r\n";
/// With a copy, no range would be asked of the store.
const NO_COPY: &str = "--cache-size=0";

fn value(number: usize) -> String {
    format!("{number:0100}")
}

/// Sends SETs in one pipeline, and checks that each succeeds.
#[track_caller]
fn set_all(server: &Process, count: usize) {
    let mut client = Client::connect(server.port());
    let set = |number| Client::encode(&["SET", &format!("key:{number}"), &value(number)]);
    client.send_raw(&(0..count).flat_map(set).collect::<Vec<_>>());
    let replies = (0..count).map(|_| client.read().expect("a reply"));
    let failed: Vec<_> = replies.filter(|reply| reply != OK).collect();
    assert!(failed.is_empty(), "{} failed: {}", failed.len(), failed[0].escape_ascii());
}

#[track_caller]
fn get_all(server: &Process, count: usize) {
    let keys = (0..count).map(|number| format!("key:{number}"));
    let command: Vec<_> = ["MGET".to_owned()].into_iter().chain(keys).collect();
    let values: Vec<_> = (0..count).map(value).collect();
    let reply = Client::connect(server.port()).call(&command);
    assert!(reply == Client::encode(&values), "{}", reply[..reply.len().min(200)].escape_ascii());
}

/// Writes keys until every bucket has an object, since only then does each access read the store.
fn fill(site: &Site, keys: usize) {
    let mut server = site.tacit.serve(&["--reply-limit", "100s"]);
    let mut client = Client::connect(server.port());
    set_all(&server, keys);
    while client.info().number("tacit_unwritten_buckets") > 0 {
        set_all(&server, keys);
    }
    server.kill();
}

#[test]
fn an_mget_and_a_restart_get_through_a_store_that_throttles() {
    let (site, relay) = Site::minio_behind(Relay::http);
    run(site.tacit.command("init").args(["--capacity", "4MiB", "--block-size", "256"]));
    fill(&site, 500);
    relay.throttle(250);
    for _ in 0..2 {
        let mut server = site.tacit.serve(&[NO_COPY]);
        get_all(&server, 500);
        server.kill();
    }
    assert!(relay.troubled() > 0, "no request was throttled");
}

#[test]
fn the_cost_counts_each_request_that_the_store_served_and_none_that_it_throttled() {
    let (site, relay) = Site::minio_behind(Relay::http);
    run(site.tacit.command("init").args(SMALL));
    let before = relay.requests();
    relay.throttle(100);
    let server = site.tacit.serve(&["--reply-limit", "100s"]);
    while relay.troubled() == 0 {
        set_all(&server, 200);
    }
    relay.throttle(u64::MAX);
    server.stop();
    let served = relay.requests() - before - relay.troubled();
    let info = run(site.tacit.command("info").arg("--json"));
    let cost = &serde_json::from_str::<serde_json::Value>(&info).expect("JSON")["cost"];
    let count = |kind: &str| cost["providers"]["s3"][kind].as_u64().expect("a count");
    let counts = ["reads", "writes", "lists", "deletes"].map(count);
    // A few may be on their way as the server ends.
    assert!(counts.iter().sum::<u64>().abs_diff(served) <= 6, "{served} were served: {cost}");
    assert!(!counts.contains(&0) && count("bytes_read") > 0 && cost["currency"] == "USD");
    assert!(cost["monthly"]["total"].as_f64() > cost["so_far"]["total"].as_f64());
}

#[test]
fn no_command_fails_though_one_request_in_200_hangs() {
    let (site, relay) = Site::minio_behind(Relay::http);
    run(site.tacit.command("init").args(SMALL));
    fill(&site, 200);
    let trace = site.tacit.folder().join("trace").display().to_string();
    let mut server = site.tacit.serve(&["--trace", &trace, NO_COPY]);
    relay.hang(200, Duration::from_secs(5));
    let mut client = Client::connect(server.port());
    let mut count = 0;
    while relay.troubled() < 15 {
        count += 1;
        let reply = client.call(&["INCR", "count"]);
        assert!(reply == format!(":{count}\r\n").as_bytes(), "{}", reply.escape_ascii());
    }
    get_all(&server, 200);
    server.kill();
    site.audit_all_but_timing(&trace);
}

#[test]
fn slow_uplink_fails_none_of_20_000_pipelined_sets() {
    let (site, relay) = Site::minio_behind(Relay::to);
    run(&mut site.tacit.command("init"));
    relay.cap_uplink(2_000_000);
    let trace = site.tacit.folder().join("trace").display().to_string();
    let mut server = site.tacit.serve(&["--trace", &trace]);
    set_all(&server, 20_000);
    get_all(&server, 100);
    server.kill();
    site.audit_all_but_timing(&trace);
}

#[test]
fn slow_uplink_to_a_daemon_fails_no_set() {
    let (site, relay) = Site::daemon();
    run(&mut site.tacit.command("init"));
    relay.cap_uplink(2_000_000);
    let server = site.tacit.serve(&[]);
    set_all(&server, 6_000);
    get_all(&server, 100);
    assert!(Client::connect(server.port()).info().number("tacit_evictions") > 0);
}
