//! The worker's side.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use parking_lot::Mutex;
use tacit_db::{Vault, Worker};
use tacit_net::{Endpoint, cause};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::transport::Channel;

use crate::wire::proxy_client::ProxyClient;
use crate::{Error, MAX_MESSAGE_BYTES, PROXY, STREAMS, endpoint};

const PAUSE: Duration = Duration::from_secs(1);

/// A worker that is ready to join a proxy.
pub struct WorkerClient {
    worker: Arc<Worker>,
    endpoint: Endpoint,
}

impl WorkerClient {
    /// Unlocks the store. It blocks.
    pub fn new(vault: &Vault) -> Result<Self, Error> {
        Ok(Self { worker: vault.worker()?.into(), endpoint: endpoint(vault, "worker")? })
    }

    /// Works for the proxy at `address` until the future is dropped, and dials again whenever it must.
    pub async fn work_for(&self, address: &str) {
        let client = ProxyClient::new(self.endpoint.channel(PROXY, address));
        let (client, last) =
            (client.max_decoding_message_size(MAX_MESSAGE_BYTES), Mutex::new(None));
        // All streams meet the same trouble, and one line is enough.
        let tell = |trouble: Option<String>| match last.lock().replace(trouble.clone()) {
            Some(last) if last == trouble => {}
            _ if let Some(trouble) = trouble => {
                tracing::warn!("not working for {address}: {trouble}")
            }
            _ => tracing::info!("working for {address}"),
        };
        let stream = |_| async {
            loop {
                let ended = self.serve_stream(client.clone(), || tell(None)).await;
                tell(Some(ended.err().unwrap_or_else(|| "the server has hung up".to_owned())));
                tokio::time::sleep(PAUSE).await;
            }
        };
        join_all((0..STREAMS).map(stream)).await;
    }

    async fn serve_stream(
        &self,
        mut client: ProxyClient<Channel>,
        joined: impl Fn(),
    ) -> Result<(), String> {
        let (answers, stream) = mpsc::channel(1);
        let requests = client.work(ReceiverStream::new(stream)).await;
        let mut requests = requests.map_err(|status| cause(&status))?.into_inner();
        joined();
        while let Some(request) = requests.message().await.map_err(|status| cause(&status))? {
            let worker = Arc::clone(&self.worker);
            let done = tokio::task::spawn_blocking(move || worker.run(&request)).await;
            let answer =
                done.map_err(|error| error.to_string())?.map_err(|error| error.to_string())?;
            answers.send(answer.into()).await.ok();
        }
        Ok(())
    }
}
