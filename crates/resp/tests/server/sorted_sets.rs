//! Sorted sets.

use tacit_db::{Bytes, Contents, Error, Order, Part, Score};

use crate::accesses::cost;
use crate::sets::{MANY, assert_cost, fill, roomy, strings};
use crate::{Fixture, run};

#[test]
fn members_are_ordered_by_score_and_then_by_name() {
    let server = Fixture::start();
    let client = &mut server.connect();
    assert_eq!(run(client, "ZADD z inf a -0 c 0 b -1.5 d 9 e; ZINCRBY z -20 e"), ":5; $3 -11");
    let reply = run(client, "ZRANGE z 0 -1 WITHSCORES");
    assert_eq!(strings(&reply).join(" "), "e -11 d -1.5 b 0 c 0 a inf");
    assert_eq!(strings(&run(client, "ZRANGEBYLEX z (a [d")), ["b", "c", "d"]);
    assert_eq!(run(client, "ZRANK z c; ZREVRANK z c; ZCOUNT z (-1.5 (inf"), ":3; :1; :2");
    assert_eq!(run(client, "ZREMRANGEBYSCORE z -inf inf; EXISTS z"), ":5; :0");
}

#[test]
fn a_command_that_fails_has_written_nothing() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "ZADD z inf a; SET word x");
    for command in [
        "ZADD z 1 a 2 b x c",
        "ZINCRBY z -inf a",
        "ZUNIONSTORE z 2 z word",
        "ZINTERSTORE z 1 z WEIGHTS x",
        "ZRANGESTORE z word 0 -1",
        "SUNIONSTORE z z",
    ] {
        assert!(run(client, command).starts_with('-'), "{command}");
        assert_eq!(run(client, "ZRANGE z 0 -1 WITHSCORES"), "*2 $1 a $3 inf", "{command}");
    }
}

#[test]
fn the_cost_does_not_show_what_was_found() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let (fits, long) = (format!("ZADD z 1 {:047}", 0), format!("ZADD z 1 {:048}", 0));
    for (commands, accesses) in [
        ("ZADD z 1 a", 4),
        ("ZADD z XX GT 1 a 2 b", 7),
        ("ZADD z NX 1 a", 4),
        ("ZINCRBY z -inf a", 4),
        (&fits, 4),
        (&long, 6),
        ("ZREM z a x", 5),
        ("ZPOPMIN z; ZPOPMAX z 1", 6),
        ("ZMPOP 2 z y MIN", 4),
        ("ZREMRANGEBYRANK z 0 0; ZREMRANGEBYSCORE z 1 1; ZREMRANGEBYLEX z [a [a", 9),
        ("ZSCORE z a; ZMSCORE z a b; ZCARD z; ZRANK z a; ZCOUNT z 0 5; ZLEXCOUNT z - +", 6),
        ("ZRANGE z 0 -1 WITHSCORES; ZRANDMEMBER z 3; ZSCAN z 0", 3),
        ("ZUNION 2 z y; ZINTER 2 z y; ZDIFF 2 z y; ZINTERCARD 2 z y", 8),
        ("ZINTERSTORE x 2 z y", 5),
        ("ZRANGESTORE x z 0 0", 4),
    ] {
        assert_cost(
            client,
            commands,
            accesses,
            ["PING", "ZADD z 1 a", "ZADD y 1 a", "ZADD z inf a 0 b 1 c; ZADD y 1 c"],
        );
    }
}

#[test]
fn the_cost_of_many_members_is_rounded_up_to_a_power_of_two() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for members in ["1 a 2 b 3 c", "1 a 2 b 3 c 4 d"] {
        run(client, &format!("ZADD z {members}"));
        assert_eq!(cost(client, "ZUNIONSTORE y 1 z"), 2 + 8);
        assert_eq!(cost(client, "ZPOPMIN y 100"), 1 + 8);
        assert_eq!(cost(client, "ZREMRANGEBYRANK z 0 -1"), 1 + 8);
    }
}

#[test]
fn a_large_sorted_set_is_as_cheap_to_touch() {
    let server = roomy().at(tacit_db::Pace::OnDemand);
    let client = &mut server.connect();
    fill(client, "ZADD z", |n| format!("{n} m{n}"));
    for (command, reply, accesses) in [
        ("ZRANK z m12345", ":12345", 1),
        ("ZRANGE z 15000 15000", "*1 $6 m15000", 1),
        ("ZRANGE z -3 19997", "*1 $6 m19997", 1),
        ("ZRANGE z (9000 0 BYSCORE REV LIMIT 999 1", "*1 $5 m8000", 1),
        ("ZCOUNT z 100 (10100", ":10000", 1),
        ("ZINCRBY z 0.5 m7", "$3 7.5", 4),
        ("ZREM z m8", ":1", 3),
        ("ZPOPMAX z", "*2 $6 m19999 $5 19999", 3),
        ("MULTI; ZADD z -1 x; ZRANGE z 9 9; EXEC", "+OK; +QUEUED; +QUEUED; *2 :1 *1 $2 m9", 5),
        ("DEL z", ":1", 1),
    ] {
        let before = client.info().number("tacit_accesses");
        assert_eq!(run(client, command), reply);
        assert_eq!(client.info().number("tacit_accesses") - before, accesses, "{command}");
    }
}

#[test]
fn one_transaction_pops_every_member_in_order() {
    let server = roomy();
    let client = &mut server.connect();
    fill(client, "ZADD z", |n| format!("{n} {n}"));
    run(client, "MULTI");
    for _ in 0..MANY / 1000 {
        run(client, &["ZPOPMIN z"; 1000].join("; "));
    }
    let replies = run(client, "EXEC");
    assert!(strings(&replies).into_iter().step_by(2).eq((0..MANY).map(|n| n.to_string())));
    assert_eq!(run(client, "EXISTS z"), ":0");
}

#[test]
fn sorted_sets_survive_a_restart() {
    let mut server = Fixture::start();
    run(&mut server.connect(), "ZADD z 1 a 2 b -inf c; ZINCRBY z 1.5 a; ZREM z b; RENAME z y");
    server.restart();
    let found = server.db.transact(|txn| {
        let mut set = txn.sorted_set(b"y")?;
        Ok((set.insert(b"a", 7.into())?, set.range_by_rank(0, -1, Order::Descending)))
    });
    let least = Score::new(f64::NEG_INFINITY).unwrap();
    let members = vec![(Bytes::from("a"), 7.into()), (Bytes::from("c"), least)];
    assert_eq!(found.unwrap(), (Score::new(2.5), members));
}

#[test]
fn a_bulk_load_keeps_the_last_score_of_a_repeated_member() {
    let server = Fixture::start();
    let part = |key: &'static str, number, score: i32| {
        let contents = Contents::SortedSet(vec![("a".into(), score.into())]);
        Part { key: key.into(), number, contents, expiry: None }
    };
    let mut load = server.db.load();
    load.add(part("z", 1, 5)).unwrap();
    load.add(part("z", 2, 3)).unwrap();
    load.commit().unwrap();
    let mut load = server.db.load();
    load.add(part("z", 1, 7)).unwrap();
    assert!(matches!(load.add(part("y", 2, 1)), Err(Error::Misplaced(_))));
    assert!(load.commit().is_err());
    let replies = run(&mut server.connect(), "ZRANGE z 0 -1 WITHSCORES; ZSCORE z a; DBSIZE");
    assert_eq!(replies, "*2 $1 a $1 3; $1 3; :1");
}
