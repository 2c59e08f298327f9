//! At the default pace, what the network and the store see does not follow the number of requests.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::{Instant, sleep};

use super::tap::{Lengths, ROW_BYTES, Tapped, objects};
use super::*;
use crate::Action::{Delete, Get};
use crate::Delay;

/// Commands that follow one another, each with its calls.
type Work = Vec<Vec<(String, Action<'static>)>>;

/// Starts a cluster that has the keys from `0` to `9`, and a gateway at `pace` behind taps.
async fn start(pace: Pace) -> (Site, Local, Tapped, Gateway) {
    let mut site = Site::on_demand(3000, 2);
    let cluster = site.start(1).await;
    run(cluster.gateway(), &each(10, set("present"))).await;
    let tapped = Tapped::start(&site, &cluster, "read,write").await;
    site.pace = pace;
    let gateway = tapped.gateway(&site);
    gateway.settled().await.unwrap();
    (site, cluster, tapped, gateway)
}

async fn observe(pace: Pace, work: &Work) -> (Lengths, Vec<usize>) {
    let (site, _cluster, tapped, gateway) = start(pace).await;
    for calls in work {
        run(&gateway, calls).await;
    }
    tapped.silence().await;
    (tapped.lengths(), objects(&site))
}

fn widths(tapped: &Tapped) -> Vec<usize> {
    tapped.bundles().into_iter().map(|(width, _)| width).collect()
}

#[tokio::test(flavor = "multi_thread")]
async fn all_short_work_is_alike_except_on_demand() {
    let works: [Work; 7] = [
        vec![each(1, Get)],
        vec![vec![("absent".into(), Get)]],
        vec![each(1, set("new"))],
        vec![each(1, Delete)],
        vec![each(5, Get)],
        vec![each(16, set("new"))],
        vec![each(1, Get), each(1, set("new"))],
    ];
    let seen = |pace| join_all(works.iter().map(move |work| observe(pace, work)));
    let bursts = seen(Pace::Burst).await;
    for (number, burst) in bursts.iter().enumerate() {
        assert_eq!(*burst, bursts[0], "work {number}");
    }
    let on_demand = seen(Pace::OnDemand).await;
    for other in &on_demand[4..] {
        assert!(other.0 != on_demand[0].0 && other.1 != on_demand[0].1);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn an_idle_gateway_sends_nothing_and_each_burst_starts_afresh() {
    let (_site, _cluster, tapped, gateway) = start(Pace::Burst).await;
    tapped.silence().await;
    assert!(widths(&tapped).is_empty());
    run(&gateway, &each(1, Get)).await;
    tapped.silence().await;
    let short = widths(&tapped);
    run(&gateway, &each(100, Get)).await;
    tapped.silence().await;
    let before = widths(&tapped).len();
    run(&gateway, &each(1, Get)).await;
    tapped.silence().await;
    assert_eq!(widths(&tapped)[before..], short);
}

#[tokio::test(flavor = "multi_thread")]
async fn long_work_shows_only_its_class_and_no_bundle_leaves_early() {
    let seen = join_all([130, 250, 300].map(async |count| {
        let (_site, _cluster, tapped, gateway) = start(Pace::Burst).await;
        let told = run(&gateway, &each(count, Get)).await;
        assert_eq!(told, [vec!["present"; 10], vec!["(done)"; count - 10]].concat());
        tapped.silence().await;
        for (width, gap) in tapped.bundles().into_iter().skip(1) {
            assert!(gap >= Delay::new(width, ROW_BYTES, Duration::ZERO).total());
        }
        widths(&tapped)
    }))
    .await;
    assert_eq!(seen[0], seen[1]);
    assert_ne!(seen[0], seen[2]);
    assert!(seen.concat().iter().all(|width| width.is_power_of_two()));
}

#[tokio::test(flavor = "multi_thread")]
async fn callers_that_share_bundles_get_their_own_replies() {
    let site = Site::new(3000, 2);
    let cluster = site.start(1).await;
    join_all((0..60).map(async |caller| {
        let keys: Vec<_> = (0..=caller).map(|key| format!("{caller}:{key}")).collect();
        let writes: Vec<_> = keys.iter().map(|key| (key, set(key))).collect();
        run(cluster.gateway(), &writes).await;
        let reads: Vec<_> = keys.iter().map(|key| (key, Get)).collect();
        assert_eq!(run(cluster.gateway(), &reads).await, keys);
    }))
    .await;
}

#[tokio::test(flavor = "multi_thread")]
async fn the_largest_command_outwaits_its_patience_and_holds_up_no_other() {
    let site = Site::new(100, 2);
    let cluster = site.start(1).await;
    let mut gateway = cluster.gateway().clone();
    gateway.patience = Duration::from_millis(2);
    let most = gateway.most_calls();
    let calls = (0..most).map(|at| (&b"key"[..], if at == 0 { set("large") } else { Get }));
    let large = tokio::spawn(gateway.run(calls));
    sleep(Duration::from_millis(10)).await;
    assert_eq!(run(&gateway, &[("key", Get)]).await, ["(done)"]);
    let told = large.await.unwrap().unwrap();
    assert!(told.len() == most && told[1..].iter().all(|it| show(it.clone()) == "large"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_burst_goes_on_after_a_failure_and_sends_no_call_again() {
    let (_site, cluster, tapped, gateway) = start(Pace::Burst).await;
    run(&gateway, &each(1, Get)).await;
    tapped.silence().await;
    let whole = widths(&tapped).len();

    tapped.lose_next_bundle();
    let lost = gateway.run([(&b"0"[..], set("lost"))]).await;
    assert!(matches!(lost, Err(crate::Error::Unknown(_))));
    let epochs = || tapped.lengths()["shard-0"].len() / 2;
    let deadline = Instant::now() + Duration::from_millis(PATIENCE_MS);
    while epochs() < 2 * whole - 1 {
        assert!(Instant::now() < deadline, "the failure ended the burst");
        sleep(Duration::from_millis(10)).await;
    }
    tapped.silence().await;
    assert_eq!(epochs(), 2 * whole - 1);
    assert_eq!(run(cluster.gateway(), &each(1, Get)).await, ["present"]);
}
