//! Keeping a client that sends its whole pipeline again from applying any of it twice.
//!
//! Clients do that after a time-out, and after any reply that says a retry is safe. So no such reply
//! follows a write of the same pipeline, and nothing runs behind one.

use std::time::Duration;

use tacit_db::{Error, Result};
use tokio::time::Instant;

use crate::protocol::Reply;
use crate::session::job::Job;

/// A shorter pipeline arrives in one packet. A longer one may go on after a pause of this length.
pub(crate) const ONE_PACKET: usize = 1024;
pub(crate) const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// What a client would repeat by sending its pipeline again.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Risk {
    None,
    /// Jobs that are yet to run, and may write or are steps of the connection's transaction.
    OwnWrites,
    /// Writes that have been applied.
    EarlierWrites,
}

/// What has happened in the client's current pipeline, which may be parsed in many parts.
#[derive(Default)]
pub(crate) struct Resend {
    /// Whether any of it may have taken effect.
    has_written: bool,
    /// Whether the part that is being parsed has published a message.
    has_published: bool,
    /// Whether a write of this connection got `UNKNOWN`, and no message has waited for the log since.
    is_in_doubt: bool,
    /// The retryable error that it got, and when.
    refusal: Option<(Error, Instant)>,
    /// Whether the last part was long, and whether more had arrived when it was answered.
    was_long: bool,
    has_more: bool,
    answered: Option<Instant>,
}

impl Resend {
    /// Notes that the last part has all its replies.
    pub fn answered(&mut self, has_more: bool) {
        (self.has_more, self.answered) = (has_more, self.was_long.then(Instant::now));
    }

    /// Notes that the next part has been parsed.
    pub fn parsed(&mut self, requests: usize, bytes: usize) {
        let is_recent = |time: &Instant| time.elapsed() < LONGEST_PAUSE;
        self.has_written &= self.has_more || self.answered.as_ref().is_some_and(is_recent);
        self.has_written |= std::mem::take(&mut self.has_published);
        self.refusal.take_if(|(_, time)| !(self.has_more && is_recent(time)));
        self.was_long = requests > 1 && bytes >= ONE_PACKET;
    }

    pub fn has_written(&self) -> bool {
        self.has_written
    }

    /// Whether a message must wait for the log, though nothing is before it in its pipeline.
    pub fn is_in_doubt(&self) -> bool {
        self.is_in_doubt
    }

    /// What the rest of the pipeline gets in place of running, if it must not run.
    pub fn refusal(&self) -> Option<Error> {
        self.refusal.as_ref().map(|(error, _)| error.clone())
    }

    /// Takes a message that is published at once, unless the rest of the pipeline must not run.
    pub fn note_message(&mut self) -> Result<()> {
        self.refusal.take_if(|(_, time)| !self.has_more || time.elapsed() >= LONGEST_PAUSE);
        self.refusal().map_or(Ok(()), Err)?;
        self.has_published = true;
        Ok(())
    }

    /// Passes a job's result on.
    pub fn settle(&mut self, job: &Job, result: Result<Reply>) -> Result<Reply> {
        match &result {
            Err(Error::Unknown(_)) => self.is_in_doubt = true,
            Ok(Reply::Integer(_)) if job.is_message() => self.is_in_doubt = false,
            _ => {}
        }
        match &result {
            Err(Error::Unavailable(cause)) if self.has_written => {
                return Err(Error::Unknown(cause.clone()));
            }
            Err(error @ Error::Unavailable(_)) => {
                self.refusal.get_or_insert_with(|| (error.clone(), Instant::now()));
            }
            Ok(_) | Err(Error::Unknown(_)) => {
                self.has_written = self.has_written || job.may_write();
            }
            Err(_) => {}
        }
        result
    }
}

#[cfg(test)]
mod tests {
    use tacit_db::Role;

    use super::*;
    use crate::session::job::Task;

    fn settle(resend: &mut Resend, result: Result<Reply>) -> Option<Error> {
        resend.settle(&Job { role: Role::Commit, task: Task::Boundary, ticket: None }, result).err()
    }

    fn refused() -> Error {
        Error::Unavailable("x".into())
    }

    #[test]
    fn a_refusal_behind_a_write_is_unknown_for_as_long_as_the_pipeline_may_go_on() {
        for (requests, bytes, has_more, goes_on) in [
            (1, 30, true, true),
            (200, 6000, false, true),
            (9, 300, false, false),
            (1, 6000, false, false),
        ] {
            let mut resend = Resend::default();
            resend.parsed(requests, bytes);
            assert_eq!(settle(&mut resend, Ok(Reply::OK)), None);
            resend.answered(has_more);
            resend.parsed(1, 30);
            let expected = if goes_on { Error::Unknown("x".into()) } else { refused() };
            assert_eq!(settle(&mut resend, Err(refused())), Some(expected));
        }
    }

    #[test]
    fn a_write_stays_in_doubt_beyond_its_pipeline() {
        let mut resend = Resend::default();
        settle(&mut resend, Err(refused()));
        assert!(!resend.is_in_doubt());
        settle(&mut resend, Err(Error::Unknown("x".into())));
        resend.answered(false);
        resend.parsed(1, 30);
        settle(&mut resend, Ok(Reply::OK));
        assert!(resend.is_in_doubt());
    }

    #[test]
    fn what_had_arrived_behind_a_retryable_error_does_not_run() {
        let mut resend = Resend::default();
        assert_eq!(settle(&mut resend, Err(refused())), Some(refused()));
        for has_more in [true, false] {
            resend.answered(has_more);
            resend.parsed(1, 30);
            assert_eq!(resend.refusal(), has_more.then(refused));
        }
    }
}
