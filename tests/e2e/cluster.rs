//! A cluster of processes, on a directory and on S3.

use std::fs;

use tacit_harness::{Client, Cluster, Process, eventually, for_clients, redis_tool, run};

use crate::site::Site;

on_each_store!(
    a_new_shard_has_every_write_and_fences_the_old_one,
    a_reshard_stops_running_shards,
    a_running_cluster_is_backed_up_and_restored
);

fn retried(gateway: &Process, words: &[&str]) -> Vec<u8> {
    let call = || Some(Client::connect(gateway.port()).call(words));
    eventually("an answer", || call().filter(|reply| reply[0] != b'-'))
}

fn a_new_shard_has_every_write_and_fences_the_old_one(site: Site) {
    let mut cluster = Cluster::with_relays(&site.tacit, [1, 2], &["--records", "3000"]);
    let gateway = cluster.gateway(&[]);
    let keys: Vec<String> = (0..2000).map(|key| key.to_string()).collect();
    let write = |value: &'static str| {
        let pairs = keys.iter().flat_map(|key| [key.as_str(), value]);
        retried(&gateway, &["MSET"].into_iter().chain(pairs).collect::<Vec<_>>());
    };
    let read: Vec<&str> = ["MGET"].into_iter().chain(keys.iter().map(String::as_str)).collect();
    let all = |value: &str| format!("*2000\r\n{}", format!("$1\r\n{value}\r\n").repeat(2000));
    // These are enough for snapshots.
    ["1", "2", "3", "4", "5"].into_iter().for_each(write);
    for shard in &mut cluster.shards {
        shard.kill();
        shard.restart();
    }
    assert_eq!(retried(&gateway, &read), all("5").as_bytes());

    // The balancer still has its connection to the old one, and gives it the next batch.
    let mut old = cluster.shards[0].restart();
    write("6");
    assert_eq!(old.wait().code(), Some(6));
    assert!(old.log().contains("has taken this store over"), "{}", old.log());
    assert_eq!(retried(&gateway, &read), all("6").as_bytes());
}

fn a_reshard_stops_running_shards(site: Site) {
    let mut cluster = Cluster::with_relays(&site.tacit, [1, 2], &["--records", "100"]);
    // A burst's padding could reach the shards when only one of them is fenced.
    let gateway = cluster.gateway(&["--pace", "on-demand"]);
    retried(&gateway, &["SET", "key", "acknowledged"]);
    run(site.tacit.command("cluster reshard").args(["--records", "5000"]));
    let reply = Client::connect(gateway.port()).call(&["SET", "key", "too late"]);
    assert_eq!(reply[0], b'-');
    for shard in &mut cluster.shards {
        assert_eq!(shard.process.wait().code(), Some(6));
        shard.restart();
    }
    assert_eq!(retried(&gateway, &["GET", "key"]), b"$12\r\nacknowledged\r\n");
}

fn a_running_cluster_is_backed_up_and_restored(site: Site) {
    let gateway = site.tacit.dev(&["--create", "--records", "3000"]);
    let keys: Vec<String> = (0..2000).map(|key| key.to_string()).collect();
    // These are enough for snapshots.
    for value in ["1", "2", "3"] {
        let pairs = keys.iter().flat_map(|key| [key.as_str(), value]);
        retried(&gateway, &["MSET"].into_iter().chain(pairs).collect::<Vec<_>>());
    }
    let [backups, new] = ["backups", "new"].map(|name| format!("{}-{name}", site.tacit.store()));
    run(site.tacit.command("backup").arg(&backups));
    retried(&gateway, &["SET", "0", "after the backup"]);
    run(&mut site.tacit.command("check"));
    run(site.tacit.bare("check").arg(&backups));
    run(site.tacit.bare("restore").args([&backups, &new]));
    let restored = for_clients(site.tacit.bare("cluster dev").arg(&new));
    assert_eq!(retried(&restored, &["MGET", "0", "1999"]), b"*2\r\n$1\r\n3\r\n$1\r\n3\r\n");
}

#[test]
fn redis_s_own_tools_work_unchanged() {
    let site = Site::directory();
    let gateway = site.tacit.dev(&["--create"]);
    let load =
        ["-t", "set,get,mset", "-n", "20000", "-P", "64", "-r", "1000", "-d", "160", "--csv"];
    let printed = run(redis_tool("redis-benchmark", gateway.port()).args(load));
    assert_eq!(printed.lines().count(), 4, "{printed}");

    let commands = site.tacit.folder().join("commands");
    let set = |key: u32| Client::encode(&["SET", &format!("piped:{key}"), "value"]);
    fs::write(&commands, (0..5000).flat_map(set).collect::<Vec<u8>>()).expect("a file");
    let mut pipe = redis_tool("redis-cli", gateway.port());
    let printed = run(pipe.arg("--pipe").stdin(fs::File::open(commands).expect("the file")));
    assert!(printed.contains("errors: 0, replies: 5000"), "{printed}");
    let mut get = redis_tool("redis-cli", gateway.port());
    assert_eq!(run(get.args(["-3", "GET", "piped:4999"])), "value\n");
}
