//! Clients that wait for a list.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use tacit_harness::Client;

use crate::{Fixture, await_info, read, run};

/// A new client that has sent `commands`, and is now waiting.
pub fn blocked(server: &Fixture, commands: &str) -> Client {
    let mut client = server.connect();
    let before = client.info().number("blocked_clients");
    client.send_raw(format!("{}\r\n", commands.replace("; ", "\r\n")).as_bytes());
    await_info(&mut server.connect(), "blocked_clients", before + 1);
    client
}

#[test]
fn replies_before_it_leave_and_commands_behind_it_wait() {
    let server = Fixture::start();
    let other = &mut server.connect();
    let client = &mut blocked(&server, "SET a 1; PING; BRPOP none q 0; INCR a");
    assert_eq!([read(client), read(client)], ["+OK", "+PONG"]);
    assert_eq!(run(other, "GET a; RPUSH q x y"), "$1 1; :2");
    assert_eq!([read(client), read(client)], ["*2 $1 q $1 y", ":2"]);
    assert_eq!(other.info().number("blocked_clients"), 0);
}

#[test]
fn it_times_out_with_a_null_and_takes_nothing_afterwards() {
    let server = Fixture::start();
    let client = &mut server.connect();
    assert_eq!(run(client, "BLPOP q 0.05; BLPOP q 0.001; RPUSH q x; LLEN q"), "*-1; *-1; :1; :1");
    assert_eq!(run(client, "BLPOP q -1"), "-ERR timeout is negative");
    assert_eq!(run(client, "BLPOP q 9000000000000"), "*2 $1 q $1 x");
}

#[test]
fn it_does_not_block_inside_a_transaction() {
    let server = Fixture::start();
    let client = &mut server.connect();
    assert_eq!(run(client, "MULTI; BLPOP q 0; EXEC"), "+OK; +QUEUED; *1 *-1");
    assert_eq!(run(client, "BEGIN; BLPOP q 0; COMMIT"), "+OK; *-1; +OK");
}

#[test]
fn waiters_are_served_in_order_and_before_a_newcomer() {
    let server = Fixture::start();
    let mut waiters: Vec<Client> = (0..5).map(|_| blocked(&server, "BLPOP q 0")).collect();
    let replies = run(&mut server.connect(), "RPUSH q 0; BLPOP q 0.01; RPUSH q 1 2 3 4");
    assert_eq!(replies, ":1; *-1; :4");
    for (n, waiter) in waiters.iter_mut().enumerate() {
        assert_eq!(read(waiter), format!("*2 $1 q $1 {n}"));
    }
}

#[test]
fn a_newcomer_gets_what_the_waiters_leave() {
    let server = Fixture::start();
    let waiter = &mut blocked(&server, "BLPOP q 0");
    assert_eq!(run(&mut server.connect(), "RPUSH q x y; BLPOP q 0.001"), ":2; *2 $1 q $1 y");
    assert_eq!(read(waiter), "*2 $1 q $1 x");
}

#[test]
fn a_waiter_for_two_keys_keeps_its_place_in_each_line() {
    let server = Fixture::start();
    let (first, second) =
        (&mut blocked(&server, "BLPOP a 0"), &mut blocked(&server, "BLPOP a b b 0"));
    run(&mut server.connect(), "MULTI; RPUSH b y; RPUSH a x; EXEC");
    assert_eq!([read(first), read(second)], ["*2 $1 a $1 x", "*2 $1 b $1 y"]);
}

#[test]
fn waiting_is_free_and_a_push_costs_one_attempt_however_many_wait() {
    let server = Fixture::on_demand();
    let other = &mut server.connect();
    let accesses = || server.db.stats().accesses;
    let start = accesses();
    run(other, "RPUSH q x");
    run(other, "BLPOP q 0");
    let push_and_pop = accesses() - start;

    let mut waiters: Vec<Client> = (0..20).map(|_| blocked(&server, "BLPOP q 0")).collect();
    let start = accesses();
    for waiter in &mut waiters[..10] {
        run(other, "RPUSH q x");
        assert_eq!(read(waiter), "*2 $1 q $1 x");
    }
    drop(waiters);
    await_info(other, "blocked_clients", 0);
    assert_eq!(accesses() - start, 10 * push_and_pop);
}

#[test]
fn only_a_list_with_an_element_ends_the_wait() {
    let server = Fixture::start();
    let (other, waiter) = (&mut server.connect(), &mut blocked(&server, "BLPOP q 0"));
    for commands in ["MULTI; RPUSH q gone; DEL q; EXEC", "SET q text", "GET q", "DEL q"] {
        run(other, commands);
    }
    run(other, "RPUSH new x; RENAME new q");
    assert_eq!(read(waiter), "*2 $1 q $1 x");
}

#[test]
fn a_client_that_hangs_up_takes_nothing() {
    let server = Fixture::start();
    let other = &mut server.connect();
    // More waits behind it than the server usually reads ahead.
    let gone = blocked(&server, &format!("BLPOP q 0; {}", ["DEL q"; 300_000].join("; ")));
    let next = &mut blocked(&server, "BLPOP q 0");
    drop(gone);
    await_info(other, "blocked_clients", 1);
    run(other, "RPUSH q x y");
    assert_eq!(read(next), "*2 $1 q $1 x");
    assert_eq!(run(other, "LLEN q"), ":1");

    let mut stream = TcpStream::connect(("127.0.0.1", server.port)).unwrap();
    stream.write_all(b"PING\r\nBLPOP none 0\r\nDEL q\r\n").unwrap();
    stream.shutdown(Shutdown::Write).unwrap();
    let mut replies = String::new();
    stream.read_to_string(&mut replies).unwrap();
    assert_eq!([replies, run(other, "LLEN q")], ["+PONG\r\n", ":1"]);
}

#[test]
fn workers_get_every_element_once() {
    let server = Fixture::start();
    let work = |mut client: Client| {
        let pops = std::iter::repeat_with(|| run(&mut client, "BLPOP a b stop 0"));
        let elements = pops.map_while(|reply| reply.rsplit(' ').next()?.parse().ok());
        elements.collect::<Vec<u32>>()
    };
    let mut taken: Vec<u32> = std::thread::scope(|scope| {
        let workers = [(); 6].map(|()| scope.spawn(|| work(server.connect())));
        let producer = &mut server.connect();
        for n in (0..300).step_by(3) {
            run(producer, &format!("RPUSH a {n} {}; LPUSH b {}", n + 1, n + 2));
        }
        tacit_harness::eventually("empty lists", || {
            (run(producer, "EXISTS a b") == ":0").then_some(())
        });
        run(producer, "RPUSH stop x x x x x x");
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    taken.sort_unstable();
    assert_eq!(taken, Vec::from_iter(0..300));
}

#[test]
fn a_shutdown_closes_a_waiters_connection() {
    let mut server = Fixture::start();
    let mut waiter = blocked(&server, "BLPOP q 0");
    server.stop();
    assert_eq!(waiter.read().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}
