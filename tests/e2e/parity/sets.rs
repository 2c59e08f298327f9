//! Sets.

use super::{compare_random, compare_script};

pub const SCRIPT: &str = r#"
SET word x; SADD s a b c a; SADD s c d ""; SADD t c "\x00\xff" e; SADD one x; SCARD s; SCARD none
%SMEMBERS s; SMEMBERS none; SISMEMBER s a; SISMEMBER s x; SISMEMBER none a; SMISMEMBER s a x ""
SMISMEMBER none a b; SREM s x d d; SREM none a; TYPE s; GET s; ZCARD s; SADD word a; SREM word a
SCARD word; SMEMBERS word; SISMEMBER word a; SMISMEMBER word a; SPOP word; SPOP word 0; SSCAN word 0
SRANDMEMBER word; SRANDMEMBER word 0; SRANDMEMBER word x; SRANDMEMBER none; SRANDMEMBER none -2
SRANDMEMBER one; SRANDMEMBER one -3; SRANDMEMBER one 3; SRANDMEMBER s 0; %SRANDMEMBER s 99
SRANDMEMBER s 1 2; SPOP s 1 2; SPOP s -1; SPOP s x; SPOP s 0; SPOP none; SPOP none 2; SPOP one
EXISTS one; SADD one x y; %SPOP one 2; EXISTS one; SADD one x; SPOP one 1
SMOVE s t a; SMOVE s t a; SMOVE s t c; SMOVE s s b; SMOVE s s x; SMOVE none word a; SMOVE s word x
SMOVE word s a; SMOVE word none a; SMOVE s new b; SMOVE s new ""; EXISTS s; %SMEMBERS new
EXPIRE new 1000; SMOVE new new b; SADD new z; SREM new z; ~TTL new; SUNIONSTORE new new; TTL new
%SSCAN t 0 COUNT 99; SSCAN t 0 MATCH a COUNT 99; SSCAN none 0 x; SSCAN t x; SSCAN t 0 COUNT 0
SSCAN t 0 TYPE set; SADD s a b c; %SUNION s t none; %SINTER s t; SINTER s none; %SDIFF s t; SDIFF s s
SDIFF none s; SINTER none word; SUNION s word; SDIFF none word; ZADD z 1 a; SUNION z; SINTER s z
SINTERSTORE word s t; %SMEMBERS word; SDIFFSTORE word s s; EXISTS word; SUNIONSTORE s s t; SCARD s
SINTERSTORE s none z; SCARD s; SINTERCARD 2 s t; SINTERCARD 2 s t LIMIT 1; SINTERCARD 1 s LIMIT 0
SINTERCARD 1 s LIMIT 1 limit 2; SINTERCARD 0 s; SINTERCARD x s; SINTERCARD 3 s t; SINTERCARD 1 s t
SINTERCARD 1 s LIMIT; SINTERCARD 1 s LIMIT -1; SINTERCARD 1 s LIMIT x; SINTERCARD 2 none z
COMMAND GETKEYS SINTERCARD 2 a b LIMIT 1; COMMAND GETKEYS SMOVE a b c
WATCH s; SADD s a; SREM s none; SPOP s 0; SMOVE s s a; MULTI; EXEC; WATCH s; SADD s q; MULTI; EXEC
WATCH s; SREM s q; MULTI; EXEC; WATCH t; SMOVE s t a; MULTI; EXEC; WATCH t; SMOVE s t b; MULTI; EXEC
MULTI; SADD m a; SPOP m; EXISTS m; SADD m b; RENAME m n; SADD m c; SUNIONSTORE m m n; SCARD m; EXEC
"#;

const TEMPLATES: &str = "SADD K M; SADD K M M M; SADD K M M M M M; SREM K M M; SCARD K; %SMEMBERS K
    SISMEMBER K M; SMISMEMBER K M M; SMOVE K K M; %SUNION K K; %SINTER K K; %SDIFF K K K; %SPOP K 99
    SUNIONSTORE K K K; SINTERSTORE K K K; SDIFFSTORE K K K; SINTERCARD 2 K K LIMIT N; DEL K; DBSIZE
    %SRANDMEMBER K 99; %SSCAN K 0 COUNT 999; RENAME K K; SET a x; EXISTS K K; MULTI; %EXEC; %EXEC";

#[test]
fn every_command_option_and_error() {
    compare_script(SCRIPT);
}

#[test]
fn random_sequences() {
    let long = "m".repeat(300);
    compare_random(TEMPLATES, |word| match word {
        "K" => vec!["a", "b", "c", "d"],
        "M" => vec!["1", "2", "-3", "x", "y", "xy", r#""""#, r#""\x00\xff""#, &long],
        "N" => vec!["0", "1", "2", "-1"],
        _ => vec![word],
    });
}
