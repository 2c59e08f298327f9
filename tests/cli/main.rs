//! The built binary as a user runs it, on directory stores and with no outside tool.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test, as it should")]

mod audit;
mod backup;
mod bench;
mod cluster;
mod cluster_backup;
mod config;
mod cost;
mod damage;
mod dumps;
mod export;
mod export_files;
mod flags;
mod foreign;
mod golden;
mod grow;
mod hardening;
mod head;
mod import;
mod init;
mod key;
mod local_copy;
mod metrics;
mod nbd;
mod overload;
mod pace;
mod plan;
mod prefetch;
mod released;
mod remembered_pace;
mod repair;
mod resend;
mod rollback;
mod serve;
mod shared;
mod standby;
mod store;
mod stores;
mod worker;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;
use tacit_harness::{Client, Process, Tacit};

const SMALL: [&str; 2] = ["--capacity", "4MiB"];

/// A machine with no store yet.
fn machine() -> Tacit {
    Tacit::new(env!("CARGO_BIN_EXE_tacit"))
}

/// A machine with a small, empty store.
fn with_store() -> Tacit {
    let tacit = machine();
    succeeds(tacit.command("init").args(SMALL));
    tacit
}

/// A machine whose store holds the five sample elements.
fn with_elements() -> Tacit {
    let tacit = with_store();
    succeeds(tacit.command("import").arg(sample("elements.csv")).args(["--key-column", "symbol"]));
    tacit
}

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/data").join(name)
}

/// Writes a file in the machine's temporary folder.
fn file(tacit: &Tacit, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
    let path = tacit.folder().join(name);
    fs::write(&path, bytes).unwrap();
    path
}

/// The store's `key` or `pin` in the trusted folder.
fn trusted(tacit: &Tacit, name: &str) -> PathBuf {
    let store = fs::read_dir(tacit.home().join("stores")).unwrap().next().unwrap().unwrap();
    store.path().join(name)
}

/// `tacit serve` on a free port, not started yet.
fn serve(tacit: &Tacit) -> Command {
    let mut serve = tacit.command("serve");
    serve.args(["--listen", "127.0.0.1:0"]);
    serve
}

struct Printed {
    out: String,
    err: String,
}

#[track_caller]
fn succeeds(command: &mut Command) -> Printed {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert!(output.status.success(), "{}: {err}", output.status);
    Printed { out, err }
}

/// Checks that a command prints nothing but a one-line error that holds `cause`. Returns its exit status.
#[track_caller]
fn fails(command: &mut Command, cause: &str) -> i32 {
    let mut process = Process::spawn(command);
    let ready = process.wait_for_line("Ready for Redis clients");
    assert_eq!(ready, None, "it serves, in spite of {cause:?}");
    let status = process.wait().code().filter(|status| (1..=8).contains(status));
    let log = process.log();
    assert!(log.starts_with("error: ") && log.lines().count() == 1, "{log}");
    assert_has(&log, cause);
    status.expect("the status of an error")
}

/// Checks the error of a command that prints something else first.
#[track_caller]
fn fails_after_opening(command: &mut Command, status: i32, cause: &str) {
    let mut process = Process::spawn(command);
    assert_eq!(process.wait().code(), Some(status));
    assert_has(&process.log(), cause);
}

/// The exit status of a command, and the one JSON object that it prints.
#[track_caller]
fn json(command: &mut Command) -> (i32, Value) {
    let output = command.arg("--json").output().unwrap();
    let printed =
        serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8(output.stderr));
    (output.status.code().unwrap(), printed.unwrap())
}

#[track_caller]
fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

/// The keys and values in a store that holds only text.
#[track_caller]
fn contents(tacit: &Tacit) -> BTreeMap<String, String> {
    let entry = |line| {
        let record: Value = serde_json::from_str(line).unwrap();
        ["key", "value"].map(|field| record[field].as_str().unwrap().to_owned()).into()
    };
    succeeds(&mut tacit.command("export")).out.lines().map(entry).collect()
}

#[track_caller]
fn set(server: &Process, key: &str, value: &str) {
    assert_eq!(Client::connect(server.port()).call(&["SET", key, value]), b"+OK\r\n");
}

/// Every file under a folder, with its bytes.
fn files_in(folder: impl AsRef<Path>) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_in(path));
        } else {
            files.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    files
}

/// Makes a store hold exactly what [`files_in`] once found there.
fn restore(tacit: &Tacit, files: &BTreeMap<PathBuf, Vec<u8>>) {
    fs::remove_dir_all(tacit.store()).unwrap();
    for (path, bytes) in files {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, bytes).unwrap();
    }
}
