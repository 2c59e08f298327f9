//! The one table of commands. To add a command, write its handler and give it a row here.
//!
//! It drives dispatch, rights, COMMAND, the access charged for each key, and
//! `docs/reference/commands.md`.

use std::sync::LazyLock;

use bytes::Bytes;

use super::dispatch::Control::*;
use super::dispatch::Handler::{self, Container, Control, Data, Local};
use super::dispatch::{Command, Index};
use super::local::{self, client, config, connection, info, introspection, server};
use crate::commands::scripts::{self, functions};
use crate::commands::sorted_sets::{self, algebra, ranges};
use crate::commands::streams::{self, claims, groups, reads};
use crate::commands::waiting::{WaitFinder, on_all, on_counted, on_first};
use crate::commands::{
    DataHandler, bits, counters, databases, dumps, expiry, geo, hashes, hyperloglog, keys, lcs,
    lists, pubsub, range, sets, sort, strings,
};
use crate::protocol::Outcome;
use crate::spec::*;

pub(super) static INDEX: LazyLock<Index> = LazyLock::new(|| Index::new(GROUPS));

/// Finds a command that a script calls.
pub(super) fn resolve_for_script(
    request: &[Bytes],
) -> Outcome<(&'static Spec, Option<DataHandler>)> {
    let Command { spec, handler, .. } = INDEX.resolve(request)?.command;
    Ok((spec, if let Data(handler) = *handler { Some(handler) } else { None }))
}

const fn row(
    name: &'static str,
    arity: i8,
    keys: Keys,
    handler: Handler,
    flags: &'static str,
    summary: &'static str,
) -> Command {
    let is_data = matches!(handler, Data(_));
    let spec = Spec {
        name,
        arity,
        flags,
        keys,
        channels: NONE,
        is_data,
        is_alone: false,
        cluster_op: None,
        summary,
        difference: "",
    };
    Command { spec, handler, wait: None }
}

impl Command {
    /// Says that a cluster has the command too.
    const fn relayed(self, op: ClusterOp) -> Command {
        Command { spec: Spec { cluster_op: Some(op), ..self.spec }, ..self }
    }

    /// Says that it is refused inside MULTI and BEGIN.
    const fn alone(self) -> Command {
        Command { spec: Spec { is_alone: true, ..self.spec }, ..self }
    }

    /// Says how it blocks.
    const fn waits(self, wait: WaitFinder) -> Command {
        Command { wait: Some(wait), ..self }
    }

    /// Says which of its words are channels.
    const fn on(self, channels: Keys) -> Command {
        Command { spec: Spec { channels, ..self.spec }, ..self }
    }

    /// Says how the command differs from Redis's, in whole sentences of Markdown.
    const fn differs(self, difference: &'static str) -> Command {
        Command { spec: Spec { difference, ..self.spec }, ..self }
    }
}

// These handlers read the table that lists them.
const HELP: Handler = Local(|_, args| introspection::help(&INDEX, args));
const COMMAND_COUNT: Handler = Local(|_, _| introspection::count(&INDEX));
const COMMAND_INFO: Handler = Local(|_, args| introspection::info(&INDEX, args));
const COMMAND_DOCS: Handler = Local(|_, args| introspection::docs(&INDEX, args));
const COMMAND_LIST: Handler = Local(|_, args| introspection::list(&INDEX, args));
const COMMAND_GETKEYS: Handler = Local(|_, args| introspection::getkeys(&INDEX, args));

const IN_ORDER: &str = "The fields come in byte order. One of over 4,000 bytes may be out of order among those that share its first 212.";
const NO_ORDER: &str =
    "Without `ASC`, `DESC` or `COUNT` the order differs, which Redis leaves undefined.";
const SAVED: &str = "There is nothing to do, since every write is durable before its reply.";
const SUBSCRIBE: &str = "pubsub noscript loading stale";
const BLOCKS: &str = "write noscript blocking";
const OPERATOR: &str = "admin noscript loading stale";
const DRAW_LIMIT: &str = "A negative count may ask for up to 1,048,576 members.";
const SCAN_PAGES: &str = "Returns members by name, `COUNT` at a time even from a small set.";
const BY_NAME: &str = "Goes by name even where scores differ, which Redis leaves undefined.";
const BYLEX: &str = "`BYLEX` goes by name even where scores differ, which Redis leaves undefined.";
const EVAL: &str = "noscript stale skip_monitor no_mandatory_keys movablekeys";
const EVAL_RO: &str = "readonly noscript stale skip_monitor no_mandatory_keys movablekeys";

/// The commands, under Redis's names for their groups.
#[rustfmt::skip]
pub(super) static GROUPS: &[(&str, &[Command])] = &[
("string", &[
    row("get",          2, ONE,   Data(strings::get),          "readonly fast", "Returns a key's value").relayed(ClusterOp::Get),
    row("set",         -3, ONE,   Data(strings::set),          "write denyoom", "Stores a value, with optional conditions and expiry").relayed(ClusterOp::Set),
    row("mget",        -2, ALL,   Data(strings::mget),         "readonly fast", "Returns the values of several keys").relayed(ClusterOp::GetMany),
    row("mset",        -3, PAIRS, Data(strings::mset),         "write denyoom", "Stores several values at once").relayed(ClusterOp::SetMany),
    row("msetnx",      -3, PAIRS, Data(strings::msetnx),       "write denyoom", "Stores several values if all their keys are new"),
    row("setnx",        3, ONE,   Data(strings::msetnx),       "write denyoom fast", "Stores a value if its key is new"),
    row("setex",        4, ONE,   Data(strings::setex),        "write denyoom", "Stores a value for some seconds"),
    row("psetex",       4, ONE,   Data(strings::setex),        "write denyoom", "Stores a value for some milliseconds"),
    row("getset",       3, ONE,   Data(strings::getset),       "write denyoom fast", "Stores a value and returns the old one"),
    row("getdel",       2, ONE,   Data(strings::getdel),       "write fast", "Deletes a key and returns its value"),
    row("getex",       -2, ONE,   Data(strings::getex),        "write fast", "Returns a value and changes its expiry"),
    row("append",       3, ONE,   Data(strings::append),       "write denyoom fast", "Adds bytes to the end of a value"),
    row("strlen",       2, ONE,   Data(strings::strlen),       "readonly fast", "Returns a value's length"),
    row("getrange",     4, ONE,   Data(strings::getrange),     "readonly", "Returns part of a value"),
    row("substr",       4, ONE,   Data(strings::getrange),     "readonly", "Returns part of a value, as GETRANGE does"),
    row("lcs",         -3, TWO,   Data(lcs::lcs),              "readonly", "Finds the longest subsequence that two values share")
        .differs("The product of their lengths may be up to 16 million."),
    row("setrange",     4, ONE,   Data(strings::setrange),     "write denyoom", "Overwrites part of a value"),
    row("incr",         2, ONE,   Data(counters::incr),        "write denyoom fast", "Adds one to an integer"),
    row("decr",         2, ONE,   Data(counters::decr),        "write denyoom fast", "Takes one from an integer"),
    row("incrby",       3, ONE,   Data(counters::incrby),      "write denyoom fast", "Adds to an integer"),
    row("decrby",       3, ONE,   Data(counters::decrby),      "write denyoom fast", "Takes from an integer"),
    row("incrbyfloat",  3, ONE,   Data(counters::incrbyfloat), "write denyoom fast", "Adds to a floating-point number"),
]),
("generic", &[
    row("del",         -2, ALL,  Data(keys::del),           "write", "Deletes keys").relayed(ClusterOp::Delete),
    row("unlink",      -2, ALL,  Data(keys::del),           "write fast", "Deletes keys, as DEL does").relayed(ClusterOp::Delete),
    row("exists",      -2, ALL,  Data(keys::exists),        "readonly fast", "Counts the given keys that exist").relayed(ClusterOp::Exists),
    row("touch",       -2, ALL,  Data(keys::exists),        "readonly fast", "Counts the given keys that exist, as EXISTS does"),
    row("type",         2, ONE,  Data(keys::type_of),       "readonly fast", "Returns the type of a key's value"),
    row("rename",       3, TWO,  Data(keys::rename),        "write", "Moves a value to another key"),
    row("renamenx",     3, TWO,  Data(keys::renamenx),      "write fast", "Moves a value to a key that is new"),
    row("copy",        -3, TWO,  Data(databases::copy),     "write denyoom", "Copies a value to another key or database"),
    row("move",         3, ONE,  Data(databases::move_key), "write fast", "Moves a key to another database"),
    row("dump",         2, ONE,  Data(dumps::dump),         "readonly", "Returns a value in the format of Redis")
        .differs("The bytes differ, and Redis 7.0 and later restore them."),
    row("restore",     -4, ONE,  Data(dumps::restore),      "write denyoom", "Stores a value that Redis 6 to 8, Valkey or Tacit has dumped"),
    row("sort",        -2, ONE.and(sort::destination), Data(sort::sort), "write denyoom movablekeys", "Sorts a list or a set, and may look up other keys or store the result")
        .differs("`ALPHA` goes by bytes, whatever the locale."),
    row("sort_ro",     -2, ONE,  Data(sort::sort),          "readonly movablekeys", "Sorts as SORT does, and stores nothing"),
    row("object",          -2, NONE,   Container,          "", "Describes how a value is kept")
        .differs("Each type has one encoding, nothing is shared, and use is not tracked."),
    row("object|encoding",  3, SECOND, Data(keys::object), "readonly", "Returns the name of Redis's general encoding for the type"),
    row("object|refcount",  3, SECOND, Data(keys::object), "readonly", "Returns 1"),
    row("object|idletime",  3, SECOND, Data(keys::object), "readonly", "Returns 0"),
    row("object|freq",      3, SECOND, Data(keys::object), "readonly", "Answers that frequency is not tracked"),
    row("object|help",      2, NONE,   HELP,               "loading stale", "Lists the subcommands"),
    row("wait",         3, NONE, Local(server::wait),       "noscript", "Counts the replicas that have the writes so far")
        .differs("It answers 0 at once. The writes are in the store by then."),
    row("randomkey",    1, NONE, Data(keys::randomkey),     "readonly", "Returns a random key"),
    row("keys",         2, NONE, Data(keys::keys),          "readonly", "Lists the keys that match a pattern"),
    row("scan",        -2, NONE, Data(keys::scan),          "readonly", "Lists keys a page at a time"),
    row("range",       -3, NONE, Data(range::range),        "readonly", "`RANGE min max [REV] [LIMIT n]` returns keys and their strings in byte order")
        .differs("Only Tacit has it. The bounds are inclusive, and `min` is the lesser one with REV too. It passes over keys that hold no string."),
    row("expire",      -3, ONE,  Data(expiry::expire),      "write fast", "Makes a key expire in some seconds"),
    row("pexpire",     -3, ONE,  Data(expiry::expire),      "write fast", "Makes a key expire in some milliseconds"),
    row("expireat",    -3, ONE,  Data(expiry::expire),      "write fast", "Makes a key expire at a Unix second"),
    row("pexpireat",   -3, ONE,  Data(expiry::expire),      "write fast", "Makes a key expire at a Unix millisecond"),
    row("ttl",          2, ONE,  Data(expiry::ttl),         "readonly fast", "Returns the seconds that a key has left"),
    row("pttl",         2, ONE,  Data(expiry::ttl),         "readonly fast", "Returns the milliseconds that a key has left"),
    row("expiretime",   2, ONE,  Data(expiry::ttl),         "readonly fast", "Returns the Unix second at which a key expires"),
    row("pexpiretime",  2, ONE,  Data(expiry::ttl),         "readonly fast", "Returns the Unix millisecond at which a key expires"),
    row("persist",      2, ONE,  Data(expiry::persist),     "write fast", "Keeps a key from expiring"),
]),
("hash", &[
    row("hset",        -4, ONE, Data(hashes::hset),         "write denyoom fast", "Stores the values of fields")
        .differs("A field of over 4,000 bytes counts towards its value's limit of 64 MiB."),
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
]),
("list", &[
    row("lpush",    -3, ONE,          Data(lists::push),      "write denyoom fast", "Adds values on the left"),
    row("rpush",    -3, ONE,          Data(lists::push),      "write denyoom fast", "Adds values on the right"),
    row("lpushx",   -3, ONE,          Data(lists::push),      "write denyoom fast", "Adds values on the left of a list that exists"),
    row("rpushx",   -3, ONE,          Data(lists::push),      "write denyoom fast", "Adds values on the right of a list that exists"),
    row("lpop",     -2, ONE,          Data(lists::pop),       "write fast", "Takes values from the left"),
    row("rpop",     -2, ONE,          Data(lists::pop),       "write fast", "Takes values from the right"),
    row("blpop",    -3, ALL_BUT_LAST, Data(lists::try_pop),   BLOCKS, "Takes a value from the left, or waits for one").waits(on_all),
    row("brpop",    -3, ALL_BUT_LAST, Data(lists::try_pop),   BLOCKS, "Takes a value from the right, or waits for one").waits(on_all),
    row("lmpop",    -4, COUNTED,      Data(lists::lmpop),     "write movablekeys", "Takes values from the first list that has any"),
    row("lmove",     5, TWO,          Data(lists::lmove),     "write denyoom", "Moves a value from an end of one list to an end of another"),
    row("rpoplpush", 3, TWO,          Data(lists::lmove),     "write denyoom", "Moves a value from the right of one list to the left of another"),
    row("blmpop",   -5, THEN_COUNTED, Data(lists::lmpop),     "write blocking movablekeys", "Does as LMPOP, or waits for a value").waits(on_counted),
    row("blmove",    6, TWO,          Data(lists::lmove),     "write denyoom noscript blocking", "Does as LMOVE, or waits for a value").waits(on_first),
    row("brpoplpush", 4, TWO,         Data(lists::lmove),     "write denyoom noscript blocking", "Does as RPOPLPUSH, or waits for a value").waits(on_first),
    row("llen",      2, ONE,          Data(lists::llen),      "readonly fast", "Counts the values"),
    row("lindex",    3, ONE,          Data(lists::lindex),    "readonly", "Returns the value at a position"),
    row("lset",      4, ONE,          Data(lists::lset),      "write denyoom", "Replaces the value at a position"),
    row("lrange",    4, ONE,          Data(lists::lrange),    "readonly", "Returns the values between two positions"),
    row("ltrim",     4, ONE,          Data(lists::ltrim),     "write", "Keeps only the values between two positions")
        .differs("If it removes nothing, it does not break a WATCH."),
    row("linsert",   5, ONE,          Data(lists::linsert),   "write denyoom", "Puts a value before or after another"),
    row("lrem",      4, ONE,          Data(lists::lrem),      "write", "Removes copies of a value"),
    row("lpos",     -3, ONE,          Data(lists::lpos),      "readonly", "Finds the positions of a value"),
]),
("set", &[
    row("sadd",        -3, ONE,     Data(sets::sadd),        "write denyoom fast", "Adds members"),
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
]),
("sorted-set", &[
    row("zadd",             -4, ONE,              Data(sorted_sets::zadd),        "write denyoom fast", "Adds members or changes their scores")
        .differs("Scores are not read in hexadecimal, here and in every other command. A score of -0 is stored as 0, which Redis does only in small sets."),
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
    row("bzpopmin",         -3, ALL_BUT_LAST,     Data(sorted_sets::try_pop),     "write noscript blocking fast", "Takes the member with the lowest score, or waits for one").waits(on_all),
    row("bzpopmax",         -3, ALL_BUT_LAST,     Data(sorted_sets::try_pop),     "write noscript blocking fast", "Takes the member with the highest score, or waits for one").waits(on_all),
    row("bzmpop",           -5, THEN_COUNTED,     Data(sorted_sets::zmpop),       "write blocking movablekeys", "Does as ZMPOP, or waits for a member").waits(on_counted),
    row("zrandmember",      -2, ONE,              Data(sorted_sets::zrandmember), "readonly", "Returns random members").differs(DRAW_LIMIT),
    row("zscan",            -3, ONE,              Data(sorted_sets::zscan),       "readonly", "Goes through the members and scores in steps").differs(SCAN_PAGES),
    row("zunion",           -3, COUNTED,          Data(algebra::combine),         "readonly movablekeys", "Returns the members that are in any of some sets"),
    row("zinter",           -3, COUNTED,          Data(algebra::combine),         "readonly movablekeys", "Returns the members that are in all of some sets"),
    row("zdiff",            -3, COUNTED,          Data(algebra::combine),         "readonly movablekeys", "Returns the members that only the first set has"),
    row("zunionstore",      -4, ONE_THEN_COUNTED, Data(algebra::store),           "write denyoom movablekeys", "Stores a union"),
    row("zinterstore",      -4, ONE_THEN_COUNTED, Data(algebra::store),           "write denyoom movablekeys", "Stores an intersection"),
    row("zdiffstore",       -4, ONE_THEN_COUNTED, Data(algebra::store),           "write denyoom movablekeys", "Stores a difference"),
    row("zintercard",       -3, COUNTED,          Data(algebra::zintercard),      "readonly movablekeys", "Counts the members of an intersection"),
]),
("stream", &[
    row("xadd",       -5, ONE, Data(streams::xadd),      "write denyoom fast", "Adds an entry, and may trim the stream")
        .differs("An entry has up to 64 MiB. Trimming with `~` is exact too, for up to `LIMIT` entries."),
    row("xtrim",      -4, ONE, Data(streams::xtrim),     "write", "Removes the oldest entries").differs("With `~` it is exact too, for up to `LIMIT` entries."),
    row("xdel",       -3, ONE, Data(streams::xdel),      "write fast", "Removes entries by their ids"),
    row("xlen",        2, ONE, Data(streams::xlen),      "readonly fast", "Counts the entries"),
    row("xrange",     -4, ONE, Data(streams::xrange),    "readonly", "Returns the entries between two ids"),
    row("xrevrange",  -4, ONE, Data(streams::xrange),    "readonly", "Returns the entries between two ids, last first"),
    row("xsetid",     -3, ONE, Data(streams::xsetid),    "write denyoom fast", "Sets the last id and the counters"),
    row("xread",      -4, NONE.and(reads::keys), Data(reads::xread), "readonly blocking movablekeys", "Returns the entries after given ids, or waits for some").waits(reads::wait),
    row("xreadgroup", -7, NONE.and(reads::keys), Data(reads::xread), "write blocking movablekeys", "Delivers entries to one consumer of a group, or waits for some").waits(reads::wait),
    row("xack",       -4, ONE, Data(claims::xack),       "write fast", "Acknowledges delivered entries"),
    row("xpending",   -3, ONE, Data(claims::xpending),   "readonly", "Lists the entries that are delivered and not acknowledged"),
    row("xclaim",     -6, ONE, Data(claims::xclaim),     "write fast", "Gives pending entries to another consumer"),
    row("xautoclaim", -6, ONE, Data(claims::xautoclaim), "write fast", "Does the same with those that have been idle"),
    row("xgroup",                -2, NONE,   Container,                     "", "Manages consumer groups")
        .differs("The name of a group or a consumer has up to 1,024 bytes."),
    row("xgroup|create",         -5, SECOND, Data(groups::position),        "write denyoom", "Makes a group"),
    row("xgroup|setid",          -5, SECOND, Data(groups::position),        "write", "Sets where a group reads on"),
    row("xgroup|destroy",         4, SECOND, Data(groups::destroy),         "write", "Removes a group"),
    row("xgroup|createconsumer",  5, SECOND, Data(groups::create_consumer), "write denyoom", "Makes a consumer"),
    row("xgroup|delconsumer",     5, SECOND, Data(groups::delete_consumer), "write", "Removes a consumer with its pending entries"),
    row("xgroup|help",            2, NONE,   HELP,                          "loading stale", "Lists the subcommands"),
    row("xinfo",           -2, NONE,   Container,                      "", "Describes a stream"),
    row("xinfo|stream",    -3, SECOND, Data(streams::info::stream),    "readonly", "Describes a stream")
        .differs("The two `radix-tree` fields are the number of entries."),
    row("xinfo|groups",     3, SECOND, Data(streams::info::groups),    "readonly", "Describes a stream's groups"),
    row("xinfo|consumers",  4, SECOND, Data(streams::info::consumers), "readonly", "Describes a group's consumers"),
    row("xinfo|help",       2, NONE,   HELP,                           "loading stale", "Lists the subcommands"),
]),
("bitmap", &[
    row("getbit",       3, ONE,         Data(bits::getbit),           "readonly fast", "Returns one bit of a string"),
    row("setbit",       4, ONE,         Data(bits::setbit),           "write denyoom", "Sets one bit, and returns the old one")
        .differs("It reads and writes the whole string, as every command on bits does, so keep each small."),
    row("bitcount",    -2, ONE,         Data(bits::bitcount),         "readonly", "Counts the bits that are set"),
    row("bitpos",      -3, ONE,         Data(bits::bitpos),           "readonly", "Finds the first bit that is set, or clear"),
    row("bitop",       -4, FROM_SECOND, Data(bits::bitop),            "write denyoom", "Stores the AND, OR, XOR or NOT of strings"),
    row("bitfield",    -2, ONE,         Data(bits::fields::bitfield), "write denyoom", "Reads, sets and adds to integers within a string"),
    row("bitfield_ro", -2, ONE,         Data(bits::fields::bitfield), "readonly fast", "Reads integers within a string"),
]),
("hyperloglog", &[
    row("pfadd",   -2, ONE, Data(hyperloglog::pfadd),   "write denyoom fast", "Adds elements to a sketch"),
    row("pfcount", -2, ALL, Data(hyperloglog::pfcount), "readonly", "Estimates how many different elements some sketches have")
        .differs("It never writes the count into the string."),
    row("pfmerge", -2, ALL, Data(hyperloglog::pfmerge), "write denyoom", "Adds sketches to another"),
]),
("geo", &[
    row("geoadd",               -5, ONE, Data(geo::geoadd),         "write denyoom", "Adds places to a sorted set"),
    row("geopos",               -2, ONE, Data(geo::geopos),         "readonly", "Returns the coordinates of members"),
    row("geohash",              -2, ONE, Data(geo::geohash),        "readonly", "Returns the geohashes of members"),
    row("geodist",              -4, ONE, Data(geo::geodist),        "readonly", "Returns the distance between two members"),
    row("geosearch",            -7, ONE, Data(geo::search::search), "readonly", "Finds the members within a circle or a box").differs(NO_ORDER),
    row("geosearchstore",       -8, TWO, Data(geo::search::search), "write denyoom", "Stores what GEOSEARCH finds"),
    row("georadius",            -6, ONE.and(geo::search::destination), Data(geo::search::search), "write denyoom movablekeys", "Finds or stores the members near a place").differs(NO_ORDER),
    row("georadiusbymember",    -5, ONE.and(geo::search::destination), Data(geo::search::search), "write denyoom movablekeys", "Finds or stores the members near another").differs(NO_ORDER),
    row("georadius_ro",         -6, ONE, Data(geo::search::search), "readonly", "Finds the members near a place").differs(NO_ORDER),
    row("georadiusbymember_ro", -5, ONE, Data(geo::search::search), "readonly", "Finds the members near another").differs(NO_ORDER),
]),
("pubsub", &[
    row("publish",       3, NONE, Data(pubsub::publish),             "pubsub loading stale fast", "Sends a message to a channel's subscribers").on(ONE)
        .differs("A channel has up to 4 KiB. The message leaves [once the writes before it are durable](messages.md)."),
    row("spublish",      3, NONE, Data(pubsub::publish),             "pubsub loading stale fast", "Sends a message to a shard channel's subscribers").on(ONE),
    row("subscribe",    -2, NONE, Local(local::pubsub::subscribe),   SUBSCRIBE, "Subscribes to channels").alone().on(ALL)
        .differs("It is refused inside MULTI and BEGIN, as the next five are."),
    row("psubscribe",   -2, NONE, Local(local::pubsub::subscribe),   SUBSCRIBE, "Subscribes to the channels that match patterns").alone().on(ALL),
    row("ssubscribe",   -2, NONE, Local(local::pubsub::subscribe),   SUBSCRIBE, "Subscribes to shard channels").alone().on(ALL),
    row("unsubscribe",  -1, NONE, Local(local::pubsub::unsubscribe), SUBSCRIBE, "Ends subscriptions to channels").alone(),
    row("punsubscribe", -1, NONE, Local(local::pubsub::unsubscribe), SUBSCRIBE, "Ends subscriptions to patterns").alone(),
    row("sunsubscribe", -1, NONE, Local(local::pubsub::unsubscribe), SUBSCRIBE, "Ends subscriptions to shard channels").alone(),
    row("pubsub",               -2, NONE, Container,                      "", "Describes the subscriptions"),
    row("pubsub|channels",      -2, NONE, Local(local::pubsub::channels), "pubsub loading stale", "Lists the channels that have subscribers"),
    row("pubsub|shardchannels", -2, NONE, Local(local::pubsub::channels), "pubsub loading stale", "Lists the shard channels that have subscribers"),
    row("pubsub|numsub",        -2, NONE, Local(local::pubsub::numsub),   "pubsub loading stale", "Counts the subscribers of channels").on(FROM_SECOND),
    row("pubsub|shardnumsub",   -2, NONE, Local(local::pubsub::numsub),   "pubsub loading stale", "Counts the subscribers of shard channels").on(FROM_SECOND),
    row("pubsub|numpat",         2, NONE, Local(local::pubsub::numpat),   "pubsub loading stale", "Counts the patterns that have subscribers"),
    row("pubsub|help",           2, NONE, HELP,                           "loading stale", "Lists the subcommands"),
]),
("transactions", &[
    row("multi",    1, NONE, Control(Multi),    "noscript loading stale fast allow_busy", "Starts queuing commands"),
    row("exec",     1, NONE, Control(Exec),     "noscript loading stale skip_slowlog", "Runs the queued commands as one transaction"),
    row("discard",  1, NONE, Control(Discard),  "noscript loading stale fast allow_busy", "Drops the queued commands"),
    row("watch",   -2, ALL,  Control(Watch),    "noscript loading stale fast allow_busy", "Makes the next EXEC fail if a key changes")
        .differs("It is refused between BEGIN and COMMIT. After a WATCH that failed in another way, EXEC answers null."),
    row("unwatch",  1, NONE, Control(Unwatch),  "noscript loading stale fast allow_busy", "Stops watching keys"),
    row("begin",    1, NONE, Control(Begin),    "noscript fast no_multi", "Opens an interactive transaction")
        .differs("Tacit's own. Commands then give real replies. A conflict is an error that starts with `ABORTED`, and any error rolls the transaction back."),
    row("commit",   1, NONE, Control(Commit),   "noscript no_multi", "Makes the interactive transaction durable")
        .differs("Tacit's own. It ends the transaction, whatever it answers."),
    row("rollback", 1, NONE, Control(Rollback), "noscript fast no_multi", "Discards the interactive transaction")
        .differs("Tacit's own. It is also accepted straight after a COMMIT that failed."),
    row("txn",          -2, NONE, Container,            "", "Runs an interactive transaction that has an id")
        .differs("Tacit's own, and [safe with any client library](transactions.md#txn)."),
    row("txn|begin",     2, NONE, Control(TxnBegin),    "noscript fast no_multi", "Opens a transaction and returns its id"),
    row("txn|run",      -5, NONE, Control(TxnRun),      "noscript no_multi", "Runs a command as a transaction's next request, given the id and the request's number"),
    row("txn|commit",    4, NONE, Control(TxnCommit),   "noscript no_multi", "Makes a transaction durable, given the id and the request's number"),
    row("txn|rollback",  3, NONE, Control(TxnRollback), "noscript fast no_multi", "Discards a transaction, unless its commit has been sent"),
    row("txn|help",      2, NONE, HELP,                 "loading stale", "Lists the subcommands"),
]),
("scripting", &[
    row("eval",          -3, THEN_COUNTED, Data(scripts::eval),        EVAL, "Runs a Lua script as one transaction")
        .differs("A script that raises an error or passes a limit has no effect. [Scripts](scripts.md) lists the limits and the libraries."),
    row("evalsha",       -3, THEN_COUNTED, Data(scripts::evalsha),     EVAL, "Runs a script that the server remembers, by its SHA-1"),
    row("eval_ro",       -3, THEN_COUNTED, Data(scripts::eval),        EVAL_RO, "Runs a script that may not write"),
    row("evalsha_ro",    -3, THEN_COUNTED, Data(scripts::evalsha),     EVAL_RO, "Runs a remembered script that may not write"),
    row("script",        -2, NONE,         Container,                  "", "Manages the remembered scripts"),
    row("script|load",    3, NONE,         Data(scripts::load),        "noscript stale", "Remembers a script and returns its SHA-1")
        .differs("Past 4,096 scripts or 32 MiB, the least recently used is forgotten."),
    row("script|exists", -3, NONE,         Data(scripts::exists),      "noscript", "Says which scripts are remembered")
        .differs("This and EVALSHA can find a script that a later command of the same pipeline sends."),
    row("script|flush",  -2, NONE,         Data(scripts::flush),       "noscript", "Forgets all scripts"),
    row("script|kill",    2, NONE,         Local(server::kill_script), "noscript allow_busy", "Answers that no script is running")
        .differs("Always `NOTBUSY`: the server itself stops a script that runs too long."),
    row("script|help",    2, NONE,         HELP,                       "loading stale", "Lists the subcommands"),
    row("fcall",            -3, THEN_COUNTED, Data(functions::fcall),     EVAL, "Runs a stored function as one transaction")
        .differs("A library keeps no state between calls."),
    row("fcall_ro",         -3, THEN_COUNTED, Data(functions::fcall),     EVAL_RO, "Runs a stored function that may not write"),
    row("function",         -2, NONE,         Container,                  "", "Manages the libraries of functions"),
    row("function|load",    -3, NONE,         Data(functions::load),      "write denyoom noscript", "Stores a library"),
    row("function|delete",   3, NONE,         Data(functions::delete),    "write noscript", "Deletes a library"),
    row("function|flush",   -2, NONE,         Data(functions::flush),     "write noscript", "Deletes every library"),
    row("function|list",    -2, NONE,         Data(functions::list),      "noscript", "Describes the libraries"),
    row("function|dump",     2, NONE,         Data(functions::dump),      "noscript", "Returns all libraries in the format of Redis"),
    row("function|restore", -3, NONE,         Data(functions::restore),   "write denyoom noscript", "Stores the libraries of a dump"),
    row("function|stats",    2, NONE,         Data(functions::stats),     "noscript allow_busy", "Counts the libraries and functions"),
    row("function|kill",     2, NONE,         Local(server::kill_script), "noscript allow_busy", "Answers that no function is running"),
    row("function|help",     2, NONE,         HELP,                       "loading stale", "Lists the subcommands"),
]),
("connection", &[
    row("hello",          -1, NONE, Local(connection::hello),   "noscript loading stale fast no_auth allow_busy", "Chooses the protocol and describes the server"),
    row("auth",           -2, NONE, Local(connection::auth),    "noscript loading stale fast no_auth allow_busy", "Logs in as a user")
        .differs("Users come from the config file. On a server that has users, AUTH and HELLO with AUTH are refused inside MULTI and BEGIN."),
    row("ping",           -1, NONE, Local(connection::ping),    "fast", "Checks the connection"),
    row("echo",            2, NONE, Local(connection::echo),    "loading stale fast", "Returns its argument"),
    row("select",          2, NONE, Control(Select),            "loading stale fast", "Chooses one of the databases 0 to 15"),
    row("reset",           1, NONE, Control(Reset),             "noscript loading stale fast no_auth allow_busy", "Makes the connection as new"),
    row("quit",           -1, NONE, Control(Quit),              "noscript loading stale fast no_auth allow_busy", "Closes the connection"),
    row("client",         -2, NONE, Container,                  "", "Describes and names connections"),
    row("client|id",       2, NONE, Local(client::id),          "noscript loading stale", "Returns this connection's number"),
    row("client|getname",  2, NONE, Local(client::getname),     "noscript loading stale", "Returns this connection's name"),
    row("client|setname",  3, NONE, Local(client::setname),     "noscript loading stale", "Names this connection"),
    row("client|setinfo",  4, NONE, Local(client::setinfo),     "noscript loading stale", "Records the client library's name or version"),
    row("client|info",     2, NONE, Local(client::info),        "noscript loading stale", "Describes this connection"),
    row("client|list",    -2, NONE, Local(client::list),        "admin noscript loading stale", "Describes the open connections")
        .differs("A user with key patterns sees only that user's connections."),
    row("client|kill",    -3, NONE, Local(client::kill),        OPERATOR, "Closes connections"),
    row("client|unblock", -3, NONE, Local(client::unblock),     OPERATOR, "Ends another connection's blocking command"),
    row("client|reply",    3, NONE, Local(client::reply),       "noscript loading stale", "Turns this connection's replies off or on").alone()
        .differs("It is refused inside MULTI and BEGIN."),
    row("client|no-evict", 3, NONE, Local(client::no_evict),    OPERATOR, "Changes nothing, since no client is evicted"),
    row("client|help",     2, NONE, HELP,                       "loading stale", "Lists the subcommands"),
]),
("server", &[
    row("dbsize",           1, NONE, Data(databases::dbsize),       "readonly fast", "Counts the database's keys"),
    row("flushdb",         -1, NONE, Data(databases::flush),        "write", "Deletes the database's keys"),
    row("flushall",        -1, NONE, Data(databases::flush),        "write", "Deletes the keys of all databases"),
    row("swapdb",           3, NONE, Data(databases::swapdb),       "write fast", "Gives each of two databases the other's keys")
        .differs("It breaks every WATCH in the two, even of a key that neither has. It is refused inside BEGIN."),
    row("time",             1, NONE, Local(server::time),           "loading stale fast", "Returns the server's time"),
    row("save",             1, NONE, Local(server::save),           "admin noscript no_async_loading no_multi", "Answers OK").alone().differs(SAVED),
    row("bgsave",          -1, NONE, Local(server::bgsave),         "admin noscript no_async_loading", "Answers that saving has started").differs(SAVED),
    row("lastsave",         1, NONE, Local(server::lastsave),       "loading stale fast", "Returns the time, since all is saved"),
    row("memory",          -2, NONE, Container,                     "", "Describes what a key takes"),
    row("memory|usage",    -3, SECOND, Data(keys::memory_usage),    "readonly", "Returns the bytes that a key takes")
        .differs("They are those in the directory and in blocks. A collection is judged by its first 1,000 elements, whatever `SAMPLES` says."),
    row("memory|help",      2, NONE, HELP,                          "loading stale", "Lists the subcommands"),
    row("monitor",          1, NONE, Local(server::monitor),        OPERATOR, "Shows every client's commands from now on").alone()
        .differs("It shows each as it arrives, even inside MULTI, and not the calls of scripts."),
    row("slowlog",         -2, NONE, Container,                     "", "Lists slow commands")
        .differs("It has the time that commands on data computed for, and not their waiting for the store. That of GET, SET, DEL and INCR counts as 0."),
    row("slowlog|get",     -2, NONE, Local(server::slowlog_get),    "admin loading stale", "Returns the newest slow commands"),
    row("slowlog|len",      2, NONE, Local(server::slowlog_len),    "admin loading stale", "Counts them"),
    row("slowlog|reset",    2, NONE, Local(server::slowlog_reset),  "admin loading stale", "Forgets them"),
    row("slowlog|help",     2, NONE, HELP,                          "loading stale", "Lists the subcommands"),
    row("info",            -1, NONE, Local(info::info),             "loading stale", "Returns the server's state and counters"),
    row("config",          -2, NONE, Container,                     "", "Reads and changes settings"),
    row("config|get",      -3, NONE, Local(config::get),            OPERATOR, "Returns the settings that match patterns"),
    row("config|set",      -4, NONE, Local(config::set),            OPERATOR, "Changes settings until the server stops")
        .differs("It changes `notify-keyspace-events`, `slowlog-log-slower-than` and `slowlog-max-len`. Any other takes only the value that it has."),
    row("config|resetstat", 2, NONE, Local(config::resetstat),      OPERATOR, "Zeroes the counts of commands and of rejected connections"),
    row("config|help",      2, NONE, HELP,                          "loading stale", "Lists the subcommands"),
    row("acl",             -2, NONE, Container,                     "", "Describes the user")
        .differs("Users are listed and changed only in the config file."),
    row("acl|whoami",       2, NONE, Local(connection::whoami),     "noscript loading stale", "Returns the user's name"),
    row("acl|help",         2, NONE, HELP,                          "loading stale", "Lists the subcommands"),
    row("command",         -1, NONE, COMMAND_INFO,                  "loading stale", "Describes all commands"),
    row("command|count",    2, NONE, COMMAND_COUNT,                 "loading stale", "Counts the commands"),
    row("command|info",    -2, NONE, COMMAND_INFO,                  "loading stale", "Returns the arity, flags and key positions of commands"),
    row("command|docs",    -2, NONE, COMMAND_DOCS,                  "loading stale", "Returns the summaries of commands"),
    row("command|list",    -2, NONE, COMMAND_LIST,                  "loading stale", "Lists the names of commands"),
    row("command|getkeys", -4, NONE, COMMAND_GETKEYS,               "loading stale", "Picks the keys out of a command"),
    row("command|help",     2, NONE, HELP,                          "loading stale", "Lists the subcommands"),
]),
("cluster", &[
    row("grant",  4, ONE, Data(keys::needs_cluster), "write admin noscript", "Lets a client READ, WRITE or READWRITE a key").relayed(ClusterOp::Grant)
        .differs("Tacit's own, and only on a [cluster](cluster.md#rights)."),
    row("revoke", 3, ONE, Data(keys::needs_cluster), "write admin noscript", "Takes a client's grant on a key away").relayed(ClusterOp::Grant)
        .differs("Tacit's own, and only on a cluster."),
]),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_is_found_under_its_own_name() {
        for command in GROUPS.iter().flat_map(|(_, rows)| *rows) {
            let name = command.spec.name;
            let words = name.split('|').map(|word| Bytes::from(word.to_uppercase()));
            let found = INDEX.resolve(&words.collect::<Vec<_>>());
            assert!(found.is_ok_and(|found| std::ptr::eq(found.command, command)), "{name}");
        }
    }
}
