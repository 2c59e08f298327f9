//! `import`, from the file to the store. The rules for reading a file have unit tests.

use std::io::Write;

use super::*;

fn import(tacit: &Tacit, path: impl AsRef<Path>, key_column: &str) -> Command {
    let mut import = tacit.command("import");
    import.arg(path.as_ref()).args(["--key-column", key_column]);
    import
}

#[test]
fn the_samples_go_in_and_a_redis_client_reads_them() {
    let tacit = with_elements();
    let printed = succeeds(&mut import(&tacit, sample("parts.tsv"), "part"));
    assert_eq!((printed.out.as_str(), printed.err.as_str()), ("", "Imported 3 records.\n"));
    succeeds(&mut import(&tacit, sample("charts.jsonl"), "chart"));
    assert_eq!(contents(&tacit).len(), 11);

    let server = tacit.serve(&[]);
    let mut client = Client::connect(server.port());
    for (key, value) in [
        ("Be", r#"{"symbol":"Be","name":"Beryllium","number":"4","mass":"9.0122","note":""}"#),
        ("007", r#"{"part":"007","description":"bolt, zinc plated","size":"1/4\"","stock":"120"}"#),
        (
            "102",
            r#"{"chart":102,"ward":"süd","dose":1e-3,"serial":123456789012345678901234567890}"#,
        ),
    ] {
        let reply = String::from_utf8(client.call(&["GET", key])).unwrap();
        assert_eq!(reply, format!("${}\r\n{value}\r\n", value.len()));
    }
}

#[test]
fn a_spreadsheets_unicode_text_imports_as_the_clean_file_does() {
    let clean = with_store();
    succeeds(&mut import(&clean, sample("parts.tsv"), "part"));

    let saved = machine();
    let text = fs::read_to_string(sample("parts.tsv")).unwrap().replace("part\t", "Part \t");
    let text = format!("\u{feff}Stock\t\t\t\n\t\t\t\n{text}\t\t\t\n").replace('\n', "\t\r\n");
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let path = file(&saved, "Stock (copy).TXT", bytes);
    let printed = succeeds(import(&saved, path, "PART").arg("--create").args(SMALL));
    assert_has(&printed.err, "the header is on line 3");
    assert_has(&printed.err, "losing the key loses the data");
    assert_eq!(contents(&saved), contents(&clean));
}

#[test]
fn a_pipe_is_imported_and_replaces_only_its_own_keys() {
    let tacit = with_elements();
    for (name, text) in [("-", "symbol;state\nH;gas\n"), ("/dev/stdin", "{\"symbol\":\"He\"}")] {
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(text.as_bytes()).unwrap();
        drop(writer);
        succeeds(import(&tacit, name, "symbol").stdin(reader));
    }
    let stored = contents(&tacit);
    assert_eq!(stored["H"], r#"{"symbol":"H","state":"gas"}"#);
    assert_eq!(stored["He"], r#"{"symbol":"He"}"#);
    assert_eq!(stored.len(), 5);
}

#[test]
fn a_bad_file_is_refused_before_the_store_is_touched() {
    let tacit = with_elements();
    let before = files_in(tacit.store());
    let rows: String = (0..500).map(|n| format!("{n},x\n")).collect();
    let long_key = format!("{},x\n", "k".repeat(4097));
    for (last, cause) in [
        (&b"7,y\n"[..], r#"line 9 and line 502 have the same key, "7""#),
        (b"500,x,y\n", "line 502 has 3 cells"),
        (b",x\n", "line 502: the key is empty"),
        (b"500,\"x\n501,y\n", "line 502: a quote is not closed"),
        (b"500,\xe9\n", "line 502 is not valid UTF-8"),
        (long_key.as_bytes(), "line 502: the key has 4097 bytes"),
    ] {
        let path = file(&tacit, "bad.csv", [b"id,a\n", rows.as_bytes(), last].concat());
        fails(&mut import(&tacit, path, "id"), cause);
    }
    fails(tacit.command("import").arg(sample("elements.csv")), r#""symbol", "name", "number""#);
    fails(tacit.command("import").arg(sample("charts.jsonl")), "--key-column");
    fails(&mut import(&tacit, tacit.folder().join("absent.csv"), "id"), "absent.csv");
    fails(&mut import(&tacit, tacit.folder(), "id"), "it is a directory");
    assert!(files_in(tacit.store()) == before);
}

#[test]
fn a_bad_file_makes_no_store() {
    let tacit = machine();
    fails(import(&tacit, sample("parts.tsv"), "id").arg("--create"), "there is no column");
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn an_import_that_does_not_fit_changes_nothing() {
    let tacit = with_elements();
    let before = contents(&tacit);
    let charts = |count| {
        let rows: String = (0..count).map(|n| format!("{n},{}\n", "x".repeat(900))).collect();
        file(&tacit, "charts.csv", format!("id,text\nH,replaced\n{rows}"))
    };
    fails(&mut import(&tacit, charts(6000), "id"), "nothing was imported: the store would be full");
    assert_eq!(contents(&tacit), before);

    // The room that the failed import took is free again.
    succeeds(&mut import(&tacit, charts(3000), "id"));
    assert_eq!(contents(&tacit).len(), 3005);
}

#[test]
fn it_is_refused_with_advice_beside_a_running_server() {
    let tacit = with_store();
    let server = tacit.serve(&[]);
    fails(&mut import(&tacit, sample("parts.tsv"), "part"), "Stop it, import, and start it again");
    set(&server, "chart:1", "still served");
    assert_eq!(contents(&tacit).len(), 1);
}

#[test]
fn records_that_have_expired_are_left_out() {
    let tacit = with_elements();
    let before = contents(&tacit);
    let path = file(&tacit, "old.jsonl", r#"{"key":"H","value":"stale","expires_at_ms":1000}"#);
    assert_has(&succeeds(tacit.command("import").arg(path)).err, "left out 1 record");
    assert_eq!(contents(&tacit), before);
}

/// Imports lines of the export format.
fn restore_lines(tacit: &Tacit, lines: &[&str]) -> Command {
    let mut import = tacit.command("import");
    import.arg(file(tacit, "lines.jsonl", lines.join("\n")));
    import
}

#[test]
fn a_collection_is_replaced_whole_unless_its_successor_has_expired() {
    let tacit = with_store();
    let kept = r#"{"key":"d","set":["x"]}"#;
    let old = [
        r#"{"key":"a","hash":[["old","1"]]}"#,
        r#"{"key":"b","list":["old"]}"#,
        r#"{"key":"c","value":"old"}"#,
        kept,
    ];
    let new = [
        r#"{"key":"a","hash":[["new","2"]]}"#,
        r#"{"key":"b","value":"new"}"#,
        r#"{"key":"c","sorted_set":[["new",1.5]]}"#,
        r#"{"key":"d","set":["y"],"expires_at_ms":1}"#,
        r#"{"key":"d","part":2,"set":["z"],"expires_at_ms":1}"#,
    ];
    succeeds(&mut restore_lines(&tacit, &old));
    assert_has(&succeeds(&mut restore_lines(&tacit, &new)).err, "left out 1 record ");
    let exported = succeeds(&mut tacit.command("export")).out;
    assert_eq!(exported.lines().collect::<Vec<_>>(), [new[0], new[1], new[2], kept]);
}

#[test]
fn parts_out_of_order_and_repeated_members_are_refused() {
    let tacit = with_store();
    let before = files_in(tacit.store());
    let (first, misplaced) = (r#"{"key":"z","sorted_set":[["a",1]]}"#, "must come straight after");
    for (second, cause) in [
        (r#"{"key":"z","sorted_set":[["b",1]]}"#, "line 1 and line 2 have the same key"),
        (r#"{"key":"z","part":2,"sorted_set":[["a",2]]}"#, r#"member "a" already, from line 1"#),
        (r#"{"key":"h","hash":[["f","1"],["f","2"]]}"#, r#"member "f" already, from line 2"#),
        (
            r#"{"key":"z","part":3,"sorted_set":[["b",1]]}"#,
            "line 2: part 3 must come straight after",
        ),
        (r#"{"key":"y","part":2,"sorted_set":[["b",1]]}"#, misplaced),
        (r#"{"key":"z","part":2,"set":["b"]}"#, misplaced),
        (r#"{"key":"z","part":2,"sorted_set":[["b",1]],"expires_at_ms":1}"#, misplaced),
    ] {
        fails(&mut restore_lines(&tacit, &[first, second]), cause);
    }
    assert!(files_in(tacit.store()) == before);
}

#[test]
fn a_collection_that_does_not_fit_changes_nothing() {
    let tacit = with_store();
    let list = |len| format!(r#"{{"key":"l","list":{:?}}}"#, vec!["x".repeat(900); len]);
    succeeds(&mut restore_lines(&tacit, &[&list(1)]));
    fails(&mut restore_lines(&tacit, &[&list(6000)]), "the store would be full");
    assert_eq!(succeeds(&mut tacit.command("export")).out.trim_end(), list(1));
    // Neither the failed list nor a replaced one keeps its room.
    for _ in 0..3 {
        succeeds(&mut restore_lines(&tacit, &[&list(1500)]));
    }
}

#[test]
fn a_folder_is_not_imported_at_a_pace_that_shows_more_without_a_warning() {
    let tacit = with_elements();
    let folder = tacit.folder().join("tree");
    std::fs::create_dir(&folder).unwrap();
    std::fs::write(folder.join("name"), "text").unwrap();
    let printed = succeeds(tacit.command("import").arg(&folder).args(["--pace", "on-demand"]));
    assert_has(&printed.err, "shows the store more of this folder's size");
}
