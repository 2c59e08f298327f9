//! A reply taken apart, for tests that act on what is in it.

/// A RESP2 reply.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Value {
    /// A null string or array.
    Null,
    /// An error's text.
    Error(String),
    /// A status, a number or a string. Bytes that are not UTF-8 are replaced.
    Text(String),
    /// An array.
    Array(Vec<Value>),
}

impl Value {
    /// Takes apart a whole reply, as [`Client::read`](crate::Client::read) returns it.
    #[track_caller]
    pub fn parse(reply: &[u8]) -> Self {
        Self::take(&mut &*reply).unwrap_or_else(|| panic!("not RESP2: {}", reply.escape_ascii()))
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let end = input.iter().position(|&byte| byte == b'\n')?;
        let (kind, line) = input.split_off(..=end)?.strip_suffix(b"\r\n")?.split_first()?;
        Some(match (kind, text(line).parse::<usize>()) {
            (b'+' | b':', _) => Self::Text(text(line)),
            (b'-', _) => Self::Error(text(line)),
            (b'$' | b'*', Err(_)) => Self::Null,
            (b'$', Ok(len)) => Self::Text(text(&input.split_off(..len + 2)?[..len])),
            (b'*', Ok(len)) => {
                Self::Array((0..len).map(|_| Self::take(input)).collect::<Option<_>>()?)
            }
            _ => return None,
        })
    }

    /// The text of a reply that must be one.
    #[track_caller]
    pub fn text(&self) -> &str {
        let Self::Text(text) = self else { panic!("not a text: {self:?}") };
        text
    }

    /// The elements of a reply that must be an array.
    #[track_caller]
    pub fn items(&self) -> &[Value] {
        let Self::Array(items) = self else { panic!("not an array: {self:?}") };
        items
    }
}

#[cfg(test)]
mod tests {
    use super::Value::{self, Array, Error, Null, Text};

    #[test]
    fn nested_replies_are_taken_apart() {
        let reply = b"*5\r\n:7\r\n$2\r\n\r\n\r\n*1\r\n$-1\r\n-ERR no\r\n*-1\r\n";
        let [number, line, error] = ["7", "\r\n", "ERR no"].map(String::from);
        let items = vec![Text(number), Text(line), Array(vec![Null]), Error(error), Null];
        assert_eq!(Value::parse(reply), Array(items));
    }
}
