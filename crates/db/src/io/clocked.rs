//! The threads of a clocked pace.
//!
//! The pacer's thread keeps the deadlines and runs the foreground jobs. The clerk's runs the
//! transactions and answers the clients. Neither holds a lock while it works.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use tacit_log::WriterLock;

use super::crew::{Crew, Message, TICK};
use super::{clock, micros};
use crate::Result;
use crate::engine::{Job, Outcome, Wishes};
use crate::pace::{Clerk, Handover, Next, Notice, Pacer};

/// A hand has several intervals for its job, and the other threads a part of one.
const HAND_NICENESS: i32 = 12;

enum ToPacer {
    Done(Result<Outcome>),
    Handover(Handover),
    Wishes(Wishes),
    Stop,
}

/// `lock` is held for as long as the pacer might still write a pin.
pub fn start(
    (pacer, clerk): (Pacer, Clerk),
    crew: &Arc<Crew>,
    hands: usize,
    lock: WriterLock,
) -> Result<()> {
    let (to_pacer, inbox) = crossbeam_channel::unbounded();
    let reports = to_pacer.clone();
    let jobs =
        crew.hire(hands, HAND_NICENESS, move |_, done| drop(reports.send(ToPacer::Done(done))))?;
    publish(crew, &pacer);
    crew.spawn("tacit-clerk", move |crew| serve(crew, clerk, &to_pacer))?;
    *crew.writer.lock() = Some(crew.spawn("tacit-pacer", move |crew| {
        let _lock = lock;
        keep_pace(crew, pacer, &inbox, &jobs);
    })?);
    Ok(())
}

/// The time left until `at`, but at most a tick.
fn until(at: Option<u64>) -> Duration {
    at.map_or(TICK, |at| Duration::from_micros(at.saturating_sub(micros())).min(TICK))
}

fn publish(crew: &Crew, pacer: &Pacer) {
    let (traffic, mut stats) = (crew.meter.traffic(), crew.stats.lock());
    *stats = pacer.stats(*stats, traffic);
}

fn keep_pace(crew: &Crew, mut pacer: Pacer, inbox: &Receiver<ToPacer>, jobs: &Sender<Job>) {
    let mut first = None;
    while !pacer.has_ended() && crew.ended().is_none() {
        for message in first.take().into_iter().chain(inbox.try_iter()) {
            match message {
                ToPacer::Done(Ok(outcome)) => pacer.complete(outcome, micros()),
                ToPacer::Done(Err(error)) => pacer.failed(error),
                ToPacer::Handover(handover) => pacer.hand_over(handover),
                ToPacer::Wishes(wishes) => pacer.wish(wishes),
                ToPacer::Stop => pacer.stopping = true,
            }
        }
        while let Some(job) = pacer.background() {
            jobs.send(job).ok();
        }
        let tell = |pacer: &mut Pacer| {
            pacer.notices.drain(..).for_each(|notice| crew.send(Message::Notice(notice)));
        };
        publish(crew, &pacer);
        tell(&mut pacer);
        match pacer.foreground(micros()) {
            Next::Run(job) => {
                crew.away.store(true, Ordering::SeqCst);
                let outcome = crew.persist(&job, |error| {
                    pacer.failed(error);
                    tell(&mut pacer);
                });
                crew.away.store(false, Ordering::SeqCst);
                first = outcome.map(|outcome| ToPacer::Done(Ok(outcome)));
            }
            Next::Wait(_) if pacer.has_ended() => tell(&mut pacer),
            Next::Wait(at) => first = inbox.recv_timeout(until(at)).ok(),
        }
    }
}

fn serve(crew: &Crew, mut clerk: Clerk, pacer: &Sender<ToPacer>) {
    let mut ticked = 0;
    loop {
        let first = crew.inbox.recv_timeout(until(clerk.hands_over_at())).ok();
        let now = clock();
        for message in crew.messages(first) {
            match message {
                Message::Submit(lane) => clerk.desk.submit(lane, now),
                Message::Cancel(session) => clerk.desk.cancel(session),
                Message::IdleLimit(milliseconds) => clerk.desk.set_idle_limit(milliseconds),
                Message::Wishes(wishes) => drop(pacer.send(ToPacer::Wishes(wishes))),
                Message::Stop => {
                    clerk.desk.stopping = true;
                    pacer.send(ToPacer::Stop).ok();
                }
                Message::Notice(notice) => clerk.notify(notice, now),
                Message::Done(_) | Message::Wake => {}
            }
        }
        if let Some(handover) = clerk.hand_over(micros, clock()) {
            pacer.send(ToPacer::Handover(handover)).ok();
        }
        // This goes by the time of the last notices, so that a slow transaction is no outage.
        if u128::from(now.steady - ticked) >= TICK.as_millis() {
            ticked = now.steady;
            clerk.tick(now);
        }
        let mut stats = crew.stats.lock();
        *stats = stats.with_desk(&clerk.desk);
        drop(stats);
        if let Some(result) = crew.ended().or(clerk.ended.clone()) {
            clerk.notify(Notice::Ended(result.clone()), now);
            return crew.end(result);
        }
    }
}
