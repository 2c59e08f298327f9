//! How connections start, stall and end.

use std::io::{ErrorKind, Read, Write};
use std::net::{Shutdown, TcpStream};

use tacit_db::{Batches, Pace, Settings};
use tacit_harness::{Client, eventually};
use tacit_resp::{Config, Server};

use crate::{Fixture, MIB, await_info, read, run, small};

/// Sends `request`, closes the sending side, and returns all that comes back.
fn exchange(server: &Fixture, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(("127.0.0.1", server.port)).expect("a connection");
    stream.write_all(request).expect("the server to read everything");
    stream.shutdown(Shutdown::Write).expect("an open connection");
    let mut replies = String::new();
    stream.read_to_string(&mut replies).expect("a clean end");
    replies
}

#[test]
fn bind_takes_only_a_free_loopback_port() {
    let refusal = |address: &str| Server::bind(address).unwrap_err().to_string();
    assert!(refusal("0.0.0.0:0").contains("only a loopback address"));
    assert!(refusal("6379").contains("such as 127.0.0.1:6379"));
    let first = Server::bind("127.0.0.1:0").unwrap();
    let taken = first.local_addr().unwrap();
    assert!(refusal(&taken.to_string()).contains(&format!("port {} is already", taken.port())));
}

#[test]
fn commands_before_the_end_of_input_are_answered() {
    let server = Fixture::start();
    assert_eq!(exchange(&server, b"SET a 1\r\n\r\nGET a\r\nDEL a"), "+OK\r\n$1\r\n1\r\n");
    assert_eq!(exchange(&server, b"MULTI\r\nDEL a\r\n"), "+OK\r\n+QUEUED\r\n");
    assert_eq!(exchange(&server, b"GET a\r\n"), "$1\r\n1\r\n");
}

#[test]
fn a_client_that_gave_up_has_its_waiting_commands_dropped() {
    let server = Fixture::start();
    let (entered, is_entered) = std::sync::mpsc::channel();
    let (release, is_released) = std::sync::mpsc::channel::<()>();
    std::thread::scope(|scope| {
        // Holds the engine's thread until `release` is dropped.
        scope.spawn(|| {
            server.db.transact(move |_| {
                let _ = (entered.send(()), is_released.recv());
                Ok(())
            })
        });
        is_entered.recv().unwrap();
        let (mut client, observer) = (server.connect(), &mut server.connect());
        client.send(&["INCR", "n"]);
        eventually("the client to have waited", || {
            let list = run(observer, "CLIENT LIST ID 1");
            let idle = list.split(' ').find_map(|field| field.strip_prefix("idle=")).unwrap();
            (list.contains("cmd=incr") && idle.parse::<u64>().unwrap() >= 3).then_some(())
        });
        drop(client);
        eventually("it to go", || (run(observer, "CLIENT LIST ID 1") == "$0").then_some(()));
        drop(release);
    });
    assert_eq!(run(&mut server.connect(), "GET n"), "$-1");
}

#[test]
fn a_protocol_error_can_be_read_by_a_client_that_goes_on_sending() {
    let server = Fixture::start();
    let request = [&b"SET a 1\r\n*1\r\n$x\r\n"[..], &vec![b'x'; 32 * MIB]].concat();
    assert_eq!(exchange(&server, &request), "+OK\r\n-ERR Protocol error: invalid bulk length\r\n");
}

#[test]
fn an_http_request_runs_nothing() {
    let server = Fixture::start();
    assert_eq!(exchange(&server, b"POST / HTTP/1.1\r\n\r\nSET a 1\r\n"), "");
    exchange(&server, b"PUT / HTTP/1.1\r\nHost: localhost\r\n\r\nSET a 1\r\n");
    assert_eq!(run(&mut server.connect(), "DBSIZE"), ":0");
}

#[test]
fn a_client_may_send_a_huge_pipeline_before_it_reads() {
    let server = Fixture::start();
    let client = &mut server.connect();
    let echo = Client::encode(&[&b"ECHO"[..], &vec![b'x'; MIB]]);
    // Twice the replies at which commands stop running.
    for _ in 0..128 {
        client.send_raw(&echo);
        client.send(&["INCR", "n"]);
    }
    for n in 1..=128 {
        assert_eq!(client.read().unwrap().len(), "$1048576\r\n\r\n".len() + MIB);
        assert_eq!(read(client), format!(":{n}"));
    }
}

#[test]
fn a_pipeline_longer_than_an_epoch_keeps_its_order() {
    let server = Fixture::start();
    let client = &mut server.connect();
    client.send_raw("INCR n\r\nPING\r\n".repeat(5000).as_bytes());
    for n in 1..=5000 {
        assert_eq!([read(client), read(client)], [format!(":{n}"), "+PONG".into()]);
    }
}

#[test]
fn a_shutdown_delivers_the_reply_in_flight() {
    let mut server = Fixture::start();
    let mut client = server.connect();
    // PONG shows that the server has taken the pipeline.
    client.send_raw(b"PING\r\nSET a 1\r\n");
    assert_eq!(read(&mut client), "+PONG");
    server.stop();
    assert_eq!(read(&mut client), "+OK");
    assert_eq!(client.read().unwrap_err().kind(), ErrorKind::UnexpectedEof);
}

#[test]
fn a_connection_past_the_limit_is_told_so_and_a_freed_place_is_used_again() {
    let server = Fixture::launch(small(), |_| {
        let mut config = Config::default();
        config.max_clients = 2;
        config
    });
    let (first, mut second) = (&mut server.connect(), server.connect());
    assert_eq!([run(first, "PING"), run(&mut second, "PING")], ["+PONG"; 2]);
    assert_eq!(read(&mut server.connect()), "-ERR max number of clients reached");
    assert_eq!(first.info().number("rejected_connections"), 1);
    drop(second);
    await_info(first, "connected_clients", 1);
    eventually("a free place", || {
        let mut client = server.connect();
        client.try_send_raw(b"PING\r\n").ok()?;
        (client.read().ok()? == b"+PONG\r\n").then_some(())
    });
}

/// Pipelines `command` and an INCR `count` times and reads nothing. Checks that the server stops
/// before it has made `most` replies, serves others meanwhile, and goes on when they are read.
fn assert_waits_for_the_reader(server: &Fixture, command: &str, count: u64, most: u64) {
    let (client, other) = (&mut server.connect(), &mut server.connect());
    client.send_raw(format!("{command}\r\nINCR n\r\n").repeat(count as usize).as_bytes());
    // Each look takes an epoch, in which the pipeline would move on if it could.
    let mut seen = Vec::new();
    let done: u64 = eventually("the pipeline to stop", || {
        seen.push(run(other, "INCRBY n 0")[1..].parse().expect("a count"));
        let last = seen.last_chunk::<50>()?;
        (last[0] > 0 && last[0] == last[49]).then_some(last[0])
    });
    assert!(done < most, "{done} replies were made");
    for n in 1..=count {
        assert!(client.read().expect("a reply").len() > MIB);
        assert_eq!(read(client), format!(":{n}"));
    }
}

#[test]
fn long_replies_of_scripts_wait_for_a_slow_reader() {
    let script = "EVAL 'return string.rep(string.rep(0, 1024), 1024)' 0";
    assert_waits_for_the_reader(&Fixture::start(), script, 200, 150);
}

#[test]
fn long_listings_wait_for_a_slow_reader() {
    let server = Fixture::with(Settings { directory: Some(4 << 20), ..small() });
    let pairs = (0..300).flat_map(|n| [format!("{n:04096}"), String::new()]);
    let request: Vec<String> = ["MSET".to_owned()].into_iter().chain(pairs).collect();
    assert_eq!(server.connect().call(&request), b"+OK\r\n");
    assert_waits_for_the_reader(&server, "KEYS *", 300, 150);
}

#[test]
fn no_command_behind_a_write_that_was_applied_gets_an_error_that_clients_retry() {
    let slow = Batches { rate: Some(20.0), read_batch: Some(2), ..Batches::default() };
    let server = Fixture::start().at(Pace::Fixed(slow));
    let client = &mut server.connect();
    let increment = |key: u32| Client::encode(&["INCR", &key.to_string()]);
    client.send_raw(&(0..300).flat_map(increment).collect::<Vec<_>>());
    assert_eq!(client.read().unwrap(), b":1\r\n");
    server.db.close().unwrap();
    let rest: Vec<_> = (1..300).map(|_| client.read().unwrap()).collect();
    assert!(rest.iter().all(|reply| reply == b":1\r\n" || reply.starts_with(b"-UNKNOWN ")));
    assert!(rest[298].starts_with(b"-UNKNOWN "));
    // A short request shows that the long pipeline is over.
    assert_eq!(run(client, "PING"), "+PONG");
    assert!(client.call(&["INCR", "0"]).starts_with(b"-LOADING "));
}

#[test]
fn clients_that_never_read_are_closed_once_they_hold_too_much_together() {
    let server = Fixture::launch(small(), |_| {
        let mut config = Config::default();
        config.max_backlog = 40 * MIB;
        config
    });
    let requests = Client::encode(&["ECHO", &"x".repeat(MIB)]).repeat(30);
    let (mut silent, reader) = ([(); 4].map(|()| server.connect()), &mut server.connect());
    for client in &mut silent {
        client.try_send_raw(&requests).ok();
    }
    eventually("all but one to be closed", || {
        (reader.info().number("connected_clients") <= 2).then_some(())
    });
    drop(silent);
    await_info(reader, "connected_clients", 1);
    reader.send_raw(&requests);
    assert!((0..30).all(|_| reader.read().unwrap().len() > MIB));
}

#[test]
fn only_a_large_command_with_no_write_before_it_outlasts_the_time_limit() {
    let server = Fixture::start();
    server.db.set(b"large", vec![7; 1500 << 10]).unwrap();
    let mut server = server.at(Pace::Fixed(Batches { rate: Some(100.0), ..Batches::default() }));
    server.stop();
    server.serve(Config::default());
    let (reader, writer) = (&mut server.connect(), &mut server.connect());
    writer.send(&["SET", "other", &"x".repeat(250_000)]);
    let replies = run(reader, "INCR a; GET large");
    assert!(replies.starts_with(":1; -UNKNOWN "), "{replies:.99}");
    assert_eq!(read(writer), "+OK");
}
