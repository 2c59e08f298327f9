//! The first contents of TPC-C's tables, after clause 4.3.3.1 of the specification.

use rand::RngExt;
use rand::seq::SliceRandom;

use super::schema::*;
use super::{NAME_AT_LOAD, Tpcc, nurand};
use crate::suite::{Random, Records};
use crate::table::Key;

impl Tpcc {
    pub(super) fn add_items(&self, random: &mut Random, records: &mut Records) {
        for item in 0..self.items {
            records
                .add(Key::new(ITEM, &[item]), &Item { price: random.random_range(100..=10_000) });
        }
    }

    pub(super) fn add_warehouse(&self, w: u32, random: &mut Random, records: &mut Records) {
        let paid = FIRST_PAYMENT * i64::from(DISTRICTS * self.customers);
        records.add(Key::new(WAREHOUSE, &[w]), &Warehouse { tax: random.random_range(0..=2000) });
        records.add(Key::new(WAREHOUSE_YTD, &[w]), &paid);
        for item in 0..self.items {
            let quantity = random.random_range(10..=100);
            let stock = Stock { quantity, ytd: 0, orders: 0, remote_orders: 0 };
            records.add(Key::new(STOCK, &[w, item]), &stock);
        }
    }

    pub(super) fn add_district(&self, w: u32, d: u32, random: &mut Random, records: &mut Records) {
        let count = i64::from(self.customers);
        records.add(Key::new(DISTRICT, &[w, d]), &District { tax: random.random_range(0..=2000) });
        records.add(Key::new(DISTRICT_YTD, &[w, d]), &(FIRST_PAYMENT * count));
        records.add(Key::new(NEXT_ORDER, &[w, d]), &count);
        let mut customers: Vec<u32> = (0..self.customers).collect();
        customers.iter().for_each(|&c| self.add_customer([w, d, c], random, records));
        customers.shuffle(random);
        for (o, customer) in (0..).zip(customers) {
            self.add_order([w, d, o], customer, random, records);
        }
    }

    fn add_customer(&self, id @ [w, d, c]: [u32; 3], random: &mut Random, records: &mut Records) {
        let (discount, bad_credit) = (random.random_range(0..=5000), random.random_ratio(1, 10));
        records.add(Key::new(CUSTOMER, &id), &Customer { discount, bad_credit });
        let balance =
            Balance { balance: -FIRST_PAYMENT, ytd: FIRST_PAYMENT, payments: 1, deliveries: 0 };
        records.add(Key::new(BALANCE, &id), &balance);
        records.add(Key::new(NOTES, &id), &".".repeat(random.random_range(300..=NOTES_BYTES)));
        let history = History { warehouse: w, district: d, amount: FIRST_PAYMENT };
        records.add(Key::new(HISTORY, &[w, d, c, 1]), &history);

        let last = if c < self.names() { c } else { nurand(NAME_AT_LOAD, self.names(), random) };
        let letters = random.random_range(8..=16);
        let first: String = (0..letters).map(|_| random.random_range('a'..='z')).collect();
        records.add(by_name(w, d, last).text(&first).number(c), &c);
    }

    fn add_order(
        &self,
        id @ [w, d, o]: [u32; 3],
        customer: u32,
        random: &mut Random,
        records: &mut Records,
    ) {
        let (delivered, lines) = (o < self.old_orders(), random.random_range(5..=15));
        let carrier = delivered.then(|| random.random_range(1..=10));
        records.add(Key::new(ORDER, &id), &Order { customer, carrier, lines, all_local: true });
        records.add(Key::new(BY_CUSTOMER, &[w, d, customer, o]), &o);
        if !delivered {
            records.add(Key::new(NEW_ORDER, &id), &Undelivered { order: o });
        }
        for number in 0..lines {
            let item = random.random_range(0..self.items);
            let amount = if delivered { 0 } else { random.random_range(1..=999_999) };
            let line = Line { item, supplier: w, quantity: 5, amount, delivered };
            records.add(Key::new(LINE, &[w, d, o, number]), &line);
        }
    }
}
