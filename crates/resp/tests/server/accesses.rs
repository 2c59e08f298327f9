//! What the store can count: a command's accesses follow from its shape, not from what it finds.

use tacit_harness::Client;

use crate::{Fixture, run};

pub fn cost(client: &mut Client, commands: &str) -> u64 {
    let before = client.info().number("tacit_accesses");
    run(client, commands);
    client.info().number("tacit_accesses") - before
}

#[test]
fn get_set_and_del_cost_one_access_whatever_they_find() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for command in ["GET a", "DEL a", "SET a 1", "SET a 2", "GET a", "GET a", "DEL a", "GET a"] {
        assert_eq!(cost(client, command), 1, "{command}");
    }
    assert_eq!(cost(client, "SET a 1; GET a; GET a; SET a 2; DEL a; DEL a; GET a"), 7);
    run(client, "SET a 1");
    assert_eq!(cost(client, "GET a; GET a; GET a"), 3);
}

#[test]
fn a_key_costs_one_access_for_each_started_64_bytes() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for (len, accesses) in [(64, 1), (65, 2), (128, 2), (129, 3), (4096, 64)] {
        for command in ["GET K", "SET K 1", "GET K", "DEL K", "DEL K"] {
            let commands = command.replace('K', &"k".repeat(len));
            assert_eq!(cost(client, &commands), accesses, "{command} with {len} bytes");
        }
    }
}

#[test]
fn every_named_key_is_charged_hit_or_miss() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for (commands, accesses) in [
        ("MGET a b c a", 4),
        ("MSET a 1 b 2", 2),
        ("MSETNX a 1 b 2", 2),
        ("EXISTS a b c", 3),
        ("DEL a b c", 3),
        ("RENAME a b", 2),
        ("RENAMENX a b", 2),
        ("WATCH a b; UNWATCH", 2),
        ("SET a 1 NX", 1),
        ("SET a 1 XX", 1),
        ("SET a 1 nonsense", 1),
        ("GETDEL a", 1),
        ("GETEX a EX 100", 1),
        ("GETRANGE a 0 0", 1),
        ("STRLEN a", 1),
        ("TYPE a", 1),
        ("TTL a", 1),
        ("EXPIRE a 100", 1),
        ("PERSIST a", 1),
        ("INCR a", 2),
        ("INCR c", 2),
        ("INCRBYFLOAT a 0.5", 2),
        ("APPEND a x", 2),
        ("SETRANGE a 3 x", 2),
        ("GETSET a x", 2),
        ("SET a x NX GET", 2),
        ("MULTI; GET a; SET b 1; PING; DEL c; EXEC", 3),
        ("DBSIZE", 1),
        ("KEYS *", 1),
        ("SCAN 0", 1),
        ("FLUSHDB", 1),
    ] {
        for state in ["FLUSHALL", "MSET a 1 b 2 c word"] {
            run(client, state);
            assert_eq!(cost(client, commands), accesses, "{commands} after {state}");
        }
    }
}

#[test]
fn an_interactive_transaction_costs_the_same_whatever_its_step_finds() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let commands = "GETDEL a; GETEX a EX 9; GETEX a PERSIST; EXPIRE a 9; EXPIRE a 9 NX; PERSIST a; \
        RENAME a b; RENAMENX a b; RANGE a a; HGET h f; HSET h f 1; HSETNX h f 1; HDEL h f; \
        HINCRBY h f 1; HGETALL h; HLEN h; LPUSH l x; RPUSHX l x; LPOP l; LINDEX l 0; LSET l 0 x; \
        LTRIM l 1 0; LREM l 0 x; LMOVE l m LEFT LEFT; LMPOP 2 l m LEFT; \
        BLPOP m l 0";
    for (command, end) in commands.split("; ").flat_map(|c| [(c, "COMMIT"), (c, "ROLLBACK")]) {
        let states = [
            "PING",
            "SET a 1; HSET h f 1; RPUSH l x",
            "SET a 1 EX 99; SET b 2; HSET h g 1; RPUSH l y; RPUSH m x",
        ];
        let costs = states.map(|state| {
            run(client, &format!("FLUSHALL; {state}"));
            // A rollback is answered before it has paid, so a read waits for that.
            ["BEGIN", command, &format!("{end}; GET none")].map(|request| cost(client, request))
        });
        assert_eq!(costs, [costs[0]; 3], "{command}; {end}");
    }
}

#[test]
fn a_commit_does_not_show_whether_a_step_that_read_also_wrote() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let script = r#"EVAL "if redis.call('get', KEYS[1]) then redis.call('del', KEYS[1]) end" 1 b"#;
    for step in ["MULTI; GET a; SET b 1 NX; EXEC", script] {
        let costs = ["DEL b", "SET b 0"].map(|state| {
            run(client, state);
            ["BEGIN", step, "COMMIT"].map(|request| cost(client, request))
        });
        assert_eq!((costs[0], costs[0][2]), (costs[1], 1), "{step}");
    }
}

#[test]
fn an_exec_costs_the_same_when_its_watch_is_broken() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    run(client, "WATCH a; SET a 1");
    assert_eq!(cost(client, "MULTI; SET a 2; GET b; EXEC"), 2);
    assert_eq!(run(client, "GET a"), "$1 1");
}

#[test]
fn local_commands_never_reach_the_engine() {
    let server = Fixture::start();
    let commands = "PING; HELLO 3; CLIENT ID; COMMAND; CONFIG GET *; MULTI; ECHO a; EXEC; \
                    MULTI; SET a 1; DISCARD; GET; nosuch";
    assert_eq!(cost(&mut server.connect(), commands), 0);
}

#[test]
fn the_end_of_the_read_buffer_does_not_split_a_pipeline() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let commands = vec![format!("SET a {}", "v".repeat(900)); 10].join("; ");
    // INFO waits for the GET, and then counts all that shares its epoch.
    for round in 1..=20 {
        let replies = run(client, &format!("GET a; INFO tacit; {commands}"));
        assert!(replies.contains(&format!("tacit_accesses:{} ", 11 * round)), "round {round}");
    }
}

#[test]
fn a_pipeline_shares_an_epoch_across_local_commands() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let commands: Vec<_> = (0..20).map(|n| format!("SET {n} x; PING; INCR n; GET {n}")).collect();
    let replies: Vec<_> = (1..=20).map(|n| format!("+OK; +PONG; :{n}; $1 x")).collect();
    let before = client.info().number("tacit_log_records");
    assert_eq!(run(client, &commands.join("; ")), replies.join("; "));
    // An intent and a commit, and perhaps a record for an eviction or a checkpoint.
    assert!(client.info().number("tacit_log_records") - before <= 4);
}

#[test]
fn a_script_pays_again_for_a_declared_name_in_another_database() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let calls =
        "redis.call('select', '1') redis.call('get', KEYS[1]) redis.call('set', KEYS[1], 'v')";
    for found in ["a miss", "a hit"] {
        assert_eq!(cost(client, &format!("EVAL \"{calls}\" 1 k")), 4, "{found}");
    }
}
