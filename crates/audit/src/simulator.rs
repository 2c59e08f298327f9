//! The simulator of "Obladi: Oblivious Serializable Transactions in the Cloud" (OSDI 2018), §9: the
//! requests that follow from the cues, with no knowledge of any key, value or transaction.

use std::collections::VecDeque;

use crate::objects::{Object, Objects, Target};
use crate::shape::{FENCE_BYTES, PREFIX};
use crate::trace::{numbers, stem};
use crate::{BatchSize, Counts, Cue, Request, Shape, Start};

/// A run of records ends at this many or these bytes, and gets a pack if it has at least the last.
pub const PACK: (usize, u64, usize) = (1024, 2 << 20, 32);
/// Above any counter of a real store.
const MAX_COUNT: u64 = 1 << 60;

/// The piece that is under way.
pub struct Piece {
    object: Object,
    end: u64,
    bytes: u64,
    pub is_written: bool,
}

/// The store's objects and counters, as anyone who watches it knows them.
#[derive(Default)]
pub struct Simulator {
    pub shape: Shape,
    fence: u64,
    fences: u64,
    /// The last record that was sealed, and its size until it is durable.
    pub record: u64,
    sending: Option<u64>,
    /// The last intent, and the accesses before it.
    pub open: BatchSize,
    pub committed: u64,
    pub objects: Objects,
    /// The shape that the next record brings in.
    pub next_shape: Option<Shape>,
    /// The evictions in the log, the buckets of those under way, and how many of these may write.
    pub evictions: u64,
    pub evicting: VecDeque<Vec<Target>>,
    pub writing: usize,
    /// The count of accesses at which the next piece is due.
    pub piece_due: u64,
    pub next_piece: Option<Piece>,
    /// What the record that is being sent retires, and whether a manifest follows it.
    retiring: Vec<String>,
    needs_manifest: bool,
    unpacked: Option<Vec<u64>>,
    /// The next collection.
    owed: Vec<Request>,
    owed_manifest: Option<(u64, u64, u64)>,
    /// The last manifest that was collected up to: its record, and where recovery starts.
    pub manifest: Option<(u64, u64)>,
}

impl Simulator {
    /// Fails if no store could be in this state.
    pub fn new(start: &Start) -> Option<Self> {
        let Start { ref shape, fence, fences, accesses, evictions, piece_due, open, .. } = *start;
        let sizes = start.unpacked.iter().flatten();
        let is_possible = shape.is_possible()
            && [fence, accesses, evictions, piece_due].iter().all(|&count| count < MAX_COUNT)
            && fences < 1 << 40
            && sizes.clone().count() as u64 <= fence.saturating_sub(1).min(PACK.0 as u64)
            && sizes.into_iter().all(|&bytes| bytes < PACK.1)
            && open.slots() <= accesses.min(shape.lag.into());
        if !is_possible
            || (accesses / u64::from(shape.period)).abs_diff(evictions) > shape.lag.into()
        {
            return None;
        }
        let mut simulator = Self {
            shape: shape.clone(),
            fence,
            fences,
            record: fence,
            open,
            committed: accesses - open.slots(),
            objects: Objects::new(shape, &start.objects)?,
            evictions,
            piece_due,
            retiring: start.orphans.iter().map(|name| stem(name).to_owned()).collect(),
            needs_manifest: true,
            unpacked: start.unpacked.clone(),
            owed: start
                .packs
                .iter()
                .cloned()
                .map(|(name, size)| Request::Create(name, size))
                .collect(),
            ..Self::default()
        };
        simulator.logged(FENCE_BYTES);
        Some(simulator)
    }

    /// Fails unless the next shape can follow this one.
    fn reshape(&mut self, next: Shape) -> Result<(), &'static str> {
        let now = &self.shape;
        let under_way = self.evicting.iter().flatten().map(|(node, ..)| node);
        let mut nodes = self.objects.buckets.keys().chain(under_way);
        let follows = if next.generation == now.generation {
            (&next.levels, &next.former) == (&now.levels, &now.former)
        } else {
            next.generation.checked_sub(1) == Some(now.generation)
                && next.former == now.levels
                && nodes.all(|node| node.generation == now.generation)
        };
        if !(follows && next.is_possible() && next.is_compatible(now) && next.pieces >= now.pieces)
        {
            return Err("the store cannot take this shape now");
        }
        self.shape = next;
        Ok(())
    }

    /// The requests that follow from a cue, but for the reads of an intent, which are random.
    /// Fails with the reason if the cue is out of turn.
    pub fn follow(&mut self, cue: Cue) -> Result<Vec<Request>, &'static str> {
        match cue {
            Cue::Record(counts) => self.seal(counts),
            Cue::Durable => {
                let bytes = self.sending.take().ok_or("no record is under way")?;
                self.logged(bytes);
                Ok(Vec::new())
            }
            Cue::Evict => {
                let number = self.evictions + self.evicting.len() as u64;
                if number >= self.committed / u64::from(self.shape.period) {
                    return Err("no eviction is due");
                }
                let (names, nodes) =
                    self.objects.path(&self.shape, self.shape.eviction_leaf(number));
                let target = |node| {
                    let object = self.object("bucket", self.shape.index(node));
                    (node, object, self.shape.levels[node.height].slots)
                };
                let targets = nodes.into_iter().map(target).collect();
                self.evicting.push_back(targets);
                Ok(if names.is_empty() { Vec::new() } else { vec![Request::Get(names)] })
            }
            Cue::WriteBuckets => {
                let targets = self.evicting.get(self.writing).ok_or("no eviction has begun")?;
                self.writing += 1;
                let create = |(_, object, slots): &Target| {
                    Request::Create(object.name.clone(), self.shape.bucket_bytes(*slots))
                };
                Ok(targets.iter().map(create).collect())
            }
            Cue::SealPiece => {
                if self.next_piece.is_some() || self.committed + self.open.slots() < self.piece_due
                {
                    return Err("no piece is due");
                }
                let shards = self.objects.next_shards(&self.shape);
                let object = self.object("piece", shards.start << 8 | shards.end);
                let (end, bytes) = (shards.end, self.shape.piece_bytes(shards));
                self.next_piece = Some(Piece { object, end, bytes, is_written: false });
                Ok(Vec::new())
            }
            Cue::WritePiece => {
                let sealed = self.next_piece.as_mut().filter(|piece| !piece.is_written);
                let piece = sealed.ok_or("no piece is sealed")?;
                piece.is_written = true;
                Ok(vec![Request::Create(piece.object.name.clone(), piece.bytes)])
            }
            Cue::Collect => Ok(self.collect()),
        }
    }

    fn object(&self, folder: &str, index: u64) -> Object {
        let snapshot = self.record;
        Object { name: format!("{folder}/{index:x}-{:x}-{snapshot:x}", self.fence), snapshot }
    }

    fn seal(&mut self, counts: Counts) -> Result<Vec<Request>, &'static str> {
        if self.sending.is_some() {
            return Err("a record is under way already");
        }
        self.writing = self
            .writing
            .checked_sub(counts.evictions as usize)
            .ok_or("an eviction is not written")?;
        let mut slots = Vec::new();
        for (node, object, size) in self.evicting.drain(..counts.evictions as usize).flatten() {
            self.retiring.extend(self.objects.put_bucket(&self.shape, node, object));
            slots.push(size);
        }
        self.evictions += u64::from(counts.evictions);
        if counts.piece {
            let piece = self.next_piece.take_if(|piece| piece.is_written);
            let Piece { object, end, .. } = piece.ok_or("no piece is written")?;
            self.retiring.extend(self.objects.pieces.insert(end, object).map(|old| old.name));
            (self.piece_due, self.needs_manifest) =
                (self.piece_due + self.shape.piece_period, true);
        }
        let is_reshaped =
            self.next_shape.take().map(|shape| self.reshape(shape)).transpose()?.is_some();
        self.needs_manifest |= is_reshaped;
        let Shape { period, lag, .. } = self.shape;
        let accesses = self.committed + self.open.slots() + counts.batch.slots();
        if counts.batch.slots() > u64::from(lag / 2)
            || accesses > (self.evictions + 1) * u64::from(period) + u64::from(lag)
        {
            return Err("the batch is too large for the buckets' bounds");
        }
        let bytes = self.shape.record_bytes(self.open, counts, is_reshaped, &slots);
        (self.committed, self.open) = (self.committed + self.open.slots(), counts.batch);
        (self.record, self.sending) = (self.record + 1, Some(bytes));
        Ok(vec![Request::Append(self.record, bytes)])
    }

    fn logged(&mut self, bytes: u64) {
        if let Some(run) = &mut self.unpacked {
            run.push(bytes);
            let (count, total) = (run.len(), run.iter().sum::<u64>());
            if count >= PACK.0 || total >= PACK.1 {
                run.clear();
                let first = (self.record + 1).saturating_sub(count as u64);
                let name = format!("pack/{first:016x}-{:016x}", self.record);
                let pack = Request::Create(name, PREFIX + 4 + 4 * count as u64 + total);
                self.owed.extend((count >= PACK.2).then_some(pack));
            }
        }
        if std::mem::take(&mut self.needs_manifest) {
            let (Objects { buckets, pieces }, start) =
                (&self.objects, self.objects.start(&self.shape));
            let bytes =
                self.shape.manifest_bytes(self.fences, buckets.len() as u64, pieces.len() as u64);
            self.owed_manifest = Some((self.record, start, bytes));
        }
        self.owed.extend(self.retiring.drain(..).map(|name| Request::Delete(vec![name])));
    }

    fn collect(&mut self) -> Vec<Request> {
        let mut requests = std::mem::take(&mut self.owed);
        if let Some((at, start, bytes)) = self.owed_manifest.take() {
            requests.push(Request::Create(format!("floor/{at:016x}-{start:016x}"), bytes));
            if self.manifest.replace((at, start)).is_some_and(|(_, cleared)| cleared < start) {
                requests.push(Request::Trim(start.saturating_add(1)));
            }
        }
        requests.sort_by_key(|request| !matches!(request, Request::Create(..)));
        requests
    }

    /// Whether a request is housekeeping that the store's own listings decide, and so shows nothing.
    pub fn follows_from_listings(&self, request: &Request) -> bool {
        let (at, start) = self.manifest.unwrap_or_default();
        match request {
            Request::List(folder) => matches!(&folder[..], "hold" | "floor" | "pack"),
            Request::Records(from) => *from == self.record,
            Request::Trim(end) => end.saturating_sub(1) <= start,
            Request::Delete(names) => names.iter().all(|name| {
                name.starts_with("hold/")
                    || numbers(name, "floor").is_some_and(|[lower, _]| lower < at)
                    || numbers(name, "pack").is_some_and(|[_, last]| last <= start)
            }),
            _ => false,
        }
    }
}
