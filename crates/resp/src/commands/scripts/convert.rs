//! Between the server's replies and the sandbox's.

use tacit_lua::Value;

use crate::protocol::{Reply, double_text};

/// A command's reply, as a client of the script's protocol would get it.
pub(super) fn to_value(reply: Reply, resp3: bool) -> Value {
    let convert = |reply| to_value(reply, resp3);
    let both = |(first, second)| [convert(first), convert(second)];
    let nested = |pairs: Vec<_>| {
        Value::Array(pairs.into_iter().map(|pair| Value::Array(both(pair).into())).collect())
    };
    match reply {
        Reply::Status(text) => Value::Status(text.into()),
        Reply::Line(text) => Value::Status(text),
        Reply::Error(text) => Value::Error(text),
        Reply::Integer(number) => Value::Integer(number),
        Reply::Double(number) if resp3 => Value::Double(number),
        Reply::Double(number) => Value::Bulk(double_text(number).into()),
        Reply::Decimal(text) if resp3 => Value::Double(text.parse().unwrap_or_default()),
        Reply::Decimal(text) => Value::Bulk(text.into()),
        Reply::Boolean(yes) if resp3 => Value::Boolean(yes),
        Reply::Boolean(yes) => Value::Integer(yes.into()),
        Reply::Bulk(value) => Value::Bulk(value),
        Reply::Text(text) if resp3 => Value::Text(text.into()),
        Reply::Text(text) => Value::Bulk(text.into()),
        Reply::Null | Reply::NullArray => Value::Null,
        Reply::Set(items) if resp3 => Value::Set(items.into_iter().map(convert).collect()),
        Reply::Set(items) | Reply::Array(items) | Reply::Push(items) | Reply::Several(items) => {
            Value::Array(items.into_iter().map(convert).collect())
        }
        Reply::Map(pairs) | Reply::Table(pairs) if resp3 => {
            Value::Map(pairs.into_iter().map(|pair| both(pair).into()).collect())
        }
        Reply::Pairs(pairs) if resp3 => nested(pairs),
        Reply::Table(pairs) => nested(pairs),
        Reply::Map(pairs) | Reply::Pairs(pairs) => {
            Value::Array(pairs.into_iter().flat_map(both).collect())
        }
    }
}

/// A script's reply.
pub(super) fn to_reply(value: Value) -> Reply {
    match value {
        Value::Null => Reply::Null,
        Value::Boolean(yes) => Reply::Boolean(yes),
        Value::Integer(number) => Reply::Integer(number),
        Value::Double(number) => Reply::Double(number),
        Value::Bulk(value) => Reply::Bulk(value),
        Value::Text(text) => String::from_utf8(text.into())
            .map_or_else(|error| Reply::bulk(error.into_bytes()), Reply::Text),
        Value::Status(text) => Reply::Line(text),
        Value::Error(text) => Reply::Error(text),
        Value::Array(items) => Reply::Array(items.into_iter().map(to_reply).collect()),
        Value::Set(items) => Reply::Set(items.into_iter().map(to_reply).collect()),
        Value::Map(pairs) => Reply::Map(
            pairs.into_iter().map(|(name, value)| (to_reply(name), to_reply(value))).collect(),
        ),
    }
}
