//! Redis's own tools work unchanged.

use std::fs::{self, File};

use tacit_harness::{Client, redis_tool, run};

use crate::site::Site;

on_each_store!(redis_cli_works_on_a_new_store, redis_cli_pipes, redis_benchmark_runs);

fn cli(port: u16, args: &[&str]) -> String {
    run(redis_tool("redis-cli", port).args(args))
}

/// The README's command, and what a user tries first.
fn redis_cli_works_on_a_new_store(site: Site) {
    let server = site.tacit.serve(&["--create"]);
    let port = server.port();
    assert_eq!(cli(port, &["PING"]), "PONG\n");
    assert_eq!(cli(port, &["SET", "patient:7", "Zoë Müller"]), "OK\n");
    assert_eq!(cli(port, &["INCR", "visits"]), "1\n");
    assert_eq!(cli(port, &["-3", "MGET", "patient:7", "absent", "visits"]), "Zoë Müller\n\n1\n");
    assert_eq!(cli(port, &["--scan", "--pattern", "patient:*"]), "patient:7\n");
    server.stop();

    let server = site.tacit.serve(&["--create"]);
    assert_eq!(cli(server.port(), &["GET", "patient:7"]), "Zoë Müller\n");
}

fn redis_cli_pipes(site: Site) {
    const KEYS: usize = 300;
    let server = site.serve_small();
    let set = |n| Client::encode(&["SET", &format!("key:{n}"), &format!("value\r\n{n}")]);
    let mut commands: Vec<u8> = (1..KEYS).flat_map(set).collect();
    commands.extend_from_slice(b"\r\nSET inline \"two words\"\r\n");
    let file = site.tacit.folder().join("commands");
    fs::write(&file, commands).expect("a file of commands");

    let port = server.port();
    let input = File::open(&file).expect("the file of commands");
    let report = run(redis_tool("redis-cli", port).arg("--pipe").stdin(input));
    assert!(report.contains(&format!("errors: 0, replies: {KEYS}")), "{report}");
    assert_eq!(cli(port, &["DBSIZE"]), format!("{KEYS}\n"));
    assert_eq!(cli(port, &["MGET", "key:1", "inline"]), "value\r\n1\ntwo words\n");
}

fn redis_benchmark_runs(site: Site) {
    let server = site.serve_small();
    let port = server.port();
    for load in [["-c", "20", "-P", "1"], ["-c", "5", "-P", "8"]] {
        let mut benchmark = redis_tool("redis-benchmark", port);
        benchmark.args(["--csv", "-t", "ping,set,get,incr", "-n", "120", "-d", "160"]);
        let report = run(benchmark.args(load));
        let tests: Vec<_> = report.lines().filter_map(|line| line.split('"').nth(1)).collect();
        assert_eq!(tests, ["test", "PING_INLINE", "PING_MBULK", "SET", "GET", "INCR"]);
    }
    // The tool may send a few more commands than it counts.
    let count: u64 = cli(port, &["GET", "counter:__rand_int__"]).trim().parse().expect("a count");
    assert!(count >= 240, "only {count} increments remain");
    assert_eq!(cli(port, &["STRLEN", "key:__rand_int__"]), "160\n");
    assert!(Client::connect(port).info().number("tacit_evictions") > 0);
}
