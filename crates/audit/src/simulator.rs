//! The simulator of "Obladi: Oblivious Serializable Transactions in the Cloud" (OSDI 2018), §9: the
//! requests that follow from the cues, with no knowledge of any key, value or transaction.

use std::collections::{BTreeMap, VecDeque};

use crate::shape::{FENCE_BYTES, PREFIX};
use crate::trace::{numbers, stem};
use crate::{Batch, Counts, Cue, Request, Shape, Start};

/// A run of records ends at this many or these bytes, and gets a pack if it has at least the last.
const PACK: (usize, u64, usize) = (1024, 2 << 20, 32);
/// Above any counter of a real store.
const MAX_COUNT: u64 = 1 << 60;

/// A version of a bucket or a piece.
#[derive(Clone)]
pub struct Object {
    /// Its name, without the salt.
    pub name: String,
    snapshot: u64,
}

/// The store's objects and counters, as anyone who watches it knows them.
pub struct Simulator {
    pub shape: Shape,
    fence: u64,
    fences: u64,
    /// The last record that was sealed, and its size until it is durable.
    pub record: u64,
    sending: Option<u64>,
    /// The last intent, and the accesses before it.
    pub open: Batch,
    pub committed: u64,
    /// The written buckets and pieces, by index.
    pub buckets: BTreeMap<u64, Object>,
    pieces: BTreeMap<u64, Object>,
    /// The evictions in the log, the snapshots of those under way, and how many of these may write.
    pub evictions: u64,
    pub evicting: VecDeque<u64>,
    pub writing: usize,
    /// The pieces in the log, and the next one's snapshot and whether it may be written.
    pub pieces_logged: u64,
    pub next_piece: Option<(u64, bool)>,
    /// What the record that is being sent retires, and whether it raises the floor.
    retiring: Vec<String>,
    raises_floor: bool,
    unpacked: Option<Vec<u64>>,
    /// The next collection.
    owed: Vec<Request>,
    owed_floor: Option<(u64, u64, u64)>,
    /// The last floor that was collected up to: its record, and where recovery starts.
    pub floor: Option<(u64, u64)>,
}

impl Simulator {
    /// Fails if no store could be in this state.
    pub fn new(start: &Start) -> Option<Self> {
        let Start { ref shape, fence, fences, accesses, evictions, pieces, open, .. } = *start;
        let sizes = start.unpacked.iter().flatten();
        let is_possible = shape.is_possible()
            && [fence, accesses, evictions, pieces].iter().all(|&count| count < MAX_COUNT)
            && fences < 1 << 40
            && sizes.clone().count() as u64 <= fence.saturating_sub(1).min(PACK.0 as u64)
            && sizes.into_iter().all(|&bytes| bytes < PACK.1)
            && open.slots() <= accesses.min(shape.lag.into());
        if !is_possible
            || (accesses / u64::from(shape.period)).abs_diff(evictions) > shape.lag.into()
            || pieces.checked_mul(shape.piece_period)? > accesses
        {
            return None;
        }
        let objects = |folder| {
            let object = |name: &String| {
                let [index, _, snapshot] = numbers(stem(name), folder)?;
                Some((index, Object { name: stem(name).to_owned(), snapshot }))
            };
            start.objects.iter().filter_map(object).collect::<BTreeMap<_, _>>()
        };
        let mut simulator = Self {
            shape: shape.clone(),
            fence,
            fences,
            record: fence,
            sending: None,
            open,
            committed: accesses - open.slots(),
            buckets: objects("bucket"),
            pieces: objects("piece"),
            evictions,
            evicting: VecDeque::new(),
            writing: 0,
            pieces_logged: pieces,
            next_piece: None,
            retiring: start.orphans.iter().map(|name| stem(name).to_owned()).collect(),
            raises_floor: true,
            unpacked: start.unpacked.clone(),
            owed: Vec::new(),
            owed_floor: None,
            floor: None,
        };
        simulator.logged(FENCE_BYTES);
        let mut indices = simulator.buckets.keys();
        indices.all(|&index| shape.place(index).is_some()).then_some(simulator)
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
                self.evicting.push_back(self.record);
                let path = self.shape.eviction_path(number).into_iter();
                let names = path.filter_map(|index| Some(self.buckets.get(&index)?.name.clone()));
                let names: Vec<_> = names.collect();
                Ok(if names.is_empty() { Vec::new() } else { vec![Request::Get(names)] })
            }
            Cue::WriteBuckets => {
                let snapshot = *self.evicting.get(self.writing).ok_or("no eviction has begun")?;
                let path = self.shape.eviction_path(self.evictions + self.writing as u64);
                self.writing += 1;
                let create = |(level, index)| {
                    let name = self.object("bucket", index, snapshot).name;
                    Request::Create(name, self.shape.bucket_bytes(level))
                };
                Ok(path.into_iter().enumerate().map(create).collect())
            }
            Cue::SealPiece => {
                if self.next_piece.is_some()
                    || self.committed + self.open.slots() < self.piece_due()
                {
                    return Err("no piece is due");
                }
                self.next_piece = Some((self.record, false));
                Ok(Vec::new())
            }
            Cue::WritePiece => {
                let Some((snapshot, false)) = self.next_piece else {
                    return Err("no piece is sealed");
                };
                self.next_piece = Some((snapshot, true));
                let index = self.pieces_logged % u64::from(self.shape.pieces);
                let name = self.object("piece", index, snapshot).name;
                Ok(vec![Request::Create(name, self.shape.piece_bytes(index))])
            }
            Cue::Collect => Ok(self.collect()),
        }
    }

    /// The count of accesses at which the next piece is due.
    pub fn piece_due(&self) -> u64 {
        (self.pieces_logged + 1) * self.shape.piece_period
    }

    /// Whether the log names this bucket or piece.
    pub fn is_current(&self, name: &str) -> bool {
        [("bucket", &self.buckets), ("piece", &self.pieces)].into_iter().any(|(folder, objects)| {
            let object = numbers(name, folder).and_then(|[index, _, _]| objects.get(&index));
            object.is_some_and(|object| object.name == name)
        })
    }

    fn object(&self, folder: &str, index: u64, snapshot: u64) -> Object {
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
        for snapshot in self.evicting.drain(..counts.evictions as usize).collect::<Vec<_>>() {
            for index in self.shape.eviction_path(self.evictions) {
                let old = self.buckets.insert(index, self.object("bucket", index, snapshot));
                self.retiring.extend(old.map(|old| old.name));
            }
            self.evictions += 1;
        }
        if counts.piece {
            let Some((snapshot, true)) = self.next_piece.take() else {
                return Err("no piece is written");
            };
            let index = self.pieces_logged % u64::from(self.shape.pieces);
            let old = self.pieces.insert(index, self.object("piece", index, snapshot));
            self.retiring.extend(old.map(|old| old.name));
            (self.pieces_logged, self.raises_floor) = (self.pieces_logged + 1, true);
        }
        let Shape { period, lag, .. } = self.shape;
        let accesses = self.committed + self.open.slots() + counts.batch.slots();
        if counts.batch.slots() > u64::from(lag / 2)
            || accesses > (self.evictions + 1) * u64::from(period) + u64::from(lag)
        {
            return Err("the batch is too large for the buckets' bounds");
        }
        let bytes = self.shape.record_bytes(self.open, counts);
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
        if std::mem::take(&mut self.raises_floor) {
            let snapshot = |object: Option<&Object>| object.map_or(0, |object| object.snapshot);
            let roots =
                (0..self.shape.trees.into()).map(|tree: u64| self.buckets.get(&(tree << 32)));
            let pieces = (0..self.shape.pieces.into()).map(|index| self.pieces.get(&index));
            let start = roots.chain(pieces).map(snapshot).min().unwrap_or(0);
            let (buckets, pieces) = (self.buckets.len() as u64, self.pieces.len() as u64);
            let bytes = self.shape.floor_bytes(self.fences, buckets, pieces);
            self.owed_floor = Some((self.record, start, bytes));
        }
        self.owed.extend(self.retiring.drain(..).map(|name| Request::Delete(vec![name])));
    }

    fn collect(&mut self) -> Vec<Request> {
        let mut requests = std::mem::take(&mut self.owed);
        if let Some((at, start, bytes)) = self.owed_floor.take() {
            requests.push(Request::Create(format!("floor/{at:016x}-{start:016x}"), bytes));
            if self.floor.replace((at, start)).is_some_and(|(_, cleared)| cleared < start) {
                requests.push(Request::Trim(start.saturating_add(1)));
            }
        }
        requests.sort_by_key(|request| !matches!(request, Request::Create(..)));
        requests
    }

    /// Whether a request is housekeeping that the store's own listings decide, and so shows nothing.
    pub fn follows_from_listings(&self, request: &Request) -> bool {
        let (at, start) = self.floor.unwrap_or_default();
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
