//! `tacit key`.

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use tacit_db::{RecoveryKey, Vault};

use crate::globals;
use crate::options::Store;
use crate::passphrase::{Source, read_secret};
use crate::terminal::{self, say};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print the recovery key. With it and the store or a backup, nothing else is needed.
    Show(Store),
    /// Make this machine's key file from the recovery key. STORE may be a place of backups.
    Recover {
        #[command(flatten)]
        store: Store,
        /// A file with the recovery key [default: standard input].
        #[arg(long, value_name = "FILE")]
        from: Option<PathBuf>,
        /// Ask at the terminal for a passphrase for the new file.
        #[arg(long)]
        ask_passphrase: bool,
    },
    /// Set, change or remove the passphrase of this machine's key file.
    Passphrase {
        #[command(flatten)]
        store: Store,
        /// A file whose first line is the new passphrase [default: ask at the terminal].
        #[arg(long, value_name = "FILE", conflicts_with_all = ["new_passphrase_command", "remove"])]
        new_passphrase_file: Option<PathBuf>,
        /// A shell command that prints it.
        #[arg(long, value_name = "COMMAND", conflicts_with = "remove")]
        new_passphrase_command: Option<String>,
        /// Leave the key with no passphrase.
        #[arg(long)]
        remove: bool,
    },
    /// Replace the master key, and print the new recovery key. Stop the server first.
    Rotate(Store),
}

/// A key that nobody got is a failure, even if it is the reader that left.
fn print(key: &RecoveryKey) -> Result<()> {
    let mut out = io::stdout().lock();
    writeln!(out, "{}", *key.text())
        .and_then(|()| out.flush())
        .context("cannot print the recovery key")?;
    say(
        "Keep this recovery key on paper, away from the store. It opens the data with no passphrase.",
    );
    Ok(())
}

fn read_recovery_key(from: Option<&PathBuf>) -> Result<RecoveryKey> {
    let text = match from.filter(|path| *path != "-") {
        Some(path) => read_secret(File::open(path), &path.display().to_string())?,
        None if io::stdin().is_terminal() => {
            say("Type the recovery key, on one line:");
            let mut line = zeroize::Zeroizing::new(String::with_capacity(1024));
            io::stdin().read_line(&mut line).context("cannot read the recovery key")?;
            line
        }
        None => read_secret(Ok(io::stdin()), "the recovery key")?,
    };
    Ok(text.parse()?)
}

pub fn run(command: &Command) -> Result<()> {
    match command {
        Command::Show(store) => print(&store.vault()?.recovery_key()?)?,
        Command::Recover { store, from, ask_passphrase } => {
            let vault = Vault::new(store.location.clone(), globals::home_asking(*ask_passphrase)?)?;
            let path = vault.recover_key(&read_recovery_key(from.as_ref())?)?;
            say(format_args!(
                "The key is in {}. It has a passphrase only if you gave one now.",
                path.display()
            ));
        }
        Command::Passphrase { store, new_passphrase_file, new_passphrase_command, remove } => {
            let source = Source::new(new_passphrase_file.clone(), new_passphrase_command.clone());
            store.vault()?.change_passphrase(|| (!remove).then(|| source.fresh()).transpose())?;
            say(if *remove {
                "The key file has no passphrase."
            } else {
                "The key file has the new passphrase. Older copies of it, and the recovery key, still open the store."
            });
        }
        Command::Rotate(store) => {
            let mut is_shown = false;
            let show = |key: &RecoveryKey| print(key).map(|()| is_shown = true);
            let is_new = match store.vault()?.rotate_key(show, &terminal::watcher()) {
                Err(error) if is_shown => {
                    return Err(error.context("the rotation has not finished. Keep both recovery keys, and run this again"));
                }
                rotated => rotated?,
            };
            if !is_new {
                say(
                    "That finished a rotation that had begun earlier. To replace this key too, run it again.",
                );
            }
            say(
                "The old key opens nothing current. Take a new backup, and give other machines the new key with `tacit key recover`.",
            );
        }
    }
    Ok(())
}
