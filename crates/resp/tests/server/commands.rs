//! Behaviour that needs several clients, or that is Tacit's own.

use tacit_harness::eventually;

use crate::{Fixture, run};

#[test]
fn hello_changes_the_protocol_at_its_place_in_a_pipeline() {
    let server = Fixture::start();
    let replies = run(&mut server.connect(), "GET a; HELLO 3; GET a; RESET; GET a");
    let hello = "%7 $6 server $5 redis $7 version $6 7.0.15 $5 proto :3 $2 id :1 \
                 $4 mode $10 standalone $4 role $6 master $7 modules *0";
    assert_eq!(replies, format!("$-1; {hello}; _; +RESET; $-1"));
}

#[test]
fn a_commands_own_error_is_one_element_of_exec() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "MULTI; SET a x; INCR a; PING; APPEND a y");
    assert_eq!(
        run(client, "EXEC; GET a"),
        "*4 +OK -ERR value is not an integer or out of range +PONG :2; $2 xy"
    );
}

#[test]
fn another_clients_write_breaks_a_watch() {
    let server = Fixture::start();
    let (first, second) = (&mut server.connect(), &mut server.connect());
    for (write, reply) in [("SET b 1", "*1 :1"), ("SET a 5", "*-1")] {
        run(first, "WATCH a; MULTI; INCR a");
        run(second, write);
        assert_eq!(run(first, "EXEC"), reply);
    }
}

#[test]
fn concurrent_increments_all_count() {
    let server = Fixture::start();
    std::thread::scope(|scope| {
        for mut client in (0..8).map(|_| server.connect()) {
            scope.spawn(move || (0..10).for_each(|_| drop(run(&mut client, "INCR n; INCR n"))));
        }
    });
    assert_eq!(run(&mut server.connect(), "GET n"), "$3 160");
}

#[test]
fn keys_expire() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "SET a 1 PX 20; SET b 1 PXAT 9223372036854775807");
    eventually("the key to expire", || (run(client, "GET a") == "$-1").then_some(()));
    assert_eq!(run(client, "KEYS *; EXPIRETIME b"), "*1 $1 b; :9223372036854776");
}

#[test]
fn scan_visits_each_key_once_from_any_connection_while_keys_are_deleted() {
    let server = Fixture::start();
    let keys: Vec<String> = (100..200).map(|n| format!("k{n}")).collect();
    run(&mut server.connect(), &format!("MSET other 1 {} 1", keys.join(" 1 ")));
    let (mut cursor, mut seen) = ("0".to_owned(), Vec::new());
    while cursor != "0" || seen.is_empty() {
        let client = &mut server.connect();
        let reply = run(client, &format!("SCAN {cursor} MATCH k* COUNT 7"));
        let words: Vec<&str> = reply.split(' ').collect();
        let page: Vec<String> = words.iter().skip(5).step_by(2).map(|&key| key.into()).collect();
        run(client, &format!("DEL none {}", page.join(" ")));
        assert!(page.len() <= 7);
        seen.extend(page);
        cursor = words[2].to_owned();
    }
    assert_eq!(seen, keys);
    assert_eq!(run(&mut server.connect(), "SCAN 12345"), "*2 $1 0 *1 $5 other");
}

#[test]
fn info_has_what_clients_read_and_sees_the_writes_before_it() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let info = run(client, "SET a 1; SET b 1 EX 1000; INFO");
    for field in ["redis_version:7.0", "cluster_enabled:0", "loading:0", "role:master", "arch_bits"]
    {
        assert!(info.contains(field), "{field}");
    }
    assert!(info.contains("db0:keys=2,expires=1"), "{info}");
    assert_eq!(run(client, "CONFIG GET save appendonly"), "*4 $4 save $0  $10 appendonly $3 yes");
}

#[test]
fn client_list_shows_open_connections_and_cannot_be_forged() {
    let server = Fixture::start();
    let (mut first, second) = (server.connect(), &mut server.connect());
    assert_eq!(run(&mut first, "CLIENT SETNAME one; CLIENT SETINFO lib-name py"), "+OK; +OK");
    for forgery in [r#"SETNAME "a\nid=9""#, r#"SETINFO lib-ver "1 id=9""#] {
        assert!(run(&mut first, &format!("CLIENT {forgery}")).contains("cannot contain spaces"));
    }
    let list = run(second, "CLIENT LIST");
    assert!(list.contains(" name=one ") && list.contains(" lib-name=py "), "{list}");
    assert_eq!(list.lines().count(), 2);
    drop(first);
    eventually("one client", || (run(second, "CLIENT LIST").lines().count() == 1).then_some(()));
}

#[test]
fn a_stopped_engine_gives_a_retryable_error() {
    let server = Fixture::start();
    let client = &mut server.connect();
    server.db.close().unwrap();
    for commands in ["GET a", "WATCH a", "MULTI; SET a 1; EXEC"] {
        let replies = run(client, commands);
        assert!(replies.rsplit("; ").any(|reply| reply.starts_with("-LOADING ")), "{replies}");
    }
    assert_eq!(run(client, "PING"), "+PONG");
}
