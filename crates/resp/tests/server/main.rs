//! The server in this process, on a small store in a temporary folder.

mod accesses;
mod audit;
mod blocking;
mod commands;
mod connections;
mod databases;
mod fuzz;
mod hashes;
mod layers;
mod limits;
mod lists;
mod long_members;
mod messages;
mod range;
mod rights;
mod scripts;
mod sets;
mod sorted_sets;
mod streams;
mod tls;
mod transactions;
mod txn;

use std::path::Path;
use std::thread::{self, JoinHandle};

use tacit_db::{Db, Home, Location, Pace, Settings, Vault};
use tacit_harness::{Client, eventually};
use tacit_resp::{Config, Server};
use tempfile::TempDir;
use tokio::sync::oneshot;

const MIB: usize = 1 << 20;

struct Fixture {
    port: u16,
    db: Db,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
    folder: TempDir,
}

impl Fixture {
    fn start() -> Fixture {
        Fixture::with(small())
    }

    fn with(settings: Settings) -> Fixture {
        Fixture::launch(settings, |_| patient())
    }

    /// At the pace at which the store can count each command's accesses.
    fn on_demand() -> Fixture {
        Fixture::start().at(Pace::OnDemand)
    }

    /// The same store at another pace, which it remembers.
    fn at(mut self, pace: Pace) -> Fixture {
        self.reopen(vault(self.folder.path()).with_pace(pace));
        self
    }

    /// With `text` as its config file.
    fn configured(text: &str) -> Fixture {
        Fixture::launch(small(), |folder| config(folder, text))
    }

    fn launch(settings: Settings, config: impl FnOnce(&Path) -> Config) -> Fixture {
        let folder = TempDir::new().expect("a folder");
        let vault = vault(folder.path());
        vault.init(&settings).expect("a new store");
        let db = vault.open_patiently().expect("an open store");
        let config = config(folder.path());
        let mut fixture = Fixture { port: 0, db, running: None, folder };
        fixture.serve(config);
        fixture
    }

    fn serve(&mut self, config: Config) {
        let server = Server::bind_with("127.0.0.1:0", config).expect("a port");
        self.port = server.local_addr().expect("an address").port();
        let (stop, stopped) = oneshot::channel();
        let serving = server.run(self.db.clone(), async { stopped.await.expect("a signal") });
        let thread = thread::spawn(|| {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
            runtime.expect("a runtime").block_on(serving).expect("a clean stop");
        });
        self.running = Some((stop, thread));
    }

    /// Closes the store and serves it again, on another port and with no config.
    fn restart(&mut self) {
        self.reopen(vault(self.folder.path()));
    }

    fn reopen(&mut self, vault: Vault) {
        self.stop();
        self.db.close().expect("a clean close");
        self.db = vault.open_patiently().expect("an open store");
        self.serve(patient());
    }

    fn connect(&self) -> Client {
        Client::connect(self.port)
    }

    /// A connection of `user`, whose password in these tests is `secret`.
    fn log_in(&self, user: &str) -> Client {
        let mut client = self.connect();
        assert_eq!(run(&mut client, &format!("AUTH {user} secret")), "+OK");
        client
    }

    fn stop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            stop.send(()).expect("a running server");
            thread.join().expect("no panic");
        }
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        self.stop();
        self.db.close().expect("a clean close");
    }
}

fn vault(folder: &Path) -> Vault {
    Vault::new(Location::Directory(folder.join("store")), Home::at(folder.join("home")))
        .expect("a vault")
}

/// For clients that never time out, so that a busy machine fails no test.
fn patient() -> Config {
    let mut config = Config::default();
    config.reply_limit = std::time::Duration::from_secs(120);
    config
}

fn small() -> Settings {
    Settings { capacity: Some(8 << 20), ..Settings::default() }
}

fn config(folder: &Path, text: &str) -> Config {
    let (path, store) = (folder.join("tacit.toml"), Location::Directory(folder.join("store")));
    std::fs::write(&path, text).expect("a file");
    Config::load(&tacit_resp::ConfigFile::read(&path).expect("a config file"), &store)
        .expect("a valid config")
}

/// Waits until a field of INFO has `value`.
fn await_info(client: &mut Client, field: &str, value: u64) {
    eventually(&format!("{field}:{value}"), || {
        (client.info().number(field) == value).then_some(())
    });
}

/// The next reply, with a space for each CRLF inside it.
fn read(client: &mut Client) -> String {
    String::from_utf8_lossy(&client.read().expect("a reply")).trim_end().replace("\r\n", " ")
}

/// Sends inline commands, separated by `; `, in one write, and returns their replies likewise.
fn run(client: &mut Client, commands: &str) -> String {
    client.send_raw(format!("{}\r\n", commands.replace("; ", "\r\n")).as_bytes());
    commands.split("; ").map(|_| read(client)).collect::<Vec<_>>().join("; ")
}
