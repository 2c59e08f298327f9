//! What the audit log holds.

use std::fs;

use serde_json::{Value, json};

use crate::rights::USERS;
use crate::{Fixture, run};

const AUDIT: &str = "[audit]\npath = 'audit.jsonl'\n";

fn text(server: &Fixture) -> String {
    fs::read_to_string(server.folder.path().join("audit.jsonl")).expect("a log of text")
}

/// The log's lines, without the fields that say when and from where.
fn events(server: &Fixture) -> Value {
    let event = |line| {
        let mut fields: serde_json::Map<_, _> = serde_json::from_str(line).expect("an object");
        let [time, address, client] = ["time", "address", "client"].map(|name| fields.remove(name));
        let text = |field: Option<Value>| field.and_then(|field| field.as_str().map(String::from));
        assert!(text(time).is_some_and(|time| humantime::parse_rfc3339(&time).is_ok()));
        assert!(text(address).is_some_and(|address| address.starts_with("127.0.0.1:")));
        assert!(client.is_some_and(|client| client.is_u64()));
        Value::Object(fields)
    };
    text(server).lines().map(event).collect()
}

#[test]
fn it_says_who_touched_which_key_and_who_was_refused() {
    let server = Fixture::configured(&format!("{AUDIT}{USERS}"));
    let client = &mut server.connect();
    run(client, "PING; GET chart:0; AUTH hidden hidden; AUTH nurse hidden; AUTH nurse secret");
    run(client, "MSET chart:1 hidden chart:2 hidden; ECHO hidden; WATCH chart:1");
    run(client, "MULTI; GET chart:1; APPEND chart:2 hidden; EXEC; MULTI; DEL chart:3; DISCARD");
    run(client, "SET pay:1 hidden; FLUSHALL");
    run(client, "KEYS c*; SCAN 0; SCAN 0 MATCH a COUNT 5 MATCH b");
    assert_eq!(
        events(&server),
        json!([
            {"user": null, "command": "get", "keys": ["chart:0"], "refused": true},
            {"user": null, "command": "auth", "refused": true},
            {"user": "nurse", "command": "auth", "refused": true},
            {"user": "nurse", "command": "auth"},
            {"user": "nurse", "command": "mset", "keys": ["chart:1", "chart:2"]},
            {"user": "nurse", "command": "watch", "keys": ["chart:1"]},
            {"user": "nurse", "command": "get", "keys": ["chart:1"]},
            {"user": "nurse", "command": "append", "keys": ["chart:2"]},
            {"user": "nurse", "command": "set", "keys": ["pay:1"], "refused": true},
            {"user": "nurse", "command": "flushall", "refused": true},
            {"user": "nurse", "command": "keys", "pattern": "c*"},
            {"user": "nurse", "command": "scan", "pattern": "*"},
            {"user": "nurse", "command": "scan", "pattern": "b"},
        ])
    );
}

#[test]
fn it_has_the_bounds_of_a_range_and_every_key_that_a_script_reaches() {
    let server = Fixture::configured(&format!("{AUDIT}{USERS}"));
    server.db.set(b"chart:2", "hidden").unwrap();
    let script = "redis.call('set', KEYS[1], ARGV[1]) redis.call('get', 'chart:2') \
                  redis.pcall('get', 'pay:1')";
    let commands = format!("RANGE a b LIMIT 5; EVAL \"{script}\" 1 chart:1 hidden");
    assert_eq!(run(&mut server.log_in("nurse"), &commands), "*0; $-1");
    assert_eq!(
        events(&server),
        json!([
            {"user": "nurse", "command": "auth"},
            {"user": "nurse", "command": "range", "bounds": ["a", "b"]},
            {"user": "nurse", "command": "eval", "keys": ["chart:1"]},
            {"user": "nurse", "command": "get", "keys": ["chart:2"], "script": true},
            {"user": "nurse", "command": "get", "keys": ["pay:1"], "script": true, "refused": true},
        ])
    );
}

#[test]
fn it_names_the_other_database_that_a_command_reaches() {
    let server = Fixture::configured(AUDIT);
    let script = r#"EVAL "redis.call('move', KEYS[1], '3')" 1 a"#;
    run(&mut server.connect(), &format!("MOVE a 1; COPY a b DB 2 REPLACE; SWAPDB 0 1; {script}"));
    assert_eq!(
        events(&server),
        json!([
            {"user": "default", "command": "move", "keys": ["a"], "to_db": 1},
            {"user": "default", "command": "copy", "keys": ["a", "b"], "to_db": 2},
            {"user": "default", "command": "swapdb", "swapped": [0, 1]},
            {"user": "default", "command": "eval", "keys": ["a"]},
            {"user": "default", "command": "move", "keys": ["a"], "to_db": 3, "script": true},
        ])
    );
}

#[test]
fn a_key_cannot_forge_a_line_or_pass_for_another() {
    let server = Fixture::configured(AUDIT);
    let keys: [&[u8]; 5] =
        [b"a\"}\n{\x1b", "zoë".as_bytes(), b"\xff\0", br#"{"hex":"ff00"}"#, "\u{2028}".as_bytes()];
    server.connect().call(&[&[&b"MGET"[..]], &keys[..]].concat());
    let keys =
        json!(["a\"}\n{\x1b", "zoë", {"hex": "ff00"}, r#"{"hex":"ff00"}"#, {"hex": "e280a8"}]);
    assert_eq!(events(&server), json!([{"user": "default", "command": "mget", "keys": keys}]));
    assert!(!text(&server).trim_end().contains(char::is_control));
}

#[test]
fn characters_that_cannot_be_seen_are_shown_in_hexadecimal() {
    let server = Fixture::configured(AUDIT);
    server.connect().call(&["MGET", "\u{200b}", "\u{61c}"]);
    assert_eq!(events(&server)[0]["keys"], json!([{"hex": "e2808b"}, {"hex": "d89c"}]));
}

#[test]
fn neither_strangers_nor_a_script_can_make_it_grow_without_bound() {
    let server = Fixture::configured(&format!("{AUDIT}{USERS}"));
    for _ in 0..10 {
        run(&mut server.connect(), &["GET a"; 1000].join("; "));
    }
    assert!((200_000..=256 << 10).contains(&text(&server).len()));
    let client = &mut server.log_in("nurse");
    let mut calls = |count, key_bytes| {
        let call = format!("redis.pcall('get', i .. ('x'):rep({key_bytes}))");
        run(client, &format!("EVAL \"for i = 1, {count} do {call} end\" 0"))
    };
    assert!(calls(100, 1_000_000).contains("limit of 4 KiB"));
    assert!(text(&server).len() < 300_000);
    assert!(calls(20_000, 4000).starts_with("-ERR the script was stopped"));
    assert!(text(&server).len() < 70 << 20);
}

#[test]
fn a_deleted_file_is_begun_anew() {
    let server = Fixture::configured(AUDIT);
    fs::remove_file(server.folder.path().join("audit.jsonl")).unwrap();
    run(&mut server.connect(), "GET a");
    assert_eq!(events(&server), json!([{"user": "default", "command": "get", "keys": ["a"]}]));
}

#[test]
fn a_pipeline_of_several_epochs_is_recorded_once_and_in_order() {
    let server = Fixture::configured(AUDIT);
    // Long keys cost many accesses.
    let keys: Vec<String> = (0..300).map(|n| format!("{n:04096}")).collect();
    run(&mut server.connect(), &format!("GET {}", keys.join("; GET ")));
    let event = |key| json!({"user": "default", "command": "get", "keys": [key]});
    assert!(events(&server) == keys.iter().map(event).collect::<Value>());
}
