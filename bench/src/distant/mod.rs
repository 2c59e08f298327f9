//! Stores that are far away or slow, with no local copy and with a whole one.

pub mod round_trips;
pub mod slow_stores;

use std::time::Duration;

use anyhow::{Context, Result};
use tacit_harness::{Client, Process, Tacit};

use crate::scaling::load::warm;

/// About what S3 takes for a small request.
const ROUND_TRIP: Duration = Duration::from_millis(30);
const COPY_SIZE: &str = "TACIT_CACHE_SIZE";

/// How much of its store a server keeps on its own disk.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum LocalCopy {
    None,
    Whole,
}

impl LocalCopy {
    /// Those to measure. Turning the copy off for the benchmark leaves the whole one out.
    fn all() -> &'static [Self] {
        let is_off = std::env::var_os(COPY_SIZE).is_some_and(|size| size == "0");
        if is_off { &[Self::None] } else { &[Self::None, Self::Whole] }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::None => "No copy",
            Self::Whole => "Whole copy",
        }
    }

    /// Another machine for the same store, so that no copy is left from an earlier run.
    fn machine(self, first: &Tacit) -> Tacit {
        first.on_another_machine().with_variables((self == Self::None).then_some((COPY_SIZE, "0")))
    }

    pub fn wait_for(self, server: &mut Process) -> Result<()> {
        if self == Self::Whole {
            server.wait_for_line("the local copy is whole").context("the server stopped")?;
        }
        Ok(())
    }
}

/// Makes a store of these sizes, with the keys `key:0` to `key:999` and every bucket written.
fn make_store(near: &Tacit, sizes: &[&str]) -> Result<()> {
    let server = near.serve(&[&["--create", "--reply-limit=100s"], sizes].concat());
    warm(&mut Client::connect(server.port()), 1)?;
    server.stop();
    Ok(())
}

/// A table with two figures for each kind of copy.
fn print_header(first: &[&str], figures: [&str; 2]) {
    let of_copy = |copy: &LocalCopy| figures.map(|figure| format!("{}: {figure}", copy.name()));
    let figures: Vec<_> = LocalCopy::all().iter().flat_map(of_copy).collect();
    println!("| {} | {} |", first.join(" | "), figures.join(" | "));
    println!("|{}{}", "---|".repeat(first.len()), "--:|".repeat(figures.len()));
}
