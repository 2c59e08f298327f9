//! When the store sees work, in the minutes after one statement, with a whole local copy.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use tacit_harness::postgres::{psql, sql};
use tacit_harness::{Process, Tacit};

use super::{METRICS, rest};
use crate::site::Site;

/// Two of PostgreSQL's periods between checkpoints, and a little.
const WATCHED_SECONDS: u32 = 630;
const SETTLING: Duration = Duration::from_secs(360);
const NEW: &str = "Nothing, in a new database";
const TABLE: &str = "CREATE TABLE t (n int PRIMARY KEY, s text); \
                     INSERT INTO t SELECT n, md5(n::text) FROM generate_series(1, 20000) n";
const SPILL: &str =
    "SELECT count(*) FROM (SELECT * FROM generate_series(1, 1000000) n ORDER BY -n) t";

/// A name, a write that comes just before, and the statement.
const CASES: [(&str, Option<&str>, &str); 9] = [
    (NEW, None, ""),
    ("Nothing", None, ""),
    ("A `SELECT`", None, "SELECT * FROM t WHERE n = 7"),
    ("A `SELECT` that fails, and so is logged", None, "SELECT s::int FROM t"),
    (
        "A `SELECT` that sets hint bits on 1,000 new rows",
        Some("INSERT INTO t SELECT n, 'new' FROM generate_series(20001, 21000) n"),
        "SELECT max(s) FROM t",
    ),
    (
        "A `SELECT` that prunes pages after 1,000 updates",
        Some("UPDATE t SET s = 'changed' WHERE n % 20 = 0"),
        "SELECT max(s) FROM t",
    ),
    ("A `SELECT` that sorts a million rows in temporary files", None, SPILL),
    ("An `INSERT` of one row", None, "INSERT INTO t VALUES (0, 'one')"),
    ("An `UPDATE` of all 20,000 rows", None, "UPDATE t SET s = 'changed'"),
];

fn start(tacit: &Tacit) -> Result<Process> {
    let mut server = tacit.postgres(&["--create", "--cache-size=1GiB", METRICS]);
    server.wait_for_line("the local copy is whole").context("the server stopped")?;
    for statement in [TABLE, "ANALYZE", "VACUUM FREEZE", "CHECKPOINT"] {
        sql(server.port(), statement);
    }
    rest(&server);
    Ok(server)
}

/// Waits until no timer has work left from the server's start, and then makes a write.
fn settle(server: &Process, write: Option<&str>) {
    std::thread::sleep(SETTLING);
    write.into_iter().chain(["CHECKPOINT"]).for_each(|it| drop(sql(server.port(), it)));
    rest(server);
}

/// The second at which each burst starts, and its accesses.
fn bursts(server: &Process, statement: &str) -> Vec<(u32, f64)> {
    let (mut bursts, mut was_busy) = (Vec::new(), false);
    let mut before = server.metric("tacit_accesses_total");
    let _client = Process::spawn(&mut psql(server.port(), statement));
    for second in 0..WATCHED_SECONDS {
        std::thread::sleep(Duration::from_secs(1));
        let now = server.metric("tacit_accesses_total");
        let added = now - std::mem::replace(&mut before, now);
        match bursts.last_mut() {
            Some((_, accesses)) if was_busy => *accesses += added,
            _ => bursts.extend((added > 0.0).then_some((second, added))),
        }
        was_busy = added > 0.0;
    }
    bursts
}

pub fn measure(site: &Site) -> Result<()> {
    let machines = CASES.map(|_| site.machine());
    let seen = std::thread::scope(|scope| {
        let mut watchers = Vec::new();
        for (tacit, (name, write, statement)) in machines.iter().zip(CASES) {
            let server = start(tacit)?;
            watchers.push(scope.spawn(move || {
                if name != NEW {
                    settle(&server, write);
                }
                bursts(&server, statement)
            }));
        }
        let join =
            |it: std::thread::ScopedJoinHandle<'_, _>| it.join().map_err(|_| anyhow!("it failed"));
        watchers.into_iter().map(join).collect::<Result<Vec<_>>>()
    })?;
    println!("| Statement | Accesses at the time | Later bursts, by their second |\n|---|--:|---|");
    for ((name, ..), bursts) in CASES.into_iter().zip(seen) {
        let (at_once, later) = bursts.split_at(bursts.partition_point(|&(second, _)| second < 2));
        let later: Vec<_> =
            later.iter().map(|(second, count)| format!("{second}: {count}")).collect();
        let later = if later.is_empty() { "None".into() } else { later.join(", ") };
        println!("| {name} | {} | {later} |", at_once.first().map_or(0.0, |it| it.1));
    }
    Ok(())
}
