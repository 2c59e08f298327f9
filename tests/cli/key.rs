//! `tacit key`, and passphrases.

use std::os::unix::fs::PermissionsExt;

use super::*;

fn with(tacit: &Tacit, command: &str, passphrase: &str) -> Command {
    let mut command = tacit.command(command);
    command.arg("--passphrase-file").arg(file(tacit, "passphrase", passphrase));
    command
}

#[test]
fn a_passphrase_is_needed_however_it_is_saved_and_can_be_changed_or_removed() {
    let tacit = machine();
    succeeds(with(&tacit, "init", "zoë's horse\n").args(SMALL));
    assert_eq!(fs::metadata(trusted(&tacit, "key")).unwrap().permissions().mode() & 0o777, 0o600);
    assert_eq!(fails(serve(&tacit).arg("--create"), "has a passphrase. Give --passphrase-file"), 3);
    assert_eq!(fails(&mut with(&tacit, "info", "zoe's horse"), "the passphrase does not open"), 3);
    assert_eq!(fails(&mut with(&tacit, "info", "\nzoë's horse"), "must be on the first line"), 3);
    assert_eq!(
        fails(tacit.command("info").arg("--passphrase-file=/dev/zero"), "limit of 64 KiB"),
        3
    );
    assert_eq!(
        fails(tacit.command("info").arg("--passphrase-command=echo x; exit 4"), "command failed"),
        3
    );
    assert_eq!(
        fails(tacit.command("info").env("TACIT_PASSPHRASE", "x"), "TACIT_PASSPHRASE_FILE"),
        2
    );
    succeeds(&mut with(&tacit, "info", "\u{feff}zoe\u{308}'s horse\r\nuser: zoe\r\n"));

    let change = |old, new| {
        let mut change = with(&tacit, "key passphrase", old);
        change.arg("--new-passphrase-file").arg(file(&tacit, "new", new));
        change
    };
    fails(&mut change("wrong", "second"), "does not open");
    fails(&mut change("zoë's horse", " "), "empty");
    succeeds(&mut change("zoë's horse", "second"));
    fails(&mut with(&tacit, "info", "zoë's horse"), "does not open");
    set(&tacit.serve(&["--passphrase-command", "echo second"]), "k", "v");
    succeeds(&mut with(&tacit, "key rotate", "second"));
    fails(&mut tacit.command("info"), "has a passphrase");
    succeeds(with(&tacit, "key passphrase", "second").arg("--remove"));
    assert_eq!(contents(&tacit)["k"], "v");
}

#[test]
fn the_recovery_key_replaces_a_lost_damaged_or_locked_key_file() {
    let tacit = with_elements();
    let (expected, key) = (contents(&tacit), succeeds(&mut tacit.command("key show")).out);
    let recover = |text: &str| {
        let mut recover = tacit.command("key recover");
        recover.stdin(fs::File::open(file(&tacit, "paper", text)).unwrap());
        recover
    };
    let mut text = fs::read(trusted(&tacit, "key")).unwrap();
    text[40] = if text[40] == b'0' { b'1' } else { b'0' };
    fs::write(trusted(&tacit, "key"), text).unwrap();
    assert_eq!(
        fails(
            serve(&tacit).arg("--create"),
            "is damaged. Put your copy back, or run `tacit key recover`"
        ),
        3
    );
    assert_eq!(fails(&mut recover(&key[..40]), "cut short"), 3);
    fails(&mut recover(&succeeds(&mut with_store().command("key show")).out), "another store's");
    succeeds(recover(&key.to_lowercase()).arg("--passphrase-command=echo forgotten"));
    fails(&mut tacit.command("info"), "has a passphrase");
    succeeds(&mut recover(&key));
    assert_eq!(contents(&tacit), expected);
    fs::remove_dir_all(tacit.home()).unwrap();
    succeeds(&mut recover(&key));
    assert_eq!(contents(&tacit), expected);
}

#[test]
fn a_rotation_over_several_stores_locks_the_old_key_out() {
    let tacit = with_elements();
    succeeds(tacit.command("stores").arg("--add").arg(tacit.folder().join("second")));
    let (expected, stale) = (contents(&tacit), tacit.on_another_machine());
    let server = tacit.serve(&[]);
    for machine in [&tacit, &stale] {
        assert_eq!(fails(&mut machine.command("key rotate"), "Stop it"), 6);
        assert_eq!(
            fails(
                machine.command("import").arg(sample("elements.csv")).arg("--key-column=symbol"),
                "Stop it, import"
            ),
            6
        );
    }
    server.stop();
    // A key that cannot be printed must not become the store's.
    let unprinted =
        tacit.command("key rotate").stdout(fs::File::create("/dev/full").unwrap()).output();
    assert!(!unprinted.unwrap().status.success() && contents(&stale) == expected);

    let key = succeeds(&mut tacit.command("key rotate")).out;
    assert_eq!(key, succeeds(&mut tacit.command("key show")).out);
    for (path, bytes) in
        files_in(tacit.store()).into_iter().chain(files_in(tacit.folder().join("second")))
    {
        let has_old_key =
            bytes.windows(8).any(|it| it.starts_with(b"TCT") && it[4..] == [1, 0, 0, 0]);
        assert!(!has_old_key || bytes.len() < 200, "{path:?}");
    }
    assert_eq!(fails(&mut serve(&stale), "run `tacit key recover` here"), 3);
    succeeds(stale.command("key recover").arg("--from").arg(file(&stale, "paper", key)));
    assert_eq!(contents(&stale), expected);
    assert_eq!(json(&mut stale.command("stores")).1["stores"].as_array().unwrap().len(), 2);

    let trace = tacit.folder().join("trace");
    let server = tacit.serve(&["--trace", trace.to_str().unwrap()]);
    (0..200).for_each(|_| set(&server, "k", "v"));
    server.stop();
    assert_eq!(json(tacit.bare("audit").arg(trace)).1["passed"], true);
}
