//! Sets.

use std::collections::{BTreeMap, BTreeSet};

use tacit_db::Settings;
use tacit_harness::Client;

use crate::accesses::cost;
use crate::{Fixture, run};

/// The members of a large collection.
pub const MANY: usize = 20_000;

/// A server with room for a few large collections.
pub fn roomy() -> Fixture {
    Fixture::with(Settings { capacity: Some(64 << 20), ..Settings::default() })
}

/// Sends `command` with the words that `element` gives for each number below [`MANY`].
pub fn fill(client: &mut Client, command: &str, element: impl Fn(usize) -> String) {
    let words = (0..MANY).fold(command.to_owned(), |words, n| words + " " + &element(n));
    let reply = client.call(&words.split(' ').collect::<Vec<_>>());
    assert_eq!(reply, format!(":{MANY}\r\n").as_bytes());
}

/// Checks the cost of commands in each state, and that in an interactive transaction it is the same
/// in all of them, whether their step reads a value or not.
pub fn assert_cost(client: &mut Client, commands: &str, accesses: u64, states: [&str; 4]) {
    let mut costs = |commands: &str| {
        states.map(|state| {
            run(client, &format!("FLUSHALL; {state}"));
            cost(client, commands)
        })
    };
    assert_eq!(costs(commands), [accesses; 4], "{commands}");
    let queued = commands.trim_start_matches("MULTI; ").trim_end_matches("; EXEC");
    for steps in [commands.to_owned(), format!("MULTI; GET other; {queued}; EXEC")] {
        // A COMMIT that fails is answered before it has paid, so a read waits for that.
        let costs = costs(&format!("BEGIN; {steps}; COMMIT; GET none"));
        assert!(costs[0] > accesses && costs == [costs[0]; 4], "{steps} in BEGIN: {costs:?}");
    }
}

/// The strings in some replies.
pub fn strings(replies: &str) -> Vec<&str> {
    let words: Vec<&str> = replies.split([' ', ';']).collect();
    words.windows(2).filter(|pair| pair[0].starts_with('$')).map(|pair| pair[1]).collect()
}

#[test]
fn a_set_exists_while_it_has_a_member() {
    let server = Fixture::start();
    let client = &mut server.connect();
    assert_eq!(run(client, "SADD s b a b; SADD s a c; SMEMBERS s"), ":2; :1; *3 $1 a $1 b $1 c");
    assert_eq!(run(client, "SREM s a x; SMOVE s t b; SPOP s; EXISTS s t"), ":1; :1; $1 c; :1");
    assert_eq!(run(client, "SINTERSTORE t t s; DBSIZE"), ":0; :0");
}

#[test]
fn a_huge_count_is_refused_only_if_picks_may_repeat() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "SADD s a; ZADD z 1 a");
    for command in ["SRANDMEMBER s", "ZRANDMEMBER z"] {
        for count in [i64::MIN, -i64::MAX, -1_048_577] {
            let reply = run(client, &format!("{command} {count}"));
            assert!(reply.starts_with("-ERR value is out of range"), "{reply}");
        }
        assert_eq!(run(client, &format!("{command} {}", i64::MAX)), "*1 $1 a");
    }
    assert_eq!(run(client, &format!("SPOP s {}", i64::MAX)), "*1 $1 a");
}

#[test]
fn random_members_are_picked_evenly() {
    let server = Fixture::start();
    let client = &mut server.connect();
    run(client, "SADD s a b c d e");
    // Each member is expected 1,000 times, with a deviation of 28 at most.
    for (command, times) in [("SRANDMEMBER s -50", 100), ("SRANDMEMBER s 2", 2500)] {
        let mut tally = BTreeMap::<String, usize>::new();
        for _ in 0..times / 100 {
            for member in strings(&run(client, &[command; 100].join("; "))) {
                *tally.entry(member.to_owned()).or_default() += 1;
            }
        }
        assert_eq!(tally.len(), 5);
        assert!(tally.values().all(|times| (780..1220).contains(times)), "{command}: {tally:?}");
    }
}

#[test]
fn the_cost_does_not_show_what_was_found() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let (fits, long) = (format!("SADD s {:056}", 0), format!("SREM s {:057}", 0));
    for (commands, accesses) in [
        ("SADD s a", 2),
        ("SADD s a b a", 4),
        ("SREM s a x", 3),
        (&fits, 2),
        (&long, 3),
        ("SPOP s", 2),
        ("SMOVE s t a", 4),
        ("SMOVE s s a", 4),
        ("SCARD s; SISMEMBER s a; SMISMEMBER s a b c; SMEMBERS s", 4),
        ("SRANDMEMBER s; SRANDMEMBER s -9; SSCAN s 0", 3),
        ("SUNION s t; SINTER s t; SDIFF s t; SINTERCARD 2 s t", 8),
        ("SINTERSTORE u s t", 4),
        ("MULTI; SADD s a; SREM s a; SPOP t; EXEC", 6),
        ("DEL s", 1),
    ] {
        assert_cost(
            client,
            commands,
            accesses,
            ["PING", "SADD s a", "SADD s b; SADD t c", "SADD s a b c d; SADD t a"],
        );
    }
}

#[test]
fn the_cost_of_many_members_is_rounded_up_to_a_power_of_two() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for members in ["a b c d e", "a b c d e f g h"] {
        run(client, &format!("SADD s {members}"));
        assert_eq!(cost(client, "SUNIONSTORE t s"), 2 + 8);
        assert_eq!(cost(client, "SPOP s 100"), 1 + 8);
    }
}

#[test]
fn a_large_set_is_as_cheap_to_touch() {
    let server = roomy().at(tacit_db::Pace::OnDemand);
    let client = &mut server.connect();
    fill(client, "SADD s", |n| n.to_string());
    fill(client, "SADD t", |n| (3 * n).to_string());
    run(client, "SADD few 3 4 x");
    assert_eq!(run(client, "SINTER t few s; SDIFF few t"), "*1 $1 3; *2 $1 4 $1 x");
    assert_eq!(run(client, "SINTERCARD 2 s t; SINTERCARD 2 s t LIMIT 1500"), ":6667; :1500");
    assert_eq!(run(client, "SDIFFSTORE u s t; SUNIONSTORE u u t"), ":13333; :33333");
    for (command, accesses) in
        [("SADD s x", 2), ("SREM s 7", 2), ("SPOP s", 2), ("SCARD s", 1), ("DEL u", 1)]
    {
        assert_eq!(cost(client, command), accesses, "{command}");
    }

    let (mut cursor, mut scanned) = ("0".to_owned(), BTreeSet::new());
    loop {
        let reply = run(client, &format!("SSCAN t {cursor} COUNT 3000"));
        let strings = strings(&reply);
        assert!(strings[1..].iter().all(|member| scanned.insert(member.to_string())));
        cursor = strings[0].to_owned();
        if cursor == "0" {
            break;
        }
    }
    assert_eq!(scanned.len(), MANY);
}

#[test]
fn every_member_is_popped_once() {
    let server = roomy();
    let client = &mut server.connect();
    fill(client, "SADD s", |n| n.to_string());
    let singly = ["SPOP s"; 200].join("; ");
    let replies = [&singly, &format!("MULTI; {singly}; EXEC"), "SPOP s 100", "SPOP s 19500"]
        .map(|commands| run(client, commands))
        .join(" ");
    let mut popped: Vec<usize> = strings(&replies).iter().flat_map(|n| n.parse()).collect();
    assert!(!popped[500..].is_sorted());
    popped.sort_unstable();
    assert!(popped.into_iter().eq(0..MANY));
    assert_eq!(run(client, "EXISTS s"), ":0");
}

#[test]
fn sets_survive_a_restart() {
    let mut server = Fixture::start();
    run(&mut server.connect(), "SADD s a b c; SREM s b; SADD t x; SUNIONSTORE t s; SMOVE t u a");
    server.restart();
    for (key, expected) in [("s", &["a", "c"][..]), ("t", &["c"]), ("u", &["a"])] {
        let found = server.db.transact(move |txn| {
            txn.combine_members(tacit_db::Combination::Union, &[key], usize::MAX)
        });
        assert_eq!(found.unwrap(), expected);
    }
}
