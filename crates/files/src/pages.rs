//! Bytes as pages. A page's value may be short or absent, and the rest of it is then zeros.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::executor::Executor;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::patch::Patch;
use crate::step::Step;
use crate::{Error, Result, lost};

const SMALLEST_PAGE: u64 = 4096;
const MOST_ACCESSES: u64 = 64;
/// With the inode's, these fill a burst's batches of 16 or more with no place left over.
const MOST_IN_A_BURST: u64 = 15;

/// Patches by the number of their page.
pub type Patches = BTreeMap<u64, Arc<Patch>>;

/// How a store is cut into pages.
#[derive(Clone, Copy)]
pub struct Pages {
    pub size: u64,
    /// How many go into one transaction: few enough that it is not spread over epochs.
    pub per_step: usize,
    /// Whether a write leaves out the pages that it is known not to change.
    pub skips_unchanged: bool,
}

/// The part of a range that lies in one page.
pub struct Piece {
    pub index: u64,
    pub in_page: Range<usize>,
    pub in_range: Range<usize>,
}

struct Shared(Arc<Patch>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        (*self.0).as_ref()
    }
}

/// A page is a block, or a power of two of small ones, since a value costs such a number.
pub fn usual_size(block: u64) -> u64 {
    block * SMALLEST_PAGE.div_ceil(block).next_power_of_two()
}

impl Pages {
    pub async fn open(executor: &Executor) -> Result<Self> {
        let info = executor.engine.db.info();
        let block = u64::from(info.block_size);
        let usual = usual_size(block);
        let stored = executor.run(move |step| {
            let key = key(VOLUME, Part::PageSize, b"");
            let stored = step.keys.number(&key)?;
            if stored.is_none() {
                step.keys.set_number(&key, usual)?;
            }
            Ok(stored.unwrap_or(usual))
        });
        let size = stored.await?.result;
        let most = if info.ladder.is_some() { MOST_IN_A_BURST } else { MOST_ACCESSES };
        let accesses = (u64::from(info.accesses_per_eviction) / 2).min(most);
        let per_step = (accesses / size.div_ceil(block)).max(1) as usize;
        Ok(Self { size, per_step, skips_unchanged: false })
    }

    pub fn pieces(self, start: u64, len: usize) -> impl Iterator<Item = Piece> {
        let end = start + len as u64;
        let indexes = start / self.size..if len == 0 { 0 } else { end.div_ceil(self.size) };
        indexes.map(move |index| {
            let base = index * self.size;
            let (from, to) = (start.max(base), end.min(base + self.size));
            let relative = |to_start: u64| (from - to_start) as usize..(to - to_start) as usize;
            Piece { index, in_page: relative(base), in_range: relative(start) }
        })
    }

    /// Where a part of a page is in its file.
    fn bytes(self, index: u64, in_page: &Range<usize>) -> Range<u64> {
        index * self.size + in_page.start as u64..index * self.size + in_page.end as u64
    }

    /// Adds bytes to `patches`.
    pub fn patch(self, patches: &mut Patches, start: u64, data: &[u8]) {
        for Piece { index, in_page, in_range } in self.pieces(start, data.len()) {
            Arc::make_mut(patches.entry(index).or_default()).write(in_page.start, &data[in_range]);
        }
    }

    /// Reads what is stored, with `patches` on top.
    pub async fn read(
        self,
        executor: &Executor,
        ino: u64,
        (start, len): (u64, usize),
        patches: &Patches,
    ) -> Result<Vec<u8>> {
        let is_covered =
            |piece: &Piece| patches.get(&piece.index).is_some_and(|it| it.covers(&piece.in_page));
        let wanted: Vec<_> = self.pieces(start, len).filter(|piece| !is_covered(piece)).collect();
        let over = patches.clone();
        let steps = executor.run_each(wanted.len().div_ceil(self.per_step), move |number, step| {
            let own = wanted.iter().skip(number * self.per_step).take(self.per_step);
            own.map(|Piece { index, in_page, .. }| {
                let replaced = over.get(index).map_or(&[][..], |patch| patch.ranges());
                let mut from = in_page.start;
                for next in replaced.iter().chain([&(in_page.end..in_page.end)]) {
                    lost::check(
                        step,
                        ino,
                        &self.bytes(*index, &(from..next.start.min(in_page.end))),
                    )?;
                    from = from.max(next.end);
                }
                Ok((*index, step.keys.get(&keys::page(ino, *index))?))
            })
            .collect::<Result<Vec<_>>>()
        });
        let mut stored = BTreeMap::new();
        for done in steps.await {
            stored.extend(done?.result);
        }
        let mut out = Vec::with_capacity(len);
        for Piece { index, in_page, in_range } in self.pieces(start, len) {
            let page = stored.remove(&index).flatten().unwrap_or_default();
            out.extend_from_slice(
                page.get(in_page.start..in_page.end.min(page.len())).unwrap_or_default(),
            );
            out.resize(in_range.end, 0);
            patches.get(&index).inspect(|patch| patch.apply(in_page.start, &mut out[in_range]));
        }
        Ok(out)
    }

    /// A page of which a part is about to be replaced. If its value is lost, the rest stays so.
    fn for_update(self, step: &mut Step<'_>, ino: u64, index: u64) -> Result<Vec<u8>> {
        let key = keys::page(ino, index);
        match step.keys.get(&key) {
            Err(Error::Lost) => {
                let len = step.keys.len(&key)?.unwrap_or(0);
                lost::add(step, ino, self.bytes(index, &(0..len))).map(|()| vec![0; len])
            }
            value => Ok(value?.unwrap_or_default().into()),
        }
    }

    /// Stores patches, and returns how many of their pages are new. A page is read only if some of
    /// it stays.
    pub fn write(
        self,
        step: &mut Step<'_>,
        ino: u64,
        patches: &[(u64, Arc<Patch>)],
    ) -> Result<u64> {
        let mut added = 0;
        for (index, patch) in patches {
            let key = keys::page(ino, *index);
            let stored = step.keys.len(&key)?;
            let value = if patch.covers(&(0..stored.unwrap_or(0))) {
                Bytes::from_owner(Shared(Arc::clone(patch)))
            } else {
                let mut page = self.for_update(step, ino, *index)?;
                page.resize(page.len().max(patch.end()), 0);
                patch.apply(0, &mut page);
                page.into()
            };
            let is_unchanged = || match stored {
                Some(_) => step.keys.holds(&key, &value),
                None => value.iter().all(|&byte| byte == 0),
            };
            if !(self.skips_unchanged && is_unchanged()) {
                step.keys.set(&key, value)?;
                added += u64::from(stored.is_none());
            }
            patch
                .ranges()
                .iter()
                .try_for_each(|it| lost::clear(step, ino, &self.bytes(*index, it)))?;
        }
        Ok(added)
    }

    /// Turns a range into zeros, and returns how many pages that frees. Only those at its two ends
    /// cost anything.
    pub fn zero(self, step: &mut Step<'_>, ino: u64, range: Range<u64>) -> Result<u64> {
        let whole = range.start.div_ceil(self.size)..range.end / self.size;
        let head = range.start..range.end.min(whole.start * self.size);
        let tail = head.end.max(whole.end * self.size)..range.end;
        for end in [head, tail].into_iter().filter(|end| !end.is_empty()) {
            let (key, start) =
                (keys::page(ino, end.start / self.size), (end.start % self.size) as usize);
            if step.keys.len(&key)?.is_some_and(|len| len > start) {
                let mut page = self.for_update(step, ino, end.start / self.size)?;
                match page.get_mut(start..=start + (end.end - end.start) as usize) {
                    Some([zeroed @ .., _]) => zeroed.fill(0),
                    _ => page.truncate(start),
                }
                step.keys.set(&key, page.into())?;
            }
        }
        lost::clear(step, ino, &range)?;
        if whole.is_empty() {
            return Ok(0);
        }
        Ok(step.keys.cut(&self.within(ino, &range))? as u64)
    }

    /// The keys of the pages that lie wholly in a range.
    pub fn within(self, ino: u64, range: &Range<u64>) -> Between {
        let (first, end) = (range.start.div_ceil(self.size), range.end / self.size);
        Between(keys::page(ino, first), keys::page(ino, end))
    }

    /// Stores zeros where a part of a page takes no room yet, and returns whether the page is new.
    pub fn allocate(self, step: &mut Step<'_>, ino: u64, piece: &Piece) -> Result<u64> {
        let missing = step.keys.len(&keys::page(ino, piece.index))?.unwrap_or(0)..piece.in_page.end;
        if missing.is_empty()
            || lost::find(step, ino, &self.bytes(piece.index, &missing))?.is_some()
        {
            return Ok(0);
        }
        let mut patch = Patch::default();
        patch.write(missing.start, &vec![0; missing.len()]);
        self.write(step, ino, &[(piece.index, Arc::new(patch))])
    }
}
