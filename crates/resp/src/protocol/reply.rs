//! Replies, independent of the protocol version, and the ways in which a command fails.

use bytes::Bytes;
use tacit_db::Error;

/// What a command answers. It has no `Debug`, because it holds values.
pub(crate) enum Reply {
    Status(&'static str),
    /// A status that a script made.
    Line(Bytes),
    /// The text after the `-`, starting with the error's code.
    Error(Bytes),
    Integer(i64),
    /// A bulk string in RESP2.
    Double(f64),
    /// The same, written out already.
    Decimal(String),
    /// One or zero in RESP2.
    Boolean(bool),
    Bulk(Bytes),
    /// Text for people: a verbatim string in RESP3.
    Text(String),
    Null,
    NullArray,
    Array(Vec<Reply>),
    Set(Vec<Reply>),
    Map(Vec<(Reply, Reply)>),
    /// An array of pairs in RESP3, and a flat one in RESP2.
    Pairs(Vec<(Reply, Reply)>),
    /// A map in RESP3, and an array of pairs in RESP2.
    Table(Vec<(Reply, Reply)>),
    /// An array in RESP2.
    Push(Vec<Reply>),
    /// One after another, as the whole answer to one request.
    Several(Vec<Reply>),
}

impl Reply {
    pub const OK: Reply = Reply::Status("OK");

    pub fn bulk(value: impl Into<Bytes>) -> Reply {
        Reply::Bulk(value.into())
    }

    /// An array of bulk strings.
    pub fn bulks(values: impl IntoIterator<Item = Bytes>) -> Reply {
        Reply::Array(values.into_iter().map(Reply::Bulk).collect())
    }

    /// A number with up to 17 places.
    pub fn decimal(number: f64) -> Reply {
        Reply::Decimal(super::number::trim_fraction(&format!("{number:.17}")).to_owned())
    }

    pub fn error(text: impl Into<Bytes>) -> Reply {
        Reply::Error(text.into())
    }

    pub fn count(count: impl TryInto<i64>) -> Reply {
        Reply::Integer(count.try_into().unwrap_or(i64::MAX))
    }

    /// A map with fixed field names.
    pub fn fields(fields: impl IntoIterator<Item = (&'static str, Reply)>) -> Reply {
        Reply::Map(fields.into_iter().map(|(name, value)| (Reply::bulk(name), value)).collect())
    }
}

impl From<bool> for Reply {
    fn from(yes: bool) -> Reply {
        Reply::Integer(yes.into())
    }
}

impl From<Option<Bytes>> for Reply {
    fn from(value: Option<Bytes>) -> Reply {
        value.map_or(Reply::Null, Reply::Bulk)
    }
}

impl From<Error> for Reply {
    fn from(error: Error) -> Reply {
        // Clients retry LOADING by themselves, so only an error that changed nothing may use it.
        let code = match error {
            Error::Full => "OOM",
            Error::Unavailable(_) => "LOADING",
            Error::Unknown(_) => "UNKNOWN",
            Error::Aborted(_) => "ABORTED",
            // A script's error has a code of its own.
            Error::Abandoned(text) => return Reply::error(text),
            _ => "ERR",
        };
        Reply::error(format!("{code} {error}"))
    }
}

/// Why a command has no ordinary reply.
pub(crate) enum Failure {
    /// The command's own error, which it must find before it writes. The transaction goes on.
    Command(Bytes),
    /// The engine's refusal, which ends the transaction and discards its writes.
    Engine(Error),
}

/// What a command's handler returns.
pub(crate) type Outcome<T = Reply> = Result<T, Failure>;

impl Failure {
    pub const SYNTAX: Failure = Failure::new("ERR syntax error");
    pub const WRONG_TYPE: Failure =
        Failure::new("WRONGTYPE Operation against a key holding the wrong kind of value");

    pub const fn new(text: &'static str) -> Failure {
        Failure::Command(Bytes::from_static(text.as_bytes()))
    }

    pub fn arity(command: &str) -> Failure {
        Failure::Command(format!("ERR wrong number of arguments for '{command}' command").into())
    }

    /// For a subcommand's wrong options.
    pub fn subcommand(request: &[Bytes]) -> Failure {
        let advice =
            format!("'. Try {} HELP.", String::from_utf8_lossy(&request[0]).to_uppercase());
        Failure::quoting(
            "ERR unknown subcommand or wrong number of arguments for '",
            &request[1],
            &advice,
        )
    }

    /// An error that repeats one of the client's arguments.
    pub fn quoting(before: &str, argument: &[u8], after: &str) -> Failure {
        let parts = [before.as_bytes(), excerpt(argument, EXCERPT_BYTES), after.as_bytes()];
        Failure::Command(parts.concat().into())
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Failure {
        match error {
            Error::WrongType => Failure::WRONG_TYPE,
            Error::MemberTooLong | Error::NoSuchDatabase => {
                Failure::Command(format!("ERR {error}").into())
            }
            error => Failure::Engine(error),
        }
    }
}

impl From<Failure> for Reply {
    fn from(failure: Failure) -> Reply {
        match failure {
            Failure::Command(text) => Reply::Error(text),
            Failure::Engine(error) => error.into(),
        }
    }
}

/// How much of the client's text an error repeats.
pub(crate) const EXCERPT_BYTES: usize = 128;

/// At most `limit` bytes of `text`, ending before any NUL as in Redis's errors.
pub(crate) fn excerpt(text: &[u8], limit: usize) -> &[u8] {
    let text = &text[..text.len().min(limit)];
    &text[..memchr::memchr(0, text).unwrap_or(text.len())]
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn engine_errors_carry_the_code_that_clients_act_on() {
        for (error, code) in [
            (Error::Full, "OOM "),
            (Error::Unavailable("outage".into()), "LOADING "),
            (Error::Unknown("no answer".into()), "UNKNOWN "),
            (Error::KeyTooLong, "ERR "),
        ] {
            assert!(
                matches!(error.into(), Reply::Error(text) if text.starts_with(code.as_bytes()))
            );
        }
    }
}
