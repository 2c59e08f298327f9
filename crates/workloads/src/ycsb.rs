//! YCSB's core workloads A, B, C and E. Each operation is a transaction of its own.

use std::cell::Cell;

use anyhow::Result;
use rand::RngExt;
use rand_distr::Zipf;
use tacit_db::{Db, Order};

use crate::check::{self, Findings};
use crate::client::{Client, Failure, Tried};
use crate::suite::{Outcome, Random, Records, Suite};
use crate::table::{Key, rows};
use crate::{Scale, Workload};

const SKEW: f64 = 0.99;
const LONGEST_SCAN: usize = 100;
const PARTS: u32 = 10;
const PREFIX: &[u8] = b"user";

rows! {
    /// Ten fields of 100 bytes.
    Fields[1000] { record: u32, stamp: u64 }
}

/// A hash scatters the popular records, and the new ones, over the key space.
pub fn key(record: u32) -> Key {
    // An odd factor gives each record a number of its own.
    let hash = (u64::from(record) + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let (mut digits, mut key) = (itoa::Buffer::new(), smallvec::SmallVec::<[u8; 24]>::from(PREFIX));
    key.extend_from_slice(digits.format(hash).as_bytes());
    Key::raw(&key)
}

pub enum Operation {
    Read(u32),
    Update(u32, u64),
    Scan(u32, usize),
    Insert(u32),
}

#[derive(Clone)]
pub struct Ycsb {
    records: u32,
    popularity: Zipf<f64>,
    /// The inserts that were drawn, and those that were acknowledged.
    drawn: Cell<u32>,
    inserted: Cell<u32>,
}

impl Ycsb {
    pub fn new(scale: Scale) -> Self {
        let records = if scale == Scale::Full { 250_000 } else { 1000 };
        let popularity = Zipf::new(f64::from(records), SKEW).expect("there are records");
        Self { records, popularity, drawn: Cell::new(0), inserted: Cell::new(0) }
    }
}

impl Suite for Ycsb {
    type Input = Operation;

    const NAME: &str = "YCSB";
    const BLOCK_SIZE: u32 = 1024;
    const GROWTH: (u64, u64) = (2, 1);

    fn parts(&self) -> u32 {
        PARTS
    }

    fn populate(&self, part: u32, _: &mut Random, records: &mut Records) {
        for record in (part..self.records).step_by(PARTS as usize) {
            records.add(key(record), &Fields { record, stamp: 0 });
        }
    }

    fn draw(&self, workload: Workload, _: u32, random: &mut Random) -> Operation {
        let record = random.sample(self.popularity) as u32 - 1;
        match (workload, random.random_range(0..100)) {
            (Workload::YcsbA, ..50) | (Workload::YcsbB, ..5) => {
                Operation::Update(record, random.random())
            }
            (Workload::YcsbE, ..5) => {
                Operation::Insert(self.records + self.drawn.replace(self.drawn.get() + 1))
            }
            (Workload::YcsbE, _) => Operation::Scan(record, random.random_range(1..=LONGEST_SCAN)),
            _ => Operation::Read(record),
        }
    }

    async fn attempt(&self, operation: &Operation, client: &mut Client) -> Tried<Outcome> {
        let is_right = match *operation {
            Operation::Read(record) => {
                client.get(key(record));
                client.alone().await?;
                client.row::<Fields>()?.record == record
            }
            Operation::Update(record, stamp) => {
                client.set(key(record), &Fields { record, stamp });
                client.alone().await?;
                true
            }
            Operation::Scan(record, length) => {
                client.range(key(record), Key::raw(PREFIX).end(), Order::Ascending, length);
                client.alone().await?;
                client.rows::<Fields>()?.first().is_some_and(|(_, first)| first.record == record)
            }
            Operation::Insert(record) => {
                client.set(key(record), &Fields { record, stamp: 0 });
                client.alone().await?;
                self.inserted.update(|count| count + 1);
                true
            }
        };
        if is_right { Ok(Outcome::Committed) } else { Err(Failure::BadRow) }
    }

    fn check(&self, db: &Db, findings: &mut Findings) -> Result<()> {
        let count = check::keys::<0>(db, &Key::raw(PREFIX))?.len() as u32;
        findings.require(
            count == self.records + self.inserted.get(),
            "the records are those loaded and those inserted",
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::random;
    use crate::testing::Bench;

    #[test]
    fn each_mix_has_its_share_of_writes_and_a_zipfian_skew() {
        let (ycsb, mut random) = (Ycsb::new(Scale::Full), random(1, 0));
        for (workload, expected) in [
            (Workload::YcsbA, 48_000..52_000),
            (Workload::YcsbB, 4500..5500),
            (Workload::YcsbC, 0..1),
            (Workload::YcsbE, 4500..5500),
        ] {
            let (mut writes, mut hottest) = (0, 0);
            for _ in 0..100_000 {
                let (record, is_write) = match ycsb.draw(workload, 0, &mut random) {
                    Operation::Read(record) | Operation::Scan(record, _) => (record, false),
                    Operation::Update(record, _) | Operation::Insert(record) => (record, true),
                };
                writes += u32::from(is_write);
                hottest += u32::from(record == 0);
            }
            assert!(expected.contains(&writes), "{workload}: {writes}");
            // The sum of n^-0.99 over the records is 13.8.
            assert!((6500..7600).contains(&hottest), "{workload}: {hottest}");
        }
    }

    #[test]
    fn the_check_finds_a_lost_insert() {
        let bench = Bench::after(Ycsb::new(Scale::Small), Workload::YcsbE);
        assert!(bench.suite().inserted.get() > 0);
        bench.without(key(bench.suite().records), &["the records are"]);
    }

    #[test]
    fn a_read_of_the_wrong_record_stops_the_run() {
        let bench = Bench::after(Ycsb::new(Scale::Small), Workload::YcsbA);
        bench.put(&key(0), &Fields { record: 1, stamp: 0 });
        let error = bench.drive(Workload::YcsbC).unwrap_err();
        assert_eq!(error.to_string(), "a transaction found a row absent or malformed");
    }
}
