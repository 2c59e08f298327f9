//! BEGIN, COMMIT and ROLLBACK.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tacit_harness::Client;

use crate::{Fixture, await_info, run};

/// The first word of each reply.
pub fn codes(client: &mut Client, commands: &str) -> String {
    let replies = run(client, commands);
    replies.split("; ").filter_map(|reply| reply.split(' ').next()).collect::<Vec<_>>().join(" ")
}

/// Leaves `client` in a transaction that has read `a`, and is too old to write it.
fn lose_a_race(client: &mut Client, other: &mut Client) {
    assert_eq!(codes(client, "BEGIN; SET mine 1; EXISTS a"), "+OK +OK :1");
    assert_eq!(codes(other, "BEGIN; APPEND a x; COMMIT").rsplit(' ').next(), Some("+OK"));
    assert_eq!(codes(client, "APPEND a y"), "-ABORTED");
}

#[test]
fn commands_give_real_replies_and_commit_or_roll_back_together() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let steps = [
        ("BEGIN", "+OK"),
        ("SET a 1", "+OK"),
        ("INCR a", ":2"),
        ("PING", "+PONG"),
        ("KEYS *", "*1 $1 a"),
        ("ROLLBACK", "+OK"),
        ("GET a", "$-1"),
        ("BEGIN", "+OK"),
        ("MSET a 5 b x", "+OK"),
        ("MULTI", "+OK"),
        ("INCR a", "+QUEUED"),
        ("EXEC", "*1 :6"),
        ("COMMIT", "+OK"),
        ("MGET a b", "*2 $1 6 $1 x"),
        ("FLUSHALL", "+OK"),
    ];
    for (command, reply) in steps {
        assert_eq!(run(client, command), reply, "{command}");
    }
    let (commands, replies): (Vec<_>, Vec<_>) = steps.into_iter().unzip();
    assert_eq!(run(client, &commands.join("; ")), replies.join("; "));
    let info = client.info();
    assert_eq!(["tacit_commits", "tacit_open_transactions"].map(|name| info.number(name)), [2, 0]);
}

#[test]
fn any_error_rolls_the_transaction_back() {
    let server = Fixture::start();
    let client = &mut server.connect();
    assert_eq!(codes(client, "COMMIT; ROLLBACK; MSET from 100 to word"), "-ERR -ERR +OK");
    for (mistake, replies) in [
        ("INCRBY to 30", "-ERR"),
        ("LPUSH to 30", "-WRONGTYPE"),
        ("INCBRY to 30", "-ERR"),
        ("GET", "-ERR"),
        ("SELECT 16", "-ERR"),
        ("BEGIN", "-ERR"),
        ("WATCH to", "-ERR"),
        ("FLUSHALL", "-ERR"),
        ("EVAL error() 0", "-ERR"),
        ("EVALSHA 00 0", "-NOSCRIPT"),
        ("EXEC", "-ERR"),
        ("MULTI; INCR to; EXEC", "+OK +QUEUED *1"),
        ("MULTI; SELECT 16; EXEC", "+OK +QUEUED *1"),
        ("MULTI; COMMIT; EXEC", "+OK -ERR -EXECABORT"),
    ] {
        let commands = format!("BEGIN; DECRBY from 30; {mistake}; INCR to; COMMIT");
        let replies = format!("+OK :70 {replies} -ABORTED -ABORTED");
        assert_eq!(codes(client, &commands), replies, "{mistake}");
        assert_eq!(run(client, "GET from"), "$3 100", "{mistake}");
    }
    assert_eq!(codes(client, "SELECT 16; BEGIN; SET a 1"), "-ERR +OK +OK");
    assert_eq!(codes(client, "COMMIT; ROLLBACK; COMMIT; EXISTS a"), "+OK -ERR -ERR :1");
    assert_eq!(
        codes(client, "MULTI; BEGIN; DEL a; ROLLBACK; EXEC"),
        "+OK -ERR +QUEUED -ERR -EXECABORT"
    );
}

#[test]
fn a_conflict_aborts_every_command_until_the_transaction_is_ended() {
    let server = Fixture::start();
    let (client, other) = (&mut server.connect(), &mut server.connect());
    run(other, "SET a ''");
    for (ending, replies) in [
        ("COMMIT; ROLLBACK; ROLLBACK", "-ABORTED +OK -ERR"),
        ("ROLLBACK", "+OK"),
        ("BEGIN; SET b 1; COMMIT", "+OK +OK +OK"),
        ("RESET", "+RESET"),
    ] {
        lose_a_race(client, other);
        assert_eq!(codes(client, "SET mine 2; PING; GET a"), "-ABORTED +PONG -ABORTED");
        assert_eq!(codes(client, "MULTI; SET mine 3; EXEC"), "+OK +QUEUED -ABORTED");
        assert_eq!(codes(client, ending), replies);
        assert_eq!(run(client, "EXISTS mine"), ":0");
    }
    assert_eq!(run(client, "GET a"), "$4 xxxx");
    assert!(client.info().number("tacit_aborts") >= 4);
}

#[test]
fn write_skew_does_not_commit() {
    let server = Fixture::start();
    let (first, second) = (&mut server.connect(), &mut server.connect());
    run(first, "MSET a on b on");
    for client in [&mut *first, &mut *second] {
        assert_eq!(run(client, "BEGIN; MGET a b"), "+OK; *2 $2 on $2 on");
    }
    let ends = [codes(first, "DEL a; COMMIT"), codes(second, "DEL b; COMMIT")];
    assert_eq!(ends.iter().filter(|end| end.ends_with("-ABORTED")).count(), 1, "{ends:?}");
    assert_eq!(run(first, "EXISTS a b"), ":1");
}

#[test]
fn concurrent_pipelined_transactions_lose_no_update() {
    let server = Fixture::start();
    let transfer = |mut client: Client| {
        for _ in 0..10 {
            while !codes(&mut client, "BEGIN; INCR a; DECR b; COMMIT").ends_with("+OK") {}
        }
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(|| transfer(server.connect()))))
    });
    assert_eq!(run(&mut server.connect(), "MGET a b"), "*2 $2 40 $3 -40");
}

#[test]
fn reset_quit_and_hanging_up_roll_back() {
    let server = Fixture::start();
    server.db.set_idle_limit(Duration::from_secs(3600));
    let other = &mut server.connect();
    for ending in [Some("RESET"), Some("QUIT"), None] {
        let mut client = server.connect();
        assert_eq!(run(&mut client, "BEGIN; SET a 1"), "+OK; +OK");
        await_info(other, "tacit_open_transactions", 1);
        match ending {
            Some(command) => drop(run(&mut client, command)),
            None => drop(client),
        }
        await_info(other, "tacit_open_transactions", 0);
        assert_eq!(run(other, "GET a"), "$-1");
    }
}

#[test]
fn an_idle_transaction_is_rolled_back() {
    let server = Fixture::start();
    server.db.set_idle_limit(Duration::from_millis(200));
    let (client, other) = (&mut server.connect(), &mut server.connect());
    run(client, "BEGIN; SET a 1");
    await_info(other, "tacit_aborts", 1);
    assert_eq!(codes(client, "SET b 1; COMMIT; EXISTS a b"), "-ABORTED -ABORTED :0");
}

#[test]
fn a_single_command_sees_nothing_uncommitted_and_does_not_wait() {
    let server = Fixture::start();
    let (client, other) = (&mut server.connect(), &mut server.connect());
    run(client, "SET a 1; BEGIN; SET a 100");
    assert_eq!(run(other, "GET a; INCR a"), "$1 1; :2");
    assert_eq!(run(client, "COMMIT; GET a"), "+OK; $3 100");
}

#[test]
fn a_transaction_sees_nothing_uncommitted_and_does_not_wait() {
    let server = Fixture::start();
    let (silent, other) = (&mut server.connect(), &mut server.connect());
    run(silent, "SET a 1; BEGIN; INCRBY a 100; SET b 1");
    let replies = run(other, "BEGIN; GET a; KEYS *; INCR a; COMMIT");
    assert_eq!(replies, "+OK; $1 1; *1 $1 a; :2; +OK");
    assert_eq!(codes(silent, "COMMIT"), "-ABORTED");
}

#[test]
fn a_transaction_that_could_not_begin_runs_nothing_outside() {
    let server = Fixture::start();
    let client = &mut server.connect();
    server.db.close().unwrap();
    assert_eq!(codes(client, "BEGIN; SET a 1; COMMIT; ROLLBACK"), "-LOADING -LOADING -LOADING +OK");
}

#[test]
fn a_waiter_gets_only_what_is_committed() {
    let server = Fixture::start();
    let (client, waiter) = (&mut server.connect(), &mut server.connect());
    waiter.send(&["BLPOP", "q", "0"]);
    await_info(client, "blocked_clients", 1);
    for commands in ["BEGIN; RPUSH q undone", "ROLLBACK", "BEGIN; RPUSH q done", "COMMIT"] {
        assert!(codes(client, commands).starts_with("+OK"));
    }
    assert_eq!(crate::read(waiter), "*2 $1 q $4 done");
}

#[test]
fn nothing_commits_behind_a_begin_or_a_request_that_was_refused() {
    let server = Fixture::start();
    let client = &mut server.connect();
    assert_eq!(codes(client, "BEGIN TRANSACTION; SET a 1; ROLLBACK"), "-ERR -ABORTED +OK");
    assert_eq!(codes(client, "BEGIN; SET a 1"), "+OK +OK");
    assert!(client.call(&["SET", "b", &"x".repeat(65 << 20)]).starts_with(b"-ERR"));
    assert_eq!(codes(client, "COMMIT; GET a"), "-ABORTED $-1");

    let members: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    assert_eq!(run(client, &format!("SADD s {}", members.join(" "))), ":3000");
    let union = format!("BEGIN; SET a 1; SUNION{}; COMMIT; GET a", " s".repeat(1000));
    assert_eq!(codes(client, &union), "+OK +OK -ERR -ERR $-1");
}

#[test]
fn a_watch_from_before_begin_counts_as_broken() {
    let server = Fixture::start();
    let commands = "WATCH a; BEGIN; MULTI; SET a 1; EXEC; COMMIT; GET a";
    assert_eq!(codes(&mut server.connect(), commands), "+OK +OK +OK +QUEUED *-1 +OK $-1");
}

#[test]
fn a_large_command_ends_although_another_client_keeps_changing_its_collection() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let items: Vec<_> = (0..3000).map(|number| number.to_string()).collect();
    run(client, &format!("RPUSH q {}", items.join(" ")));
    let is_over = AtomicBool::new(false);
    let mut other = server.connect();
    let replies = std::thread::scope(|scope| {
        scope.spawn(|| {
            while !is_over.load(Ordering::Relaxed) {
                run(&mut other, "LPOP q; RPUSH q new");
            }
        });
        let replies = codes(client, "LREM q 1 1500; LPOP q 2000");
        is_over.store(true, Ordering::Relaxed);
        replies
    });
    assert_eq!(replies, ":1 *2000");
}
