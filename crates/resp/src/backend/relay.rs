//! Commands on a cluster. Each key that a command names becomes one frame.

use std::collections::VecDeque;

use bytes::Bytes;
use tacit_cluster::{Action, Error, Gateway, Response};
use tokio::sync::oneshot;

use super::batch::Settled;
use crate::access::Caller;
use crate::protocol::Reply;
use crate::session::call::Call;
use crate::session::job::{Job, Task};
use crate::session::plan::cluster::granted;
use crate::spec::ClusterOp;

const FULL: &str = "OOM the cluster is full, and a new key was not stored. Delete keys, or make \
                    room with `tacit cluster reshard --records`";
const DENIED: &str =
    "NOPERM this gateway's certificate gives no right to do that to one of the keys";

fn call_of(job: &Job) -> (&Call, ClusterOp) {
    match &job.task {
        Task::Single(call) if let Some(op) = call.spec.cluster_op => (call, op),
        _ => unreachable!("`cluster::check` lets no other job through"),
    }
}

fn frames(job: &Job) -> impl ExactSizeIterator<Item = (&[u8], Action<'_>)> {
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

/// A command's reply. If one key was refused that is an error, and the others stay as they are.
fn reply(op: ClusterOp, results: impl Iterator<Item = Response<Bytes>>) -> Reply {
    let mut refusal = None;
    let mut values = results.map(|result| {
        match result {
            Response::Found(value) => return Some(value),
            Response::Done => {}
            Response::Full => refusal = refusal.or(Some(FULL)),
            Response::Denied => refusal = Some(DENIED),
        }
        None
    });
    let reply = match op {
        ClusterOp::Get => values.next().flatten().into(),
        ClusterOp::GetMany => Reply::Array(values.map(Reply::from).collect()),
        ClusterOp::Exists | ClusterOp::Delete => Reply::count(values.flatten().count()),
        ClusterOp::Set | ClusterOp::SetMany | ClusterOp::Grant => {
            values.for_each(drop);
            Reply::OK
        }
    };
    refusal.map_or(reply, Reply::error)
}

/// Sends as many of the jobs as one epoch takes.
pub(crate) fn submit(
    gateway: &Gateway,
    jobs: VecDeque<Job>,
    caller: &Caller,
) -> oneshot::Receiver<Settled> {
    let (gateway, caller, (mut done, settled)) =
        (gateway.clone(), caller.clone(), oneshot::channel());
    tokio::spawn(async move {
        let mut room = gateway.most_calls();
        let fits =
            |job: &&Job| room.checked_sub(frames(job).len()).map(|left| room = left).is_some();
        let count = jobs.iter().take_while(fits).count();
        let replies = tokio::select! {
            replies = run(&gateway, &jobs, count, caller) => replies,
            () = done.closed() => return,
        };
        let replies = match replies {
            Ok(replies) => replies.into_iter().map(Ok).collect(),
            Err(error) => (0..count).map(|_| Err(error.clone())).collect::<Vec<_>>(),
        };
        done.send(Settled::new(jobs, replies)).ok();
    });
    settled
}

async fn run(
    gateway: &Gateway,
    jobs: &VecDeque<Job>,
    count: usize,
    caller: Caller,
) -> tacit_db::Result<Vec<Reply>> {
    if caller.is_audited() {
        let confirmed = tokio::task::spawn_blocking(move || caller.confirm_record()).await;
        confirmed.map_err(|error| tacit_db::Error::Unavailable(error.to_string().into()))??;
    }
    let calls: Vec<_> = jobs.range(..count).flat_map(frames).collect();
    let mut results = gateway.run(calls).await.map_err(as_engine_error)?.into_iter();
    let answer = |job| reply(call_of(job).1, results.by_ref().take(frames(job).len()));
    Ok(jobs.range(..count).map(answer).collect())
}

fn as_engine_error(error: Error) -> tacit_db::Error {
    match error {
        Error::Unavailable(cause) => tacit_db::Error::Unavailable(cause.into()),
        Error::Unknown(cause) => tacit_db::Error::Unknown(cause.into()),
        error => tacit_db::Error::Halted(error.to_string()),
    }
}
