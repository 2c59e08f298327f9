//! A TOML file, and errors that name its lines.

use std::fmt::Display;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

/// The text of a config file. It is read once, since it may be a pipe.
pub struct ConfigFile {
    /// Where it is.
    pub path: PathBuf,
    /// What it says.
    pub text: Zeroizing<String>,
}

impl ConfigFile {
    /// The tables that [`Config::load`](crate::Config::load) takes.
    pub const TABLES: [&str; 3] = ["tls", "users", "audit"];

    /// Reads the file.
    pub fn read(path: &Path) -> io::Result<Self> {
        Ok(Self {
            path: path.to_owned(),
            text: tacit_net::read_text(path).map_err(io::Error::other)?,
        })
    }

    /// The parser's error, with its line and without the value.
    pub fn syntax_fault(&self, error: &toml::de::Error) -> io::Error {
        self.fault(error.span().unwrap_or_default(), without_value(error.message()))
    }

    /// An error at these bytes of the text.
    pub fn fault(&self, place: Range<usize>, cause: impl Display) -> io::Error {
        let line = 1 + self.text.bytes().take(place.start).filter(|&byte| byte == b'\n').count();
        io::Error::other(format!("{}, line {line}: {cause}", self.path.display()))
    }
}

/// The parser's message, less the value of the wrong type, which may be a password.
fn without_value(message: &str) -> String {
    let quotes_value = ["invalid type", "invalid value"].iter().any(|s| message.starts_with(s));
    match message.rsplit_once(", expected ") {
        Some((_, "a map")) if quotes_value => "expected a table such as [users.NAME]".to_owned(),
        Some((_, "a sequence")) if quotes_value => r#"expected a list such as ["chart:*"]"#.into(),
        Some((_, expected)) if quotes_value => format!("expected {expected}"),
        _ => message.replace(char::is_control, " "),
    }
}
