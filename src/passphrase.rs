//! Getting a secret from a file, a command or the terminal.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use tacit_db::Passphrase;
use tacit_log::{Error, Result};
use zeroize::Zeroizing;

const LONGEST: usize = 64 << 10;

/// Where a passphrase comes from. It is fetched once, since a file may be a pipe.
pub struct Source {
    file: Option<PathBuf>,
    command: Option<String>,
    fetched: OnceLock<Result<Option<Passphrase>>>,
}

/// Reads a short secret, which `name` stands for in an error.
pub fn read_secret(from: io::Result<impl Read>, name: &str) -> Result<Zeroizing<String>> {
    let mut text = Zeroizing::new(String::with_capacity(LONGEST + 1));
    match from.and_then(|from| from.take(LONGEST as u64 + 1).read_to_string(&mut text)) {
        Ok(..=LONGEST) => Ok(text),
        Ok(_) => Err(Error::Key(format!("{name} is longer than the limit of 64 KiB"))),
        Err(error) => Err(Error::Key(format!("cannot read {name}: {error}"))),
    }
}

fn prompt(question: &str) -> Result<Zeroizing<String>> {
    let typed = rpassword::prompt_password(question).map(Zeroizing::new);
    typed.map_err(|error| Error::Key(format!("cannot read from the terminal: {error}")))
}

fn run(command: &str) -> Result<Zeroizing<String>> {
    let failed =
        |why: &dyn std::fmt::Display| Error::Key(format!("the passphrase command failed: {why}"));
    let child = Command::new("sh")
        .args(["-c", command])
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .spawn();
    let mut child = child.map_err(|error| failed(&error))?;
    let text = read_secret(
        child.stdout.take().ok_or(io::ErrorKind::BrokenPipe.into()),
        "the passphrase command's output",
    );
    let status = child.wait().map_err(|error| failed(&error))?;
    text.and_then(|text| if status.success() { Ok(text) } else { Err(failed(&status)) })
}

impl Source {
    pub fn new(file: Option<PathBuf>, command: Option<String>) -> Self {
        Self { file, command, fetched: OnceLock::new() }
    }

    pub fn is_given(&self) -> bool {
        self.file.is_some() || self.command.is_some()
    }

    /// The passphrase that a key has, if there is any way to get it.
    pub fn existing(&self) -> Result<Option<Passphrase>> {
        let fetch = || {
            let text = match (&self.file, &self.command) {
                (Some(path), _) => read_secret(File::open(path), &path.display().to_string())?,
                (_, Some(command)) => run(command)?,
                _ if io::stderr().is_terminal() => prompt("Passphrase: ")?,
                _ => return Ok(None),
            };
            Passphrase::new(&text).map(Some)
        };
        self.fetched.get_or_init(fetch).clone()
    }

    /// One that a key is to get. At a terminal it is typed twice.
    pub fn fresh(&self) -> Result<Passphrase> {
        if self.is_given() || !io::stderr().is_terminal() {
            let none = || {
                Error::Key("there is no terminal to ask at. Give the new passphrase by a file or a command".into())
            };
            return self.existing()?.ok_or_else(none);
        }
        let typed = prompt("New passphrase: ")?;
        let passphrase = Passphrase::new(&typed)?;
        let differ = || Error::Key("the two passphrases differ. Nothing was changed".into());
        (typed == prompt("The same again: ")?).then_some(passphrase).ok_or_else(differ)
    }
}
