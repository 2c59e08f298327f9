//! The task that keeps a gateway's one session with a balancer.

use std::collections::VecDeque;

use bytes::Bytes;
use futures::FutureExt;
use futures::future::{Fuse, FusedFuture};
use tacit_log::{decode, encode};
use tacit_net::{Endpoint, cause};
use tokio::sync::{mpsc, watch};
use tokio::task::{JoinHandle, spawn_blocking};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Streaming;

use super::Job;
use super::outbox::{Outbox, Packed};
use crate::position::{Position, PositionFile};
use crate::wire::balancer_client::BalancerClient as Stub;
use crate::wire::{Answer, Bundle, large_messages};
use crate::{Config, Error, MALFORMED, RETRY_PAUSE, Role, SILENT, off_runtime};

pub struct BalancerClient {
    pub config: Config,
    pub endpoint: Endpoint,
    pub position_file: PositionFile,
    pub positions: Vec<Position>,
    pub outbox: Outbox,
    pub report: watch::Sender<Result<usize, String>>,
}

struct Session {
    id: u64,
    sequence: u64,
    bundles: mpsc::UnboundedSender<Bundle>,
    answers: Streaming<Answer>,
    /// The length of each bundle that has no answer yet, and who waits for it.
    pending: VecDeque<(usize, Vec<Job>)>,
}

impl Session {
    fn send(&mut self, Packed { frames, jobs }: Packed) {
        self.sequence += 1;
        self.pending.push_back((frames.len(), jobs));
        self.bundles
            .send(Bundle { session: self.id, sequence: self.sequence, frames, ..Bundle::default() })
            .ok();
    }
}

/// Gives each job of some bundles its replies, or the error.
fn tell(bundles: impl IntoIterator<Item = (usize, Vec<Job>)>, mut outcome: crate::Result<Bytes>) {
    for (len, jobs) in bundles {
        let mut own = outcome.as_mut().map(|replies| replies.split_to(len));
        for Job { frames, done, .. } in jobs {
            let result = own.as_mut().map(|replies| replies.split_to(frames.len()));
            done.send(result.map_err(|error| error.clone())).ok();
        }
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
                    tell(session.pending, Err(Error::Unknown(cause.clone())));
                    self.outbox.settle(Instant::now());
                    if self.outbox.is_closed() {
                        return;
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
                if self.outbox.is_closed() {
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
        off_runtime(self.remember(&welcome.positions)?).await.map_err(Failure::Other)?;
        self.outbox.set_shard_rows(welcome.shard_rows);
        Ok(Session { id: welcome.session, sequence: 0, bundles, answers, pending: VecDeque::new() })
    }

    /// Returns the work that pins the positions, which comes before any reply that depends on them.
    fn remember(
        &mut self,
        positions: &[u8],
    ) -> Result<impl FnOnce() -> Result<(), String> + use<>, Failure> {
        self.positions = decode(positions, "it").map_err(|_| Failure::Link(MALFORMED.into()))?;
        let (position_file, positions) = (self.position_file.clone(), self.positions.clone());
        Ok(move || position_file.save(&positions).map_err(|error| error.to_string()))
    }

    /// Passes bundles and answers until the session fails. `None` if there will be no more jobs.
    async fn exchange(&mut self, session: &mut Session) -> Option<Failure> {
        // After a refusal another balancer may do better, but this one still owes its answers.
        let mut refusal = None;
        // A balancer that waits for a shard says so within its own patience.
        let (patience, mut heard) = (self.config.patience() * 5 / 4, Instant::now());
        // The next answer waits for this, and the next bundle does not.
        let mut delivery = Fuse::<JoinHandle<Result<(), String>>>::terminated();
        while refusal.is_none() || !session.pending.is_empty() || !delivery.is_terminated() {
            let (is_owed, listens) = (!session.pending.is_empty(), delivery.is_terminated());
            tokio::select! {
                biased;
                delivered = &mut delivery, if !listens => {
                    if let Err(cause) = delivered.unwrap_or_else(|error| Err(error.to_string())) {
                        return Some(Failure::Other(cause));
                    }
                    heard = Instant::now();
                }
                ready = self.outbox.ready(), if refusal.is_none() => {
                    ready?;
                    self.outbox.take().into_iter().for_each(|it| session.send(it));
                    heard = if is_owed { heard } else { Instant::now() };
                }
                answer = next(&mut session.answers), if listens => {
                    let now = Instant::now();
                    let answer = match answer {
                        Ok(answer) => answer,
                        Err(cause) => return Some(Failure::Link(cause)),
                    };
                    refusal = refusal.or(answer.failure.clone());
                    match self.accept(session, answer) {
                        Ok(work) => delivery = spawn_blocking(work).fuse(),
                        Err(failure) => return Some(failure),
                    }
                    self.outbox.settle(now);
                }
                () = sleep_until(heard + patience), if is_owed && listens => return Some(Failure::Link(SILENT.into())),
            }
        }
        refusal.map(Failure::Other)
    }

    /// Checks an answer, and returns the work that delivers it. An answer to padding is pinned like
    /// any other, since the next session shows the pinned positions to the nodes.
    fn accept(
        &mut self,
        session: &mut Session,
        answer: Answer,
    ) -> Result<impl FnOnce() -> Result<(), String> + use<>, Failure> {
        let count = answer.bundles as usize;
        let owed: usize = session.pending.iter().take(count).map(|(len, _)| len).sum();
        if !(1..=session.pending.len()).contains(&count)
            || (answer.failure.is_none() && owed != answer.replies.len())
        {
            return Err(Failure::Link(MALFORMED.into()));
        }
        let pin = match answer.failure {
            None => Ok(self.remember(&answer.positions)?),
            Some(cause) if answer.in_doubt => Err(Error::Unknown(cause)),
            Some(cause) => Err(Error::Unavailable(cause)),
        };
        let bundles: Vec<_> = session.pending.drain(..count).collect();
        Ok(move || match pin {
            Ok(pin) => {
                let pinned = pin();
                tell(bundles, pinned.clone().map(|()| answer.replies).map_err(Error::Unknown));
                pinned
            }
            Err(error) => {
                tell(bundles, Err(error));
                Ok(())
            }
        })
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
