//! The rows of the group `scripting`.

use super::{NONE, THEN_COUNTED, row};
use crate::commands::Handler::{Container, Data, Local};
use crate::commands::{Spec, introspection, scripts};

const EVAL: &str = "noscript stale skip_monitor no_mandatory_keys movablekeys";
const EVAL_RO: &str = "readonly noscript stale skip_monitor no_mandatory_keys movablekeys";

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[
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
    row("script|kill",    2, NONE,         Local(scripts::kill),       "noscript allow_busy", "Answers that no script is running")
        .differs("Always `NOTBUSY`: the server itself stops a script that runs too long."),
    row("script|help",    2, NONE,         Local(introspection::help), "loading stale", "Lists the subcommands"),
];
