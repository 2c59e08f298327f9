//! The rows of the group `list`.

use super::{ALL_BUT_LAST, COUNTED, ONE, TWO, row};
use crate::commands::Handler::Data;
use crate::commands::{Spec, lists};

const WHOLE_LIST: &str = "It costs a read and a write of the whole list, wherever the value is.";

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("lpush",    -3, ONE,          Data(lists::lpush),     "write denyoom fast", "Adds values on the left"),
    row("rpush",    -3, ONE,          Data(lists::rpush),     "write denyoom fast", "Adds values on the right"),
    row("lpushx",   -3, ONE,          Data(lists::lpushx),    "write denyoom fast", "Adds values on the left of a list that exists"),
    row("rpushx",   -3, ONE,          Data(lists::rpushx),    "write denyoom fast", "Adds values on the right of a list that exists"),
    row("lpop",     -2, ONE,          Data(lists::lpop),      "write fast", "Takes values from the left"),
    row("rpop",     -2, ONE,          Data(lists::rpop),      "write fast", "Takes values from the right"),
    row("blpop",    -3, ALL_BUT_LAST, Data(lists::blpop),     "write noscript blocking", "Takes a value from the left, or waits for one"),
    row("brpop",    -3, ALL_BUT_LAST, Data(lists::brpop),     "write noscript blocking", "Takes a value from the right, or waits for one"),
    row("lmpop",    -4, COUNTED,      Data(lists::lmpop),     "write movablekeys", "Takes values from the first list that has any"),
    row("lmove",     5, TWO,          Data(lists::lmove),     "write denyoom", "Moves a value from an end of one list to an end of another"),
    row("rpoplpush", 3, TWO,          Data(lists::rpoplpush), "write denyoom", "Moves a value from the right of one list to the left of another"),
    row("llen",      2, ONE,          Data(lists::llen),      "readonly fast", "Counts the values"),
    row("lindex",    3, ONE,          Data(lists::lindex),    "readonly", "Returns the value at a position"),
    row("lset",      4, ONE,          Data(lists::lset),      "write denyoom", "Replaces the value at a position"),
    row("lrange",    4, ONE,          Data(lists::lrange),    "readonly", "Returns the values between two positions"),
    row("ltrim",     4, ONE,          Data(lists::ltrim),     "write", "Keeps only the values between two positions")
        .differs("If it removes nothing, it does not break a WATCH."),
    row("linsert",   5, ONE,          Data(lists::linsert),   "write denyoom", "Puts a value before or after another").differs(WHOLE_LIST),
    row("lrem",      4, ONE,          Data(lists::lrem),      "write", "Removes copies of a value").differs(WHOLE_LIST),
    row("lpos",     -3, ONE,          Data(lists::lpos),      "readonly", "Finds the positions of a value")
        .differs("It reads the whole list, or MAXLEN values, wherever the value is."),
];
