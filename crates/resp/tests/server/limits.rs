//! Requests and stores that are too large or full.

use tacit_db::{MAX_KEY_BYTES, MAX_VALUE_BYTES, Settings};

use crate::{Fixture, MIB, read, run};

#[test]
fn a_long_key_is_refused_when_it_is_queued_and_spoils_a_watch() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let key = "k".repeat(MAX_KEY_BYTES + 1);
    let error = format!("-ERR {}", tacit_db::Error::KeyTooLong);
    assert_eq!(run(client, &format!("MSET a 1 {key} 2")), error);
    assert_eq!(
        run(client, &format!("MULTI; SET a 1; GET {key}")),
        format!("+OK; +QUEUED; {error}")
    );
    assert!(run(client, "EXEC").starts_with("-EXECABORT"));
    assert_eq!(run(client, &format!("WATCH a {key}")), error);
    assert_eq!(run(client, "MULTI; SET a 1; EXEC; DBSIZE"), "+OK; +QUEUED; *-1; :0");
}

#[test]
fn a_long_value_is_refused_at_its_header_and_the_connection_goes_on() {
    let server = Fixture::start();
    let client = &mut server.connect();
    client
        .send_raw(format!("*3\r\n$3\r\nSET\r\n$1\r\na\r\n${}\r\n", MAX_VALUE_BYTES + 1).as_bytes());
    assert_eq!(read(client), "-ERR argument is longer than the limit of 64 MiB");
    client.send_raw(&vec![b'\n'; MAX_VALUE_BYTES + 1]);
    client.send_raw(b"\r\n");
    assert_eq!(run(client, "DBSIZE"), ":0");
}

#[test]
fn a_value_cannot_grow_past_the_limit() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let error = "-ERR string exceeds maximum allowed size (proto-max-bulk-len)";
    assert_eq!(run(client, &format!("SETRANGE a {MAX_VALUE_BYTES} x")), error);
    run(client, "SET a x");
    client.send(&[&b"APPEND"[..], b"a", &vec![0; MAX_VALUE_BYTES]]);
    assert_eq!(read(client), error);
    assert_eq!(run(client, "GET a"), "$1 x");
}

#[test]
fn a_multi_cannot_queue_without_end() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let text = vec![0; 60 * MIB];
    run(client, "MULTI");
    for _ in 0..4 {
        assert_eq!(client.call(&[&b"ECHO"[..], &text]), b"+QUEUED\r\n");
    }
    assert!(client.call(&[&b"ECHO"[..], &text]).starts_with(b"-ERR transaction is longer"));
    assert!(run(client, "EXEC").starts_with("-EXECABORT"));
}

#[test]
fn a_full_store_refuses_writes_whole_and_still_reads_and_deletes() {
    let server = Fixture::with(Settings { capacity: Some(1 << 20), ..Settings::default() });
    let client = &mut server.connect();
    let value = "v".repeat(30_000);
    let refusal = (0..100).map(|n| run(client, &format!("SET {n} {value}"))).find(|r| r != "+OK");
    assert!(refusal.unwrap().starts_with("-OOM "));

    run(client, &format!("MULTI; SET small 1; SET large {value}"));
    assert!(run(client, "EXEC").starts_with("-OOM "));
    assert_eq!(run(client, "EXISTS small large"), ":0");
    assert_eq!(run(client, "GET 0"), format!("$30000 {value}"));
    assert_eq!(run(client, "DEL 0 1"), ":2");
    assert_eq!(run(client, &format!("SET large {value}")), "+OK");
}

#[test]
fn an_exec_whose_reply_would_not_fit_is_refused_whole() {
    let server = Fixture::start();
    let client = &mut server.connect();
    server.db.set(b"large", vec![7; MIB]).unwrap();
    run(client, &format!("MULTI; SET a 1; {}", ["GET large"; 513].join("; ")));
    let error = tacit_db::Error::TransactionTooLarge;
    assert_eq!(run(client, "EXEC; EXISTS a"), format!("-ERR {error}; :0"));
}

#[test]
fn a_pipelined_transaction_waits_for_its_reader() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "BEGIN");
    client.send_raw(&tacit_harness::Client::encode(&[&b"SET"[..], b"large", &vec![7; MIB]]));
    assert_eq!(read(client), "+OK");
    client.send_raw(("GET large\r\n".repeat(600) + "COMMIT\r\n").as_bytes());
    assert!(client.read().unwrap().len() > MIB);
    assert_eq!(run(&mut server.connect(), "EXISTS large"), ":0");
    assert!((1..600).all(|_| client.read().unwrap().len() > MIB));
    assert_eq!(read(client), "+OK");
    assert_eq!(run(client, "EXISTS large"), ":1");
}
