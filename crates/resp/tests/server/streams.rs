//! Streams: what lasts, who is woken, and what the store can count.

use std::thread;

use tacit_harness::Value;

use crate::accesses::cost;
use crate::blocking::blocked;
use crate::{Fixture, await_info, read, run};

#[test]
fn entries_groups_and_pending_entries_outlast_a_restart() {
    let mut server = Fixture::start();
    let client = &mut server.connect();
    run(
        client,
        "XADD s 1 a b; XADD s 2 c d; XADD s 3 e f; XGROUP CREATE s g 0; XGROUP CREATE t g $ MKSTREAM",
    );
    run(client, "XREADGROUP GROUP g me COUNT 2 STREAMS s >; XACK s g 1; XDEL s 3");
    let describe = "XINFO STREAM s FULL; XINFO STREAM t FULL";
    let before = run(client, describe);
    server.restart();
    let client = &mut server.connect();
    assert_eq!(run(client, describe), before);
    assert!(run(client, "XADD s 3 x y").contains("equal or smaller"));
    assert_eq!(
        run(client, "XREADGROUP GROUP g me STREAMS s 0"),
        "*1 *2 $1 s *1 *2 $3 2-0 *2 $1 c $1 d"
    );
}

#[test]
fn an_entry_reaches_every_reader_and_one_consumer_of_each_group_and_then_all_is_quiet() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    run(client, "XGROUP CREATE s g $ MKSTREAM; XGROUP CREATE s h $");
    let commands =
        ["XREAD", "XREADGROUP GROUP g a", "XREADGROUP GROUP h a", "XREAD", "XREADGROUP GROUP g b"];
    let id = |command: &str| if command == "XREAD" { "$" } else { ">" };
    let mut waiters =
        commands.map(|it| blocked(&server, &format!("{it} BLOCK 0 STREAMS s {}", id(it))));
    run(client, "XADD s 1 a b");
    for waiter in &mut waiters[..4] {
        assert_eq!(read(waiter), "*1 *2 $1 s *1 *2 $3 1-0 *2 $1 a $1 b");
    }
    await_info(client, "blocked_clients", 1);
    thread::sleep(std::time::Duration::from_millis(300));
    assert_eq!(cost(client, "GET a"), 1);
    run(client, "XGROUP DESTROY s g");
    assert!(read(&mut waiters[4]).starts_with("-NOGROUP"));
}

#[test]
fn consumers_that_read_at_once_get_each_entry_once() {
    let server = Fixture::start();
    let adds: Vec<_> = (1..=200).map(|id| format!("XADD s {id} n {id}")).collect();
    run(&mut server.connect(), &format!("XGROUP CREATE s g 0 MKSTREAM; {}", adds.join("; ")));
    let drain = |name: String| {
        let (mut client, mut taken) = (server.connect(), Vec::new());
        let command = ["XREADGROUP", "GROUP", "g", &name, "COUNT", "3", "STREAMS", "s", ">"];
        while let Value::Array(streams) = Value::parse(&client.call(&command)) {
            let entries = streams[0].items()[1].items().iter();
            taken.extend(
                entries.map(|entry| entry.items()[1].items()[1].text().parse::<u32>().unwrap()),
            );
        }
        taken
    };
    let mut taken: Vec<_> = thread::scope(|scope| {
        let clients: Vec<_> =
            (0..6).map(|name| scope.spawn(move || drain(name.to_string()))).collect();
        clients.into_iter().flat_map(|client| client.join().unwrap()).collect()
    });
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(1..=200));
}

#[test]
fn adding_an_entry_costs_the_same_in_any_stream() {
    let server = Fixture::on_demand();
    let client = &mut server.connect();
    for (command, accesses) in
        [("XADD s * a b", 3), ("XADD s MAXLEN 2 * a b", 5), ("XLEN s", 1), ("XACK s g 1", 3)]
    {
        for state in
            ["DEL s", "XADD s * a b", "DEL s; XADD s 1 a b; XADD s 2 a b; XGROUP CREATE s g 0"]
        {
            run(client, state);
            assert_eq!(cost(client, command), accesses, "{command} after {state}");
        }
    }
}
