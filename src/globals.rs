//! What every command takes: the config file, the passphrase and the form of the log.

use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use anyhow::{Result, ensure};
use tacit_db::{Home, Location, Purpose};
use tacit_resp::{Config, ConfigFile};

use crate::exit::Exit;
use crate::options::parse_size;
use crate::passphrase::Source;
use crate::terminal::{self, LogFormat};

#[derive(clap::Args)]
#[command(next_help_heading = "For every command")]
pub struct Globals {
    /// A TOML file with flags, and with TLS, users and the audit log.
    #[arg(long, global = true, value_name = "FILE")]
    config: Option<PathBuf>,
    /// A file whose first line is the key's passphrase. A new key gets that passphrase.
    #[arg(long, global = true, value_name = "FILE", conflicts_with = "passphrase_command")]
    passphrase_file: Option<PathBuf>,
    /// A shell command that prints it.
    #[arg(long, global = true, value_name = "COMMAND")]
    passphrase_command: Option<String>,
    /// The folder for the local copy and the index. Deleting it loses nothing [default: tacit in the
    /// platform's cache folder].
    #[arg(long, global = true, value_name = "DIR")]
    cache: Option<PathBuf>,
    /// Room there for a local copy of the store. 0 turns it off [default: a tenth of the free disk, and
    /// none for a directory].
    #[arg(long, global = true, value_name = "SIZE", value_parser = parse_size)]
    cache_size: Option<u64>,
    /// How messages are written to standard error.
    #[arg(long, global = true, value_enum, value_name = "FORMAT")]
    #[arg(default_value_t, ignore_case = true)]
    log_format: LogFormat,
}

static ADOPTED: OnceLock<(Source, Option<ConfigFile>)> = OnceLock::new();
static CACHE: OnceLock<(Option<PathBuf>, Option<u64>)> = OnceLock::new();

impl Globals {
    /// Makes them this process's.
    pub fn install(self, file: Option<ConfigFile>) -> Result<()> {
        terminal::start_logging(self.log_format);
        ensure!(
            std::env::var_os("TACIT_PASSPHRASE").is_none_or(|it| it.is_empty()),
            Exit::Usage.because("TACIT_PASSPHRASE is not read, since other programs may see it. Set TACIT_PASSPHRASE_FILE")
        );
        CACHE.get_or_init(|| (self.cache, self.cache_size));
        ADOPTED.get_or_init(|| (Source::new(self.passphrase_file, self.passphrase_command), file));
        Ok(())
    }
}

/// This machine's trusted folder. With `asks`, a new key gets a passphrase from the terminal if from nowhere else.
pub fn home_asking(asks: bool) -> Result<Home> {
    let home =
        CACHE.get().into_iter().flat_map(|it| &it.0).fold(Home::from_env()?, Home::with_cache);
    Ok(home.with_passphrases(Arc::new(move |purpose| match ADOPTED.get() {
        Some((source, _)) if purpose == Purpose::Open => source.existing(),
        Some((source, _)) if asks || source.is_given() => source.fresh().map(Some),
        _ => Ok(None),
    })))
}

/// The same, where nothing was asked for.
pub fn home() -> Result<Home> {
    home_asking(false)
}

/// The room for a local copy, if it was given.
pub fn cache_size() -> Option<u64> {
    CACHE.get()?.1
}

/// The TLS, users and audit log of a server of `store`.
pub fn access(store: &Location) -> Result<Config> {
    let file = ADOPTED.get().and_then(|(_, file)| file.as_ref());
    let config = file.map_or_else(|| Ok(Config::default()), |file| Config::load(file, store));
    config.map_err(|error| Exit::Usage.because(error).into())
}
