//! A balancer's gRPC service: a stream of bundles from each gateway, and a stream of answers back.

use std::pin::Pin;
use std::sync::Arc;

use bytes::Bytes;
use tacit_batch::{Client, most_frames, width};
use tacit_log::decode;
use tacit_net::peer_of;
use tacit_oblivious::LANE_BYTES;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tokio_stream::{Stream, StreamExt};
use tonic::{Request, Response, Status, Streaming};

use crate::position::Position;
use crate::wire::{Answer, Bundle, balancer_server};
use crate::{Config, Error, rights};

/// A session may have this many epochs' worth of frames whose answers it has not read.
const EPOCHS_AHEAD: usize = 2;

/// An answer holds its bundles' permits until the gateway takes it.
type Outgoing = (Result<Answer, Status>, Vec<OwnedSemaphorePermit>);

/// One gateway's stream.
pub struct Session {
    pub id: u64,
    pub client: Client,
    out: mpsc::UnboundedSender<Outgoing>,
}

impl Session {
    pub fn has_ended(&self) -> bool {
        self.out.is_closed()
    }

    /// Gives the first answer.
    pub fn welcome(&self, positions: Vec<u8>, shard_rows: u64) {
        let answer = Answer { session: self.id, positions, shard_rows, ..Answer::default() };
        self.out.send((Ok(answer), Vec::new())).ok();
    }

    /// Answers the oldest bundles, one for each permit, with their replies and the positions.
    pub fn answer(
        &self,
        permits: Vec<OwnedSemaphorePermit>,
        result: Result<(Bytes, Vec<u8>), Error>,
    ) {
        let answer =
            Answer { session: self.id, bundles: permits.len() as u32, ..Answer::default() };
        let answer = match result {
            Ok((replies, positions)) => Answer { replies, positions, ..answer },
            Err(Error::Unknown(cause)) => Answer { failure: Some(cause), in_doubt: true, ..answer },
            Err(Error::Unavailable(cause)) => Answer { failure: Some(cause), ..answer },
            Err(error) => Answer { failure: Some(error.to_string()), ..answer },
        };
        self.out.send((Ok(answer), permits)).ok();
    }
}

/// Frames that wait for an epoch.
pub struct Waiting {
    pub session: Arc<Session>,
    pub frames: Bytes,
    pub count: usize,
    pub permit: OwnedSemaphorePermit,
}

pub enum Event {
    /// A gateway has come, and the shards must have passed the positions that it remembers.
    Join(Arc<Session>, Vec<Position>),
    Frames(Waiting),
}

impl Event {
    pub fn refuse(self, cause: &str) {
        let refusal = Err(Error::Unavailable(cause.to_owned()));
        match self {
            Self::Join(session, _) => session.answer(Vec::new(), refusal),
            Self::Frames(waiting) => waiting.session.answer(vec![waiting.permit], refusal),
        }
    }
}

#[derive(Clone)]
pub struct Service {
    pub config: Arc<Config>,
    pub events: mpsc::UnboundedSender<Event>,
}

impl Service {
    async fn listen(
        &self,
        session: &Arc<Session>,
        mut bundles: Streaming<Bundle>,
    ) -> Result<(), Status> {
        let stopped = |_| Status::unavailable("it has stopped");
        let replayed =
            || Status::aborted("it refused a bundle of frames that was replayed or out of order");
        let Some(first) = bundles.message().await? else { return Ok(()) };
        if first.sequence != 0 || !first.frames.is_empty() {
            return Err(replayed());
        }
        if first.context != self.config.context() {
            return Err(Status::failed_precondition("its cluster.toml differs from the gateway's"));
        }
        let seen = decode(&first.positions, "it")
            .map_err(|_| Status::invalid_argument("the positions are malformed"))?;
        self.events.send(Event::Join(Arc::clone(session), seen)).map_err(stopped)?;

        let width = width(self.config.value_size);
        let (row, most) = (width * LANE_BYTES, most_frames(width));
        let (allowance, mut sequence) = (Arc::new(Semaphore::new(EPOCHS_AHEAD * most)), 0);
        while let Some(Bundle { frames, session: id, sequence: number, .. }) =
            bundles.message().await?
        {
            sequence += 1;
            if (id, number) != (session.id, sequence) {
                return Err(replayed());
            }
            let count = frames.len() / row;
            if !frames.len().is_multiple_of(row) || !(1..=most).contains(&count) {
                return Err(Status::invalid_argument(format!(
                    "a bundle has from 1 to {most} frames of {row} bytes"
                )));
            }
            let Ok(permit) = Arc::clone(&allowance).acquire_many_owned(count as u32).await else {
                break;
            };
            let waiting = Waiting { session: Arc::clone(session), frames, count, permit };
            self.events.send(Event::Frames(waiting)).map_err(stopped)?;
        }
        Ok(())
    }
}

#[tonic::async_trait]
impl balancer_server::Balancer for Service {
    type ExchangeStream = Pin<Box<dyn Stream<Item = Result<Answer, Status>> + Send>>;

    async fn exchange(
        &self,
        request: Request<Streaming<Bundle>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        let peer = peer_of(&request)?;
        if self.config.banned.contains(&peer.name) {
            return Err(Status::permission_denied(format!("the client {} is banned", peer.name)));
        }
        let client = rights::client(&peer)
            .ok_or_else(|| Status::permission_denied("the certificate is not a client's"))?;
        let (out, answers) = mpsc::unbounded_channel();
        let (service, session) =
            (self.clone(), Arc::new(Session { id: rand::random::<u64>() | 1, client, out }));
        tokio::spawn(async move {
            tokio::select! {
                Err(status) = service.listen(&session, request.into_inner()) => drop(session.out.send((Err(status), Vec::new()))),
                () = service.events.closed() => drop(session.out.send((Err(Status::unavailable("it has stopped")), Vec::new()))),
                () = session.out.closed() => {}
            }
        });
        Ok(Response::new(Box::pin(UnboundedReceiverStream::new(answers).map(|(answer, _)| answer))))
    }
}
