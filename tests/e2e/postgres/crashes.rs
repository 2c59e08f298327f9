//! No acknowledged commit is lost, whatever dies, and nothing is left running.

use std::fs;
use std::path::Path;
use std::time::Duration;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use rustix::process::{Pid, kill_process};
use tacit_harness::postgres::{READY, client, psql, sql};
use tacit_harness::{Link, Process, Relay, Signal, Tacit, eventually, fuzz_seeds, minio, run};

use super::{descendants, wait_until_gone};
use crate::site::Site;

const CLIENTS: usize = 4;
/// A transfer as in pgbench's own script, and a row that numbers it.
const SCRIPT: &str = r"
\set n :n + 1
\set aid random(1, 100000)
\set delta random(-5000, 5000)
BEGIN;
UPDATE pgbench_accounts SET abalance = abalance + :delta WHERE aid = :aid;
INSERT INTO done VALUES (:round, :client_id, :n, :delta);
END;
";

fn kill(id: u32) {
    kill_process(Pid::from_raw(id.cast_signed()).expect("an id"), Signal::KILL).expect("a kill");
}

#[test]
fn a_crash_of_either_leaves_no_process_and_the_next_start_needs_no_help() {
    let tacit = Site::directory().tacit;
    let mut server = tacit.postgres(&["--create"]);
    let listen = format!("--listen=127.0.0.1:{}", server.port());
    sql(server.port(), "CREATE TABLE t (n int)");
    for kills_tacit in [true, false] {
        let port = server.port();
        sql(port, "INSERT INTO t VALUES (1)");
        // A backend that computes does not notice that the first process has gone.
        let _busy = Process::spawn(&mut psql(port, "DO 'BEGIN LOOP END LOOP; END'"));
        let busy = "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DO%'";
        eventually("the query", || (sql(port, busy) == "1").then_some(()));
        let processes = descendants(server.id());
        kill(if kills_tacit { server.id() } else { processes[0] });
        assert!(!server.wait().success());
        assert!(kills_tacit || server.log().contains("PostgreSQL ended with signal: 9"));
        wait_until_gone(&processes);
        server = tacit.postgres(&[&listen]);
    }
    assert_eq!(sql(server.port(), "SELECT count(*) FROM t"), "2");
    server.stop();
}

fn commits_of(port: u16, round: u64) -> u64 {
    sql(port, &format!("SELECT count(*) FROM done WHERE round = {round}")).parse().expect("a count")
}

/// Starts pgbench, and waits until it has committed.
fn load(folder: &Path, port: u16, round: u64) -> Process {
    let mut pgbench = client("pgbench", port);
    pgbench.args(["--no-vacuum", "--file=script", "--time=600", "--log", "--define=n=0"]);
    pgbench.args([format!("--client={CLIENTS}"), format!("--define=round={round}")]);
    let pgbench = Process::spawn(pgbench.arg(format!("--log-prefix={round}")).current_dir(folder));
    eventually("commits", || (commits_of(port, round) > 2 * CLIENTS as u64).then_some(()));
    pgbench
}

/// Checks that a round has each transaction in the log of its pgbench, which has ended.
fn check(folder: &Path, port: u16, (round, pgbench): (u64, u32)) {
    let log = fs::read_to_string(folder.join(format!("{round}.{pgbench}"))).expect("a log");
    assert!(log.lines().count() > CLIENTS);
    for client in 0..CLIENTS {
        let acknowledged = log.lines().filter(|it| it.starts_with(&format!("{client} "))).count();
        let rows = format!("round = {round} AND client = {client} AND n <= {acknowledged}");
        let found = sql(port, &format!("SELECT count(*) FROM done WHERE {rows}"));
        assert_eq!(found, acknowledged.to_string(), "round {round}");
    }
    let sums =
        "SELECT (SELECT sum(abalance) FROM pgbench_accounts) - (SELECT sum(delta) FROM done)";
    assert_eq!(sql(port, sums), "0");
    run(client("pg_amcheck", port).args([
        "--install-missing",
        "--heapallindexed",
        "--parent-check",
    ]));
}

fn prepare(tacit: &Tacit, args: &[&str]) -> Process {
    let server = tacit.postgres(&[args, &["--create"]].concat());
    run(client("pgbench", server.port()).args(["--initialize", "--quiet"]));
    sql(
        server.port(),
        "CREATE TABLE done (round int, client int, n int, delta int, PRIMARY KEY (round, client, n))",
    );
    fs::write(tacit.folder().join("script"), SCRIPT).expect("a file");
    server
}

#[test]
fn slow_random_kills_under_pgbench_lose_no_acknowledged_row() {
    // Evictions and checkpoints are then under way at any moment.
    let args = ["-c", "shared_buffers=2MB", "-c", "max_wal_size=32MB", "-c", "min_wal_size=32MB"];
    let folder = tempfile::tempdir().expect("a folder");
    let mut store = minio::start_in(folder.path());
    let relay = Relay::delaying(store.port(), Duration::from_millis(5));
    let tacit = Site::directory().tacit.with_store(format!("s3://{}/vault", minio::BUCKET));
    let tacit = tacit.with_variables(minio::variables(relay.port()));
    let mut server = prepare(&tacit, &args);
    for round in fuzz_seeds().flat_map(|seed| 8 * seed..8 * (seed + 1)) {
        let (mut rng, port) = (ChaCha20Rng::seed_from_u64(round), server.port());
        let mut pgbench = load(tacit.folder(), port, round);
        let _checkpoint = Process::spawn(&mut psql(port, "SELECT pg_sleep(random()); CHECKPOINT"));
        std::thread::sleep(Duration::from_millis(rng.random_range(0..2000)));
        let processes = descendants(server.id());
        // Tacit, PostgreSQL, the store and then PostgreSQL, or the store and Tacit together.
        if round % 4 >= 2 {
            store.kill();
            if round % 4 == 3 {
                server.kill();
            }
            std::thread::sleep(Duration::from_millis(rng.random_range(0..6000)));
            store = minio::start_in(folder.path());
            relay.redirect(store.port());
        }
        if round % 4 == 2 {
            let before = commits_of(port, round);
            eventually("more commits", || (commits_of(port, round) > before + 20).then_some(()));
            assert_eq!(pgbench.status(), None, "{}", pgbench.log());
        }
        if matches!(round % 4, 1 | 2) {
            kill(processes[0]);
            server.wait();
        }
        server.kill();
        pgbench.wait();
        wait_until_gone(&processes);
        server = tacit.postgres(&args);
        check(tacit.folder(), server.port(), (round, pgbench.id()));
    }
    server.stop();
}

#[test]
fn slow_a_standby_takes_over_with_every_commit() {
    let site = Site::minio();
    let mut first = prepare(&site.tacit, &[]);
    let other = site.tacit.on_another_machine();
    let mut standby = Process::spawn(&mut other.postgres_command(&["--standby"]));
    standby.wait_for_line("Standing by").expect("a standby");
    let mut pgbench = load(site.tacit.folder(), first.port(), 0);
    assert!(descendants(standby.id()).is_empty());
    first.kill();
    pgbench.wait();
    let port = standby.wait_for_line(READY).and_then(|it| it.parse().ok()).expect("a takeover");
    check(site.tacit.folder(), port, (0, pgbench.id()));

    // A server that is replaced must not go on answering from its caches.
    let processes = descendants(standby.id());
    let third = site.tacit.postgres(&["--take-over"]);
    assert_eq!(standby.wait().code(), Some(6), "{}", standby.log());
    wait_until_gone(&processes);
    third.stop();
}

#[test]
fn slow_a_commit_waits_out_an_outage_and_a_stop_does_not() {
    let (site, relay) = Site::minio_behind(Relay::to);
    let mut server = site.tacit.postgres(&["--create"]);
    sql(server.port(), "CREATE TABLE t (n int)");
    relay.set(Link::Cut);
    let mut waiting = Process::spawn(&mut psql(server.port(), "INSERT INTO t VALUES (1)"));
    std::thread::sleep(Duration::from_secs(15));
    assert_eq!(waiting.status(), None, "{}", waiting.log());
    relay.set(Link::Up);
    assert!(waiting.wait().success());
    let log = sql(server.port(), "SELECT pg_read_file(pg_current_logfile())");
    assert!(!log.contains("PANIC") && !log.contains("ERROR"), "{log}");

    relay.set(Link::Silent);
    let processes = descendants(server.id());
    server.signal(Signal::TERM);
    assert!(!server.wait().success());
    wait_until_gone(&processes);
    relay.set(Link::Up);
    assert_eq!(sql(site.tacit.postgres(&[]).port(), "SELECT count(*) FROM t"), "1");
}

#[test]
fn slow_a_full_store_loses_no_commit_and_growing_it_is_enough() {
    let tacit = Site::directory().tacit;
    let mut server = tacit.postgres(&["--create", "--capacity=64MiB"]);
    sql(server.port(), "CREATE TABLE t (n int, filler text)");
    let insert = "INSERT INTO t SELECT n, repeat('x', 1000) FROM generate_series(1, 2000) n";
    let inserts = |_: &u32| psql(server.port(), insert).output().expect("psql").status.success();
    let acknowledged = (0..100).take_while(inserts).count();
    assert!((3..100).contains(&acknowledged), "{acknowledged}");
    server.kill();
    run(&mut tacit.command("grow"));
    let server = tacit.postgres(&[]);
    let whole = sql(server.port(), "SELECT count(*) / 2000 FROM t").parse().expect("a count");
    assert!([acknowledged, acknowledged + 1].contains(&whole));
    server.stop();
}
