//! A small store that a workload has run on, for tests to damage.

use std::time::Duration;

use anyhow::Result;
use tacit_db::Bytes;
use tempfile::TempDir;

use crate::Workload;
use crate::check::{self, Findings};
use crate::client::Client;
use crate::measure::{Meter, transact};
use crate::suite::{Suite, random};
use crate::super_blocks::Quiet;
use crate::system::{Footprint, Side, System};
use crate::table::{Key, Row};

const SEED: u64 = 1;
const CLIENTS: u32 = 12;
const TRANSACTIONS_EACH: u32 = 30;

pub struct Bench<S> {
    pub system: System<S>,
    _folder: TempDir,
}

impl<S: Suite> Bench<S> {
    /// Loads Tacit and runs a workload on it. The check must pass before and after.
    pub fn after(suite: S, workload: Workload) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let footprint = Footprint::of(&suite, SEED);
        let settings = footprint.settings::<S>(Side::Tacit, Duration::from_millis(100));
        let system = System::create(Side::Tacit, suite, &settings, folder.path()).unwrap();
        system.load(SEED, &Quiet).unwrap();
        let stats = system.db.stats();
        assert_eq!((stats.keys, stats.unwritten_buckets), (footprint.records, 0));

        let bench = Self { system, _folder: folder };
        assert_eq!(bench.broken(), [""; 0]);
        bench.drive(workload).unwrap();
        assert_eq!(bench.broken(), [""; 0]);
        bench
    }

    pub fn suite(&self) -> &S {
        &self.system.suite
    }

    /// Runs a fixed number of transactions from concurrent clients.
    pub fn drive(&self, workload: Workload) -> Result<()> {
        let meter = &Meter::new()?;
        let clients = (0..CLIENTS).map(|number| async move {
            let mut client = Client::new(&self.system.db);
            let (mut inputs, mut pauses) = (random(SEED, number.into()), random(0, number.into()));
            for _ in 0..TRANSACTIONS_EACH {
                let input = self.suite().draw(workload, number, &mut inputs);
                transact(self.suite(), &input, &mut client, meter, &mut pauses).await?;
            }
            Ok(())
        });
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
        runtime.block_on(futures::future::try_join_all(clients)).map(drop)
    }

    fn broken(&self) -> Vec<&'static str> {
        let mut findings = Findings::default();
        self.suite().check(&self.system.db, &mut findings).unwrap();
        findings.0.into_iter().collect()
    }

    pub fn get<R: Row>(&self, key: &Key) -> R {
        check::row(&self.system.db, key).unwrap()
    }

    pub fn put(&self, key: &Key, row: &impl Row) {
        self.system.db.set(key, row.encode()).unwrap();
    }

    /// Asserts that the check names rules that start like `rules`, while a row is changed.
    #[track_caller]
    pub fn changed<R: Row>(&self, key: Key, change: impl FnOnce(&mut R), rules: &[&str]) {
        let mut row = self.get(&key);
        change(&mut row);
        self.with(key, &row, rules);
    }

    /// The same, while a row is added or replaced.
    #[track_caller]
    pub fn with(&self, key: Key, row: &impl Row, rules: &[&str]) {
        self.damaged(&key, Some(row.encode()), rules);
    }

    /// The same, while a row is gone.
    #[track_caller]
    pub fn without(&self, key: Key, rules: &[&str]) {
        self.damaged(&key, None, rules);
    }

    #[track_caller]
    fn damaged(&self, key: &Key, value: Option<Bytes>, rules: &[&str]) {
        let db = &self.system.db;
        let write = |value| match value {
            Some(value) => db.set(key, value).unwrap(),
            None => assert!(db.delete(key).unwrap()),
        };
        let sound = db.get(key).unwrap();
        write(value);
        let broken = self.broken();
        for rule in rules {
            assert!(broken.iter().any(|found| found.starts_with(rule)), "{rule:?}: {broken:?}");
        }
        write(sound);
    }
}
