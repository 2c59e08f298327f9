//! TPC-C's twelve consistency conditions (clause 3.3.2), and its ledger.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use tacit_db::Db;

use super::Tpcc;
use super::schema::*;
use crate::check::{Findings, keys, row, rows, rows_between};
use crate::table::Key;

/// What the districts add up to.
#[derive(Default)]
struct Totals {
    orders: u32,
    delivered: u32,
    /// The history's amounts, by the warehouse and district that took them.
    taken: HashMap<[u32; 2], i64>,
}

pub fn all(tpcc: &Tpcc, db: &Db, findings: &mut Findings) -> Result<()> {
    let mut totals = Totals::default();
    for w in 0..tpcc.warehouses {
        for d in 0..DISTRICTS {
            let orders = orders(db, [w, d], findings)?;
            let billed = lines(tpcc, db, [w, d], &orders, findings)?;
            let deliveries = customers(db, [w, d], &billed, &mut totals, findings)?;
            let delivered = orders.values().filter(|order| order.carrier.is_some()).count() as u32;
            // As printed, this condition holds only until the first delivery.
            findings.require(
                delivered == tpcc.old_orders() + deliveries,
                "11: the orders that are not new are those loaded so and those delivered",
            );
            totals.orders += orders.len() as u32;
            totals.delivered += deliveries;
        }
    }
    let paid = payments(tpcc, db, &totals, findings)?;

    let loaded = tpcc.warehouses * DISTRICTS * tpcc.customers;
    let mut ledger = |holds, rule| findings.require(holds, rule);
    ledger(totals.orders == loaded + tpcc.placed.get(), "ledger: the orders placed");
    ledger(totals.delivered == tpcc.delivered.get(), "ledger: the orders delivered");
    ledger(paid == FIRST_PAYMENT * i64::from(loaded) + tpcc.paid.get(), "ledger: the money paid");
    Ok(())
}

/// Checks a district's orders against its counter and its new orders, and returns them.
fn orders(db: &Db, id: [u32; 2], findings: &mut Findings) -> Result<BTreeMap<u32, Order>> {
    let orders = rows::<3, Order>(db, &Key::new(ORDER, &id))?;
    let orders: BTreeMap<_, _> = orders.into_iter().map(|([.., o], order)| (o, order)).collect();
    let new: Vec<u32> =
        keys::<3>(db, &Key::new(NEW_ORDER, &id))?.iter().map(|key| key[2]).collect();
    let latest = (row::<i64>(db, &Key::new(NEXT_ORDER, &id))? - 1) as u32;
    findings.require(
        orders.keys().next_back() == Some(&latest) && new.last().is_none_or(|&o| o == latest),
        "2: a district's counter follows its last order and its last new order",
    );
    findings.require(
        new.windows(2).all(|pair| pair[0] + 1 == pair[1]),
        "3: a district's new orders have no gap",
    );
    findings.require(
        orders.iter().filter(|(_, order)| order.carrier.is_none()).map(|(o, _)| o).eq(&new),
        "5: an order is new exactly if it has no carrier",
    );
    let indexed: HashSet<_> = keys::<4>(db, &Key::new(BY_CUSTOMER, &id))?.into_iter().collect();
    findings.require(
        indexed == orders.iter().map(|(&o, order)| [id[0], id[1], order.customer, o]).collect(),
        "index: each order is listed under its customer",
    );
    Ok(orders)
}

/// Checks a district's order lines, and returns what was delivered to each customer.
///
/// All lines are counted. Their values are read for the orders placed or delivered since the load:
/// the others are a few million, and add nothing to a balance.
fn lines(
    tpcc: &Tpcc,
    db: &Db,
    [w, d]: [u32; 2],
    orders: &BTreeMap<u32, Order>,
    findings: &mut Findings,
) -> Result<HashMap<u32, i64>> {
    let lines = keys::<3>(db, &Key::new(LINE, &[w, d]))?;
    findings.require(
        lines.len() as u32 == orders.values().map(|order| order.lines).sum::<u32>(),
        "4: a district has as many lines as its orders say",
    );
    let counts = lines.chunk_by(PartialEq::eq).map(|lines| (lines[0][2], lines.len() as u32));
    findings.require(
        counts.eq(orders.iter().map(|(&o, order)| (o, order.lines))),
        "6: an order has as many lines as it says",
    );

    let last_delivered = orders.iter().rfind(|(_, order)| order.carrier.is_some());
    let delivered = last_delivered.map_or(0, |(o, _)| o + 1).min(tpcc.customers);
    let mut billed = HashMap::new();
    for span in [[tpcc.old_orders(), delivered], [tpcc.customers, u32::MAX]] {
        let [min, max] = span.map(|o| Key::new(LINE, &[w, d, o]));
        for ([.., o], line) in rows_between::<3, Line>(db, &min, &max)? {
            let Some(order) = orders.get(&o) else { continue };
            findings.require(
                line.delivered == order.carrier.is_some(),
                "7: a line is delivered exactly if its order has a carrier",
            );
            *billed.entry(order.customer).or_default() += line.amount * i64::from(line.delivered);
        }
    }
    Ok(billed)
}

/// Checks a district's balances, and returns the deliveries that they count.
fn customers(
    db: &Db,
    id: [u32; 2],
    billed: &HashMap<u32, i64>,
    totals: &mut Totals,
    findings: &mut Findings,
) -> Result<u32> {
    let mut paid = HashMap::<u32, i64>::new();
    for ([.., c], history) in rows::<3, History>(db, &Key::new(HISTORY, &id))? {
        *paid.entry(c).or_default() += history.amount;
        *totals.taken.entry([history.warehouse, history.district]).or_default() += history.amount;
    }
    let mut deliveries = 0;
    for ([.., c], balance) in rows::<3, Balance>(db, &Key::new(BALANCE, &id))? {
        let [billed, paid] = [billed, &paid].map(|sums| sums.get(&c).copied().unwrap_or(0));
        findings.require(
            balance.balance == billed - paid,
            "10: a balance is what was delivered, less the history's payments",
        );
        findings.require(
            balance.balance + balance.ytd == billed,
            "12: a balance and its year's payments add up to what was delivered",
        );
        deliveries += balance.deliveries;
    }
    Ok(deliveries)
}

/// Checks the year-to-date counters, and returns the sum of the warehouses'.
fn payments(tpcc: &Tpcc, db: &Db, totals: &Totals, findings: &mut Findings) -> Result<i64> {
    let mut paid = 0;
    for w in 0..tpcc.warehouses {
        let (mut of_districts, mut of_history) = (0, 0);
        for d in 0..DISTRICTS {
            let ytd: i64 = row(db, &Key::new(DISTRICT_YTD, &[w, d]))?;
            let taken = totals.taken.get(&[w, d]).copied().unwrap_or(0);
            findings.require(ytd == taken, "9: a district's payments are those in the history");
            of_districts += ytd;
            of_history += taken;
        }
        let ytd: i64 = row(db, &Key::new(WAREHOUSE_YTD, &[w]))?;
        findings.require(ytd == of_districts, "1: a warehouse's payments are its districts'");
        findings.require(ytd == of_history, "8: a warehouse's payments are those in the history");
        paid += ytd;
    }
    Ok(paid)
}
