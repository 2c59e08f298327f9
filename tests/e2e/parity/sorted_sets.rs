//! Sorted sets.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::{Pair, compare};
use super::{compare_random, compare_script};

pub const SCRIPT: &str = r#"
SET word x; SADD s a b x; ZADD z 1 a 2 b 2 c 0.1 d -inf e +inf f; ZADD z 1 a 1; ZADD z NX XX 1 a
ZADD z GT LT 1 a; ZADD z NX GT 1 a; ZADD z INCR 1 a 2 b; ZADD z NX CH; ZADD z x a; ZADD z nan a
ZADD z 1e999 a; ZADD z 1e-999 a; ZADD z "" a; ZADD z " 1" a; ZADD word x a; ZADD word XX 1 a
ZADD none XX 1 a; ZADD none XX INCR 1 a; EXISTS none; ZADD z ch 1 a 3 b 4 g 5 g; ZADD z INCR 0 a
ZADD z NX INCR 1 a; ZADD z GT INCR -1 a; ZADD z LT INCR 0 a; ZADD z GT CH 0 a 9 b 1 h; ZADD y -0 a
ZINCRBY z 0.2 d; ZINCRBY z inf e; ZINCRBY z x a; ZINCRBY z nx a; ZINCRBY y -0 b; ZSCORE y b; TYPE z
ZSCORE z d; ZSCORE z x; ZSCORE none a; ZMSCORE z a x f e; ZMSCORE none a; ZCARD z; ZCARD none
ZRANK z c; ZREVRANK z c; ZRANK z x; ZREVRANK none a; ZREM z x g g; ZREM none a; GET z; SCARD z
ZSCORE word a; ZMSCORE word a; ZCARD s; ZRANK word a; ZREM word a; ZCOUNT word 0 1; ZCOUNT word x 1
ZRANGE word 0 1; ZPOPMIN word; ZPOPMIN word 0; ZRANDMEMBER word; ZRANDMEMBER word 0; ZSCAN word 0

ZCOUNT z -inf +inf; ZCOUNT z (-inf (inf; ZCOUNT z (1 2; ZCOUNT z 2 1; ZCOUNT z "" " 2"; ZCOUNT z ( 1e999
ZCOUNT z nan 1; ZCOUNT z "1 " 2; ZCOUNT z [1 2; ZCOUNT z " " 2; ZCOUNT none 0 1; ZCOUNT z -0 (0
ZRANGE z 0 -1 WITHSCORES; ZRANGE z -9223372036854775808 9223372036854775807; ZRANGE z x 1
ZRANGE z -9223372036854775808 -1; ZRANGE z 9223372036854775807 -1; ZRANGE none 0 -1 WITHSCORES
ZRANGE z 0 1 LIMIT 0 1; ZRANGE z 0 1 LIMIT 1 -1; ZRANGE z 0 1 REV REV; ZRANGE z 0 1 BYSCORE BYLEX
ZRANGE z 0 1 BYSCORE LIMIT 0; ZRANGE z 0 1 BYSCORE LIMIT x 1; ZRANGE z - + BYLEX WITHSCORES
ZRANGE z 9 0 BYSCORE REV LIMIT 1 2 WITHSCORES; ZREVRANGE z 0 1 REV; ZREVRANGE z 0 1 LIMIT 0 1
ZRANGEBYSCORE z 0 9 REV; ZRANGEBYSCORE z 0 9 BYSCORE; ZRANGEBYSCORE z 0 9 LIMIT -1 2
ZRANGEBYLEX z - + WITHSCORES; ZRANGEBYLEX z a b; ZRANGEBYLEX z "" +; ZLEXCOUNT z -a +; ZLEXCOUNT z - +a
ZRANGESTORE y z 0 1 WITHSCORES; ZRANGESTORE y z 1 2; ZRANGE y 0 -1 WITHSCORES; ZRANGESTORE y word 0 1
ZRANGESTORE y none 0 1; EXISTS y; SET y x EX 1000; ZRANGESTORE y z 2 0 BYSCORE REV; TTL y
ZREMRANGEBYRANK z x 1; ZREMRANGEBYSCORE z x 1; ZREMRANGEBYLEX z x +; ZREMRANGEBYRANK word 0 1

ZPOPMIN z x; ZPOPMIN z -1; ZPOPMIN z 1 2; ZPOPMIN z 0; ZPOPMAX none; ZPOPMAX none 1; ZMPOP 1 none MIN
ZMPOP 0 z MIN; ZMPOP x z MIN; ZMPOP 2 z MIN; ZMPOP 1 z x; ZMPOP 1 z MIN COUNT; ZMPOP 1 z MIN COUNT 0
ZMPOP 1 z MIN COUNT 1 COUNT 1; ZMPOP 3 none word z MIN; ZMPOP 3 none y word max COUNT 2
ZADD one 1.5 x; ZRANDMEMBER one; ZRANDMEMBER one -2 WITHSCORES; ZRANDMEMBER one 2; ZRANDMEMBER z 0
%ZRANDMEMBER z 99 WITHSCORES; ZRANDMEMBER none; ZRANDMEMBER none 1 WITHSCORES; ZRANDMEMBER z x
ZRANDMEMBER z 1 x; ZRANDMEMBER z 1 WITHSCORES x; %ZSCAN z 0 COUNT 99; ZSCAN z 0 MATCH d COUNT 99
ZSCAN none 0; ZSCAN z x; ZSCAN z 0 COUNT 0

ZUNION 0 z; ZINTERSTORE y -1 z; ZDIFF x z; ZUNION 2 z; ZINTERCARD 0 z; ZINTERCARD 2 z; ZUNION 1 word x
ZUNION 2 z s WITHSCORES; ZINTER 2 z s WEIGHTS 2 0.5 AGGREGATE max WITHSCORES; ZDIFF 2 s z WITHSCORES
ZUNION 2 z s WEIGHTS 1; ZUNION 1 z WEIGHTS x; ZUNION 1 z AGGREGATE; ZUNION 1 z AGGREGATE x
ZUNION 1 z WEIGHTS 0 WITHSCORES; ZINTER 2 z z WEIGHTS 1 0 WITHSCORES; ZUNION 2 z z WEIGHTS 1 -1 WITHSCORES
ZDIFF 1 z WEIGHTS 1; ZDIFF 1 z AGGREGATE sum; ZUNIONSTORE y 1 z WITHSCORES; ZUNION 1 z LIMIT 1
ZINTERCARD 2 z s; ZINTERCARD 1 z LIMIT 2; ZINTERCARD 1 z LIMIT -1; ZINTERCARD 1 z WITHSCORES
ZINTERCARD 1 z WEIGHTS 1; ZINTER 2 none word; ZUNIONSTORE s 2 s z; TYPE s; ZDIFFSTORE s 2 z z; EXISTS s
COMMAND GETKEYS ZMPOP 2 a b MIN; %COMMAND GETKEYS ZUNIONSTORE d 2 a b WEIGHTS 1 2
WATCH z; ZADD z 1 a; ZINCRBY z 0 a; ZREM z x; ZREMRANGEBYSCORE z 70 80; MULTI; EXEC
WATCH z; ZADD z 7 a; MULTI; EXEC; WATCH z; ZPOPMIN z; MULTI; EXEC
"#;

const BY_SCORE: &str = "ZADD K F M; ZADD K F M F M F M; ZADD K O F M F M; ZADD K O O F M; ZREM K M M
    ZADD K F M F M F M F M; ZINCRBY K F M; ZSCORE K M; ZMSCORE K M M; ZCARD K; ZCOUNT K B B; DEL K
    ZRANK K M; ZREVRANK K M; ZRANGE K N N R W; ZRANGE K B B BYSCORE R L W; ZREVRANGE K N N W; DBSIZE
    ZRANGEBYSCORE K B B W L; ZREVRANGEBYSCORE K B B L W; ZRANGESTORE K K N N R; ZPOPMIN K; ZPOPMAX K N
    ZRANGESTORE K K B B BYSCORE R L; ZREMRANGEBYRANK K N N; ZREMRANGEBYSCORE K B B; ZMPOP 2 K K E
    ZUNION 3 K K K A W; ZINTER 2 K K WEIGHTS F F A W; ZUNION 2 K K WEIGHTS F F A W; ZDIFF 2 K K W
    ZUNIONSTORE K 2 K K WEIGHTS F F A; ZINTERSTORE K 2 K K A; ZDIFFSTORE K 2 K K; SADD a M M M
    ZINTERCARD 2 K K LIMIT N; %ZRANDMEMBER K 99 W; RENAME K K; MULTI; %EXEC; %EXEC; %EXEC";

/// Redis defines these only where all scores are equal.
const BY_NAME: &str =
    "ZADD K 0 M 0 M 0 M; ZADD K 0 M 0 M 0 M 0 M; ZLEXCOUNT K X X; ZRANGEBYLEX K X X L
    ZREVRANGEBYLEX K X X L; ZRANGE K X X BYLEX R L; ZRANGESTORE K K X X BYLEX R L; EXISTS K
    ZREMRANGEBYLEX K X X; %ZSCAN K 0 COUNT 99";

fn choices(word: &str) -> Vec<&str> {
    match word {
        "K" => vec!["a", "b", "c", "d"],
        "M" => vec!["1", "10", "m", "s", "sa", "x", r#""""#, r#""\x00""#, r#""\xff\xff""#],
        "F" => vec!["0", "1", "1", "2", "-1", "0.1", "-2.5", "1e308", "inf", "-inf"],
        "B" => vec!["-inf", "+inf", "(-inf", "(inf", "0", "(0", "1", "(1", "-2.5", "2"],
        "X" => vec!["-", "+", "-", "+", "[", "(", "[s", "(s", "[1", "(x", r#""[\xff""#],
        "N" => vec!["0", "0", "1", "2", "5", "-1", "-1", "-2", "-4", "-100"],
        "O" => vec!["NX", "XX", "GT", "LT", "CH", "INCR"],
        "L" => vec!["", "", "LIMIT 0 1", "LIMIT 1 2", "LIMIT 2 -1", "LIMIT -1 1", "LIMIT 0 0"],
        "A" => vec!["", "AGGREGATE MIN", "AGGREGATE MAX"],
        "E" => vec!["MIN", "MAX", "MIN COUNT 2", "MAX COUNT 9"],
        "R" => vec!["", "REV"],
        "W" => vec!["", "WITHSCORES", "WITHSCORES"],
        _ => vec![word],
    }
}

#[test]
fn every_command_option_and_error() {
    compare_script(SCRIPT);
}

#[test]
fn random_sequences_by_rank_and_score() {
    compare_random(BY_SCORE, choices);
}

#[test]
fn random_sequences_by_name() {
    compare_random(BY_NAME, choices);
}

#[test]
fn random_scores_are_printed_and_ordered_alike() {
    let mut random = ChaCha8Rng::seed_from_u64(3);
    let mut sequence = Vec::new();
    for index in 0..3000 {
        let reach = [2, 8, 25, 330][index % 4];
        let digits = random.random_range(-99_999..99_999);
        let exponent = random.random_range(-reach..reach);
        sequence.push(format!("ZINCRBY z {digits}e{exponent} {}", index % 2000));
        sequence.push(format!("ZRANK z {}", random.random_range(0..=index)));
    }
    sequence.push("ZRANGE z 0 -1 WITHSCORES".into());
    compare(&mut Pair::start().connect("3"), &sequence, 100);
}
