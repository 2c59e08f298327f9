//! The rows of the group `hash`.

use super::{ONE, row};
use crate::commands::Handler::Data;
use crate::commands::{Spec, hashes};

const IN_ORDER: &str = "The fields come in byte order.";

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("hset",        -4, ONE, Data(hashes::hset),         "write denyoom fast", "Stores the values of fields")
        .differs("A field is at most 4,000 bytes, in every command."),
    row("hmset",       -4, ONE, Data(hashes::hmset),        "write denyoom fast", "Stores the values of fields, and answers OK"),
    row("hsetnx",       4, ONE, Data(hashes::hsetnx),       "write denyoom fast", "Stores a value if its field is new"),
    row("hget",         3, ONE, Data(hashes::hget),         "readonly fast", "Returns a field's value"),
    row("hmget",       -3, ONE, Data(hashes::hmget),        "readonly fast", "Returns the values of several fields"),
    row("hdel",        -3, ONE, Data(hashes::hdel),         "write fast", "Deletes fields"),
    row("hlen",         2, ONE, Data(hashes::hlen),         "readonly fast", "Counts the fields"),
    row("hexists",      3, ONE, Data(hashes::hexists),      "readonly fast", "Says whether a field exists"),
    row("hstrlen",      3, ONE, Data(hashes::hstrlen),      "readonly fast", "Returns the length of a field's value"),
    row("hkeys",        2, ONE, Data(hashes::hkeys),        "readonly", "Lists the fields").differs(IN_ORDER),
    row("hvals",        2, ONE, Data(hashes::hvals),        "readonly", "Lists the values")
        .differs("They come in the byte order of their fields."),
    row("hgetall",      2, ONE, Data(hashes::hgetall),      "readonly", "Returns every field with its value").differs(IN_ORDER),
    row("hincrby",      4, ONE, Data(hashes::hincrby),      "write denyoom fast", "Adds to a field's integer"),
    row("hincrbyfloat", 4, ONE, Data(hashes::hincrbyfloat), "write denyoom fast", "Adds to a field's floating-point number")
        .differs("It takes no hexadecimal floats."),
    row("hscan",       -3, ONE, Data(hashes::hscan),        "readonly", "Lists fields and values a page at a time")
        .differs("The fields come in byte order, and COUNT applies to a small hash too."),
    row("hrandfield",  -2, ONE, Data(hashes::hrandfield),   "readonly", "Returns random fields")
        .differs("A count below -1,048,576 is refused, and no positive one is."),
];
