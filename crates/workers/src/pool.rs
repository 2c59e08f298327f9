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
use crate::{Error, MAX_MESSAGE_BYTES, PROXY, STREAMS, endpoint};

/// A worker that has gone silent is dropped before clients lose their patience with an eviction.
const PING_EVERY: Duration = Duration::from_millis(500);
const PING_PATIENCE: Duration = Duration::from_secs(2);

/// The workers that have joined a proxy.
pub struct Pool {
    streams: Arc<Streams>,
    /// `None` only while it is dropped.
    runtime: Option<Runtime>,
}

struct WorkerRequest {
    bytes: Bytes,
    patience: Duration,
    done: SyncSender<Bytes>,
}

#[derive(Default)]
struct Streams {
    /// The one that has waited longest comes first, so workers take turns.
    free: Mutex<VecDeque<oneshot::Sender<WorkerRequest>>>,
    count: AtomicU64,
    bytes: AtomicU64,
}

type Outbox = mpsc::Sender<Result<Bytes, Status>>;

impl Pool {
    /// Admits those who have the store's key, on threads of its own, until it is dropped.
    pub fn start(listener: std::net::TcpListener, vault: &Vault) -> Result<Self, Error> {
        let (endpoint, streams) = (endpoint(vault, PROXY)?, Arc::<Streams>::default());
        let runtime = Builder::new_multi_thread().worker_threads(2).enable_all().build()?;
        let _inside = runtime.enter();
        listener.set_nonblocking(true)?;
        let incoming = endpoint.accept(listener.try_into()?);
        let server = endpoint.server().http2_keepalive_interval(Some(PING_EVERY));
        let service =
            ProxyServer::new(Arc::clone(&streams)).max_decoding_message_size(MAX_MESSAGE_BYTES);
        let server = server.http2_keepalive_timeout(Some(PING_PATIENCE));
        runtime.spawn(server.serve_with_incoming(service, incoming));
        Ok(Self { streams, runtime: Some(runtime) })
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.runtime.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

impl Workers for Pool {
    fn count(&self) -> u64 {
        self.streams.count.load(Relaxed).div_ceil(STREAMS)
    }

    fn bytes(&self) -> u64 {
        self.streams.bytes.load(Relaxed)
    }

    fn ask(&self, request: Vec<u8>, patience: Duration) -> Option<Vec<u8>> {
        let (done, answer) = sync_channel(1);
        let mut request = WorkerRequest { bytes: request.into(), patience, done };
        while let Err(unsent) = { self.streams.free.lock().pop_front()? }.send(request) {
            request = unsent;
        }
        answer.recv().ok().map(Vec::from)
    }
}

impl Streams {
    fn offer(&self) -> oneshot::Receiver<WorkerRequest> {
        let ((stream, request), mut free) = (oneshot::channel(), self.free.lock());
        free.retain(|stream| !stream.is_closed());
        free.push_back(stream);
        request
    }

    /// Ends when the worker hangs up, or a request takes too long.
    async fn serve(&self, mut answers: Streaming<Bytes>, requests: Outbox) -> Option<()> {
        let mut next = self.offer();
        loop {
            let WorkerRequest { bytes, patience, done } = tokio::select! {
                request = next => request.ok()?,
                _ = answers.message() => return None,
            };
            self.bytes.fetch_add(bytes.len() as u64, Relaxed);
            requests.send(Ok(bytes)).await.ok()?;
            let answer = tokio::time::timeout(patience, answers.message()).await;
            let Ok(Ok(Some(answer))) = answer else {
                tracing::warn!("a worker did not finish its request, so this server does it");
                return None;
            };
            self.bytes.fetch_add(answer.len() as u64, Relaxed);
            // The stream is free before the caller can want it again.
            next = self.offer();
            done.send(answer).ok();
        }
    }
}

#[tonic::async_trait]
impl Proxy for Arc<Streams> {
    type WorkStream = ReceiverStream<Result<Bytes, Status>>;

    async fn work(
        &self,
        request: Request<Streaming<Bytes>>,
    ) -> Result<Response<Self::WorkStream>, Status> {
        let (streams, (requests, stream)) = (Arc::clone(self), mpsc::channel(1));
        tokio::spawn(async move {
            streams.count.fetch_add(1, Relaxed);
            streams.serve(request.into_inner(), requests).await;
            streams.count.fetch_sub(1, Relaxed);
        });
        Ok(Response::new(stream.into()))
    }
}
