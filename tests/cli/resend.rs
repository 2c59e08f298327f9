//! Clients that send a pipeline again after 5 s, or after `LOADING`, apply nothing twice.

use std::time::Duration;

use tacit_harness::{Client, Relay};

use crate::machine;

#[test]
fn a_write_on_a_store_that_answers_slowly_gets_an_error_before_its_client_times_out() {
    let host = machine();
    let daemon = host.daemon();
    let relay = Relay::delaying(daemon.port(), Duration::from_millis(1));
    let tacit = machine().admitted_by(host.folder(), relay.port());
    let server = tacit.serve(&["--create", "--capacity", "4MiB", "--cache-size=0"]);
    let mut client = Client::connect(server.port());
    assert_eq!(client.call(&["INCR", "visits"]), b":1\r\n");
    // No request takes so long as to be an outage, and with no local copy an INCR needs three.
    relay.delay(Duration::from_secs(2));
    let reply = String::from_utf8(client.call(&["INCR", "visits"])).unwrap();
    assert!(reply.contains("before the client's time-out"), "{reply}");
    relay.delay(Duration::ZERO);
    let visits = client.call(&["GET", "visits"]);
    assert!(reply.starts_with("-UNKNOWN ") || visits == b"$1\r\n1\r\n", "{reply}");
}
