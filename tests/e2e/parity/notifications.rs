//! Keyspace notifications.

use tacit_harness::{Client, Value};

use super::scenes::compare_scenes;
use super::{Differences, Pair, commands, inline};

const SCENES: &str = r#"
CONFIG GET notify-keyspace-events; b= PSUBSCRIBE __key*; SET k 1; b=
CONFIG SET notify-keyspace-events KEA; CONFIG GET notify-keyspace-events; SET k 1; b=
CONFIG SET notify-keyspace-events Elg; CONFIG GET notify-keyspace-events; SET k 1; RPUSH l a; LPOP l; b=
CONFIG SET notify-keyspace-events K$; CONFIG GET notify-keyspace-events; SELECT 3; SET k 1; DEL k; b=
CONFIG SET notify-keyspace-events A; SET k 1; CONFIG SET notify-keyspace-events KE; SET k 2; b=
CONFIG SET notify-keyspace-events Eg$lshzxetd; CONFIG GET notify-keyspace-events
CONFIG SET notify-keyspace-events Q; CONFIG SET notify-keyspace-events ""; SET k 3; b=

CONFIG SET notify-keyspace-events Enm; b= PSUBSCRIBE __key*; SET k 1; SET k 2; GET k; GET none; b=

CONFIG SET notify-keyspace-events KEx; b= PSUBSCRIBE __key*; SET k 1 PX 1; BLPOP none 0.02; GET k; b=
SET unread 1 PX 20; b<; b<

CONFIG SET notify-keyspace-events EA; b= PSUBSCRIBE __key*; c> BLMOVE l m LEFT LEFT 0; RPUSH l a; c<; b=
c> BZPOPMIN z 0; ZADD z 1 a; c<; b=; MULTI; SET k 1; DISCARD; WATCH k; DEL m; SET k 1; MULTI; DEL k; EXEC
b=; EVAL "redis.call('incr', 'k') redis.call('publish', '__key', 1) redis.call('del', 'k')" 0; b=
"#;

/// The channel on which each command's number is published after it.
const DIVIDER: &str = "__keyevent@divider";

#[test]
fn settings_expiry_and_blocked_clients() {
    compare_scenes(SCENES);
}

/// Runs the commands in a pipeline, and returns the notifications that each gave.
fn notifications(port: u16, client: &mut Client, commands: &[&str]) -> Vec<String> {
    let mut subscriber = Client::connect(port);
    subscriber.call(&["PSUBSCRIBE", "__key*"]);
    assert_eq!(client.call(&["CONFIG", "SET", "notify-keyspace-events", "KEA"]), b"+OK\r\n");
    let numbered = commands.iter().chain(&["RESET"]).enumerate();
    let lines = numbered.map(|(at, line)| format!("{}PUBLISH {DIVIDER} {at}\r\n", inline(line)));
    client.send_raw(lines.collect::<String>().as_bytes());
    for _ in 0..2 * (commands.len() + 1) {
        client.read().expect("a reply");
    }

    let (mut all, mut events) = (vec![String::new(); commands.len()], String::new());
    loop {
        let message = Value::parse(&subscriber.read().expect("a message"));
        let [channel, text] = [2, 3].map(|at| message.items()[at].text());
        if channel == DIVIDER {
            let Some(slot) = all.get_mut(text.parse::<usize>().expect("a number")) else {
                return all;
            };
            *slot = std::mem::take(&mut events);
        } else if text != "expired" && !channel.ends_with(":expired") {
            // The moment at which a server finds an expired key is not defined.
            events += &format!("{} {}, ", channel.escape_default(), text.escape_default());
        }
    }
}

fn compare_notifications(script: &str) {
    let (pair, commands, mut differences) =
        (Pair::start(), commands(script), Differences::default());
    let mut clients = pair.connect("2");
    let [redis, tacit] =
        [0, 1].map(|at| notifications(pair.servers[at].port(), &mut clients[at], &commands));
    assert!(redis.iter().any(|events| !events.is_empty()));
    for (at, (redis, tacit)) in redis.into_iter().zip(tacit).enumerate() {
        differences.begin(format!("after {}", commands[at.saturating_sub(1)]));
        differences.compare(commands[at], "", &[redis, tacit]);
    }
    differences.assert_none();
}

macro_rules! families {
    ($($family:ident),+) => {$(
        #[test]
        fn $family() {
            compare_notifications(super::$family::SCRIPT);
        }
    )+};
}

families!(bits, blocking, databases, geo, hashes, hyperloglogs, keys, lists, sets);
families!(sorted_sets, sorting, streams);

#[test]
fn strings() {
    compare_notifications(super::SCRIPT);
}

#[test]
fn dumps() {
    compare_notifications(&super::dumps::script());
}
