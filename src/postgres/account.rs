//! The user whom PostgreSQL runs as.

use std::ffi::CString;

use anyhow::{Context, Result, ensure};
use nix::unistd::{self, Uid, User};
use serde::{Deserialize, Serialize};

use crate::exit::usage;
use crate::terminal;

#[derive(Clone, Serialize, Deserialize)]
pub struct Account {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
}

impl Account {
    /// The caller, unless that is root, whom PostgreSQL refuses to run as.
    pub fn choose(given: Option<&str>) -> Result<Self> {
        let own = unistd::geteuid();
        let user = match given {
            Some(name) => User::from_name(name)?
                .with_context(|| usage(format!("--run-as: there is no user named {name:?}")))?,
            None if own.is_root() => user_for_root()?,
            None => User::from_uid(own)?.with_context(|| {
                format!("PostgreSQL needs its user to have a name, and the user {own} has none")
            })?,
        };
        ensure!(!user.uid.is_root(), usage("PostgreSQL refuses to run as root"));
        ensure!(own.is_root() || user.uid == own, usage("only root can use --run-as"));
        let gid = if own.is_root() { user.gid } else { unistd::getegid() };
        Ok(Self { name: user.name, uid: user.uid.as_raw(), gid: gid.as_raw() })
    }

    pub fn is_caller(&self) -> bool {
        unistd::geteuid().as_raw() == self.uid
    }

    /// Makes this process the user's, for good.
    pub fn assume(&self) -> Result<()> {
        if !self.is_caller() {
            unistd::initgroups(&CString::new(&*self.name)?, self.gid.into())?;
            unistd::setgid(self.gid.into())?;
            unistd::setuid(Uid::from_raw(self.uid))?;
        }
        Ok(())
    }
}

fn user_for_root() -> Result<User> {
    if let Some(user) = User::from_name("postgres")? {
        return Ok(user);
    }
    let nobody = User::from_name("nobody")?;
    let nobody = nobody.context(usage("PostgreSQL refuses to run as root. Give --run-as USER"))?;
    terminal::warn(
        "there is no user postgres, so PostgreSQL runs as nobody, whose other programs can read its data. \
         Add that user, or give --run-as",
    );
    Ok(nobody)
}
