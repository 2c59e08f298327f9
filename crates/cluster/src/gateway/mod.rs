//! A gateway: the trusted end of a cluster, which turns calls into frames of one size.

mod burst;
mod client;
mod outbox;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use tacit_batch::clear::{self, Action, Response};
use tacit_batch::{most_frames, width};
use tacit_net::Endpoint;
use tacit_oblivious::LANE_BYTES;
use tokio::runtime::Builder;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::timeout;

use self::client::BalancerClient;
use self::outbox::Outbox;
use crate::error::require;
use crate::position::PositionFile;
use crate::{Config, Error, Home, Pace, Result, Role};

/// Frames on their way to a balancer.
struct Job {
    frames: Bytes,
    /// Set by the client task when it sends the frames, or by the caller when it gives up first.
    is_claimed: Arc<AtomicBool>,
    done: oneshot::Sender<Result<Bytes>>,
}

impl Job {
    /// Whether its frames may be sent. That is so at most once.
    fn claim(&self) -> bool {
        !self.is_claimed.swap(true, Ordering::Relaxed)
    }
}

/// A client of a cluster. It uses one balancer at a time, and moves on when that one fails.
#[derive(Clone)]
pub struct Gateway {
    jobs: mpsc::UnboundedSender<Job>,
    /// The balancer in use, or why there is none.
    status: watch::Receiver<std::result::Result<usize, String>>,
    value_size: usize,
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
        let position_file = PositionFile::new(home, config.id(), &endpoint.identity.peer().name);
        let (value_size, patience, positions) =
            (config.value_size, config.patience(), position_file.load()?);
        let ((jobs, queue), (report, status)) =
            (mpsc::unbounded_channel(), watch::channel(Err(String::new())));
        let outbox = Outbox::new(pace, width(value_size), queue);
        let client = BalancerClient { config, endpoint, position_file, positions, outbox, report };
        let thread = std::thread::Builder::new().name("gateway".into());
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => runtime.block_on(client.run(first)),
            Err(error) => drop(client.report.send_replace(Err(cannot_start(error)))),
        };
        thread.spawn(run).map_err(|error| Error::Refused(cannot_start(error)))?;
        Ok(Self { jobs, status, value_size, patience })
    }

    /// The longest value.
    pub fn value_size(&self) -> usize {
        self.value_size
    }

    /// The most calls in one [`Gateway::run`].
    pub fn most_calls(&self) -> usize {
        most_frames(width(self.value_size))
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

    /// Carries out calls in one epoch. Those on one key take effect in order, and a result is
    /// durable. Frames are never sent twice.
    pub fn run<'a, C>(
        &self,
        calls: C,
    ) -> impl Future<Output = Result<Vec<Response<Bytes>>>> + use<C>
    where
        C: IntoIterator<Item = (&'a [u8], Action<'a>)>,
    {
        let (gateway, frames) = (self.clone(), self.frames(calls.into_iter()));
        async move {
            let replies = gateway.exchange(frames?).await?;
            let rows = replies.chunks(width(gateway.value_size) * LANE_BYTES);
            let read = |row| clear::read_reply(row).map(|value| replies.slice_ref(value));
            Ok(rows.map(read).collect())
        }
    }

    fn frames<'a>(&self, calls: impl Iterator<Item = (&'a [u8], Action<'a>)>) -> Result<Bytes> {
        let (width, size, most) = (width(self.value_size), self.value_size, self.most_calls());
        let mut frames = Vec::with_capacity(calls.size_hint().0.min(most) * width * LANE_BYTES);
        for (index, (key, action)) in calls.enumerate() {
            require!(index < most, "there are more than the limit of {most} calls");
            if let Action::Set(value) = action {
                require!(
                    value.len() <= size,
                    "the value is longer than this cluster's limit of {size} bytes"
                );
            }
            clear::write_frame(&mut frames, width, key, action);
        }
        Ok(frames.into())
    }

    async fn exchange(&self, frames: Bytes) -> Result<Bytes> {
        if frames.is_empty() {
            return Ok(frames);
        }
        let (is_claimed, (done, mut result)) =
            (Arc::new(AtomicBool::new(false)), oneshot::channel());
        self.jobs.send(Job { frames, is_claimed: Arc::clone(&is_claimed), done }).ok();
        // While there is a balancer, a job waits for as long as a burst takes to make room for it.
        let answered = loop {
            match (timeout(self.patience / 2, &mut result).await, self.status()) {
                (Ok(answered), _) => break answered,
                (Err(_), Ok(_)) => {}
                _ if is_claimed.swap(true, Ordering::Relaxed) => break result.await,
                (Err(_), Err(cause)) => return Err(Error::Unavailable(cause)),
            }
        };
        answered.unwrap_or_else(|_| Err(Error::Unknown("the gateway has stopped".into())))
    }
}
