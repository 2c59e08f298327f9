//! A store that times the gaps between its answers and the next requests, to learn how much real work
//! there was.

use rand::RngExt;
use tacit_audit::{Event, Request};

use super::faulty::Fault;
use super::paces::{alone, batches, idle};
use super::privacy::warm_disk;
use super::server::{SECOND, Server};
use super::sim::{Disk, rng};
use super::workload::get;
use crate::Pace;

const TRIALS: usize = 40;

/// In each trial one command is light or heavy, by a secret coin. The store guesses heavy if the
/// longest gap between an answer and a record is above the mean. Returns its right guesses.
pub fn right_guesses(disk: &Disk, pace: &Pace) -> usize {
    let (mut server, mut coins) = (Server::open(&disk.copy(), pace, 1), rng(4));
    let trial = |_| {
        let (is_heavy, mut turns) = (coins.random::<bool>(), 0..);
        // The turn that plans it takes no time, and the one that runs it does.
        server.executor_delay =
            Box::new(move || if is_heavy && turns.next() == Some(1) { 3000 } else { 0 });
        server.trace.lock().clear();
        server.one(get(1)).unwrap();
        let until = server.now() + SECOND;
        idle(&mut server, until);
        (longest_gap(&server), is_heavy)
    };
    let trials: Vec<_> = (0..TRIALS).map(trial).collect();
    let mean = trials.iter().map(|(gap, _)| gap).sum::<u64>() / TRIALS as u64;
    trials.into_iter().filter(|&(gap, is_heavy)| (gap > mean) == is_heavy).count()
}

fn longest_gap(server: &Server) -> u64 {
    let (mut answered, mut longest) = (None, 0);
    for line in server.trace.lock().iter() {
        match line.event {
            Event::Answer => answered = Some(line.at),
            Event::Request(Request::Append(..)) => {
                longest = longest.max(answered.map_or(0, |at| line.at - at));
            }
            _ => {}
        }
    }
    longest
}

#[test]
fn the_gap_before_a_record_shows_the_work_on_demand_and_at_no_other_pace() {
    let disk = warm_disk();
    assert_eq!(Fault::None.during(|| right_guesses(&disk, &Pace::OnDemand)), TRIALS);
    for pace in [Pace::Burst, Pace::Fixed(batches())] {
        let right = right_guesses(&disk, &pace);
        assert!((TRIALS / 4..=TRIALS * 3 / 4).contains(&right), "{pace:?}: {right}");
    }
}

/// A slow answer makes an eviction late, so that its writes leave as soon as they can.
#[test]
fn a_late_eviction_does_not_show_how_long_its_work_took() {
    let disk = warm_disk();
    for pace in [Pace::Burst, Pace::Fixed(batches())] {
        let view = |background_delay| {
            let mut server = Server::open(&disk.copy(), &pace, 1);
            (server.background_delay, server.bucket_delay) = (background_delay, SECOND);
            server.drive(20, 5 * SECOND, |client| alone(get(client as u32)));
            assert!(server.stats().evictions > 3);
            server.view()
        };
        assert!(view(0) == view(50), "{pace:?}");
        assert!(view(0) != view(50_000), "work that is far too slow does show");
    }
}

#[test]
fn reads_wait_a_public_time_after_their_record() {
    for (pace, wait) in [(Pace::Burst, 42), (Pace::Fixed(batches()), 46), (Pace::OnDemand, 0)] {
        let mut server = Server::open(&Disk::new(16_384, 64 << 10), &pace, 1);
        server.one(get(1)).unwrap();
        let trace = server.trace.lock();
        let is_read =
            |line: &&tacit_audit::Line| matches!(line.event, Event::Request(Request::Ranges(_)));
        let read = trace.iter().find(is_read).unwrap().at;
        let answer = trace.iter().rfind(|line| line.event == Event::Answer && line.at <= read);
        assert_eq!(read - answer.unwrap().at, wait, "{pace:?}");
    }
}
