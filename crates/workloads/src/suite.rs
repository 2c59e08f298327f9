//! What each benchmark supplies: its tables, its transactions and its check.

use anyhow::Result;
use rand::{RngExt, SeedableRng};
use tacit_db::{Bytes, Db, Record};

use crate::Workload;
use crate::check::Findings;
use crate::client::{Client, Tried};
use crate::table::{Key, Row};

pub type Random = rand::rngs::SmallRng;

/// The generator for one of a seed's streams.
pub fn random(seed: u64, stream: u64) -> Random {
    Random::seed_from_u64(Random::seed_from_u64(seed).random::<u64>() ^ stream)
}

/// Draws from a mix whose shares add up to 100.
pub fn pick<T: Copy>(mix: &[(u32, T)], random: &mut Random) -> T {
    let (draw, mut sum) = (random.random_range(0..100), 0);
    let chosen = mix.iter().find(|(share, _)| {
        sum += share;
        draw < sum
    });
    chosen.expect("the shares add up to 100").1
}

/// Any number below `count` but `taken`.
pub fn another(taken: u32, count: u32, random: &mut Random) -> u32 {
    (taken + random.random_range(1..count)) % count
}

/// How a transaction ended, as its own logic chose.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    RolledBack,
}

/// Records on their way into a store.
#[derive(Default)]
pub struct Records(pub Vec<Record>);

impl Records {
    pub fn add(&mut self, key: Key, row: &impl Row) {
        let key = Bytes::copy_from_slice(&key);
        self.0.push(Record { key, value: row.encode(), expiry: None });
    }
}

/// Each system has its own clone, which keeps a ledger of the commits that it was told of.
pub trait Suite: Clone {
    /// A transaction's inputs, which stay the same when it is retried.
    type Input;

    const NAME: &str;
    /// The smallest block that holds each row that is used often.
    const BLOCK_SIZE: u32;
    /// More than the bytes of values, and of directory, that the tables gain for each access.
    const GROWTH: (u64, u64);

    /// The first contents come in this many parts.
    fn parts(&self) -> u32;

    fn populate(&self, part: u32, random: &mut Random, records: &mut Records);

    /// The next transaction of client number `client`.
    fn draw(&self, workload: Workload, client: u32, random: &mut Random) -> Self::Input;

    async fn attempt(&self, input: &Self::Input, client: &mut Client) -> Tried<Outcome>;

    /// Holds the data, at rest, against its invariants and the ledger.
    fn check(&self, db: &Db, findings: &mut Findings) -> Result<()>;

    /// The first contents, part by part.
    fn contents(&self, seed: u64) -> impl Iterator<Item = Vec<Record>> {
        (0..self.parts()).map(move |part| {
            let mut records = Records::default();
            self.populate(part, &mut random(seed, part.into()), &mut records);
            records.0
        })
    }
}
