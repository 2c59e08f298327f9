//! COPY, RANDOMKEY, SUBSTR and LCS.

use std::collections::BTreeSet;

use super::{Pair, compare_also_in_multi, compare_briefly, read_after};

pub const SCRIPT: &str = r#"
RANDOMKEY; SET a hello; RANDOMKEY; SELECT 1; RANDOMKEY; SET "" 1; RANDOMKEY; SELECT 0
SUBSTR a 0 -1; SUBSTR a 1 2; SUBSTR a -100 -200; SUBSTR a 9 99; SUBSTR a x 1; SUBSTR none 0 1

COPY a b; COPY a b; APPEND b !; MGET a b; COPY b a replace; GET a; COPY none b; COPY none b REPLACE
COPY a a; COPY none none; COPY a a DB 0; COPY a b x; COPY a b DB; COPY a b DB x; COPY a b DB 16
COPY a b DB -1; COPY a b DB 2 DB 0 REPLACE REPLACE; EXPIRE a 1000; COPY a c; ~TTL c; COPY b c REPLACE
TTL c; HSET h f 1; COPY h h2; HSET h2 g 2; HGETALL h; DEL h; %HGETALL h2; COPY h2 a REPLACE; TYPE a
RPUSH l a b; COPY l l2; LPOP l; LRANGE l2 0 -1; SADD s a; COPY s s2; SREM s a; SMEMBERS s2
ZADD z 1 a 2 b; COPY z z2; ZINCRBY z 5 a; ZRANGE z2 0 -1 WITHSCORES; COPY b z2 REPLACE; GET z2
XADD x 1-1 f v; XADD x 2-1 f w; XGROUP CREATE x g 0; XREADGROUP GROUP g c COUNT 1 STREAMS x >
COPY x x2; XACK x g 1-1; XDEL x 2-1; ?XINFO STREAM x2 FULL; SUBSTR l 0 1
WATCH b; COPY b d; COPY d b; MULTI; EXEC; WATCH b; COPY d b REPLACE; MULTI; EXEC

MSET p "the patient is stable" q "a patent on tables"; LCS p q; LCS p q LEN; LCS p q IDX; LCS p p IDX
LCS p q idx minmatchlen 3; LCS p q IDX WITHMATCHLEN; LCS p q IDX MINMATCHLEN -1 WITHMATCHLEN
LCS p q MINMATCHLEN 99; LCS p q WITHMATCHLEN; LCS p q LEN IDX; LCS p q x; LCS p q MINMATCHLEN
LCS p q MINMATCHLEN x; LCS p none; LCS none none IDX; LCS none q LEN; LCS p l; LCS l p x
"#;

const TEMPLATES: &str = "SET K W; APPEND K W; APPEND K W; LCS K K; LCS K K LEN; LCS K K IDX
    LCS K K IDX MINMATCHLEN N WITHMATCHLEN; SUBSTR K N N; COPY K K; COPY K K REPLACE; DEL K";

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

#[test]
fn random_sequences() {
    compare_briefly(TEMPLATES, |word| match word {
        "K" => vec!["a", "b", "c"],
        "W" => vec!["a", "ab", "ba", "abc", "cab", "bbcca", r#""\x00""#],
        "N" => vec!["0", "1", "2", "3", "-2"],
        _ => vec![word],
    });
}

#[test]
fn randomkey_reaches_every_key_of_its_database_and_no_other() {
    let pair = Pair::start();
    let [redis, tacit] = pair.connect("2").map(|mut client| {
        client.call(&["SET", "elsewhere", "1"]);
        client.call(&["SELECT", "1"]);
        client.call(&["MSET", "a", "1", "b", "1", "c", "1"]);
        (0..150).map(|_| read_after(&mut client, &["RANDOMKEY"])).collect::<BTreeSet<_>>()
    });
    assert_eq!(tacit, redis);
}
