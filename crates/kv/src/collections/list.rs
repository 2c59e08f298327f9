//! Lists. The elements are named by consecutive numbers, so the two ends give every position.

use std::ops::Bound::{Excluded, Included};
use std::ops::Range;

use bytes::Bytes;

use crate::records::{ALL, Elements};
use crate::{Error, Kind, Meta, Order, Result, Txn, gather};

/// The number of a new list's first element, as far as can be from either limit.
pub(super) const MIDDLE: u64 = 1 << 63;

/// How many values a search reads at first. Each later round takes an epoch, so they grow.
const FIRST_ROUND: usize = 8;

/// One end of a list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    /// Where position 0 is.
    Left,
    /// Where position -1 is.
    Right,
}

impl End {
    /// The order that starts here.
    fn order(self) -> Order {
        match self {
            Self::Left => Order::Ascending,
            Self::Right => Order::Descending,
        }
    }
}

/// The list at one key, which is empty if the key is missing. A negative position counts from the
/// right.
///
/// The key costs what any key does. A call costs one access for each value that it may read, and
/// one for each that it may write or remove. Where that number depends on the list, it is rounded up
/// to a power of two.
pub struct List<'t, 'a>(Elements<'t, 'a>);

impl<'a> Txn<'a> {
    /// Opens the list at `key`. Fails with [`Error::WrongType`] if the key holds something else.
    pub fn list(&mut self, key: &[u8]) -> Result<List<'_, 'a>> {
        self.elements(key, Kind::List).map(List)
    }

    /// Pops up to `count` values from the first of these lists that has any, and says which it is.
    ///
    /// The cost does not show which.
    #[doc(hidden)]
    pub fn pop_first(
        &mut self,
        keys: &[impl AsRef<[u8]>],
        end: End,
        count: usize,
    ) -> Result<Option<(usize, Vec<Bytes>)>> {
        for key in keys {
            if let Ok(mut list) = self.list(key.as_ref()) {
                list.0.charge_writes(0);
            }
        }
        for (which, key) in keys.iter().enumerate() {
            let mut list = self.list(key.as_ref())?;
            let names = list.0.next_to_pop(end.order(), count);
            if !names.is_empty() || which + 1 == keys.len() {
                let values = list.pop_these(&names)?;
                return Ok((!values.is_empty()).then_some((which, values)));
            }
        }
        Ok(None)
    }

    /// Pops a value from one list, pushes it on another or the same, and returns it.
    #[doc(hidden)]
    pub fn move_value(
        &mut self,
        (from, from_end): (&[u8], End),
        (to, to_end): (&[u8], End),
    ) -> Result<Option<Bytes>> {
        let is_empty = self.list(from)?.is_empty();
        match self.list(to) {
            Err(Error::WrongType) if is_empty => return Ok(None),
            target => target?.0.charge_writes(1),
        }
        let mut source = self.list(from)?;
        let names = source.0.next_to_pop(from_end.order(), 1);
        let taken = source.take(&names).map(|mut values| values.pop());
        let pushed = match (&taken, names.first()) {
            // A stand-in of the same length lets the epoch plan room for the value.
            (Err(Error::Pending), Some((_, meta))) => vec![0; meta.len].into(),
            (Ok(Some(value)), _) => value.clone(),
            _ => return taken,
        };
        self.list(to)?.extend(to_end, &[pushed])?;
        // Only now, so that a list of one that is rotated keeps its expiry.
        self.list(from)?.0.close_if_empty();
        taken
    }
}

impl List<'_, '_> {
    /// The number of values.
    pub fn len(&mut self) -> usize {
        size(&self.numbers())
    }

    /// Whether there is no value, and so no key.
    pub fn is_empty(&self) -> bool {
        !self.0.exists()
    }

    /// The value at a position.
    pub fn get(&mut self, position: i64) -> Result<Option<Bytes>> {
        self.0.charge_reads(1);
        self.number_at(position).map_or(Ok(None), |number| self.0.get(&name(number)))
    }

    /// Replaces the value at a position, and returns whether there is one.
    pub fn set(&mut self, position: i64, value: Bytes) -> Result<bool> {
        self.0.charge_writes(1);
        let Some(number) = self.number_at(position) else { return Ok(false) };
        self.0.put(&name(number), value).map(|()| true)
    }

    /// Adds values at one end, one after another.
    pub fn push(&mut self, end: End, values: &[Bytes]) -> Result<()> {
        self.0.charge_writes(values.len());
        self.extend(end, values)
    }

    /// The same unless the list is empty, at the same cost.
    #[doc(hidden)]
    pub fn push_if_present(&mut self, end: End, values: &[Bytes]) -> Result<()> {
        self.0.charge_writes(values.len());
        self.extend(end, if self.is_empty() { &[] } else { values })
    }

    /// Removes up to `count` values from one end, and returns them from that end inward.
    pub fn pop(&mut self, end: End, count: usize) -> Result<Vec<Bytes>> {
        let names = self.0.next_to_pop(end.order(), count);
        self.pop_these(&names)
    }

    /// The values from `first` to `last` inclusive, as far as there are any.
    pub fn range(&mut self, first: i64, last: i64) -> Result<Vec<Bytes>> {
        let numbers = self.numbers();
        self.read(part(&numbers, first, last))
    }

    /// Removes every value outside `first` to `last` inclusive. It reads none.
    pub fn trim(&mut self, first: i64, last: i64) {
        let numbers = self.numbers();
        let kept = part(&numbers, first, last);
        self.0.charge_writes((size(&numbers) - size(&kept)).next_power_of_two());
        for number in (numbers.start..kept.start).chain(kept.end..numbers.end) {
            self.0.remove(&name(number));
        }
        self.0.close_if_empty();
    }

    /// Puts a value on one side of the first that equals `pivot`, and returns whether one does.
    ///
    /// It costs as much as [`List::find`], and a write for each value between it and the nearer end.
    pub fn insert(&mut self, side: End, pivot: &[u8], value: Bytes) -> Result<bool> {
        self.0.charge_writes(1);
        let numbers = self.numbers();
        let matches = self.search(End::Left, numbers.clone(), pivot, 1)?;
        let Some(&pivot) = matches.first() else { return Ok(false) };
        // The value goes before the one that has this number, and the shorter side makes way.
        let next = pivot + u64::from(side == End::Right);
        self.charge_moves((next - numbers.start).min(numbers.end - next) + 1);
        let free = if next - numbers.start <= numbers.end - next {
            (numbers.start..next).try_for_each(|number| self.renumber(number, number - 1))?;
            next - 1
        } else {
            (next..numbers.end).rev().try_for_each(|number| self.renumber(number, number + 1))?;
            next
        };
        self.0.put(&name(free), value).map(|()| true)
    }

    /// Removes up to `limit` values that equal `value`, from one end inward. Returns how many.
    ///
    /// It costs as much as [`List::insert`].
    pub fn remove(&mut self, end: End, value: &[u8], limit: usize) -> Result<usize> {
        self.0.charge_writes(1);
        let numbers = self.numbers();
        let mut removed = self.search(end, numbers.clone(), value, limit)?;
        removed.sort_unstable();
        let (Some(&first), Some(&last)) = (removed.first(), removed.last()) else { return Ok(0) };
        self.charge_moves((last + 1 - numbers.start).min(numbers.end - first));
        for &number in &removed {
            self.0.remove(&name(number));
        }
        // The shorter side closes the holes.
        let stays = |number: &u64| removed.binary_search(number).is_err();
        if last - numbers.start < numbers.end - first {
            let moving = (numbers.start..last).rev().filter(stays);
            moving.zip((0..=last).rev()).try_for_each(|(from, to)| self.renumber(from, to))?;
        } else {
            let moving = (first..numbers.end).filter(stays);
            moving.zip(first..).try_for_each(|(from, to)| self.renumber(from, to))?;
        }
        self.0.close_if_empty();
        Ok(removed.len())
    }

    /// The positions of up to `limit` values that equal `value`, among the `reach` at one end and from
    /// that end inward.
    ///
    /// It reads only values of the same length, in rounds that grow until it has found enough.
    pub fn find(
        &mut self,
        end: End,
        value: &[u8],
        limit: usize,
        reach: usize,
    ) -> Result<Vec<usize>> {
        let numbers = self.numbers();
        let reach = reach.min(size(&numbers)) as u64;
        let within = match end {
            End::Left => numbers.start..numbers.start + reach,
            End::Right => numbers.end - reach..numbers.end,
        };
        let found = self.search(end, within, value, limit)?;
        Ok(found.into_iter().map(|number| (number - numbers.start) as usize).collect())
    }

    /// The number of the element at one end.
    fn edge(&mut self, end: End) -> Option<u64> {
        let mut edge = None;
        self.0.visit(ALL, end.order(), 0, |name, _| {
            edge = number(name);
            false
        });
        edge
    }

    fn numbers(&mut self) -> Range<u64> {
        let edges = self.edge(End::Left).zip(self.edge(End::Right));
        edges.map_or(MIDDLE..MIDDLE, |(first, last)| first..last + 1)
    }

    /// It looks at one end only, so it does not conflict with changes at the other.
    fn number_at(&mut self, position: i64) -> Option<u64> {
        let number = match position {
            0.. => self.edge(End::Left)?.checked_add_signed(position),
            ..0 => self.edge(End::Right)?.checked_add_signed(position + 1),
        };
        number.filter(|&number| self.0.peek(&name(number)).is_some())
    }

    fn extend(&mut self, end: End, values: &[Bytes]) -> Result<()> {
        let edge = self.edge(end).unwrap_or(MIDDLE);
        for (step, value) in (1..).zip(values) {
            let number = if end == End::Left { edge - step } else { edge + step };
            self.0.put(&name(number), value.clone())?;
        }
        Ok(())
    }

    /// Reads and removes elements. It removes them even if it must wait for their values, so that a
    /// later pop in the same dry run asks for the next ones.
    fn take(&mut self, names: &[(Bytes, Meta)]) -> Result<Vec<Bytes>> {
        self.0.charge_reads(names.len().next_power_of_two());
        self.0.charge_writes(names.len().next_power_of_two());
        gather(names.iter().map(|(name, _)| {
            let value = self.0.get(name);
            self.0.remove(name);
            value.map(Option::unwrap_or_default)
        }))
    }

    fn pop_these(&mut self, names: &[(Bytes, Meta)]) -> Result<Vec<Bytes>> {
        let values = self.take(names);
        self.0.close_if_empty();
        values
    }

    fn read(&mut self, numbers: Range<u64>) -> Result<Vec<Bytes>> {
        self.0.charge_reads(size(&numbers).next_power_of_two());
        gather(numbers.map(|number| self.0.get(&name(number)).map(Option::unwrap_or_default)))
    }

    /// Up to `limit` of the numbers `within` that hold `value`, from one end inward.
    fn search(
        &mut self,
        end: End,
        mut within: Range<u64>,
        value: &[u8],
        limit: usize,
    ) -> Result<Vec<u64>> {
        let (mut matches, mut read) = (Vec::new(), 0);
        while matches.len() < limit {
            let grown = if read < 1024 { 3 * read } else { read };
            let (round, mut candidates) = (grown.max(FIRST_ROUND).max(limit), Vec::new());
            let (start, stop) = (name(within.start), name(within.end));
            self.0.visit((Included(&start), Excluded(&stop)), end.order(), 0, |name, meta| {
                candidates.extend(number(name).filter(|_| meta.len == value.len()));
                candidates.len() < round
            });
            self.0.charge_reads(candidates.len().next_power_of_two());
            let values = gather(candidates.iter().map(|&number| self.0.get(&name(number))))?;
            let equal =
                candidates.iter().zip(values).filter(|(_, own)| own.as_deref() == Some(value));
            matches.extend(equal.map(|(&number, _)| number));
            match (candidates.get(round - 1), end) {
                (None, _) => break,
                (Some(last), End::Left) => within.start = last + 1,
                (Some(last), End::Right) => within.end = *last,
            }
            read += round;
        }
        matches.truncate(limit);
        Ok(matches)
    }

    /// Pays for writing this many elements, of which one is paid for.
    fn charge_moves(&mut self, count: u64) {
        self.0.charge_writes((count as usize).next_power_of_two() - 1);
    }

    fn renumber(&mut self, from: u64, to: u64) -> Result<()> {
        self.0.rename(&name(from), &name(to))
    }
}

pub(super) fn name(number: u64) -> [u8; 8] {
    number.to_be_bytes()
}

fn number(name: &[u8]) -> Option<u64> {
    name.try_into().ok().map(u64::from_be_bytes)
}

fn size(numbers: &Range<u64>) -> usize {
    (numbers.end - numbers.start) as usize
}

/// Those of a list's numbers that are at the positions `first` to `last`.
fn part(numbers: &Range<u64>, first: i64, last: i64) -> Range<u64> {
    let len = size(numbers) as i64;
    let from_left = |position: i64| if position < 0 { position + len } else { position };
    let start = from_left(first).clamp(0, len);
    let end = from_left(last).saturating_add(1).clamp(start, len);
    numbers.start + start as u64..numbers.start + end as u64
}
