//! `tacit bench`, at its small scale. No test depends on a rate.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use tacit_harness::{Process, Signal, command};
use tempfile::{TempDir, tempdir};

use crate::released::{assert_keeps, fields};
use crate::{assert_has, fails, succeeds};

/// `tacit bench` in a folder of its own, where it finds no `redis-server`.
fn bench(folder: &TempDir, args: &str) -> Command {
    let mut bench = command(env!("CARGO_BIN_EXE_tacit"));
    bench.args(["bench", "--scale", "small"]).args(args.split(' ')).current_dir(folder);
    bench.env("TMPDIR", folder.path()).env("PATH", folder.path());
    bench.env("TACIT_HOME", folder.path().join("home"));
    bench
}

fn report(folder: &TempDir) -> Value {
    serde_json::from_slice(&fs::read(folder.path().join("out.json")).unwrap()).unwrap()
}

fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

fn column(list: &Value, name: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[name].clone()).collect()
}

/// Checks the names of the released fields. Their types vary, as a figure that was not measured is null.
#[track_caller]
fn assert_keeps_fields(list: &str, path: &str, results: &Value) {
    assert_keeps(list, fields(path, results).into_iter().map(|(path, _)| path));
}

#[track_caller]
fn number(figure: &Value) -> f64 {
    figure.as_f64().expect("a figure that was measured")
}

#[track_caller]
fn assert_close(found: f64, expected: f64) {
    assert!((found / expected - 1.0).abs() < 1e-9, "{found} is not {expected}");
}

#[test]
fn every_workload_runs_on_both_systems_and_leaves_consistent_data() {
    let folder = tempdir().unwrap();
    let printed = succeeds(&mut bench(
        &folder,
        "--delays 0.3ms --clients 8 --duration 0.2 --results out.json",
    ));
    let report = report(&folder);
    assert_eq!(
        column(&report["comparisons"], "workload"),
        json!(["ycsb-a", "ycsb-b", "ycsb-c", "ycsb-e", "tpcc", "smallbank", "freehealth"])
    );
    assert_eq!(column(&report["checks"], "broken"), json!(vec![json!([]); 8]));
    for suite in ["YCSB", "TPC-C", "SmallBank", "FreeHealth"] {
        assert_has(&printed.out, &format!("- {suite} on Tacit: consistent"));
        assert_has(&printed.out, &format!("- {suite} on NoPriv: consistent"));
    }
    assert_has(&printed.err, "TPC-C, 0.3 ms, NoPriv: 8 clients");
    assert_has(&printed.out, "redis-server is not on the PATH");
    assert_eq!(report["baseline"]["status"], "not_measured");
    assert_keeps_fields("bench", "results", &report);
    // The stores are gone, and the user's folder for keys was never made.
    assert_eq!(names_in(&folder), ["out.json"]);
}

#[test]
fn each_delay_is_measured_at_each_count_and_reaches_both_stores() {
    let folder = tempdir().unwrap();
    let args = "--workloads YCSB-C --delays 0,40ms --clients 4,2,4 --duration 1 --results out.json";
    succeeds(&mut bench(&folder, args));
    let comparisons = &report(&folder)["comparisons"];
    assert_eq!(column(comparisons, "delay_ms"), json!([0.0, 40.0]));
    assert_eq!(column(comparisons, "latency_clients"), json!([4, 4]));
    for system in ["tacit", "nopriv"] {
        let samples = &comparisons[1][system]["samples"];
        assert_eq!(column(samples, "clients"), json!([2, 4]));
        for sample in samples.as_array().unwrap() {
            // Each commit waits for the store at least once. A busy machine can only make that longer.
            assert!(number(&sample["median_ms"]) >= 40.0, "{system}: {sample}");
            let most = number(&sample["clients"]) * (number(&sample["seconds"]) / 0.04 + 1.0);
            assert!((1.0..=most).contains(&number(&sample["committed"])), "{system}: {sample}");
        }
    }
}

#[test]
#[ignore = "needs redis-server"]
fn nopriv_is_held_against_durable_redis() {
    let folder = tempdir().unwrap();
    let args = "--workloads ycsb-a --delays 0 --clients 3,120 --duration 0.5 --results out.json";
    let printed = succeeds(bench(&folder, args).env("PATH", std::env::var_os("PATH").unwrap()));
    let baseline = &report(&folder)["baseline"];
    let [nopriv, redis] = ["nopriv", "redis"].map(|system| {
        let (samples, peak) = (&baseline[system]["samples"], &baseline[system]["peak"]);
        assert_eq!(column(samples, "clients"), json!([3, 120]));
        assert!(samples.as_array().unwrap().contains(peak), "{baseline}");
        assert!(number(&peak["committed"]) > 0.0, "{system} committed nothing: {baseline}");
        let rate = number(&peak["committed"]) / number(&peak["seconds"]);
        assert_close(number(&peak["commits_per_second"]), rate);
        rate
    });
    let ratio = nopriv / redis;
    assert_close(number(&baseline["ratio"]), ratio);
    assert_eq!((&baseline["target"], &baseline["met"]), (&json!(0.5), &json!(ratio >= 0.5)));
    assert_has(&printed.out, &format!("{ratio:.2} of Redis's rate"));
    assert_keeps_fields("bench-baseline", "results.baseline", baseline);
    assert_eq!(names_in(&folder), ["out.json"]);
}

#[test]
fn a_signal_ends_the_run_and_removes_its_stores() {
    let folder = tempdir().unwrap();
    let args = "--workloads smallbank --duration 600 --clients 1";
    let mut run = Process::spawn(&mut bench(&folder, args));
    run.wait_for_line("records into NoPriv").unwrap();
    assert_eq!(names_in(&folder).len(), 1);
    run.signal(Signal::TERM);
    assert_eq!(run.wait().code(), Some(1));
    assert_has(&run.log(), "the run was interrupted");
    assert_eq!(names_in(&folder), [""; 0]);
}

#[test]
fn bad_arguments_are_refused_before_anything_runs() {
    let folder = tempdir().unwrap();
    for (args, cause) in [
        ("--workloads ycsb-d", "ycsb-e"),
        ("--delays 10", "write a time from 0s to 1s"),
        ("--delays NaN", "write a time from 0s to 1s"),
        ("--duration 0", "write a time from 100ms to 10m"),
        ("--clients 0", "1..=65536"),
    ] {
        let output = bench(&folder, args).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{args}");
        assert_has(&String::from_utf8_lossy(&output.stderr), cause);
    }
    assert_eq!(fails(&mut bench(&folder, "--scratch absent"), "absent is not a folder"), 2);
    fails(&mut bench(&folder, "--results absent/out.json"), "cannot write absent/out.json");
    assert_eq!(names_in(&folder), [""; 0]);
}
