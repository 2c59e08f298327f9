//! What the network and the store see depends on the number of requests, and on nothing else.

use std::sync::Arc;

use futures::stream::{BoxStream, StreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::task::JoinSet;
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use super::*;
use crate::balancer;
use crate::wire::balancer_client::BalancerClient;
use crate::wire::balancer_server::{Balancer, BalancerServer};
use crate::wire::shard_client::ShardClient;
use crate::wire::shard_server::{Shard, ShardServer};
use crate::wire::{Answer, Batch, Bundle, Greeting, Hello, Responses};

const SHARDS: usize = 3;
const RECORDS: usize = 900;

type Reply<T> = std::result::Result<Response<T>, Status>;
/// The length of each message, by the node that it went to or came from.
type Lengths = BTreeMap<String, Vec<usize>>;

/// Stands in front of a node, and notes the length of every message.
#[derive(Clone)]
struct Tap {
    name: String,
    node: Channel,
    lengths: Arc<Mutex<Lengths>>,
}

impl Tap {
    fn note<M: Message>(&self, message: M) -> M {
        self.lengths.lock().entry(self.name.clone()).or_default().push(message.encoded_len());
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
            bundle.ok().map(|bundle| up.note(bundle))
        });
        let answers = BalancerClient::new(self.node.clone()).exchange(bundles).await?.into_inner();
        Ok(Response::new(answers.map(move |answer| answer.map(|it| down.note(it))).boxed()))
    }
}

/// The messages and the store's objects, after epochs of the given lengths.
async fn observe(
    rights: &str,
    epochs: &[usize],
    call: impl Fn(usize) -> (String, Action<'static>),
) -> (Lengths, Vec<usize>) {
    let site = Site::new(2 * RECORDS as u64, SHARDS);
    let cluster = site.start(1).await;
    run(cluster.gateway(), &each(RECORDS, set("present"))).await;

    let (mut config, lengths, mut nodes) =
        (cluster.config().clone(), Arc::default(), JoinSet::new());
    let tap = |caller: Endpoint, name: String, address: &str| Tap {
        node: caller.channel(&name, address),
        name,
        lengths: Arc::clone(&lengths),
    };
    for index in 0..SHARDS {
        let ((listener, address), own) = (listen().await, site.node(&config, Role::Shard, index));
        let caller = site.node(&config, Role::Balancer, 0);
        let service = ShardServer::new(tap(caller, Role::Shard.name(index), &config.shards[index]));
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

    let gateway = site.gateway(&config, client, 0);
    for &count in epochs {
        run(&gateway, &(0..count).map(&call).collect::<Vec<_>>()).await;
    }
    let mut objects: Vec<usize> = files_in(&site.store()).values().map(Vec::len).collect();
    for index in 0..SHARDS {
        let store = site.storage(site.owner.layout().unwrap(), index).store;
        let records = (1..).map_while(|number| store.records(number, 1).unwrap().pop());
        objects.extend(records.map(|record| record.len()));
    }
    (lengths.lock().clone(), objects)
}

#[tokio::test(flavor = "multi_thread")]
async fn every_load_has_the_same_messages_and_objects() {
    type Load = fn(usize) -> (String, Action<'static>);
    let uniform: Load = |at| (at.to_string(), Action::Get);
    let others: [(&str, Load); 5] = [
        ("one key", |_| ("7".into(), Action::Get)),
        ("all writes", |at| (at.to_string(), set(&"a value of any length at all"[..at % 28]))),
        ("all misses", |at| (format!("{at:x<200}"), Action::Get)),
        ("all inserts", |at| (format!("new {at}"), set("new"))),
        ("all deletes", |at| (at.to_string(), Action::Delete)),
    ];
    // Too few bytes for a snapshot, whose timing is the thread's. With no grants, all is denied.
    for (rights, epochs, rounds) in [("read,write", [1, 20, 600], 1), ("granted", [1, 20, 99], 2)] {
        let expected = observe(rights, &epochs, uniform).await;
        assert_eq!(expected.0["balancer-0"].len(), 2 * (1 + epochs.len()));
        assert_eq!(expected.0["shard-0"].len(), 2 * rounds * epochs.len());
        assert_eq!(expected.0["shard-0"], expected.0["shard-2"]);
        for (name, load) in others {
            assert_eq!(observe(rights, &epochs, load).await, expected, "{name}");
        }
        let fewer = observe(rights, &[1, 19, epochs[2]], uniform).await;
        assert_ne!(fewer.0, expected.0);
        assert_ne!(fewer.1, expected.1);
    }
}
