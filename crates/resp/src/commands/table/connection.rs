//! The rows of the group `connection`.

use super::{NONE, row};
use crate::commands::Handler::{Container, Control, Local};
use crate::commands::{Spec, client, connection, introspection};
use crate::plan::Plan;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
    row("hello",          -1, NONE, Local(connection::hello),   "noscript loading stale fast no_auth allow_busy", "Chooses the protocol and describes the server"),
    row("auth",           -2, NONE, Local(connection::auth),    "noscript loading stale fast no_auth allow_busy", "Logs in as a user")
        .differs("Users come from the config file. On a server that has users, AUTH and HELLO with AUTH are refused inside MULTI and BEGIN."),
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
    row("client|list",    -2, NONE, Local(client::list),        "admin noscript loading stale", "Describes the open connections")
        .differs("A user with key patterns sees only that user's connections."),
    row("client|help",     2, NONE, Local(introspection::help), "loading stale", "Lists the subcommands"),
];
