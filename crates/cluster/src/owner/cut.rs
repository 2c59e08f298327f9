//! Where each shard's log ends in a backup of a running cluster.
//!
//! No two shards can be read at the same instant, and each takes the balancers' batches in an order
//! of its own. So every log is first read to its end, and the cut is the epochs that were found in
//! any of them. Then each log is read on until it has those, past any later batches, which are left
//! out. An epoch is thus whole, and comes with all that were answered before it began.

use std::collections::BTreeMap;
use std::time::Duration;

use tacit_log::{Manifest, Mark};
use tokio::time::Instant;

use super::reader::LogReader;
use crate::Result;
use crate::position::Position;
use crate::shard::{BatchName, ShardStorage, name_of};

const POLL: Duration = Duration::from_millis(20);

/// The highest sequence of each sender's incarnations.
#[derive(Default)]
struct Epochs(BTreeMap<(String, u64), u64>);

impl Epochs {
    fn add(&mut self, (sender, (incarnation, sequence)): &BatchName) {
        let highest = self.0.entry((sender.clone(), *incarnation)).or_default();
        *highest = (*highest).max(*sequence);
    }

    fn has(&self, (sender, (incarnation, sequence)): &BatchName) -> bool {
        self.0.get(&(sender.clone(), *incarnation)).is_some_and(|highest| highest >= sequence)
    }
}

/// One shard's log, which a lease must keep from being collected.
pub struct ShardLog<'a> {
    pub manifest: Manifest,
    pub reader: LogReader<'a>,
    /// The last record in the cut.
    pub end: Mark,
    /// The records before that which are left out.
    pub skipped: Vec<u64>,
    /// The record before the last of the first reading. A takeover may yet void the last.
    pub settled: Position,
    epochs: Epochs,
    /// Each sender's last batch.
    last: BTreeMap<String, (u64, u64)>,
}

impl<'a> ShardLog<'a> {
    /// Reads it from its highest manifest to its end.
    pub fn read(
        storage: &'a ShardStorage,
        progress: &mut impl FnMut() -> tacit_log::Result<()>,
    ) -> Result<Self> {
        let (mut reader, manifest) = LogReader::start(storage)?;
        let senders = storage.contents(&manifest)?.1;
        let mut last: BTreeMap<_, _> =
            senders.into_iter().map(|(it, last)| (it, last.name)).collect();
        let mut epochs = Epochs::default();
        last.clone().into_iter().for_each(|name| epochs.add(&name));
        let position = |log: &LogReader<'_>| Position::at(storage.layout.generation, log.chain());
        let (mut settled, mut tail) = (position(&reader), position(&reader));
        while let Some((_, entry)) = reader.read()? {
            settled = std::mem::replace(&mut tail, position(&reader));
            last.extend(name_of(&entry)?.inspect(|name| epochs.add(name)));
            progress()?;
        }
        let end = tail.pin.record;
        Ok(Self { manifest, reader, end, skipped: Vec::new(), settled, epochs, last })
    }

    /// Reads on, up to the present end, while it lacks any of `wanted`. Returns whether it has all.
    fn extend(
        &mut self,
        (cut, wanted): (&Epochs, &[BatchName]),
        progress: &mut impl FnMut() -> tacit_log::Result<()>,
    ) -> Result<bool> {
        self.reader.find_end()?;
        while !wanted.iter().all(|name| self.epochs.has(name)) {
            let Some((mark, entry)) = self.reader.read()? else { return Ok(false) };
            match name_of(&entry)? {
                Some(name) if cut.has(&name) => {
                    self.epochs.add(&name);
                    self.end = mark;
                }
                _ => self.skipped.push(mark.number),
            }
            progress()?;
        }
        Ok(true)
    }
}

/// Extends the logs until they have the same epochs, and returns whether they do. An epoch that has
/// not reached every shard within `patience` has failed, and stays as the cluster itself has it.
pub fn align(
    logs: &mut [ShardLog<'_>],
    patience: Duration,
    progress: &mut impl FnMut() -> tacit_log::Result<()>,
) -> Result<bool> {
    let mut cut = Epochs::default();
    for ((sender, incarnation), sequence) in logs.iter().flat_map(|log| &log.epochs.0) {
        cut.add(&(sender.clone(), (*incarnation, *sequence)));
    }
    // Only a sender's last batch can still be on its way.
    let mut wanted: Vec<BatchName> = logs.iter().flat_map(|log| log.last.clone()).collect();
    wanted.sort_unstable();
    wanted.dedup();
    let deadline = Instant::now() + patience;
    let is_whole = loop {
        let (is_last_try, mut is_whole) = (Instant::now() >= deadline, true);
        for log in logs.iter_mut() {
            is_whole &= log.extend((&cut, &wanted), progress)?;
        }
        if is_whole || is_last_try {
            break is_whole;
        }
        std::thread::sleep(POLL);
        progress()?;
    };
    for ShardLog { skipped, end, .. } in logs {
        skipped.retain(|number| *number < end.number);
    }
    Ok(is_whole)
}
