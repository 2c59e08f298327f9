//! What the store and the local disk get to see of a database.

use std::time::Duration;

use tacit_harness::postgres::{psql, sql};
use tacit_harness::{Process, command, eventually};

use crate::site::Site;

const SECRET: &str = "a-rare-diagnosis";
/// Longer than a mount's write-back waits, and than the WAL writer does here.
const QUIET: Duration = Duration::from_secs(2);

fn accesses_once_quiet(server: &Process) -> f64 {
    eventually("silence", || {
        let before = server.metric("tacit_accesses_total");
        std::thread::sleep(QUIET);
        (server.metric("tacit_accesses_total") == before).then_some(before)
    })
}

#[test]
fn with_a_whole_copy_reads_show_nothing_and_no_disk_has_anything_in_the_clear() {
    let tacit = Site::directory().tacit;
    let args = ["--create", "--cache-size=1GiB", "--metrics=127.0.0.1:0", "-c", "autovacuum=off"];
    let mut server = tacit
        .postgres(&[&args[..], &["-cshared_buffers=1MB", "-cwal_writer_delay=200ms"]].concat());
    server.wait_for_line("the local copy is whole").expect("a copy");
    let port = server.port();
    sql(
        port,
        &format!("CREATE TABLE t AS SELECT n, '{SECRET}' s FROM generate_series(1, 30000) n"),
    );
    sql(port, "CHECKPOINT");
    let before = accesses_once_quiet(&server);

    // These set hint bits and evict the pages, spill to a temporary file, and write to the log.
    assert_eq!(sql(port, "SELECT count(*) FROM t"), "30000");
    assert!(sql(port, "SET work_mem = 64; EXPLAIN ANALYZE TABLE t ORDER BY -n").contains("Disk:"));
    assert!(!psql(port, "SELECT s::int FROM t").output().expect("psql").status.success());
    let logged = format!("SELECT pg_read_file(pg_current_logfile()) ~ '{SECRET}'");
    eventually("the log", || (sql(port, &logged) == "t").then_some(()));
    assert_eq!(accesses_once_quiet(&server), before);
    sql(port, "INSERT INTO t VALUES (0)");
    assert!(accesses_once_quiet(&server) > before);

    assert!(!server.log().contains(SECRET));
    let found = command("grep").args(["-r", SECRET]).arg(tacit.folder()).output().expect("grep");
    assert_eq!(found.status.code(), Some(1));
    for process in super::descendants(server.id()) {
        let environment = std::fs::read(format!("/proc/{process}/environ")).unwrap_or_default();
        assert!(!String::from_utf8_lossy(&environment).contains("TACIT_"));
    }
    server.stop();
}
