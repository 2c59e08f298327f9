//! Runs a connection's jobs: on a store's engine, or on a cluster through its gateway.

pub mod batch;
mod relay;

use std::collections::VecDeque;

use tacit_cluster::Gateway;
use tacit_db::{Error, Role, Session};
use tokio::sync::oneshot;

use self::batch::{JobBatch, Settled};
use crate::protocol::Reply;
use crate::session::{client::Client, job::Job, plan::Risk, shared::Backend, txn_ids::Ticket};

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

    /// The jobs are all of one transaction that has an id, or all the connection's own.
    pub fn submit(
        &self,
        jobs: VecDeque<Job>,
        client: &Client,
        risk: Risk,
    ) -> oneshot::Receiver<Settled> {
        match self {
            Channel::Store(own) => {
                let other = jobs.front().and_then(|job| job.ticket.as_ref()).map(Ticket::session);
                let (batch, settled) = JobBatch::new(jobs, client, risk);
                other.as_deref().unwrap_or(own).submit(Box::new(batch));
                settled
            }
            Channel::Cluster(gateway) => {
                let limit = (risk != Risk::None).then_some(client.server.config.reply_limit);
                relay::submit(gateway, jobs, client.caller(), limit)
            }
        }
    }

    /// Gives each job `error` in place of running it, which rolls back an open transaction.
    pub fn refuse(&self, jobs: VecDeque<Job>, error: &Error) -> oneshot::Receiver<Settled> {
        match jobs.front().and_then(|job| job.ticket.as_ref()) {
            Some(ticket) => ticket.session().cancel(),
            None => self.cancel(),
        }
        let result = |job: &Job| match job.role {
            Role::Rollback => Ok(Reply::OK),
            _ => Err(error.clone()),
        };
        let (results, (done, settled)) = (jobs.iter().map(result).collect(), oneshot::channel());
        done.send(Settled::new(jobs, results)).ok();
        settled
    }

    /// Drops the jobs that have not started. A relay does that when nobody waits for it.
    pub fn cancel(&self) {
        if let Channel::Store(session) = self {
            session.cancel();
        }
    }
}
