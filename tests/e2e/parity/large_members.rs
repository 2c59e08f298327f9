//! Members and fields of thousands of bytes, many of which differ only near their ends.

use super::compare_briefly;

const HASHES: &str = "HSET K M V; HSET K M V M V; HSETNX K M V; HGET K M; HMGET K M M; HDEL K M M
    HEXISTS K M; HSTRLEN K M; HINCRBY K M 1; HLEN K; %HGETALL K; %HKEYS K; %HRANDFIELD K 99
    %HSCAN K 0 COUNT 999 MATCH *b; COPY K K REPLACE; RENAME K K; DEL b";

const SETS: &str = "SADD K M; SADD K M M; SREM K M; SISMEMBER K M; SMISMEMBER K M M; SCARD K
    %SMEMBERS K; SMOVE K K M; %SINTER K K; %SUNION K K; %SDIFF K K; SINTERCARD 2 K K; %SPOP b 99
    SUNIONSTORE K K K; SDIFFSTORE b K K; %SRANDMEMBER K 99; %SSCAN K 0 COUNT 999 MATCH *b
    SORT K ALPHA LIMIT 1 2; COPY K K REPLACE";

const BY_SCORE: &str = "ZADD K S M; ZADD K S M S M; ZADD K GT CH S M; ZINCRBY K S M; ZREM K M
    ZSCORE K M; ZMSCORE K M M; ZRANK K M; ZREVRANK K M; ZCARD K; ZCOUNT K S S; ZPOPMIN K; ZPOPMAX K
    ZRANGE K 0 -1 WITHSCORES; ZREVRANGE K 1 2; ZRANGEBYSCORE K S +inf LIMIT 1 2; ZMPOP 2 K K MIN
    ZREMRANGEBYRANK K 1 1; ZREMRANGEBYSCORE b S S; ZUNIONSTORE K 2 K K AGGREGATE MAX; ZINTER 2 K K
    ZDIFF 2 K K; ZRANGESTORE b K 1 -1; %ZSCAN K 0 COUNT 999 MATCH *b; COPY K K REPLACE";

const BY_NAME: &str = "ZADD K 0 M; ZADD K 0 M 0 M; ZADD K 0 M 0 M; ZREM K M; ZRANK K M; ZPOPMIN K
    ZRANGE K 0 -1; ZRANGEBYLEX K B B; ZREVRANGEBYLEX K B B LIMIT 1 2; ZLEXCOUNT K B B; ZPOPMAX K
    ZREMRANGEBYLEX b B B; ZRANGESTORE b K B B BYLEX";

fn compare_with_large_members(templates: &str) {
    let shapes =
        [(0, "a"), (0, "q"), (300, "b"), (3999, "b"), (4000, ""), (4000, "a"), (4000, "b")];
    let longer = [(4001, ""), (6000, "a"), (6000, "ab"), (6000, "b"), (6000, "z"), (17_000, "b")];
    let member = |&(len, end): &(usize, &str)| "p".repeat(len) + end;
    let members: Vec<_> = shapes.iter().chain(&longer).map(member).collect();
    let bounds = members.iter().flat_map(|member| [format!("[{member}"), format!("({member}")]);
    let bounds: Vec<_> = bounds.chain(["-", "+"].repeat(6).into_iter().map(String::from)).collect();
    compare_briefly(templates, |word| match word {
        "K" => vec!["a", "a", "b"],
        "M" => members.iter().map(String::as_str).collect(),
        "B" => bounds.iter().map(String::as_str).collect(),
        "V" => vec!["1", "x", &members[7]],
        "S" => vec!["0", "1", "1", "1", "2.5"],
        _ => vec![word],
    });
}

#[test]
fn hashes() {
    compare_with_large_members(HASHES);
}

#[test]
fn sets() {
    compare_with_large_members(SETS);
}

#[test]
fn sorted_sets_by_score() {
    compare_with_large_members(BY_SCORE);
}

#[test]
fn sorted_sets_by_name() {
    compare_with_large_members(BY_NAME);
}
