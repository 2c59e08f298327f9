//! The pace that a store remembers, and the commands that follow it.

use serde_json::json;
use tacit_harness::{Signal, assert_sound, eventually};

use super::audit::findings;
use super::*;

const FIXED: [&str; 4] = ["--pace", "fixed", "--rate", "300"];
const SHOWS_MORE: &str = "shows the store more";

/// The pace that a server runs at, as INFO has it: the name, and the rate of its clock.
fn running(server: &Process) -> (String, u64) {
    let client = &mut Client::connect(server.port());
    let info = String::from_utf8(client.call(&["INFO", "tacit"])).unwrap();
    let name = info.lines().find_map(|line| line.strip_prefix("tacit_pace:")).unwrap();
    (name.to_owned(), client.info().number("tacit_pace_rate"))
}

/// The row `pace` of `tacit info`.
fn remembered(tacit: &Tacit) -> String {
    let info = succeeds(&mut tacit.command("info")).out;
    info.lines().find_map(|line| line.strip_prefix("pace")).unwrap().trim().to_owned()
}

fn number(tacit: &Tacit, field: &str) -> u64 {
    json(&mut tacit.command("info")).1[field].as_u64().unwrap()
}

/// A machine whose store has a record, and was last served at [`FIXED`].
fn with_fixed_store() -> Tacit {
    let tacit = with_store();
    let server = tacit.serve(&FIXED);
    set(&server, "kept", "1");
    server.stop();
    tacit
}

#[track_caller]
fn assert_is_fixed(tacit: &Tacit) {
    assert_eq!(remembered(tacit), "fixed --rate 300 (remembered)");
}

/// A file of this many small records.
fn records(tacit: &Tacit, count: u32) -> PathBuf {
    let line = |number| format!("{}\n", json!({ "key": format!("{number}"), "value": "v" }));
    file(tacit, "records.jsonl", (0..count).map(line).collect::<String>())
}

#[test]
fn a_store_that_was_never_given_a_pace_runs_in_bursts() {
    for tacit in [with_store(), golden::copy_of("records")] {
        let server = tacit.serve(&[]);
        assert_eq!(running(&server).0, "burst");
        assert_has(&server.log(), "Burst pace");
        assert_has(&server.log(), "when each burst starts");
        assert!(!server.log().contains("remembers"));
        assert_eq!(remembered(&tacit), "burst (the default)");
        assert_eq!(json(&mut tacit.command("info")).1["pace"]["remembered"], false);
    }
}

#[test]
fn a_pace_outlasts_a_crash_and_reaches_a_machine_that_never_saw_it() {
    for tacit in [with_store(), golden::copy_of("records")] {
        let elsewhere = tacit.on_another_machine();
        let mut server = tacit.serve(&FIXED);
        assert_has(&server.log(), "has changed from `burst` to `fixed --rate 300`");
        assert!(!server.log().contains(SHOWS_MORE));
        server.kill();

        let server = elsewhere.serve(&[]);
        assert_has(&server.log(), "The store remembers its pace, `fixed --rate 300`");
        assert_has(&server.log(), "Fixed pace: 300 accesses a second");
        assert_eq!(running(&server), ("fixed".into(), 300));
    }
}

#[test]
fn every_size_is_remembered() {
    let tacit = machine();
    let flags = "stepped --interval 50ms --read-batches 2 --read-batch-size 8 --write-batch-size 0 \
                 --window 1m30s";
    tacit.serve(&[vec!["--create", "--pace"], flags.split(' ').collect()].concat()).stop();
    assert_eq!(remembered(&tacit), format!("{flags} (remembered)"));
    let expected = json!({
        "name": "stepped", "remembered": true, "rate": null, "interval_seconds": 0.05, "read_batches": 2,
        "read_batch_size": 8, "write_batch_size": 0, "window_seconds": 90.0,
    });
    assert_eq!(json(&mut tacit.command("info")).1["pace"], expected);
    assert_eq!(running(&tacit.serve(&[])), ("stepped".into(), 160));
}

#[test]
fn a_change_to_a_pace_that_shows_more_is_warned_of_and_every_change_passes_the_audit() {
    let tacit = with_fixed_store();
    let trace = tacit.folder().join("trace");
    for (flags, shows_more) in [
        ("--pace stepped", true),
        ("--window 1min", true),
        ("--window 1h", false),
        ("--pace burst", true),
        ("--pace on-demand", true),
        ("--pace on-demand", false),
        ("--pace burst", false),
        ("--pace fixed", false),
    ] {
        let mut args: Vec<_> = flags.split(' ').collect();
        args.extend(["--trace", trace.to_str().unwrap()]);
        let server = tacit.serve(&args);
        assert_eq!(server.log().contains(SHOWS_MORE), shows_more, "{flags}: {}", server.log());
        assert_has(&remembered(&tacit), args[1].trim_end_matches("in"));
        server.stop();
    }
    assert_has(&findings(&tacit, &["trace"]), "pass  Shape:");
}

#[test]
fn the_record_that_first_brings_a_pace_in_passes_the_audit() {
    let tacit = with_store();
    let trace = tacit.folder().join("trace");
    let server = tacit.serve(&["--pace", "on-demand", "--trace", trace.to_str().unwrap()]);
    let client = &mut Client::connect(server.port());
    eventually("evictions", || {
        client.call(&[&["MGET"][..], &["absent"; 100]].concat());
        (client.info().number("tacit_evictions") > 20).then_some(())
    });
    server.stop();
    assert_sound(&findings(&tacit, &["trace"]));
}

#[test]
fn a_size_with_no_pace_changes_that_of_the_stores_own() {
    let tacit = with_fixed_store();
    for (flags, expected) in [
        ("--interval 50ms", "fixed --rate 300 --interval 50ms"),
        ("--rate 400", "fixed --rate 400 --interval 50ms"),
        ("--read-batch-size 14", "fixed --rate 400 --read-batch-size 14"),
        ("--pace fixed", "fixed"),
    ] {
        tacit.serve(&flags.split(' ').collect::<Vec<_>>()).stop();
        assert_eq!(remembered(&tacit), format!("{expected} (remembered)"));
    }
    assert_eq!(fails(serve(&tacit).args(["--window", "1min"]), "the pace is fixed"), 2);
    assert_eq!(fails(serve(&tacit).args(["--rate", "0.5"]), "clients give up"), 2);
    assert_eq!(remembered(&tacit), "fixed (remembered)");
    assert_eq!(fails(serve(&with_store()).args(["--rate", "500"]), "the pace is burst"), 2);
}

#[test]
fn a_standby_takes_over_at_the_pace_that_the_store_was_given_while_it_followed() {
    let tacit = with_store();
    let (first, elsewhere) = (tacit.serve(&[]), tacit.on_another_machine());
    let mut standby = elsewhere.serve(&["--standby"]);
    standby.signal(Signal::STOP);
    first.stop();
    let mut second = tacit.serve(&FIXED);
    standby.signal(Signal::CONT);
    standby.wait_for_line("the store's pace is now fixed").unwrap();
    second.kill();
    standby.wait_for_line("has taken the store over").unwrap();
    assert_eq!(running(&standby), ("fixed".into(), 300));
}

#[test]
fn a_standby_with_a_pace_changes_the_stores_only_when_it_takes_over() {
    let tacit = with_fixed_store();
    let (mut writer, elsewhere) = (tacit.serve(&[]), tacit.on_another_machine());
    let mut standby = elsewhere.serve(&["--standby", "--pace", "on-demand"]);
    assert_has(&standby.log(), "will change from `fixed --rate 300` to `on-demand`");
    assert_has(&standby.log(), SHOWS_MORE);
    assert_is_fixed(&tacit);
    writer.kill();
    standby.wait_for_line("has taken the store over").unwrap();
    assert_eq!(running(&standby), ("on-demand".into(), 0));
    assert_eq!(remembered(&elsewhere), "on-demand (remembered)");
}

fn wait_for_holder(site: &Process) {
    let client = &mut Client::connect(site.port());
    eventually("a holder", || (!client.call(&["GET", "any"]).starts_with(b"-")).then_some(()));
}

#[test]
fn a_site_follows_a_change_of_pace_as_a_guest_and_as_the_next_holder() {
    let tacit = with_store();
    let [second, third] = [(); 2].map(|()| tacit.on_another_machine());
    let holder = tacit.serve(&["--shared"]);
    wait_for_holder(&holder);
    let mut site = second.serve(&["--shared"]);
    site.signal(Signal::STOP);
    holder.stop();
    let mut holder = tacit.serve(&[&FIXED[..], &["--shared"]].concat());
    wait_for_holder(&holder);
    site.signal(Signal::CONT);
    site.wait_for_line("the store's pace is now fixed").unwrap();
    wait_for_holder(&site);

    holder.kill();
    site.wait_for_line("has taken the store over").unwrap();
    let guest = third.serve(&["--shared"]);
    wait_for_holder(&guest);
    assert_eq!(running(&guest), ("fixed".into(), 300));
}

#[test]
fn sites_need_no_flag() {
    let tacit = with_fixed_store();
    let elsewhere = tacit.on_another_machine();
    let sites = [&tacit, &elsewhere].map(|machine| machine.serve(&["--shared"]));
    for site in &sites {
        wait_for_holder(site);
        assert_has(&site.log(), "Fixed pace: 300 accesses a second");
        assert_eq!(running(site), ("fixed".into(), 300));
    }
}

#[test]
fn a_provider_that_takes_the_pace_away_is_found_out() {
    let tacit = with_elements();
    let before = files_in(tacit.store());
    tacit.serve(&FIXED).kill();

    // The log still has it, so a store that hides its manifests is served at that pace or not at all.
    fs::remove_dir_all(Path::new(tacit.store()).join("floor")).unwrap();
    let mut standby = tacit.serve(&["--standby"]);
    standby.wait_for_line("has taken the store over").unwrap();
    assert_eq!(running(&standby), ("fixed".into(), 300));
    standby.stop();

    restore(&tacit, &before);
    assert_eq!(fails(&mut serve(&tacit), "rolled back"), 4);
}

#[test]
fn work_on_the_whole_store_keeps_its_pace() {
    let tacit = with_fixed_store();
    let first_segment = Path::new(tacit.store()).join("log/0000000000000001");
    assert!(first_segment.exists());
    succeeds(tacit.command("grow").arg("--capacity=16MiB"));
    assert_is_fixed(&tacit);
    for flag in ["--add", "--drain"] {
        succeeds(tacit.command("stores").arg(flag).arg(tacit.folder().join("other")));
        assert_is_fixed(&tacit);
    }
    succeeds(&mut tacit.command("key rotate"));
    assert!(!first_segment.exists(), "the record that brought the pace in has been collected");
    assert_eq!(running(&tacit.serve(&[])), ("fixed".into(), 300));
}

#[test]
fn a_copy_of_a_store_has_its_pace() {
    let tacit = with_fixed_store();
    let (backups, new) = (tacit.folder().join("backups"), |name| tacit.folder().join(name));
    succeeds(tacit.command("backup").arg(&backups));
    succeeds(tacit.bare("restore").arg(&backups).arg(new("restored")));
    succeeds(tacit.command("rebuild").arg(new("rebuilt")));
    succeeds(tacit.command("rebuild").arg(new("resized")).arg("--capacity=2MiB"));
    succeeds(tacit.command("salvage").arg(new("salvaged")));
    for name in ["restored", "rebuilt", "resized", "salvaged"] {
        let copy = tacit.on_another_machine().with_store(new(name).display().to_string());
        assert_eq!(running(&copy.serve(&[])), ("fixed".into(), 300), "{name}");
    }
}

#[test]
fn a_remembered_pace_that_a_smaller_store_cannot_keep_is_refused_and_not_replaced() {
    let tacit = with_store();
    tacit.serve(&["--pace", "fixed", "--read-batch-size", "40"]).stop();
    let small = tacit.folder().join("small");
    succeeds(tacit.command("rebuild").arg(&small).arg("--capacity=16KiB"));
    let tacit = tacit.with_store(small.display().to_string());
    assert_eq!(fails(&mut serve(&tacit), "the store remembers a fixed pace"), 2);
    assert_eq!(running(&tacit.serve(&["--pace", "fixed", "--rate", "100"])).0, "fixed");
}

#[test]
fn an_import_runs_at_the_stores_pace() {
    let tacit = with_store();
    tacit.serve(&["--pace", "fixed", "--read-batch-size", "23", "--write-batch-size", "0"]).stop();
    let before = number(&tacit, "accesses");
    let printed = succeeds(tacit.command("import").arg(records(&tacit, 3)));
    assert_eq!(printed.err, "Imported 3 records.\n");
    let accesses = number(&tacit, "accesses") - before;
    assert!(accesses > 0 && accesses.is_multiple_of(23), "{accesses} are not whole batches");
}

#[test]
fn the_pace_of_an_import_is_not_remembered() {
    let tacit = with_fixed_store();
    let before = number(&tacit, "accesses");
    let import = |tacit: &Tacit, flags: &[&str]| {
        succeeds(tacit.command("import").arg(records(tacit, 3)).args(flags)).err
    };
    assert_has(&import(&tacit, &["--pace", "on-demand"]), SHOWS_MORE);
    assert!(number(&tacit, "accesses") - before < 10, "it was padded");
    let said = import(&tacit, &["--rate", "2000"]);
    assert_has(&said, "Importing at the pace `fixed --rate 2000`");
    assert!(!said.contains(SHOWS_MORE));
    assert_is_fixed(&tacit);

    let new = machine();
    import(&new, &["--create", "--pace", "on-demand"]);
    assert_eq!(remembered(&new), "burst (the default)");
}

#[test]
fn a_slow_import_first_says_how_long_it_will_take() {
    let tacit = with_fixed_store();
    let mut import = Process::spawn(tacit.command("import").arg(records(&tacit, 54_000)));
    let line = import.wait_for_line("this will take roughly 3m.").unwrap();
    assert_has(&line, "--pace burst");
}
