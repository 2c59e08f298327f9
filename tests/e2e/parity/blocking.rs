//! Commands that wait, and what wakes them.

use super::compare_also_in_multi;
use super::scenes::compare_scenes;

pub const SCRIPT: &str = r#"
RPUSH l a b c d e f g; BLMOVE l m LEFT RIGHT 0; BLMOVE l m right left 1.5; BRPOPLPUSH l m 0
BLMOVE m m LEFT RIGHT 0; LRANGE m 0 -1; BLMPOP 0 2 none l LEFT; BLMPOP 0 2 l m right count 9; EXISTS l
BLMOVE l m x LEFT 0; BLMOVE l m LEFT LEFT x; BLMOVE l m LEFT LEFT -1; BLMOVE l m x LEFT x
BRPOPLPUSH l m x; BRPOPLPUSH l m -0.5; BLMPOP x 1 l LEFT; BLMPOP -1 1 l LEFT; BLMPOP 0 0 l LEFT
BLMPOP 0 2 l LEFT; BLMPOP 0 1 l x; BLMPOP 0 1 l LEFT COUNT 0; BLMPOP x 0 l LEFT; BLMPOP 0 1 l LEFT x
BLMOVE l m LEFT LEFT 0.01; BRPOPLPUSH l m 0.01; BLMPOP 0.01 1 l LEFT

ZADD z 1 a 2.5 b 3 c 4 d 5 e inf f; BZPOPMIN none z 0; BZPOPMAX z none 1; BZMPOP 0 2 none z MIN
BZMPOP 0 1 z max count 9; EXISTS z; BZPOPMIN z x; BZPOPMAX z -1; BZMPOP x 1 z MIN; BZMPOP 0 0 z MIN
BZMPOP 0 1 z x; BZMPOP 0 2 z MIN; BZMPOP 0 1 z MIN COUNT 0; BZPOPMIN z 0.01; BZMPOP 0.01 1 z MAX

SET s 1; ZADD z 1 a 2 b; BLMOVE s m LEFT LEFT 0; BLMOVE m s LEFT LEFT 0; BRPOPLPUSH none s 0.01; LLEN m
BLMPOP 0 2 s m LEFT; BLMPOP 0 2 m s LEFT; BZPOPMIN s z 0; BZPOPMAX z s 0; BZMPOP 0 2 none s MIN
MULTI; BLMOVE l m LEFT LEFT 0; BRPOPLPUSH l m 0; BLMPOP 0 1 l LEFT; BZPOPMIN y 0; BZMPOP 0 1 y MIN; EXEC
COMMAND GETKEYS BLMPOP 0 2 a b LEFT; COMMAND GETKEYS BZMPOP 0 1 a MIN; COMMAND GETKEYS BZPOPMIN a b 0
"#;

const LISTS: &str = r#"
b> BLMOVE l m LEFT RIGHT 0; c> BRPOPLPUSH l m 0; d> BLMPOP 0 2 k l RIGHT COUNT 2; e> BLPOP l 0
RPUSH l 1 2 3 4 5 6; b<; c<; d<; e<; LRANGE l 0 -1; LRANGE m 0 -1

b> BRPOP l 0; c> BRPOP l 0; RPUSH l 1; b<; b> BRPOP l 0; RPUSH l 2; c<; RPUSH l 3; b<; EXISTS l

d> BLPOP n 0; c> BLMOVE m n LEFT LEFT 0; b> BLMOVE l m LEFT LEFT 0; RPUSH l job; b<; c<; d<; DBSIZE

b> BLMOVE l l LEFT RIGHT 0; RPUSH l 1 2; b<; LRANGE l 0 -1

b> BLMOVE l s LEFT LEFT 0; c> BLPOP l 0; SET s 1; RPUSH l job; b<; c<; EXISTS l

b> BLMPOP 0 1 l LEFT COUNT 9; MULTI; RPUSH l 1; DEL l; EXEC; SET l 1; DEL l; FLUSHALL
MULTI; RPUSH l 2; RPUSH l 3; LLEN l; EXEC; b<

b> BLPOP l 0; RPUSH k 1; RENAME k l; b<; b> BLPOP l 0; RPUSH k 3 2; SORT k STORE l; b<; DEL l
b> BLPOP l 0; EVAL "redis.call('rpush', 'l', 4) return redis.call('llen', 'l')" 0; b<

b> BLMOVE l m LEFT LEFT 0; c> BLMOVE l n LEFT LEFT 0; b!; RPUSH l job; c<; EXISTS m

b> BRPOPLPUSH l m 0; b+ LLEN m; c: WATCH m; RPUSH l job; b<; b<; c: MULTI; c: EXEC
"#;

const SORTED_SETS: &str = r#"
b> BZPOPMIN y z 0; c> BZPOPMAX z 0; d> BZMPOP 0 2 y z MIN COUNT 2; ZADD z 1 a 2 b 3 c 4 d 5.5 e
b<; c<; d<; ZRANGE z 0 -1

b> BZPOPMIN z 0; ZINCRBY z 2 a; b<; ZADD y 1 a; b> BZPOPMIN z 0; ZUNIONSTORE z 1 y; b<
b> BZPOPMAX z 0; GEOADD z 1 1 place; b<; b> BZMPOP 0 1 z MAX; ZRANGESTORE z y 0 -1; b<

b> BZPOPMIN k 0; c> BLPOP k 0; RPUSH k 1; c<; ZADD k 1 a; b<; EXISTS k
"#;

const STREAMS: &str = r#"
b> XREAD BLOCK 0 STREAMS x $; c> XREAD BLOCK 0 STREAMS y x 0 0; d> XREAD BLOCK 0 STREAMS x 5
XADD x 1 f v; b<; c<; XADD x 5 f v; XADD x 6 f v; d<

XADD x 1 f v; b> XREAD COUNT 2 BLOCK 0 STREAMS x $; MULTI; XADD x 2 f v; XADD x 3 f v; XADD x 4 f v; EXEC
b<; b> XREAD BLOCK 0 STREAMS x $; DEL x; XADD x 2 f v; XADD x 9 f v; b<

XGROUP CREATE x g $ MKSTREAM; XGROUP CREATE x h $; b> XREADGROUP GROUP g b BLOCK 0 STREAMS x >
c> XREADGROUP GROUP g c BLOCK 0 STREAMS x >; d> XREADGROUP GROUP h d NOACK BLOCK 0 STREAMS x >
XADD x 1 f v; b<; d<; XADD x 2 f v; c<; XPENDING x g; XPENDING x h; XINFO GROUPS x
b: XREADGROUP GROUP g b BLOCK 0 STREAMS x 9

XGROUP CREATE x g $ MKSTREAM; b> XREADGROUP GROUP g b BLOCK 0 STREAMS x >; XGROUP DESTROY x g; b<
XGROUP CREATE x g $; b> XREADGROUP GROUP g b BLOCK 0 STREAMS x >; DEL x; b<
XGROUP CREATE x g $ MKSTREAM; b> XREADGROUP GROUP g b BLOCK 0 STREAMS x >; SET x 1; b<; DEL x
XGROUP CREATE x g $ MKSTREAM; b> XREADGROUP GROUP g b BLOCK 0 STREAMS x >; FLUSHDB; b<
"#;

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

#[test]
fn clients_that_wait_for_lists() {
    compare_scenes(LISTS);
}

#[test]
fn clients_that_wait_for_sorted_sets() {
    compare_scenes(SORTED_SETS);
}

#[test]
fn clients_that_wait_for_streams() {
    compare_scenes(STREAMS);
}
