//! The versions of PostgreSQL that this machine has.

use std::ffi::OsStr;
use std::ops::RangeInclusive;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use super::account::Account;
use crate::terminal;

const SUPPORTED: RangeInclusive<u32> = 15..=18;
/// All that PostgreSQL gets of the environment, which has the store's credentials.
const PASSED_ON: [&str; 3] = ["PATH", "LD_LIBRARY_PATH", "TZ"];

pub struct Installation {
    /// The folder of `postgres` and `initdb`.
    pub bin: PathBuf,
    pub major: u32,
}

/// A command for a program of PostgreSQL's, or one that starts it.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    let variables = PASSED_ON.into_iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    command.env_clear().envs(variables).current_dir("/");
    command
}

impl Installation {
    fn at(bin: &Path, account: &Account) -> Result<Self> {
        ensure!(bin.join("initdb").is_file(), "it has no initdb");
        let mut postgres = command(bin.join("postgres"));
        let output = postgres.arg("--version").uid(account.uid).gid(account.gid).output();
        let output = output.with_context(|| {
            format!("the user {} cannot run it. Install it where that user can", account.name)
        })?;
        let major = major_version(&String::from_utf8_lossy(&output.stdout)).with_context(|| {
            format!("it gives no version: {}", String::from_utf8_lossy(&output.stderr).trim())
        })?;
        ensure!(SUPPORTED.contains(&major), "it has version {major}");
        Ok(Self { bin: bin.to_owned(), major })
    }
}

/// Reads `postgres (PostgreSQL) 15.14 (Debian 15.14-0+deb12u1)`.
fn major_version(line: &str) -> Option<u32> {
    line.split(' ').nth(2)?.split(|letter: char| !letter.is_ascii_digit()).next()?.parse().ok()
}

/// Those on the `PATH`, and then those of Debian and Red Hat, newest first.
fn usual_folders() -> Vec<PathBuf> {
    let mut folders: Vec<_> =
        std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default()).collect();
    for major in SUPPORTED.rev() {
        folders.push(format!("/usr/lib/postgresql/{major}/bin").into());
        folders.push(format!("/usr/pgsql-{major}/bin").into());
    }
    folders
}

fn how_to_install(major: Option<u32>) -> String {
    let (debian, conda) = match major {
        Some(major) => (format!("-{major}"), format!("={major}")),
        None => Default::default(),
    };
    format!(
        "Install Debian's package postgresql{debian}, or conda-forge's postgresql{conda}. If it is not \
         on the PATH, give its folder as --postgres-bin"
    )
}

/// One or more, the preferred first.
pub struct Installations(Vec<Installation>);

impl Installations {
    /// Those that `account` can run: in the given folder, or else in the usual ones.
    pub fn find(given: Option<&Path>, account: &Account) -> Result<Self> {
        let folders = given.map_or_else(usual_folders, |given| vec![given.to_owned()]);
        let programs = folders.iter().filter_map(|it| it.join("postgres").canonicalize().ok());
        let mut found: Vec<Installation> = Vec::new();
        for program in programs.filter(|program| program.is_file()) {
            let bin = program.parent().unwrap_or(&program);
            match Installation::at(bin, account) {
                Ok(it) if found.iter().any(|earlier| earlier.major == it.major) => {}
                Ok(it) => found.push(it),
                Err(error) => terminal::warn(format_args!(
                    "the PostgreSQL in {} is passed over: {error:#}",
                    bin.display()
                )),
            }
        }
        let (oldest, newest) = SUPPORTED.into_inner();
        let place = given.map_or("on this machine".into(), |it| format!("in {}", it.display()));
        ensure!(
            !found.is_empty(),
            "there is no usable PostgreSQL {oldest} to {newest} {place}. {}",
            how_to_install(None)
        );
        Ok(Self(found))
    }

    /// The one for a database that this major version wrote, or for a new one.
    pub fn for_database(&self, major: Option<u32>) -> Result<&Installation> {
        if let Some(found) = self.0.iter().find(|it| major.is_none_or(|major| it.major == major)) {
            return Ok(found);
        }
        let others: Vec<_> = self.0.iter().map(|it| it.major.to_string()).collect();
        bail!(
            "PostgreSQL {} wrote this database, and version {} cannot open it. The data is unchanged. {}",
            major.unwrap_or_default(),
            others.join(" or "),
            how_to_install(major)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_major_version_is_read_from_any_build() {
        for (line, major) in [
            ("postgres (PostgreSQL) 15.14 (Debian 15.14-0+deb12u1)\n", Some(15)),
            ("postgres (PostgreSQL) 18.0\n", Some(18)),
            ("postgres (PostgreSQL) 19beta1\n", Some(19)),
            ("", None),
        ] {
            assert_eq!(major_version(line), major, "{line}");
        }
    }

    #[test]
    fn a_database_gets_the_version_that_wrote_it() {
        let all =
            Installations([18, 15].map(|major| Installation { bin: "/".into(), major }).into());
        let chosen = [None, Some(15)].map(|major| all.for_database(major).unwrap().major);
        assert_eq!(chosen, [18, 15]);
        let refusal = all.for_database(Some(16)).err().unwrap().to_string();
        assert!(refusal.contains("postgresql-16") && refusal.contains("18 or 15"), "{refusal}");
    }
}
