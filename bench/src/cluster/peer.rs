//! `bench/rostl`, which is built for this very processor and runs as a child.

use std::io::{BufRead, BufReader, Lines, Write};
use std::path::Path;
use std::process::{ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};

/// The child ends when this closes its input.
pub struct Peer {
    commands: ChildStdin,
    times: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    pub fn start(target: &Path) -> Result<Self> {
        let target = target.join("rostl");
        crate::site::build(&target, |cargo| {
            cargo
                .args(["--locked", "--manifest-path", "rostl/Cargo.toml"])
                .env("RUSTFLAGS", "-C target-cpu=native")
        })?;
        let mut command = Command::new(target.join("release/tacit-bench-rostl"));
        let child = command
            .arg(super::ROWS.to_string())
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (commands, times) = child.stdin.zip(child.stdout).context("the peer has no pipes")?;
        Ok(Self { commands, times: BufReader::new(times).lines() })
    }

    /// The seconds that one `sort`, `compact` or `get` takes.
    pub fn time(&mut self, command: &str) -> Result<f64> {
        writeln!(self.commands, "{command}")?;
        Ok(self.times.next().context("the peer has stopped")??.parse()?)
    }
}
