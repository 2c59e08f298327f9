//! What a provider charges for a store's usage.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tacit_db::Usage;
use tacit_resp::ConfigFile;

use crate::exit::usage;

pub const BUILT_IN: &str = include_str!("prices.toml");
/// The seconds in 730 hours, which is the month that providers bill by.
pub const MONTH: f64 = 730.0 * 3600.0;
const GIB: f64 = (1u64 << 30) as f64;

#[derive(clap::Args)]
pub struct Pricing {
    /// A file of prices, in place of those that `tacit plan prices` prints.
    #[arg(long, value_name = "FILE")]
    prices: Option<PathBuf>,
    /// The server is in the store's own region, so reading costs no egress.
    #[arg(long)]
    in_region: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "f64")]
struct Price(f64);

impl TryFrom<f64> for Price {
    type Error = &'static str;

    fn try_from(price: f64) -> Result<Self, Self::Error> {
        (0.0..1e12).contains(&price).then_some(Self(price)).ok_or("a price is a number from 0 up")
    }
}

/// One provider's.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Prices {
    pub currency: String,
    storage: Price,
    egress: Price,
    reads: Price,
    writes: Price,
    lists: Price,
    deletes: Price,
}

/// A month's, unless it says otherwise.
#[derive(Serialize)]
pub struct Bill {
    pub storage: f64,
    pub requests: f64,
    pub egress: f64,
    pub total: f64,
}

impl Bill {
    pub fn plus(&self, other: &Self) -> Self {
        Self {
            storage: self.storage + other.storage,
            requests: self.requests + other.requests,
            egress: self.egress + other.egress,
            total: self.total + other.total,
        }
    }
}

impl Pricing {
    pub fn of(&self, provider: &str) -> Result<Prices> {
        self.find(provider)?
    }

    /// The same, except that a directory or a daemon need have none.
    pub fn if_billed(&self, provider: &str) -> Result<Option<Prices>> {
        let (found, is_own) = (self.find(provider)?, ["directory", "daemon"].contains(&provider));
        if is_own { Ok(found.ok()) } else { found.map(Some) }
    }

    /// The inner error is that the file, which is sound, lacks the provider.
    fn find(&self, provider: &str) -> Result<Result<Prices>> {
        let built_in = || {
            Ok(ConfigFile { path: "the built-in list".into(), text: BUILT_IN.to_owned().into() })
        };
        let file = self.prices.as_deref().map_or_else(built_in, ConfigFile::read).map_err(usage)?;
        let mut all: BTreeMap<String, Prices> =
            toml::from_str(&file.text).map_err(|error| usage(file.syntax_fault(&error)))?;
        let known = all.keys().cloned().collect::<Vec<_>>().join(", ");
        let prices = all.extract_if(.., |name, _| name.eq_ignore_ascii_case(provider)).next();
        let path = file.path.display();
        let missing = || usage(format!("{path} has no prices for {provider}, only for {known}"));
        let Some((_, prices)) = prices else { return Ok(Err(missing().into())) };
        Ok(Ok(Prices { egress: if self.in_region { Price(0.0) } else { prices.egress }, ..prices }))
    }
}

impl Prices {
    pub fn bill(&self, usage: &Usage) -> Bill {
        let counts = [
            (usage.reads, self.reads),
            (usage.writes, self.writes),
            (usage.lists, self.lists),
            (usage.deletes, self.deletes),
        ];
        let requests = counts.iter().map(|(count, price)| count * MONTH / 1e6 * price.0).sum();
        let storage = usage.bytes_stored / GIB * self.storage.0;
        let egress = usage.bytes_read * MONTH / GIB * self.egress.0;
        Bill { storage, requests, egress, total: storage + requests + egress }
    }

    /// An amount, such as `1,204.50 USD`.
    pub fn money(&self, amount: f64) -> String {
        let cents = (amount * 100.0).round() as u64;
        format!("{}.{:02} {}", indicatif::HumanCount(cents / 100), cents % 100, self.currency)
    }
}
