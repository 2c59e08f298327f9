//! The table of exit statuses in `docs/reference/errors.md`.
//!
//! `backup.rs` has the statuses of backups and rebuilds, and `serve.rs` that of a takeover.

use crate::*;

#[track_caller]
fn status(command: &mut Command) -> i32 {
    command.output().unwrap().status.code().unwrap()
}

/// The status of `info` while a file is missing, or holds other bytes.
#[track_caller]
fn status_with(tacit: &Tacit, path: &Path, change: impl FnOnce(Vec<u8>) -> Option<Vec<u8>>) -> i32 {
    let whole = fs::read(path).unwrap();
    change(whole.clone())
        .map_or_else(|| fs::remove_file(path), |new| fs::write(path, new))
        .unwrap();
    let status = status(&mut tacit.command("info"));
    fs::write(path, whole).unwrap();
    status
}

#[test]
fn a_closed_output_pipe_is_0() {
    let (tacit, (reader, writer)) = (with_elements(), std::io::pipe().unwrap());
    drop(reader);
    assert_eq!(status(tacit.command("export").stdout(writer)), 0);
}

#[test]
fn a_missing_input_or_a_damaged_pin_is_1() {
    let tacit = with_elements();
    assert_eq!(status(tacit.command("import").arg(tacit.folder().join("absent"))), 1);
    assert_eq!(status_with(&tacit, &trusted(&tacit, "pin"), |pin| Some(vec![7; pin.len()])), 1);
}

#[test]
fn a_bad_command_flag_variable_or_config_is_2() {
    let tacit = machine();
    assert_eq!(status(&mut tacit.bare("no-such-command")), 2);
    assert_eq!(status(tacit.command("init").arg("--no-such-flag")), 2);
    assert_eq!(status(tacit.command("init").arg("--block-size=200")), 2);
    assert_eq!(status(tacit.command("init").env("TACIT_MEMORY", "lots")), 2);
    assert_eq!(status(tacit.command("init").arg("--config").arg(file(&tacit, "t", "x = 1"))), 2);
}

#[test]
fn a_missing_damaged_wrong_or_retired_key_is_3() {
    let tacit = with_store();
    let (path, other) = (trusted(&tacit, "key"), fs::read(trusted(&with_store(), "key")).unwrap());
    assert_eq!(status_with(&tacit, &path, |_| None), 3);
    assert_eq!(status_with(&tacit, &path, |key| Some(key[..key.len() / 2].into())), 3);
    assert_eq!(status_with(&tacit, &path, |_| Some(other)), 3);

    let left_behind = tacit.on_another_machine();
    succeeds(&mut tacit.command("key rotate"));
    assert_eq!(status(&mut left_behind.command("info")), 3);
}

#[test]
fn a_tampered_rolled_back_vanished_or_replaced_store_is_4() {
    let tacit = with_elements();
    let segments = files_in(Path::new(tacit.store()).join("log"));
    let (last, _) = segments.iter().rfind(|(_, bytes)| !bytes.is_empty()).unwrap();
    let flip = |mut segment: Vec<u8>| {
        segment[40] ^= 1;
        Some(segment)
    };
    assert_eq!(status_with(&tacit, last, flip), 4);

    let old = files_in(tacit.store());
    succeeds(tacit.command("import").arg(sample("elements.csv")).arg("--key-column=symbol"));
    restore(&tacit, &old);
    assert_eq!(fails(&mut tacit.command("info"), "rolled back"), 4);
    fs::remove_dir_all(tacit.store()).unwrap();
    assert_eq!(fails(&mut tacit.command("info"), "missing"), 4);
    let other = with_store();
    fs::rename(other.store(), tacit.store()).unwrap();
    assert_eq!(fails(&mut tacit.command("info"), "different store"), 4);
}

#[test]
fn a_store_that_refuses_is_5() {
    let tacit = machine();
    fs::write(tacit.store(), "a file in place of a directory").unwrap();
    assert_eq!(status(&mut tacit.command("info")), 5);
}

#[test]
fn a_store_in_use_is_6_and_a_clean_stop_is_0() {
    let tacit = with_store();
    let mut server = tacit.serve(&[]);
    assert_eq!(Process::spawn(&mut serve(&tacit)).wait().code(), Some(6));
    server.signal(tacit_harness::Signal::TERM);
    assert_eq!(server.wait().code(), Some(0));
}

#[test]
fn no_store_is_7() {
    assert_eq!(status(&mut machine().command("info")), 7);
}

#[test]
fn a_later_format_is_8() {
    let tacit = with_store();
    let later = |mut header: Vec<u8>| {
        header[4] = 200;
        Some(header)
    };
    assert_eq!(status_with(&tacit, &Path::new(tacit.store()).join("store"), later), 8);
}

#[test]
fn a_salvage_with_a_loss_is_9() {
    let tacit = golden::copy_of("records");
    fs::remove_dir_all(Path::new(tacit.store()).join("bucket")).unwrap();
    assert_eq!(status(tacit.command("salvage").arg(tacit.folder().join("new"))), 9);
}
