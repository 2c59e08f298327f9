//! Client libraries work on their default settings, and so does the manual's example.
//!
//! The tests themselves are in `tests/clients`. Each finds a new server's port in `TACIT_PORT`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tacit_harness::{command, run};

use crate::site::Site;

const EXAMPLE: &str = "docs/examples/booking.py";

fn path(relative: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(relative)
}

fn python() -> Command {
    command(path("tests/clients/python/.venv/bin/python"))
}

/// Runs a program in a folder of `tests/clients` against a new server, and returns what it prints.
fn against_a_server(program: &mut Command, folder: &str) -> String {
    let site = Site::directory();
    let server = site.tacit.serve(&["--create"]);
    program.current_dir(path("tests/clients").join(folder));
    let printed = run(program.env("TACIT_PORT", server.port().to_string()));
    server.stop();
    printed
}

#[test]
fn redis_py() {
    against_a_server(python().arg("test_redis_py.py"), "python");
}

#[test]
fn django_cache() {
    against_a_server(python().arg("test_django_cache.py"), "python");
}

#[test]
fn ioredis() {
    against_a_server(command("node").arg("ioredis.test.js"), "node");
}

#[test]
fn node_redis() {
    against_a_server(command("node").arg("node-redis.test.js"), "node");
}

#[test]
fn go_redis() {
    against_a_server(command("go").args(["test", "-count=1"]), "go");
}

#[test]
fn the_key_directory_example_prints_what_the_manual_shows() {
    let site = Site::directory();
    let gateway = site.tacit.dev(&["--create"]);
    let port = gateway.port().to_string();
    let printed = run(python().arg(path("docs/examples/transparency.py")).env("TACIT_PORT", port));
    let page = fs::read_to_string(path("docs/reference/cluster.md")).expect("a file");
    assert!(page.contains(&format!("transparency.py\n{printed}```")), "the page lacks {printed:?}");
}

#[test]
fn the_python_example_runs_as_the_manual_shows_it() {
    let printed = against_a_server(python().arg(path(EXAMPLE)), "python");
    let [page, source] = ["docs/reference/transactions.md", EXAMPLE]
        .map(|file| fs::read_to_string(path(file)).expect("a file"));
    assert!(page.contains(&format!("```python\n{source}```")), "the page differs from {EXAMPLE}");
    assert!(page.contains(&format!("booking.py\n{printed}```")), "the page lacks {printed:?}");
}
