//! The requests to one cloud store: when each leaves, when it is sent twice, and when it is given up.
//!
//! All of that follows from the requests' sizes and the store's own answers and delays. A copy of a
//! request has the same bytes.

use std::pin::pin;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep_until, timeout};

use super::latency::Latency;
use super::rate::Rate;
use super::{Motion, retry_async, up_to};
use crate::{Error, Result};

/// How often one request is sent, since a cloud sheds load by failing some.
const TRIES: u32 = 8;
/// How long a try may stand still, how many may end so, and how their error starts.
const STILL_LIMIT: Duration = Duration::from_secs(30);
const UNANSWERED_TRIES: u32 = 3;
const NO_ANSWER: &str = "the store gave no answer";
/// A throttled try does not count if the store has served any request within this time.
const SERVING: Duration = Duration::from_secs(3);
/// The second copies that may be under way, so that a store which slows down gets little more work.
const COPIES: usize = 16;
/// The end of an upload may wait unseen in the buffers of the network, which hold up to this much.
const BUFFERED_BYTES: usize = 8 << 20;
/// The bytes a second that an upload is taken to have until one is measured, and at the least.
const FIRST_UPLOAD_RATE: f64 = 1e6;
const LEAST_UPLOAD_RATE: f64 = 32e3;
/// From this size on, an upload's time shows the link's rate, and an object makes way for the log.
const LARGE_BYTES: usize = 128 << 10;
/// The uplink is crowded while records take this much longer than the quickest did.
const CROWDED: Duration = Duration::from_millis(150);
/// How long an upload waits there for a record that is on its way.
const RECORD_WAIT: Duration = Duration::from_secs(1);

/// What a request does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// Reads a range, an object or a listing.
    Read,
    /// Writes a record of this length.
    Append(usize),
    /// Writes another object of this length.
    Create(usize),
    /// Deletes. It is never sent twice at once, since a name may be used again after the first answer.
    Delete,
}

impl Kind {
    fn upload_bytes(self) -> Option<usize> {
        match self {
            Self::Append(len) | Self::Create(len) => Some(len),
            Self::Read | Self::Delete => None,
        }
    }
}

/// What has been measured of a store.
struct Measured {
    rate: Rate,
    last_served: Option<Instant>,
    reads: Latency,
    small_writes: Latency,
    records: Latency,
    upload_rate: f64,
}

pub struct Link {
    pub moved: Motion,
    measured: Mutex<Measured>,
    /// Requests wait here in order, while the store limits their rate.
    line: tokio::sync::Mutex<()>,
    copies: Semaphore,
    /// Held by a record on its way, and by the one large upload that a crowded uplink takes.
    record: tokio::sync::RwLock<()>,
    upload: tokio::sync::Mutex<()>,
}

/// Whether the store asked for fewer requests. Each provider does that with 503 or 429.
fn is_throttling(error: &Error) -> bool {
    let has_status =
        |why: &str| why.contains("status code: 503") || why.contains("status code: 429");
    matches!(error, Error::Failed(why) if has_status(why))
}

impl Link {
    pub fn new() -> Self {
        let (last_served, reads, small_writes, records) = Default::default();
        let (rate, upload_rate) = (Rate::new(Instant::now()), FIRST_UPLOAD_RATE);
        let measured = Measured { rate, last_served, reads, small_writes, records, upload_rate };
        let (moved, line, record, upload) = Default::default();
        let copies = Semaphore::new(COPIES);
        Self { moved, measured: measured.into(), line, copies, record, upload }
    }

    /// Sends one request until it is answered. A batch has thousands, and only those that fail or are
    /// late are sent again. `send` counts the bytes that move.
    pub async fn request<T, F: Future<Output = Result<T>>>(
        &self,
        kind: Kind,
        send: impl Fn(Motion) -> F,
    ) -> Result<T> {
        let (mut any, mut unanswered) = (up_to(TRIES), up_to(UNANSWERED_TRIES));
        let goes_on = |error: &Error| {
            let timed_out = matches!(error, Error::Failed(why) if why.starts_with(NO_ANSWER));
            is_throttling(error) && self.is_serving()
                || any(error) && (!timed_out || unanswered(error))
        };
        retry_async(|| self.log_first(kind, &send), goes_on).await
    }

    fn is_serving(&self) -> bool {
        self.measured.lock().last_served.is_some_and(|time| time.elapsed() < SERVING)
    }

    /// On a crowded uplink, large objects go one at a time, and none starts beside a record.
    async fn log_first<T, F: Future<Output = Result<T>>>(
        &self,
        kind: Kind,
        send: &impl Fn(Motion) -> F,
    ) -> Result<T> {
        match kind {
            Kind::Append(_) => {
                let _on_its_way = self.record.read().await;
                self.hedged(kind, send).await
            }
            Kind::Create(LARGE_BYTES..) if self.measured.lock().records.queueing() > CROWDED => {
                let _alone = self.upload.lock().await;
                timeout(RECORD_WAIT, self.record.write()).await.ok();
                self.hedged(kind, send).await
            }
            _ => self.hedged(kind, send).await,
        }
    }

    /// One try, with a second copy if the first is late. The first answer counts.
    async fn hedged<T, F: Future<Output = Result<T>>>(
        &self,
        kind: Kind,
        send: &impl Fn(Motion) -> F,
    ) -> Result<T> {
        self.take_turn(kind).await;
        let motion = self.moved.part();
        let mut first = pin!(self.once(kind, &motion, send));
        let late = async {
            motion.stands_still(|| self.late_after(kind)).await;
            let copy = self.copies.acquire().await;
            self.take_turn(kind).await;
            copy
        };
        let _copy = tokio::select! {
            biased;
            answer = &mut first => return answer,
            copy = late, if kind != Kind::Delete => copy,
        };
        let second_motion = self.moved.part();
        let mut second = pin!(self.once(kind, &second_motion, send));
        tokio::select! {
            biased;
            answer = &mut first => match answer {
                Err(Error::Failed(_)) => second.await,
                answer => answer,
            },
            answer = &mut second => match answer {
                // The first copy is late already, so a new try is the quicker way.
                Err(error) if is_throttling(&error) => Err(error),
                Err(Error::Failed(_)) => first.await,
                answer => answer,
            },
        }
    }

    /// Waits until the store's rate allows another request. A record does not wait.
    async fn take_turn(&self, kind: Kind) {
        let is_record = matches!(kind, Kind::Append(_));
        let _first_in_line = if is_record { None } else { Some(self.line.lock().await) };
        let turn = self.measured.lock().rate.turn(Instant::now());
        if let Some(turn) = turn.filter(|_| !is_record) {
            sleep_until(turn).await;
        }
    }

    /// How long a request may stand still before it is late.
    fn late_after(&self, kind: Kind) -> Duration {
        let measured = self.measured.lock();
        let Some(len) = kind.upload_bytes() else { return measured.reads.late_after() };
        let draining = len.min(BUFFERED_BYTES) as f64 / measured.upload_rate;
        measured.small_writes.late_after() + Duration::from_secs_f64(2.0 * draining)
    }

    async fn once<T, F: Future<Output = Result<T>>>(
        &self,
        kind: Kind,
        motion: &Motion,
        send: &impl Fn(Motion) -> F,
    ) -> Result<T> {
        let unseen = kind.upload_bytes().unwrap_or(0).min(BUFFERED_BYTES);
        let limit = STILL_LIMIT + Duration::from_secs_f64(unseen as f64 / LEAST_UPLOAD_RATE);
        let sent = Instant::now();
        let Some(answer) = motion.while_moving(limit, send(motion.clone())).await else {
            return Err(Error::Failed(format!("{NO_ANSWER} in {} s", limit.as_secs())));
        };
        let (mut measured, now) = (self.measured.lock(), Instant::now());
        match &answer {
            Err(error) if is_throttling(error) => measured.rate.answered(sent, true, now),
            Err(Error::Failed(_) | Error::Refused(_)) => {}
            _ => {
                measured.served(kind, motion.bytes(), sent, now);
                motion.add(1);
            }
        }
        answer
    }
}

impl Measured {
    fn served(&mut self, kind: Kind, moved: u64, sent: Instant, now: Instant) {
        self.rate.answered(sent, false, now);
        self.last_served = Some(now);
        let time = now - sent;
        match kind.upload_bytes() {
            None if kind == Kind::Read && moved < LARGE_BYTES as u64 => self.reads.add(time),
            None => {}
            Some(..LARGE_BYTES) => self.small_writes.add(time),
            Some(len) => {
                // It falls at once and rises slowly, since a needless copy crowds a slow link further.
                let rate = LEAST_UPLOAD_RATE.max(len as f64 / time.as_secs_f64());
                self.upload_rate = rate.min(2.0 * self.upload_rate);
            }
        }
        if matches!(kind, Kind::Append(_)) {
            self.records.add(time);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};
    use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

    use tokio::time::sleep;

    use super::*;

    const THROTTLED: &str = "Server returned non-2xx status code: 503 Service Unavailable";
    const SECOND: Duration = Duration::from_secs(1);

    /// The answer to a request whose copy number n is answered by `answer(n)`, and how many were sent.
    async fn ask<F: Future<Output = Result<u32>>>(
        link: &Link,
        kind: Kind,
        answer: impl Fn(u32, Motion) -> F,
    ) -> (Result<u32>, u32) {
        let sent = AtomicU32::new(0);
        let answer = link.request(kind, |motion| answer(sent.fetch_add(1, Relaxed), motion)).await;
        (answer, sent.into_inner())
    }

    async fn after(time: Duration, copy: u32) -> Result<u32> {
        sleep(time).await;
        Ok(copy)
    }

    #[tokio::test(start_paused = true)]
    async fn a_late_request_is_sent_twice_unless_it_deletes() {
        let first_is_late = |copy, _| after(if copy == 0 { 5 * SECOND } else { SECOND / 50 }, copy);
        for kind in [Kind::Read, Kind::Append(100), Kind::Create(1 << 20)] {
            assert_eq!(ask(&Link::new(), kind, first_is_late).await, (Ok(1), 2));
        }
        assert_eq!(ask(&Link::new(), Kind::Delete, first_is_late).await, (Ok(0), 1));
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_whose_bytes_move_is_neither_late_nor_cut_off() {
        let crawl = |copy, motion: Motion| async move {
            for _ in 0..1000 {
                sleep(SECOND / 2).await;
                motion.add(10);
            }
            Ok(copy)
        };
        let link = Link::new();
        assert_eq!(ask(&link, Kind::Read, crawl).await, (Ok(0), 1));
        assert!(link.moved.bytes() >= 10_000);
    }

    #[tokio::test(start_paused = true)]
    async fn a_request_that_gets_no_answer_has_only_three_tries() {
        let (answer, sent) = ask(&Link::new(), Kind::Read, |_, _| pending()).await;
        assert!(matches!(answer, Err(Error::Failed(why)) if why.starts_with(NO_ANSWER)));
        assert_eq!(sent, 2 * UNANSWERED_TRIES);
    }

    #[tokio::test(start_paused = true)]
    async fn throttling_ends_a_request_only_if_nothing_is_served() {
        let (link, refusal) = (Link::new(), Err(Error::Failed(THROTTLED.to_owned())));
        let unlucky = |copy, _| ready(if copy < 50 { refusal.clone() } else { Ok(copy) });
        assert_eq!(ask(&link, Kind::Read, unlucky).await, (refusal.clone(), TRIES));
        let others = async {
            loop {
                ask(&link, Kind::Read, |copy, _| after(SECOND / 2, copy)).await.0.unwrap();
            }
        };
        tokio::select! {
            answer = ask(&link, Kind::Read, unlucky) => assert_eq!(answer, (Ok(50), 51)),
            () = others => {}
        }
    }

    #[tokio::test(start_paused = true)]
    async fn large_uploads_make_way_once_records_queue_behind_them() {
        let (link, step) = (Link::new(), SECOND / 10);
        // When a record and two uploads leave, in steps from the time that all three are asked for.
        let starts = async || {
            let start = Instant::now();
            let leaves = |_, _| after(step, start.elapsed().div_duration_f64(step).round() as u32);
            let [record, upload] = [Kind::Append(100), Kind::Create(LARGE_BYTES)];
            let all = [record, upload, upload].map(|kind| ask(&link, kind, leaves));
            futures::future::join_all(all).await.into_iter().map(|it| it.0.unwrap())
        };
        assert!(starts().await.eq([0, 0, 0]));
        for _ in 0..10 {
            ask(&link, Kind::Append(100), |copy, _| after(5 * step, copy)).await.0.unwrap();
        }
        assert!(starts().await.eq([0, 1, 2]));
    }
}
