//! The rows of the group `sorted-set`.

use super::set::{DRAW_LIMIT, SCAN_PAGES};
use super::{COUNTED, ONE, ONE_THEN_COUNTED, TWO, row};
use crate::commands::Handler::Data;
use crate::commands::Spec;
use crate::commands::sorted_sets::{self, algebra, ranges};

const BY_NAME: &str = "Goes by name even where scores differ, which Redis leaves undefined.";
const BYLEX: &str = "`BYLEX` goes by name even where scores differ, which Redis leaves undefined.";

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("zadd",             -4, ONE,              Data(sorted_sets::zadd),        "write denyoom fast", "Adds members or changes their scores")
        .differs("A member has at most 4,000 bytes, and scores are not read in hexadecimal, here and in every other command. A score of -0 is stored as 0, which Redis does only in small sets."),
    row("zincrby",           4, ONE,              Data(sorted_sets::zadd),        "write denyoom fast", "Adds to a member's score"),
    row("zrem",             -3, ONE,              Data(sorted_sets::zrem),        "write fast", "Removes members"),
    row("zscore",            3, ONE,              Data(sorted_sets::zscore),      "readonly fast", "Returns a member's score"),
    row("zmscore",          -3, ONE,              Data(sorted_sets::zmscore),     "readonly fast", "Returns the scores of several members"),
    row("zcard",             2, ONE,              Data(sorted_sets::zcard),       "readonly fast", "Counts the members"),
    row("zcount",            4, ONE,              Data(ranges::zcount),           "readonly fast", "Counts the members between two scores"),
    row("zlexcount",         4, ONE,              Data(ranges::zcount),           "readonly fast", "Counts the members between two names").differs(BY_NAME),
    row("zrank",             3, ONE,              Data(sorted_sets::zrank),       "readonly fast", "Returns a member's place from the lowest score"),
    row("zrevrank",          3, ONE,              Data(sorted_sets::zrank),       "readonly fast", "Returns a member's place from the highest score"),
    row("zrange",           -4, ONE,              Data(ranges::zrange),           "readonly", "Returns members by rank, score or name").differs(BYLEX),
    row("zrangestore",      -5, TWO,              Data(ranges::zrangestore),      "write denyoom", "Stores a range of members").differs(BYLEX),
    row("zrevrange",        -4, ONE,              Data(ranges::zrange),           "readonly", "Returns members by rank, highest first"),
    row("zrangebyscore",    -4, ONE,              Data(ranges::zrange),           "readonly", "Returns the members between two scores"),
    row("zrevrangebyscore", -4, ONE,              Data(ranges::zrange),           "readonly", "Returns the members between two scores, highest first"),
    row("zrangebylex",      -4, ONE,              Data(ranges::zrange),           "readonly", "Returns the members between two names").differs(BY_NAME),
    row("zrevrangebylex",   -4, ONE,              Data(ranges::zrange),           "readonly", "Returns the members between two names, last first").differs(BY_NAME),
    row("zremrangebyrank",   4, ONE,              Data(ranges::zremrange),        "write", "Removes the members between two ranks"),
    row("zremrangebyscore",  4, ONE,              Data(ranges::zremrange),        "write", "Removes the members between two scores"),
    row("zremrangebylex",    4, ONE,              Data(ranges::zremrange),        "write", "Removes the members between two names").differs(BY_NAME),
    row("zpopmin",          -2, ONE,              Data(sorted_sets::zpop),        "write fast", "Removes and returns the members with the lowest scores"),
    row("zpopmax",          -2, ONE,              Data(sorted_sets::zpop),        "write fast", "Removes and returns the members with the highest scores"),
    row("zmpop",            -4, COUNTED,          Data(sorted_sets::zmpop),       "write movablekeys", "Pops from the first of some sorted sets that exists"),
    row("zrandmember",      -2, ONE,              Data(sorted_sets::zrandmember), "readonly", "Returns random members").differs(DRAW_LIMIT),
    row("zscan",            -3, ONE,              Data(sorted_sets::zscan),       "readonly", "Goes through the members and scores in steps").differs(SCAN_PAGES),
    row("zunion",           -3, COUNTED,          Data(algebra::combine),         "readonly movablekeys", "Returns the members that are in any of some sets"),
    row("zinter",           -3, COUNTED,          Data(algebra::combine),         "readonly movablekeys", "Returns the members that are in all of some sets"),
    row("zdiff",            -3, COUNTED,          Data(algebra::combine),         "readonly movablekeys", "Returns the members that only the first set has"),
    row("zunionstore",      -4, ONE_THEN_COUNTED, Data(algebra::store),           "write denyoom movablekeys", "Stores a union"),
    row("zinterstore",      -4, ONE_THEN_COUNTED, Data(algebra::store),           "write denyoom movablekeys", "Stores an intersection"),
    row("zdiffstore",       -4, ONE_THEN_COUNTED, Data(algebra::store),           "write denyoom movablekeys", "Stores a difference"),
    row("zintercard",       -3, COUNTED,          Data(algebra::zintercard),      "readonly movablekeys", "Counts the members of an intersection"),
];
