//! `tacit hash-password`.

use std::io::{self, IsTerminal, Read, Write};

use anyhow::{Context, Result, ensure};
use tacit_resp::{MAX_PASSWORD_BYTES, hash_password};

use crate::terminal;

pub fn run() -> Result<()> {
    ensure!(
        !io::stdin().is_terminal(),
        "a password typed here would show on the screen. Pipe it in, as in: read -rs p && printf \
         %s \"$p\" | tacit hash-password"
    );
    let mut input = Vec::new();
    let read = io::stdin().take(2 * MAX_PASSWORD_BYTES as u64).read_to_end(&mut input);
    read.context("cannot read the password")?;
    let hash = hash_password(password_in(&input)?).context("cannot hash the password")?;
    writeln!(io::stdout(), "{hash}").map_err(terminal::output_error)
}

/// The one line of `input`, without what an editor or `echo` puts around it.
fn password_in(input: &[u8]) -> Result<&[u8]> {
    let mut line = input.strip_prefix("\u{feff}".as_bytes()).unwrap_or(input);
    while let [rest @ .., b'\r' | b'\n'] = line {
        line = rest;
    }
    ensure!(!line.is_empty(), "standard input holds no password");
    ensure!(
        line.len() <= MAX_PASSWORD_BYTES,
        "the password is longer than the limit of 4,096 bytes"
    );
    let text = str::from_utf8(line).context("the password is not UTF-8 text")?;
    ensure!(!text.contains(['\r', '\n']), "standard input holds more than one line");
    Ok(line)
}
