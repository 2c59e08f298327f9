//! TPC-C: its five transactions in the standard mix, with no keying or thinking time.
//!
//! Warehouses, districts, customers, orders and items are all numbered from zero.

mod check;
mod populate;
mod schema;
#[cfg(test)]
mod tests;
mod transactions;

use std::cell::Cell;

use anyhow::Result;
use rand::RngExt;
use tacit_db::Db;

use self::schema::DISTRICTS;
use self::transactions::{Buyer, Wanted, Who};
use crate::check::Findings;
use crate::client::{Client, Tried};
use crate::suite::{Outcome, Random, Records, Suite, another};
use crate::{Scale, Workload};

/// NURand's A and C for each column. The two Cs for last names differ as clause 2.1.6.1 requires.
const NAME_AT_LOAD: (u32, u32) = (255, 41);
const NAME_AT_RUN: (u32, u32) = (255, 118);
const CUSTOMER_NUMBER: (u32, u32) = (1023, 604);
const ITEM_NUMBER: (u32, u32) = (8191, 2957);

/// The specification's non-uniform random number, here below `count`.
fn nurand((a, c): (u32, u32), count: u32, random: &mut Random) -> u32 {
    ((random.random_range(0..=a) | random.random_range(0..count)) + c) % count
}

pub enum Input {
    NewOrder { warehouse: u32, district: u32, customer: u32, wanted: Vec<Wanted> },
    Payment { warehouse: u32, district: u32, buyer: Buyer, amount: i64 },
    OrderStatus(Buyer),
    Delivery { warehouse: u32, carrier: u8 },
    StockLevel { warehouse: u32, district: u32, threshold: u32 },
}

#[derive(Clone)]
pub struct Tpcc {
    warehouses: u32,
    /// The customers of a district, and so the orders that it starts with.
    customers: u32,
    items: u32,
    /// What acknowledged transactions have done: orders placed and delivered, and money paid.
    placed: Cell<u32>,
    delivered: Cell<u32>,
    paid: Cell<i64>,
}

impl Tpcc {
    pub fn new(scale: Scale) -> Self {
        let (warehouses, customers, items) =
            if scale == Scale::Full { (10, 3000, 100_000) } else { (2, 30, 1000) };
        let (placed, delivered, paid) = Default::default();
        Self { warehouses, customers, items, placed, delivered, paid }
    }

    fn names(&self) -> u32 {
        self.customers / 3
    }

    /// The orders of a district that are delivered already when they are loaded.
    fn old_orders(&self) -> u32 {
        self.customers * 7 / 10
    }

    /// The home warehouse, or in `percent` of cases another.
    fn maybe_remote(&self, home: u32, percent: u32, random: &mut Random) -> u32 {
        if random.random_ratio(percent, 100) {
            another(home, self.warehouses, random)
        } else {
            home
        }
    }

    fn draw_who(&self, random: &mut Random) -> Who {
        if random.random_ratio(60, 100) {
            Who::Named(nurand(NAME_AT_RUN, self.names(), random))
        } else {
            Who::Numbered(nurand(CUSTOMER_NUMBER, self.customers, random))
        }
    }

    fn draw_wanted(&self, home: u32, random: &mut Random) -> Vec<Wanted> {
        let count = random.random_range(5..=15);
        let mut wanted = Vec::<Wanted>::with_capacity(count);
        while wanted.len() < count {
            let item = nurand(ITEM_NUMBER, self.items, random);
            if wanted.iter().all(|other| other.item != item) {
                let supplier = self.maybe_remote(home, 1, random);
                wanted.push(Wanted { item, supplier, quantity: random.random_range(1..=10) });
            }
        }
        // One order in a hundred ends with an item that does not exist.
        if random.random_ratio(1, 100) {
            wanted[count - 1].item = self.items;
        }
        wanted
    }
}

impl Suite for Tpcc {
    type Input = Input;

    const NAME: &str = "TPC-C";
    const BLOCK_SIZE: u32 = 320;
    const GROWTH: (u64, u64) = (10, 5);

    fn parts(&self) -> u32 {
        1 + self.warehouses * (1 + DISTRICTS)
    }

    fn populate(&self, part: u32, random: &mut Random, records: &mut Records) {
        match (part / (1 + DISTRICTS), part % (1 + DISTRICTS)) {
            (warehouse, _) if warehouse == self.warehouses => self.add_items(random, records),
            (warehouse, DISTRICTS) => self.add_warehouse(warehouse, random, records),
            (warehouse, district) => self.add_district(warehouse, district, random, records),
        }
    }

    /// A client is a terminal: it keeps its warehouse, and its district for stock levels.
    fn draw(&self, _: Workload, client: u32, random: &mut Random) -> Input {
        let (warehouse, district) = (client % self.warehouses, random.random_range(0..DISTRICTS));
        match random.random_range(0..100) {
            ..45 => {
                let customer = nurand(CUSTOMER_NUMBER, self.customers, random);
                let wanted = self.draw_wanted(warehouse, random);
                Input::NewOrder { warehouse, district, customer, wanted }
            }
            45..88 => {
                let mut buyer = Buyer { warehouse, district, who: self.draw_who(random) };
                buyer.warehouse = self.maybe_remote(warehouse, 15, random);
                if buyer.warehouse != warehouse {
                    buyer.district = random.random_range(0..DISTRICTS);
                }
                let amount = random.random_range(100..=500_000);
                Input::Payment { warehouse, district, buyer, amount }
            }
            88..92 => Input::OrderStatus(Buyer { warehouse, district, who: self.draw_who(random) }),
            92..96 => Input::Delivery { warehouse, carrier: random.random_range(1..=10) },
            _ => {
                let district = client / self.warehouses % DISTRICTS;
                Input::StockLevel { warehouse, district, threshold: random.random_range(10..=20) }
            }
        }
    }

    async fn attempt(&self, input: &Input, client: &mut Client) -> Tried<Outcome> {
        use transactions::{delivery, new_order, order_status, payment, stock_level};

        match *input {
            Input::NewOrder { warehouse, district, customer, ref wanted } => {
                if new_order(client, warehouse, district, customer, wanted).await?.is_none() {
                    return Ok(Outcome::RolledBack);
                }
                self.placed.update(|count| count + 1);
            }
            Input::Payment { warehouse, district, buyer, amount } => {
                payment(client, warehouse, district, buyer, amount).await?;
                self.paid.update(|sum| sum + amount);
            }
            Input::OrderStatus(buyer) => _ = order_status(client, buyer).await?,
            Input::Delivery { warehouse, carrier } => {
                let orders = delivery(client, warehouse, carrier).await?;
                self.delivered.update(|count| count + orders);
            }
            Input::StockLevel { warehouse, district, threshold } => {
                stock_level(client, warehouse, district, threshold).await?;
            }
        }
        Ok(Outcome::Committed)
    }

    fn check(&self, db: &Db, findings: &mut Findings) -> Result<()> {
        check::all(self, db, findings)
    }
}
