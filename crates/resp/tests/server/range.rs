//! RANGE, which Redis does not have.

use crate::accesses::cost;
use crate::rights::USERS;
use crate::{Fixture, run};

#[test]
fn strings_come_in_order_between_inclusive_bounds() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, r#"MSET d 4 b 2 a 1 c "" e 5; HSET bb f v; RPUSH cc v; SET dd 1 PXAT 1"#);
    for (arguments, reply) in [
        ("b d", "*6 $1 b $1 2 $1 c $0  $1 d $1 4"),
        ("b d REV", "*6 $1 d $1 4 $1 c $0  $1 b $1 2"),
        (r#""" "\xff" limit 1"#, "*2 $1 a $1 1"),
        ("a z LIMIT 2 rev", "*4 $1 e $1 5 $1 d $1 4"),
        ("ba z LIMIT 2", "*4 $1 c $0  $1 d $1 4"),
        ("e e", "*2 $1 e $1 5"),
        ("a z LIMIT 0", "*0"),
        ("d b", "*0"),
        ("d b REV", "*0"),
        ("a z LIMIT", "-ERR syntax error"),
        ("a z x", "-ERR syntax error"),
        ("a z LIMIT -1", "-ERR LIMIT can't be negative"),
        ("a z LIMIT x", "-ERR value is not an integer or out of range"),
        ("a", "-ERR wrong number of arguments for 'range' command"),
    ] {
        assert_eq!(run(client, &format!("RANGE {arguments}")), reply, "{arguments}");
    }
}

#[test]
fn a_range_sees_the_writes_before_it_and_a_bad_bound_fails_it_alone() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "MSET a 1 c 3");
    let long = "z".repeat(4097);
    let replies = run(client, &format!("MULTI; SET b 2; DEL a; RANGE a {long}; RANGE a z; EXEC"));
    let refusal = "-ERR the key is longer than the limit of 4 KiB";
    assert!(replies.ends_with(&format!("*4 +OK :1 {refusal} *4 $1 b $1 2 $1 c $1 3")), "{replies}");
    assert_eq!(run(client, "SET a 0; DEL c; RANGE a z"), "+OK; :1; *4 $1 a $1 0 $1 b $1 2");
}

#[test]
fn a_range_costs_its_results_rounded_up_to_a_power_of_two() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let pairs: Vec<_> = (100..200).map(|n| format!("{n} v")).collect();
    run(client, &format!("MSET {}", pairs.join(" ")));
    for (arguments, accesses) in
        [("a z", 1), ("100 100", 1), ("100 102", 4), ("1 2 REV LIMIT 5", 8), ("1 2", 128)]
    {
        assert_eq!(cost(client, &format!("RANGE {arguments}")), accesses, "{arguments}");
    }
}

#[test]
fn listings_pass_over_the_keys_that_a_user_may_not_see() {
    let server = Fixture::configured(USERS);
    run(&mut server.log_in("default"), "MSET bill:1 a chart:1 b staff:1 c ward:1 d");
    let nurse = &mut server.log_in("nurse");
    assert_eq!(run(nurse, "RANGE a z LIMIT 2"), "*4 $7 chart:1 $1 b $6 ward:1 $1 d");
    assert_eq!(run(nurse, "KEYS *"), "*2 $7 chart:1 $6 ward:1");
    assert_eq!(run(nurse, "SCAN 0"), "*2 $1 0 *2 $7 chart:1 $6 ward:1");
}
