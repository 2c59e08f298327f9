//! `tacit audit`.

use std::fs::File;
use std::io::{self, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use tacit_audit::{Audit, Report, read_lines};

use crate::terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A file that `tacit serve --trace` wrote.
    trace: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let report = audit(&args.trace)?;
    let printed = io::stdout().write_all(report.to_string().as_bytes());
    ensure!(report.failures().is_empty(), "the trace fails the audit");
    printed.map_err(terminal::output_error)
}

fn audit(path: &Path) -> Result<Report> {
    let check = || {
        let mut audit = Audit::default();
        read_lines(BufReader::new(File::open(path)?), |number, line| audit.take(number, line))?;
        audit.report()
    };
    check().with_context(|| format!("cannot audit {}", path.display()))
}
