//! A peer that runs as a child, and answers each line with a figure.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result};

/// The child ends when its input is closed, which waiting for it does too.
pub struct Peer {
    name: &'static str,
    pub child: Child,
    figures: Lines<BufReader<ChildStdout>>,
}

impl Peer {
    pub fn start(name: &'static str, command: &mut Command) -> Result<Self> {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let figures = child.stdout.take().context("the peer has no pipes")?;
        Ok(Self { name, child, figures: BufReader::new(figures).lines() })
    }

    pub fn ask(&mut self, line: &str) -> Result<f64> {
        writeln!(self.child.stdin.as_ref().context("the peer has no pipes")?, "{line}")?;
        Ok(self.figures.next().with_context(|| format!("{} has stopped", self.name))??.parse()?)
    }
}
