//! `tacit serve --shared`.

use tacit_harness::{Client, Process, Signal, Tacit, eventually};

use crate::{assert_has, file, files_in, serve, set, with_store};

fn call(client: &mut Client, command: &str) -> String {
    String::from_utf8(client.call(&command.split(' ').collect::<Vec<_>>())).unwrap()
}

/// A holder and its guests, each on a machine of its own.
fn sites<const N: usize>(tacit: &Tacit, args: &[&str]) -> ([Tacit; N], [Process; N]) {
    let machines = [(); N].map(|()| tacit.on_another_machine());
    let servers = machines.each_ref().map(|machine| machine.serve(&[&["--shared"], args].concat()));
    (machines, servers)
}

fn wait_for_holder(client: &mut Client) {
    eventually("a holder", || (!call(client, "EXISTS any").starts_with('-')).then_some(()));
}

#[test]
fn three_sites_act_as_one_server() {
    let tacit = with_store();
    let (_machines, servers) = sites::<3>(&tacit, &[]);
    std::thread::scope(|scope| {
        for mut client in servers.iter().map(|server| Client::connect(server.port())) {
            scope.spawn(move || {
                for _ in 0..10 {
                    eventually("a commit", || {
                        call(&mut client, "BEGIN");
                        let count = call(&mut client, "INCRBY count 0");
                        let count: u32 = count[1..].trim().parse().unwrap_or(0);
                        call(&mut client, &format!("SET count {}", count + 1));
                        (call(&mut client, "COMMIT") == "+OK\r\n").then_some(())
                    });
                }
            });
        }
    });
    let [mut a, mut b, mut c] = servers.each_ref().map(|server| Client::connect(server.port()));
    assert_eq!(call(&mut a, "GET count"), "$2\r\n30\r\n");
    b.send(&["BLPOP", "jobs", "0"]);
    call(&mut c, "RPUSH jobs one");
    assert_eq!(b.read().unwrap(), b"*2\r\n$4\r\njobs\r\n$3\r\none\r\n");
    let large = "confidential".repeat(150_000);
    set(&servers[1], "large", &large);
    assert!(call(&mut c, "GET large").contains(&large));
    assert_eq!(call(&mut c, "QUIT"), "+OK\r\n");
    assert!(c.read().is_err());

    servers.into_iter().for_each(Process::stop);
    for letter in files_in(std::path::Path::new(tacit.store()).join("mail")).values() {
        assert!(
            [16, 32 << 10].contains(&letter.len())
                && !letter.windows(12).any(|it| it == b"confidential")
        );
    }
}

#[test]
fn a_guest_takes_over_with_its_connections_and_the_old_holder_becomes_its_guest() {
    let tacit = with_store();
    let config = file(&tacit, "config", "[users.default]\npassword = 'correct horse'\n");
    let (_machines, [mut holder, mut guest]) =
        sites(&tacit, &["--config", config.to_str().unwrap()]);
    let connect = |server: &Process| {
        let mut client = Client::connect(server.port());
        assert!(call(&mut client, "GET a").starts_with("-NOAUTH"));
        client.call(&["HELLO", "3", "AUTH", "default", "correct horse"]);
        client
    };
    let [mut idle, mut busy, mut within, mut old] = [&guest, &guest, &guest, &holder].map(connect);
    call(&mut idle, "SET kept 1");
    call(&mut within, "BEGIN");
    call(&mut within, "SET lost 1");

    holder.signal(Signal::STOP);
    assert!(call(&mut busy, "INCR once").starts_with("-UNKNOWN "));
    assert!(within.read().is_err());
    wait_for_holder(&mut idle);
    holder.signal(Signal::CONT);
    holder.wait_for_line("this one is its guest").unwrap();
    for client in [&mut idle, &mut busy, &mut old] {
        assert_eq!(call(client, "MGET kept lost once"), "*3\r\n$1\r\n1\r\n_\r\n_\r\n");
    }
    guest.kill();
    wait_for_holder(&mut old);
    holder.stop();
}

#[test]
fn a_site_is_never_guarded_by_other_users_than_its_own() {
    let tacit = with_store();
    let (_holder, guest) = (tacit.serve(&["--shared"]), tacit.on_another_machine());
    let config = file(&guest, "config", "[users.default]\npassword = 'correct horse'\n");
    let server = guest.serve(&["--shared", "--config", config.to_str().unwrap()]);
    assert_has(&call(&mut Client::connect(server.port()), "GET a"), "the same config file");
}

#[test]
fn a_writer_that_does_not_share_is_left_alone() {
    let tacit = with_store();
    let (writer, elsewhere) = (tacit.serve(&[]), tacit.on_another_machine());
    let mut site = elsewhere.serve(&["--shared"]);
    site.wait_for_line("It needs --shared too").unwrap();
    set(&writer, "key", "value");
    assert!(call(&mut Client::connect(site.port()), "PING").starts_with("-LOADING "));
    site.stop();
}

#[test]
fn a_site_with_another_pace_than_the_holder_ends() {
    let tacit = with_store();
    let _holder = tacit.serve(&["--shared"]);
    for pace in ["--pace=fixed", "--pace=on-demand"] {
        let elsewhere = tacit.on_another_machine();
        let mut site = Process::spawn(serve(&elsewhere).args(["--shared", pace]));
        assert_eq!(site.wait().code(), Some(1));
        assert_has(&site.log(), "has another pace");
    }
}

#[test]
fn a_guest_refuses_a_history_without_what_it_was_told() {
    let tacit = with_store();
    let ([_first, elsewhere], [mut holder, mut guest]) = sites(&tacit, &["--pace=fixed"]);
    holder.signal(Signal::STOP);
    guest.signal(Signal::STOP);
    let old = files_in(tacit.store());
    [&mut holder, &mut guest].into_iter().for_each(|site| site.signal(Signal::CONT));
    set(&guest, "acknowledged", "1");
    guest.kill();
    holder.kill();
    crate::restore(&tacit, &old);
    let mut again = Process::spawn(serve(&elsewhere).arg("--shared"));
    assert_eq!(again.wait().code(), Some(4));
    assert_has(&again.log(), "rolled back or forked");
}

fn wait_until_blocked(client: &mut Client, count: u64) {
    eventually("blocked clients", || {
        (client.info().number("blocked_clients") == count).then_some(())
    });
}

#[test]
fn a_blocked_pop_of_a_dead_site_takes_no_element() {
    let tacit = with_store();
    let (_machines, [holder, mut dead, live]) = sites(&tacit, &[]);
    let mut pusher = Client::connect(holder.port());
    let mut waiters = [&dead, &dead, &dead, &live].map(|server| Client::connect(server.port()));
    for (waiter, count) in waiters.iter_mut().zip(1..) {
        waiter.send(&["BLPOP", "jobs", "0"]);
        wait_until_blocked(&mut pusher, count);
    }
    dead.kill();
    assert_eq!(call(&mut pusher, "RPUSH jobs one two"), ":2\r\n");
    assert_eq!(waiters[3].read().unwrap(), b"*2\r\n$4\r\njobs\r\n$3\r\none\r\n");
    assert_eq!(call(&mut pusher, "LRANGE jobs 0 -1"), "*1\r\n$3\r\ntwo\r\n");
}

#[test]
fn a_blocked_pop_of_a_site_that_was_only_paused_is_served_when_it_wakes() {
    let tacit = with_store();
    let (_machines, [holder, mut guest]) = sites(&tacit, &["--pace=on-demand"]);
    let [mut pusher, mut waiter] = [&holder, &guest].map(|server| Client::connect(server.port()));
    waiter.send(&["BLPOP", "other", "jobs", "0"]);
    wait_until_blocked(&mut pusher, 1);
    // The holder acknowledges the request within half a second.
    std::thread::sleep(std::time::Duration::from_secs(1));
    guest.signal(Signal::STOP);
    call(&mut pusher, "RPUSH jobs one");
    wait_until_blocked(&mut pusher, 0);
    assert_eq!(call(&mut pusher, "LLEN jobs"), ":1\r\n");
    guest.signal(Signal::CONT);
    assert_eq!(waiter.read().unwrap(), b"*2\r\n$4\r\njobs\r\n$3\r\none\r\n");
}

#[test]
fn a_guests_reply_limit_counts_from_arrival_there_and_its_commands_stay_in_order() {
    let tacit = with_store();
    let (mut holder, elsewhere) = (tacit.serve(&["--shared"]), tacit.on_another_machine());
    let guest = elsewhere.serve(&["--shared", "--reply-limit=1s"]);
    let mut client = Client::connect(guest.port());
    wait_for_holder(&mut client);
    // The pause is shorter than a link or a standby waits, and the holder's own limit never starts.
    holder.signal(Signal::STOP);
    client.send_raw(b"INCR visits\r\nSET last old\r\n*2\r\n$3\r\nGET\r\n$4\r\nla");
    let replies = [(); 2].map(|()| String::from_utf8(client.read().unwrap()).unwrap());
    holder.signal(Signal::CONT);
    for reply in replies {
        assert!(reply.starts_with("-UNKNOWN ") && reply.contains("client's time-out"), "{reply}");
    }
    client.send_raw(b"st\r\n");
    let last = client.read().unwrap();
    wait_for_holder(&mut client);
    assert!(last.starts_with(b"-UNKNOWN ") || last == client.call(&["GET", "last"]));
    assert!(["$-1\r\n", "$1\r\n1\r\n"].contains(&&*call(&mut client, "GET visits")));
}

#[test]
fn a_guests_large_write_outlasts_the_limit_and_is_dropped_if_its_client_times_out() {
    let tacit = with_store();
    let (_machines, [holder, guest]) =
        sites(&tacit, &["--pace=fixed", "--rate=100", "--reply-limit=4s"]);
    // Its blocks take 4 s at that rate.
    let value = "x".repeat(400_000);
    let [mut patient, mut hasty] = [(); 2].map(|()| Client::connect(guest.port()));
    assert_eq!(call(&mut patient, &format!("APPEND kept {value}")), ":400000\r\n");
    hasty.send(&["APPEND", "dropped", &value]);
    // Long enough for its blocks, and not for its commit.
    std::thread::sleep(std::time::Duration::from_millis(5500));
    drop(hasty);
    let mut other = Client::connect(holder.port());
    eventually("the hang-up", || (other.info().number("connected_clients") == 2).then_some(()));
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(call(&mut other, "EXISTS dropped"), ":0\r\n");
}

#[test]
fn a_connection_that_is_halfway_through_a_long_request_outlives_its_holder() {
    let tacit = with_store();
    let (_machines, [mut holder, guest]) = sites(&tacit, &[]);
    let [mut client, mut other] = [(); 2].map(|()| Client::connect(guest.port()));
    let request = Client::encode(&["SET", "long", &"x".repeat(2 << 20)]);
    let (start, rest) = request.split_at(3 << 19);
    client.send_raw(&[b"INCR once\r\n", start].concat());
    assert_eq!(client.read().unwrap(), b":1\r\n");
    // The frames for 1 MiB leave in a fraction of this.
    std::thread::sleep(std::time::Duration::from_secs(2));
    holder.kill();
    wait_for_holder(&mut other);
    client.send_raw(rest);
    // It depends on how much the first holder had taken whether the second can be given the rest.
    let reply = client.read().unwrap();
    assert!(reply.starts_with(b"-UNKNOWN ") || reply == b"+OK\r\n");
    assert_eq!(call(&mut client, "GET once"), "$1\r\n1\r\n");
}

#[test]
fn messages_and_databases_work_between_guests() {
    let tacit = with_store();
    let (_machines, servers) = sites::<3>(&tacit, &[]);
    let [_, mut a, mut b] = servers.each_ref().map(|server| Client::connect(server.port()));
    [&mut a, &mut b].into_iter().for_each(wait_for_holder);
    a.send(&["SUBSCRIBE", "one", "two"]);
    let confirmations = [a.read().unwrap(), a.read().unwrap()];
    assert!(confirmations[1].ends_with(b"two\r\n:2\r\n"));
    b.send_raw(b"CLIENT REPLY OFF\r\nSELECT 2\r\nSET k 1\r\nPUBLISH two hello\r\n");
    assert_eq!(a.read().unwrap(), b"*3\r\n$7\r\nmessage\r\n$3\r\ntwo\r\n$5\r\nhello\r\n");
    assert_eq!(call(&mut b, "CLIENT REPLY ON"), "+OK\r\n");
    assert_eq!(call(&mut a, "RESET"), "+RESET\r\n");
    assert_eq!([call(&mut a, "EXISTS k"), call(&mut b, "EXISTS k")], [":0\r\n", ":1\r\n"]);
}
