//! Numbered databases, and the libraries of functions that belong to none.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::blocking::blocked;
use crate::{Fixture, read, run};

const DUMP: &str = "EVAL \"local all = {} for db = 0, 2 do redis.call('select', db) \
    for _, key in ipairs(redis.call('keys', '*')) do \
    all[#all + 1] = db .. key .. (redis.pcall('get', key).err and redis.call('lindex', key, 0) or redis.call('get', key)) \
    end end return table.concat(all, ',')\" 0";

#[test]
fn moves_swaps_and_flushes_in_one_transaction_agree_with_a_model_across_restarts() {
    let (mut server, mut rng) = (Fixture::start(), ChaCha8Rng::seed_from_u64(7));
    let mut model: [std::collections::BTreeMap<char, u32>; 3] = Default::default();
    for round in 0..60u32 {
        let mut commands = vec!["MULTI".to_owned()];
        for step in 0..8 {
            let ([own, other], key) =
                ([0; 2].map(|_| rng.random_range(0..3usize)), rng.random_range('a'..'e'));
            let value = 100 * round + step;
            commands.push(format!("SELECT {own}"));
            commands.push(match rng.random_range(0..20) {
                0 => {
                    model[own].clear();
                    "FLUSHDB".to_owned()
                }
                1..3 => {
                    model.swap(own, other);
                    format!("SWAPDB {own} {other}")
                }
                3..10 => {
                    if !model[other].contains_key(&key) {
                        let moved = model[own].remove(&key);
                        model[other].extend(moved.map(|value| (key, value)));
                    }
                    format!("MOVE {key} {other}")
                }
                choice => {
                    model[own].insert(key, value);
                    if choice < 15 {
                        format!("SET {key} {value}")
                    } else {
                        format!("DEL {key}; RPUSH {key} {value}")
                    }
                }
            });
        }
        run(&mut server.connect(), &(commands.join("; ") + "; EXEC"));
        if round % 20 == 19 {
            server.restart();
        }
        let all = (0..3)
            .flat_map(|db| model[db].iter().map(move |(key, value)| format!("{db}{key}{value}")));
        let all = all.collect::<Vec<_>>().join(",");
        assert_eq!(run(&mut server.connect(), DUMP), format!("${} {all}", all.len()).trim_end());
    }
    run(&mut server.connect(), "FLUSHALL");
    assert_eq!(server.db.stats().used_bytes, 0);
}

#[test]
fn a_select_in_an_exec_that_fails_changes_nothing() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let replies =
        run(client, "WATCH a; SET a 0; MULTI; SELECT 1; EXEC; GET a; MULTI; SELECT 1; EXEC; GET a");
    assert!(replies.ends_with("*-1; $1 0; +OK; +QUEUED; *1 +OK; $-1"), "{replies}");
    assert_eq!(run(client, "RESET; GET a"), "+RESET; $1 0");
}

#[test]
fn a_swap_wakes_a_blocked_client_and_aborts_an_open_transaction() {
    let server = Fixture::start();
    let (waiter, open) = (&mut blocked(&server, "BLPOP q 0"), &mut server.connect());
    run(open, "BEGIN; GET a");
    run(&mut server.connect(), "SELECT 9; RPUSH q x; SWAPDB 0 9");
    assert_eq!(read(waiter), "*2 $1 q $1 x");
    assert!(run(open, "GET a").starts_with("-ABORTED"));
}

#[test]
fn functions_outlast_a_restart_and_a_flush() {
    let mut server = Fixture::start();
    let library = |number| {
        format!("#!lua name=lib\nredis.register_function('f', function() return {number} end)")
    };
    let client = &mut server.connect();
    for number in [1, 2] {
        assert_eq!(
            client.call(&["FUNCTION", "LOAD", "REPLACE", &library(number)]),
            b"$3\r\nlib\r\n"
        );
        assert_eq!(run(client, "FCALL f 0"), format!(":{number}"));
    }
    server.restart();
    let replies =
        run(&mut server.connect(), "FLUSHALL; FCALL f 0; DBSIZE; FUNCTION FLUSH; FCALL f 0");
    assert_eq!(replies, "+OK; :2; :0; +OK; -ERR Function not found");
}
