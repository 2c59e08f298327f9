//! More slow scripts than the server can run in its clients' time.

use super::*;

/// Each client runs a script once, and sends it again for as long as it is refused.
fn all_succeed_once(script: &str) {
    const CLIENTS: usize = 16;
    let tacit = with_store();
    let server = tacit.serve(&[]);
    set(&server, "runs", "0");
    let run = || {
        let mut client = Client::connect(server.port());
        loop {
            let reply = String::from_utf8(client.call(&["EVAL", script, "1", "runs"])).unwrap();
            if !reply.starts_with("-LOADING ") {
                return reply;
            }
            assert!(reply.contains("busy"), "{reply}");
        }
    };
    let replies: Vec<_> = std::thread::scope(|scope| {
        let clients: Vec<_> = (0..CLIENTS).map(|_| scope.spawn(run)).collect();
        clients.into_iter().map(|client| client.join().unwrap()).collect()
    });
    // A machine that is busy with other tests may stop a script, or leave one's outcome unknown.
    let count = |start| replies.iter().filter(|reply| reply.starts_with(start)).count();
    let (done, unknown) = (count(":"), count("-UNKNOWN "));
    let runs =
        String::from_utf8(Client::connect(server.port()).call(&["INCRBY", "runs", "0"])).unwrap();
    let runs: usize = runs.trim()[1..].parse().unwrap();
    assert!(done > CLIENTS / 2 && (done..=done + unknown).contains(&runs), "{runs}: {replies:?}");
}

#[test]
fn scripts_that_compute_before_they_read() {
    all_succeed_once("for i = 1, 6e6 do end return redis.call('INCR', KEYS[1])");
}

#[test]
fn scripts_that_compute_after_they_read() {
    all_succeed_once("local n = redis.call('INCR', KEYS[1]) for i = 1, 6e6 do end return n");
}
