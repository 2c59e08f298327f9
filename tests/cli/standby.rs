//! `tacit serve --standby`.

use std::collections::BTreeSet;
use std::path::Path;

use tacit_harness::{Client, Process, Signal, Tacit, eventually};

use crate::{assert_has, files_in, set, succeeds, with_store};

/// Waits until the writer has answered calls for longer than a standby waits for one.
fn outlast_the_silence(tacit: &Tacit) {
    let (folder, mut calls) = (Path::new(tacit.store()).join("call"), BTreeSet::new());
    eventually("six calls", || {
        let files = std::fs::read_dir(&folder).into_iter().flatten().flatten();
        calls.extend(files.filter_map(|file| std::fs::read(file.path()).ok()));
        (calls.len() >= 6).then_some(())
    });
}

fn wait_for_takeover(standby: &mut Process) {
    assert!(standby.wait_for_line("has taken the store over").is_some());
}

#[test]
fn a_standby_leaves_an_idle_writer_alone_and_replaces_a_dead_one() {
    let tacit = with_store();
    let (mut writer, elsewhere) = (tacit.serve(&[]), tacit.on_another_machine());
    let trace = elsewhere.folder().join("trace");
    let mut standby = elsewhere.serve(&["--standby", "--trace", trace.to_str().unwrap()]);
    let mut client = Client::connect(standby.port());
    set(&writer, "before", "1");
    outlast_the_silence(&tacit);
    for command in ["PING", "GET before", "SET refused 1", "BLPOP list 0", "BEGIN"] {
        let reply = client.call(&command.split(' ').collect::<Vec<_>>());
        assert_has(
            &String::from_utf8_lossy(&reply),
            "-LOADING nothing was changed, because this server is a standby",
        );
    }
    assert_eq!(client.info().number("loading"), 1);

    set(&writer, "last", "2");
    writer.kill();
    wait_for_takeover(&mut standby);
    client.call(&["ROLLBACK"]);
    assert_eq!(
        client.call(&["MGET", "before", "last", "refused"]),
        b"*3\r\n$1\r\n1\r\n$1\r\n2\r\n$-1\r\n"
    );
    assert_eq!(client.call(&["PING"]), b"+PONG\r\n");
    assert_eq!(client.info().number("loading"), 0);
    standby.stop();
    succeeds(elsewhere.bare("audit").arg(trace));
}

#[test]
fn an_idle_writer_that_was_replaced_ends_by_itself() {
    let tacit = with_store();
    let (mut writer, elsewhere) = (tacit.serve(&[]), tacit.on_another_machine());
    let mut standby = elsewhere.serve(&["--standby", "--pace", "fixed", "--rate", "200"]);
    writer.signal(Signal::STOP);
    wait_for_takeover(&mut standby);
    writer.signal(Signal::CONT);
    assert_eq!(writer.wait().code(), Some(6));
    assert_has(&writer.log(), "another server has taken this store over");
    set(&standby, "owner", "standby");
}

#[test]
fn a_standby_on_the_writers_machine_waits_for_its_process_to_end() {
    let tacit = with_store();
    let mut writer = tacit.serve(&[]);
    tacit.serve(&["--standby"]).stop();
    let mut standby = tacit.serve(&["--standby"]);
    set(&writer, "kept", "1");
    writer.signal(Signal::STOP);
    assert!(standby.wait_for_line("still standing by: another tacit process").is_some());
    writer.kill();
    wait_for_takeover(&mut standby);
    assert_eq!(Client::connect(standby.port()).call(&["GET", "kept"]), b"$1\r\n1\r\n");
}

#[test]
fn a_standby_ends_when_its_machine_has_written_another_history() {
    let tacit = with_store();
    let (writer, elsewhere) = (tacit.serve(&[]), tacit.on_another_machine());
    let fork = elsewhere.folder().join("fork");
    tacit_harness::run(
        tacit_harness::command("cp").arg("-R").arg(Path::new(tacit.store())).arg(&fork),
    );
    let mut standby = elsewhere.serve(&["--standby"]);
    let elsewhere = elsewhere.with_store(fork.to_str().unwrap());
    set(&elsewhere.serve(&[]), "key", "mine");
    (0..20).for_each(|_| set(&writer, "key", "theirs"));
    assert_eq!(standby.wait().code(), Some(4));
    assert_has(&standby.log(), "rolled back or forked");
    succeeds(&mut elsewhere.command("head"));
}

#[test]
fn a_standby_that_cannot_serve_after_its_fence_ends() {
    let tacit = with_store();
    let writer = tacit.serve(&[]);
    let mut client = Client::connect(writer.port());
    eventually("an eviction", || {
        client.call(&[&["MGET"][..], &["absent"; 100]].concat());
        (client.info().number("tacit_evictions") > 0).then_some(())
    });
    writer.stop();
    std::fs::remove_dir_all(Path::new(tacit.store()).join("bucket")).unwrap();
    let mut standby = Process::spawn(crate::serve(&tacit).arg("--standby"));
    assert_eq!(standby.wait().code(), Some(4));
    assert_has(&standby.log(), "is missing");
}

#[test]
fn a_standby_remembers_what_it_has_followed() {
    let tacit = with_store();
    let (elsewhere, old) = (tacit.on_another_machine(), files_in(tacit.store()));
    let writer = tacit.serve(&[]);
    set(&writer, "seen", "1");
    let standby = elsewhere.serve(&["--standby"]);
    eventually("its pin", || crate::trusted(&elsewhere, "seen").exists().then_some(()));
    standby.stop();
    writer.stop();
    crate::restore(&tacit, &old);
    crate::fails(&mut crate::serve(&elsewhere), "rolled back or forked");
    let mut standby = Process::spawn(crate::serve(&elsewhere).arg("--standby"));
    assert_eq!(standby.wait().code(), Some(4));
    assert_has(&standby.log(), "rolled back or forked");
}

#[test]
fn a_standby_whose_index_has_nowhere_to_go_exits() {
    let tacit = crate::machine();
    let file = tacit.folder().join("keys.jsonl");
    let line = |number| format!("{{\"key\":\"{number:01000}\",\"value\":\"\"}}\n");
    std::fs::write(&file, (0..12_000).map(line).collect::<String>()).unwrap();
    succeeds(tacit.command("import").arg(&file).args(["--create", "--memory=32MiB"]));
    let cache = format!("--cache={}/cache", file.display());
    let standby = &mut crate::serve(&tacit);
    crate::fails_after_opening(standby.args(["--standby", &cache]), 1, "cannot keep the index");
}
