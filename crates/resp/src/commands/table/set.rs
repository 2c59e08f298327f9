//! The rows of the group `set`.

use super::{ALL, COUNTED, ONE, TWO, row};
use crate::commands::Handler::Data;
use crate::commands::{Spec, sets};

pub const DRAW_LIMIT: &str = "A negative count may ask for up to 1,048,576 members.";
pub const SCAN_PAGES: &str = "Returns members by name, `COUNT` at a time even from a small set.";

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("sadd",        -3, ONE,     Data(sets::sadd),        "write denyoom fast", "Adds members")
        .differs("A member has at most 4,000 bytes, here and in every command that names one."),
    row("srem",        -3, ONE,     Data(sets::srem),        "write fast", "Removes members"),
    row("scard",        2, ONE,     Data(sets::scard),       "readonly fast", "Counts the members"),
    row("sismember",    3, ONE,     Data(sets::sismember),   "readonly fast", "Tells whether something is a member"),
    row("smismember",  -3, ONE,     Data(sets::smismember),  "readonly fast", "Tells which of several are members"),
    row("smembers",     2, ONE,     Data(sets::smembers),    "readonly", "Returns all the members"),
    row("spop",        -2, ONE,     Data(sets::spop),        "write fast", "Removes and returns random members"),
    row("srandmember", -2, ONE,     Data(sets::srandmember), "readonly", "Returns random members").differs(DRAW_LIMIT),
    row("smove",        4, TWO,     Data(sets::smove),       "write fast", "Moves a member to another set"),
    row("sscan",       -3, ONE,     Data(sets::sscan),       "readonly", "Goes through the members in steps").differs(SCAN_PAGES),
    row("sunion",      -2, ALL,     Data(sets::combine),     "readonly", "Returns the members that are in any of some sets"),
    row("sinter",      -2, ALL,     Data(sets::combine),     "readonly", "Returns the members that are in all of some sets"),
    row("sdiff",       -2, ALL,     Data(sets::combine),     "readonly", "Returns the members that only the first set has"),
    row("sunionstore", -3, ALL,     Data(sets::store),       "write denyoom", "Stores a union"),
    row("sinterstore", -3, ALL,     Data(sets::store),       "write denyoom", "Stores an intersection"),
    row("sdiffstore",  -3, ALL,     Data(sets::store),       "write denyoom", "Stores a difference"),
    row("sintercard",  -3, COUNTED, Data(sets::sintercard),  "readonly movablekeys", "Counts the members of an intersection"),
];
