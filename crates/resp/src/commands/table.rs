//! The one table of commands. It drives dispatch, COMMAND and the access charged for each key.

use super::Handler::{self, Container, Control, Data, Local};
use super::{Keys, Spec, client, connection, counters, expiry, info, introspection, keys, strings};
use crate::plan::Plan;

const NONE: Keys = Keys { first: 0, last: 0, step: 0 };
const ONE: Keys = Keys { first: 1, last: 1, step: 1 };
const TWO: Keys = Keys { first: 1, last: 2, step: 1 };
const ALL: Keys = Keys { first: 1, last: -1, step: 1 };
const PAIRS: Keys = Keys { first: 1, last: -1, step: 2 };

const fn row(
    name: &'static str,
    arity: i8,
    keys: Keys,
    handler: Handler,
    flags: &'static str,
    summary: &'static str,
) -> Spec {
    Spec { name, arity, flags, keys, handler, summary }
}

/// The commands, under Redis's names for their groups.
#[rustfmt::skip]
pub(super) static GROUPS: &[(&str, &[Spec])] = &[
    ("string", &[
        row("get",          2, ONE,   Data(strings::get),          "readonly fast", "Returns a key's value"),
        row("set",         -3, ONE,   Data(strings::set),          "write denyoom", "Stores a value, with optional conditions and expiry"),
        row("mget",        -2, ALL,   Data(strings::mget),         "readonly fast", "Returns the values of several keys"),
        row("mset",        -3, PAIRS, Data(strings::mset),         "write denyoom", "Stores several values at once"),
        row("msetnx",      -3, PAIRS, Data(strings::msetnx),       "write denyoom", "Stores several values if all their keys are new"),
        row("setnx",        3, ONE,   Data(strings::msetnx),       "write denyoom fast", "Stores a value if its key is new"),
        row("setex",        4, ONE,   Data(strings::setex),        "write denyoom", "Stores a value for some seconds"),
        row("psetex",       4, ONE,   Data(strings::psetex),       "write denyoom", "Stores a value for some milliseconds"),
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
        row("del",         -2, ALL,  Data(keys::del),           "write", "Deletes keys"),
        row("unlink",      -2, ALL,  Data(keys::del),           "write fast", "Deletes keys, as DEL does"),
        row("exists",      -2, ALL,  Data(keys::exists),        "readonly fast", "Counts the given keys that exist"),
        row("type",         2, ONE,  Data(keys::type_of),       "readonly fast", "Returns the type of a key's value"),
        row("rename",       3, TWO,  Data(keys::rename),        "write", "Moves a value to another key"),
        row("renamenx",     3, TWO,  Data(keys::renamenx),      "write fast", "Moves a value to a key that is new"),
        row("keys",         2, NONE, Data(keys::keys),          "readonly", "Lists the keys that match a pattern"),
        row("scan",        -2, NONE, Data(keys::scan),          "readonly", "Lists keys a page at a time"),
        row("expire",      -3, ONE,  Data(expiry::expire),      "write fast", "Makes a key expire in some seconds"),
        row("pexpire",     -3, ONE,  Data(expiry::pexpire),     "write fast", "Makes a key expire in some milliseconds"),
        row("expireat",    -3, ONE,  Data(expiry::expireat),    "write fast", "Makes a key expire at a Unix second"),
        row("pexpireat",   -3, ONE,  Data(expiry::pexpireat),   "write fast", "Makes a key expire at a Unix millisecond"),
        row("ttl",          2, ONE,  Data(expiry::ttl),         "readonly fast", "Returns the seconds that a key has left"),
        row("pttl",         2, ONE,  Data(expiry::pttl),        "readonly fast", "Returns the milliseconds that a key has left"),
        row("expiretime",   2, ONE,  Data(expiry::expiretime),  "readonly fast", "Returns the Unix second at which a key expires"),
        row("pexpiretime",  2, ONE,  Data(expiry::pexpiretime), "readonly fast", "Returns the Unix millisecond at which a key expires"),
        row("persist",      2, ONE,  Data(expiry::persist),     "write fast", "Keeps a key from expiring"),
    ]),
    ("transactions", &[
        row("multi",    1, NONE, Control(Plan::multi),   "noscript loading stale fast allow_busy", "Starts queuing commands"),
        row("exec",     1, NONE, Control(Plan::exec),    "noscript loading stale skip_slowlog", "Runs the queued commands as one transaction"),
        row("discard",  1, NONE, Control(Plan::discard), "noscript loading stale fast allow_busy", "Drops the queued commands"),
        row("watch",   -2, ALL,  Control(Plan::watch),   "noscript loading stale fast allow_busy", "Makes the next EXEC fail if a key changes"),
        row("unwatch",  1, NONE, Control(Plan::unwatch), "noscript loading stale fast allow_busy", "Stops watching keys"),
    ]),
    ("connection", &[
        row("hello",          -1, NONE, Local(connection::hello),   "noscript loading stale fast no_auth allow_busy", "Chooses the protocol and describes the server"),
        row("ping",           -1, NONE, Local(connection::ping),    "fast", "Checks the connection"),
        row("echo",            2, NONE, Local(connection::echo),    "loading stale fast", "Returns its argument"),
        row("select",          2, NONE, Local(connection::select),  "loading stale fast", "Chooses database 0, the only one"),
        row("reset",           1, NONE, Control(Plan::reset),       "noscript loading stale fast no_auth allow_busy", "Makes the connection as new"),
        row("quit",           -1, NONE, Control(Plan::quit),        "noscript loading stale fast no_auth allow_busy", "Closes the connection"),
        row("client",         -2, NONE, Container,                  "", "Describes and names connections"),
        row("client|id",       2, NONE, Local(client::id),          "noscript loading stale", "Returns this connection's number"),
        row("client|getname",  2, NONE, Local(client::getname),     "noscript loading stale", "Returns this connection's name"),
        row("client|setname",  3, NONE, Local(client::setname),     "noscript loading stale", "Names this connection"),
        row("client|setinfo",  4, NONE, Local(client::setinfo),     "noscript loading stale", "Records the client library's name or version"),
        row("client|info",     2, NONE, Local(client::info),        "noscript loading stale", "Describes this connection"),
        row("client|list",    -2, NONE, Local(client::list),        "admin noscript loading stale", "Describes the open connections"),
        row("client|help",     2, NONE, Local(introspection::help), "loading stale", "Lists the subcommands"),
    ]),
    ("server", &[
        row("dbsize",           1, NONE, Data(keys::dbsize),            "readonly fast", "Counts all keys"),
        row("flushdb",         -1, NONE, Data(keys::flush),             "write", "Deletes all keys"),
        row("flushall",        -1, NONE, Data(keys::flush),             "write", "Deletes all keys, as FLUSHDB does"),
        row("info",            -1, NONE, Local(info::info),             "loading stale", "Returns the server's state and counters"),
        row("config",          -2, NONE, Container,                     "", "Reads settings"),
        row("config|get",      -3, NONE, Local(info::config_get),       "admin noscript loading stale", "Returns the settings that match patterns"),
        row("config|help",      2, NONE, Local(introspection::help),    "loading stale", "Lists the subcommands"),
        row("command",         -1, NONE, Local(introspection::info),    "loading stale", "Describes all commands"),
        row("command|count",    2, NONE, Local(introspection::count),   "loading stale", "Counts the commands"),
        row("command|info",    -2, NONE, Local(introspection::info),    "loading stale", "Returns the arity, flags and key positions of commands"),
        row("command|docs",    -2, NONE, Local(introspection::docs),    "loading stale", "Returns the summaries of commands"),
        row("command|list",    -2, NONE, Local(introspection::list),    "loading stale", "Lists the names of commands"),
        row("command|getkeys", -4, NONE, Local(introspection::getkeys), "loading stale", "Picks the keys out of a command"),
        row("command|help",     2, NONE, Local(introspection::help),    "loading stale", "Lists the subcommands"),
    ]),
];
