//! Redis's data through `import` and `export`. The format itself has unit tests in `crates/rdb`.

use std::fs::File;

use super::*;

/// An export that has a library, two databases, a stream with readers, and an empty stream.
const EXPORT: &str = r##"{"library":"wards","code":"#!lua name=wards\nredis.register_function('first', function() return 'east' end)"}
{"key":"a","value":"zero"}
{"key":"long","sorted_set":[["LONG",1.5]]}
{"key":"a","db":3,"value":"three","expires_at_ms":4102444800123}
{"key":"empty","db":3,"stream":[{"state":{"last_id":"9-9","max_deleted_id":"0-0","entries_added":1}}]}
{"key":"jobs","db":15,"stream":[{"entry":{"id":"1-5","fields":[["f","v"],["f",{"base64":"/w=="}]]}},{"group":{"name":"all","last_id":"2-0","entries_read":2}},{"consumer":{"group":"all","name":"ann","seen_at_ms":3000}},{"pending":{"group":"all","id":"2-0","consumer":"ann","delivered_at_ms":2000,"deliveries":7}},{"state":{"last_id":"2-0","max_deleted_id":"2-0","entries_added":2}}]}
"##;

fn dump(name: &str) -> PathBuf {
    sample("dumps").join(name)
}

fn import(tacit: &Tacit, source: impl AsRef<Path>) -> Command {
    let mut import = tacit.command("import");
    import.arg(source.as_ref());
    import
}

fn export(tacit: &Tacit) -> String {
    succeeds(&mut tacit.command("export")).out
}

/// Exports a store as a dump, and returns the dump's path and what the command said.
fn export_dump(tacit: &Tacit) -> (PathBuf, String) {
    let path = tacit.folder().join("dump.rdb");
    let printed = succeeds(tacit.command("export").args(["--format", "rdb", "-o"]).arg(&path));
    (path, printed.err)
}

#[test]
fn each_servers_dump_goes_in_and_a_client_reads_it() {
    for server in ["redis-6.2", "redis-7.0", "redis-7.4", "redis-8.8", "valkey-9.1"] {
        let tacit = with_store();
        let piped = File::open(dump(&format!("{server}.rdb"))).unwrap();
        let said = succeeds(import(&tacit, "-").stdin(piped)).err;
        let library = if server == "redis-6.2" { "" } else { ", with 1 library of functions" };
        assert_eq!(said, format!("Imported 22 records{library}.\n"));
        let exported = export(&tacit);
        for part in [
            r#"{"key":"expiring","value":"soon","expires_at_ms":4102444800123}"#,
            r#"{"key":"hash:small","hash":[["age","36"],["name","Ada"]]}"#,
            r#""id":"3-0","consumer":"bob","delivered_at_ms":2000,"deliveries":7}"#,
            r#"{"key":"text","db":15,"value":"fifteen"}"#,
        ] {
            assert_has(&exported, part);
        }

        let server = tacit.serve(&[]);
        let mut client = Client::connect(server.port());
        assert_eq!(client.call(&["XLEN", "stream"]), b":4\r\n");
        assert_eq!(client.call(&["SISMEMBER", "set:large", &"e".repeat(5000)]), b":1\r\n");
        assert_eq!(client.call(&["SELECT", "15"]), b"+OK\r\n");
        assert_eq!(client.call(&["GET", "text"]), b"$7\r\nfifteen\r\n");
    }
}

#[test]
fn databases_streams_and_libraries_come_back_through_both_formats() {
    let (first, second) = (with_store(), with_store());
    let text = EXPORT.replace("LONG", &"m".repeat(70_000));
    succeeds(&mut import(&first, file(&first, "all.jsonl", &text)));
    assert_eq!(export(&first), text);

    let (path, said) = export_dump(&first);
    assert_eq!(said, "Exported 5 records, with 1 library of functions.\n");
    succeeds(&mut import(&second, path));
    assert_eq!(export(&second), text);
}

#[test]
fn what_cannot_be_held_is_refused_by_name_before_the_store_is_touched() {
    let tacit = with_elements();
    let before = files_in(tacit.store());
    let whole = fs::read(dump("redis-7.0.rdb")).unwrap();
    for (path, cause) in [
        (dump("module.rdb"), r#"key "faces" in database 2: its type is vectorset"#),
        (dump("array.rdb"), r#"key "beds" in database 0: Tacit cannot hold the type array"#),
        (dump("database-16.rdb"), r#"key "far" in database 16: Tacit has only"#),
        (dump("field-expiry-packed.rdb"), r#"key "visit" in database 0: Tacit cannot hold a hash"#),
        (dump("appendonly.aof.1.base.rdb"), "append-only file. Start Redis on it"),
        (dump("appendonly.aof.1.incr.aof"), "append-only file does. Start Redis on it"),
        (dump("appendonly.aof.manifest"), "append-only file does. Start Redis on it"),
        (file(&tacit, "cut.rdb", &whole[..whole.len() - 1]), "it is cut short"),
        (file(&tacit, "empty.rdb", ""), "does not start as one"),
        (file(&tacit, "new.rdb", b"REDIS0042\xff"), "version 42"),
        (file(&tacit, "dump.rdb.gz", b"\x1f\x8b\x08"), "gzip -dc FILE"),
    ] {
        fails(&mut import(&tacit, path), cause);
    }
    let keyed = ["--key-column", "id"];
    fails(import(&tacit, dump("redis-7.0.rdb")).args(keyed), "Leave out --key-column");
    assert!(files_in(tacit.store()) == before);
}

#[test]
fn repeats_are_found_within_a_database_and_within_a_stream() {
    let tacit = machine();
    let (library, entry) =
        (EXPORT.lines().next().unwrap(), r#"{"entry":{"id":"1-1","fields":[["f","v"]]}}"#);
    let group = r#"{"group":{"name":"all","last_id":"0-0"}}"#;
    let string = |db| format!("{{\"key\":\"a\",\"db\":{db},\"value\":\"\"}}\n");
    for (text, cause) in [
        ([2, 0, 2].map(string).concat(), r#"line 1 and line 3 have the same key, "a""#),
        (format!("{library}\n{library}"), r#"line 2: the library "wards" is there twice"#),
        (format!(r#"{{"key":"s","stream":[{entry},{entry}]}}"#), "line 1: the stream's entry 1-1"),
        (format!(r#"{{"key":"s","stream":[{group},{group}]}}"#), "has a group twice"),
        (
            r#"{"key":"l","list":["a"]}|{"key":"l","db":1,"part":2,"list":["b"]}"#
                .replace('|', "\n"),
            "line 2: part 2 must come straight after part 1",
        ),
    ] {
        fails(&mut import(&tacit, file(&tacit, "bad.jsonl", text)), cause);
    }
}

#[test]
fn a_function_whose_name_is_taken_is_refused() {
    let (tacit, wards) = (with_store(), EXPORT.lines().next().unwrap());
    let rooms = wards.replace("wards", "rooms").replace("first", "FIRST");
    let both = file(&tacit, "both.jsonl", format!("{wards}\n{rooms}"));
    fails(&mut import(&tacit, both), r#"line 2: the libraries "wards" and "rooms" both have"#);
    for _ in 0..2 {
        succeeds(&mut import(&tacit, file(&tacit, "wards.jsonl", wards)));
    }
    let rooms = file(&tacit, "rooms.jsonl", rooms);
    fails(&mut import(&tacit, rooms), r#""rooms" and "wards" both have the function "first""#);
}

#[test]
fn a_dump_says_that_it_leaves_out_a_disk() {
    let tacit = with_store();
    assert_eq!(export_dump(&tacit).1, "Exported 0 records.\n");
    let disk = r#"{"disk":true,"size":4096,"stored":0}"#;
    succeeds(&mut import(&tacit, file(&tacit, "disk.jsonl", disk)));
    assert_has(
        &export_dump(&tacit).1,
        "warning: the store has files or a disk, which are left out",
    );
}

#[test]
fn a_bad_address_is_refused_without_its_password() {
    let tacit = machine();
    for address in [
        "redis://:hunter2@127.0.0.1:port",
        "redis://:hunter2@127.0.0.1:1/first",
        "redis://:hunter2@127.0.0.1:1?protocol=3",
        "redis+sentinel://:hunter2@127.0.0.1:1",
    ] {
        let output = import(&tacit, address).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap();
        assert_has(&said, "error: write the address as redis://");
        assert!(!output.status.success() && !said.contains("hunter2"), "{said}");
    }
}

#[test]
fn a_cluster_refuses_all_but_strings_in_database_0() {
    let tacit = machine();
    let numbered = file(&tacit, "numbered.jsonl", r#"{"key":"a","db":1,"value":""}"#);
    for (path, cause) in [
        (numbered, "line 1: a cluster has only database 0"),
        (dump("redis-7.0.rdb"), r#"library "wards": a cluster holds only strings"#),
        (dump("released-entry.rdb"), r#"key "jobs": a cluster holds only strings"#),
    ] {
        fails(tacit.command("cluster import").arg(path).arg("--create"), cause);
    }
}
