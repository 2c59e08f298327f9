//! Commands on a cluster. Each key that a command names becomes one frame.

use std::collections::VecDeque;
use std::time::Duration;

use bytes::Bytes;
use tacit_cluster::{Action, Delivery, Error, Gateway, Pace, Response};
use tokio::sync::oneshot;
use tokio::time::{Instant, timeout_at};

use super::batch::Settled;
use crate::access::Caller;
use crate::protocol::Reply;
use crate::session::call::Call;
use crate::session::job::{Job, Task};
use crate::session::plan::cluster::granted;
use crate::spec::ClusterOp;

const FULL: &str = "OOM the cluster is full, and nothing was changed. Delete keys, or make room \
                    with `tacit cluster reshard --records`";
const NEARLY_FULL: &str = "OOM the cluster is full or nearly so, and nothing was changed. At this \
                           pace MSET needs room for all its keys, new or not. Use SET, delete \
                           keys, or make room with `tacit cluster reshard --records`";
const DENIED: &str = "NOPERM this gateway's certificate gives no right to do that to one of the \
                      keys, and nothing was changed";
const PARTLY_STORED: &str = "other clients took the last room in the cluster meanwhile. Some of \
                             its keys were stored, and some new ones were not";
const SLOW_AUDIT: &str = "the audit log was not written before the client's time-out";

fn call_of(job: &Job) -> (&Call, ClusterOp) {
    match &job.task {
        Task::Single(call) if let Some(op) = call.spec.cluster_op => (call, op),
        _ => unreachable!("`cluster::check` lets no other job through"),
    }
}

fn frames(job: &Job) -> impl ExactSizeIterator<Item = (&[u8], Action<'_>)> + Clone {
    let (Call { request, .. }, op) = call_of(job);
    let words = match op {
        ClusterOp::Set | ClusterOp::SetMany => 2,
        ClusterOp::Grant => 3,
        _ => 1,
    };
    request[1..].chunks(words).map(move |words| {
        let action = match op {
            ClusterOp::Get | ClusterOp::GetMany | ClusterOp::Exists => Action::Get,
            ClusterOp::Set | ClusterOp::SetMany => Action::Set(&words[1]),
            ClusterOp::Delete => Action::Delete,
            ClusterOp::Grant => {
                let (read, write) = granted(request).unwrap_or_default();
                Action::Grant { client: &words[1], read, write }
            }
        };
        (&words[0][..], action)
    })
}

/// A command's reply. It is a refusal only if no key has changed.
fn reply(op: ClusterOp, pace: Pace, results: &[Response<Bytes>]) -> tacit_db::Result<Reply> {
    if results.contains(&Response::Denied) {
        return Ok(Reply::error(DENIED));
    }
    match results.iter().filter(|result| **result == Response::Full).count() {
        0 => {}
        full if full < results.len() => return Err(tacit_db::Error::Unknown(PARTLY_STORED.into())),
        2.. if pace == Pace::OnDemand => return Ok(Reply::error(NEARLY_FULL)),
        _ => return Ok(Reply::error(FULL)),
    }
    let mut values = results.iter().map(|result| match result {
        Response::Found(value) => Some(value.clone()),
        _ => None,
    });
    Ok(match op {
        ClusterOp::Get => values.next().flatten().into(),
        ClusterOp::GetMany => Reply::Array(values.map(Reply::from).collect()),
        ClusterOp::Exists | ClusterOp::Delete => Reply::count(values.flatten().count()),
        ClusterOp::Set | ClusterOp::SetMany | ClusterOp::Grant => Reply::OK,
    })
}

/// Sends as many of the jobs as the next bundle takes, and answers them within `limit`.
///
/// So a long pipeline gets replies while a burst widens, and its client does not time out.
pub(crate) fn submit(
    gateway: &Gateway,
    jobs: VecDeque<Job>,
    caller: &Caller,
    limit: Option<Duration>,
) -> oneshot::Receiver<Settled> {
    let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
    let (gateway, caller, (mut done, settled)) =
        (gateway.clone(), caller.clone(), oneshot::channel());
    tokio::spawn(async move {
        let (width, mut backlog, mut count) = (gateway.next_width(), 0, 0);
        for job in &jobs {
            backlog += frames(job).len();
            count += usize::from(count == 0 || backlog <= width);
        }
        let delivery = Delivery { deadline, backlog: backlog.min(gateway.most_calls()) };
        let replies = tokio::select! {
            replies = run(&gateway, &jobs, count, caller, delivery) => replies,
            () = done.closed() => return,
        };
        // After a failure the rest do not run, or each part of them would wait as long again.
        let fail = |error: tacit_db::Error| {
            let rest = match &error {
                tacit_db::Error::Unknown(cause) => tacit_db::Error::Unavailable(cause.clone()),
                error => error.clone(),
            };
            (0..jobs.len()).map(|at| Err(if at < count { &error } else { &rest }.clone())).collect()
        };
        let replies = replies.unwrap_or_else(fail);
        done.send(Settled::new(jobs, replies)).ok();
    });
    settled
}

async fn run(
    gateway: &Gateway,
    jobs: &VecDeque<Job>,
    count: usize,
    caller: Caller,
    delivery: Delivery,
) -> tacit_db::Result<Vec<tacit_db::Result<Reply>>> {
    if caller.is_audited() {
        let unavailable = |cause: &str| tacit_db::Error::Unavailable(cause.into());
        let confirming = tokio::task::spawn_blocking(move || caller.confirm_record());
        let confirmed = match delivery.deadline {
            Some(at) => timeout_at(at, confirming).await.map_err(|_| unavailable(SLOW_AUDIT))?,
            None => confirming.await,
        };
        confirmed.map_err(|error| unavailable(&error.to_string()))??;
    }
    let commands: Vec<_> = jobs.range(..count).map(frames).collect();
    let results = gateway.run_commands(commands, delivery).await.map_err(as_engine_error)?;
    let mut rest = &results[..];
    let answer = |job| {
        let own = rest.split_off(..frames(job).len()).unwrap_or_default();
        reply(call_of(job).1, gateway.pace(), own)
    };
    Ok(jobs.range(..count).map(answer).collect())
}

fn as_engine_error(error: Error) -> tacit_db::Error {
    match error {
        Error::Unavailable(cause) => tacit_db::Error::Unavailable(cause.into()),
        Error::Unknown(cause) => tacit_db::Error::Unknown(cause.into()),
        error => tacit_db::Error::Halted(error.to_string()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_that_stored_some_of_its_keys_is_never_said_to_have_changed_nothing() {
        let told = |results: &[_]| reply(ClusterOp::SetMany, Pace::Burst, results);
        assert!(matches!(
            told(&[Response::Done, Response::Full]),
            Err(tacit_db::Error::Unknown(_))
        ));
        assert!(
            matches!(told(&[Response::Full, Response::Full]), Ok(Reply::Error(text)) if text == FULL)
        );
    }
}
