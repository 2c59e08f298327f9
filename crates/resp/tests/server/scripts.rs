//! Scripts as transactions. The end-to-end tests compare their replies with Redis's.

use std::thread;

use tacit_harness::Client;

use crate::{Fixture, read, run};

/// Runs a script on keys that are separated by spaces.
fn eval(client: &mut Client, script: &str, keys: &str) -> String {
    let keys: Vec<_> = keys.split_whitespace().collect();
    client.send(&[&["EVAL", script, &keys.len().to_string()], &keys[..]].concat());
    read(client)
}

/// The accesses of a script.
fn cost(client: &mut Client, script: &str, keys: &str) -> u64 {
    let before = client.info().number("tacit_accesses");
    let reply = eval(client, script, keys);
    assert!(!reply.starts_with('-'), "{reply}");
    client.info().number("tacit_accesses") - before
}

#[test]
fn the_scripts_of_one_exec_share_a_time_limit() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "MULTI; SET a 1");
    for _ in 0..2000 {
        assert_eq!(eval(client, "local s = 0 for i = 1, 1e6 do s = s + i end", ""), "+QUEUED");
    }
    let reply = run(client, "EXEC");
    assert!(
        reply.starts_with("-ERR the transaction had no effect, because its scripts"),
        "{reply}"
    );
    assert_eq!(run(client, "GET a"), "$-1");
}

#[test]
fn a_script_never_sees_that_a_value_was_not_fetched() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "MSET a b b c c end");
    for (script, reply) in [
        ("return {pcall(redis.call, 'get', 'a')}", "*2 :1 $1 b"),
        ("return redis.pcall('get', 'a')", "$1 b"),
        ("return redis.call('get', redis.call('get', redis.call('get', 'a')))", "$3 end"),
        ("repeat until redis.call('get', 'c') == 'end' return 1", ":1"),
        ("if redis.call('get', 'a') ~= 'b' then error('guessed') end return 1", ":1"),
        ("if redis.call('get', 'a') ~= 'b' then redis.call('del', ('k'):rep(5000)) end", "$-1"),
        ("redis.call('set', 'copy:' .. redis.call('get', 'a'), 1) return 1", ":1"),
    ] {
        assert_eq!(eval(client, script, ""), reply, "{script}");
    }
    assert_eq!(run(client, "KEYS copy:*"), "*1 $6 copy:b");
}

#[test]
fn a_script_that_fails_or_is_stopped_has_no_effect() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "MSET a 1 word x");
    for (ending, error) in [
        ("error('no')", "-ERR user_script:1: no script: "),
        ("redis.call('incr', 'word')", "-ERR value is not an integer"),
        ("redis.call('lpush', 'word', 1)", "-WRONGTYPE "),
        ("while true do pcall(function() while true do end end) end", "-ERR the script was stop"),
        ("pcall(string.rep, 'x', 1e9)", "-ERR the script was stopped"),
        ("pcall(redis.pcall, 'get', ('k'):rep(5000))", "-ERR the key is longer"),
        ("local t = {} t[1] = t return t", "-ERR the script's reply nests"),
    ] {
        let script = format!("redis.call('incr', 'a') redis.call('set', 'new', 1) {ending}");
        let reply = eval(client, &script, "a new");
        assert!(reply.starts_with(error), "{reply}");
        assert_eq!(run(client, "MGET a new"), "*2 $1 1 $-1", "{ending}");
    }
}

#[test]
fn an_error_that_is_caught_or_returned_keeps_the_writes() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let script = "redis.call('set', 'a', 'x') return redis.pcall('incr', 'a')";
    assert_eq!(eval(client, script, "a"), "-ERR value is not an integer or out of range");
    assert_eq!(run(client, "GET a"), "$1 x");
}

#[test]
fn a_script_that_fails_after_a_write_fails_its_whole_exec() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let replies = run(client, r#"MULTI; SET a 1; EVAL "error()" 0; EXEC; GET a"#);
    assert!(replies.contains("*2 +OK -ERR nil") && replies.ends_with("$1 1"), "{replies}");
    let replies =
        run(client, r#"MULTI; SET a 2; EVAL "redis.call('incr','a') error()" 0; EXEC; GET a"#);
    assert!(replies.contains("+QUEUED; -ERR nil") && replies.ends_with("$1 1"), "{replies}");
}

#[test]
fn a_pipeline_loads_runs_and_forgets_scripts_in_order() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let sha = tacit_lua::sha1_hex(b"return redis.call('incr', KEYS[1])");
    let commands = format!(
        "SET a 1; SCRIPT LOAD \"return redis.call('incr', KEYS[1])\"; EVALSHA {sha} 1 a; \
         SCRIPT EXISTS {sha}; SCRIPT FLUSH; SCRIPT EXISTS {sha}; EVALSHA {sha} 1 a; GET a"
    );
    let forgotten = "*1 :0; -NOSCRIPT No matching script. Please use EVAL.";
    assert_eq!(
        run(client, &commands),
        format!("+OK; $40 {sha}; :2; *1 :1; +OK; {forgotten}; $1 2")
    );
}

#[test]
fn a_declared_key_costs_two_accesses_whatever_the_script_finds_and_does() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for (script, keys, accesses) in [
        ("return 1", "", 1),
        ("return 1", "a b", 4),
        ("if redis.call('get', 'a') == 'mine' then redis.call('del', 'a') end", "a", 2),
        ("if redis.call('get', 'a') == 'mine' then redis.call('set', 'a', 'longer') end", "a", 2),
        ("if not redis.call('get', 'a') then redis.call('set', 'a', 'mine') end", "a", 2),
        ("if redis.call('get', 'a') == 'mine' then redis.call('pexpire', 'a', 1e6) end", "a", 2),
        (
            "if redis.call('get', 'a') == 'mine' then redis.call('set', 'b', redis.call('get', 'b')) end",
            "a b",
            4,
        ),
        ("redis.call('get', 'a') redis.call('get', 'b') redis.call('get', 'c')", "", 3),
    ] {
        for state in ["FLUSHALL", "MSET a mine b 1 c 2", "MSET a yours b 1 c 2"] {
            run(client, state);
            assert_eq!(cost(client, script, keys), accesses, "{script} after {state}");
        }
    }
}

#[test]
fn random_numbers_are_the_same_in_each_run_of_a_request() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let pairs: Vec<_> = (1..=100).map(|key| format!("{key} {key}")).collect();
    run(client, &format!("MSET {}", pairs.join(" ")));
    // A run that drew another key would need another epoch.
    let script = "return redis.call('get', math.random(100))";
    (0..5).for_each(|_| assert_eq!(cost(client, script, ""), 1));
    let draw = "return math.random(2^31 - 1) .. math.random(2^31 - 1)";
    assert_ne!(eval(client, draw, ""), eval(client, draw, ""));
}

#[test]
fn a_script_can_be_larger_than_an_epoch() {
    let server = Fixture::start();
    let client = &mut server.connect();
    eval(client, "for i = 1, 6000 do redis.call('set', i, i) end", "");
    let sum = "local sum = 0 for i = 1, 6000 do sum = sum + redis.call('incr', i) end return sum";
    assert_eq!(eval(client, sum, ""), format!(":{}", (2..=6001).sum::<u64>()));
    assert_eq!(run(client, "MGET 1 6000"), "*2 $1 2 $4 6001");
}

#[test]
fn concurrent_scripts_lose_no_update() {
    let server = Fixture::start();
    run(&mut server.connect(), "MSET from 200 to 0");
    let transfer = "local from, to = redis.call('get', KEYS[1]), redis.call('get', KEYS[2])
        redis.call('mset', KEYS[1], from - 1, KEYS[2], to + 1) return from + to";
    thread::scope(|scope| {
        for mut client in (0..4).map(|_| server.connect()) {
            scope.spawn(move || {
                (0..50).for_each(|_| assert_eq!(eval(&mut client, transfer, "from to"), ":200"));
            });
        }
    });
    assert_eq!(run(&mut server.connect(), "MGET from to"), "*2 $1 0 $3 200");
}

#[test]
fn a_script_has_only_the_rights_of_its_user() {
    let server = Fixture::configured(crate::rights::USERS);
    run(&mut server.log_in("default"), "MSET chart:1 a payroll b");
    let (nurse, auditor) = (&mut server.log_in("nurse"), &mut server.log_in("auditor"));
    assert_eq!(eval(nurse, "return redis.call('get', KEYS[1])", "chart:1"), "$1 a");
    assert_eq!(eval(auditor, "return redis.call('get', 'payroll')", ""), "$1 b");
    assert_eq!(eval(nurse, "return redis.call('keys', '*')", ""), "*1 $7 chart:1");
    for reply in [
        eval(nurse, "return 1", "payroll"),
        eval(nurse, "return redis.pcall('get', 'payroll')", "chart:1"),
        eval(nurse, "return redis.call('flushall')", ""),
        eval(auditor, "return redis.call('del', KEYS[1])", "payroll"),
    ] {
        assert!(reply.starts_with("-NOPERM"), "{reply}");
    }
}

#[test]
fn a_script_is_one_step_of_an_interactive_transaction() {
    let server = Fixture::start();
    let client = &mut server.connect();
    for (ending, kept) in [("ROLLBACK", "$1 1"), ("COMMIT", "$1 2")] {
        run(client, "SET a 1; BEGIN");
        assert_eq!(eval(client, "return redis.call('incr', KEYS[1])", "a"), ":2");
        assert_eq!(eval(client, "redis.pcall('lpush', KEYS[1], 1) return 7", "a"), ":7");
        assert_eq!(eval(client, "return redis.call('get', KEYS[1])", "a"), "$1 2");
        assert_eq!(run(client, "SCRIPT FLUSH"), "+OK");
        assert_eq!(run(client, &format!("{ending}; GET a")), format!("+OK; {kept}"));
    }
}

#[test]
fn a_blocking_command_answers_at_once() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "RPUSH queue a b");
    let drain = "local taken = ''
        while true do
            local pair = redis.call('blpop', KEYS[1], 0)
            if not pair then return taken end
            taken = taken .. pair[2]
        end";
    assert_eq!(eval(client, drain, "queue"), "$2 ab");
}

#[test]
fn pipelined_scripts_that_each_pop_a_name_and_read_it_share_epochs() {
    const JOBS: u64 = 60;
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for job in 0..JOBS {
        run(client, &format!("RPUSH queue job{job}; SET job{job} {}", job + 100));
    }
    let take = ["EVAL", "return redis.call('get', redis.call('lpop', KEYS[1]))", "1", "queue"];
    let before = client.info().number("tacit_log_records");
    client.send_raw(&Client::encode(&take).repeat(JOBS as usize));
    (0..JOBS).for_each(|job| assert_eq!(read(client), format!("$3 {}", job + 100)));
    let records = client.info().number("tacit_log_records") - before;
    assert!(records < JOBS, "{records}");
}
