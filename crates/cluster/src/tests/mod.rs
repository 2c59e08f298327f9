//! Real nodes on loopback, with their stores in temporary folders.

#![allow(clippy::unwrap_used, reason = "a helper's panic fails its test, as it should")]

mod backup;
mod burst;
mod commands;
mod peers;
mod rebuild;
mod replay;
mod serving;
mod sizes;
mod tap;
mod writer;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use tacit_batch::{Client, Epoch, Intake, clear, width};
use tacit_net::{Endpoint, Peer};
use tacit_oblivious::Rows;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::shard::ShardStorage;
use crate::wire::bytes_of;
use crate::{
    Action, Config, Delivery, Gateway, Home, Layout, Local, Location, Owner, Pace, Response,
    Result, Role, Settings, parse_rights,
};

const VALUE_SIZE: usize = 32;
/// Long enough for a busy machine.
const PATIENCE_MS: u64 = 30_000;

/// A cluster's store and owner.
struct Site {
    folder: TempDir,
    owner: Owner,
    /// That of the gateways that start from now on.
    pace: Pace,
}

impl Site {
    fn new(records: u64, shards: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let store = Location::Directory(folder.path().join("store"));
        let settings = Settings { records, value_size: VALUE_SIZE, shards };
        let owner = Owner::create(store, Home::at(folder.path().join("keys")), settings).unwrap();
        Self { folder, owner, pace: Pace::default() }
    }

    /// One whose store changes only while a call is under way.
    fn on_demand(records: u64, shards: usize) -> Self {
        Self { pace: Pace::OnDemand, ..Self::new(records, shards) }
    }

    fn store(&self) -> PathBuf {
        self.folder.path().join("store")
    }

    async fn start(&self, balancers: usize) -> Local {
        self.try_start(balancers).await.unwrap()
    }

    async fn try_start(&self, balancers: usize) -> Result<Local> {
        Local::with_patience(&self.owner, balancers, self.pace, PATIENCE_MS).await
    }

    fn storage(&self, layout: Layout, index: usize) -> ShardStorage {
        ShardStorage::new(self.owner.location(), &self.owner.node_key(), layout, index).unwrap()
    }

    fn node(&self, config: &Config, role: Role, index: usize) -> Endpoint {
        self.owner.endpoint(config, &Peer::node(role.name(index))).unwrap()
    }

    fn client(&self, config: &Config, name: &str, rights: &str) -> Endpoint {
        self.owner.client(config, name, parse_rights(rights).unwrap()).unwrap()
    }

    fn gateway(&self, config: &Config, endpoint: Endpoint, first: usize) -> Gateway {
        Gateway::start(config.clone(), endpoint, self.owner.home().clone(), Some(first), self.pace)
            .unwrap()
    }

    /// What a balancer would send the only shard.
    fn batch(&self, calls: &[(&str, Action<'_>)]) -> Bytes {
        let (width, router) = (width(VALUE_SIZE), self.owner.node_key().routing().router());
        let mut intake = Intake::new(width, calls.len());
        let client = Client { tag: [0; 2], rights: Owner::ALL_RIGHTS };
        intake.add(&router, client, &frames(calls)).unwrap();
        let (_, rows) = Epoch::new(intake.authorize(&Rows::zeroed(width, 0)), 1).unwrap();
        bytes_of(&rows, 0..rows.len())
    }

    /// Makes the store hold exactly what [`files_in`] once found there.
    fn restore(&self, files: &BTreeMap<PathBuf, Vec<u8>>) {
        fs::remove_dir_all(self.store()).unwrap();
        for (path, bytes) in files {
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
    }
}

fn files_in(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut files = BTreeMap::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            files.extend(files_in(&path));
        } else if let Ok(bytes) = fs::read(&path) {
            // A shard that is saving a snapshot may have removed it.
            files.insert(path, bytes);
        }
    }
    files
}

async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

fn frames(calls: &[(&str, Action<'_>)]) -> Bytes {
    let mut frames = Vec::new();
    for (key, action) in calls {
        clear::write_frame(&mut frames, width(VALUE_SIZE), key.as_bytes(), *action);
    }
    frames.into()
}

fn set(value: &str) -> Action<'_> {
    Action::Set(value.as_bytes())
}

/// A value as text, and any other reply as a word in brackets.
fn show(told: Response<impl AsRef<[u8]>>) -> String {
    match told {
        Response::Found(value) => String::from_utf8(value.as_ref().to_vec()).unwrap(),
        Response::Done => "(done)".into(),
        Response::Full => "(full)".into(),
        Response::Denied => "(denied)".into(),
    }
}

async fn run(gateway: &Gateway, calls: &[(impl AsRef<str>, Action<'_>)]) -> Vec<String> {
    let calls = calls.iter().map(|(key, action)| (key.as_ref().as_bytes(), *action));
    gateway.run(calls).await.unwrap().into_iter().map(show).collect()
}

/// Runs the calls as one command.
async fn command(
    gateway: &Gateway,
    calls: &[(String, Action<'_>)],
    delivery: Delivery,
) -> Result<Vec<String>> {
    let calls = calls.iter().map(|(key, action)| (key.as_bytes(), *action));
    Ok(gateway.run_commands([calls], delivery).await?.into_iter().map(show).collect())
}

/// The same action for the keys `0`, `1` and so on.
fn each(count: usize, action: Action<'_>) -> Vec<(String, Action<'_>)> {
    (0..count).map(|key| (key.to_string(), action)).collect()
}

#[track_caller]
fn assert_fails<T>(result: std::result::Result<T, impl ToString>, cause: &str) {
    let Err(error) = result else { panic!("it succeeded, in spite of {cause:?}") };
    let error = error.to_string();
    assert!(error.contains(cause), "{cause:?} is not in: {error}");
}
