//! What a site must know of a connection to carry it across a change of holder. No I/O.

use bytes::{Bytes, BytesMut};

use super::replies::Replies;
use crate::protocol::{Outbox, Parsed, Parser, Protocol, Reply, is};

/// A connection that has a longer handshake than this is not carried across.
const HANDSHAKE_BYTES: usize = 4096;

#[derive(Default)]
pub(super) struct Tracker {
    parser: Parser,
    unparsed: BytesMut,
    replies: Replies,
    /// The requests so far, how many are answered, and the last that changed the state below.
    requests: u64,
    answered: u64,
    last_change: u64,
    /// The replies that are the site's own, and not for the client.
    hidden: usize,
    /// The logins and names, which are replayed to a new holder.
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
    /// Takes note of bytes from the client.
    pub fn on_requests(&mut self, bytes: &[u8]) {
        self.unparsed.extend_from_slice(bytes);
        while let Some(parsed) = self.parser.next(&mut self.unparsed) {
            self.requests += 1;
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
    }

    /// Returns whether a request may change the connection's state.
    fn track(&mut self, request: &[Bytes]) -> bool {
        let named = |name| is(&request[0], name);
        let bare = |name| request.len() == 1 && named(name);
        let names_itself = named("client")
            && request.get(1).is_some_and(|it| is(it, "setname") || is(it, "setinfo"));
        if named("hello") || named("auth") || names_itself {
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
        } else if named("reset") || named("quit") {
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

    /// Takes note of bytes from the holder, and returns those that are for the client.
    pub fn on_replies<'a>(&mut self, mut bytes: &'a [u8]) -> &'a [u8] {
        while self.hidden > 0 && self.replies.take(&mut bytes) {
            self.hidden -= 1;
        }
        let mut rest = bytes;
        while self.replies.take(&mut rest) {
            self.answered += 1;
        }
        bytes
    }

    /// Gives up on every request so far. Returns the errors for the client, and whether the
    /// connection can go on. One with a transaction open cannot: its next commands would run outside.
    pub fn fail_pending(&mut self, error: &tacit_db::Error) -> (Outbox, bool) {
        let mut outbox = Outbox::default();
        if !std::mem::take(&mut self.replies).is_between_replies() && self.hidden == 0 {
            return (outbox, false);
        }
        (self.answered..self.requests)
            .for_each(|_| outbox.push(error.clone().into(), Protocol::Resp2));
        let is_sure = self.last_change <= self.answered && !self.is_untracked;
        let is_whole = self.unparsed.is_empty() && self.parser.is_between_requests();
        (self.answered, self.replayable) = (self.requests, self.handshake.len());
        (outbox, is_sure && is_whole && !(self.in_multi || self.has_begun || self.is_watching))
    }
}

#[cfg(test)]
mod tests {
    use bytes::Buf;

    use super::*;

    /// The errors that the client gets, whether it may go on, and what the next holder is told.
    fn lose(requests: &str, replies: &str) -> (usize, bool, Bytes) {
        let mut tracker = Tracker::default();
        tracker.replay_handshake();
        tracker.on_requests(requests.as_bytes());
        assert_eq!(tracker.on_replies(format!("+OK\r\n{replies}").as_bytes()), replies.as_bytes());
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
            ("GET a\n*2\r\n$3\r\nGET\r\n", 1, false),
        ] {
            assert_eq!(lose(requests, &":1\r\n".repeat(answered)).1, goes_on, "{requests}");
        }
        assert_eq!(lose("GET a\nGET b\n", "$5\r\nha"), (0, false, Bytes::new()));
    }
}
