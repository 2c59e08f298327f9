//! How long an epoch takes.
//!
//! A balancer runs one epoch at a time, so its cycle is its own work and then one shard's. Each
//! shard serves every balancer in turn, which may take longer. A request waits half a cycle on
//! average, and then rides one.
//!
//! In a burst each balancer is taken to have one gateway, whose width has settled. The epoch is then
//! as large as the padded bundle, and the cycle includes the gateway's link and its delay.

use std::time::Duration;

use tacit_batch::{Shape, bound, most_frames};

use crate::balancer::PAUSE_SHARE;
use crate::pace::steady_width;
use crate::{Delay, Pace};

/// Snapshots write half as many bytes as the log does.
const SNAPSHOT_SHARE: f64 = 0.5;

/// What each step takes for rows of one size, in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Costs {
    /// A shard's pass, for each row that it holds.
    pub row: f64,
    /// What each request adds to that, once the batch is padded for the bins.
    pub request: f64,
    /// A balancer's sort of `n` frames and its inverse, for each of `n log² n`.
    pub sort: f64,
    /// The rest of its work, for each row of its batches.
    pub pad: f64,
    /// Sealing and logging one request and its response.
    pub log: f64,
    /// Sending one row to the next node, and its answer back.
    pub wire: f64,
    /// What an epoch takes however small it is: round trips, and the store's write.
    pub fixed: f64,
}

/// A cluster at the highest load that keeps a mean latency.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    /// The number of balancers.
    pub balancers: usize,
    /// The number of shards.
    pub shards: usize,
    /// The requests in one balancer's epoch, without a burst's padding.
    pub frames: usize,
    /// The rows in each batch, padding included.
    pub batch: usize,
    /// From one epoch to the next, in seconds.
    pub cycle: f64,
    /// The mean latency, in seconds.
    pub latency: f64,
    /// Requests in a second.
    pub throughput: f64,
}

pub(super) fn sort_steps(frames: usize) -> f64 {
    frames as f64 * (frames as f64).log2().powi(2)
}

pub(super) fn padded_for_bins(shape: &Shape, batch: usize) -> f64 {
    (shape.bins * bound(batch, shape.bins)) as f64
}

impl Costs {
    pub(super) fn balancing(&self, frames: usize, rows: usize) -> f64 {
        self.sort * sort_steps(frames) + self.pad * rows as f64
    }

    pub(super) fn answering(&self, shape: &Shape, batch: usize) -> f64 {
        let pass = self.row * shape.rows() as f64 + self.request * padded_for_bins(shape, batch);
        self.fixed + pass + self.log * (1.0 + SNAPSHOT_SHARE) * batch as f64
    }

    /// The cluster whose epochs have this many requests.
    pub fn at(&self, shape: &Shape, pace: Pace, balancers: usize, frames: usize) -> Forecast {
        let sent = match pace {
            Pace::Burst => steady_width(shape.width, shape.rows(), frames),
            Pace::OnDemand => frames,
        };
        let (shards, batch) = (shape.shards, bound(sent, shape.shards));
        let (rows, shard) = (shards * batch, self.answering(shape, batch));
        let epoch = self.balancing(sent, rows) + self.wire * rows as f64 + shard;
        let (epoch, link) = (epoch + epoch / f64::from(PAUSE_SHARE), self.wire * sent as f64);
        let all_turns = balancers as f64 * shard;
        let (cycle, latency) = match pace {
            Pace::Burst => {
                let round_trip = Duration::try_from_secs_f64(epoch + link).unwrap_or(Duration::MAX);
                let delay = Delay::new(sent, shape.row_bytes(), round_trip);
                let cycle = (epoch + link + delay.total().as_secs_f64()).max(all_turns);
                // A request does not ride through the time in which the next ones gather.
                (cycle, 1.5 * cycle - delay.gathering.as_secs_f64())
            }
            Pace::OnDemand => {
                let cycle = epoch.max(all_turns);
                (cycle, 1.5 * cycle + link / 2.0)
            }
        };
        let throughput = (balancers * frames) as f64 / cycle;
        Forecast { balancers, shards, frames, batch, cycle, latency, throughput }
    }

    /// The cluster with the largest epochs that keep `latency`, if any do.
    pub fn forecast(
        &self,
        shape: &Shape,
        pace: Pace,
        balancers: usize,
        latency: Duration,
    ) -> Option<Forecast> {
        let (mut low, mut high, mut found) = (1, most_frames(shape.width), None);
        while low <= high {
            let forecast = self.at(shape, pace, balancers, low.midpoint(high));
            if forecast.latency <= latency.as_secs_f64() {
                (low, found) = (forecast.frames + 1, Some(forecast));
            } else {
                high = forecast.frames - 1;
            }
        }
        found
    }
}
