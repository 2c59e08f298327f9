//! A slow store makes work slower, and does not make it fail.

use std::sync::LazyLock;
use std::time::Duration;

use tacit_audit::{Check, Verdict};

use super::paces::{alone, idle};
use super::server::{SECOND, Server};
use super::sim::{Disk, Sim, Ticket};
use super::slow_link::SlowLink;
use super::workload::{Answer, Op, get, key, set};
use crate::executor::{Message, Submission};
use crate::{Error, Pace, Result, Role};

const KEYS: u32 = 1000;
/// In bytes a second. An eviction then takes far longer than any client waits.
const SLOW: u64 = 300_000;

/// Every bucket is written.
static DISK: LazyLock<Disk> = LazyLock::new(|| {
    let disk = Disk::new(1 << 17, 1 << 20);
    let mut sim = Sim::open(&disk, 1);
    while sim.stats().unwritten_buckets > 0 {
        sim.run(&(0..KEYS).map(|number| set(number, 100).into()).collect::<Vec<_>>());
    }
    sim.drain();
    disk
});

/// A server whose store is 30 ms away.
fn open(pace: &Pace, limit: impl FnOnce(&mut SlowLink)) -> Server {
    let mut server = Server::open(&DISK.copy(), pace, 1);
    server.store_delay = 25_000..35_000;
    limit(&mut server.slow_link);
    server
}

fn open_mounted(pace: &Pace, limit: impl FnOnce(&mut SlowLink)) -> Server {
    let mut server = open(pace, limit);
    server.tell(Message::StoreWait(Duration::MAX));
    server
}

fn redis_writer(submission: &mut Submission) {
    submission.time_limit = Some(2500);
}

fn mount(submission: &mut Submission) {
    submission.waits_for_store = true;
}

fn settled(server: &mut Server, ticket: &Ticket) -> Vec<Result<Answer>> {
    let mut steps = std::iter::repeat_with(|| server.step()).take(1_000_000);
    steps.find_map(|()| ticket.try_recv().ok()).expect("a client waits for ever")
}

/// Sends a long pipeline of writes in parts, as a connection does. Returns how many failed.
fn failed_writes(server: &mut Server, count: u32, client: fn(&mut Submission)) -> usize {
    let (mut sent, mut failed) = (0, 0);
    while sent < count {
        let part = (sent..count).take(1024).map(|at| (Role::Alone, set(at % KEYS, 100).into()));
        let ticket = server.send_as(1, part.collect(), client);
        let results = settled(server, &ticket);
        sent += results.len() as u32;
        failed += results.iter().filter(|result| result.is_err()).count();
    }
    failed
}

#[track_caller]
fn assert_audited(server: &Server) {
    let report = server.audit();
    assert!(report.findings.iter().all(|one| one.verdict != Verdict::Fail), "{report}");
}

#[test]
fn no_write_in_a_burst_misses_its_reply_limit_on_a_slow_or_throttled_link() {
    let links: [fn(&mut SlowLink); 5] = [
        |link| link.up = Some(SLOW),
        |link| link.up = Some(5 * SLOW),
        |link| link.down = Some(SLOW),
        |link| (link.up, link.down) = (Some(SLOW), Some(2 * SLOW)),
        |link| link.requests = Some(250),
    ];
    let failed = links.map(|link| {
        let mut server = open(&Pace::Burst, link);
        let failed = failed_writes(&mut server, 20_000, redis_writer);
        assert_audited(&server);
        let timing = server.audit().findings.into_iter().find(|one| one.check == Check::Timing);
        assert!(timing.is_some_and(|one| one.verdict == Verdict::Pass));
        failed
    });
    assert_eq!(failed, [0; 5]);
}

#[test]
fn none_does_on_demand_on_a_slow_uplink() {
    let mut server = open(&Pace::OnDemand, |link| link.up = Some(3 * SLOW));
    assert_eq!(failed_writes(&mut server, 20_000, redis_writer), 0);
    assert_audited(&server);
}

/// Rule 16. Both workloads fill every stage, and nothing else about them may show.
#[test]
fn how_a_burst_slows_down_does_not_depend_on_what_the_work_is() {
    let view = |op: fn(u32) -> Op| {
        let (mut server, mut count) = (open(&Pace::Burst, |link| link.up = Some(SLOW)), 0);
        server.drive(2, 60 * SECOND, |_| {
            count += 1000;
            (count..count + 1000).map(|at| (Role::Alone, op(at % KEYS).into())).collect()
        });
        assert!(server.stats().evictions > 3);
        server.view()
    };
    assert!(view(get) == view(|at| set(at, at as usize % 100)));
}

#[test]
fn moving_bytes_are_no_outage_however_long_one_request_takes() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        let mut server = open(&pace, |link| link.down = Some(20));
        assert!(server.one(get(1)).is_ok() && !server.stats().outage);
        assert!(server.now() > 10 * SECOND);
    }
}

#[test]
fn a_mount_outlasts_requests_that_hang() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        let mut server = open_mounted(&pace, |link| link.tail = Some(20));
        assert_eq!(failed_writes(&mut server, 10_000, mount), 0);
        assert!(server.now() > 10 * SECOND);
        assert_audited(&server);
    }
}

#[test]
fn a_mount_waits_for_a_store_that_is_away_and_its_step_applies_once() {
    for pace in [Pace::Burst, Pace::OnDemand] {
        // The store goes away before, during and after the step's commit.
        for start in (0..200_000).step_by(25_000) {
            let mut server = open_mounted(&pace, |link| link.away = start..start + 10 * SECOND);
            let add = || alone(Op::Append(key(KEYS), "x".into()));
            let early = server.send_as(1, add(), mount);
            idle(&mut server, 5 * SECOND);
            if server.stats().outage {
                assert!(matches!(server.one(get(1)), Err(Error::Unavailable(_))));
            }
            let late = server.send_as(2, add(), mount);
            assert!([early, late].iter().all(|it| settled(&mut server, it)[0].is_ok()));
            assert_eq!(server.one(get(KEYS)).unwrap(), [Some("xx".into())]);
        }
    }
}

#[test]
fn a_mount_waits_no_longer_than_its_limit() {
    let mut server = open(&Pace::Burst, |link| link.away = 0..100 * SECOND);
    server.tell(Message::StoreWait(Duration::from_secs(20)));
    let ticket = server.send_as(1, alone(set(1, 1)), mount);
    assert!(matches!(settled(&mut server, &ticket)[..], [Err(Error::Unavailable(_))]));
    assert_eq!(server.now() / SECOND, 20);
    let ticket = server.send_as(1, alone(set(1, 1)), mount);
    assert!(settled(&mut server, &ticket)[0].is_err() && server.now() / SECOND == 20);
}
