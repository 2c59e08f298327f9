//! What a site must know of a connection to carry it across a change of holder. No I/O.

use bytes::{BufMut, Bytes, BytesMut};
use tacit_db::Error;
use tokio::time::Instant;

use super::pipeline::Pipeline;
use super::replies::Replies;
use crate::commands::databases;
use crate::protocol::{Outbox, Parsed, Parser, Protocol, Reply, Signal, is};
use crate::session::effect::Effect;

/// A connection that has a longer handshake than this is not carried across.
const HANDSHAKE_BYTES: usize = 4096;
/// Up to this many bytes of a request or a reply are kept until it is whole.
pub(super) const MESSAGE_BYTES: usize = 1 << 20;
const SPLIT_PIPELINE: &str =
    "the store could not take a part of its pipeline, and other writes of that may be applied";

#[derive(Default)]
pub(super) struct Tracker {
    parser: Parser,
    unparsed: BytesMut,
    /// The request that is not whole yet, unless it is too long to keep.
    half_request: Option<Vec<u8>>,
    replies: Replies,
    /// The reply that is not whole yet. One that is too long to keep is passed on as it comes.
    half_reply: BytesMut,
    pub is_passing_reply: bool,
    /// Whether the holder has said that this value answers no request.
    is_extra: bool,
    pub pipeline: Pipeline,
    /// The requests so far, how many are answered, and the last that changed the state below.
    requests: u64,
    answered: u64,
    last_change: u64,
    /// The replies that are the site's own, and not for the client.
    hidden: usize,
    /// The logins, the names and the database, which are replayed to a new holder.
    handshake: Vec<Vec<Bytes>>,
    /// How many of them went to an earlier one. The rest are still to be passed on.
    replayable: usize,
    in_multi: bool,
    has_begun: bool,
    is_watching: bool,
    /// Whether a request has changed the state in a way that cannot be replayed.
    is_untracked: bool,
}

impl Tracker {
    fn is_between_requests(&self) -> bool {
        self.unparsed.is_empty() && self.parser.is_between_requests()
    }

    /// Takes note of bytes from the client.
    pub fn on_requests(&mut self, bytes: &[u8], now: Instant) {
        let (continues, mut half) = (!self.is_between_requests(), bytes.len());
        self.pipeline.on_bytes(bytes.len(), continues, now);
        self.half_request = if continues { self.half_request.take() } else { Some(Vec::new()) };
        self.unparsed.extend_from_slice(bytes);
        while let Some(parsed) = self.parser.next(&mut self.unparsed) {
            self.requests += 1;
            (half, self.half_request) = (self.unparsed.len().min(half), Some(Vec::new()));
            let effect = match &parsed {
                Parsed::Request(request) => Effect::of(request, self.in_multi || self.has_begun),
                _ => Effect::None,
            };
            self.pipeline.on_request(effect, now);
            match parsed {
                Parsed::Request(request) if self.track(&request) => {
                    self.last_change = self.requests
                }
                Parsed::Malformed(_) => {
                    self.is_untracked = true;
                    return self.unparsed.clear();
                }
                _ => {}
            }
        }
        self.half_request.take_if(|kept| kept.len() + half > MESSAGE_BYTES);
        self.half_request.iter_mut().for_each(|kept| kept.extend(&bytes[bytes.len() - half..]));
    }

    /// The start of the request that is not whole yet, which no holder can have run.
    pub fn half_request(&self) -> Option<&[u8]> {
        if self.is_between_requests() { Some(&[]) } else { self.half_request.as_deref() }
    }

    /// Returns whether a request may change the connection's state.
    fn track(&mut self, request: &[Bytes]) -> bool {
        let named = |name| is(&request[0], name);
        let bare = |name| request.len() == 1 && named(name);
        let of_client = |name| named("client") && request.get(1).is_some_and(|it| is(it, name));
        let selects =
            named("select") && request.len() == 2 && databases::number(&request[1]).is_ok();
        if selects && let Some(at) = self.handshake.iter().position(|it| is(&it[0], "select")) {
            self.handshake.remove(at);
            self.replayable -= usize::from(at < self.replayable);
        }
        if named("hello")
            || named("auth")
            || of_client("setname")
            || of_client("setinfo")
            || selects
        {
            self.is_untracked |= self.in_multi || self.has_begun;
            self.is_untracked |=
                self.handshake.iter().flatten().chain(request).map(Bytes::len).sum::<usize>()
                    > HANDSHAKE_BYTES;
            let copy = || request.iter().map(|word| Bytes::copy_from_slice(word)).collect();
            self.handshake.extend((!self.is_untracked).then(copy));
        } else if named("multi") {
            (self.in_multi, self.is_untracked) =
                (true, self.is_untracked || self.has_begun || !bare("multi"));
        } else if named("begin") || named("watch") {
            *if named("begin") { &mut self.has_begun } else { &mut self.is_watching } = true;
        } else if self.in_multi && (bare("exec") || bare("discard")) {
            (self.in_multi, self.is_watching) = (false, false);
        } else if !self.in_multi && (bare("commit") || bare("rollback")) {
            self.has_begun = false;
        } else if !self.in_multi && bare("unwatch") {
            self.is_watching = false;
        } else if ["reset", "quit", "subscribe", "psubscribe", "ssubscribe", "monitor"]
            .into_iter()
            .any(named)
            || of_client("reply")
        {
            // A subscriber must learn that it may have missed messages, and does from the connection's end.
            self.is_untracked = true;
        } else {
            return false;
        }
        true
    }

    /// What a holder must be sent before the client's next request.
    pub fn replay_handshake(&mut self) -> Outbox {
        let mut outbox = Outbox::default();
        let known = &self.handshake[..self.replayable];
        known
            .iter()
            .for_each(|request| outbox.push(Reply::bulks(request.clone()), Protocol::Resp2));
        self.hidden = 1 + known.len();
        outbox
    }

    /// Takes note of bytes from the holder, and adds those that are for the client to `out`.
    pub fn on_replies(&mut self, mut bytes: &[u8], out: &mut BytesMut) {
        while !bytes.is_empty() {
            let (all, is_whole) = (bytes, self.replies.take(&mut bytes));
            if self.hidden > 0 {
                self.hidden -= usize::from(is_whole);
                continue;
            }
            self.half_reply.put(&all[..all.len() - bytes.len()]);
            if is_whole {
                self.end_reply();
            }
            self.is_passing_reply |= self.half_reply.len() > MESSAGE_BYTES;
            if is_whole || self.is_passing_reply {
                out.put(self.half_reply.split());
            }
            self.is_passing_reply &= !is_whole;
        }
    }

    fn end_reply(&mut self) {
        let reply = if self.is_passing_reply { &[][..] } else { &self.half_reply };
        let is_signal = |signal: Signal| reply == signal.bytes();
        if std::mem::replace(&mut self.is_extra, is_signal(Signal::Extra)) {
            return;
        } else if is_signal(Signal::Deferral) {
            self.pipeline.on_deferral();
        }
        let (is_silence, is_refusal) =
            (is_signal(Signal::Silence), reply.starts_with(b"-LOADING "));
        if reply.starts_with(b"?") {
            self.half_reply.clear();
            if !is_silence {
                return;
            }
        }
        self.answered += 1;
        if !self.pipeline.on_reply(is_refusal) && is_refusal {
            let mut unknown = Outbox::default();
            unknown.push(Error::Unknown(SPLIT_PIPELINE.into()).into(), Protocol::Resp2);
            self.half_reply.clear();
            self.half_reply.put(unknown);
        }
    }

    /// Gives up on every request so far. Returns the errors for the client, and whether the
    /// connection can go on. One with a transaction open cannot: its next commands would run outside.
    pub fn fail_pending(&mut self, error: &Error) -> (Outbox, bool) {
        let mut outbox = Outbox::default();
        if self.is_passing_reply {
            return (outbox, false);
        }
        (self.replies, self.half_reply, self.is_extra) = Default::default();
        for _ in self.answered..self.requests {
            self.pipeline.on_reply(matches!(error, Error::Unavailable(_)));
            outbox.push(error.clone().into(), Protocol::Resp2);
        }
        let is_sure = self.last_change <= self.answered && !self.is_untracked;
        (self.answered, self.replayable) = (self.requests, self.handshake.len());
        (outbox, is_sure && !(self.in_multi || self.has_begun || self.is_watching))
    }
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;

    fn passed(tracker: &mut Tracker, replies: &str) -> String {
        let mut out = BytesMut::new();
        tracker.on_replies(replies.as_bytes(), &mut out);
        String::from_utf8(out.into()).unwrap()
    }

    /// The errors that the client gets, whether it may go on, and what the next holder is told.
    fn lose(requests: &str, replies: &str) -> (usize, bool, Bytes) {
        let mut tracker = Tracker::default();
        tracker.replay_handshake();
        tracker.on_requests(requests.as_bytes(), Instant::now());
        passed(&mut tracker, &format!("+OK\r\n{replies}"));
        let (errors, goes_on) = tracker.fail_pending(&tacit_db::Error::Unknown("x".into()));
        let mut handshake = tracker.replay_handshake();
        (
            errors.chunk().split(|&byte| byte == b'\n').count() - 1,
            goes_on,
            handshake.copy_to_bytes(handshake.remaining()),
        )
    }

    #[test]
    fn a_connection_outlives_its_holder_only_if_the_next_can_restore_its_state() {
        assert_eq!(
            lose("AUTH x\nINCR a\nINCR a\n", "+OK\r\n"),
            (2, true, "*2\r\n$4\r\nAUTH\r\n$1\r\nx\r\n".into())
        );
        for (requests, answered, goes_on) in [
            ("WATCH a\nMULTI\nEXEC\n", 3, true),
            ("BEGIN\nCOMMIT\nGET a\n", 2, true),
            ("BEGIN\nCOMMIT\n", 1, false),
            ("AUTH x\n", 0, false),
            ("BEGIN\nGET a\n", 2, false),
            ("BEGIN\nEXEC\n", 2, false),
            ("MULTI\nROLLBACK\n", 2, false),
            ("WATCH a\nDISCARD\n", 2, false),
            ("MULTI\nHELLO 3\nDISCARD\n", 3, false),
            ("SELECT 3\nGET a\n", 1, true),
            ("SUBSCRIBE a\n", 1, false),
            ("GET a\n*2\r\n$3\r\nGET\r\n", 1, true),
        ] {
            assert_eq!(lose(requests, &":1\r\n".repeat(answered)).1, goes_on, "{requests}");
        }
        assert_eq!(lose("GET a\nGET b\n", "$5\r\nha"), (2, true, Bytes::new()));
        let long = format!("${}\r\n{}", 2 * MESSAGE_BYTES, "x".repeat(MESSAGE_BYTES));
        assert_eq!(lose("GET a\nGET b\n", &long), (0, false, Bytes::new()));
    }

    #[test]
    fn messages_answer_no_request_and_only_the_last_database_is_chosen_again() {
        let mut tracker = Tracker::default();
        tracker.on_requests(b"GET a\nGET b\nGET c\n", Instant::now());
        assert_eq!(passed(&mut tracker, "?+\r\n>1\r\n:7\r\n?-\r\n:2\r\n"), ">1\r\n:7\r\n:2\r\n");
        assert_eq!(tracker.pipeline.pending(), 1);
        let (.., handshake) = lose("SELECT 1\nSELECT 2\nSELECT 99\n", "+OK\r\n+OK\r\n-ERR\r\n");
        assert_eq!(handshake, "*2\r\n$6\r\nSELECT\r\n$1\r\n2\r\n");
    }

    #[test]
    fn half_a_request_is_kept_however_the_stream_is_cut() {
        let half = "*2\r\n$4\r\nINCR\r\n$5\r\nha";
        let stream = format!("*1\r\n$4\r\nPING\r\nGET a\r\n{half}");
        for step in 1..=stream.len() {
            let mut tracker = Tracker::default();
            stream.as_bytes().chunks(step).for_each(|it| tracker.on_requests(it, Instant::now()));
            assert_eq!(tracker.half_request(), Some(half.as_bytes()), "{step}");
        }
    }

    #[test]
    fn a_client_gets_whole_replies_no_deferral_and_no_refusal_behind_a_write() {
        let mut tracker = Tracker::default();
        tracker.on_requests(b"INCR a\n", Instant::now());
        tracker.on_requests(b"INCR b\n", Instant::now());
        assert_eq!(passed(&mut tracker, "?\r\n:1"), "");
        assert_eq!(passed(&mut tracker, "\r\n-LOAD"), ":1\r\n");
        assert!(passed(&mut tracker, "ING later\r\n").starts_with("-UNKNOWN "));
        tracker.on_requests(b"INCR a\n", Instant::now());
        assert_eq!(passed(&mut tracker, "-LOADING later\r\n"), "-LOADING later\r\n");
    }
}
