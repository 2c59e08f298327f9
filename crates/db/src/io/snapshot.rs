//! Reading a store beside its writer, without fencing it.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use tacit_log::{Hold, Salt};
use tacit_oram::{BlockId, Found};
use tacit_store::Store;

use super::{Identity, clock, read_state, system_rng};
use crate::collections::Decoder;
use crate::engine::State;
use crate::records::{ALL, Order, Span, name_of};
use crate::{Bytes, Error, Info, Map, Portable, Record, Result, Stats};

/// One committed epoch of a store, which no writer collects while this lasts.
pub struct Snapshot {
    info: Info,
    stats: Stats,
    state: State,
    store: Arc<dyn Store>,
    hold: Option<Hold>,
    /// A trusted folder for a temporary file.
    scratch: PathBuf,
}

/// A private copy of every bucket, still sealed.
struct Spool {
    file: File,
    starts: Map<Arc<str>, u64>,
}

impl Snapshot {
    pub(crate) fn take(
        store: Arc<dyn Store>,
        identity: &Identity,
        info: Info,
        scratch: PathBuf,
    ) -> Result<Self> {
        // A store that is read-only or full must still give its data back.
        let hold = Hold::new(Arc::clone(&store), Salt::fresh(&mut system_rng()?), clock().unix);
        let warn = |error: &_| {
            tracing::warn!("reading without a hold, which fails if a server is writing: {error}")
        };
        let mut hold = hold.inspect_err(warn).ok();
        let (mut state, replay) = read_state(&*store, identity, || renew(&mut hold))?;
        let tail = replay.chain().tail();
        drop(replay);
        hold.iter_mut().try_for_each(|hold| hold.narrow(tail.number, clock().unix))?;
        state.finish()?;
        state.records.expire(clock().unix, |_, _| {});
        Ok(Self {
            info: info.with_layout(&state.layout),
            stats: Stats::default().with_state(&state, tail),
            state,
            store,
            hold,
            scratch,
        })
    }

    /// The store's settings and shape.
    pub fn info(&self) -> &Info {
        &self.info
    }

    /// The store's counters at this epoch.
    pub fn stats(&self) -> Stats {
        self.stats
    }

    /// Visits every string and the parts of every collection, in key order.
    ///
    /// First it copies every bucket, in a public order, to an unnamed file in the trusted folder,
    /// and calls `progress` with the count done and the total. So the store sees the same requests
    /// whatever it holds, and however slowly the records are taken.
    pub fn export<E: From<Error>>(
        mut self,
        progress: impl FnMut(u64, u64),
        mut visit: impl FnMut(Portable) -> std::result::Result<(), E>,
    ) -> std::result::Result<(), E> {
        let spool = self.spool(progress)?;
        let Self { state, hold, scratch, .. } = self;
        drop(hold);
        let mut slot = Vec::new();
        let mut gather = |block: BlockId, extent, value: &mut Vec<u8>| -> tacit_log::Result<()> {
            let contents = match state.forest.find(block) {
                None => return Err(tacit_log::Error::malformed("the position map")),
                Some(Found::Here(contents)) => contents,
                Some(Found::InBucket(bucket, number, bytes)) => {
                    slot.resize(bytes.len(), 0);
                    let read = spool
                        .file
                        .read_exact_at(&mut slot, spool.starts[&bucket.name] + bytes.start as u64);
                    read.map_err(|error| {
                        tacit_log::Error::local("read a temporary file in", &scratch, &error)
                    })?;
                    bucket.open_block(number, &mut slot)?
                }
            };
            state.records.gather(extent, contents, value);
            Ok(())
        };
        let mut read = |extent| -> Result<Bytes> {
            let mut value = Vec::new();
            for block in state.records.space.blocks(extent) {
                gather(block, extent, &mut value)?;
            }
            Ok(value.into())
        };
        let directory = &state.records.directory;
        for (key, entry) in directory.range(&Span::top(ALL), Order::Ascending, 0) {
            let Some((mut decoder, elements)) = Decoder::new(name_of(key), entry.meta()) else {
                let (key, value) = (Bytes::copy_from_slice(name_of(key)), read(entry.extent)?);
                visit(Record { key, value, expiry: entry.expiry }.into())?;
                continue;
            };
            for (name, element) in directory.range(&elements, Order::Ascending, 0) {
                let full = decoder.push(name_of(name), read(element.extent)?);
                full.map(Portable::Part).map(&mut visit).transpose()?;
            }
            decoder.take().map(Portable::Part).map(&mut visit).transpose()?;
        }
        Ok(())
    }

    fn spool(&mut self, mut progress: impl FnMut(u64, u64)) -> Result<Spool> {
        let failed = |error| {
            tacit_log::Error::local("write a temporary copy of the store in", &self.scratch, &error)
        };
        let mut spool = Spool {
            file: tempfile::tempfile_in(&self.scratch).map_err(failed)?,
            starts: Map::default(),
        };
        let (total, mut end) = (self.state.forest.buckets().count() as u64, 0);
        for (done, bucket) in (1..).zip(self.state.forest.buckets()) {
            renew(&mut self.hold)?;
            let mut object = self.store.get(&bucket.name)?;
            spool.file.write_all(&object).map_err(failed)?;
            // Every slot is verified now. Failing later, on real ones only, would show which they are.
            drop(bucket.open(&mut object)?);
            spool.starts.insert(Arc::clone(&bucket.name), end);
            end += bucket.bytes as u64;
            progress(done, total);
        }
        Ok(spool)
    }
}

fn renew(hold: &mut Option<Hold>) -> tacit_log::Result<()> {
    hold.iter_mut().try_for_each(|hold| hold.renew(clock().unix))
}
