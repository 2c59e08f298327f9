//! The one table of commands. To add a command, write its handler and give it a row here.
//!
//! It drives dispatch, rights, COMMAND, the access charged for each key, and `docs/commands.md`.

use std::sync::LazyLock;

use bytes::Bytes;

use super::dispatch::Control::*;
use super::dispatch::Handler::{self, Container, Control, Data, Local};
use super::dispatch::{Command, Index};
use super::local::{client, connection, info, introspection};
use crate::commands::sorted_sets::{self, algebra, ranges};
use crate::commands::{
    DataHandler, counters, expiry, hashes, keys, lists, range, scripts, sets, strings,
};
use crate::protocol::Outcome;
use crate::spec::*;

pub(super) static INDEX: LazyLock<Index> = LazyLock::new(|| Index::new(GROUPS));

/// Finds a command that a script calls.
pub(super) fn resolve_for_script(
    request: &[Bytes],
) -> Outcome<(&'static Spec, Option<DataHandler>)> {
    let Command { spec, handler } = INDEX.resolve(request)?.command;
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
    let spec =
        Spec { name, arity, flags, keys, is_data, cluster_op: None, summary, difference: "" };
    Command { spec, handler }
}

impl Command {
    /// Says that a cluster has the command too.
    const fn relayed(self, op: ClusterOp) -> Command {
        Command { spec: Spec { cluster_op: Some(op), ..self.spec }, ..self }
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

const IN_ORDER: &str = "The fields come in byte order.";
const WHOLE_LIST: &str = "It costs a read and a write of the whole list, wherever the value is.";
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
]),
("list", &[
    row("lpush",    -3, ONE,          Data(lists::push),      "write denyoom fast", "Adds values on the left"),
    row("rpush",    -3, ONE,          Data(lists::push),      "write denyoom fast", "Adds values on the right"),
    row("lpushx",   -3, ONE,          Data(lists::pushx),     "write denyoom fast", "Adds values on the left of a list that exists"),
    row("rpushx",   -3, ONE,          Data(lists::pushx),     "write denyoom fast", "Adds values on the right of a list that exists"),
    row("lpop",     -2, ONE,          Data(lists::pop),       "write fast", "Takes values from the left"),
    row("rpop",     -2, ONE,          Data(lists::pop),       "write fast", "Takes values from the right"),
    row("blpop",    -3, ALL_BUT_LAST, Data(lists::try_pop),   "write noscript blocking", "Takes a value from the left, or waits for one"),
    row("brpop",    -3, ALL_BUT_LAST, Data(lists::try_pop),   "write noscript blocking", "Takes a value from the right, or waits for one"),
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
]),
("set", &[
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
]),
("sorted-set", &[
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
    row("script|kill",    2, NONE,         Local(info::script_kill),   "noscript allow_busy", "Answers that no script is running")
        .differs("Always `NOTBUSY`: the server itself stops a script that runs too long."),
    row("script|help",    2, NONE,         HELP,                       "loading stale", "Lists the subcommands"),
]),
("connection", &[
    row("hello",          -1, NONE, Local(connection::hello),   "noscript loading stale fast no_auth allow_busy", "Chooses the protocol and describes the server"),
    row("auth",           -2, NONE, Local(connection::auth),    "noscript loading stale fast no_auth allow_busy", "Logs in as a user")
        .differs("Users come from the config file. On a server that has users, AUTH and HELLO with AUTH are refused inside MULTI and BEGIN."),
    row("ping",           -1, NONE, Local(connection::ping),    "fast", "Checks the connection"),
    row("echo",            2, NONE, Local(connection::echo),    "loading stale fast", "Returns its argument"),
    row("select",          2, NONE, Local(connection::select),  "loading stale fast", "Chooses database 0, the only one"),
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
    row("client|help",     2, NONE, HELP,                       "loading stale", "Lists the subcommands"),
]),
("server", &[
    row("dbsize",           1, NONE, Data(keys::dbsize),            "readonly fast", "Counts all keys"),
    row("flushdb",         -1, NONE, Data(keys::flush),             "write", "Deletes all keys"),
    row("flushall",        -1, NONE, Data(keys::flush),             "write", "Deletes all keys, as FLUSHDB does"),
    row("info",            -1, NONE, Local(info::info),             "loading stale", "Returns the server's state and counters"),
    row("config",          -2, NONE, Container,                     "", "Reads settings"),
    row("config|get",      -3, NONE, Local(info::config_get),       "admin noscript loading stale", "Returns the settings that match patterns"),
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
