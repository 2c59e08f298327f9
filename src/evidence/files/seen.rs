//! What a store sees of one read of a file, taken from a trace while it is written.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use tacit_audit::{Cue, Event, Line, Request};

/// How often the trace is looked at, and after how many looks in a row with no news it is given up.
const POLL: Duration = Duration::from_millis(2);
const MOST_POLLS: u32 = 30_000;

/// One record of the log, and the reads that follow it. Times are in microseconds.
#[derive(Clone, Copy, Default)]
pub struct Batch {
    pub accesses: u64,
    pub record_bytes: u64,
    /// When the record left, and how long that was after the store's last answer and its deadline.
    pub sent: u64,
    pub wait: u64,
    pub lateness: u64,
    /// The time from then until its reads left, and from those to the next record.
    pub to_reads: u64,
    pub to_next: u64,
}

/// The requests from one silence to the next.
#[derive(Default)]
pub struct Seen {
    pub requests: u64,
    /// The bytes that they write, and those of the ranges or the one object that they read.
    pub bytes: u64,
    pub batches: Vec<Batch>,
}

impl Seen {
    pub fn accesses(&self) -> u64 {
        self.batches.iter().map(|batch| batch.accesses).sum()
    }

    fn of(lines: &[Line]) -> Self {
        let (mut seen, mut next, mut due, mut answered) = (Self::default(), 0, None, None);
        for &Line { at, ref event } in lines {
            seen.requests += u64::from(matches!(event, Event::Request(_)));
            let since = |time: Option<u64>| at.saturating_sub(time.unwrap_or(at));
            match (event, seen.batches.last_mut()) {
                // A cue has nothing that the store cannot work out from the sizes and the times.
                (Event::Cue(Cue::Record(counts)), _) => {
                    next = u64::from(counts.batch.reads) + u64::from(counts.batch.writes);
                    due = counts.tick.map(|(due, _)| due);
                }
                (Event::Answer, _) => answered = Some(at),
                (&Event::Request(Request::Append(_, bytes)), last) => {
                    if let Some(last) = last {
                        last.to_next = since(Some(last.sent + last.to_reads));
                    }
                    seen.bytes += bytes;
                    seen.batches.push(Batch {
                        accesses: next,
                        record_bytes: bytes,
                        sent: at,
                        wait: since(answered),
                        lateness: since(due),
                        ..Batch::default()
                    });
                }
                (Event::Request(Request::Ranges(all)), Some(last)) => {
                    last.to_reads = since(Some(last.sent));
                    seen.bytes +=
                        all.iter().map(|it| it.len * it.offsets.len() as u64).sum::<u64>();
                }
                (Event::Request(Request::Create(_, bytes)), _) => seen.bytes += bytes,
                _ => {}
            }
        }
        seen
    }
}

/// A trace that a server is writing.
pub struct Tail {
    file: BufReader<File>,
    /// The part of a line that has been written so far.
    line: Vec<u8>,
}

impl Tail {
    pub fn open(trace: &Path) -> Result<Self> {
        Ok(Self { file: BufReader::new(File::open(trace)?), line: Vec::new() })
    }

    /// Waits until the store is silent, and returns what it has seen since the last call.
    pub fn until_silent(&mut self) -> Result<Seen> {
        let (mut lines, mut polls) = (Vec::<Line>::new(), 0);
        let is_open = |line: &Line| match line.event {
            Event::Cue(Cue::Record(counts)) => Some(counts.batch != Default::default()),
            _ => None,
        };
        // The last record of an epoch or of a burst has no intent.
        while polls < 2 || lines.iter().rev().find_map(is_open) == Some(true) {
            ensure!(polls < MOST_POLLS, "the trace stops in the middle of a read");
            std::thread::sleep(POLL);
            polls += 1;
            while self.file.read_until(b'\n', &mut self.line)? > 0 && self.line.ends_with(b"\n") {
                lines.push(serde_json::from_slice(&std::mem::take(&mut self.line))?);
                polls = 0;
            }
        }
        Ok(Seen::of(&lines))
    }
}
