//! SORT and SORT_RO. Redis orders words by the locale, so these are all in lower case.

use super::{compare_also_in_multi, compare_briefly};

pub const SCRIPT: &str = r#"
SORT none; SORT none STORE out; SORT none BY w_* GET #; SORT_RO none; SET str 1; SORT str; SORT str x
RPUSH l 3 1 10 2 1; SORT l; SORT l desc; SORT l DESC ASC; SORT l ALPHA; SORT l ALPHA DESC; SORT_RO l
SORT l LIMIT 1 2; SORT l LIMIT 0 0; SORT l LIMIT -1 2; SORT l LIMIT 2 -1; SORT l LIMIT 9 1
SORT l LIMIT 4 99; SORT l LIMIT 1; SORT l LIMIT x 1; SORT l LIMIT 1 x; SORT l x; SORT l BY; SORT l GET
SORT l STORE; SORT_RO l STORE out; SORT l BY nosort; SORT l BY nosort DESC; SORT l BY x LIMIT 1 2 DESC
RPUSH f 1.5 -inf 1e3 +2 inf 01 1 1.0 ""; SORT f; RPUSH w b a c; SORT w; SORT w ALPHA; SORT w BY nosort
RPUSH nan nan; SORT nan; RPUSH spaced "1 "; SORT spaced; SORT w STORE out; EXISTS out

MSET w_1 30 w_2 20 w_3 10 n_1 one n_2 two n_3 three n_10 ten; SORT l BY w_*; SORT l BY w_* DESC
SORT l BY n_*; SORT l BY n_* ALPHA; SORT l BY none_*; SORT l GET w_*; SORT l GET # GET n_* GET fixed
SORT_RO l BY w_* GET n_* LIMIT 1 3; HSET h_1 w 2 n a; HSET h_2 w 1 n b; HSET h_3 w 3; SORT l BY h_*->w
SORT l GET h_*->n GET h_*->none GET h_* GET w_*->n GET h_*->; SET "h_1->" arrow; SORT l GET h_*->
SET "1_*" star; SORT l GET *_*; SORT l BY w_* BY nosort; SORT l BY nosort BY w_*

SORT l STORE out; LRANGE out 0 -1; EXPIRE out 1000; SORT l GET w_* STORE out; LRANGE out 0 -1; TTL out
SORT l STORE str; TYPE str; SORT l LIMIT 0 0 STORE str; EXISTS str; SORT l DESC STORE l; LRANGE l 0 -1
SADD s 3 10 2; SORT s; SORT s ALPHA; %SORT s BY nosort; SORT s BY nosort STORE out; LRANGE out 0 -1
EVAL "return redis.call('sort', 's', 'by', 'nosort')" 0; SORT s BY w_* GET n_*; SORT h_1
ZADD z 1 10 2 3 3 2; SORT z; SORT z BY nosort; SORT z BY nosort DESC; SORT z BY nosort LIMIT 1 1
SORT z BY nosort DESC LIMIT 1 5 GET n_*; COMMAND GETKEYS SORT l BY w STORE out; COMMAND GETKEYS SORT l
WATCH out; SORT l; MULTI; EXEC; WATCH out; SORT l STORE out; MULTI; EXEC
"#;

const TEMPLATES: &str = "RPUSH l E E; LPOP l; SADD s E; SREM s E; ZADD z N E; SET W N; DEL W
    SORT K O; SORT K O O; SORT K O O O; SORT_RO K O O; SORT K O O STORE out; LRANGE out 0 -1";

#[test]
fn every_command_option_and_error() {
    compare_also_in_multi(SCRIPT);
}

#[test]
fn random_sequences() {
    compare_briefly(TEMPLATES, |word| match word {
        "K" => vec!["l", "s", "z"],
        "E" => vec!["1", "2", "3", "10", "20"],
        "W" => vec!["w1", "w2", "w3", "w10"],
        "N" => vec!["0", "1", "-1", "2.5"],
        "O" => vec!["DESC", "BY w*", "GET w*", "GET #", "LIMIT 1 3", "LIMIT 2 -1"],
        _ => vec![word],
    });
}
