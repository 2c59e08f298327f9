//! Lists.

use std::thread;

use tacit_harness::{Client, Value};

use crate::accesses::cost;
use crate::{Fixture, run};

fn fill(client: &mut Client, key: &str, len: usize) -> Vec<String> {
    let values: Vec<_> = (0..len).map(|n| n.to_string()).collect();
    let request = [&["RPUSH".into(), key.into()], &values[..]].concat();
    assert_eq!(client.call(&request), format!(":{len}\r\n").as_bytes());
    values
}

fn contents(client: &mut Client, key: &str) -> Vec<String> {
    let reply = Value::parse(&client.call(&["LRANGE", key, "0", "-1"]));
    reply.items().iter().map(|value| value.text().to_owned()).collect()
}

#[test]
fn one_value_costs_the_same_in_any_list_found_or_not() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    fill(client, "large", 20_000);
    for (command, accesses) in [
        ("LPUSH K a", 2),
        ("RPUSH K a b c", 4),
        ("LPUSHX K a b", 3),
        ("LPOP K", 3),
        ("RPOP K 1", 3),
        ("LLEN K", 1),
        ("LINDEX K 1", 2),
        ("LINDEX K 10000", 2),
        ("LSET K -2 x", 2),
        ("LRANGE K 0 0", 2),
        ("LTRIM K 1 -1", 2),
        ("LPOS K a MAXLEN 1", 2),
        ("LMOVE K other LEFT RIGHT", 5),
        ("RPOPLPUSH K K", 5),
        ("LMPOP 2 K none LEFT", 4),
        ("LMPOP 2 none K RIGHT", 4),
        ("MULTI; BLPOP none K 0; EXEC", 4),
        ("MULTI; LPOP K; LPOP K; RPOPLPUSH K other; EXEC", 11),
    ] {
        for (key, state) in [
            ("l", "DEL l other"),
            ("l", "DEL l other; RPUSH l a"),
            ("l", "DEL l; RPUSH l a b c"),
            ("large", "PING"),
        ] {
            run(client, state);
            let command = command.replace(" K", &format!(" {key}"));
            assert_eq!(cost(client, &command), accesses, "{command} after {state}");
        }
    }
}

#[test]
fn many_values_cost_a_power_of_two() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for (len, rounded) in [(1, 1), (5, 8), (8, 8), (13, 16)] {
        for (command, rounds) in [("LRANGE l 0 -1", 1), ("LTRIM l 1 0", 1), ("LPOP l 999", 2)] {
            run(client, "DEL l");
            fill(client, "l", len);
            assert_eq!(cost(client, command), 1 + rounds * rounded, "{command} in {len}");
        }
    }
}

#[test]
fn a_search_costs_by_how_far_it_goes_and_not_by_the_lists_length() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let mut costs = |len: usize| {
        let values = (0..len).map(|number| format!("{number:05}"));
        run(client, "DEL l");
        client
            .call(&["RPUSH".into(), "l".into()].into_iter().chain(values).collect::<Vec<String>>());
        let last = format!("LREM l -1 {:05}", len - 3);
        [
            "LREM l 1 00002",
            &last,
            "LINSERT l AFTER 00004 x",
            "LPOS l 00001",
            "LREM l 1 00100",
            "LREM l 0 x",
        ]
        .map(|command| cost(client, command))
    };
    let (short, long) = (costs(1000), costs(20_000));
    assert_eq!(short, long);
    assert!(long[..4].iter().all(|&cost| cost <= 17) && long[4] < 600 && long[5] <= 17, "{long:?}");
}

#[test]
fn a_list_larger_than_an_epoch_is_changed_in_the_middle() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    let mut model = fill(client, "l", 6000);
    let searches = "LINSERT l BEFORE 2000 x; LINSERT l AFTER 4000 x; LREM l 0 x; LREM l 0 none";
    assert_eq!(run(client, searches), ":6001; :6002; :2; :0");
    assert_eq!(run(client, "LINSERT l AFTER 2999 y; LREM l 1 1000"), ":6001; :1");
    model.insert(3000, "y".into());
    model.remove(1000);
    assert_eq!(contents(client, "l"), model);
    assert_eq!(run(client, "LTRIM l 2998 3000; LRANGE l 0 -1"), "+OK; *3 $4 2999 $1 y $4 3000");
}

#[test]
fn a_pipeline_of_pops_shares_an_epoch() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    // Each value has a block to itself, so each pop has to plan the right one.
    let values: Vec<_> = (10..50).map(|n| n.to_string().repeat(400)).collect();
    run(client, &format!("RPUSH l {}", values.join(" ")));
    let before = client.info();
    let replies = run(client, &["LPOP l; RPOPLPUSH l m"; 20].join("; "));
    let after = client.info();
    let expected = (0..20).map(|n| format!("$800 {}; $800 {}", values[n], values[39 - n]));
    assert_eq!(replies, expected.collect::<Vec<_>>().join("; "));
    assert_eq!(after.number("tacit_accesses") - before.number("tacit_accesses"), 20 * (3 + 5));
    assert!(after.number("tacit_log_records") - before.number("tacit_log_records") <= 4);
    assert_eq!(contents(client, "m"), values[20..]);
}

#[test]
fn clients_that_pop_one_list_at_once_get_each_value_once_and_in_order() {
    let server = Fixture::start();
    fill(&mut server.connect(), "l", 600);
    let drain = |command: &[&str]| {
        let (mut client, mut taken) = (server.connect(), Vec::new());
        while let Value::Text(value) = Value::parse(&client.call(command)) {
            taken.push(value.parse::<usize>().unwrap());
        }
        assert!(taken.is_sorted());
        taken
    };
    let commands = [&["LPOP", "l"][..], &["LMOVE", "l", "done", "LEFT", "RIGHT"]];
    let taken: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> =
            (0..12).map(|n| scope.spawn(move || drain(commands[n % 2]))).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    let sorted = |mut values: Vec<usize>| {
        values.sort_unstable();
        values
    };
    assert_eq!(sorted(taken.concat()), Vec::from_iter(0..600));
    let moved = sorted(taken.into_iter().skip(1).step_by(2).flatten().collect());
    let moved: Vec<_> = moved.iter().map(usize::to_string).collect();
    assert_eq!(contents(&mut server.connect(), "done"), moved);
}
