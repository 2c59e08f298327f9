//! Libraries of Lua functions, which are imported only if they compile and their names are free.

use std::collections::{HashMap, HashSet};

use anyhow::{Result, anyhow, bail, ensure};
use tacit_db::{Bytes, Db, Error, Portable, gather};
use tacit_lua::{Library, Limits, Sandbox};

use super::{one_line, quoted};

/// The library that has this code, under the name that the code gives itself.
pub fn compile(code: Bytes) -> Result<Portable> {
    Ok(Portable::Library { name: load(&code)?.name().to_owned().into(), code })
}

fn load(code: &[u8]) -> Result<Library> {
    Sandbox::new(Limits::default()).compile_library(code).map_err(|reply| {
        let heading = code.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let reply = String::from_utf8_lossy(&reply);
        let cause = one_line(reply.trim_start_matches("ERR "));
        anyhow!("the library that starts with {} does not load: {cause}", quoted(heading))
    })
}

/// The names that some libraries and their functions have taken.
#[derive(Default)]
pub struct Libraries {
    names: HashSet<Bytes>,
    /// Each function's library, by the function's name in lower case.
    functions: HashMap<String, Bytes>,
}

impl Libraries {
    /// Refuses a library if its name, or that of a function, is taken.
    pub fn add(&mut self, name: &Bytes, code: &[u8]) -> Result<()> {
        ensure!(
            self.names.insert(name.clone()),
            "the library {} is there twice. Keep one",
            quoted(name)
        );
        for function in load(code)?.functions() {
            if let Some(other) = self.functions.insert(function.name.to_lowercase(), name.clone()) {
                bail!(
                    "the libraries {} and {} both have the function {}. Rename one, or delete a library",
                    quoted(&other),
                    quoted(name),
                    quoted(function.name.as_bytes()),
                );
            }
        }
        Ok(())
    }

    /// Refuses them if a function's name is taken by a library of the store that they do not replace.
    pub fn check_against(mut self, db: &Db) -> Result<()> {
        if self.names.is_empty() {
            return Ok(());
        }
        let replaced = self.names.clone();
        let kept = db.transact(move |txn| {
            let names = txn.libraries().into_iter().filter(|(name, _)| !replaced.contains(name));
            gather(names.map(|(name, _)| match txn.library(&name) {
                Err(Error::Lost) => Ok(None),
                read => Ok(read?.map(|code| (name, code))),
            }))
        })?;
        kept.iter().flatten().try_for_each(|(name, code)| self.add(name, code))
    }
}
