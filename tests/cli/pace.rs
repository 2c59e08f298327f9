//! `serve --pace`.

use tacit_harness::{Signal, assert_sound, eventually};

use super::audit::findings;
use super::*;

fn info(client: &mut Client) -> String {
    String::from_utf8(client.call(&["INFO", "tacit"])).unwrap()
}

#[test]
fn a_fixed_pace_needs_no_further_flags_and_keeps_what_it_acknowledged() {
    let tacit = machine();
    let mut server = tacit.serve(&["--create", "--pace", "fixed"]);
    assert_has(&server.log(), "Fixed pace: 1000 accesses a second");
    let client = &mut Client::connect(server.port());
    assert_has(&info(client), "tacit_pace:fixed\r\ntacit_pace_rate:1000\r\n");
    eventually("batches while idle", || {
        (client.info().number("tacit_accesses") > 100).then_some(())
    });
    let long = "x".repeat(100_000);
    for request in [&["SET", "a", "1"][..], &["BEGIN"], &["SET", "b", &long], &["COMMIT"]] {
        assert_eq!(client.call(request), b"+OK\r\n");
    }
    server.signal(Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
    assert_eq!(contents(&tacit), [("a".into(), "1".into()), ("b".into(), long)].into());
}

#[test]
fn batches_go_on_while_a_script_holds_the_transactions_up() {
    let tacit = with_store();
    let trace = tacit.folder().join("trace");
    let server = tacit.serve(&["--pace", "fixed", "--trace", trace.to_str().unwrap()]);
    let client = &mut Client::connect(server.port());
    let before = client.info().number("tacit_log_records");
    let endless = "local s = ('x'):rep(1e6) while true do local _ = s < s end";
    assert!(client.call(&["EVAL", endless, "0"]).starts_with(b"-ERR the script was stopped"));
    // Were the pace to wait for the script, it would take two or three records.
    assert!(client.info().number("tacit_log_records") > before + 6);
    eventually("evictions", || (client.info().number("tacit_evictions") > 9).then_some(()));
    server.stop();
    assert_sound(&findings(&tacit, &["trace"]));
}

#[test]
fn a_stepped_pace_states_its_leak_and_slows_down_when_idle() {
    let server = with_store().serve(&["--pace", "Stepped"]).log();
    assert_has(&server, "at most 576 bits per day");
    let tacit = with_store();
    let server = tacit.serve(&["--pace", "stepped", "--window", "1s"]);
    let client = &mut Client::connect(server.port());
    eventually("the lowest rung", || (client.info().number("tacit_pace_rate") < 20).then_some(()));
    assert_has(&info(client), "tacit_pace:stepped");
    set(&server, "night", "1");
}

#[test]
fn a_pace_that_the_store_cannot_keep_is_reported() {
    let tacit = machine();
    // Sealing and syncing a gigabyte or more a second is beyond any test machine.
    let sizes = ["--create", "--block-size", "256KiB", "--capacity", "64MiB", "--memory", "2GiB"];
    let mut server = tacit.serve(
        &[&sizes[..], &["--pace", "fixed", "--interval", "1ms", "--read-batch-size", "4"]].concat(),
    );
    server.wait_for_line("cannot keep the pace").unwrap();
    let client = &mut Client::connect(server.port());
    eventually("INFO to agree", || (client.info().number("tacit_pace_behind") == 1).then_some(()));
}

#[test]
fn a_pace_that_cannot_work_is_refused_before_a_store_is_made() {
    let tacit = machine();
    for (args, cause) in [
        ("--rate 500", "need --pace fixed"),
        ("--pace fixed --window 1min", "needs --pace stepped"),
        ("--pace fixed --rate 0.5", "clients give up"),
        ("--pace fixed --rate 1e9", "the least is 1ms"),
        ("--pace fixed --read-batch-size 1000000", "this store allows"),
        ("--pace stepped --window 10ms", "as long as an epoch"),
    ] {
        assert_eq!(fails(serve(&tacit).arg("--create").args(args.split(' ')), cause), 2);
    }
    for rate in ["0", "-5", "fast", "1,000", "inf"] {
        let output = serve(&tacit).args(["--pace", "fixed", "--rate", rate]).output().unwrap();
        assert_has(&String::from_utf8_lossy(&output.stderr), "a plain number above zero");
    }
    assert!(!Path::new(tacit.store()).exists());
}
