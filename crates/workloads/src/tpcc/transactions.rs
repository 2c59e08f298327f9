//! TPC-C's five transactions. `w`, `d`, `c` and `o` are a warehouse, district, customer and order.

use tacit_db::Order::{Ascending, Descending};

use super::schema::*;
use crate::client::{Client, Failure, Tried};
use crate::table::Key;

/// A stock level looks at this many of a district's latest orders.
const RECENT_ORDERS: u32 = 20;
/// A whole, in the unit of taxes and discounts.
const WHOLE: i64 = 10_000;

/// A line of a new order.
pub struct Wanted {
    pub item: u32,
    pub supplier: u32,
    pub quantity: u32,
}

#[derive(Clone, Copy)]
pub enum Who {
    Numbered(u32),
    Named(u32),
}

/// A customer, as a terminal names them.
#[derive(Clone, Copy)]
pub struct Buyer {
    pub warehouse: u32,
    pub district: u32,
    pub who: Who,
}

impl Buyer {
    /// The customer's key. A last name takes a step, and means the middle one of its matches.
    async fn find(self, client: &mut Client) -> Tried<[u32; 3]> {
        let Self { warehouse: w, district: d, who } = self;
        match who {
            Who::Numbered(c) => Ok([w, d, c]),
            Who::Named(name) => {
                client.all_under(by_name(w, d, name));
                client.step().await?;
                let matches = client.rows::<u32>()?;
                let middle = matches.len().checked_sub(1).ok_or(Failure::BadRow)? / 2;
                Ok([w, d, matches[middle].1])
            }
        }
    }
}

/// Returns the order's total, or `None` if an item does not exist and the order was rolled back.
pub async fn new_order(
    client: &mut Client,
    w: u32,
    d: u32,
    c: u32,
    wanted: &[Wanted],
) -> Tried<Option<i64>> {
    client.take_number(Key::new(NEXT_ORDER, &[w, d]));
    client.get(Key::new(WAREHOUSE, &[w]));
    client.get(Key::new(DISTRICT, &[w, d]));
    client.get(Key::new(CUSTOMER, &[w, d, c]));
    for line in wanted {
        client.get(Key::new(ITEM, &[line.item]));
        client.get(Key::new(STOCK, &[line.supplier, line.item]));
    }
    client.step().await?;

    let o = client.row::<i64>()? as u32;
    let tax = client.row::<Warehouse>()?.tax + client.row::<District>()?.tax;
    let discount = client.row::<Customer>()?.discount;
    let mut total = 0;
    for (number, &Wanted { item, supplier, quantity }) in (0..).zip(wanted) {
        let Some(Item { price }) = client.optional()? else {
            return client.rollback().await.map(|()| None);
        };
        let mut stock: Stock = client.row()?;
        if stock.quantity < quantity + 10 {
            stock.quantity += 91;
        }
        stock.quantity -= quantity;
        stock.ytd += quantity;
        stock.orders += 1;
        stock.remote_orders += u32::from(supplier != w);
        client.set(Key::new(STOCK, &[supplier, item]), &stock);
        let amount = price * i64::from(quantity);
        let line = Line { item, supplier, quantity, amount, delivered: false };
        client.set(Key::new(LINE, &[w, d, o, number]), &line);
        total += amount;
    }
    let all_local = wanted.iter().all(|line| line.supplier == w);
    let order = Order { customer: c, carrier: None, lines: wanted.len() as u32, all_local };
    client.set(Key::new(ORDER, &[w, d, o]), &order);
    client.set(Key::new(NEW_ORDER, &[w, d, o]), &Undelivered { order: o });
    client.set(Key::new(BY_CUSTOMER, &[w, d, c, o]), &o);
    client.commit().await?;
    Ok(Some(total * (WHOLE - i64::from(discount)) * (WHOLE + i64::from(tax)) / (WHOLE * WHOLE)))
}

pub async fn payment(client: &mut Client, w: u32, d: u32, buyer: Buyer, amount: i64) -> Tried<()> {
    client.add(Key::new(WAREHOUSE_YTD, &[w]), amount);
    client.add(Key::new(DISTRICT_YTD, &[w, d]), amount);
    let id = buyer.find(client).await?;
    client.get(Key::new(WAREHOUSE, &[w]));
    client.get(Key::new(DISTRICT, &[w, d]));
    client.get(Key::new(CUSTOMER, &id));
    client.get(Key::new(BALANCE, &id));
    client.step().await?;

    client.row::<Warehouse>()?;
    client.row::<District>()?;
    let (customer, mut balance) = (client.row::<Customer>()?, client.row::<Balance>()?);
    balance.balance -= amount;
    balance.ytd += amount;
    balance.payments += 1;
    client.set(Key::new(BALANCE, &id), &balance);
    let history = History { warehouse: w, district: d, amount };
    client.set(Key::new(HISTORY, &id).number(balance.payments), &history);
    if customer.bad_credit {
        client.get(Key::new(NOTES, &id));
        client.step().await?;
        let notes = format!("{id:?} {w} {d} {amount} {}", client.row::<String>()?);
        client.set(Key::new(NOTES, &id), &notes.chars().take(NOTES_BYTES).collect::<String>());
    }
    client.commit().await
}

/// Returns the customer's latest order, and how many lines it has.
pub async fn order_status(client: &mut Client, buyer: Buyer) -> Tried<(u32, usize)> {
    let id @ [w, d, _] = buyer.find(client).await?;
    client.get(Key::new(CUSTOMER, &id));
    client.get(Key::new(BALANCE, &id));
    client.some_under(Key::new(BY_CUSTOMER, &id), Descending, 1);
    client.step().await?;

    client.row::<Customer>()?;
    client.row::<Balance>()?;
    let (_, o) = client.rows::<u32>()?.pop().ok_or(Failure::BadRow)?;
    client.get(Key::new(ORDER, &[w, d, o]));
    client.all_under(Key::new(LINE, &[w, d, o]));
    client.commit().await?;

    client.row::<Order>()?;
    Ok((o, client.rows::<Line>()?.len()))
}

/// Delivers each district's oldest new order, and returns how many there were.
pub async fn delivery(client: &mut Client, w: u32, carrier: u8) -> Tried<u32> {
    (0..DISTRICTS).for_each(|d| client.some_under(Key::new(NEW_ORDER, &[w, d]), Ascending, 1));
    client.step().await?;

    let mut orders = Vec::new();
    for d in 0..DISTRICTS {
        if let Some((_, Undelivered { order: o })) = client.rows()?.pop() {
            client.delete(Key::new(NEW_ORDER, &[w, d, o]));
            client.get(Key::new(ORDER, &[w, d, o]));
            client.all_under(Key::new(LINE, &[w, d, o]));
            orders.push([w, d, o]);
        }
    }
    client.step().await?;

    let mut bills = Vec::new();
    for id @ [w, d, _] in orders {
        let order = Order { carrier: Some(carrier), ..client.row()? };
        client.set(Key::new(ORDER, &id), &order);
        let mut amount = 0;
        for (key, line) in client.rows::<Line>()? {
            amount += line.amount;
            client.set(Key::raw(&key), &Line { delivered: true, ..line });
        }
        let key = Key::new(BALANCE, &[w, d, order.customer]);
        client.get(key.clone());
        bills.push((key, amount));
    }
    client.step().await?;

    let count = bills.len() as u32;
    for (key, amount) in bills {
        let mut balance: Balance = client.row()?;
        balance.balance += amount;
        balance.deliveries += 1;
        client.set(key, &balance);
    }
    client.commit().await.map(|()| count)
}

/// Counts the items of the district's recent orders whose stock is below `threshold`.
pub async fn stock_level(client: &mut Client, w: u32, d: u32, threshold: u32) -> Tried<u32> {
    client.get(Key::new(NEXT_ORDER, &[w, d]));
    client.step().await?;

    let next = client.row::<i64>()? as u32;
    let [min, max] = [next.saturating_sub(RECENT_ORDERS), next].map(|o| Key::new(LINE, &[w, d, o]));
    client.range(min, max, Ascending, usize::MAX);
    client.step().await?;

    let mut items: Vec<_> = client.rows::<Line>()?.iter().map(|(_, line)| line.item).collect();
    items.sort_unstable();
    items.dedup();
    items.iter().for_each(|&item| client.get(Key::new(STOCK, &[w, item])));
    client.commit().await?;

    items.iter().map(|_| Ok(u32::from(client.row::<Stock>()?.quantity < threshold))).sum()
}
