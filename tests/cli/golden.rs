//! The stores in `tests/golden`, which every later build must open whole. Never make them again.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use tacit_db::{Db, Home, Location, Passphrase, Vault};
use tacit_files::{FileSystem, Kind, ROOT, Volume};
use tacit_harness::{Client, Cluster, Process, Tacit, for_clients, fuzz};

use super::cluster::{edit, once, retried};
use super::{assert_has, contents, files_in, machine, set, succeeds, with_store};

pub fn golden(name: &str) -> PathBuf {
    // Version 2 has only what version 1 could not hold.
    let later = ["paced", "features", "repaired", "cluster-backup", "cluster-restored"];
    let version = if later.contains(&name) { "v2" } else { "v1" };
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(version).join(name)
}

fn expected(name: &str) -> String {
    fs::read_to_string(golden(name)).unwrap()
}

/// A machine with a copy of one store and its trusted folder.
pub fn copy_of(name: &str) -> Tacit {
    let tacit = machine();
    for (part, place) in [("store", Path::new(tacit.store())), ("home", tacit.home())] {
        let from = golden(name).join(part);
        if from.exists() {
            copy(&from, place);
        }
    }
    tacit
}

fn copy(from: &Path, to: &Path) {
    for (path, bytes) in files_in(from) {
        let path = to.join(path.strip_prefix(from).unwrap());
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}

fn open(tacit: &Tacit) -> Db {
    let ask = Arc::new(|_| Passphrase::new(&expected("files/passphrase")).map(Some));
    let home = Home::at(tacit.home()).with_passphrases(ask);
    let vault = Vault::new(Location::Directory(tacit.store().into()), home).unwrap();
    assert_eq!(vault.snapshot().unwrap().check(&|_, _, _| {}), Ok(Vec::new()));
    vault.open().unwrap()
}

fn sum(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines
}

#[track_caller]
fn assert_has_the_records(tacit: &Tacit) {
    succeeds(&mut tacit.command("check"));
    let exported = succeeds(&mut tacit.command("export")).out;
    assert_eq!(sorted(&exported), sorted(&expected("records.jsonl")));
}

#[test]
fn records_open_whole_and_stay_so_through_new_accesses() {
    let tacit = copy_of("records");
    assert_has_the_records(&tacit);
    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    // These read the old buckets by their secret order, and then rewrite every one.
    for number in (1..=40).cycle().take(1000) {
        let reply = client.call(&["GET", &format!("tiny:{number}")]);
        assert_eq!(reply, format!("$1\r\n{}\r\n", number % 10).as_bytes());
    }
    set(&server, "last", "newer");
    server.stop();
    let buckets = |store: &Path| files_in(store.join("bucket")).into_values();
    let old: Vec<_> = buckets(&golden("records/store")).collect();
    assert!(buckets(tacit.store().as_ref()).all(|bucket| !old.contains(&bucket)));
    let exported = succeeds(&mut tacit.command("export")).out;
    let records = expected("records.jsonl").replace("only in the log", "newer");
    assert_eq!(sorted(&exported), sorted(&records));
}

#[test]
fn a_store_with_a_pace_opens_whole_and_runs_at_it() {
    let tacit = copy_of("paced");
    succeeds(&mut tacit.command("check"));
    assert_eq!(contents(&tacit), [("chart:17".into(), "no known allergies".into())].into());
    let pace = "`stepped --rate 200 --read-batches 2 --write-batch-size 1 --window 1m`";
    assert_has(&tacit.serve(&[]).log(), &format!("The store remembers its pace, {pace}"));
}

#[test]
fn streams_databases_functions_and_long_members_open_whole() {
    let tacit = copy_of("features");
    succeeds(&mut tacit.command("check"));
    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    let mut reply = |words: &[&str]| String::from_utf8(client.call(words)).unwrap();
    let numbers =
        |last, joint| (1..=last).map(|it: u32| it.to_string()).collect::<Vec<_>>().join(joint);
    assert_has(&reply(&["XRANGE", "events", "1-1", "1-1"]), "first");
    assert_has(&reply(&["XPENDING", "events", "workers", "-", "+", "9"]), "1-1\r\n$3\r\none");
    let unread = reply(&["XREADGROUP", "GROUP", "workers", "two", "STREAMS", "events", ">"]);
    assert!(unread.contains(&numbers(200, ",")) && !unread.contains("first"));
    assert_has(&reply(&["SMEMBERS", "long"]), &numbers(2000, "-"));
    assert_eq!(reply(&["FCALL", "answer", "0"]), ":42\r\n");
    for (database, keys) in [("0", ":2\r\n"), ("4", ":0\r\n"), ("3", ":1\r\n")] {
        reply(&["SELECT", database]);
        assert_eq!(reply(&["DBSIZE"]), keys);
    }
    assert_has(&reply(&["GET", "other"]), "in database 3");
}

#[test]
fn a_repaired_store_keeps_its_values_and_the_marks_of_the_lost() {
    let tacit = copy_of("repaired");
    succeeds(&mut tacit.command("check"));
    let losses = fs::read(golden("repaired").join("losses.json")).unwrap();
    let losses: serde_json::Value = serde_json::from_slice(&losses).unwrap();
    let lost = losses["keys"].as_array().unwrap();
    assert!((1..40).contains(&lost.len()));
    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    for key in (1..=40).map(|number: u32| number.to_string()) {
        let reply = String::from_utf8(client.call(&["GET", &key])).unwrap();
        match lost.iter().any(|it| it["key"] == *key) {
            true => assert_has(&reply, "-ERR the value was lost"),
            false => assert_eq!(reply, format!("$90\r\n{key:0>90}\r\n")),
        }
    }
}

#[tokio::test]
async fn snapshots_open_whole() {
    let tacit = copy_of("features");
    let fs = FileSystem::open(open(&tacit), 0, 0).await.unwrap();
    let read = async |path: &str| {
        let mut ino = ROOT;
        for name in path.split('/') {
            ino = fs.look_up(ino, name.as_bytes()).await.ok()?.ino;
        }
        String::from_utf8(fs.read(ino, 0, 100).await.unwrap()).ok()
    };
    for (folder, changed, deleted) in [
        (".snapshots/earlier/", "first\n", Some("only\n")),
        (".snapshots/later/", "second\n", None),
        ("", "third\n", None),
    ] {
        for (name, text) in
            [("changed", Some(changed)), ("deleted", deleted), ("kept", Some("same\n"))]
        {
            assert_eq!(read(&format!("{folder}{name}")).await.as_deref(), text, "{folder}{name}");
        }
    }
}

/// The last release refuses version 2 with its status 8, wherever its reading starts.
#[test]
fn what_can_hold_a_pace_is_written_in_version_2_and_all_else_in_version_1() {
    let versions = |folder: &Path| -> BTreeSet<(char, u8)> {
        let objects = files_in(folder).into_iter().filter_map(|(path, bytes)| {
            let frame = if path.parent().unwrap().ends_with("log") { 16 } else { 0 };
            let prefix = bytes.get(frame..)?.strip_prefix(b"TCT")?;
            Some((prefix[0].into(), prefix[1]))
        });
        objects.collect()
    };
    let tacit = copy_of("records");
    let (old, backups) = (versions(tacit.store().as_ref()), tacit.folder().join("backups"));
    tacit.serve(&["--pace", "fixed"]).stop();
    succeeds(tacit.command("backup").arg(&backups));
    let new = versions(tacit.store().as_ref());
    assert_eq!(&new - &old, [('F', 2), ('R', 2)].into());
    assert_eq!(&versions(&backups) - &new, [('K', 1), ('M', 2)].into());
    assert_eq!(versions(with_store().store().as_ref()), [('H', 2)].into());
}

#[test]
fn a_trace_of_version_1_passes_the_audit() {
    let findings = succeeds(machine().bare("audit").arg(golden("trace"))).out;
    assert_has(&findings, "pass  Shape:");
}

#[test]
fn a_backup_is_restored_with_its_recovery_key_alone() {
    let backup = copy_of("backup");
    let key = fs::File::open(golden("backup/recovery-key")).unwrap();
    succeeds(backup.command("key recover").stdin(key));
    let (place, new) = (backup.store().to_owned(), backup.folder().join("restored"));
    let tacit = backup.with_store(new.display().to_string());
    succeeds(tacit.bare("restore").arg(place).arg(new));
    assert_has_the_records(&tacit);
}

#[test]
fn a_store_in_mid_rotation_opens_whole_and_ends_it_with_the_key_that_was_printed() {
    let tacit = copy_of("rotating");
    let generations = || -> BTreeSet<u8> {
        let buckets = files_in(Path::new(tacit.store()).join("bucket"));
        buckets.into_values().map(|bucket| bucket[6]).collect()
    };
    assert_eq!(generations(), [0, 1].into());
    assert_has_the_records(&tacit);
    assert_eq!(succeeds(&mut tacit.command("key rotate")).out, expected("rotating/recovery-key"));
    assert_eq!(generations(), [1].into());
    assert_has_the_records(&tacit);
}

#[test]
fn a_daemon_serves_its_store_to_the_client_that_it_admitted() {
    let tacit = copy_of("daemon");
    copy(&golden("daemon/folder"), &tacit.folder().join("daemon"));
    let daemon = tacit.daemon();
    let (access, port) = (tacit.home().join("access"), daemon.port());
    fs::create_dir(&access).unwrap();
    fs::copy(golden("daemon/access.pem"), access.join(format!("127.0.0.1-{port}.pem"))).unwrap();
    assert_has_the_records(&tacit.with_store(format!("tacit://127.0.0.1:{port}/vault")));
}

#[tokio::test]
async fn files_open_whole() {
    let tacit = copy_of("files");
    let fs = FileSystem::open(open(&tacit), 0, 0).await.unwrap();
    let (mut folders, mut lines) = (vec![(".".to_owned(), ROOT)], String::new());
    while let Some((path, folder)) = folders.pop() {
        for listed in fs.list(folder, None).await.unwrap() {
            let entry = fs.look_up(folder, &listed.name).await.unwrap();
            let (ino, inode) = (entry.ino, entry.inode);
            let path = format!("{path}/{}", str::from_utf8(&listed.name).unwrap());
            let mut bytes = Vec::new();
            match inode.kind() {
                Kind::Directory => folders.push((path.clone(), ino)),
                _ => bytes = fs.read(ino, 0, 1 << 20).await.unwrap(),
            }
            let mut attributes = String::new();
            for name in fs.xattrs(ino).await.unwrap() {
                let value = fs.xattr(ino, &name).await.unwrap();
                attributes += &format!("{}={}", name.escape_ascii(), value.escape_ascii());
            }
            let time = std::time::SystemTime::from(inode.modified);
            let time = time.duration_since(std::time::UNIX_EPOCH).unwrap();
            let (seconds, nanoseconds, sum) = (time.as_secs(), time.subsec_nanos(), sum(&bytes));
            let tacit_files::Inode { mode, uid, gid, links, .. } = inode;
            lines += &format!(
                "{path} {mode:x} {uid}:{gid} {links} {seconds}.{nanoseconds:09} {sum} [{attributes}]\n"
            );
        }
    }
    assert_eq!(sorted(&lines), sorted(&expected("files.txt")));
}

#[tokio::test]
async fn a_volume_opens_whole() {
    let tacit = copy_of("volume");
    let volume = Volume::open(open(&tacit), None).await.unwrap();
    let bytes = volume.read(0, volume.size() as usize).await.unwrap();
    assert_eq!(sum(&bytes), expected("volume.txt").trim());
}

#[test]
fn a_restored_store_opens_whole() {
    assert_has_the_records(&copy_of("restored"));
}

#[test]
fn a_cluster_opens_whole_with_its_grant() {
    let tacit = copy_of("cluster");
    assert_has_the_clusters_records(&tacit.dev(&[]));
    let cluster = Cluster::direct(&tacit, [1, 2], &[]);
    succeeds(cluster.as_owner("cluster client").args(["guest", "--rights", "granted"]));
    let guest = cluster.gateway(&["--client", "guest"]);
    assert_eq!(retried(&guest, "GET key:3"), "$7 value 3");
    assert!(once(&guest, "GET key:4").starts_with("-NOPERM"));
}

#[test]
fn a_clusters_backup_restores_and_a_restored_cluster_opens() {
    assert_has_the_clusters_records(&copy_of("cluster-restored").dev(&[]));
    let tacit = copy_of("cluster-backup");
    let (paper, new) = (golden("cluster-backup").join("recovery-key"), tacit.folder().join("new"));
    succeeds(tacit.command("key recover").arg("--from").arg(paper));
    succeeds(tacit.command("restore").arg(&new));
    assert_has_the_clusters_records(&tacit.with_store(new.to_str().unwrap()).dev(&[]));
}

#[test]
fn a_clusters_nodes_run_from_their_folder() {
    let tacit = copy_of("cluster");
    let folder = tacit.folder().join("nodes");
    copy(&golden("cluster-folder"), &folder);
    let replace = |from: &str, to: &str| edit(&folder, &format!("{from:?}"), &format!("{to:?}"));
    let start = |subcommand: &str| {
        let mut node = tacit.bare(subcommand);
        node.arg("--dir").arg(&folder);
        node
    };
    replace("STORE", tacit.store());
    let _nodes = [("shard", 0, 7200), ("shard", 1, 7201), ("balancer", 0, 7100)].map(
        |(role, index, port)| {
            let ready = format!("Ready as {role} {index} on 127.0.0.1:");
            let mut node = start(&format!("cluster {role} --index {index} --listen 127.0.0.1:0"));
            let node = Process::announcing(&mut node, &ready);
            replace(&format!("127.0.0.1:{port}"), &format!("127.0.0.1:{}", node.port()));
            node
        },
    );
    let gateway = for_clients(&mut start("cluster gateway"));
    retried(&gateway, "GET key:1");
    assert_has_the_clusters_records(&gateway);
}

pub fn assert_has_the_clusters_records(gateway: &Process) {
    let mut client = Client::connect(gateway.port());
    for (key, value) in expected("cluster.txt").lines().filter_map(|line| line.split_once(' ')) {
        let reply = String::from_utf8(client.call(&["GET", key])).unwrap();
        assert_eq!(reply.lines().nth(1).unwrap_or("(nil)"), value, "{key}");
    }
}

#[test]
fn a_fuzzed_file_of_a_store_or_its_home_gives_the_same_result_or_an_error() {
    for (name, command) in [("records", "export"), ("cluster", "cluster reshard")] {
        let run = |tacit: &Tacit| tacit.command(command).output().unwrap();
        let (clean, root) = (succeeds(&mut copy_of(name).command(command)).out, golden(name));
        let mut kinds = BTreeSet::new();
        // One of each folder stands for the other buckets.
        let mut is_new = |path: &Path| {
            path.file_name().unwrap().len() < 32 || kinds.insert(path.parent().unwrap().to_owned())
        };
        for (path, bytes) in files_in(&root).into_iter().filter(|(path, _)| is_new(path)) {
            let path = path.strip_prefix(&root).unwrap().to_str().unwrap();
            fuzz(&[bytes], 4, |bytes| {
                let tacit = copy_of(name);
                fs::write(
                    tacit.folder().join(path.replacen(
                        "store/",
                        "vault/",
                        usize::from(path.starts_with("store/")),
                    )),
                    bytes,
                )
                .unwrap();
                let output = run(&tacit);
                let log = String::from_utf8_lossy(&output.stderr);
                let is_refused = output.status.code().is_some_and(|code| (1..=8).contains(&code));
                assert!(
                    is_refused || output.status.success() && output.stdout == clean.as_bytes(),
                    "{path}: {log}"
                );
                assert!(!log.contains("panicked"), "{path}: {log}");
                if name == "cluster" && output.status.success() {
                    assert_has_the_clusters_records(&tacit.dev(&[]));
                }
            });
        }
    }
}
