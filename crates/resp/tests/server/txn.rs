//! The transactions that have an id.

use tacit_harness::{Client, eventually};

use crate::transactions::codes;
use crate::{Fixture, await_info, run};

fn begin(client: &mut Client) -> String {
    run(client, "TXN BEGIN").strip_prefix("$32 ").expect("an id").to_owned()
}

/// The first word of each reply to `commands`, in which `#` stands for the id.
fn send(client: &mut Client, id: &str, commands: &str) -> String {
    codes(client, &commands.replace('#', id))
}

#[test]
fn steps_may_come_on_any_connection_and_between_other_commands() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let (id, other) = (begin(client), begin(client));
    let steps = format!("TXN RUN # 1 INCR a; TXN RUN {other} 1 INCR b; GET a; TXN RUN # 2 INCR a");
    assert_eq!(send(client, &id, &steps), ":1 :1 $-1 :2");
    assert_eq!(send(&mut server.connect(), &id, "TXN RUN # 3 BLPOP q 0"), "*-1");
    assert_eq!(send(&mut server.connect(), &id, "TXN COMMIT # 4"), "+OK");
    assert_eq!(send(client, &other, "TXN ROLLBACK #; TXN COMMIT # 2"), "+OK -ABORTED");
    assert_eq!(run(client, "MGET a b"), "*2 $1 2 $-1");
    await_info(client, "tacit_open_transactions", 0);
}

#[test]
fn a_request_that_fails_or_is_out_of_turn_aborts_the_transaction() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "SET word x");
    for (mistake, reply) in [
        ("TXN RUN # 1 INCR a", "-ABORTED"),
        ("TXN RUN # 3 INCR a", "-ABORTED"),
        ("TXN RUN # two INCR a", "-ABORTED"),
        ("TXN RUN # 2 INCR word", "-ERR"),
        ("TXN RUN # 2 INRC a", "-ERR"),
        ("TXN RUN # 2 GET", "-ERR"),
        ("TXN RUN # 2 MULTI", "-ERR"),
        ("TXN RUN # 2", "-ERR"),
        ("TNX RUN # 2 INCR a", "-ERR"),
    ] {
        let id = begin(client);
        assert_eq!(send(client, &id, "TXN RUN # 1 INCR a"), ":1");
        let replies = send(client, &id, &format!("{mistake}; TXN COMMIT # 3; TXN COMMIT # 3"));
        assert!(replies.starts_with(&format!("{reply} -ABORTED -")), "{mistake}: {replies}");
        assert_eq!(send(client, &id, "TXN COMMIT # 3; GET a"), "-ABORTED $-1", "{mistake}");
    }
}

#[test]
fn a_transaction_that_may_have_committed_is_never_called_aborted() {
    let mut server = Fixture::start();
    let id = begin(&mut server.connect());
    let pipeline = "TXN RUN # 1 INCR a; TXN COMMIT # 2";
    assert_eq!(send(&mut server.connect(), &id, pipeline), ":1 +OK");
    assert_eq!(send(&mut server.connect(), &id, pipeline), "-UNKNOWN +OK");
    assert_eq!(send(&mut server.connect(), &id, "TXN ROLLBACK #; TXN COMMIT # 2"), "+OK +OK");
    server.restart();
    assert_eq!(send(&mut server.connect(), &id, pipeline), "-UNKNOWN -UNKNOWN");
    assert_eq!(run(&mut server.connect(), "GET a"), "$1 1");
}

#[test]
fn a_mistake_in_a_pipeline_is_the_first_error_and_ends_the_transaction() {
    let server = Fixture::start();
    let client = &mut server.connect();
    for end in [("; TXN COMMIT # 3", " -ABORTED"), ("", "")] {
        let (id, steps) = (begin(client), "TXN RUN # 1 INCR a; TXN RUN # 2 INRC a");
        assert_eq!(send(client, &id, &format!("{steps}{}", end.0)), format!(":1 -ERR{}", end.1));
        await_info(client, "tacit_open_transactions", 0);
    }
}

#[test]
fn the_outcome_of_a_commit_outlives_its_connection() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let id = begin(client);
    assert_eq!(send(client, &id, "TXN RUN # 1 INCR a"), ":1");
    // With a reply unread, closing resets the connection.
    let mut lost = server.connect();
    lost.send_raw(format!("PING\r\nTXN COMMIT {id} 2\r\n").as_bytes());
    eventually("its requests", || run(client, "CLIENT LIST").contains("txn|commit").then_some(()));
    drop(lost);
    let outcome = || Some(send(client, &id, "TXN COMMIT # 2")).filter(|it| it != "-UNKNOWN");
    assert_eq!(
        (eventually("the outcome", outcome), run(client, "GET a")),
        ("+OK".into(), "$1 1".into())
    );
}
