//! The proxy's side.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_db::{Vault, Workers};
use tokio::runtime::{Builder, Runtime};
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Response, Status, Streaming};

use crate::wire::proxy_server::{Proxy, ProxyServer};
use crate::{Error, MAX_MESSAGE_BYTES, PROXY, SEATS, endpoint};

/// A worker that has gone silent is dropped before clients lose their patience with an eviction.
const PING_EVERY: Duration = Duration::from_millis(500);
const PING_PATIENCE: Duration = Duration::from_secs(2);

/// The workers that have joined a proxy.
pub struct Pool {
    seats: Arc<Seats>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

struct Errand {
    bytes: Bytes,
    patience: Duration,
    done: SyncSender<Bytes>,
}

#[derive(Default)]
struct Seats {
    /// The one that has waited longest comes first, so workers take turns.
    free: Mutex<VecDeque<oneshot::Sender<Errand>>>,
    count: AtomicU64,
    bytes: AtomicU64,
}

type Outbox = mpsc::Sender<Result<Bytes, Status>>;

impl Pool {
    /// Admits those who have the store's key, on threads of its own, until it is dropped.
    pub fn start(listener: std::net::TcpListener, vault: &Vault) -> Result<Self, Error> {
        let (endpoint, seats) = (endpoint(vault, PROXY)?, Arc::<Seats>::default());
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let _inside = runtime.enter();
        listener.set_nonblocking(true)?;
        let incoming = endpoint.accept(listener.try_into()?);
        let server = endpoint.server().http2_keepalive_interval(Some(PING_EVERY));
        let service =
            ProxyServer::new(Arc::clone(&seats)).max_decoding_message_size(MAX_MESSAGE_BYTES);
        runtime.spawn(
            server
                .http2_keepalive_timeout(Some(PING_PATIENCE))
                .serve_with_incoming(service, incoming),
        );
        Ok(Self { seats, runtime: Some(runtime) })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Workers for Pool {
    fn count(&self) -> u64 {
        self.seats.count.load(Relaxed).div_ceil(SEATS)
    }

    fn bytes(&self) -> u64 {
        self.seats.bytes.load(Relaxed)
    }

    fn ask(&self, errand: Vec<u8>, patience: Duration) -> Option<Vec<u8>> {
        let (done, answer) = sync_channel(1);
        let mut errand = Errand { bytes: errand.into(), patience, done };
        while let Err(unsent) = { self.seats.free.lock().pop_front()? }.send(errand) {
            errand = unsent;
        }
        answer.recv().ok().map(Vec::from)
    }
}

impl Seats {
    fn offer(&self) -> oneshot::Receiver<Errand> {
        let ((seat, errand), mut free) = (oneshot::channel(), self.free.lock());
        free.retain(|seat| !seat.is_closed());
        free.push_back(seat);
        errand
    }

    /// Ends when the worker hangs up, or an errand takes too long.
    async fn serve(&self, mut answers: Streaming<Bytes>, errands: Outbox) -> Option<()> {
        let mut next = self.offer();
        loop {
            let Errand { bytes, patience, done } = tokio::select! {
                errand = next => errand.ok()?,
                _ = answers.message() => return None,
            };
            self.bytes.fetch_add(bytes.len() as u64, Relaxed);
            errands.send(Ok(bytes)).await.ok()?;
            let answer = tokio::time::timeout(patience, answers.message()).await;
            let Ok(Ok(Some(answer))) = answer else {
                tracing::warn!("a worker did not finish its errand, so this server does it");
                return None;
            };
            self.bytes.fetch_add(answer.len() as u64, Relaxed);
            // The seat is free before the caller can want it again.
            next = self.offer();
            done.send(answer).ok();
        }
    }
}

#[tonic::async_trait]
impl Proxy for Arc<Seats> {
    type WorkStream = ReceiverStream<Result<Bytes, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<Bytes>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let (seats, (errands, stream)) = (Arc::clone(self), mpsc::channel(1));
        tokio::spawn(async move {
            seats.count.fetch_add(1, Relaxed);
            seats.serve(request.into_inner(), errands).await;
            seats.count.fetch_sub(1, Relaxed);
        });
        Ok(Response::new(stream.into()))
    }
}
