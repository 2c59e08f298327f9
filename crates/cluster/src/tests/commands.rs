//! Commands of several keys are refused whole, and a deadline is kept. The hosts see neither.

use std::time::Duration;

use futures::future::join_all;
use tokio::time::Instant;

use super::tap::{Lengths, Tapped};
use super::*;
use crate::Action::Get;

#[tokio::test(flavor = "multi_thread")]
async fn a_command_is_refused_whole_when_another_balancer_has_just_used_the_room() {
    let site = Site::on_demand(10, 1);
    let cluster = site.start(2).await;
    let config = cluster.config();
    let [filler, other] = [0, 1]
        .map(|at| site.gateway(config, site.client(config, &format!("app{at}"), "admin"), at));
    other.settled().await.unwrap();
    run(&filler, &each(9, set("old"))).await;
    let calls = ["0", "a", "b"].map(|key| (key.to_owned(), set("new")));
    assert_eq!(command(&other, &calls, Delivery::default()).await.unwrap(), ["(full)"; 3]);
    assert_eq!(run(&other, &[("0", Get), ("a", Get)]).await, ["old", "(done)"]);
}

/// What the hosts see of one command, on a cluster of 20 records that has `present` of them.
async fn observe(
    pace: Pace,
    present: usize,
    calls: Vec<(String, Action<'static>)>,
    has_expired: bool,
) -> (String, Lengths) {
    let mut site = Site::on_demand(20, 2);
    let cluster = site.start(1).await;
    run(cluster.gateway(), &each(present, set("old"))).await;
    let tapped = Tapped::start(&site, &cluster, "read,write").await;
    site.pace = pace;
    let gateway = tapped.gateway(&site);
    gateway.settled().await.unwrap();
    let deadline = has_expired.then(Instant::now);
    let told = command(&gateway, &calls, Delivery { deadline, backlog: 0 }).await;
    tokio::time::sleep(Duration::from_millis(500)).await;
    tapped.silence().await;
    let first = run(cluster.gateway(), &each(1, Get)).await.remove(0);
    let told = told.map_or_else(|error| error.to_string(), |mut told| told.remove(0));
    (format!("{told}, {first}"), tapped.lengths())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_cluster_looks_like_an_empty_one() {
    let new = || [each(1, set("new")), each(24, set("new")).split_off(20)].concat();
    for (pace, overwritten) in [(Pace::Burst, "(done), new"), (Pace::OnDemand, "(full), old")] {
        let cases = [(1, each(5, Get)), (1, new()), (20, new()), (20, each(5, set("new")))];
        let seen =
            join_all(cases.map(|(present, calls)| observe(pace, present, calls, false))).await;
        let told: Vec<_> = seen.iter().map(|(told, _)| told).collect();
        assert_eq!(told, ["old, old", "(done), new", "(full), old", overwritten]);
        assert!(seen.iter().all(|(_, lengths)| *lengths == seen[0].1));
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_write_that_misses_its_deadline_is_never_sent_and_looks_like_a_read() {
    // It is wider than the first stage, so it is still waiting.
    let keys = |action| vec![("0".to_owned(), action); 40];
    let ((late, withdrawn), (_, read)) = tokio::join!(
        observe(Pace::Burst, 1, keys(set("late")), true),
        observe(Pace::Burst, 1, keys(Get), false)
    );
    assert!(late.starts_with("nothing was changed") && late.ends_with(", old"), "{late}");
    assert_eq!(withdrawn, read);
}
