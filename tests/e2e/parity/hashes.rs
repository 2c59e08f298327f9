//! Hashes, and what the commands on strings and keys make of one.

use super::{compare_random, compare_script};

pub const SCRIPT: &str = r#"
HGET h a; HMGET h a b; HLEN h; HEXISTS h a; HSTRLEN h a; HKEYS h; HVALS h; HGETALL h; HDEL h a
HSET h a 1; HSET h a 2 b 3 b 4; HSET h a 1 b; HMSET h c 5 d ""; HMSET h c 5 d; HSETNX h a 9
HSETNX h e 6; HGET h b; HGET h d; HMGET h a none d a; HLEN h; HEXISTS h d; HEXISTS h z; HSTRLEN h a
HSTRLEN h z; HKEYS h; HVALS h; HGETALL h; TYPE h; HDEL h a a z; HDEL h b c d e; EXISTS h; TYPE h
HSET "" "" ""; HGETALL ""; HSET "" "\x00\xff" "\r\n"; HGETALL ""; DEL ""

HINCRBY n a 5; HINCRBY n a -7; HINCRBY n a x; HINCRBY none a x; EXISTS none; HSET n s " 1" e ""
HINCRBY n s 1; HINCRBY n e 1; HINCRBY n big 9223372036854775807; HINCRBY n big 1
HINCRBY n a -9223372036854775807; HINCRBYFLOAT n f 0.1; HINCRBYFLOAT n f 0.2; HINCRBYFLOAT n a 1.5
HINCRBY n a 1; HINCRBYFLOAT n s 1; HINCRBYFLOAT n e 1; HINCRBYFLOAT n f x; HINCRBYFLOAT n f nan
HINCRBYFLOAT n f inf; HINCRBYFLOAT none f -inf; EXISTS none; HSET n i inf; HINCRBYFLOAT n i 1
HINCRBYFLOAT n g 1e30; HINCRBYFLOAT n z 0; %HGETALL n

HSET h a 1 b 2 bb 3; HSCAN h 0; HSCAN h 0 MATCH b*; HSCAN h 0 count 3 match z; HSCAN none 0
HSCAN none 0 x; HSCAN none x; HSCAN h x; HSCAN h 0 x; HSCAN h 0 COUNT 0; HSCAN h 0 COUNT x
HSCAN h 0 TYPE string; HSCAN h 0 MATCH
HSET one f v; HRANDFIELD one; HRANDFIELD one 0; HRANDFIELD one 5; HRANDFIELD one -3
HRANDFIELD one 1 WITHVALUES; HRANDFIELD one -2 withvalues; HRANDFIELD one 0 WITHVALUES
%HRANDFIELD h 3; %HRANDFIELD h 9223372036854775807; %HRANDFIELD h 99 WITHVALUES; HRANDFIELD none
HRANDFIELD none 1; HRANDFIELD none -1 WITHVALUES; HRANDFIELD h x; HRANDFIELD h 1 x; HRANDFIELD h x x
HRANDFIELD h 1 WITHVALUES x; HRANDFIELD h WITHVALUES; ^HRANDFIELD h -9223372036854775808
^HRANDFIELD h -9223372036854775807 WITHVALUES

SET s 1; HSET s a 1; HSET s a 1 b; HMSET s a 1; HSETNX s a 1; HGET s a; HMGET s a; HDEL s a; HLEN s
HEXISTS s a; HSTRLEN s a; HKEYS s; HVALS s; HGETALL s; HINCRBY s a 1; HINCRBY s a x; HSCAN s 0 x
HINCRBYFLOAT s a 1; HINCRBYFLOAT s a x; HSCAN s x; HRANDFIELD s; HRANDFIELD s 0; HRANDFIELD s x
GET h; MGET s h; STRLEN h; GETRANGE h 0 1; GETRANGE h x 1; APPEND h x; APPEND h ""; SETRANGE h 0 x
SETRANGE h 0 ""; SETRANGE h 536870912 x; SETRANGE h -1 x; INCR h; DECRBY h 1; INCRBY h x
INCRBYFLOAT h 1; INCRBYFLOAT h x; GETDEL h; GETEX h; GETEX h EX 100; GETEX h EX 0; GETSET h 1
SET h 1 GET; SET h 1 NX GET; SET h 1 GET EX 0; SET h 1 NX; SETNX h 1; MSETNX x 1 h 1; TTL h; HLEN h
%SCAN 0 TYPE HASH COUNT 99; %SCAN 0 TYPE string COUNT 99; SCAN 0 TYPE x COUNT 99; TOUCH h s none h
MULTI; HSET s a 1; GET h; HSET h c 1; HGET h c; EXEC; DBSIZE; %KEYS *

EXPIRE h 1000; HSET h d 1; ~TTL h; RENAME h g; ~TTL g; %HGETALL g; HLEN h; RENAMENX g one
RENAME g one; %HGETALL one; SET one 1 KEEPTTL; ~TTL one; GET one; RENAME n one; TYPE one; TTL one
SET one 1 XX; HSET h a 1; MSET h 1; GET h; HSET g a 1; EXPIRE g 1000; HDEL g a; HSET g a 1; TTL g
PEXPIREAT g 1; HLEN g; HSET g b 1; HKEYS g; UNLINK g; HGET g b
HSET w a 1; WATCH w; HSET w a 1; MULTI; EXEC; WATCH w; HSETNX w a 2; HDEL w z; HGET w a; MULTI; EXEC
WATCH w; HINCRBY w b 1; MULTI; EXEC; WATCH w; HDEL w b; MULTI; EXEC; WATCH v; HSET v a 1; MULTI; EXEC
"#;

/// EXEC has the mark of an undefined order, since it may hold the replies that have it.
const TEMPLATES: &str = "HSET K F V; HSET K F V F V F V; HMSET K F V F V; HSETNX K F V; HGET K F
    HMGET K F F F; HDEL K F; HDEL K F F F; HLEN K; HEXISTS K F; HSTRLEN K F; HINCRBY K F N; TYPE K
    HINCRBYFLOAT K float 0.25; %HGETALL K; %HKEYS K; %HVALS K; DEL K; SET K V NX; RENAME K K
    RENAMENX K K; GET K; MGET K K; EXPIREAT K T; EXPIRETIME K; DBSIZE; MULTI; %EXEC; %EXEC; WATCH K";

#[test]
fn every_command_option_and_error() {
    compare_script(SCRIPT);
}

#[test]
fn random_sequences() {
    let (long_field, long_value) = ("f".repeat(300), "v".repeat(3000));
    compare_random(TEMPLATES, |word| match word {
        "K" => vec!["a", "b", "c", r#""""#],
        "F" => vec!["a", "b", "c", r#""""#, r#""\x00""#, &long_field],
        "V" => vec![r#""""#, "x", "7", "-12", "9223372036854775807", &long_value],
        "N" => vec!["0", "1", "-3", "x"],
        "T" => vec!["1", "8000000000", "9000000000"],
        _ => vec![word],
    });
}
