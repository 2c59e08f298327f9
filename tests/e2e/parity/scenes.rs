//! Scripts for several clients, some of which block or are sent what they did not ask for.
//!
//! Each paragraph is a scene, which starts with new connections and no data. A step is a command
//! of client `a`, or starts with a client's letter and a sign. A mark comes before both.
//!
//! - `b: COMMAND` sends a command and compares one reply.
//! - `b> COMMAND` sends a command and waits until it has blocked.
//! - `b+ COMMAND` only sends it, and `b<` only compares one reply.
//! - `b= COMMAND` compares everything that has come, after the command if there is one.
//! - `b!` hangs up.
//!
//! In a command, `$b` stands for that client's id.

use std::collections::BTreeMap;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use tacit_harness::Client;

use super::differences::{Differences, split_mark};
use super::{Pair, commands, inline, read, read_after};

/// How long a reply or a state is awaited. A scene that needs longer is reported and given up.
const WAIT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(5);

/// Plays each scene of a script on both servers, in both protocols.
pub fn compare_scenes(script: &str) {
    let (mut pair, mut differences) = (Pair::start(), Differences::default());
    for (number, scene) in script.trim().split("\n\n").enumerate() {
        let steps = commands(scene);
        for protocol in ["2", "3"] {
            differences.begin(format!("RESP{protocol}"));
            let [mut redis, mut tacit] = pair.connect(protocol).map(Side::new);
            let played = steps.iter().enumerate().all(|(at, step)| {
                let (mark, line) = split_mark(step);
                let expected = redis.play(pair.servers[0].port(), protocol, line, 0);
                let expected = expected.unwrap_or_else(|| panic!("Redis hangs at {line}: {scene}"));
                let got = tacit.play(pair.servers[1].port(), protocol, line, expected.len());
                let shown = got
                    .as_ref()
                    .map_or("no reply, or not as many blocked clients, in time".into(), |got| {
                        got.concat()
                    });
                let before = steps[at.saturating_sub(2)..at].join("; ");
                let name = format!("{line}  [scene {}, after {before}]", number + 1);
                differences.compare(&name, mark, &[expected.concat(), shown]);
                got.is_some()
            });
            if !played {
                // A client may still be blocked.
                pair = Pair::start();
                break;
            }
        }
    }
    differences.assert_none();
}

/// The clients of one server.
struct Side {
    observer: Client,
    clients: BTreeMap<char, Client>,
    ids: BTreeMap<char, String>,
    blocked: Vec<char>,
}

impl Side {
    /// Waits until the server has seen the clients of the last scene leave.
    fn new(mut observer: Client) -> Self {
        let is_alone = attempts().any(|()| observer.info().number("connected_clients") == 1);
        assert!(is_alone, "the server still counts clients that have hung up");
        Self { observer, clients: BTreeMap::new(), ids: BTreeMap::new(), blocked: Vec::new() }
    }

    /// Returns the replies that a step reads, or `None` if it hangs. `=` waits for `at_least`.
    fn play(
        &mut self,
        port: u16,
        protocol: &str,
        step: &str,
        at_least: usize,
    ) -> Option<Vec<String>> {
        let (name, sign, command) = match step.as_bytes() {
            [name @ b'a'..=b'z', sign, ..] if b":>+<=!".contains(sign) => {
                (char::from(*name), *sign, step[2..].trim())
            }
            _ => ('a', b':', step),
        };
        let client = self.clients.entry(name).or_insert_with(|| {
            let mut client = Client::connect(port);
            client.call(&["HELLO", protocol]);
            let id = read_after(&mut client, &["CLIENT", "ID"]);
            self.ids.insert(name, id.replace(|c: char| !c.is_ascii_digit(), ""));
            client
        });
        if !command.is_empty() {
            let with_id =
                |line: String, (name, id): (_, &String)| line.replace(&format!("${name}"), id);
            // If the server has closed the connection, the next read shows it.
            client.try_send_raw(self.ids.iter().fold(inline(command), with_id).as_bytes()).ok();
        }
        match sign {
            b':' | b'<' => {
                self.blocked.retain(|&blocked| blocked != name);
                return Some(vec![self.read(name)?]);
            }
            b'=' => return self.drain(name, at_least),
            b'+' => return Some(Vec::new()),
            b'>' => self.blocked.push(name),
            _ => {
                self.blocked.retain(|&blocked| blocked != name);
                self.clients.remove(&name);
            }
        }
        let blocked = self.blocked.len() as u64;
        let is_settled = |()| self.observer.info().number("blocked_clients") == blocked;
        attempts().any(is_settled).then(Vec::new)
    }

    fn read(&mut self, name: char) -> Option<String> {
        let (mut client, (sender, receiver)) = (self.clients.remove(&name)?, mpsc::channel());
        thread::spawn(move || sender.send((read(&mut client), client)).ok());
        let (reply, client) = receiver.recv_timeout(WAIT).ok()?;
        self.clients.insert(name, client);
        Some(reply.unwrap_or_else(|_| "closed".to_owned()))
    }

    /// Reads up to the reply to a PING. That may overtake a message that waits for its commit.
    fn drain(&mut self, name: char, at_least: usize) -> Option<Vec<String>> {
        let mut replies = Vec::new();
        for () in attempts().take(400) {
            self.clients.get_mut(&name)?.try_send_raw(b"PING drained\r\n").ok()?;
            loop {
                match self.read(name)? {
                    reply if reply.ends_with(r"drained\r\n") => break,
                    reply if reply == "closed" => return None,
                    reply => replies.push(reply),
                }
            }
            if replies.len() >= at_least {
                break;
            }
        }
        Some(replies)
    }
}

/// Yields at once, and then after each pause until the wait is over.
fn attempts() -> impl Iterator<Item = ()> {
    (0..WAIT.as_millis() / PAUSE.as_millis()).map(|done| thread::sleep(PAUSE * u32::from(done > 0)))
}
