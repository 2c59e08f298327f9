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
fn collections_round_trip_exactly() {
    let source = with_store();
    let server = source.serve(&[]);
    let mut client = Client::connect(server.port());
    let commands = [
        r#"HSET h f v "\xfe" "\xff" empty """#,
        r#"RPUSH l b "" b "\xff""#,
        "LPUSH l a",
        r#"SADD s base64 "\xfe" """#,
        r#"ZADD z inf top -inf "\xfe" 0.1 a 0.1 b 3 c"#,
        "PEXPIREAT z 4102444800123",
        "SADD gone a",
        "PEXPIREAT gone 1",
    ];
    for command in commands {
        client.send_raw(format!("{command}\r\n").as_bytes());
        assert!(client.read().unwrap().starts_with(b":"), "{command}");
    }
    server.stop();

    let exported = succeeds(&mut source.command("export"));
    let expected = [
        r#"{"key":"h","hash":[["empty",""],["f","v"],[{"base64":"/g=="},{"base64":"/w=="}]]}"#,
        r#"{"key":"l","list":["a","b","","b",{"base64":"/w=="}]}"#,
        r#"{"key":"s","set":["","base64",{"base64":"/g=="}]}"#,
        concat!(
            r#"{"key":"z","sorted_set":[[{"base64":"/g=="},"-inf"],["a",0.1],["b",0.1],["c",3.0],"#,
            r#"["top","inf"]],"expires_at_ms":4102444800123}"#
        ),
    ];
    assert_eq!(exported.out.lines().collect::<Vec<_>>(), expected);

    let copy = with_store();
    succeeds(copy.command("import").arg(file(&copy, "backup", &exported.out)));
    assert_eq!(succeeds(&mut copy.command("export")).out, exported.out);
    let server = copy.serve(&[]);
    let mut client = Client::connect(server.port());
    for (command, reply) in [
        ("HGET h f", "$1\r\nv"),
        ("LPUSH l x", ":6"),
        ("LINDEX l 1", "$1\r\na"),
        ("SADD s base64 new", ":1"),
        ("ZINCRBY z -4 c", "$2\r\n-1"),
        ("ZRANK z top", ":4"),
        ("SADD other a", ":1"),
        ("SCARD other", ":1"),
    ] {
        let found = client.call(&command.split(' ').collect::<Vec<_>>());
        assert_eq!(String::from_utf8_lossy(&found).trim_end(), reply, "{command}");
    }
}

#[test]
fn large_collections_round_trip_in_parts() {
    let roomy = || {
        let tacit = machine();
        succeeds(tacit.command("init").args(["--capacity", "32MiB"]));
        tacit
    };
    let source = roomy();
    let server = source.serve(&[]);
    let mut client = Client::connect(server.port());
    // More elements than a load sends at once, and values of which a part has room for one.
    let numbers: Vec<String> = (0..20_000).map(|n| n.to_string()).collect();
    let long = vec!["v".repeat(600_000); 3];
    for (command, key, words) in [
        ("HSET", "h", &numbers[..5000]),
        ("RPUSH", "l", &numbers),
        ("RPUSH", "long", &long),
        ("ZADD", "z", &numbers),
    ] {
        let reply = client.call(&[&[command.to_owned(), key.to_owned()], words].concat());
        assert!(reply.starts_with(b":"), "{command}");
    }
    server.stop();

    let exported = succeeds(&mut source.command("export"));
    assert_eq!(exported.err, "Exported 4 records.\n");
    assert_eq!(exported.out.lines().count(), 3 + 20 + 3 + 10);
    assert_has(&exported.out, r#"{"key":"l","part":20,"list":["19000","19001","#);
    let copy = roomy();
    let imported = succeeds(copy.command("import").arg(file(&copy, "backup", &exported.out)));
    assert_eq!(imported.err, "Imported 4 records.\n");
    assert!(succeeds(&mut copy.command("export")).out == exported.out);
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
