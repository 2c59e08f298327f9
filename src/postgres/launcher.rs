//! The child that prepares the data directory and then becomes PostgreSQL.
//!
//! It is this program under another name. Its standard input is the top folder of the mount.

use std::convert::Infallible;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};

use anyhow::{Context, Result, ensure};
use rustix::process::{Signal, set_parent_process_death_signal};
use serde::{Deserialize, Serialize};

use super::account::Account;
use super::data::{FOLDER, NEEDS_PASSWORD};
use super::{installation, password, settings};
use crate::terminal;

const NAME: &str = "tacit-postgres-launcher";
/// Unlike its arguments, a process's environment is private.
const VARIABLE: &str = "TACIT_LAUNCH";
/// Where a data directory is made. It gets its real name once it is whole.
const UNFINISHED: &str = ".postgres-unfinished";
const OWN_SETTINGS: &str = "tacit.conf";
/// The first version in which checksums are the default.
const CHECKSUMS_SINCE: u32 = 18;

/// What the child is to do.
#[derive(Serialize, Deserialize)]
pub struct Launch {
    pub account: Account,
    pub bin: PathBuf,
    pub major: u32,
    pub creates: bool,
    /// A new one for the role `postgres`.
    pub password: Option<String>,
    pub arguments: Vec<String>,
}

/// Returns only if this process is no launcher, or if it has failed.
pub fn run_if_invoked() -> Option<ExitCode> {
    std::env::args_os().next().filter(|name| name == NAME)?;
    let launch = || serde_json::from_str::<Launch>(&std::env::var(VARIABLE)?)?.run();
    let Err(error) = launch();
    terminal::say(format_args!("{error:#}"));
    Some(ExitCode::FAILURE)
}

impl Launch {
    /// The command that carries it out on the mount whose top folder is `top`.
    pub fn command(&self, top: OwnedFd) -> Result<Command> {
        let mut child = installation::command("/proc/self/exe");
        child.arg0(NAME).env(VARIABLE, serde_json::to_string(self)?).stdin(top);
        Ok(child)
    }

    fn run(&self) -> Result<Infallible> {
        // A dump that Linux pipes to a program ignores the limit on its size. With this it has no memory.
        fs::write("/proc/self/coredump_filter", "0").ok();
        let user = &self.account.name;
        self.account.assume().with_context(|| format!("cannot become the user {user}"))?;
        // PostgreSQL then ends all its processes at once. A change of user would clear this.
        set_parent_process_death_signal(Some(Signal::QUIT))?;
        // Every process of PostgreSQL inherits the descriptor, so the path holds in each.
        let descriptor = rustix::io::dup(io::stdin())?;
        let top = PathBuf::from(format!("/proc/self/fd/{}", descriptor.as_raw_fd()));
        if self.creates {
            self.create(&top).context("cannot make the database")?;
        }
        let data = top.join(FOLDER);
        fs::write(data.join(OWN_SETTINGS), settings::DEFAULTS.to_owned() + self.compression()?)?;
        let rules = data.join("pg_hba.conf");
        ensure!(
            !settings::may_trust_clients(&String::from_utf8_lossy(&fs::read(&rules)?)),
            "pg_hba.conf has the method trust or an include, which could admit clients with no password. \
             Remove that line"
        );
        if let Some(password) = &self.password {
            self.set_password(&data, password).context("cannot set the password")?;
        }
        let mut postgres = self.program("postgres");
        postgres.arg("-D").arg(data).arg(format!("--hba_file={}", rules.display()));
        Err(postgres.args(&self.arguments).exec().into())
    }

    fn program(&self, name: &str) -> Command {
        let mut program = installation::command(self.bin.join(name));
        program.stdin(Stdio::null()).stdout(Stdio::null());
        program
    }

    fn compression(&self) -> Result<&'static str> {
        let [best, usual] = settings::COMPRESSION;
        // It checks its arguments first, and with an empty configuration needs no data directory.
        let mut probe = self.program("postgres");
        probe.args(["-D", "/", "--config_file=/dev/null", "-c", best, "-C", "wal_compression"]);
        Ok(if probe.stderr(Stdio::null()).status()?.success() { best } else { usual })
    }

    fn create(&self, top: &Path) -> Result<()> {
        let data = top.join(UNFINISHED);
        if data.try_exists()? {
            fs::remove_dir_all(&data)?;
        }
        let mut initdb = self.program("initdb");
        initdb.arg("--pgdata").arg(&data).args([
            "--username=postgres",
            "--auth=reject",
            "--no-sync",
        ]);
        // An index must keep its order on a machine with another C library.
        initdb.args(["--encoding=UTF8", "--locale=C", "--lc-ctype=C.UTF-8"]);
        // The store verifies each block already. With checksums, a query that sets hint bits writes WAL.
        initdb.args((self.major >= CHECKSUMS_SINCE).then_some("--no-data-checksums"));
        ensure!(initdb.status()?.success(), "initdb failed");
        let mut config = File::options().append(true).open(data.join("postgresql.conf"))?;
        writeln!(config, "include '{OWN_SETTINGS}'")?;
        fs::write(data.join("pg_hba.conf"), settings::CLIENT_AUTHENTICATION)?;
        fs::write(data.join(NEEDS_PASSWORD), "")?;
        // Calls are stored in order, so a crash leaves this name on all of it or on nothing.
        Ok(fs::rename(data, top.join(FOLDER))?)
    }

    /// Single-user mode has no port, and asks for no password.
    fn set_password(&self, data: &Path, password: &str) -> Result<()> {
        let mut single = self.program("postgres");
        single.args(["--single", "-D"]).arg(data).args(&self.arguments);
        // The server that starts next syncs, and so stores this too. A crash loses only the latest calls.
        single.args(["--fsync=off", "--exit_on_error=on", "--password_encryption=scram-sha-256"]);
        // Its messages reach the terminal if it fails, and must not quote the statement.
        single.args(["--log_min_messages=fatal", "--log_min_error_statement=panic"]);
        single.args(["--log_statement=none", "--log_min_duration_statement=-1"]);
        let mut child = single.arg("template1").stdin(Stdio::piped()).spawn()?;
        let statement = password::statement(password);
        let sent = child.stdin.take().map(|mut input| input.write_all(statement.as_bytes()));
        ensure!(child.wait()?.success(), "PostgreSQL failed");
        Ok(sent.transpose().map(drop)?)
    }
}
