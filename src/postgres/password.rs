//! The password of the role `postgres`.

use std::env::VarError;

use anyhow::{Result, bail};
use rand::distr::{Alphanumeric, SampleString};

use crate::exit::usage;

const VARIABLE: &str = "TACIT_POSTGRES_PASSWORD";
/// These have 142 bits, and need no escape in a URL.
const RANDOM_LETTERS: usize = 24;

pub struct Password {
    pub text: String,
    /// If so, nobody knows it until it is printed.
    pub is_random: bool,
}

impl Password {
    /// The one in the environment, or else a random one.
    pub fn choose() -> Result<Self> {
        match std::env::var(VARIABLE) {
            Ok(text) if !text.is_empty() => Ok(Self { text, is_random: false }),
            Err(VarError::NotUnicode(_)) => bail!(usage(format!("{VARIABLE} is not UTF-8"))),
            _ => {
                let text = Alphanumeric.sample_string(&mut rand::rng(), RANDOM_LETTERS);
                Ok(Self { text, is_random: true })
            }
        }
    }
}

/// The SQL that sets a password. Each byte is escaped, so none can end the string or the line.
pub fn statement(password: &str) -> String {
    let escaped: String = password.bytes().map(|byte| format!("\\x{byte:02x}")).collect();
    format!("ALTER ROLE postgres PASSWORD E'{escaped}'\n")
}
