//! Pub/sub and keyspace notifications: when a message leaves, and for whom.

use tacit_harness::{Client, eventually};

use crate::rights::USERS;
use crate::{Fixture, read, run};

fn subscribed(mut client: Client, command: &str) -> Client {
    assert!(run(&mut client, command).starts_with("*3"));
    client
}

/// The payloads that a subscriber gets before that of `PUBLISH channel end`.
fn payloads(subscriber: &mut Client, publisher: &mut Client, channel: &str) -> String {
    run(publisher, &format!("PUBLISH {channel} end"));
    let next = || read(subscriber).rsplit(' ').next().map(str::to_owned).filter(|it| it != "end");
    std::iter::from_fn(next).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_message_leaves_once_and_only_if_its_transaction_commits() {
    let server = Fixture::start();
    let (subscriber, client) =
        (&mut subscribed(server.connect(), "SUBSCRIBE c"), &mut server.connect());
    let script = |rest| format!("EVAL \"redis.call('publish', 'c', ARGV[1]) {rest}\" 1 k");
    for (commands, expected) in [
        (
            "PUBLISH c 1; SET k 1; PUBLISH c 2; MULTI; INCR k; PUBLISH c 3; EXEC; PUBLISH c 4",
            "1 2 3 4",
        ),
        (&format!("{} 5", script("return redis.call('incr', KEYS[1])")), "5"),
        (&format!("{} 6", script("error('no')")), ""),
        ("WATCH k; SET k 0; MULTI; PUBLISH c 7; EXEC", ""),
        ("BEGIN; PUBLISH c 8; ROLLBACK; BEGIN; PUBLISH c 9; LPOP k; COMMIT", ""),
        ("BEGIN; INCR k; PUBLISH c 10; COMMIT", "10"),
    ] {
        run(client, commands);
        assert_eq!(payloads(subscriber, client, "c"), expected, "{commands}");
    }
    run(client, "BEGIN; PUBLISH c 11");
    assert_eq!(payloads(subscriber, &mut server.connect(), "c"), "");
}

#[test]
fn a_message_waits_for_the_record_of_the_write_before_it_and_costs_nothing_alone() {
    let server = Fixture::on_demand();
    let (subscriber, client) =
        (&mut subscribed(server.connect(), "SUBSCRIBE c"), &mut server.connect());
    run(client, "SET k 0");
    let before = server.db.stats();
    assert_eq!(payloads(subscriber, client, "c"), "");
    assert_eq!(server.db.stats().log_records, before.log_records);
    client.send_raw(b"SET k 1\r\nPUBLISH c 1\r\n");
    read(subscriber);
    // An intent and its commit.
    assert!(server.db.stats().log_records >= before.log_records + 2);
}

#[test]
fn a_key_that_expires_is_told_of_with_no_record() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let subscriber = &mut subscribed(server.connect(), "SUBSCRIBE __keyevent@3__:expired");
    run(client, "CONFIG SET notify-keyspace-events Ex; SELECT 3; SET k 1 PX 300");
    let before = server.db.stats().log_records;
    assert!(read(subscriber).ends_with("$1 k"));
    assert_eq!(server.db.stats().log_records, before);
    run(client, "SET other 1");
    assert_eq!(payloads(subscriber, client, "__keyevent@3__:expired"), "");
}

#[test]
fn rights_cover_channels_and_the_keys_in_notifications() {
    let users = format!(
        "{USERS}[users.ward]\npassword = 'secret'\nkeys = ['chart:*']\nchannels = ['__key*']"
    );
    let server = Fixture::configured(&users);
    let (nurse, admin) = (&mut server.log_in("nurse"), &mut server.log_in("default"));
    let refused = "PUBLISH pay x; SUBSCRIBE chart:1 pay; PSUBSCRIBE chart:1*; PUBSUB NUMSUB pay; MONITOR; \
        SLOWLOG GET; CLIENT KILL ID 1; CONFIG SET save x; FUNCTION FLUSH; SWAPDB 0 1; RANDOMKEY; \
        SORT chart:1 STORE pay; GEORADIUS chart:1 0 0 1 m STORE pay; XREAD STREAMS chart:1 pay 0 0";
    for command in refused.split("; ") {
        assert!(run(nurse, command).starts_with("-NOPERM"), "{command}");
    }
    assert!(run(nurse, "SORT chart:1 GET pay*").contains("ACL permissions"));
    assert!(run(&mut server.log_in("auditor"), "PUBLISH chart:1 x").starts_with("-NOPERM"));
    let ward = &mut subscribed(server.log_in("ward"), "SUBSCRIBE __keyevent@0__:set");
    assert_eq!(run(nurse, "PUBLISH chart:1 x; PUBSUB CHANNELS"), ":0; *0");
    run(admin, "CONFIG SET notify-keyspace-events EA; MSET pay 1 chart:1 1");
    assert_eq!(payloads(ward, admin, "__keyevent@0__:set"), "chart:1");
}

#[test]
fn what_shows_the_commands_of_others_needs_every_channel() {
    let users = format!("{USERS}[users.pager]\npassword = 'secret'\nchannels = ['pages']");
    let server = Fixture::configured(&users);
    let pager = &mut server.log_in("pager");
    for command in ["MONITOR", "SLOWLOG GET"] {
        assert!(run(pager, command).starts_with("-NOPERM"), "{command}");
    }
    assert_eq!(run(pager, "SLOWLOG RESET"), "+OK");
}

#[test]
fn a_subscriber_that_reads_nothing_is_closed_and_holds_up_nobody() {
    let server = Fixture::start();
    let (_subscriber, client) =
        (subscribed(server.connect(), "SUBSCRIBE c"), &mut server.connect());
    let message = "m".repeat(1 << 20);
    eventually("its end", || {
        (0..20).any(|_| client.call(&["PUBLISH", "c", &message]) == b":0\r\n").then_some(())
    });
}

#[test]
fn a_monitor_sees_no_password() {
    let server = Fixture::configured(USERS);
    let monitor = &mut server.log_in("default");
    assert_eq!(run(monitor, "MONITOR"), "+OK");
    run(&mut server.log_in("nurse"), "GET \"chart:\\r\\n\"");
    assert!(read(monitor).ends_with(r#""AUTH" "(redacted)" "(redacted)""#));
    assert!(read(monitor).ends_with(r#""GET" "chart:\r\n""#));
}
