//! Numbered databases.

use super::scenes::compare_scenes;
use super::{Differences, Pair, collect, compare_also_in_multi, random_sequence};

pub const SCRIPT: &str = r#"
SELECT 15; SELECT 16; SELECT -1; SELECT x; SELECT 01; SELECT 99999999999; SET a 15; SELECT 0; GET a
SET a 0; SET b 0; SET "" 0; SET "\x00\x01a" 0; SET "\xff\x01a" 0; SELECT 1; GET a; GET ""; DBSIZE
SET a 1; RPUSH l x; DBSIZE; %KEYS *; %SCAN 0 COUNT 999; SCAN 0 COUNT 999 TYPE list; RENAME b c
SELECT 0; DBSIZE; %KEYS *; %SCAN 0 COUNT 999; EXISTS l; SELECT 2; SCAN 0 COUNT 999; RANDOMKEY
SELECT 1; FLUSHDB; DBSIZE; KEYS *; SELECT 0; DBSIZE; SELECT 15; GET a; FLUSHALL; SELECT 0; DBSIZE

SET a 1; MOVE a 0; MOVE a 16; MOVE a -1; MOVE a x; MOVE a 99999999999; MOVE none 1; MOVE none 0
EXPIRE a 1000; MOVE a 1; EXISTS a; SET a 2; MOVE a 1; GET a; SELECT 1; GET a; ~TTL a; SELECT 0
HSET h f v; RPUSH l a b; SADD s m; ZADD z 1 m; XADD x 1-1 f v; XGROUP CREATE x g 0; MOVE h 2; MOVE l 2
MOVE s 2; MOVE z 2; MOVE x 2; DBSIZE; SELECT 2; HGETALL h; LRANGE l 0 -1; SMEMBERS s; ZSCORE z m
XREADGROUP GROUP g c STREAMS x >; DBSIZE; SELECT 0

SWAPDB 0 0; SWAPDB 0 16; SWAPDB -1 0; SWAPDB x 0; SWAPDB 0 x; SWAPDB 16 x; SWAPDB 99999999999 0
SWAPDB 0 2; DBSIZE; %KEYS *; GET a; RPUSH l c; SWAPDB 1 2; SELECT 1; GET a; SELECT 2; ~TTL a
SWAPDB 2 9; DBSIZE; SET new 1; MOVE new 9; SELECT 9; %KEYS *; FLUSHDB; SELECT 1; DBSIZE; SELECT 0
COPY l l DB 3; COPY l l DB 3; COPY l l DB 0; COPY h l DB 3 REPLACE; SELECT 3; HGETALL l; SELECT 0

MULTI; SET t 0; SELECT 4; SET t 4; DBSIZE; SELECT 99; GET t; SWAPDB 0 4; GET t; MOVE t 5; EXEC; DBSIZE
MULTI; SELECT 5; DISCARD; GET t; MULTI; SELECT 5; nosuch; EXEC; GET t; SELECT 0; GET t
WATCH t; SELECT 5; SET t 5; MULTI; EXEC; WATCH t; SELECT 0; FLUSHDB; MULTI; EXEC
SET t 0; WATCH t; MOVE t 6; MULTI; EXEC; WATCH t; SELECT 6; MOVE t 0; MULTI; SELECT 0; EXEC; SELECT 0
WATCH t; SWAPDB 0 7; MULTI; EXEC; WATCH t; SWAPDB 0 7; MULTI; EXEC; WATCH t; SWAPDB 8 9; MULTI; EXEC
EVAL "redis.call('select', 5) return redis.call('get', 't')" 0; GET t
SELECT 5; EVAL "return redis.call('get', 't')" 0; EVAL "return redis.call('move', 't', 10)" 0; GET t
"#;

const SCENES: &str = r#"
b: SELECT 1; b: SET k 1; SET k 0; b: GET k; SWAPDB 0 1; b: GET k; GET k; b: RESET; b: GET k

b: SELECT 1; b: SET k 1; b: WATCH k; SET k 0; FLUSHDB; b: MULTI; b: EXEC
b: WATCH k; FLUSHALL; b: MULTI; b: EXEC

b: SELECT 1; b> BLPOP l 0; RPUSH l zero; LLEN l; MOVE l 1; b<; EXISTS l
b> BLPOP l 0; RPUSH l copied; COPY l l DB 1; b<; b> BLPOP l 0; SWAPDB 0 1; b<; DBSIZE
"#;

const TEMPLATES: &str = "SELECT D; SELECT D; SET K V; SET K V; RPUSH K V; GET K; LRANGE K 0 -1
    MOVE K D; MOVE K D; SWAPDB D D; COPY K K DB D; COPY K K DB D REPLACE; RENAME K K; DEL K; DBSIZE
    %KEYS *; %SCAN 0 COUNT 999; EXPIREAT K 8000000000; EXPIRETIME K; FLUSHDB; MULTI; %EXEC; %EXEC";

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

#[test]
fn other_clients() {
    compare_scenes(SCENES);
}

#[test]
fn random_sequences() {
    let (pair, mut differences) = (Pair::start(), Differences::by_command_name());
    for (seed, protocol) in [(0, "2"), (1, "3")] {
        let sequence = random_sequence(seed, 600, TEMPLATES, |word| match word {
            "K" => vec!["a", "b", r#""""#, r#""\x01a""#],
            "V" => vec!["x", "y", "z"],
            "D" => vec!["0", "1", "15"],
            _ => vec![word],
        });
        differences.begin(format!("seed {seed}"));
        collect(&mut differences, &mut pair.connect(protocol), &sequence, 25);
    }
    differences.assert_none();
}
