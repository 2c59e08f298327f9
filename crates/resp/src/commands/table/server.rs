//! The rows of the group `server`.

use super::{NONE, row};
use crate::commands::Handler::{Container, Data, Local};
use crate::commands::{Spec, connection, info, introspection, keys};

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("dbsize",           1, NONE, Data(keys::dbsize),            "readonly fast", "Counts all keys"),
    row("flushdb",         -1, NONE, Data(keys::flush),             "write", "Deletes all keys"),
    row("flushall",        -1, NONE, Data(keys::flush),             "write", "Deletes all keys, as FLUSHDB does"),
    row("info",            -1, NONE, Local(info::info),             "loading stale", "Returns the server's state and counters"),
    row("config",          -2, NONE, Container,                     "", "Reads settings"),
    row("config|get",      -3, NONE, Local(info::config_get),       "admin noscript loading stale", "Returns the settings that match patterns"),
    row("config|help",      2, NONE, Local(introspection::help),    "loading stale", "Lists the subcommands"),
    row("acl",             -2, NONE, Container,                     "", "Describes the user")
        .differs("Users are listed and changed only in the config file."),
    row("acl|whoami",       2, NONE, Local(connection::whoami),     "noscript loading stale", "Returns the user's name"),
    row("acl|help",         2, NONE, Local(introspection::help),    "loading stale", "Lists the subcommands"),
    row("command",         -1, NONE, Local(introspection::info),    "loading stale", "Describes all commands"),
    row("command|count",    2, NONE, Local(introspection::count),   "loading stale", "Counts the commands"),
    row("command|info",    -2, NONE, Local(introspection::info),    "loading stale", "Returns the arity, flags and key positions of commands"),
    row("command|docs",    -2, NONE, Local(introspection::docs),    "loading stale", "Returns the summaries of commands"),
    row("command|list",    -2, NONE, Local(introspection::list),    "loading stale", "Lists the names of commands"),
    row("command|getkeys", -4, NONE, Local(introspection::getkeys), "loading stale", "Picks the keys out of a command"),
    row("command|help",     2, NONE, Local(introspection::help),    "loading stale", "Lists the subcommands"),
];
