//! The two systems: sizing, making and loading them.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::Serialize;
use tacit_db::bench::{Delay, open_delayed, open_plain};
use tacit_db::{Db, Home, Location, Pace, Settings, Vault};

use crate::Watcher;
use crate::plan::check_interrupt;
use crate::suite::Suite;

/// What a record adds to its value in a shared block, and to its key in the directory.
const RECORD_OVERHEAD: u64 = 4;
const KEY_OVERHEAD: u64 = 23;
/// The records that share a block, in the blocks with the fewest.
const MOST_IN_A_BLOCK: u64 = 32;
/// The accesses in each transaction of padding.
const PADDING: u32 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Side {
    Tacit,
    NoPriv,
}

impl Side {
    /// The store has room for the rows that accesses at this rate would add.
    fn most_accesses_per_second(self) -> f64 {
        match self {
            Self::Tacit => 200_000.0,
            Self::NoPriv => 2_000_000.0,
        }
    }
}

impl fmt::Display for Side {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{self:?}")
    }
}

/// The room that a suite's first contents take.
#[derive(Clone, Copy, Default)]
pub struct Footprint {
    pub records: u64,
    block_bytes: u64,
    directory_bytes: u64,
}

impl Footprint {
    pub fn of<S: Suite>(suite: &S, seed: u64) -> Self {
        let (mut sum, block) = (Self::default(), u64::from(S::BLOCK_SIZE));
        for record in suite.contents(seed).flatten() {
            let bytes = record.value.len() as u64 + RECORD_OVERHEAD;
            sum.records += 1;
            sum.directory_bytes += record.key.len() as u64 + KEY_OVERHEAD;
            // As if it shared a block only with records of its own size.
            sum.block_bytes += match block / bytes {
                0 => bytes.next_multiple_of(block),
                sharing => block.div_ceil(sharing.min(MOST_IN_A_BLOCK)),
            };
        }
        sum
    }

    /// Sizes with a fifth to spare, and room to grow for as long as the store is `busy`.
    pub fn settings<S: Suite>(self, side: Side, busy: Duration) -> Settings {
        let accesses = (side.most_accesses_per_second() * busy.as_secs_f64()) as u64;
        let room = |bytes: u64, growth: u64| (bytes + bytes / 5 + accesses * growth).max(1 << 20);
        Settings {
            capacity: Some(room(self.block_bytes, S::GROWTH.0)),
            block_size: S::BLOCK_SIZE,
            directory: Some(room(self.directory_bytes, S::GROWTH.1)),
            ..Settings::default()
        }
    }
}

/// A database, with the suite that runs on it.
pub struct System<S> {
    pub side: Side,
    pub db: Db,
    pub delay: Delay,
    pub suite: S,
    /// Tacit's store, and its pace.
    vault: Option<Vault>,
    pace: Pace,
}

impl<S: Suite> System<S> {
    /// Makes an empty system inside `folder`, which also takes Tacit's key.
    pub fn create(side: Side, suite: S, settings: &Settings, folder: &Path) -> Result<Self> {
        let delay = Delay::default();
        let (db, vault) = match side {
            Side::Tacit => {
                let store = Location::Directory(folder.join("tacit"));
                let vault = Vault::new(store, Home::at(folder.join("keys")))?;
                vault.init(settings)?;
                (open_delayed(&vault, delay.clone())?, Some(vault))
            }
            Side::NoPriv => (open_plain(&folder.join("nopriv"), settings, delay.clone())?, None),
        };
        Ok(Self { side, db, delay, suite, vault, pace: Pace::default() })
    }

    /// Closes Tacit's store, and opens it again with another choice, such as a pace.
    pub fn reopen(&mut self, choose: impl FnOnce(Vault) -> Vault) -> Result<()> {
        let vault = choose(self.vault.clone().context("only Tacit has such choices")?);
        self.db.close()?;
        self.db = open_delayed(&vault, self.delay.clone())?;
        Ok(())
    }

    /// Tacit at this pace, for which it is opened again if need be.
    pub fn at(&mut self, pace: Pace) -> Result<&Self> {
        if self.pace != pace {
            self.reopen(|vault| vault.with_pace(pace.clone()))?;
            self.pace = pace;
        }
        Ok(self)
    }

    pub fn load(&self, seed: u64, watcher: &dyn Watcher) -> Result<()> {
        for part in self.suite.contents(seed) {
            check_interrupt(watcher)?;
            let mut load = self.db.load();
            part.into_iter().try_for_each(|record| load.add(record))?;
            load.commit()?;
        }
        self.write_every_bucket(watcher)
    }

    /// A bucket that was never written costs no read, so rates count only once there is none.
    fn write_every_bucket(&self, watcher: &dyn Watcher) -> Result<()> {
        let info = self.db.info();
        let round = info.buckets * u64::from(info.accesses_per_eviction);
        let most = self.db.stats().accesses + 4 * (round + u64::from(PADDING));
        while self.db.stats().unwritten_buckets > 0 {
            check_interrupt(watcher)?;
            ensure!(self.db.stats().accesses < most, "some buckets are never written");
            self.db.transact(|txn| (0..PADDING).try_for_each(|_| txn.charge(b"padding")))?;
        }
        Ok(())
    }
}
