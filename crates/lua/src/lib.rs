//! A sandbox that runs Lua 5.1 scripts and functions as Redis does. It knows nothing of the
//! database: a [`Host`] answers the script's commands.
//!
//! ```
//! use bytes::Bytes;
//! use tacit_lua::{Answer, Host, Input, Limits, Sandbox, Value};
//!
//! struct Echo;
//!
//! impl Host for Echo {
//!     fn call(&mut self, request: &[Bytes], _resp3: bool) -> Answer {
//!         Answer::Reply(Value::Bulk(request[1].clone()))
//!     }
//! }
//!
//! let mut sandbox = Sandbox::new(Limits::default());
//! let script = sandbox.compile(b"return #redis.call('echo', ARGV[1])").unwrap();
//! let input = Input { keys: &[], arguments: &["four".into()], seed: 0 };
//! assert!(sandbox.run(&script, input, &mut Echo) == Ok(Value::Integer(4)));
//! ```
//!
//! Scripts share one interpreter, and can reach nothing in it that they could change. `meter`
//! counts their instructions. It cannot look inside a C function, so `library` replaces each one
//! that could run for long or catch an error.

mod convert;
mod function;
mod library;
mod meter;
mod native;
mod sandbox;
mod script;
#[cfg(test)]
mod tests;
mod throttle;

use bytes::Bytes;

pub use function::{Function, Library};
pub use meter::Limits;
pub use sandbox::Sandbox;
pub use script::{MAX_SCRIPT_BYTES, Script, sha1_hex};

/// How deep tables may nest in a reply, in JSON, or in MessagePack that is read.
const MAX_DEPTH: usize = 127;

/// A reply of a command or of a script. It has no `Debug`, because it holds users' data.
#[derive(Clone, PartialEq)]
pub enum Value {
    /// No value.
    Null,
    /// RESP3's boolean.
    Boolean(bool),
    /// A whole number.
    Integer(i64),
    /// RESP3's double.
    Double(f64),
    /// A string of bytes.
    Bulk(Bytes),
    /// RESP3's verbatim string.
    Text(Bytes),
    /// A status line.
    Status(Bytes),
    /// An error's code and text.
    Error(Bytes),
    /// A sequence.
    Array(Vec<Value>),
    /// RESP3's set.
    Set(Vec<Value>),
    /// RESP3's map.
    Map(Vec<(Value, Value)>),
}

/// What a script runs on.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    /// `KEYS`, or a function's first argument.
    pub keys: &'a [Bytes],
    /// `ARGV`, or a function's second argument.
    pub arguments: &'a [Bytes],
    /// Decides the numbers of `math.random`.
    pub seed: u64,
}

/// Runs the commands that a script calls.
pub trait Host {
    /// Answers a request, which is not empty, in the protocol that the script has chosen.
    fn call(&mut self, request: &[Bytes], resp3: bool) -> Answer;

    /// Whether the user may make a request, which is not empty, for `redis.acl_check_cmd`. `None`
    /// means that the host does not know the command.
    fn permits(&mut self, _request: &[Bytes]) -> Option<bool> {
        None
    }
}

/// What a [`Host`] makes of a call.
pub enum Answer {
    /// The command's reply, which may be an error that the script can catch.
    Reply(Value),
    /// A stand-in for a reply that is not known yet. The script may go round in circles on it, so
    /// it gets only a few more steps.
    Guess(Value),
    /// The script ends here, and cannot prevent that.
    Halt,
}
