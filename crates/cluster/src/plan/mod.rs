//! The planner: from a load and prices to the cheapest numbers of balancers and shards.
//!
//! It follows §6 of "Snoopy: Surpassing the Scalability Bottleneck of Oblivious Storage" (SOSP
//! 2021), with [`Costs`] that [`calibrate`] measures on this machine.

mod calibration;
mod model;
#[cfg(test)]
mod tests;

use std::time::Duration;

use tacit_batch::Shape;

pub use self::calibration::calibrate;
pub use self::model::{Costs, Forecast};
use crate::error::require;
use crate::layout::MOST_NODES;
use crate::{Error, Pace, Result, Settings};

/// What a cluster must do, and what its machines cost.
#[derive(Clone, Copy, Debug)]
pub struct Demand {
    /// How many records must fit.
    pub records: u64,
    /// The longest value.
    pub value_size: usize,
    /// Requests in a second.
    pub throughput: f64,
    /// The longest mean latency.
    pub latency: Duration,
    /// The gateways' pace.
    pub pace: Pace,
    /// What one balancer's machine costs, in any unit.
    pub balancer_price: f64,
    /// What one shard's costs, in the same.
    pub shard_price: f64,
    /// The memory of a shard's machine, in bytes.
    pub shard_memory: u64,
    /// The most machines.
    pub most_nodes: usize,
}

/// A shard holds its rows twice while a snapshot is written. It holds several copies of each
/// balancer's batch: as messages, in its log's record, and to answer a duplicate.
fn shard_memory(shape: &Shape, balancers: usize, batch: usize) -> u64 {
    2 * shape.shard_bytes() + (256 << 20) + 8 * (balancers * batch * shape.row_bytes()) as u64
}

impl Demand {
    /// Refuses what no cluster could be made for.
    pub fn check(&self) -> Result<()> {
        require!(
            (2..=MOST_NODES).contains(&self.most_nodes),
            "a plan has from 2 to {MOST_NODES} machines"
        );
        let shape = self.settings(self.most_nodes - 1).shape().map(drop);
        shape.map_err(|error| Error::Refused(format!("with {} machines, {error}", self.most_nodes)))
    }

    /// The settings of a cluster with this many shards.
    pub fn settings(&self, shards: usize) -> Settings {
        Settings { records: self.records, value_size: self.value_size, shards }
    }

    /// What a cluster's machines cost together.
    pub fn price(&self, balancers: usize, shards: usize) -> f64 {
        balancers as f64 * self.balancer_price + shards as f64 * self.shard_price
    }

    /// The cheapest cluster that meets the demand. Of two at one price, it is the faster.
    pub fn cheapest(&self, costs: &Costs) -> Result<Forecast> {
        self.check()?;
        let price = |forecast: &Forecast| self.price(forecast.balancers, forecast.shards);
        let (mut best, mut fastest, mut fits): (Option<Forecast>, f64, bool) = (None, 0.0, false);
        for shards in 1..self.most_nodes {
            let Ok(shape) = self.settings(shards).shape() else { continue };
            if shard_memory(&shape, 1, 1) > self.shard_memory {
                continue;
            }
            fits = true;
            let mut last = 0.0;
            for balancers in 1..=self.most_nodes - shards {
                if best.is_some_and(|best| self.price(balancers, shards) > price(&best)) {
                    break;
                }
                // Once the shards are always busy, another balancer only adds a pass. In a burst it
                // may also halve the width, which still more of them can make up for.
                let least = if self.pace == Pace::Burst { last / 2.0 } else { last };
                let forecast = costs.forecast(&shape, self.pace, balancers, self.latency);
                let Some(forecast) = forecast.filter(|forecast| forecast.throughput > least) else {
                    break;
                };
                let load = (self.throughput / forecast.throughput).min(1.0);
                let frames = (forecast.frames as f64 * load).ceil() as usize;
                let batch = costs.at(&shape, self.pace, balancers, frames).batch;
                if shard_memory(&shape, balancers, batch) > self.shard_memory {
                    break;
                }
                (last, fastest) = (forecast.throughput.max(last), fastest.max(forecast.throughput));
                let rank = |forecast: &Forecast| (price(forecast), -forecast.throughput);
                if forecast.throughput >= self.throughput
                    && best.is_none_or(|best| rank(&forecast) < rank(&best))
                {
                    best = Some(forecast);
                }
            }
        }
        let most = self.most_nodes;
        require!(
            fits,
            "the records do not fit the memory of {} shards. Allow more machines, or larger ones",
            most - 1
        );
        best.ok_or_else(|| {
            Error::Refused(format!(
                "no cluster of up to {most} such machines serves more than {fastest:.0} requests a \
                 second at that latency. Allow more latency or more machines"
            ))
        })
    }
}
