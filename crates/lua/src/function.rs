//! A compiled function library, and the name on its first line.

use bytes::Bytes;
use parking_lot::Mutex;

use crate::throttle::History;

/// In the order in which Redis lists them.
pub(crate) const FLAGS: [&str; 5] =
    ["no-writes", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys"];

/// Redis says this of a function's name too.
pub(crate) const BAD_NAME: &str = "Library names can only contain letters, numbers, or \
                                   underscores(_) and must be at least one character long";

/// A library that has compiled and has registered at least one function.
pub struct Library {
    pub(crate) name: String,
    pub(crate) code: Bytes,
    /// Only the sandbox makes this, so it is safe to load.
    pub(crate) bytecode: Vec<u8>,
    pub(crate) functions: Vec<Function>,
    /// One for each function.
    pub(crate) histories: Vec<Mutex<History>>,
}

impl Library {
    /// The name on its first line.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its source, with the first line.
    pub fn code(&self) -> &Bytes {
        &self.code
    }

    /// Its functions, in the order in which it registers them.
    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    /// The index of a function. Case matters only between names that differ in nothing else.
    pub(crate) fn find(&self, name: &str) -> Option<usize> {
        let names = || self.functions.iter().map(|function| &function.name);
        let exact = names().position(|own| own == name);
        exact.or_else(|| names().position(|own| own.eq_ignore_ascii_case(name)))
    }
}

/// What a library says of one of its functions.
#[derive(Clone)]
pub struct Function {
    /// Letters, digits and underscores.
    pub name: String,
    /// Its description, if it was given one.
    pub description: Option<Bytes>,
    /// Its flags, spelled and ordered as FUNCTION LIST shows them.
    pub flags: Vec<&'static str>,
}

impl Function {
    /// Whether it lacks the flag `no-writes`.
    pub fn may_write(&self) -> bool {
        !self.flags.contains(&"no-writes")
    }
}

pub(crate) fn is_name(name: &[u8]) -> bool {
    !name.is_empty() && name.iter().all(|&byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

/// Splits off a first line such as `#!lua name=jobs`, and gives the name. The code keeps its line
/// numbers.
pub(crate) fn split_metadata(source: &[u8]) -> Result<(String, &[u8]), Bytes> {
    const INVALID: &str = "ERR Invalid library metadata";
    if !source.starts_with(b"#!") {
        return Err("ERR Missing library metadata".into());
    }
    let end = memchr::memchr(b'\n', source).ok_or(INVALID)?;
    let words = split_words(&String::from_utf8_lossy(&source[..end])).ok_or(INVALID)?;
    let (first, options) = words.split_first().ok_or(INVALID)?;
    let mut name = None;
    for word in options {
        let value = word.split_once('=').filter(|(key, _)| key.eq_ignore_ascii_case("name"));
        let (_, value) =
            value.ok_or_else(|| format!("ERR Invalid metadata value given: {word}"))?;
        if name.replace(value).is_some() {
            return Err("ERR Invalid metadata value, name argument was given multiple times".into());
        }
    }
    let name = name.ok_or("ERR Library name was not given")?;
    if !is_name(name.as_bytes()) {
        return Err(format!("ERR {BAD_NAME}").into());
    }
    let engine = first.strip_prefix("#!").ok_or(INVALID)?;
    if !engine.eq_ignore_ascii_case("lua") {
        return Err(format!("ERR Engine '{engine}' not found").into());
    }
    Ok((name.to_owned(), &source[end..]))
}

/// The words of a line. Each may end in a part in quotes, which must be closed.
fn split_words(mut line: &str) -> Option<Vec<String>> {
    let is_space = |symbol: char| symbol.is_ascii_whitespace();
    let is_quote = |symbol: char| matches!(symbol, '"' | '\'');
    let mut words = Vec::new();
    while !line.is_empty() {
        let end = line.find(|symbol| is_space(symbol) || is_quote(symbol)).unwrap_or(line.len());
        let (bare, rest) = line.split_at(end);
        let (quoted, rest) = match rest.strip_prefix(is_quote) {
            Some(inside) => inside.split_once(&rest[..1])?,
            None => ("", rest),
        };
        if rest.starts_with(|symbol| !is_space(symbol)) {
            return None;
        }
        words.push([bare, quoted].concat());
        line = rest.trim_ascii_start();
    }
    Some(words)
}
