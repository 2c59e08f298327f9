//! `tacit repair`.

use super::*;

fn with_charts() -> Tacit {
    let tacit = with_store();
    let rows: String = (0..3000).map(|n| format!("{n},{n:0900}\n")).collect();
    let csv = file(&tacit, "charts.csv", format!("chart,text\n{rows}"));
    succeeds(tacit.command("import").arg(csv).arg("--key-column=chart"));
    tacit.serve(&[]).stop();
    tacit
}

/// Flips one bit in every fortieth slot of every bucket.
fn damage(tacit: &Tacit) {
    for (path, mut bytes) in files_in(Path::new(tacit.store()).join("bucket")) {
        bytes.iter_mut().skip(100).step_by(40 * 1056).for_each(|byte| *byte ^= 1);
        fs::write(path, bytes).unwrap();
    }
}

#[test]
fn with_a_backup_nothing_is_lost() {
    let tacit = with_charts();
    let (before, backups) = (contents(&tacit), tacit.folder().join("backups"));
    succeeds(tacit.command("backup").arg(&backups));
    damage(&tacit);
    fails_after_opening(&mut tacit.command("check"), 4, "tacit repair");
    let printed = succeeds(tacit.command("repair").arg("--from").arg(&backups));
    assert_has(&printed.err, "Nothing was lost");
    succeeds(&mut tacit.command("check"));
    assert!(contents(&tacit) == before);
}

#[test]
fn a_lost_value_that_is_longer_than_the_store_has_blocks_can_be_written_and_deleted() {
    let tacit = with_store();
    let server = tacit.serve(&[]);
    for key in ["a", "b", "c", "d", "e", "f"] {
        set(&server, key, &"x".repeat(200_000));
    }
    server.stop();
    damage(&tacit);
    assert_eq!(json(&mut tacit.command("repair")).0, 9);
    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    assert!(client.call(&["MGET", "a", "b"]).starts_with(b"-ERR the value was lost"));
    // A write that follows another at once may join the open batch.
    for command in
        [&["SET", "new", "1"][..], &["DEL", "a"], &["SET", "b", "2"], &["DEL", "c"], &["GET", "b"]]
    {
        assert!(!client.call(command).starts_with(b"-"));
    }
    server.stop();
}

#[test]
fn without_one_each_lost_record_is_listed_and_gives_an_error_and_the_rest_is_served() {
    let tacit = with_charts();
    let before = contents(&tacit);
    let server = tacit.serve(&[]);
    assert_eq!(fails(&mut tacit.command("repair"), "already serving"), 6);
    server.stop();
    damage(&tacit);
    let damaged = files_in(tacit.store());
    let trial = json(tacit.command("repair").arg("--dry-run"));
    assert!(files_in(tacit.store()) == damaged);
    let (status, report) = json(&mut tacit.command("repair"));
    assert_eq!((status, &report), (9, &trial.1));
    let lost = report["keys"].as_array().unwrap().iter().map(|it| it["key"].as_str().unwrap());
    let lost: Vec<_> = lost.collect();
    assert!((10..300).contains(&lost.len()), "{}", lost.len());
    succeeds(&mut tacit.command("check"));

    let export = tacit.command("export").output().unwrap();
    assert_eq!(export.status.code(), Some(9));
    assert_eq!(export.stdout.split(|&byte| byte == b'\n').count() - 1, before.len() - lost.len());
    let path = tacit.folder().join("rest.jsonl");
    fails_after_opening(tacit.command("export").arg("--output").arg(&path), 9, "are left out");
    assert!(fs::read(path).unwrap() == export.stdout);

    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    for (key, value) in before.iter().filter(|it| lost.contains(&&**it.0) || it.0.ends_with("00")) {
        let reply = String::from_utf8(client.call(&["GET", key])).unwrap();
        assert_has(&reply, if lost.contains(&&**key) { "-ERR the value was lost" } else { value });
    }
    assert!(client.call(&["MGET", lost[0], "absent"]).starts_with(b"-ERR the value was lost"));
    assert!(client.call(&["APPEND", lost[0], "more"]).starts_with(b"-ERR the value was lost"));
    assert_eq!(client.call(&["EXISTS", lost[0]]), b":1\r\n");
    set(&server, lost[0], "new");
    assert_eq!(client.call(&["GET", lost[0]]), b"$3\r\nnew\r\n");
    assert_eq!(
        client.call(&[&["DEL"], &lost[1..]].concat()),
        format!(":{}\r\n", lost.len() - 1).as_bytes()
    );
    server.stop();
    assert_has(&succeeds(&mut tacit.command("repair")).err, "No object is damaged");
}
