//! How `serve` starts, refuses to start, and stops.

use std::net::TcpListener;

use tacit_harness::{Signal, eventually};

use super::*;

#[test]
fn it_says_where_the_key_is_and_what_the_store_learns() {
    let tacit = machine();
    let mut server = tacit.serve(&["--create", "--capacity", "4MiB", "--pace", "on-demand"]);
    let log = server.log();
    assert!(log.ends_with(&format!("Ready for Redis clients on 127.0.0.1:{}\n", server.port())));
    assert_has(&log, trusted(&tacit, "key").to_str().unwrap());
    for part in ["loses the data", "accesses", "large value", "layout", "stops or crashes"] {
        assert_has(&log, part);
    }

    set(&server, "private-key", "private-value");
    server.signal(Signal::TERM);
    server.wait();
    assert!(!server.log().contains("private-") && !server.log().contains('\x1b'));
}

#[test]
fn a_signal_stops_it_cleanly_with_a_client_connected() {
    let tacit = with_store();
    for (signal, key) in [(Signal::TERM, "term"), (Signal::INT, "int")] {
        let mut server = tacit.serve(&[]);
        let mut client = Client::connect(server.port());
        assert_eq!(client.call(&["SET", key, "1"]), b"+OK\r\n");
        server.signal(signal);
        assert_eq!(server.wait().code(), Some(0));
        assert_eq!(contents(&tacit)[key], "1");
    }
}

#[test]
fn a_killed_server_loses_nothing_and_blocks_no_successor() {
    let tacit = with_store();
    let mut server = tacit.serve(&[]);
    set(&server, "chart:1", "kept");
    server.kill();
    let server = tacit.serve(&[]);
    assert_eq!(Client::connect(server.port()).call(&["GET", "chart:1"]), b"$4\r\nkept\r\n");
}

#[test]
fn a_port_in_use_is_named_before_a_store_is_made() {
    let tacit = machine();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    fails(tacit.command("serve").args(["--create", "--listen", &address]), "in use");
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn it_listens_only_on_loopback() {
    let tacit = machine();
    fails(tacit.command("serve").args(["--create", "--listen", "0.0.0.0:0"]), "loopback");
    assert!(!Path::new(tacit.store()).exists());
}

#[test]
fn the_limits_on_clients_and_on_idle_transactions_can_be_set() {
    let tacit = with_store();
    let server = tacit.serve(&["--max-clients", "1", "--transaction-idle", "50ms"]);
    let mut client = Client::connect(server.port());
    assert_eq!(client.call(&["BEGIN"]), b"+OK\r\n");
    assert!(Client::connect(server.port()).read().unwrap().starts_with(b"-ERR max number"));
    eventually("a rollback", || (client.info().number("tacit_aborts") == 1).then_some(()));
    assert!(client.info().number("uptime_in_seconds") < 30, "the default limit was used");
    assert!(client.call(&["COMMIT"]).starts_with(b"-ABORTED"));
}

#[test]
fn a_second_server_on_the_machine_is_refused_and_the_first_goes_on() {
    let tacit = with_store();
    let first = tacit.serve(&[]);
    fails(&mut serve(&tacit), "already serving this store");
    fails(serve(&tacit).arg("--create"), "already serving this store");
    set(&first, "chart:1", "still served");
}

#[test]
fn a_server_that_is_taken_over_exits_with_the_cause() {
    let tacit = with_store();
    let mut old = tacit.serve(&[]);
    set(&old, "chart:1", "before");
    let (elsewhere, mut client) = (tacit.on_another_machine(), Client::connect(old.port()));
    assert_eq!(fails(&mut serve(&elsewhere), "give --take-over"), 6);
    fs::copy(trusted(&tacit, "pin"), trusted(&elsewhere, "pin")).unwrap();
    assert_eq!(fails(&mut serve(&elsewhere), "give --take-over"), 6);
    set(&old, "chart:2", "still served");
    let _new = elsewhere.serve(&["--take-over"]);

    // It may have noticed already.
    let sent = client.try_send_raw(&Client::encode(&["SET", "chart:1", "after"]));
    assert!(!sent.and_then(|()| client.read()).is_ok_and(|reply| !reply.starts_with(b"-")));
    assert_eq!(old.wait().code(), Some(6));
    assert_has(old.log().lines().last().unwrap(), "another server has taken this store over");
    assert_eq!(contents(&elsewhere)["chart:1"], "before");
}

#[test]
fn a_dead_server_on_another_machine_is_replaced_unasked() {
    let tacit = with_store();
    let mut old = tacit.serve(&[]);
    set(&old, "chart:1", "before");
    let elsewhere = tacit.on_another_machine();
    old.kill();
    set(&elsewhere.serve(&[]), "chart:2", "after");
    assert_eq!(contents(&elsewhere).len(), 2);
}

#[test]
fn a_hang_up_is_a_clean_stop() {
    let tacit = with_store();
    let mut server = tacit.serve(&[]);
    server.signal(Signal::HUP);
    assert!(server.wait().success());
    assert_has(&server.log(), "stopped; every acknowledged write is in the store");
}
