//! Lists.

use super::{compare_random, compare_script};

pub const SCRIPT: &str = r#"
LLEN l; LPOP l; RPOP l; LPOP l 0; RPOP l 2; LINDEX l 0; LINDEX l x; LSET l 0 a; LSET l x a; LTRIM l 0 1
LRANGE l 0 -1; LINSERT l BEFORE a b; LREM l 0 a; LPOS l a; LPOS l a COUNT 1; LPUSHX l a; RPUSHX l a
LMOVE l m LEFT LEFT; RPOPLPUSH l m; LMPOP 2 l m LEFT; EXISTS l m
RPUSH l c d; LPUSH l b a; LPUSHX l "" "\x00\r\n"; RPUSHX l e f; TYPE l; LRANGE l 0 -1; LLEN l
LRANGE l -100 100; LRANGE l 3 2; LRANGE l 8 9; LRANGE l -3 -2; LRANGE l 0 -100; LRANGE l x 1
LRANGE none 1 x; LRANGE l -9223372036854775808 9223372036854775807; LINDEX l 7; LINDEX l 8
LINDEX l -8; LINDEX l -9; LINDEX l x; LINDEX l 9223372036854775807; LINDEX l -9223372036854775808
LSET l 1 x; LSET l -1 y; LSET l 8 z; LSET l -9 z; LSET l x z; LPOP l; RPOP l; LPOP l 0; LPOP l 2
LPOP l -1; LPOP l x; LPOP none x; LPOP l 1 1; RPOP l 1 1; RPOP l 9223372036854775807; EXISTS l

RPUSH l a b c d e f; LTRIM l 0 -1; LTRIM l 1 -2; LRANGE l 0 -1; LTRIM l x 1; LTRIM l -100 2
LRANGE l 0 -1; LTRIM l 2 1; EXISTS l; RPUSH l a b; LTRIM l 5 9; EXISTS l
RPUSH l a b c a b c; LINSERT l BEFORE a 1; LINSERT l after a 2; LINSERT l AFTER c 3; LINSERT l x a 4
LINSERT l BEFORE z 5; LINSERT none x a 4; LRANGE l 0 -1; LREM l 1 b; LREM l -1 a; LREM l 0 z
LREM l x a; LREM none x a; LRANGE l 0 -1; LREM l -9223372036854775807 c; LRANGE l 0 -1; DEL l
RPUSH l a a a; LREM l 0 a; EXISTS l
RPUSH l a b a c a; LPOS l a; LPOS l z; LPOS l a RANK 2; LPOS l a RANK -1; LPOS l a RANK 4
LPOS l a COUNT 0; LPOS l a COUNT 2 RANK -1; LPOS l a COUNT 0 MAXLEN 3; LPOS l z COUNT 1
LPOS l a rank -2 count 0 maxlen 4; LPOS l c MAXLEN 3; LPOS l a MAXLEN 0; LPOS l a RANK 0
LPOS l a RANK x; LPOS l a RANK -9223372036854775807; LPOS l a RANK 9223372036854775807; LPOS l a x
LPOS l a COUNT -1; LPOS l a COUNT x; LPOS l a MAXLEN -1; LPOS l a RANK; LPOS none a x 1

LMOVE l m LEFT RIGHT; LMOVE l m right left; RPOPLPUSH l m; RPOPLPUSH m m; LMOVE m m LEFT LEFT
LMOVE m m LEFT RIGHT; LMOVE l m x LEFT; LMOVE none m LEFT x; LRANGE l 0 -1; LRANGE m 0 -1
RPUSH one a; EXPIRE one 1000; RPOPLPUSH one one; ~TTL one; RPOPLPUSH one two; EXISTS one; TTL two
LMPOP 2 none m LEFT; LMPOP 2 m l right count 9; LMPOP 0 l LEFT; LMPOP x l LEFT; LMPOP 2 l LEFT
LMPOP 9223372036854775807 l LEFT; LMPOP 1 l x; LMPOP 1 l LEFT COUNT 0; LMPOP 1 l LEFT COUNT x
LMPOP 1 l LEFT COUNT; LMPOP 1 l LEFT COUNT 1 COUNT 1; LMPOP 1 l LEFT x 1
BLPOP none l 0; BRPOP two l 1.5; BLPOP l x; BLPOP l -1; BRPOP none m 0.01
MULTI; BLPOP none 0; BRPOP l 0; BRPOP l 0; RPUSH l a; BLPOP l 0; EXEC

SET s 1; RPUSH l a b c d; LPUSH s a; RPUSH s a; LPUSHX s a; RPUSHX s a; LPOP s; RPOP s 0; LLEN s
LINDEX s x; LSET s x a; LRANGE s 0 1; LTRIM s 0 1; LINSERT s BEFORE a b; LREM s 0 a; LPOS s a
LMOVE s l LEFT LEFT; LMOVE l s LEFT LEFT; RPOPLPUSH none s; LMPOP 3 none s l LEFT; LMPOP 2 l s LEFT
BLPOP s l 0; BLPOP l s 0; GET l; HGET l a; SCAN 0 TYPE list COUNT 99; LRANGE l 0 -1
WATCH l; LSET l 0 x; MULTI; EXEC; WATCH l; LREM l 0 z; LINSERT l AFTER z a; LPOP l 0; MULTI; EXEC
WATCH l; RPUSH l a; MULTI; EXEC; WATCH l; RPOP l; MULTI; EXEC; WATCH m; RPOPLPUSH l m; MULTI; EXEC
"#;

/// There is no WATCH, which an LTRIM that removes nothing breaks only in Redis.
const TEMPLATES: &str = "LPUSH K W; RPUSH K W W W; LPUSH K W W W W W; RPUSH K V W W W W W W
    LPUSHX K W W; RPUSHX K W; LPOP K; RPOP K; LPOP K N; RPOP K N; LLEN K; LINDEX K N; LSET K N V
    LRANGE K N N; LRANGE K 0 -1; LRANGE K 0 -1; LTRIM K N N; LINSERT K BEFORE W V; LREM K N W
    LINSERT K AFTER W W; LREM K N W; LPOS K W; LPOS K W RANK N COUNT N MAXLEN N; LMOVE K K D D
    RPOPLPUSH K K; LMPOP 2 K K D; LMPOP 3 K K K D COUNT N; RENAME K K; DEL K; SET s V
    EXPIREAT K T; EXPIRETIME K; DBSIZE; MULTI; EXEC; EXEC";

#[test]
fn every_command_option_and_error() {
    compare_script(SCRIPT);
}

#[test]
fn random_sequences() {
    let (half_block, long) = ("h".repeat(600), "v".repeat(3000));
    compare_random(TEMPLATES, |word| match word {
        "K" => vec!["a", "a", "a", "b", "b", r#""""#, "s"],
        "V" => vec!["x", &half_block, &long],
        "W" => vec!["p", "q", "r", "s", r#""""#, &half_block],
        "N" => vec!["0", "1", "2", "5", "-1", "-1", "-3", "-100", "100"],
        "D" => vec!["LEFT", "RIGHT"],
        "T" => vec!["1", "8000000000", "9000000000"],
        _ => vec![word],
    });
}
