//! `backup`, `restore`, `rebuild`, `check` and `salvage`.

use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const ACCOUNTS: usize = 300;

fn accounts(tacit: &Tacit) -> Process {
    succeeds(tacit.command("init").args(["--capacity=256KiB", "--block-size=128"]));
    let server = tacit.serve(&[]);
    (0..ACCOUNTS).for_each(|account| set(&server, &format!("account:{account}"), "1000"));
    server
}

fn transfer(client: &mut Client, turn: usize) {
    let [from, to] = [turn * 7, turn * 13 + 1].map(|it| format!("account:{}", it % ACCOUNTS));
    let commands = [&["MULTI"][..], &["DECRBY", &from, "3"], &["INCRBY", &to, "3"], &["EXEC"]];
    client.send_raw(&commands.map(Client::encode).concat());
    assert!(commands.map(|_| client.read().unwrap())[3].starts_with(b"*2"));
}

#[test]
fn backups_during_transfers_restore_their_total_on_a_machine_with_only_the_recovery_key() {
    let tacit = machine();
    let (server, backups, is_done) =
        (accounts(&tacit), tacit.folder().join("backups"), AtomicBool::new(false));
    let mut numbers = Vec::new();
    std::thread::scope(|scope| {
        for first in [0, 1000, 2000] {
            let (mut client, is_done) = (Client::connect(server.port()), &is_done);
            scope.spawn(move || {
                (first..100_000)
                    .take_while(|_| !is_done.load(Ordering::Relaxed))
                    .for_each(|turn| transfer(&mut client, turn))
            });
        }
        for round in 0..3 {
            (0..300).for_each(|turn| transfer(&mut Client::connect(server.port()), round + turn));
            numbers.push(json(tacit.command("backup").arg(&backups)).1["backup"].to_string());
            succeeds(&mut tacit.command("check"));
        }
        is_done.store(true, Ordering::Relaxed);
    });
    let paper = succeeds(&mut tacit.command("key show")).out;

    let other = machine();
    let restore = |other: &Tacit| {
        let mut restore = other.bare("restore");
        restore.arg(&backups).arg(other.store());
        restore
    };
    assert_eq!(fails(&mut restore(&other), "tacit key recover"), 3);
    succeeds(
        other.bare("key recover").arg(&backups).arg("--from").arg(file(&other, "paper", paper)),
    );
    assert_eq!(json(other.bare("info").arg(&backups)).1["backups"].as_array().unwrap().len(), 3);
    succeeds(other.bare("check").arg(&backups));
    let mut seen = Vec::new();
    for number in numbers {
        let other = other
            .on_another_machine()
            .with_store(other.folder().join(&number).display().to_string());
        let restored = succeeds(restore(&other).args(["--backup", &number]));
        assert_has(&restored.err, "It has no passphrase");
        seen.push(contents(&other));
        let trace = other.folder().join("trace");
        let server = other.serve(&["--trace", trace.to_str().unwrap()]);
        (0..200).for_each(|turn| transfer(&mut Client::connect(server.port()), turn));
        server.stop();
        succeeds(other.bare("audit").arg(trace));
        let balances = contents(&other).into_values().map(|it| it.parse::<i64>().unwrap());
        assert_eq!(balances.sum::<i64>(), 1000 * ACCOUNTS as i64);
        fails_after_opening(&mut restore(&other), 1, "already a store");
    }
    assert!(seen[0] != seen[1] && seen[1] != seen[2]);
}

#[test]
fn places_that_cannot_take_a_backup_or_give_one_are_refused() {
    let (tacit, other) = (with_elements(), with_store());
    let (backups, new) = (tacit.folder().join("backups"), tacit.folder().join("new"));
    succeeds(tacit.command("backup").arg(&backups));
    fails(tacit.command("backup").arg(format!("{}/inside", tacit.store())), "overlaps");
    fails(tacit.command("backup").arg(other.store()), "already a store");
    fails(other.command("backup").arg(&backups), "backups of another store");
    fails(
        tacit.bare("serve").arg(&backups).args(["--create", "--listen=127.0.0.1:0"]),
        "never served",
    );
    fails(tacit.bare("init").arg(&backups), "holds backups");
    assert_eq!(fails(tacit.command("restore").arg(&new), "no complete backup"), 7);
    assert_eq!(
        fails(tacit.bare("restore").args([&backups, &new]).arg("--backup=0"), "number 0"),
        7
    );

    let (path, mut bytes) = files_in(backups.join("run")).pop_first().unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
    assert_eq!(fails(tacit.bare("restore").args([&backups, &new]), "fails authentication"), 4);
    assert_eq!(json(tacit.bare("check").arg(&backups)).0, 4);
    assert_eq!(fails(tacit.bare("info").arg(new), "no store"), 7);

    let header = Path::new(tacit.store()).join("store");
    let mut bytes = fs::read(&header).unwrap();
    bytes[4] = 3;
    fs::write(header, bytes).unwrap();
    assert_eq!(fails(serve(&tacit).arg("--create"), "needs a newer Tacit"), 8);
}

#[test]
fn a_rollback_is_accepted_only_by_a_rebuild_that_is_told_to() {
    let tacit = with_elements();
    let (expected, old, new) =
        (contents(&tacit), files_in(tacit.store()), tacit.folder().join("new"));
    let server = tacit.serve(&[]);
    set(&server, "later", "value");
    assert_eq!(fails(tacit.command("rebuild").arg(&new), "Stop it"), 6);
    server.stop();
    restore(&tacit, &old);
    assert_eq!(fails(tacit.command("rebuild").arg(&new), "--accept-rollback"), 4);
    assert_eq!(json(&mut tacit.command("check")).0, 4);
    succeeds(tacit.command("rebuild").arg(&new).args([
        "--accept-rollback",
        "--block-size=256",
        "--capacity=1MiB",
        "--new-key",
    ]));
    fails(&mut serve(&tacit), "rolled back");
    let old_key = succeeds(&mut tacit.command("key show")).out;
    let tacit = tacit.with_store(new.to_str().unwrap());
    assert_ne!(succeeds(&mut tacit.command("key show")).out, old_key);
    assert_eq!(contents(&tacit), expected);
    assert_eq!(json(&mut tacit.command("info")).1["geometry"]["block_size"], 256);
}

#[test]
fn check_names_a_destroyed_bucket_and_salvage_lists_the_keys_that_were_in_it() {
    let tacit = machine();
    let server = accounts(&tacit);
    (0..ACCOUNTS).for_each(|number| set(&server, &format!("line\n{number}"), &"x".repeat(100)));
    server.stop();
    tacit.serve(&[]).stop();
    let (before, new) = (contents(&tacit), tacit.folder().join("new"));
    assert_has(
        &succeeds(tacit.command("salvage").arg(tacit.folder().join("whole"))).err,
        "Nothing was lost",
    );
    // The leaf that was written last has the most blocks.
    let leaves = files_in(Path::new(tacit.store()).join("bucket")).into_keys();
    let leaves =
        leaves.filter(|path| path.file_name().unwrap().to_str().unwrap().find('-') < Some(8));
    let bucket = leaves.max_by_key(|path| fs::metadata(path).unwrap().modified().unwrap()).unwrap();
    fs::remove_file(&bucket).unwrap();

    let (status, checked) = json(&mut tacit.command("check"));
    assert_eq!(
        (status, &checked["damage"]),
        (
            4,
            &serde_json::json!([format!(
                "bucket/{} is missing",
                bucket.file_name().unwrap().display()
            )])
        )
    );
    let (status, salvaged) = json(tacit.command("salvage").arg(&new));
    let text = tacit.command("salvage").arg(tacit.folder().join("again")).output().unwrap().stdout;
    let (lost, mut expected) = (salvaged["keys"].as_array().unwrap(), before);
    assert!(
        status == 9 && lost.iter().all(|it| expected.remove(it["key"].as_str().unwrap()).is_some())
    );
    assert_eq!(String::from_utf8(text).unwrap().lines().count(), lost.len());
    let tacit = tacit.with_store(new.to_str().unwrap());
    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    for key in lost.iter().map(|it| it["key"].as_str().unwrap()) {
        assert!(client.call(&["GET", key]).starts_with(b"-ERR the value was lost"));
        assert_eq!(client.call(&["DEL", key]), b":1\r\n");
    }
    assert_eq!(contents(&tacit), expected);
}
