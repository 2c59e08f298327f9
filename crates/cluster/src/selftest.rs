//! A run of real balancers and shards whose replies are checked, made to be watched by valgrind.
//!
//! A row is secret from the moment that a node has read it, and memcheck takes secret bytes for
//! undefined ones. So it reports every branch and address that depends on a key, a value or an
//! operation, in the very code that was compiled.

use std::collections::HashMap;
use std::path::Path;

use bytes::Bytes;
use rand::{Rng, RngExt};
use tacit_batch::{Client, Epoch, Head, Intake, Shape, Table, clear};
use tacit_oblivious::Rows;

use crate::error::require;
use crate::{
    Action, Delivery, Gateway, Home, Local, Location, Owner, Pace, Response, Result, Rights,
    Settings,
};

/// Valgrind makes everything some fifty times slower.
const PATIENCE_MS: u64 = 600_000;
/// The epochs must have the lengths below. A burst's padding is ordinary reads, and runs no other code.
const PACE: Pace = Pace::OnDemand;

/// The first has several bins, and epochs long enough for threads. The second takes snapshots.
const CLUSTERS: [(Settings, &[usize]); 2] = [
    (Settings { records: 36_000, value_size: 160, shards: 2 }, &[1, 9000]),
    (Settings { records: 300, value_size: 40, shards: 3 }, &[1, 2, 7, 64, 1000, 3000, 3000, 100]),
];
/// Few enough to fit each cluster, and to repeat.
const KEYS: u32 = 250;

/// Runs clusters in `folder`, and returns the number of replies that were right.
pub async fn run(folder: &Path) -> Result<usize> {
    let mut checked = 0;
    for (number, (settings, epochs)) in CLUSTERS.into_iter().enumerate() {
        let store = Location::Directory(folder.join(number.to_string()));
        let owner = Owner::create(store, Home::at(folder.join("keys")), settings)?;
        let mut model = HashMap::new();
        // The second start recovers what the first one logged.
        for epochs in [epochs, &[KEYS as usize]] {
            let cluster = Local::with_patience(&owner, 1, PACE, PATIENCE_MS).await?;
            for &frames in epochs {
                checked += random_epoch(cluster.gateway(), frames, &mut model).await?;
            }
            checked += grants(&owner, &cluster).await?;
            checked += too_many(cluster.gateway(), settings.records).await?;
        }
    }
    Ok(checked)
}

async fn expect(
    gateway: &Gateway,
    calls: Vec<(&[u8], Action<'_>)>,
    expected: &[Response<Bytes>],
) -> Result<usize> {
    require!(gateway.run(calls).await? == expected, "the cluster gave a wrong reply");
    Ok(expected.len())
}

async fn random_epoch(
    gateway: &Gateway,
    frames: usize,
    model: &mut HashMap<[u8; 4], Bytes>,
) -> Result<usize> {
    let draw = |_| {
        let mut rng = rand::rng();
        let mut value = vec![0; rng.random_range(0..=gateway.value_size())];
        rng.fill_bytes(&mut value);
        (rng.random_range(0..KEYS).to_le_bytes(), rng.random_range(0..3), value)
    };
    let drawn: Vec<([u8; 4], u8, Vec<u8>)> = (0..frames).map(draw).collect();
    let (mut calls, mut expected) = (Vec::new(), Vec::new());
    for (key, operation, value) in &drawn {
        let (action, found) = match operation {
            0 => (Action::Get, model.get(key).cloned()),
            1 => (Action::Delete, model.remove(key).map(|_| Bytes::new())),
            _ => (Action::Set(value), model.insert(*key, value.clone().into()).and(None)),
        };
        calls.push((&key[..], action));
        expected.push(found.map_or(Response::Done, Response::Found));
    }
    expect(gateway, calls, &expected).await
}

async fn grants(owner: &Owner, cluster: &Local) -> Result<usize> {
    let (config, rights) = (cluster.config(), Rights { has_grants: true, ..Rights::default() });
    let guest = Gateway::start(
        config.clone(),
        owner.client(config, "guest", rights)?,
        owner.home().clone(),
        None,
        PACE,
    )?;
    let grant = Action::Grant { client: b"guest", read: true, write: false };
    let calls = vec![(&b"shown"[..], Action::Set(b"1")), (b"shown", grant)];
    let granted = expect(cluster.gateway(), calls, &[Response::Done, Response::Done]).await?;
    let calls =
        vec![(&b"shown"[..], Action::Delete), (b"shown", Action::Get), (b"other", Action::Get)];
    Ok(granted
        + expect(&guest, calls, &[Response::Denied, Response::Found("1".into()), Response::Denied])
            .await?)
}

/// A command that stores many keys. The small cluster has no room for them, and defers it.
async fn too_many(gateway: &Gateway, records: u64) -> Result<usize> {
    let keys: Vec<_> = (0..=records.min(400)).map(u64::to_le_bytes).collect();
    let calls = keys.iter().map(|key| (&key[..], Action::Set(b"")));
    let told = gateway.run_commands([calls], Delivery::default()).await?;
    let expected = if records < 400 { Response::Full } else { Response::Done };
    require!(told.iter().all(|told| *told == expected), "the cluster gave a wrong reply");
    Ok(told.len())
}

/// A kind of secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secret {
    /// Which record a request is for.
    Key,
    /// What a record holds.
    Value,
    /// Whether a request reads or writes.
    Operation,
}

/// Takes a frame through a balancer's and a shard's code, and then branches on one secret.
/// Valgrind must report that, or its silence about [`run`] means nothing.
pub fn leak(secret: Secret) -> Result<()> {
    let (shape, mut frame) = (Shape::new(100, 32, 1), Vec::new());
    clear::write_frame(&mut frame, shape.width, b"key", Action::Set(b"value"));
    let router = tacit_batch::Router::new(&rand::random(), &rand::random());
    let (mut intake, mut table) = (Intake::new(shape.width, 1), Table::empty(shape, 0));
    let added = intake.add(&router, Client { tag: [0; 2], rights: Owner::ALL_RIGHTS }, &frame);
    require!(added.is_some(), "the frame is malformed");
    let (_, batch) = Epoch::new(intake.authorize(&Rows::zeroed(shape.width, 0)), 1)?;
    let control = Head::of(batch.row(0)).control;
    table.answer(batch)?;
    let record = table.into_bins()[0].row(0).to_vec();
    let word = match secret {
        Secret::Key => Head::of(&record).id[0],
        Secret::Value => record[1].0[0],
        Secret::Operation => control,
    };
    if word & 1 == 1 {
        std::thread::yield_now();
    }
    Ok(())
}
