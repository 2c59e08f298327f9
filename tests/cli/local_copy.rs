//! The local copy, in a real cache folder.

use tacit_harness::{Signal, eventually};

use super::*;

const KEYS: usize = 3000;

/// A machine whose store, behind the daemon that is returned too, has every bucket written.
fn with_distant_store() -> (Tacit, Process) {
    let tacit = machine();
    let (daemon, host) = (tacit.daemon(), tacit.folder().to_owned());
    let tacit = tacit.admitted_by(&host, daemon.port());
    let row = |number| format!("{{\"key\":\"key{number}\",\"value\":\"{number:0100}\"}}\n");
    let rows = file(&tacit, "rows.jsonl", (0..KEYS).map(row).collect::<String>());
    succeeds(tacit.command("init").args(["--capacity", "512KiB", "--block-size", "256"]));
    succeeds(tacit.command("import").arg(rows).env("TACIT_CACHE_SIZE", "0"));
    assert!(!tacit.folder().join("cache").exists());
    (tacit, daemon)
}

fn number(server: &Process, field: &str) -> u64 {
    Client::connect(server.port()).info().number(field)
}

fn wait_until_whole(server: &Process) {
    eventually("a whole copy", || (number(server, "tacit_copy_whole") == 1).then_some(()));
}

#[track_caller]
fn read_all(server: &Process) {
    let keys = (0..KEYS).map(|number| format!("key{number}"));
    let values: Vec<_> = (0..KEYS).map(|number| format!("{number:0100}")).collect();
    let command: Vec<_> = ["MGET".to_owned()].into_iter().chain(keys).collect();
    assert!(Client::connect(server.port()).call(&command) == Client::encode(&values));
}

fn in_folder(folder: &Path, part: &str) -> Vec<PathBuf> {
    files_in(folder).into_keys().filter(|path| path.parent().unwrap().ends_with(part)).collect()
}

#[test]
fn a_distant_store_gets_a_copy_that_hides_reads_and_may_be_deleted() {
    let (tacit, _daemon) = with_distant_store();
    let (mut server, cache) = (tacit.serve(&[]), tacit.folder().join("cache/tacit"));
    server.wait_for_line("the local copy is whole").unwrap();
    let (records, mut client) =
        (number(&server, "tacit_log_records"), Client::connect(server.port()));
    read_all(&server);
    let script = "return redis.call('GET', KEYS[1])";
    for command in [
        &["SCAN", "0"][..],
        &["DBSIZE"],
        &["WATCH", "key1"],
        &["MULTI"],
        &["GET", "none"],
        &["EXEC"],
        &["BEGIN"],
        &["EXISTS", "key1"],
        &["GET", "key1"],
        &["COMMIT"],
        &["EVAL_RO", script, "1", "key2"],
        &["HGETALL", "none"],
    ] {
        assert_ne!(client.call(command)[0], b'-', "{command:?}");
    }
    assert_eq!(number(&server, "tacit_log_records"), records);
    let info = json(&mut tacit.command("info")).1;
    assert_eq!(info["local_copy"]["bytes"], number(&server, "tacit_copy_bytes"));
    assert!(files_in(&cache).values().all(|bytes| !bytes.windows(6).any(|it| it == b"key299")));

    fs::remove_dir_all(&cache).unwrap();
    read_all(&server);
    set(&server, "after", "the deletion");
    eventually("a new copy", || cache.exists().then_some(()));
    wait_until_whole(&server);
    server.kill();

    for path in in_folder(&cache, "bucket").into_iter().chain(in_folder(&cache, "piece")) {
        let bytes: Vec<_> = fs::read(&path).unwrap().iter().map(|byte| !byte).collect();
        fs::write(path, bytes).unwrap();
    }
    let server = tacit.serve(&[]);
    read_all(&server);
    assert_eq!(Client::connect(server.port()).call(&["GET", "after"]), b"$12\r\nthe deletion\r\n");
}

#[test]
fn the_copy_puts_back_a_damaged_and_a_missing_bucket() {
    let (tacit, _daemon) = with_distant_store();
    let server = tacit.serve(&["--verify-every", "1s"]);
    wait_until_whole(&server);
    let buckets = in_folder(&tacit.folder().join("daemon"), "bucket");
    fs::remove_file(&buckets[0]).unwrap();
    let mut bytes = fs::read(&buckets[1]).unwrap();
    bytes[999] ^= 1;
    fs::write(&buckets[1], bytes).unwrap();
    eventually("two repairs", || (number(&server, "tacit_repaired_objects") == 2).then_some(()));
    server.stop();
    succeeds(&mut tacit.command("check"));
}

#[test]
fn a_folder_that_cannot_be_used_or_is_too_small_only_leaves_reads_to_the_store() {
    let (tacit, _daemon) = with_distant_store();
    let (blocked, small) = (file(&tacit, "not a folder", ""), tacit.folder().join("small"));
    for (folder, size, said) in [
        (&blocked, "1GiB", "there is no local copy for now"),
        (&small, "600KiB", "the local copy has room for"),
    ] {
        let mut server = tacit.serve(&["--cache", folder.to_str().unwrap(), "--cache-size", size]);
        server.wait_for_line(said).unwrap();
        let records = number(&server, "tacit_log_records");
        read_all(&server);
        assert!(number(&server, "tacit_log_records") > records);
        server.stop();
    }
    assert!((1..=600 << 10).contains(&files_in(small).values().map(Vec::len).sum::<usize>()));
}

#[test]
fn a_directory_gets_a_copy_only_if_asked_and_never_inside_it() {
    let tacit = with_elements();
    tacit.serve(&[]).stop();
    assert!(!tacit.folder().join("cache").exists());
    let inside = format!("--cache={}/cache", tacit.store());
    fails(serve(&tacit).args([&inside, "--cache-size=1GiB"]), "inside the store");
    wait_until_whole(&tacit.serve(&["--cache-size=1GiB"]));
}

#[test]
fn a_server_that_is_replaced_while_it_sleeps_gives_no_stale_value() {
    let tacit = with_store().with_variables([("TACIT_CACHE_SIZE", "1GiB")]);
    let mut old = tacit.serve(&[]);
    set(&old, "key", "old");
    wait_until_whole(&old);
    let mut client = Client::connect(old.port());
    assert_eq!(client.call(&["GET", "key"]), b"$3\r\nold\r\n");
    let other = tacit.on_another_machine();
    // Its last probe is as late as it can be: it stops once it has vouched for the log.
    let mut new = Process::spawn(serve(&other).args(["--take-over", "--cache-size=0"]));
    let answers = Path::new(tacit.store()).join("vouch");
    eventually("a vouch", || answers.read_dir().ok()?.next().map(drop));
    old.signal(Signal::STOP);
    let port = new.wait_for_line("Ready for Redis clients on 127.0.0.1:").unwrap();
    assert_eq!(Client::connect(port.parse().unwrap()).call(&["SET", "key", "new"]), b"+OK\r\n");
    client.try_send_raw(&Client::encode(&["GET", "key"])).ok();
    old.signal(Signal::CONT);
    assert!(client.read().map_or(true, |reply| reply.starts_with(b"-")));
}

#[test]
fn a_repair_takes_from_the_copy_what_the_store_has_lost() {
    let (tacit, _daemon) = with_distant_store();
    let server = tacit.serve(&[]);
    wait_until_whole(&server);
    server.stop();
    let (before, store) = (contents(&tacit), tacit.folder().join("daemon"));
    let mut objects =
        in_folder(&store, "bucket").into_iter().step_by(3).chain(in_folder(&store, "piece"));
    objects.try_for_each(fs::remove_file).unwrap();
    assert_has(&succeeds(&mut tacit.command("repair")).err, "The store can be served");
    assert!(contents(&tacit) == before);
}
