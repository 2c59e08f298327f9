//! The log of a directory store: a conditional append without locks.
//!
//! Segments are numbered files, each created exclusively with its first record inside. A segment
//! holds the records from its first up to the next segment's first, and any frames past that are
//! void. So creating the next segment is a put-if-absent on a record number.
//!
//! Only a segment's creator adds to it, under a lease: an empty file made before the segment. An
//! append counts if the lease still exists once the frame is synced. Any other writer first
//! deletes the lease, and only then reads the segment to find its end. So either it sees the
//! frame, or the creator sees that the lease is gone and must race it for the next segment.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;

use super::files::Files;
use super::frame;
use crate::{Error, Result, owner};

const FOLDER: &str = "log";
const LEASE_PREFIX: &str = "lease-";
/// Counting on from this never overflows.
const MOST_NUMBER: u64 = 1 << 62;
/// The size at which a segment is closed.
const SEGMENT_BYTES: u64 = 4 << 20;
/// Small records are written over zeros laid down this far ahead. A sync that need not record a
/// new file size is much faster.
const ZEROS_AHEAD: usize = 256 << 10;
/// How long a writer that lost its lease stands back, so that a takeover is not starved.
const YIELD: Duration = Duration::from_millis(250);

pub struct Segments {
    files: Files,
    tail: Mutex<Option<Tail>>,
    /// The first record number of each segment seen so far.
    firsts: Mutex<BTreeMap<u64, u64>>,
    /// The last record that was returned, with its number.
    last_read: Mutex<Option<(u64, Bytes)>>,
}

/// The segment that this writer created last.
struct Tail {
    segment: u64,
    next: u64,
    open: Option<Open>,
}

/// A segment that may still be added to.
struct Open {
    file: File,
    lease: PathBuf,
    end: u64,
    zeroed: u64,
}

impl Open {
    /// Writes and syncs a frame, and returns whether it counts.
    fn append(&mut self, number: u64, record: &[u8]) -> io::Result<bool> {
        let mut bytes = frame::encode(number, record);
        let end = self.end + bytes.len() as u64;
        if end > self.zeroed && bytes.len() < ZEROS_AHEAD / 4 {
            bytes.resize(ZEROS_AHEAD, 0);
            self.zeroed = self.end + ZEROS_AHEAD as u64;
        }
        self.file.write_all_at(&bytes, self.end)?;
        self.file.sync_data()?;
        self.end = end;
        // NFS may answer a `stat` from its cache, but asks the server at each `open`.
        File::open(&self.lease).map(|_| true).or_else(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::StaleNetworkFileHandle => Ok(false),
            _ => Err(error),
        })
    }
}

impl Drop for Open {
    fn drop(&mut self) {
        // A lease that stays behind is harmless, and the next writer deletes it.
        fs::remove_file(&self.lease).ok();
    }
}

fn name(segment: u64) -> String {
    format!("{FOLDER}/{segment:016x}")
}

fn record_name(number: u64) -> String {
    format!("record {number} of the log")
}

impl Segments {
    pub fn new(files: Files) -> Self {
        Self {
            files,
            tail: Mutex::default(),
            firsts: Mutex::default(),
            last_read: Mutex::default(),
        }
    }

    pub fn append(&self, number: u64, record: &[u8]) -> Result<()> {
        let mut slot = self.tail.lock();
        let Some(tail) = slot.as_mut().filter(|tail| tail.next == number) else {
            *slot = None;
            let segment = self.take_over(number, record)?;
            *slot = Some(Tail { segment, next: number + 1, open: None });
            return Ok(());
        };
        // After a failed write or sync the file cannot be trusted, so it is not used again: the
        // next segment voids the frame.
        if let Some(mut open) = tail.open.take().filter(|open| open.end < SEGMENT_BYTES) {
            match open.append(number, record) {
                Ok(true) => {
                    tail.open = Some(open);
                    tail.next += 1;
                    return Ok(());
                }
                Ok(false) => std::thread::sleep(YIELD),
                Err(error) => return Err(self.files.error("write", &name(tail.segment), &error)),
            }
        }
        let started = self.start_leased(tail.segment + 1, number, record);
        match started {
            Ok(open) => {
                *tail = Tail { segment: tail.segment + 1, next: number + 1, open: Some(open) }
            }
            Err(Error::Exists(_)) => {
                *slot = None;
                return Err(Error::Exists(record_name(number)));
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    fn start(&self, segment: u64, number: u64, record: &[u8]) -> Result<File> {
        self.files.create(&name(segment), &[&frame::header(number, record), record])
    }

    fn start_leased(&self, segment: u64, number: u64, record: &[u8]) -> Result<Open> {
        let folder = self.files.path(FOLDER);
        let lease = tempfile::Builder::new()
            .prefix(LEASE_PREFIX)
            .tempfile_in(&folder)
            .and_then(|lease| owner::inherit(lease.as_file(), &folder).map(|()| lease))
            .map_err(|error| self.files.error("write", FOLDER, &error))?;
        let file = self.start(segment, number, record)?;
        let lease = lease.into_temp_path().keep();
        let lease = lease.map_err(|error| self.files.error("write", FOLDER, &error.error))?;
        let end = (frame::HEADER + record.len()) as u64;
        Ok(Open { file, lease, end, zeroed: end })
    }

    /// Ends another writer's segment, and starts the next with `record` alone in it. That record
    /// is a fence, which is kept for ever, so no other should share its file.
    fn take_over(&self, number: u64, record: &[u8]) -> Result<u64> {
        // The leases are listed after the segments, so that the last segment's is among them.
        let last = self.list()?.pop();
        let lease = format!("{FOLDER}/{LEASE_PREFIX}");
        for found in self.files.list(FOLDER)?.iter().filter(|found| found.starts_with(&lease)) {
            self.files.remove(found)?;
        }
        let (segment, end) = match last {
            None => (0, 1),
            Some((segment, first)) => {
                let records = self.read(segment, first)?;
                let end = first + records.len() as u64;
                // The new record is chained to the last one read, which a rival may have voided.
                let seen = self.last_read.lock().clone().filter(|(seen, _)| seen + 1 == end);
                if seen.is_some_and(|(_, seen)| records.last() != Some(&seen)) {
                    return Err(Error::Failed(
                        "another server is taking this store over".to_owned(),
                    ));
                }
                let synced = self.sync_last(segment, first, &records);
                synced.map_err(|error| self.files.error("sync", &name(segment), &error))?;
                (segment + 1, end)
            }
        };
        if number > end {
            return Err(Error::NotFound(record_name(end)));
        }
        if number < end {
            return Err(Error::Exists(record_name(number)));
        }
        self.start(segment, number, record)?;
        self.files.clear_partial()?;
        Ok(segment)
    }

    /// Makes the last of a segment's records durable. Its writer may have died before it synced that.
    /// Or its sync failed, and left pages in the cache that count as written, so they are written again.
    fn sync_last(&self, segment: u64, first: u64, records: &[Bytes]) -> io::Result<()> {
        // The first record was synced before the segment got its name.
        let Some((last, before @ [_, ..])) = records.split_last() else { return Ok(()) };
        let at: usize = before.iter().map(|record| frame::HEADER + record.len()).sum();
        let frame = frame::encode(first + before.len() as u64, last);
        let file = File::options().write(true).open(self.files.path(&name(segment)))?;
        file.write_all_at(&frame, at as u64)?;
        file.sync_data()
    }

    /// Every segment with its first record number, in order.
    fn list(&self) -> Result<Vec<(u64, u64)>> {
        let names = self.files.list(FOLDER)?;
        let mut known = self.firsts.lock();
        let mut firsts = BTreeMap::new();
        for found in &names {
            // Any other file is somebody else's.
            let segment = u64::from_str_radix(&found[FOLDER.len() + 1..], 16).ok();
            let Some(segment) = segment.filter(|&it| name(it) == *found) else { continue };
            let first = match known.get(&segment) {
                Some(&first) => first,
                None => match self.first_number(found) {
                    Err(Error::NotFound(_)) => continue,
                    first => first?,
                },
            };
            if segment.max(first) > MOST_NUMBER {
                return Err(Error::Damaged(format!("{found} has a number that no log reaches")));
            }
            firsts.insert(segment, first);
        }
        *known = firsts;
        Ok(known.iter().map(|(&segment, &first)| (segment, first)).collect())
    }

    fn first_number(&self, name: &str) -> Result<u64> {
        let mut number = [0; 8];
        match File::open(self.files.path(name)).and_then(|f| f.read_exact_at(&mut number, 0)) {
            Ok(()) => Ok(u64::from_le_bytes(number)),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                Err(Error::Damaged(format!("{name} is shorter than it was written")))
            }
            Err(error) => Err(self.files.error("read", name, &error)),
        }
    }

    fn read(&self, segment: u64, first: u64) -> Result<Vec<Bytes>> {
        let name = name(segment);
        let mut whole = None;
        loop {
            let bytes = fs::read(self.files.path(&name));
            let bytes = bytes.map_err(|error| self.files.error("read", &name, &error))?;
            let scan = frame::scan(&bytes.into(), first);
            if !scan.broken && !scan.records.is_empty() {
                return Ok(scan.records);
            }
            // A read that overlaps two appends looks broken too, but not twice in one place.
            if whole.replace(scan.records.len()) == Some(scan.records.len()) {
                return Err(Error::Damaged(format!("{name} holds a record that was altered")));
            }
        }
    }

    pub fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        let segments = self.list()?;
        let missing = || Err(Error::NotFound(record_name(from)));
        let Some(at) = segments.iter().rposition(|&(_, first)| first <= from) else {
            return if segments.is_empty() { Ok(Vec::new()) } else { missing() };
        };
        let (segment, first) = segments[at];
        let next = segments.get(at + 1).map(|&(_, first)| first);
        let numbered = (first..next.unwrap_or(u64::MAX)).zip(self.read(segment, first)?);
        let wanted = numbered.filter(|&(number, _)| number >= from).take(limit);
        let records: Vec<Bytes> = wanted.map(|(_, record)| record).collect();
        if let Some(last) = records.last() {
            *self.last_read.lock() =
                Some((from + records.len() as u64 - 1, Bytes::copy_from_slice(last)));
        }
        if records.is_empty() && next.is_some() { missing() } else { Ok(records) }
    }

    /// Deletes the segments that hold only records below `below`, none of them in `keep`.
    pub fn trim(&self, below: u64, keep: &[u64]) -> Result<()> {
        for pair in self.list()?.windows(2) {
            let ((segment, first), (_, end)) = (pair[0], pair[1]);
            let kept = keep.get(keep.partition_point(|&number| number < first));
            if end <= below && kept.is_none_or(|&number| number >= end) {
                self.files.remove(&name(segment))?;
            }
        }
        Ok(())
    }
}
