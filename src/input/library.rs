//! Libraries of Lua functions, which are imported only if they compile.

use anyhow::{Result, anyhow};
use tacit_db::{Bytes, Portable};
use tacit_lua::{Limits, Sandbox};

use super::{one_line, quoted};

/// The library that has this code, under the name that the code gives itself.
pub fn compile(code: Bytes) -> Result<Portable> {
    let library = Sandbox::new(Limits::default()).compile_library(&code).map_err(|reply| {
        let heading = code.split(|&byte| byte == b'\n').next().unwrap_or_default();
        let reply = String::from_utf8_lossy(&reply);
        let cause = one_line(reply.trim_start_matches("ERR "));
        anyhow!("the library that starts with {} does not load: {cause}", quoted(heading))
    })?;
    Ok(Portable::Library { name: library.name().to_owned().into(), code })
}
