//! A tap in front of every node of a cluster.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Poll;
use std::time::Duration;

use futures::stream::{self, BoxStream, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use super::*;
use crate::balancer;
use crate::wire::balancer_client::BalancerClient;
use crate::wire::balancer_server::{Balancer, BalancerServer};
use crate::wire::shard_client::ShardClient;
use crate::wire::shard_server::{Shard, ShardServer};
use crate::wire::{Answer, Batch, Bundle, Greeting, Hello, Responses};

/// It is more than the other fields of a bundle take.
pub const ROW_BYTES: usize = 64;
const SILENCE: Duration = Duration::from_secs(1);

type Reply<T> = std::result::Result<Response<T>, Status>;
/// The length of each message, by the node that it went to or came from.
pub type Lengths = BTreeMap<String, Vec<usize>>;

/// The same with the time of each.
type Seen = BTreeMap<String, Vec<(usize, Instant)>>;

/// Stands in front of a node, and notes every message.
#[derive(Clone)]
struct Tap {
    name: String,
    node: Channel,
    seen: Arc<Mutex<Seen>>,
    /// Whether it breaks the session in place of passing the next bundle.
    loses: Arc<AtomicBool>,
}

impl Tap {
    fn note<M: Message>(&self, message: M) -> M {
        let seen = (message.encoded_len(), Instant::now());
        self.seen.lock().entry(self.name.clone()).or_default().push(seen);
        message
    }
}

#[tonic::async_trait]
impl Shard for Tap {
    /// Greetings follow the clock, and hold nothing of any request.
    async fn greet(&self, hello: Request<Hello>) -> Reply<Greeting> {
        ShardClient::new(self.node.clone()).greet(hello.into_inner()).await
    }

    async fn apply(&self, batch: Request<Batch>) -> Reply<Responses> {
        let batch = self.note(batch.into_inner());
        let responses = ShardClient::new(self.node.clone()).apply(batch).await?;
        Ok(Response::new(self.note(responses.into_inner())))
    }
}

#[tonic::async_trait]
impl Balancer for Tap {
    type ExchangeStream = BoxStream<'static, std::result::Result<Answer, Status>>;

    async fn exchange(&self, bundles: Request<Streaming<Bundle>>) -> Reply<Self::ExchangeStream> {
        let (up, down) = (self.clone(), self.clone());
        let bundles = tokio_stream::StreamExt::map_while(bundles.into_inner(), move |bundle| {
            bundle
                .ok()
                .filter(|_| !up.loses.swap(false, Ordering::SeqCst))
                .map(|bundle| up.note(bundle))
        });
        // The balancer keeps a session whose bundles have ended, so the tap ends its answers too.
        let (open, ended) = oneshot::channel::<()>();
        let mut open = Some(open);
        let bundles = bundles.chain(stream::poll_fn(move |_| {
            open.take();
            Poll::Ready(None)
        }));
        let answers = BalancerClient::new(self.node.clone()).exchange(bundles).await?.into_inner();
        let answers = answers.take_until(ended).map(move |answer| answer.map(|it| down.note(it)));
        Ok(Response::new(answers.boxed()))
    }
}

/// A second way into a cluster, through taps.
pub struct Tapped {
    config: Config,
    client: Endpoint,
    seen: Arc<Mutex<Seen>>,
    loses: Arc<AtomicBool>,
    _nodes: JoinSet<()>,
}

impl Tapped {
    pub async fn start(site: &Site, cluster: &Local, rights: &str) -> Self {
        let (mut config, seen, mut nodes) =
            (cluster.config().clone(), Arc::default(), JoinSet::new());
        let loses = Arc::default();
        let tap = |caller: Endpoint, name: String, address: &str| Tap {
            node: caller.channel(&name, address),
            name,
            seen: Arc::clone(&seen),
            loses: Arc::clone(&loses),
        };
        for index in 0..config.shards.len() {
            let ((listener, address), own) =
                (listen().await, site.node(&config, Role::Shard, index));
            let caller = site.node(&config, Role::Balancer, 0);
            let service =
                ShardServer::new(tap(caller, Role::Shard.name(index), &config.shards[index]));
            nodes.spawn(async move {
                own.server().serve_with_incoming(service, own.accept(listener)).await.unwrap();
            });
            config.shards[index] = address;
        }
        let ((listener, address), own) = (listen().await, site.node(&config, Role::Balancer, 0));
        let running = balancer::run(config.clone(), own.clone(), listener);
        nodes.spawn(async move { running.await.unwrap() });
        let client = site.client(&config, "app", rights);
        let service = BalancerServer::new(tap(client.clone(), Role::Balancer.name(0), &address));
        let (listener, address) = listen().await;
        nodes.spawn(async move {
            own.server().serve_with_incoming(service, own.accept(listener)).await.unwrap();
        });
        config.balancers = vec![address];

        Self { config, client, seen, loses, _nodes: nodes }
    }

    pub fn gateway(&self, site: &Site) -> Gateway {
        site.gateway(&self.config, self.client.clone(), 0)
    }

    pub fn lose_next_bundle(&self) {
        self.loses.store(true, Ordering::SeqCst);
    }

    pub fn lengths(&self) -> Lengths {
        let lengths = |seen: &[(usize, _)]| seen.iter().map(|(len, _)| *len).collect();
        self.seen.lock().iter().map(|(name, seen)| (name.clone(), lengths(seen))).collect()
    }

    /// The frames in each of a burst's bundles, and the time since the answer before it.
    pub fn bundles(&self) -> Vec<(usize, Duration)> {
        let seen = self.seen.lock();
        let bundle = |&[(_, answered), (len, sent)]: &[(usize, Instant); 2]| {
            (len / ROW_BYTES, sent - answered)
        };
        seen["balancer-0"][1..].as_chunks().0.iter().map(bundle).collect()
    }

    /// Waits until the gateway's last bundle has its answer, and no other has followed for long.
    pub async fn silence(&self) {
        let is_silent = || {
            let seen = &self.seen.lock()["balancer-0"];
            seen.len().is_multiple_of(2) && seen.last().unwrap().1.elapsed() > SILENCE
        };
        let deadline = Instant::now() + Duration::from_millis(PATIENCE_MS);
        while !is_silent() {
            assert!(Instant::now() < deadline, "the gateway goes on sending");
            sleep(SILENCE / 16).await;
        }
    }
}

/// The length of each object and record in the store.
pub fn objects(site: &Site) -> Vec<usize> {
    let mut objects: Vec<usize> = files_in(&site.store()).values().map(Vec::len).collect();
    for index in 0..site.owner.layout().unwrap().settings.shards {
        let store = site.storage(site.owner.layout().unwrap(), index).store;
        let records = (1..).map_while(|number| store.records(number, 1).unwrap().pop());
        objects.extend(records.map(|record| record.len()));
    }
    objects
}
