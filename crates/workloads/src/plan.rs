//! What a run is asked to do, and the targets that it is judged by.

use std::fmt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use serde::Serialize;

/// Tacit's median latency may be at most this many times NoPriv's.
pub const LATENCY_TARGET: f64 = 10.0;
/// At the default pace it must reach this share of its own peak on demand.
pub const BURST_SHARE_TARGET: f64 = 0.8;
/// At a fixed pace it must reach this share of its own peak on demand.
pub const FIXED_SHARE_TARGET: f64 = 0.8;
/// NoPriv counts as a baseline only if it reaches this share of durable Redis's rate.
pub const BASELINE_TARGET: f64 = 0.5;

/// A mix of transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Half reads and half updates.
    YcsbA,
    /// 95% reads and 5% updates.
    YcsbB,
    /// Only reads.
    YcsbC,
    /// 95% short scans and 5% inserts.
    YcsbE,
    /// A wholesaler's orders, payments and deliveries.
    Tpcc,
    /// A bank's deposits, cheques and transfers.
    Smallbank,
    /// A clinic's patients, episodes and prescriptions.
    Freehealth,
}

impl Workload {
    /// The numbers of clients that a sweep climbs through.
    pub(crate) fn ladder(self) -> &'static [u32] {
        match self {
            Self::YcsbA | Self::YcsbB | Self::YcsbC => &[64, 512, 4096, 16_384],
            Self::YcsbE => &[16, 64, 256, 1024],
            Self::Tpcc => &[10, 30, 100, 300, 1000],
            Self::Smallbank | Self::Freehealth => &[16, 64, 256, 1024, 4096, 16_384],
        }
    }

    /// Enough clients to fill the batches of a fixed pace, which have this many accesses.
    pub(crate) fn saturating_clients(self, batch: f64) -> u32 {
        (batch * if self == Self::Tpcc { 0.15 } else { 1.5 }).max(100.0) as u32
    }

    /// The number of clients at which latency is judged. TPC-C has ten terminals a warehouse.
    pub(crate) fn latency_clients(self) -> u32 {
        if self == Self::Tpcc { 100 } else { 64 }
    }

    /// How many times worse than NoPriv's Obladi's throughput and latency are in its paper.
    pub(crate) fn obladis_ratios(self) -> Option<(f64, f64)> {
        match self {
            Self::Tpcc => Some((8.0, 70.0)),
            Self::Smallbank => Some((12.0, 17.0)),
            Self::Freehealth => Some((4.0, 20.0)),
            Self::YcsbA | Self::YcsbB | Self::YcsbC | Self::YcsbE => None,
        }
    }

    /// NoPriv's peak may be at most this many times Tacit's.
    pub(crate) fn throughput_target(self) -> Option<f64> {
        match self {
            Self::Tpcc => Some(3.0),
            Self::Smallbank | Self::Freehealth => Some(2.2),
            Self::YcsbE => Some(6.0),
            Self::YcsbA | Self::YcsbB | Self::YcsbC => None,
        }
    }
}

impl fmt::Display for Workload {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::YcsbA => "YCSB A",
            Self::YcsbB => "YCSB B",
            Self::YcsbC => "YCSB C",
            Self::YcsbE => "YCSB E",
            Self::Tpcc => "TPC-C",
            Self::Smallbank => "SmallBank",
            Self::Freehealth => "FreeHealth",
        })
    }
}

/// How much data is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Scale {
    /// The sizes that the targets are set for.
    Full,
    /// A few thousand records, to try things out.
    Small,
}

/// One run of the benchmark.
#[derive(Clone, Debug)]
pub struct Plan {
    /// The workloads. They run in their own order, whatever the order here.
    pub workloads: Vec<Workload>,
    /// The times to add to every round trip to the store.
    pub delays: Vec<Duration>,
    /// The numbers of clients to measure. With none, a sweep looks for each system's peak.
    pub clients: Vec<u32>,
    /// How long each measurement lasts.
    pub window: Duration,
    /// Decides the data and each client's inputs.
    pub seed: u64,
    /// How much data is loaded.
    pub scale: Scale,
    /// An existing folder. The stores go in temporary folders inside it.
    pub folder: PathBuf,
}

impl Plan {
    /// The numbers of clients that a workload may be measured with, in ascending order.
    pub(crate) fn counts(&self, workload: Workload) -> Vec<u32> {
        let mut counts =
            if self.clients.is_empty() { workload.ladder() } else { &self.clients }.to_vec();
        counts.sort_unstable();
        counts.dedup();
        counts
    }
}

/// Whoever follows a run.
pub trait Watcher {
    /// Receives a line of progress.
    fn say(&self, line: fmt::Arguments<'_>);

    /// Whether the run should end as soon as it can.
    fn wants_to_stop(&self) -> bool;
}

/// Fails once the run has been asked to end.
pub fn check_interrupt(watcher: &dyn Watcher) -> Result<()> {
    ensure!(!watcher.wants_to_stop(), "the run was interrupted");
    Ok(())
}
