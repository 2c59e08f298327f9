//! Runs a connection's jobs: on a store's engine, or on a cluster through its gateway.

pub mod batch;
mod relay;

use std::collections::VecDeque;

use tacit_cluster::Gateway;
use tacit_db::Session;
use tokio::sync::oneshot;

use self::batch::{JobBatch, Settled};
use crate::session::{client::Client, job::Job, shared::Backend};

/// How much of a connection's input is taken at once.
#[derive(Clone, Copy)]
pub(crate) struct InputLimits {
    /// A pipeline ends at this many requests, or with the request that passes this many bytes.
    pub requests: usize,
    pub bytes: usize,
    /// How far reading runs ahead of the pipeline in flight.
    pub read_ahead: usize,
}

pub(crate) enum Channel {
    Store(Session),
    Cluster(Gateway),
}

impl Channel {
    pub fn new(backend: &Backend) -> Channel {
        match backend {
            Backend::Store(db) => Channel::Store(db.session()),
            Backend::Cluster(gateway) => Channel::Cluster(gateway.clone()),
        }
    }

    pub fn input_limits(&self) -> InputLimits {
        match self {
            Channel::Store(_) => {
                InputLimits { requests: 4096, bytes: 8 << 20, read_ahead: 1 << 20 }
            }
            // Each pipeline costs a pass over every record, however short it is.
            Channel::Cluster(_) => {
                InputLimits { requests: 1 << 16, bytes: 16 << 20, read_ahead: 8 << 20 }
            }
        }
    }

    pub fn submit(&self, jobs: VecDeque<Job>, client: &Client) -> oneshot::Receiver<Settled> {
        match self {
            Channel::Store(session) => {
                let (batch, settled) = JobBatch::new(jobs, client);
                session.submit(Box::new(batch));
                settled
            }
            Channel::Cluster(gateway) => relay::submit(gateway, jobs, client.caller()),
        }
    }

    /// Drops the jobs that have not started. A relay does that when nobody waits for it.
    pub fn cancel(&self) {
        if let Channel::Store(session) = self {
            session.cancel();
        }
    }
}
