//! Moving a database: in and out, to another machine, to a backup, and back in time.

use std::time::Duration;

use tacit_harness::postgres::{self, client, point_at, sql};
use tacit_harness::{Process, Relay, command, eventually, run};

use crate::site::Site;

const FRAMEWORKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/clients/frameworks");

#[test]
fn slow_django_migrates_and_passes_its_tests_on_a_far_store() {
    let (site, _relay) =
        Site::minio_behind(|port| Relay::delaying(port, Duration::from_millis(20)));
    let server = site.tacit.postgres(&["--create"]);
    for task in [&["migrate"][..], &["migrate", "--check"], &["test", "clinic"]] {
        let mut django = command(format!("{FRAMEWORKS}/.venv/bin/python"));
        django.args(["-B", "-m", "django"]).args(task).arg("--settings=clinic.settings");
        run(point_at(&mut django, server.port()).current_dir(FRAMEWORKS));
    }
    assert_eq!(sql(server.port(), "SELECT count(*) FROM clinic_visit"), "0");
    server.stop();
}

#[test]
fn slow_a_dump_goes_in_and_comes_out_the_same() {
    let (tacit, plain) = (Site::directory().tacit, postgres::plain(&std::env::temp_dir(), &[]));
    let copy = |from: u16, to: u16, database: &str| {
        let file = tacit.folder().join("dump");
        run(client("pg_dump", from).args(["--format=custom", "--file"]).arg(&file));
        run(client("pg_restore", to)
            .args(["--exit-on-error", "--jobs=2", "-d", database])
            .arg(file));
    };
    run(client("pgbench", plain.port()).args(["--initialize", "--quiet", "--foreign-keys"]));
    run(client("pgbench", plain.port()).arg("--transactions=200"));
    let server = tacit.postgres(&["--create"]);
    copy(plain.port(), server.port(), "postgres");
    server.stop();

    let server = tacit.postgres(&[]);
    sql(plain.port(), "CREATE DATABASE back");
    copy(server.port(), plain.port(), "back");
    let [before, after] = ["postgres", "back"].map(|database| {
        let dump = run(client("pg_dump", plain.port()).arg(database));
        // Each dump has a random key in two commands for psql.
        dump.lines().filter(|it| !it.contains("restrict ")).collect::<Vec<_>>().join("\n")
    });
    assert!(before.lines().count() > 100_000 && before == after);
    server.stop();
}

/// Checks a database that pgbench was writing to, and returns how many transfers it has.
fn transfers(port: u16) -> u64 {
    let sums =
        "SELECT (SELECT sum(abalance) FROM pgbench_accounts) - sum(delta) FROM pgbench_history";
    assert_eq!(sql(port, sums), "0");
    run(client("pg_amcheck", port).args(["--install-missing", "--heapallindexed"]));
    sql(port, "SELECT count(*) FROM pgbench_history").parse().expect("a count")
}

#[test]
fn slow_a_snapshot_and_a_backup_under_load_are_consistent_databases() {
    let tacit = Site::directory().tacit;
    let server = tacit.postgres(&["--create", "-c", "shared_buffers=2MB"]);
    let port = server.port();
    run(client("pgbench", port).args(["--initialize", "--quiet"]));
    let pgbench = Process::spawn(client("pgbench", port).args(["--client=4", "--time=600"]));
    let more_than = |least: u64| {
        let count = || sql(port, "SELECT count(*) FROM pgbench_history").parse().ok();
        eventually("transfers", || count().filter(|&count: &u64| count > least + 50))
    };
    let before = more_than(0);
    run(tacit.command("snapshot create").arg("busy"));
    let between = more_than(more_than(0));
    let backups = tacit.folder().join("backups");
    run(tacit.command("backup").arg(&backups));
    let after = more_than(more_than(0));
    let refused = tacit.command("snapshot revert").arg("busy").output().expect("tacit");
    assert!(String::from_utf8_lossy(&refused.stderr).contains("nothing was reverted"));
    drop(pgbench);
    server.stop();

    run(tacit.command("snapshot revert").arg("busy"));
    let server = tacit.postgres(&[]);
    assert!((before..between).contains(&transfers(server.port())));
    server.stop();
    let restored = tacit.folder().join("restored").display().to_string();
    run(tacit.bare("restore").arg(backups).arg(&restored));
    let server = tacit.on_another_machine().with_store(restored);
    assert!((between..after).contains(&transfers(server.postgres(&[]).port())));
}
