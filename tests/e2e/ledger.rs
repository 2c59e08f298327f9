//! A concurrent load that remembers what was acknowledged, and checks a server against that.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::{self, JoinHandle};

use tacit_harness::{Client, eventually};

const WRITERS: usize = 6;
/// The keys that each writer takes in turn.
const KEYS: u64 = 8;
/// A writer stops by itself after this many writes.
const MOST_WRITES: usize = 1_000_000;

/// Why a writer stopped.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Ending {
    /// It was told to.
    Stopped,
    /// Its connection closed.
    Disconnected,
    /// It got this reply.
    Error(String),
}

/// One connection's history. Write n stores a value and the number n in one MSET.
struct Writer {
    name: String,
    acknowledged: u64,
    /// Whether the next write was sent, and may have been applied.
    in_doubt: bool,
}

impl Writer {
    fn key(&self, number: u64) -> String {
        format!("{}:{}", self.name, number % KEYS)
    }

    /// Most values share a block, and some span several.
    fn value(&self, number: u64) -> String {
        let copies = if number.is_multiple_of(13) { 40 } else { 1 + number % 5 };
        format!("{}={number};", self.name).repeat(copies as usize)
    }

    fn write(&mut self, client: &mut Client) -> Result<(), Ending> {
        let number = self.acknowledged + 1;
        let (key, value) = (self.key(number), self.value(number));
        let command = Client::encode(&["MSET", &key, &value, &self.name, &number.to_string()]);
        self.in_doubt = true;
        let reply = client.try_send_raw(&command).and_then(|()| client.read());
        let reply = reply.map_err(|_| Ending::Disconnected)?;
        self.in_doubt = reply.starts_with(b"-UNKNOWN ");
        if reply != b"+OK\r\n" {
            return Err(Ending::Error(String::from_utf8_lossy(&reply).into_owned()));
        }
        self.acknowledged = number;
        Ok(())
    }

    fn check(&mut self, client: &mut Client) {
        let keys = (0..KEYS).map(|number| self.key(number));
        let command: Vec<_> = ["MGET".into(), self.name.clone()].into_iter().chain(keys).collect();
        let found = String::from_utf8_lossy(&client.call(&command)).into_owned();
        if std::mem::take(&mut self.in_doubt) && found == self.state(self.acknowledged + 1) {
            self.acknowledged += 1;
        }
        assert_eq!(found, self.state(self.acknowledged), "{} lost or gained a write", self.name);
    }

    /// The reply to an MGET of the writer's keys once `last` writes are applied.
    fn state(&self, last: u64) -> String {
        let latest = |key| (1..=last).rev().find(|number| number % KEYS == key);
        let values = (0..KEYS).map(|key| latest(key).map(|number| self.value(number)));
        let bulk = |text: Option<String>| match text {
            Some(text) => format!("${}\r\n{text}\r\n", text.len()),
            None => "$-1\r\n".to_owned(),
        };
        let count = bulk((last > 0).then(|| last.to_string()));
        format!("*{}\r\n{count}{}", KEYS + 1, values.map(bulk).collect::<String>())
    }
}

/// Writers at rest.
pub struct Ledger(Vec<Writer>);

impl Ledger {
    /// Writers whose keys start with `name`.
    pub fn new(name: &str) -> Self {
        let writer = |id| Writer { name: format!("{name}{id}"), acknowledged: 0, in_doubt: false };
        Self((0..WRITERS).map(writer).collect())
    }

    /// Starts each writer on a connection of its own. It goes on until a write fails.
    pub fn start(self, port: u16) -> Load {
        let shared = Arc::new(Shared::default());
        let start = |mut writer: Writer| {
            let (shared, mut client) = (Arc::clone(&shared), Client::connect(port));
            thread::spawn(move || {
                let mut turns =
                    (0..MOST_WRITES).take_while(|_| !shared.stop.load(Ordering::Relaxed));
                let ending = turns.try_for_each(|_| {
                    writer.write(&mut client)?;
                    shared.acknowledged.fetch_add(1, Ordering::Relaxed);
                    Ok(())
                });
                (writer, ending.err().unwrap_or(Ending::Stopped))
            })
        };
        Load { threads: self.0.into_iter().map(start).collect(), shared }
    }

    /// Checks that the server has each acknowledged write, no refused one, and no half of one.
    pub fn check(&mut self, port: u16) {
        let mut client = Client::connect(port);
        self.0.iter_mut().for_each(|writer| writer.check(&mut client));
    }
}

#[derive(Default)]
struct Shared {
    stop: AtomicBool,
    acknowledged: AtomicU64,
}

/// Writers at work.
pub struct Load {
    threads: Vec<JoinHandle<(Writer, Ending)>>,
    shared: Arc<Shared>,
}

impl Load {
    /// Waits until `count` more writes are acknowledged.
    pub fn wait_for(&self, count: u64) {
        let acknowledged = || self.shared.acknowledged.load(Ordering::Relaxed);
        let goal = acknowledged() + count;
        eventually("writes to be acknowledged", || {
            assert!(!self.threads.iter().all(JoinHandle::is_finished), "every writer has failed");
            (acknowledged() >= goal).then_some(())
        });
    }

    /// Calls `action` again and again until every writer has failed.
    pub fn repeat_until_failure(&self, action: impl Fn()) {
        eventually("the writers to end", || {
            action();
            self.threads.iter().all(JoinHandle::is_finished).then_some(())
        });
    }

    /// Waits for every writer to fail.
    pub fn join(self) -> (Ledger, Vec<Ending>) {
        self.repeat_until_failure(|| ());
        let ends = self.threads.into_iter().map(|thread| thread.join().expect("a writer's result"));
        let (writers, endings) = ends.unzip();
        (Ledger(writers), endings)
    }

    /// Waits for every writer to be told of an outage, and returns the replies.
    pub fn join_in_outage(self) -> (Ledger, Vec<String>) {
        let (ledger, endings) = self.join();
        let reply = |ending| match ending {
            Ending::Error(reply) if reply.starts_with("-LOADING ") => reply,
            Ending::Error(reply) if reply.starts_with("-UNKNOWN ") => reply,
            ending => panic!("a writer was not told of the outage: {ending:?}"),
        };
        (ledger, endings.into_iter().map(reply).collect())
    }

    /// Stops the writers, none of which may have failed.
    pub fn stop(self) -> Ledger {
        self.shared.stop.store(true, Ordering::Relaxed);
        let (ledger, endings) = self.join();
        assert_eq!(endings, vec![Ending::Stopped; WRITERS]);
        ledger
    }
}
