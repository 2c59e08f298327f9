//! What the commands tell the user. Standard output carries results only.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use tacit_db::{Info, Stats, Step};
use tracing::Level;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum LogFormat {
    /// Lines for a person.
    #[default]
    Text,
    /// One object on each line, with `timestamp`, `level` and `message`.
    Json,
}

static IS_JSON: AtomicBool = AtomicBool::new(false);

/// Sends the log to standard error.
pub fn start_logging(format: LogFormat) {
    IS_JSON.store(format == LogFormat::Json, Ordering::Relaxed);
    let no_colour = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    let lines = match format {
        LogFormat::Text => lines.with_ansi(io::stderr().is_terminal() && !no_colour).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    // The cloud client's retries end in an error of Tacit's own, or in nothing.
    // The FUSE library's warnings are of requests that need no answer, and may name files.
    // It also reports each answer that comes after the kernel has dropped its request, as at an unmount.
    let quiet = [
        ("object_store", LevelFilter::ERROR),
        ("fuser", LevelFilter::ERROR),
        ("fuser::reply", LevelFilter::OFF),
    ];
    tracing_subscriber::registry()
        .with(lines)
        .with(Targets::new().with_default(Level::INFO).with_targets(quiet))
        .init();
}

/// Writes a line to standard error, or an event if that is JSON. Unlike `eprintln!`, it survives a closed pipe.
fn tell(line: impl Display, event: impl FnOnce()) {
    if IS_JSON.load(Ordering::Relaxed) {
        event();
    } else {
        io::stderr().write_all(format!("{line}\n").as_bytes()).ok();
    }
}

/// Says how the command is doing.
pub fn say(line: impl Display) {
    tell(&line, || tracing::info!("{line}"));
}

/// Points out something that does not stop the command.
pub fn warn(line: impl Display) {
    tell(format_args!("warning: {line}"), || tracing::warn!("{line}"));
}

/// Says what has stopped it.
pub fn fail(error: &anyhow::Error) {
    tell(format_args!("error: {error:#}"), || tracing::error!("{error:#}"));
}

/// Says what a new store will take, which for a small one is many times its capacity.
pub fn say_bucket_size(info: &Info) {
    let growth = info
        .grows_to
        .map_or("", |_| " It doubles by itself as it fills, and the provider sees when.");
    say(format_args!("Its buckets will take {}.{growth}", size(info.bucket_bytes)));
}

/// Says where the key is, and why that matters.
pub fn say_where_the_key_is(path: &Path) {
    say(format_args!("The key is in {}", path.display()));
    say(
        "Keep a copy away from the store, or what `tacit key show` prints: losing the key loses the data.",
    );
}

/// Tells the user if the store was opened on trust, and when what it shows was last written.
pub fn warn_if_unpinned(pinned: bool, last_written: Option<u64>) {
    if !pinned {
        warn(tacit_db::rollback_warning(last_written));
    }
}

/// The reader of the output closed it, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("the output was closed")]
pub struct ReaderLeft;

/// Explains a failure to write a command's results.
pub fn output_error(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::BrokenPipe => anyhow::Error::msg(ReaderLeft),
        _ => anyhow::Error::new(error).context("cannot write the output"),
    }
}

/// A progress bar on standard error, drawn only on a terminal and gone once it is dropped.
pub fn progress(action: &'static str, total: u64) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg} {wide_bar} {percent:>3}%, {eta} left")
        .unwrap_or_else(|_| ProgressStyle::default_bar());
    let bar = ProgressBar::new(total).with_style(style);
    bar.with_message(action).with_finish(ProgressFinish::AndClear)
}

/// The same for each step of the work on a whole store.
pub fn watcher() -> impl Fn(Step, u64, u64) + Sync {
    let bar = progress("", 0);
    move |step, done, total| {
        bar.set_message(match step {
            Step::Copying => "Copying",
            Step::Packing => "Packing",
            Step::Writing => "Writing",
            Step::Rotating => "Sealing anew",
            Step::Relabelling => "Giving new labels",
            _ => "Reading",
        });
        bar.set_length(total);
        bar.set_position(done);
    }
}

/// The same for work that takes an unknown number of evictions.
pub fn evictions(action: &'static str) -> impl FnMut(&Stats) {
    let (spinner, mut first) =
        (ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear), None);
    move |stats| {
        let done = stats.evictions.saturating_sub(*first.get_or_insert(stats.evictions));
        spinner.set_message(format!("{action}: {} rewritten", count(done, "path")));
        spinner.tick();
    }
}

/// A number of bytes, such as `384.0 MiB`.
pub fn size(bytes: u64) -> impl Display {
    ByteSize(bytes).display().iec()
}

/// A number of things, such as `1 record` or `2,000 records`.
pub fn count(number: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number), if number == 1 { "" } else { "s" })
}
