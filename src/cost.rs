//! What a store has cost, from the totals that this machine's servers have saved.

use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::HumanCount;
use serde_json::{Value, json};
use tacit_db::{Billed, Location, Spending, Usage};

use crate::exit::usage;
use crate::prices::{Bill, MONTH, Prices, Pricing};
use crate::report;
use crate::terminal::size;

/// The bills so far and for a month, and prices in their currency.
struct Cost {
    so_far: Bill,
    monthly: Bill,
    prices: Prices,
}

/// A usage with these counts spread over this many seconds.
fn rates(billed: Billed, seconds: f64, bytes_stored: f64) -> Usage {
    let (mut it, rates) = (Usage::default(), billed.counts().map(|count| count as f64 / seconds));
    [it.reads, it.writes, it.lists, it.deletes, it.bytes_read, it.bytes_written] = rates;
    it.bytes_stored = bytes_stored;
    it
}

/// `None` if no store has prices. All the storage counts at the first store's.
fn price(spending: &Spending, first: &Location, pricing: &Pricing) -> Result<Option<Cost>> {
    let mut all: Option<Cost> = None;
    for (provider, billed) in spending.providers() {
        let Some(prices) = pricing.if_billed(provider)? else { continue };
        let share = f64::from(u8::from(provider == first.provider()));
        let byte_months = share * spending.byte_millis as f64 / 1e3 / MONTH;
        let served = spending.served.max(1) as f64 / 1e3;
        let mut so_far = prices.bill(&rates(billed, MONTH, byte_months));
        let mut monthly = prices.bill(&rates(billed, served, share * spending.stored_bytes as f64));
        if let Some(others) = all {
            let fault = "the prices of this database's stores are not in one currency";
            ensure!(others.prices.currency == prices.currency, usage(fault));
            (so_far, monthly) = (so_far.plus(&others.so_far), monthly.plus(&others.monthly));
        }
        all = Some(Cost { so_far, monthly, prices });
    }
    Ok(all)
}

fn time(millis: u64) -> String {
    humantime::format_duration(Duration::from_secs(millis / 1000)).to_string()
}

/// The rows of `tacit info`, and the same for a program.
pub fn describe(
    spending: Option<Spending>,
    first: &Location,
    pricing: &Pricing,
) -> Result<(Vec<(&'static str, String)>, Value)> {
    let Some(spending) = spending else {
        let why = "not known, since no server on this machine has counted it";
        return Ok((vec![("cost", why.to_owned())], Value::Null));
    };
    let billed = spending.providers().fold(Billed::default(), |all, (_, it)| all.plus(it));
    let [reads, writes, lists, deletes, ..] = billed.counts().map(HumanCount);
    let (since, cost) = (report::time(spending.since), price(&spending, first, pricing)?);
    let mut rows = vec![
        ("counted", format!("{} of serving on this machine since {since}", time(spending.served))),
        ("requests", format!("{reads} reads, {writes} writes, {lists} lists, {deletes} deletes")),
        (
            "traffic",
            format!("{} read, {} written", size(billed.bytes_read), size(billed.bytes_written)),
        ),
        ("stored", format!("about {}", size(spending.stored_bytes))),
    ];
    match &cost {
        Some(Cost { so_far, monthly, prices }) => {
            let parts = |bill: &Bill| {
                let [total, requests, egress, storage] =
                    [bill.total, bill.requests, bill.egress, bill.storage]
                        .map(|it| prices.money(it));
                format!("{total} (requests {requests}, egress {egress}, storage {storage})")
            };
            rows.push(("cost so far", parts(so_far)));
            rows.push(("a month", format!("{} if it is served at that rate", parts(monthly))));
        }
        None => {
            let table = first.provider();
            rows.push(("cost", format!("no provider bills it. --prices takes a table [{table}]")));
        }
    }
    let counts = |(name, it): (&str, Billed)| {
        let counts = json!({
            "reads": it.reads, "writes": it.writes, "lists": it.lists, "deletes": it.deletes,
            "bytes_read": it.bytes_read, "bytes_written": it.bytes_written,
        });
        (name.to_owned(), counts)
    };
    let json = json!({
        "since": since, "seconds": spending.until.saturating_sub(spending.since) as f64 / 1e3,
        "served_seconds": spending.served as f64 / 1e3, "stored_bytes": spending.stored_bytes,
        "providers": spending.providers().map(counts).collect::<serde_json::Map<_, _>>(),
        "currency": cost.as_ref().map(|it| &it.prices.currency),
        "so_far": cost.as_ref().map(|it| &it.so_far), "monthly": cost.as_ref().map(|it| &it.monthly),
    });
    Ok((rows, json))
}
