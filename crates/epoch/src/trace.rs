//! Recording what the store sees, for the audit. That crate gives only the format of the lines.

use std::sync::Arc;

use tacit_audit::{BatchSize, Counts, Cue, Event, Ranges, Shape, Start};
use tacit_oram::{Geometry, Intent, Level};
use tacit_store::{Observer, Request};

use crate::record::LogRecord;
use crate::{Ladder, Layout, Rung, Schedule, StorageEngine};

/// Where the events of a trace go, if there is one. Clones share it.
#[derive(Clone, Default)]
pub struct Recorder(Option<Arc<dyn Fn(Event) + Send + Sync>>);

impl Recorder {
    /// One that gives each event to `sink`.
    pub fn new(sink: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(sink)))
    }

    /// Adds an event, which is made only if there is a trace.
    pub fn record(&self, event: impl FnOnce() -> Event) {
        if let Some(sink) = &self.0 {
            sink(event());
        }
    }

    pub(crate) fn cue(&self, cue: Cue) {
        self.record(|| Event::Cue(cue));
    }

    /// A writer's fence is in the log. `objects` are the buckets and pieces that the log names.
    pub(crate) fn start(&self, storage: &StorageEngine, open: &Intent, objects: Vec<String>) {
        self.record(|| {
            Event::Start(Box::new(Start {
                shape: storage.layout.shape(),
                fence: storage.fence().number,
                fences: storage.chain.fences().len() as u64,
                accesses: storage.forest.accesses(),
                evictions: storage.forest.evictions(),
                piece_due: storage.pieces.due,
                open: batch_size(open),
                objects,
                orphans: storage.retiring.iter().map(|orphan| orphan.name.clone()).collect(),
                unpacked: storage.packer.waiting(),
                packs: storage.packer.ready(),
            }))
        });
    }

    pub(crate) fn clock(&self, Schedule { rungs, window }: &Schedule, started: u64) {
        let rung = |&Rung { read_batches, read_batch, write_batch, interval }| tacit_audit::Rung {
            read_batches,
            read_batch,
            write_batch,
            interval,
        };
        let rungs = rungs.iter().map(rung).collect();
        let schedule = tacit_audit::Schedule { rungs, window: *window };
        self.record(|| Event::Clock { schedule, started });
    }

    pub(crate) fn bursts(&self, Ladder { narrowest, top, longest, largest }: Ladder) {
        self.record(|| Event::Bursts(tacit_audit::Ladder { narrowest, top, longest, largest }));
    }
}

impl LogRecord {
    /// What a trace has of it. `tick` is a padded one's deadline and rung.
    pub(crate) fn counts(&self, tick: Option<(u64, u8)>) -> Counts {
        let (batch, evictions) = (batch_size(&self.intent), self.evictions.len() as u32);
        Counts { batch, evictions, piece: self.piece.is_some(), tick }
    }
}

fn batch_size(intent: &Intent) -> BatchSize {
    BatchSize { reads: intent.reads() as u32, writes: (intent.accesses() - intent.reads()) as u32 }
}

impl Layout {
    /// The same as a trace has it.
    pub fn shape(&self) -> Shape {
        let Geometry {
            blocks, block_size, period, lag, evictors, base, generation, spread, ..
        } = self.geometry;
        let level = |it: &Level| tacit_audit::Level { shift: it.shift, slots: it.real + it.dummy };
        Shape {
            blocks,
            block_size,
            period,
            lag,
            evictors,
            base,
            generation,
            spread,
            levels: self.geometry.levels.iter().map(level).collect(),
            former: self.geometry.former.iter().map(level).collect(),
            pieces: self.pieces,
            piece_room: self.piece_room,
            piece_period: self.piece_period(),
            has_pace: self.pace.is_some(),
        }
    }
}

/// Whether nothing of it reaches the store.
fn is_void(request: &Request<'_>) -> bool {
    matches!(request, Request::Get([]) | Request::Delete([]))
}

impl Observer for Recorder {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        use tacit_audit::Request as Seen;

        if is_void(request) {
            return Ok(());
        }
        let seen = |ranges: &tacit_store::Ranges| Ranges {
            name: ranges.name.to_string(),
            len: ranges.len as u64,
            offsets: ranges.offsets.clone(),
        };
        self.record(|| {
            Event::Request(match request.clone() {
                Request::Get(names) => Seen::Get(names.to_vec()),
                Request::Ranges(batch) => Seen::Ranges(batch.iter().map(seen).collect()),
                Request::Create(name, bytes) => Seen::Create(name.into(), bytes as u64),
                Request::Delete(names) => Seen::Delete(names.to_vec()),
                Request::List(folder) => Seen::List(folder.into()),
                Request::Append(number, bytes) => Seen::Append(number, bytes as u64),
                Request::Records(from) => Seen::Records(from),
                Request::Trim(numbers) => Seen::Trim(numbers.end),
            })
        });
        Ok(())
    }

    fn after(&self, request: &Request<'_>, received: usize) -> tacit_store::Result<()> {
        if is_void(request) {
            return Ok(());
        }
        self.record(|| {
            if matches!(request, Request::Get(_)) { Event::Fetched } else { Event::Answer }
        });
        if matches!(request, Request::List("hold")) && received > 0 {
            self.record(|| Event::Held);
        }
        Ok(())
    }

    fn rejected(&self) {
        self.record(|| Event::Failed);
    }
}
