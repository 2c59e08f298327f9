//! Growth, by itself and with `tacit grow`.

use tacit_harness::{Client, Process, eventually};

use crate::{assert_has, contents, fails, machine, set, succeeds, with_elements};

#[test]
fn a_store_with_no_capacity_takes_a_value_larger_than_itself() {
    let tacit = machine();
    let trace = tacit.folder().join("trace");
    let flags = ["--create", "--block-size=4KiB", "--reply-limit=2m", "--trace"];
    let mut server = tacit.serve(&[&flags[..], &[trace.to_str().unwrap()]].concat());
    assert_has(&server.log(), "It doubles by itself");
    let (mut client, value) = (Client::connect(server.port()), "v".repeat(64 << 20));
    assert_eq!(client.info().number("tacit_capacity"), 64 << 20);
    set(&server, "small", "1");
    set(&server, "large", &value);
    assert_eq!(client.info().number("tacit_capacity"), 128 << 20);
    server.kill();
    assert!(contents(&tacit)["large"] == value);
    succeeds(tacit.bare("audit").arg(trace));
}

#[test]
fn a_store_grows_on_request_with_a_server_or_without() {
    let tacit = with_elements();
    let before = contents(&tacit);
    assert_has(&succeeds(&mut tacit.command("grow")).err, "has a capacity of 8.0 MiB");
    for (pace, capacity) in [("on-demand", 32), ("fixed", 64)] {
        let server = tacit.serve(&["--pace", pace]);
        let wanted = format!("--capacity={}MiB", capacity - 1);
        for _ in 0..2 {
            succeeds(tacit.on_another_machine().command("grow").arg(&wanted));
            assert_eq!(
                Client::connect(server.port()).info().number("tacit_capacity"),
                capacity << 20
            );
        }
        server.stop();
    }
    assert_has(&succeeds(&mut tacit.command("info")).out, "capacity     64.0 MiB");
    assert_eq!(contents(&tacit), before);
    fails(tacit.command("grow").arg("--capacity=9PiB"), "cannot grow past");
    fails(&mut machine().command("grow"), "there is no store");
}

#[test]
fn an_order_gets_through_while_the_log_is_collected_as_fast_as_it_can_be() {
    let tacit = with_elements();
    let server = tacit.serve(&[]);
    let (mut client, mut grow) =
        (Client::connect(server.port()), Process::spawn(&mut tacit.command("grow")));
    let status = eventually("the order", || {
        client.call(&[&["MGET"][..], &["absent"; 5000]].concat());
        grow.status()
    });
    assert!(status.success());
}
