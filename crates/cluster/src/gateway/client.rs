//! The task that keeps a gateway's one session with a balancer.

use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::time::Duration;

use bytes::Bytes;
use tacit_log::{decode, encode};
use tacit_net::{Endpoint, cause};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::Job;
use crate::position::{Position, PositionFile};
use crate::wire::balancer_client::BalancerClient as Stub;
use crate::wire::{Answer, Bundle, large_messages};
use crate::{Config, Error, Role, off_runtime};

const RETRY_PAUSE: Duration = Duration::from_millis(100);
const SILENT: &str = "it did not answer in time";
const MALFORMED: &str = "its answer is malformed";

pub struct BalancerClient {
    pub config: Config,
    pub endpoint: Endpoint,
    pub position_file: PositionFile,
    pub positions: Vec<Position>,
    pub(super) queue: mpsc::UnboundedReceiver<Job>,
    /// Jobs that came while there was no session.
    pub(super) backlog: Vec<Job>,
    pub report: watch::Sender<Result<usize, String>>,
}

struct Session {
    id: u64,
    sequence: u64,
    bundles: mpsc::UnboundedSender<Bundle>,
    answers: Streaming<Answer>,
    /// The length of each bundle that has no answer yet, and who waits for it.
    pending: VecDeque<(usize, oneshot::Sender<crate::Result<Bytes>>)>,
}

impl Session {
    fn send(&mut self, Job { frames, is_claimed, done }: Job) {
        if done.is_closed() || is_claimed.swap(true, Ordering::Relaxed) {
            return;
        }
        self.sequence += 1;
        self.pending.push_back((frames.len(), done));
        self.bundles
            .send(Bundle { session: self.id, sequence: self.sequence, frames, ..Bundle::default() })
            .ok();
    }
}

async fn next(answers: &mut Streaming<Answer>) -> Result<Answer, String> {
    Ok(answers.message().await.map_err(|status| cause(&status))?.ok_or("it has stopped")?)
}

impl BalancerClient {
    /// Tries the balancers in turn, until every [`Gateway`](super::Gateway) is gone.
    pub async fn run(mut self, first: usize) {
        let count = self.config.balancers.len();
        let (mut failures, mut best) = (0, None);
        for index in (0..count).cycle().skip(first) {
            let joined = timeout(self.config.patience() * 2, self.join(index)).await;
            let failure = match joined.unwrap_or(Err(Failure::Link(SILENT.into()))) {
                Ok(mut session) => {
                    if self.report.send_replace(Ok(index)).is_err_and(|cause| !cause.is_empty()) {
                        tracing::info!("using balancer {index}");
                    }
                    let Some(failure) = self.exchange(&mut session).await else { return };
                    let cause = failure.describe(index);
                    for (_, done) in session.pending {
                        done.send(Err(Error::Unknown(cause.clone()))).ok();
                    }
                    (failures, best) = (0, None);
                    self.report_failure(cause);
                    continue;
                }
                Err(failure) => failure,
            };
            // What a balancer says about the shards tells more than that another cannot be reached.
            if best.is_none() || matches!(failure, Failure::Other(_)) {
                best = Some(failure.describe(index));
            }
            failures += 1;
            if failures % count == 0 {
                best.take().into_iter().for_each(|cause| self.report_failure(cause));
                self.backlog.extend(std::iter::from_fn(|| self.queue.try_recv().ok()));
                self.backlog.retain(|job| !job.done.is_closed());
                if self.queue.is_closed() {
                    return;
                }
                sleep(RETRY_PAUSE).await;
            }
        }
    }

    fn report_failure(&self, cause: String) {
        if self.report.send_replace(Err(cause.clone())).as_ref().err() != Some(&cause) {
            tracing::warn!("{cause}");
        }
    }

    async fn join(&mut self, index: usize) -> Result<Session, Failure> {
        let channel =
            self.endpoint.channel(&Role::Balancer.name(index), &self.config.balancers[index]);
        let (bundles, outgoing) = mpsc::unbounded_channel();
        let (context, positions) = (self.config.context().into(), encode(&self.positions));
        bundles.send(Bundle { context, positions, ..Bundle::default() }).ok();
        let answers = large_messages!(Stub::new(channel))
            .exchange(UnboundedReceiverStream::new(outgoing))
            .await;
        let mut answers = answers.map_err(|status| Failure::Link(cause(&status)))?.into_inner();
        let welcome = next(&mut answers).await.map_err(Failure::Link)?;
        welcome.failure.map_or(Ok(()), |cause| Err(Failure::Other(cause)))?;
        self.remember(&welcome.positions).await?;
        Ok(Session { id: welcome.session, sequence: 0, bundles, answers, pending: VecDeque::new() })
    }

    /// Pins the positions, which comes before any reply that depends on them.
    async fn remember(&mut self, positions: &[u8]) -> Result<(), Failure> {
        self.positions = decode(positions, "it").map_err(|_| Failure::Link(MALFORMED.into()))?;
        let (position_file, positions) = (self.position_file.clone(), self.positions.clone());
        off_runtime(move || position_file.save(&positions))
            .await
            .map_err(|error| Failure::Other(error.to_string()))
    }

    /// Passes jobs and answers until the session fails. `None` if there will be no more jobs.
    async fn exchange(&mut self, session: &mut Session) -> Option<Failure> {
        self.backlog.drain(..).for_each(|job| session.send(job));
        // After a refusal another balancer may do better, but this one still owes its answers.
        let mut refusal = None;
        // A balancer that waits for a shard says so within its own patience.
        let (patience, mut heard) = (self.config.patience() * 5 / 4, Instant::now());
        while refusal.is_none() || !session.pending.is_empty() {
            let is_owed = !session.pending.is_empty();
            tokio::select! {
                biased;
                job = self.queue.recv(), if refusal.is_none() => {
                    heard = if is_owed { heard } else { Instant::now() };
                    session.send(job?);
                }
                answer = next(&mut session.answers) => {
                    let answer = match answer {
                        Ok(answer) => answer,
                        Err(cause) => return Some(Failure::Link(cause)),
                    };
                    refusal = refusal.or(answer.failure.clone());
                    if let Err(failure) = self.deliver(session, answer).await {
                        return Some(failure);
                    }
                    heard = Instant::now();
                }
                () = sleep_until(heard + patience), if is_owed => return Some(Failure::Link(SILENT.into())),
            }
        }
        refusal.map(Failure::Other)
    }

    async fn deliver(&mut self, session: &mut Session, mut answer: Answer) -> Result<(), Failure> {
        let count = answer.bundles as usize;
        let owed: usize = session.pending.iter().take(count).map(|(len, _)| len).sum();
        if count > session.pending.len()
            || (answer.failure.is_none() && owed != answer.replies.len())
        {
            return Err(Failure::Link(MALFORMED.into()));
        }
        if answer.failure.is_none() {
            self.remember(&answer.positions).await?;
        }
        for (len, done) in session.pending.drain(..count) {
            let result = match &answer.failure {
                None => Ok(answer.replies.split_to(len)),
                Some(cause) if answer.in_doubt => Err(Error::Unknown(cause.clone())),
                Some(cause) => Err(Error::Unavailable(cause.clone())),
            };
            done.send(result).ok();
        }
        Ok(())
    }
}

/// Why a session ended, or did not begin.
enum Failure {
    /// The balancer or the way to it is at fault.
    Link(String),
    /// The balancer works, and this names what does not.
    Other(String),
}

impl Failure {
    fn describe(&self, balancer: usize) -> String {
        match self {
            Self::Link(cause) => format!("balancer {balancer} failed: {cause}"),
            Self::Other(cause) => cause.clone(),
        }
    }
}
