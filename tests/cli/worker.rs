//! `tacit worker`.

use tacit_harness::{Client, Process, Signal, eventually};

use crate::{assert_has, succeeds, with_store};

/// Writes and reads back until three evictions have passed. Returns the ranges that the server read.
fn work(client: &mut Client) -> u64 {
    let before = client.info();
    for round in 0.. {
        let (key, value) = (format!("key{}", round % 50), format!("{round:03000}"));
        assert_eq!(client.call(&["SET", &key, &value]), b"+OK\r\n");
        assert_eq!(client.call(&["GET", &key]), format!("$3000\r\n{value}\r\n").as_bytes());
        if client.info().number("tacit_evictions") >= before.number("tacit_evictions") + 3 {
            break;
        }
    }
    client.info().number("tacit_range_reads") - before.number("tacit_range_reads")
}

#[test]
fn workers_come_and_go_and_no_command_fails() {
    let tacit = with_store();
    let trace = tacit.folder().join("trace");
    let mut server = tacit.serve(&["--workers=127.0.0.1:0", "--trace", trace.to_str().unwrap()]);
    let (mut client, elsewhere) = (Client::connect(server.port()), tacit.on_another_machine());
    assert!(work(&mut client) > 0);
    let [mut first, mut second] = [(); 2].map(|()| elsewhere.worker(server.workers_port()));
    eventually("both", || (client.info().number("tacit_workers") == 2).then_some(()));
    work(&mut client);
    assert_eq!(work(&mut client), 0);

    first.signal(Signal::STOP);
    work(&mut client);
    second.kill();
    assert!(work(&mut client) > 0);
    first.signal(Signal::CONT);
    eventually("its return", || (work(&mut client) == 0).then_some(()));
    first.stop();
    server.stop();
    succeeds(tacit.bare("audit").arg(trace));
}

#[test]
fn a_worker_with_another_stores_key_is_kept_out() {
    let (tacit, stranger) = (with_store(), with_store());
    let mut server = tacit.serve(&["--workers=127.0.0.1:0"]);
    let address = format!("127.0.0.1:{}", server.workers_port());
    let mut worker = Process::spawn(stranger.command("worker").args(["--server", &address]));
    assert_has(&worker.wait_for_line("not working for").unwrap(), "from another authority");
    assert_eq!(Client::connect(server.port()).info().number("tacit_workers"), 0);
}
