//! What the network and the store see of an epoch depends on its number of frames, and on nothing else.

use super::tap::{Lengths, Tapped, objects};
use super::*;

const SHARDS: usize = 3;
const RECORDS: usize = 900;

/// The messages and the store's objects, after epochs of the given lengths.
async fn observe(
    rights: &str,
    epochs: &[usize],
    call: impl Fn(usize) -> (String, Action<'static>),
) -> (Lengths, Vec<usize>) {
    let site = Site::on_demand(2 * RECORDS as u64, SHARDS);
    let cluster = site.start(1).await;
    run(cluster.gateway(), &each(RECORDS, set("present"))).await;

    let tapped = Tapped::start(&site, &cluster, rights).await;
    let gateway = tapped.gateway(&site);
    for &count in epochs {
        run(&gateway, &(0..count).map(&call).collect::<Vec<_>>()).await;
    }
    (tapped.lengths(), objects(&site))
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
