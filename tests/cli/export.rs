//! `export`, and reading a store beside its server.

use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
fn binary_keys_values_and_expiry_times_round_trip_exactly() {
    let source = with_store();
    let large: Vec<u8> = (0..100_000u32).map(|n| (n % 251) as u8).collect();
    let server = source.serve(&[]);
    let mut client = Client::connect(server.port());
    let commands: [&[&[u8]]; 5] = [
        &[b"SET", b"", b""],
        &[b"SET", "Ø".as_bytes(), b"two\r\nlines\0", b"PXAT", b"4102444800123"],
        &[b"SET", b"\xfe", b"\xff\0"],
        &[b"SET", &[0xff; 4096], &large],
        &[b"SET", b"expired", b"gone", b"PXAT", b"1"],
    ];
    commands.iter().for_each(|command| assert_eq!(client.call(command), b"+OK\r\n"));
    server.stop();

    let exported = succeeds(&mut source.command("export"));
    assert_eq!(exported.err, "Exported 4 records.\n");
    let expected = [
        r#"{"key":"","value":""}"#,
        r#"{"key":"Ø","value":"two\r\nlines\u0000","expires_at_ms":4102444800123}"#,
        r#"{"key_base64":"/g==","value_base64":"/wA="}"#,
    ];
    assert_eq!(exported.out.lines().take(3).collect::<Vec<_>>(), expected);

    let copy = with_store();
    succeeds(copy.command("import").arg(file(&copy, "backup", &exported.out)));
    assert!(succeeds(&mut copy.command("export")).out == exported.out);
    let server = copy.serve(&[]);
    let reply = Client::connect(server.port()).call(&[b"GET", &[0xff; 4096][..]]);
    assert!(reply == [b"$100000\r\n", &large[..], b"\r\n"].concat());
}

#[test]
fn an_empty_store_round_trips() {
    let tacit = with_store();
    let exported = succeeds(&mut tacit.command("export")).out;
    assert_eq!(exported, "");
    let imported = succeeds(tacit.command("import").arg(file(&tacit, "all.jsonl", exported)));
    assert_has(&imported.err, "Imported 0 records");
}

#[test]
fn export_and_info_work_beside_a_running_server() {
    let tacit = with_elements();
    let server = tacit.serve(&[]);
    set(&server, "C", "carbon");
    assert_eq!(contents(&tacit)["C"], "carbon");
    assert_has(&succeeds(&mut tacit.command("info")).out, "keys         6 ");
    set(&server, "N", "nitrogen");
    server.stop();
}

#[test]
fn a_closed_pipe_ends_the_output_quietly() {
    let tacit = with_elements();
    for command in ["export", "info"] {
        let (_, closed) = std::io::pipe().unwrap();
        assert_eq!(succeeds(tacit.command(command).stdout(closed)).err, "");
        let (_, closed) = std::io::pipe().unwrap();
        assert_ne!(succeeds(tacit.command(command).stderr(closed)).out, "");
    }
}

#[test]
fn an_output_file_is_private_and_whole_or_untouched() {
    let tacit = with_elements();
    let export = |path: &Path| {
        let mut export = tacit.command("export");
        export.arg("--output").arg(path).current_dir(tacit.folder());
        export
    };
    assert_eq!(succeeds(&mut export(Path::new("all.jsonl"))).out, "");
    let path = tacit.folder().join("all.jsonl");
    assert_eq!(fs::read_to_string(&path).unwrap(), succeeds(&mut tacit.command("export")).out);
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    fs::remove_file(trusted(&tacit, "key")).unwrap();
    let before = files_in(tacit.folder());
    fails(&mut export(&path), "key to this store is missing");
    fails(&mut export(&Path::new(tacit.store()).join("all.jsonl")), "inside the store");
    fails(&mut export(tacit.home()), "not a regular file");
    assert!(files_in(tacit.folder()) == before);
}
