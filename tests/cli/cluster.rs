//! `tacit cluster`, in one process and in many.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use tacit_harness::{Client, Cluster, Link, Process, Relay, Tacit, eventually};
use tokio::time::Instant;

use super::{
    assert_has, fails, fails_after_opening, file, files_in, machine, restore, sample, succeeds,
};

const SMALL: [&str; 2] = ["--records", "1000"];

/// The reply as text, with a space for each line end.
fn ask(client: &mut Client, words: &str) -> String {
    let reply = client.call(&words.split(' ').collect::<Vec<_>>());
    String::from_utf8(reply).unwrap().trim_end().replace("\r\n", " ")
}

pub fn once(gateway: &Process, words: &str) -> String {
    ask(&mut Client::connect(gateway.port()), words)
}

/// The first reply that is not an error.
pub fn retried(gateway: &Process, words: &str) -> String {
    eventually("an answer", || Some(once(gateway, words)).filter(|reply| !reply.starts_with('-')))
}

fn dev(tacit: &Tacit) -> Command {
    let mut dev = tacit.command("cluster dev");
    dev.args(["--listen", "127.0.0.1:0"]);
    dev
}

/// Changes the config in a cluster's folder.
pub fn edit(folder: &Path, from: &str, to: &str) {
    let path = folder.join("cluster.toml");
    let text = fs::read_to_string(&path).unwrap();
    assert_has(&text, from);
    fs::write(path, text.replace(from, to)).unwrap();
}

#[test]
fn dev_serves_the_six_commands_and_keeps_them_through_a_kill() {
    let tacit = machine();
    let mut gateway = tacit.dev(&["--create", "--records", "1000", "--balancers", "2"]);
    assert_has(&gateway.log(), "must be trusted");
    assert_has(&gateway.log(), "Pace: burst.");
    let client = &mut Client::connect(gateway.port());
    for (words, reply) in [
        ("GET a", "$-1"),
        ("SET a 1", "+OK"),
        ("MSET b 2 c 3 b 4", "+OK"),
        ("MGET a b x c", "*4 $1 1 $1 4 $-1 $1 3"),
        ("EXISTS a a x", ":2"),
        ("DEL c c x", ":1"),
        ("SET empty ", "+OK"),
        ("PING", "+PONG"),
    ] {
        assert_eq!(ask(client, words), reply, "{words}");
    }
    client.send_raw(b"SET p 1\r\nGET p\r\nDEL p\r\nGET p\r\n");
    let replies = [(); 4].map(|()| client.read().unwrap()).concat();
    assert_eq!(replies, b"+OK\r\n$1\r\n1\r\n:1\r\n$-1\r\n");

    gateway.kill();
    let gateway = tacit.dev(&[]);
    assert_eq!(once(&gateway, "MGET a b c empty"), "*4 $1 1 $1 4 $-1 $0");
    gateway.stop();
}

#[test]
fn a_gateway_says_what_it_refuses_and_why() {
    let tacit = machine();
    let gateway = tacit.dev(&["--create", "--records", "2", "--shards", "1", "--value-size", "4"]);
    let client = &mut Client::connect(gateway.port());
    let long_key = format!("GET {}", "k".repeat(100_000));
    for (words, cause) in [
        ("SET a 12345", "limit of 4 bytes"),
        ("MSET a 1 b 12345", "limit of 4 bytes"),
        (&long_key, "key is longer"),
        ("SET a 1 EX 5", "no options"),
        ("MSET a 1 b", "wrong number of arguments"),
        ("INCR a", "a cluster has no 'incr' command"),
        ("SCAN 0", "a cluster has no 'scan' command"),
        ("EVAL return 0", "a cluster has no 'eval' command"),
        ("GRANT a guest ALL", "READ, WRITE or READWRITE"),
    ] {
        let reply = ask(client, words);
        assert!(reply.starts_with("-ERR ") && reply.contains(cause), "{cause:?} is not in {reply}");
    }
    assert_eq!(ask(client, "EXISTS a b"), ":0");
    assert_has(&ask(client, "MSET a 1 b 2 c 3"), "-OOM the cluster is full");
    assert_eq!(ask(client, "EXISTS a b c"), ":0");
    assert_eq!(ask(client, "MSET a 7 b 8 a 9"), "+OK");
    assert_has(&ask(client, "MSET a 0 c 3"), "-OOM the cluster is full");
    assert_eq!(ask(client, "MGET a b c"), "*3 $1 9 $1 8 $-1");
    // A full cluster still overwrites, in the order of the pipeline.
    client.send_raw(b"GET a\r\nMSET a 1 b 2\r\nMSET b 5 c 6\r\nGET b\r\n");
    let replies = [(); 4].map(|()| client.read().unwrap()[..5].to_vec());
    assert_eq!(replies, [b"$1\r\n9", b"+OK\r\n", b"-OOM ", b"$1\r\n2"]);

    // A client that asked for a transaction must not get half of one.
    client.send_raw(b"MULTI\r\nSET a 9\r\nEXEC\r\n");
    assert!([(); 3].map(|()| client.read().unwrap()).iter().all(|reply| reply[0] == b'-'));
    assert_eq!(ask(client, "GET a"), "$1 1");
}

#[test]
fn a_cluster_and_a_store_are_never_taken_for_each_other() {
    let tacit = machine();
    assert_eq!(fails(&mut dev(&tacit), "--create"), 7);
    fails(dev(&tacit).args(["--create", "--shards", "257"]), "up to 256 shards");
    fails(dev(&tacit).args(["--create", "--shards", "256", "--records", "60000000000"]), "memory");
    let gateway = tacit.dev(&["--create", "--records", "100"]);
    fails(&mut tacit.command("cluster reshard"), "another");
    gateway.stop();
    fails(&mut super::serve(&tacit), "cluster");
    fails(&mut dev(&super::with_store()), "not a cluster's");
    fails(&mut dev(&machine().with_store(tacit.store())), "key");
}

#[test]
fn import_and_reshard_keep_every_record() {
    let tacit = machine();
    let import = |path| {
        let mut import = tacit.command("cluster import");
        import.arg(path);
        import
    };
    let args = ["--create", "--key-column", "symbol", "--records", "100"];
    assert_has(&succeeds(import(sample("elements.csv")).args(args)).err, "Imported 5 records.");
    let lines =
        format!("{{\"key\":\"a\",\"value\":\"1\"}}\n{{\"key\":\"b\",\"value\":\"{:200}\"}}", 0);
    fails(&mut import(file(&tacit, "long.jsonl", lines)), "line 2: the value has 200 bytes");
    succeeds(&mut import(file(
        &tacit,
        "more.jsonl",
        "\u{feff}{\"key\":\"c\",\"value\":\"3\"}\r\n",
    )));
    fails(tacit.command("cluster reshard").args(["--records", "5"]), "Give a larger --records");
    let printed = succeeds(tacit.command("cluster reshard").args(["--shards", "5"]));
    assert_has(&printed.err, "holds 6 records");

    let gateway = tacit.dev(&[]);
    assert_eq!(once(&gateway, "MGET a c"), "*2 $-1 $1 3");
    assert_has(&once(&gateway, "GET He"), "Helium");
}

#[test]
fn a_rollback_is_refused_until_the_positions_are_deleted() {
    let tacit = machine();
    // On demand, the store is still while it is copied.
    let gateway = tacit.dev(&["--create", "--records", "100", "--pace", "on-demand"]);
    assert_has(&gateway.log(), "can tell exactly how many keys are asked for");
    assert_eq!(once(&gateway, "SET key old"), "+OK");
    let (old, copy) = (files_in(tacit.store()), tacit.on_another_machine());
    assert_eq!(once(&gateway, "SET key new"), "+OK");
    assert!(!gateway.log().contains("cannot rule out"));
    gateway.stop();
    assert!(!succeeds(&mut tacit.command("check")).err.contains("cannot rule out"));
    restore(&tacit, &old);
    assert_has(&succeeds(&mut copy.command("check")).err, "cannot rule out a rollback");
    fails_after_opening(&mut dev(&tacit), 4, "rolled back or forked");

    fs::remove_file(super::trusted(&tacit, "positions-admin")).unwrap();
    let gateway = tacit.dev(&[]);
    assert_eq!(once(&gateway, "GET key"), "$3 old");
    assert_has(&gateway.log(), "cannot rule out a rollback");
}

#[test]
fn a_gateway_moves_on_when_its_balancer_dies_or_falls_silent() {
    let tacit = machine();
    let mut cluster = Cluster::with_relays(&tacit, [3, 2], &SMALL);
    edit(&cluster.dir(), "patience_ms = 3000", "patience_ms = 1000");
    // In a burst, the bundle that is lost might hold only padding.
    let gateway = cluster.gateway(&["--balancer", "0", "--pace", "on-demand"]);
    assert_eq!(retried(&gateway, "SET key 1"), "+OK");
    cluster.balancers[0].kill();
    assert_eq!(retried(&gateway, "GET key"), "$1 1");

    // The frame is not sent again, so nothing but the client's own retry can apply it.
    cluster.balancers[1].set(Link::Silent);
    let reply = once(&gateway, "SET key 2");
    assert!(reply.starts_with("-UNKNOWN") && reply.contains("balancer 1 failed"), "{reply}");
    assert_eq!(retried(&gateway, "GET key"), "$1 1");
    assert_eq!(Client::connect(gateway.port()).info().number("tacit_balancer"), 2);
}

#[test]
fn a_dead_shard_fails_every_key_until_another_takes_its_place() {
    let tacit = machine();
    let mut cluster = Cluster::with_relays(&tacit, [1, 2], &SMALL);
    assert_has(&cluster.shards[0].process.log(), "this shard's host must be trusted");
    let gateway = cluster.gateway(&[]);
    assert_has(&gateway.log(), "Pace: burst.");
    assert_eq!(retried(&gateway, "MSET a 1 b 2 c 3 d 4 e 5 f 6"), "+OK");
    cluster.shards[1].kill();
    assert_has(&once(&gateway, "GET a"), "shard 1 failed");
    let mut client = Client::connect(gateway.port());
    client.send_raw(b"GET a\r\nGET b\r\nGET c\r\nGET d\r\nGET e\r\nGET f\r\n");
    for _ in 0..6 {
        assert_has(&String::from_utf8(client.read().unwrap()).unwrap(), "shard 1 failed");
    }
    cluster.shards[1].restart();
    assert_eq!(retried(&gateway, "EXISTS a b c d e f"), ":6");
}

#[test]
fn a_write_is_answered_within_the_reply_limit_and_is_retryable_only_if_it_never_applies() {
    let tacit = machine();
    let cluster = Cluster::with_relays(&tacit, [1, 1], &SMALL);
    edit(&cluster.dir(), "patience_ms = 3000", "patience_ms = 60000");
    let gateway = cluster.gateway(&["--reply-limit", "1s"]);
    assert_has(&gateway.log(), "cannot rule out a rollback");
    assert_eq!(retried(&gateway, "MSET sent old waiting old"), "+OK");
    cluster.balancers[0].set(Link::Silent);
    let start = Instant::now();
    // The first may ride the bundle that is held up. No other bundle follows that one.
    let [first, second] = ["SET sent new", "SET waiting new"].map(|words| once(&gateway, words));
    assert!(start.elapsed() < Duration::from_secs(10), "{first}");
    assert!(first.starts_with("-UNKNOWN") || first.starts_with("-LOADING"), "{first}");
    assert!(second.starts_with("-LOADING") && second.contains("time-out"), "{second}");
    // A pipeline of many bundles fails once, and not once for each.
    let (mut client, start) = (Client::connect(gateway.port()), Instant::now());
    client.send_raw(&b"SET waiting new\r\n".repeat(900));
    (0..900).for_each(|_| assert!(client.read().unwrap().starts_with(b"-LOADING")));
    assert!(start.elapsed() < Duration::from_secs(10));
    cluster.balancers[0].set(Link::Up);
    assert_eq!(retried(&gateway, "GET waiting"), "$3 old");
    assert!(first.starts_with("-UNKNOWN") || once(&gateway, "GET sent") == "$3 old");
}

#[test]
fn while_a_burst_widens_a_long_pipeline_gets_replies_and_a_wide_write_can_be_retried() {
    let tacit = machine();
    let cluster = Cluster::direct(&tacit, [1, 1], &SMALL);
    // With this delay, the 32 epochs before a bundle of 300 would take longer than the limit.
    let slow = Relay::delaying(cluster.balancers[0].process.port(), Duration::from_millis(50));
    let address = |port| format!("\"127.0.0.1:{port}\"");
    edit(&cluster.dir(), &address(cluster.balancers[0].process.port()), &address(slow.port()));
    let gateway = cluster.gateway(&["--reply-limit", "1500ms"]);
    let mut client = Client::connect(gateway.port());
    let sets = (0..300).flat_map(|key| Client::encode(&["SET", &key.to_string(), "value"]));
    client.send_raw(&sets.collect::<Vec<_>>());
    (0..300).for_each(|_| assert_eq!(client.read().unwrap(), b"+OK\r\n"));

    let idle = cluster.gateway(&["--reply-limit", "1500ms"]);
    let wide = (0..300).fold("MSET".to_owned(), |words, key| format!("{words} {key} new"));
    assert_has(&once(&idle, &wide), "-LOADING");
    assert_eq!(once(&gateway, "GET 0"), "$5 value");
    assert_eq!(retried(&idle, &wide), "+OK");
}

#[test]
fn a_client_s_certificate_sets_its_rights_until_it_is_banned() {
    let tacit = machine();
    let mut cluster = Cluster::with_relays(&tacit, [1, 1], &SMALL);
    succeeds(cluster.as_owner("cluster client").args(["guest", "--rights", "granted"]));
    fails(cluster.as_owner("cluster client").args(["guest", "--rights", "admin"]), "exists");
    fails(cluster.as_owner("cluster client").args(["../x", "--rights", "read"]), "a client's name");
    let (admin, guest) = (cluster.gateway(&[]), cluster.gateway(&["--client", "guest"]));
    assert_eq!(retried(&admin, "SET chart 1"), "+OK");
    assert_has(&once(&guest, "GET chart"), "-NOPERM");
    assert_eq!(once(&admin, "GRANT chart guest read"), "+OK");
    assert_eq!(once(&guest, "GET chart"), "$1 1");
    assert_has(&once(&guest, "DEL chart"), "-NOPERM");
    assert_has(&once(&guest, "GRANT chart guest readwrite"), "-NOPERM");
    assert_eq!(once(&admin, "SET notes old"), "+OK");
    assert_eq!(once(&admin, "GRANT notes guest readwrite"), "+OK");
    for words in ["MSET notes new chart 2", "MSET chart 2 notes new", "DEL notes chart"] {
        assert_has(&once(&guest, words), "-NOPERM");
        assert_eq!(once(&admin, "MGET notes chart"), "*2 $3 old $1 1", "{words}");
    }
    assert_eq!(once(&admin, "REVOKE chart guest"), "+OK");
    assert_has(&once(&guest, "GET chart"), "-NOPERM");

    edit(&cluster.dir(), "banned = []", "banned = [\"guest\"]");
    cluster.balancers[0].restart().kill();
    eventually("a ban", || once(&guest, "GET chart").contains("guest is banned").then_some(()));
}

#[test]
fn a_wrong_file_in_the_folder_is_named() {
    let (tacit, other) = (machine(), machine());
    let (cluster, foreign) =
        (Cluster::direct(&tacit, [1, 2], &SMALL), Cluster::direct(&other, [1, 1], &SMALL));
    let gateway = || {
        let mut gateway = cluster.with_dir("cluster gateway");
        gateway.args(["--listen", "127.0.0.1:0"]);
        gateway
    };
    let shard = |index: &str, cause: &str| {
        let args = ["--index", index, "--listen", "127.0.0.1:0"];
        fails_after_opening(cluster.with_dir("cluster shard").args(args), 1, cause);
    };
    let replace = |from: &Cluster<'_>, source: &str, target: &str| {
        fs::copy(from.dir().join(source), cluster.dir().join(target)).unwrap();
    };
    shard("2", "there is no shard 2");
    replace(&cluster, "shards/0.pem", "shards/1.pem");
    shard("1", "this is the certificate of \"shard-0\"");
    replace(&foreign, "shards/key", "shards/key");
    shard("0", "this is not the cluster's key");
    replace(&foreign, "clients/admin.pem", "clients/admin.pem");
    fails(&mut gateway(), "from another authority");
    edit(&cluster.dir(), "patience_ms", "patients_ms");
    fails(&mut gateway(), "unknown field `patients_ms`");
}

#[test]
fn init_follows_a_store_that_has_moved() {
    let tacit = machine();
    let (dir, moved) = (tacit.folder().join("cluster"), tacit.folder().join("moved"));
    succeeds(tacit.command("cluster init").args(SMALL).args(["--trust-hosts", "--dir"]).arg(&dir));
    fs::rename(tacit.store(), &moved).unwrap();
    succeeds(tacit.bare("cluster init").arg(&moved).arg("--dir").arg(&dir));
    assert_has(&fs::read_to_string(dir.join("cluster.toml")).unwrap(), "/moved\"");
}

#[test]
fn with_attestation_no_secret_of_a_node_is_written_down() {
    let tacit = machine();
    let dir = tacit.folder().join("cluster");
    let init = |measurement: &str| {
        let mut init = tacit.command("cluster init");
        init.args(SMALL).args(["--measurement", measurement, "--dir"]).arg(&dir);
        init
    };
    fails(&mut init("abcd"), "measurement");
    succeeds(&mut init(&"ab".repeat(48)));
    let written: Vec<_> = files_in(&dir).into_keys().collect();
    assert_eq!(written, [dir.join("clients/admin.pem"), dir.join("cluster.toml")]);
    let other = tacit.folder().join("other");
    for dir in [&other, &dir] {
        let mut init = tacit.command("cluster init");
        fails_after_opening(init.args(["--trust-hosts", "--dir"]).arg(dir), 1, "nodes attest");
    }
    assert!(!other.exists() && !dir.join("shards").exists());
}

#[test]
fn hosts_are_trusted_only_on_request() {
    let tacit = machine();
    let dir = tacit.folder().join("cluster");
    let init = || {
        let mut init = tacit.command("cluster init");
        init.args(SMALL).arg("--dir").arg(&dir);
        init
    };
    assert_eq!(fails(&mut init(), "--trust-hosts"), 2);
    assert!(!dir.exists() && !Path::new(tacit.store()).exists());
    // Nor does a cluster that `dev` made hand its key out unasked.
    tacit.dev(&["--create", "--records", "1000"]).stop();
    fails_after_opening(&mut init(), 2, "--trust-hosts");
    assert!(!dir.exists());
    succeeds(init().arg("--trust-hosts"));
    succeeds(init().args(["--balancers", "2"]));
    assert!(dir.join("balancers/1.pem").exists());
}

#[test]
fn init_keeps_the_firmware_minimums_of_this_release_and_the_last() {
    let tacit = machine();
    let (dir, measurement) = (tacit.folder().join("cluster"), "ab".repeat(48));
    let init = |flags: &[&str]| {
        let mut init = tacit.command("cluster init");
        succeeds(
            init.args(SMALL)
                .args(["--measurement", &measurement])
                .args(flags)
                .arg("--dir")
                .arg(&dir),
        );
        fs::read_to_string(dir.join("cluster.toml")).unwrap()
    };
    let first = init(&[]);
    assert_has(&first, "allow_milan = false\n");
    let common =
        "[attestation.min_tcb]\nfmc = 0\nbootloader = 0\ntee = 0\nsnp = 9\nmicrocode = 0\n";
    let own = "[attestation.products.genoa-x]\nmicrocode = 90\n";
    let edited = first.replace("allow_milan = false\n", "") + common + own;
    fs::write(dir.join("cluster.toml"), edited).unwrap();
    let second = init(&["--allow-milan"]);
    [common, own, "allow_milan = true"].into_iter().for_each(|part| assert_has(&second, part));
}

#[test]
fn the_planner_names_a_cluster_or_says_why_there_is_none() {
    let tacit = machine();
    let plan = |args: &str| {
        let mut plan = tacit.bare("plan cluster");
        plan.args(args.split(' '));
        plan
    };
    let printed = succeeds(&mut plan("--records 1000 --load 10 --latency 60s"));
    assert!(printed.out.starts_with("Balancers     1\nShards        1,"), "{}", printed.out);
    fails(&mut plan("--records 1000000000 --load 10 --max-nodes 3"), "3 machines");
}
