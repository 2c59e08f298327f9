use std::collections::BTreeMap;

use futures::executor::block_on;

use super::schema::*;
use super::transactions::{new_order, order_status, stock_level};
use super::*;
use crate::check::{keys, rows};
use crate::suite::random;
use crate::table::Key;
use crate::testing::Bench;

fn bench() -> Bench<Tpcc> {
    Bench::after(Tpcc::new(Scale::Small), Workload::Tpcc)
}

#[test]
fn the_inputs_have_the_specified_shares() {
    let (tpcc, mut random) = (Tpcc::new(Scale::Full), random(1, 0));
    let mut counts = BTreeMap::<&str, f64>::new();
    let mut count = |name, yes| *counts.entry(name).or_default() += f64::from(u8::from(yes));
    for _ in 0..200_000 {
        count("all", true);
        match tpcc.draw(Workload::Tpcc, 3, &mut random) {
            Input::NewOrder { wanted, .. } => {
                count("new order", true);
                count("invalid", wanted.iter().any(|line| line.item >= tpcc.items));
                for line in wanted {
                    count("line", true);
                    count("remote line", line.supplier != 3);
                }
            }
            Input::Payment { buyer, .. } => {
                count("payment", true);
                count("remote payment", buyer.warehouse != 3);
                count("by name", matches!(buyer.who, Who::Named(_)));
            }
            Input::OrderStatus(_) => count("status", true),
            Input::Delivery { .. } => count("delivery", true),
            Input::StockLevel { .. } => count("stock level", true),
        }
    }
    for (part, whole, expected) in [
        ("new order", "all", 0.45),
        ("payment", "all", 0.43),
        ("status", "all", 0.04),
        ("delivery", "all", 0.04),
        ("stock level", "all", 0.04),
        ("invalid", "new order", 0.01),
        ("line", "new order", 10.0),
        ("remote line", "line", 0.01),
        ("remote payment", "payment", 0.15),
        ("by name", "payment", 0.6),
    ] {
        let share = counts[part] / counts[whole];
        assert!((share / expected - 1.0).abs() < 0.1, "{part}: {share}");
    }
}

#[test]
fn a_full_district_has_the_specified_rows() {
    let district = Tpcc::new(Scale::Full).contents(1).next().unwrap();
    let count = |table| district.iter().filter(|record| record.key[0] == table).count();
    assert_eq!([CUSTOMER, HISTORY, ORDER, NEW_ORDER].map(count), [3000, 3000, 3000, 900]);
    assert!((29_000..31_000).contains(&count(LINE)));
}

#[test]
fn a_new_order_shows_in_the_status_and_the_stock_unless_it_is_rolled_back() {
    let bench = bench();
    let client = &mut Client::new(&bench.system.db);
    let line = |item| Wanted { item, supplier: 0, quantity: 3 };
    let buyer = Buyer { warehouse: 0, district: 4, who: Who::Numbered(7) };
    let next = bench.get::<i64>(&Key::new(NEXT_ORDER, &[0, 4])) as u32;
    let sold = || bench.get::<Stock>(&Key::new(STOCK, &[0, 5])).ytd;
    let before = sold();

    assert_eq!(block_on(new_order(client, 0, 4, 7, &[line(5), line(1000)])).unwrap(), None);
    assert_eq!(sold(), before);
    assert!(block_on(new_order(client, 0, 4, 7, &[line(5), line(6)])).unwrap().unwrap() > 0);
    assert_eq!(sold(), before + 3);
    assert_eq!(block_on(order_status(client, buyer)).unwrap(), (next, 2));

    // An order leaves at least ten in stock, so only this row is below that.
    assert_eq!(block_on(stock_level(client, 0, 4, 10)).unwrap(), 0);
    let scarce = Stock { quantity: 9, ytd: 0, orders: 0, remote_orders: 0 };
    bench.put(&Key::new(STOCK, &[0, 5]), &scarce);
    assert_eq!(block_on(stock_level(client, 0, 4, 10)).unwrap(), 1);
}

#[test]
fn each_condition_finds_its_damage() {
    let bench = bench();
    let (db, tpcc) = (&bench.system.db, bench.suite());
    assert!(tpcc.placed.get() > 0 && tpcc.delivered.get() > 0 && tpcc.paid.get() > 0);
    let new = keys::<3>(db, &Key::new(NEW_ORDER, &[1, 2])).unwrap();
    let lines = rows::<4, Line>(db, &Key::new(LINE, &[1, 2])).unwrap();
    let billed = lines.iter().rfind(|(_, line)| line.delivered && line.amount > 0).unwrap().0;
    let (last, customer) = (*new.last().unwrap(), [1, 2, 3]);
    let more = |count: &mut i64| *count += 1;

    bench.changed(Key::new(WAREHOUSE_YTD, &[1]), more, &["1:", "8:", "ledger: the money"]);
    bench.changed(Key::new(DISTRICT_YTD, &[1, 2]), more, &["1:", "9:"]);
    bench.changed(Key::new(NEXT_ORDER, &[1, 2]), more, &["2:"]);
    bench.without(Key::new(NEW_ORDER, &last), &["2:", "5:"]);
    bench.without(Key::new(NEW_ORDER, &new[1]), &["3:", "5:"]);
    bench.without(Key::new(LINE, &[1, 2, 0, 0]), &["4:", "6:"]);
    bench.without(Key::new(ORDER, &last), &["2:", "index:", "ledger: the orders placed"]);
    bench.changed(Key::new(LINE, &billed), |line: &mut Line| line.delivered = false, &["7:"]);
    bench.changed(Key::new(LINE, &billed), |line: &mut Line| line.amount += 1, &["10:", "12:"]);
    bench.without(Key::new(HISTORY, &customer).number(1), &["8:", "9:", "10:"]);
    bench.changed(Key::new(BALANCE, &customer), |row: &mut Balance| row.ytd += 1, &["12:"]);
    bench.changed(
        Key::new(BALANCE, &customer),
        |row: &mut Balance| row.deliveries += 1,
        &["11:", "ledger: the orders delivered"],
    );
}
