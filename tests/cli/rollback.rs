//! Machines whose pins may be stale.

use super::*;

const WARNING: &str = "cannot rule out a rollback";

#[test]
fn a_copy_of_the_trusted_folder_says_that_it_cannot_rule_out_a_rollback_and_when_the_store_was_written()
 {
    let tacit = with_store();
    let (copy, empty) = (tacit.on_another_machine(), files_in(tacit.store()));
    let server = tacit.serve(&[]);
    set(&server, "chart:1", "old");
    server.stop();
    let (old, own) = (files_in(tacit.store()), json(&mut tacit.command("info")).1);
    let server = tacit.serve(&[]);
    set(&server, "chart:1", "new");
    server.stop();
    assert!(!succeeds(&mut tacit.command("check")).err.contains(WARNING));
    let backups = tacit.folder().join("backups");
    assert_has(&succeeds(tacit.command("backup").arg(&backups)).out, "is verified");

    restore(&tacit, &old);
    let Printed { out, err } = succeeds(&mut copy.command("check"));
    assert_has(&err, WARNING);
    assert_has(&err, own["last_written"].as_str().unwrap());
    assert_has(&out, "cannot tell whether they are the latest");
    assert_eq!(fails(copy.command("backup").arg(&backups).arg("--keep=1"), "rolled back"), 4);
    let Printed { out, err } = succeeds(copy.command("backup").arg(copy.folder().join("backups")));
    assert!(err.contains(WARNING) && !out.contains("verified"), "{out}{err}");

    restore(&tacit, &empty);
    let server = copy.serve(&[]);
    assert!(
        server.log().contains(WARNING) && server.log().contains("it is empty"),
        "{}",
        server.log()
    );
    server.stop();
    assert!(!copy.serve(&[]).log().contains(WARNING));
}

#[test]
fn an_old_copy_that_is_put_back_over_the_trusted_folder_is_noticed() {
    let tacit = with_elements();
    let copy = tacit.on_another_machine();
    tacit_harness::run(tacit_harness::command("cp").arg("-RpT").args([copy.home(), tacit.home()]));
    assert_has(&succeeds(&mut tacit.command("info")).err, WARNING);
}

#[test]
fn a_live_writer_vouches_and_what_it_vouched_for_is_pinned() {
    let tacit = with_store();
    let copy = tacit.on_another_machine();
    let server = tacit.serve(&[]);
    set(&server, "chart:1", "old");
    let old = files_in(tacit.store());
    set(&server, "chart:1", "new");
    set(&server, "chart:2", "new");
    let (status, report) = json(&mut copy.command("check"));
    assert_eq!((status, &report["pinned"]), (0, &true.into()));
    server.stop();
    restore(&tacit, &old);
    assert_eq!(fails(&mut copy.command("info"), "rolled back"), 4);
}

#[test]
fn a_standby_that_no_writer_has_vouched_to_says_so_when_it_takes_over() {
    let tacit = with_elements();
    let copy = tacit.on_another_machine();
    let mut server = copy.serve(&["--standby"]);
    server.wait_for_line("has taken the store over").unwrap();
    assert_has(&server.log(), WARNING);

    let mut second = tacit.serve(&["--standby"]);
    // Each probe that follows its first request shows that an earlier one was answered.
    let (calls, mut probes) =
        (Path::new(tacit.store()).join("call"), std::collections::BTreeSet::new());
    tacit_harness::eventually("probes", || {
        let found =
            fs::read_dir(&calls).unwrap().flatten().filter_map(|it| fs::read(it.path()).ok());
        probes.extend(found);
        (probes.len() > 4).then_some(())
    });
    server.kill();
    second.wait_for_line("has taken the store over").unwrap();
    assert!(!second.log().contains(WARNING), "{}", second.log());
}

#[test]
fn a_rotation_says_so_before_it_makes_a_copy_the_last_writer_and_an_empty_store_is_never_verified()
{
    let tacit = with_store();
    assert_has(&succeeds(&mut tacit.command("check")).err, "it is empty");
    assert_has(&succeeds(&mut tacit.on_another_machine().command("key rotate")).err, WARNING);
}
