//! Hashes, and the life of a collection's key.

use std::collections::BTreeSet;

use tacit_harness::{Client, Value, eventually};

use crate::accesses::cost;
use crate::{Fixture, run};

fn fill(client: &mut Client, key: &str, fields: usize) {
    let pairs = (0..fields).flat_map(|n| [format!("f{n}"), format!("v{n}")]);
    let request: Vec<_> = ["HSET".into(), key.into()].into_iter().chain(pairs).collect();
    assert_eq!(client.call(&request), format!(":{fields}\r\n").as_bytes());
}

fn texts(reply: &Value) -> Vec<&str> {
    reply.items().iter().map(Value::text).collect()
}

#[test]
fn one_field_costs_the_same_in_any_hash_found_or_not() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    fill(client, "large", 20_000);
    let long = format!("HSET K {} 1", "f".repeat(57));
    for (command, accesses) in [
        ("HGET K a", 2),
        ("HMGET K a b a", 4),
        ("HSET K a 1", 2),
        ("HSET K a 1 b 2 a 3", 4),
        (&long, 3),
        ("HSETNX K a 1", 2),
        ("HDEL K a", 2),
        ("HDEL K a b", 3),
        ("HINCRBY K a 1", 3),
        ("HINCRBYFLOAT K a 1", 3),
        ("HEXISTS K a", 1),
        ("HSTRLEN K a", 1),
        ("HLEN K", 1),
        ("HKEYS K", 1),
        ("HRANDFIELD K 5", 1),
        ("HRANDFIELD K 1 WITHVALUES", 2),
        ("HSCAN K 0 COUNT 1", 2),
    ] {
        for (key, state) in [
            ("h", "DEL h"),
            ("h", "DEL h; HSET h a 1"),
            ("h", "DEL h; HSET h a word b 2"),
            ("large", "HDEL large a b"),
            ("large", "HSET large a 1"),
        ] {
            run(client, state);
            let command = command.replace(" K", &format!(" {key}"));
            assert_eq!(cost(client, &command), accesses, "{command} after {state}");
        }
    }
    for (command, accesses) in [("RENAME large h", 2), ("EXPIRE h 100", 1), ("DEL h", 1)] {
        assert_eq!(cost(client, command), accesses, "{command}");
    }
}

#[test]
fn the_values_that_a_scan_finds_are_rounded_up_to_a_power_of_two() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for (fields, reads) in [(1, 1), (3, 4), (4, 4), (5, 8), (20, 32)] {
        run(client, "DEL h");
        fill(client, "h", fields);
        for command in
            ["HGETALL h", "HVALS h", "HSCAN h 0 COUNT 999", "HRANDFIELD h 999 WITHVALUES"]
        {
            assert_eq!(cost(client, command), 1 + reads, "{command} with {fields} fields");
        }
    }
    assert_eq!(cost(client, "HGETALL none"), 2);
}

#[test]
fn a_scan_returns_every_field_that_stays_while_others_come_and_go() {
    let server = Fixture::start();
    let client = &mut server.connect();
    fill(client, "h", 100);
    let (mut cursor, mut seen) = ("0".to_owned(), BTreeSet::new());
    for page in 0.. {
        let reply = Value::parse(&client.call(&["HSCAN", "h", &cursor, "COUNT", "7"]));
        let found = texts(&reply.items()[1]);
        assert!(found.len() <= 14 && found.chunks(2).all(|pair| pair[0][1..] == pair[1][1..]));
        seen.extend(found.iter().step_by(2).map(|field| field.to_string()));
        cursor = reply.items()[0].text().to_owned();
        if cursor == "0" {
            break;
        }
        // The cursor's own field goes, and one comes before it.
        run(client, &format!("HDEL h {}; HSET h a{page} v{page}", found[found.len() - 2]));
    }
    assert_eq!(seen, (0..100).map(|n| format!("f{n}")).collect());
}

#[test]
fn random_fields_are_distinct_or_repeat_as_asked() {
    let server = Fixture::start();
    let client = &mut server.connect();
    fill(client, "h", 20);
    let reply = Value::parse(&client.call(&["HRANDFIELD", "h", "15"]));
    assert_eq!(BTreeSet::from_iter(texts(&reply)).len(), 15);
    let reply = Value::parse(&client.call(&["HRANDFIELD", "h", "-2000", "WITHVALUES"]));
    let pairs = texts(&reply);
    assert!(pairs.len() == 4000 && pairs.chunks(2).all(|pair| pair[0][1..] == pair[1][1..]));
    assert_eq!(BTreeSet::from_iter(pairs).len(), 40);
    assert!(run(client, "HRANDFIELD h -9223372036854775807").starts_with("-ERR"));
}

#[test]
fn every_way_to_lose_a_collection_frees_all_of_its_space() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let usage = |client: &mut Client| {
        // An epoch removes what has expired.
        run(client, "GET none");
        let info = client.info();
        ["tacit_used_bytes", "tacit_directory_bytes"].map(|field| info.number(field))
    };
    let empty = usage(client);
    let long = "v".repeat(5000);
    for ending in [
        "DEL c",
        "SET c 1; DEL c",
        "SET s 1; RENAME s c; DEL c",
        "HSET d a 1; RENAME c d; DEL d",
        "EXPIRE c -1",
        "PEXPIRE c 1",
        "MULTI; DEL c; RPUSH c a; DEL c; EXEC",
        "FLUSHALL",
    ] {
        for start in ["HSET", "RPUSH"] {
            run(client, &format!("{start} c a {long} b 2 c 3"));
            assert!(usage(client)[0] > empty[0] + 5000);
            run(client, ending);
            eventually(ending, || (usage(client) == empty).then_some(()));
        }
    }
}

#[test]
fn a_watch_sees_another_client_change_an_element() {
    let server = Fixture::start();
    let (watcher, other) = (&mut server.connect(), &mut server.connect());
    for (change, reply) in [
        ("HSET h a 2", "*-1"),
        ("HSET h new 1", "*-1"),
        ("HDEL h b", "*-1"),
        ("LSET l 1 x", "*-1"),
        ("RPOP l", "*-1"),
        ("LINSERT l AFTER a x", "*-1"),
        ("HDEL h none; HSETNX h a 2; HGETALL h; LREM l 0 none; HSET g a 1", "*0"),
    ] {
        run(watcher, "DEL h l; HSET h a 1 b 2; RPUSH l a b c; WATCH h l");
        run(other, change);
        assert_eq!(run(watcher, "MULTI; EXEC"), format!("+OK; {reply}"), "{change}");
    }
}

#[test]
fn collections_survive_a_restart_and_deleted_ones_stay_gone() {
    let mut server = Fixture::start();
    let client = &mut server.connect();
    run(client, "HSET old a 1 b 2 c 3; HDEL old b; RENAME old h; EXPIREAT h 9000000000");
    run(client, "RPUSH l b c e f; LPUSH l a; LINSERT l AFTER c d; LREM l 1 b");
    run(client, "HSET gone a 1; DEL gone");
    server.restart();
    let client = &mut server.connect();
    assert_eq!(run(client, "HGETALL h; EXPIRETIME h"), "*4 $1 a $1 1 $1 c $1 3; :9000000000");
    assert_eq!(run(client, "LRANGE l 0 -1"), "*5 $1 a $1 c $1 d $1 e $1 f");
    assert_eq!(run(client, "DBSIZE; HSET gone b 1; HKEYS gone"), ":2; :1; *1 $1 b");
}
