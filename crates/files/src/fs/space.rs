//! Which parts of a file take room: freeing them, setting room aside, and finding holes.

use std::ops::Range;

use rustix::io::Errno;

use super::FileSystem;
use crate::error::require;
use crate::keys::{self, Between, Part};
use crate::step::Step;
use crate::{Inode, MAX_SIZE, Result, Time, lost};

/// Work on more pages than this is too large for the write-back buffer. Under a snapshot, where each
/// page is set aside by itself, it is too large for one transaction.
const MANY_PAGES: u64 = 1024;

fn range(start: u64, len: u64) -> Result<Range<u64>> {
    Ok(start..start.checked_add(len).filter(|&end| end <= MAX_SIZE).ok_or(Errno::FBIG)?)
}

impl FileSystem {
    async fn has_many_pages(&self, ino: u64, range: &Range<u64>) -> Result<bool> {
        let Inode { size, pages, .. } = self.attributes(ino).await?;
        let len = size.min(range.end).saturating_sub(range.start);
        Ok(pages.min(len / self.page_size()) > MANY_PAGES)
    }

    /// Turns a range of a flushed file into zeros, from its end if that takes several transactions. In
    /// each, `then` is given the inode, and where the zeros start.
    pub(super) async fn zero(
        &self,
        ino: u64,
        range: Range<u64>,
        then: impl Fn(&mut Inode, u64) + Send + Sync + Copy + 'static,
    ) -> Result<()> {
        let (pages, is_large) = (self.0.pages, self.has_many_pages(ino, &range).await?);
        loop {
            let Range { mut start, end } = range;
            if is_large {
                let whole = pages.within(ino, &range);
                self.sync_names().await?;
                let last_part = self.0.executor.engine.run(move |stored| {
                    let held = stored.snapshot_of(ino);
                    Ok(held.and_then(|_| stored.raw.before_last(&whole, MANY_PAGES as usize)))
                });
                let first = last_part.await?.map(|(key, _)| keys::number(keys::rest(&key)));
                start = first.map_or(start, |index| index * pages.size);
            }
            let zero = move |step: &mut Step<'_>| {
                let freed = pages.zero(step, ino, start..end)?;
                step.update(ino, |inode| {
                    inode.pages = inode.pages.saturating_sub(freed);
                    then(inode, start);
                })
            };
            self.run_sized(is_large, zero).await?;
            if start == range.start {
                return Ok(());
            }
        }
    }

    /// Turns a range into zeros and frees its room. The size stays.
    pub async fn punch(&self, ino: u64, start: u64, len: u64) -> Result<()> {
        let (range, now) = (range(start, len)?, Time::now());
        let _guard = self.flush_and_lock(ino).await?;
        self.zero(ino, range, move |inode, _| inode.touch(now)).await
    }

    /// Stores zeros in the holes of a range, so that writing there needs no more room. If it `keeps_size`,
    /// the part past the end is only checked against the room that is free.
    pub async fn allocate(&self, ino: u64, start: u64, len: u64, keeps_size: bool) -> Result<()> {
        let (mut left, pages, now) = (range(start, len)?, self.0.pages, Time::now());
        self.keep_reserved_room(len).await?;
        let _guard = self.flush_and_lock(ino).await?;
        let inode = self.attributes(ino).await?;
        let at_least = len.saturating_sub(inode.pages.saturating_mul(pages.size));
        require(at_least <= self.usage().free_bytes, Errno::NOSPC)?;
        left.end = left.end.min(if keeps_size { inode.size } else { MAX_SIZE });
        while !left.is_empty() {
            let len = (left.end - left.start).min(self.round_pages() as u64 * pages.size);
            let pieces: Vec<_> = pages.pieces(left.start, len as usize).collect();
            let (count, stamp) =
                (pieces.len().div_ceil(pages.per_step), self.0.nodes.lock().stamp());
            let steps = self.0.executor.run_each(count, move |number, step| {
                let mut inode = step.inode(ino)?;
                for piece in pieces.chunks(pages.per_step).nth(number).unwrap_or_default() {
                    inode.pages += pages.allocate(step, ino, piece)?;
                    inode.size =
                        inode.size.max(piece.index * pages.size + piece.in_page.end as u64);
                }
                inode.touch(now);
                step.put_inode(ino, inode)
            });
            let results = steps.await;
            results.iter().for_each(|done| self.0.nodes.lock().learn(done, stamp));
            results.into_iter().try_for_each(|done| done.map(drop))?;
            left.start += len;
        }
        Ok(())
    }

    /// The first place from `start` on that is in a hole, or that is not.
    pub async fn seek(&self, ino: u64, start: u64, wants_hole: bool) -> Result<u64> {
        self.flush(ino).await?;
        let (end, size) = (self.attributes(ino).await?.size, self.page_size());
        require(start < end, Errno::NXIO)?;
        let is_large = wants_hole && self.has_many_pages(ino, &(start..end)).await?;
        let found = self.run_sized(is_large, move |step| {
            let (mut hole, mut data) = (start / size, None);
            step.keys.visit(
                &Between::part(ino, Part::Page, &hole.to_be_bytes()),
                &mut |key, _| {
                    let index = *data.insert(keys::number(keys::rest(key)));
                    let goes_on = wants_hole && index == hole;
                    hole += u64::from(goes_on);
                    goes_on
                },
            )?;
            // A program that skips holes must not take lost bytes for one.
            if lost::find(step, ino, &(start..end))?.is_some() {
                return Ok((!wants_hole).then_some(0));
            }
            Ok(if wants_hole { Some(hole) } else { data })
        });
        let place = found.await?.map(|index| start.max(index * size));
        Ok(place.filter(|&place| place < end).or(wants_hole.then_some(end)).ok_or(Errno::NXIO)?)
    }
}
