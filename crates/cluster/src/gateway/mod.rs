//! A gateway: the trusted end of a cluster, which turns calls into frames of one size.

mod burst;
mod client;
mod outbox;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tacit_batch::clear::{Action, Response};
use tacit_batch::{Deferral, Pipeline, most_frames, width};
use tacit_net::Endpoint;
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::{Instant, timeout, timeout_at};

use self::client::BalancerClient;
use self::outbox::Outbox;
use crate::error::require;
use crate::position::PositionFile;
use crate::{Config, Error, Home, Pace, Result, Role};

/// How often commands are sent, while others keep taking the room that they were told of.
const MOST_ATTEMPTS: usize = 16;
const TOO_LATE: &str = "the cluster did not answer before the client's time-out";
const NOT_SENT: &str = "the gateway could not send it before the client's time-out: the cluster is \
                        busy, or the command waits for a wider bundle. Send it again, or raise \
                        --reply-limit";

/// What the sender of some commands asks of their delivery.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delivery {
    /// When they must have their result or an error. The error is `Unavailable` only if they never
    /// will take effect.
    pub deadline: Option<Instant>,
    /// The calls in the whole pipeline of which they are the start. A burst widens until those fit.
    pub backlog: usize,
}

/// Frames on their way to a balancer.
struct Job {
    frames: Bytes,
    /// The width that its sender could use.
    backlog: usize,
    /// Set by the client task when it sends the frames, or by the caller when it gives up first.
    /// Padding then goes in their place, so that nothing shows which jobs have a deadline.
    is_claimed: Arc<AtomicBool>,
    done: oneshot::Sender<Result<Bytes>>,
}

impl Job {
    /// Whether its frames may be sent. That is so at most once.
    fn claim(&self) -> bool {
        !self.is_claimed.swap(true, Ordering::Relaxed)
    }

    fn is_claimed(&self) -> bool {
        self.is_claimed.load(Ordering::Relaxed)
    }
}

/// A client of a cluster. It uses one balancer at a time, and moves on when that one fails.
#[derive(Clone)]
pub struct Gateway {
    jobs: mpsc::UnboundedSender<Job>,
    /// The balancer in use, or why there is none.
    status: watch::Receiver<std::result::Result<usize, String>>,
    value_size: usize,
    pace: Pace,
    /// The width of the next bundle.
    next_width: Arc<AtomicUsize>,
    is_pinned: bool,
    pub(crate) patience: Duration,
}

fn cannot_start(error: std::io::Error) -> String {
    format!("cannot start the gateway's thread: {error}")
}

impl Gateway {
    /// Starts with the balancer `first` or else a random one. It remembers the shards' positions in
    /// `home`. Its connection has a thread of its own, so that no caller's task delays a bundle.
    pub fn start(
        config: Config,
        endpoint: Endpoint,
        home: Home,
        first: Option<usize>,
        pace: Pace,
    ) -> Result<Self> {
        let first = first.unwrap_or_else(|| rand::random_range(0..config.balancers.len().max(1)));
        config.address(Role::Balancer, first)?;
        let is_original = home.is_original(config.id());
        home.claim_pin(config.id())?;
        let position_file = PositionFile::new(home, config.id(), &endpoint.identity.peer().name);
        let (value_size, patience, positions) =
            (config.value_size, config.patience(), position_file.load()?);
        let ((jobs, queue), (report, status)) =
            (mpsc::unbounded_channel(), watch::channel(Err(String::new())));
        let outbox = Outbox::new(pace, width(value_size), queue);
        let (next_width, is_pinned) = (outbox.next_width(), is_original && !positions.is_empty());
        let client = BalancerClient { config, endpoint, position_file, positions, outbox, report };
        let thread = std::thread::Builder::new().name("gateway".into());
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(client.run(first)),
            Err(error) => drop(client.report.send_replace(Err(cannot_start(error)))),
        };
        thread.spawn(run).map_err(|error| Error::Refused(cannot_start(error)))?;
        Ok(Self { jobs, status, value_size, pace, next_width, is_pinned, patience })
    }

    /// The longest value.
    pub fn value_size(&self) -> usize {
        self.value_size
    }

    /// The most calls in one [`Gateway::run`].
    pub fn most_calls(&self) -> usize {
        most_frames(width(self.value_size))
    }

    /// How many calls the next bundle holds. More than that must wait for a burst to widen.
    pub fn next_width(&self) -> usize {
        self.next_width.load(Ordering::Relaxed).min(self.most_calls())
    }

    /// Its pace.
    pub fn pace(&self) -> Pace {
        self.pace
    }

    /// Whether it had positions of its own to start from, and no copy. Otherwise it cannot rule out a rollback.
    pub fn is_pinned(&self) -> bool {
        self.is_pinned
    }

    /// The number of the balancer in use, or why there is none.
    pub fn status(&self) -> std::result::Result<usize, String> {
        self.status.borrow().clone().map_err(|cause| {
            if cause.is_empty() { "no balancer has answered yet".into() } else { cause }
        })
    }

    /// Waits until it has a balancer, or has tried them all, and returns its status.
    pub async fn settled(&self) -> std::result::Result<usize, String> {
        self.status.clone().wait_for(|status| *status != Err(String::new())).await.ok();
        self.status()
    }

    /// Carries out calls in one epoch, each as a command of its own.
    pub fn run<'a, C>(
        &self,
        calls: C,
    ) -> impl Future<Output = Result<Vec<Response<Bytes>>>> + use<C>
    where
        C: IntoIterator<Item = (&'a [u8], Action<'a>)>,
    {
        let pipeline = self.pipeline(calls.into_iter().map(std::iter::once));
        self.clone().deliver(pipeline, Delivery::default())
    }

    /// Carries out commands in one epoch, and returns a response for each of their calls. Those on
    /// one key take effect in order and at most once, and a result is durable.
    ///
    /// A command is refused whole. Only when others use up a shard's room at the same moment may
    /// some of its calls be `Full` and others not.
    pub fn run_commands<'a, C, P>(
        &self,
        commands: P,
        delivery: Delivery,
    ) -> impl Future<Output = Result<Vec<Response<Bytes>>>> + use<C, P>
    where
        P: IntoIterator<Item = C>,
        C: Iterator<Item = (&'a [u8], Action<'a>)> + Clone,
    {
        self.clone().deliver(self.pipeline(commands.into_iter()), delivery)
    }

    fn pipeline<'a>(
        &self,
        commands: impl Iterator<Item = impl Iterator<Item = (&'a [u8], Action<'a>)> + Clone>,
    ) -> Result<Pipeline> {
        let (size, most, mut count) = (self.value_size, self.most_calls(), 0);
        // On demand a second bundle would show the hosts that the cluster is nearly full.
        let deferral = if self.pace == Pace::Burst { Deferral::Resend } else { Deferral::Refuse };
        let mut pipeline = Pipeline::new(width(size), deferral, commands.size_hint().0.min(most));
        for calls in commands {
            for (_, action) in calls.clone() {
                count += 1;
                require!(count <= most, "there are more than the limit of {most} calls");
                require!(
                    value_len(action) <= size,
                    "the value is longer than this cluster's limit of {size} bytes"
                );
            }
            pipeline.add(calls);
        }
        Ok(pipeline)
    }

    async fn deliver(
        self,
        pipeline: Result<Pipeline>,
        delivery: Delivery,
    ) -> Result<Vec<Response<Bytes>>> {
        let mut pipeline = pipeline?;
        let mut frames = pipeline.start();
        for _ in 0..MOST_ATTEMPTS {
            let replies = self.exchange(frames.into(), delivery).await?;
            let Some(revised) = pipeline.revise(&replies) else {
                let own = |response: Response<_>| response.map(|value| replies.slice_ref(value));
                return Ok(pipeline.responses(&replies).into_iter().map(own).collect());
            };
            frames = revised;
        }
        Err(Error::Unavailable("other clients keep taking the last room for new keys".into()))
    }

    async fn exchange(&self, frames: Bytes, delivery: Delivery) -> Result<Bytes> {
        if frames.is_empty() {
            return Ok(frames);
        }
        let (is_claimed, (done, result)) = (Arc::new(AtomicBool::new(false)), oneshot::channel());
        let job =
            Job { frames, backlog: delivery.backlog, is_claimed: Arc::clone(&is_claimed), done };
        self.jobs.send(job).ok();
        let mut answer = Box::pin(self.clone().answer(Arc::clone(&is_claimed), result));
        let Some(deadline) = delivery.deadline else { return answer.await };
        if let Ok(answered) = timeout_at(deadline, &mut answer).await {
            return answered;
        }
        let status = self.status();
        if is_claimed.swap(true, Ordering::Relaxed) {
            return Err(Error::Unknown(TOO_LATE.into()));
        }
        // The job goes on waiting, and so the burst goes on widening for the client's next try.
        tokio::spawn(answer);
        Err(Error::Unavailable(status.err().unwrap_or_else(|| NOT_SENT.into())))
    }

    async fn answer(
        self,
        is_claimed: Arc<AtomicBool>,
        mut result: oneshot::Receiver<Result<Bytes>>,
    ) -> Result<Bytes> {
        // While there is a balancer, a job waits for as long as a burst takes to make room for it.
        let answered = loop {
            match (timeout(self.patience / 2, &mut result).await, self.status()) {
                (Ok(answered), _) => break answered,
                (Err(_), Ok(_)) => {}
                (Err(_), Err(cause)) if is_claimed.swap(true, Ordering::Relaxed) => {
                    return result.try_recv().unwrap_or(Err(Error::Unknown(cause)));
                }
                (Err(_), Err(cause)) => return Err(Error::Unavailable(cause)),
            }
        };
        answered.unwrap_or_else(|_| Err(Error::Unknown("the gateway has stopped".into())))
    }
}

/// Inlined, this lets the compiler compare a `Get`'s unused bytes with the limit, and then ignore the
/// result. Valgrind would report that in the constant-time check.
#[inline(never)]
fn value_len(action: Action<'_>) -> usize {
    if let Action::Set(value) = action { value.len() } else { 0 }
}
