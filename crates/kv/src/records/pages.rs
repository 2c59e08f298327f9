//! An ordered map of items, packed into pages that are in memory only as far as the budget allows.
//!
//! A page may leave at the next call, so nothing that is returned borrows from one.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::{Mutex, MutexGuard};
use tacit_pager::Pager;

use super::arena::{Arena, Body, ROOT};
use super::branch::Summary;
use super::item::Item;
use super::key::{Key, Order, Span};
use super::page::{Few, Page, hash};

/// The items that a removal looks at.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    ExpiredBy(u64),
    Span(&'a Span),
}

/// An ordered map of items.
pub struct Pages(Mutex<Arena>);

/// A page is split once its items take more than this. The rest is for their pointers.
fn most_bytes(pager: &Pager) -> usize {
    pager.page_bytes() / 8 * 7
}

impl Pages {
    pub fn new(pager: &Pager) -> Self {
        Self(Arena::new(pager).into())
    }

    fn arena(&self) -> MutexGuard<'_, Arena> {
        let mut arena = self.0.lock();
        arena.trim();
        arena
    }

    /// Gives up pages, if the directory is over its budget.
    pub fn trim(&mut self) {
        self.0.get_mut().trim();
    }

    pub fn len(&self) -> usize {
        self.0.lock().count() as usize
    }

    /// Shows a key's item, if it has one.
    pub fn get<T>(&self, key: &[u8], look: impl FnOnce(Item<'_>) -> T) -> Option<T> {
        let mut arena = self.arena();
        let (number, index) = arena.locate(key)?;
        Some(look(arena.leaf(number).nth(index?)))
    }

    /// The keys before and after one that has an item.
    pub fn neighbours(&self, key: &[u8]) -> [Option<Key>; 2] {
        let mut arena = self.arena();
        let Some((number, Some(index))) = arena.locate(key) else { return [None, None] };
        let page = arena.leaf(number);
        if (1..page.ptrs.len() - 1).contains(&index) {
            return [index - 1, index + 1].map(|at| Some(Key::new(page.nth(at).key())));
        }
        let (rank, count) = (arena.rank(key), arena.count());
        [rank.wrapping_sub(1), rank + 1].map(|rank| {
            let (page, index) = (rank < count).then(|| arena.select(rank))??;
            Some(Key::new(page.nth(index).key()))
        })
    }

    /// Finds the keys' pages, brings their items into the processor's cache, and gives what `take`
    /// makes of those. A few may be other keys' items.
    ///
    /// A lookup waits for memory many times in a row. Taking each step for many keys at once lets
    /// those waits overlap.
    pub fn warm<T>(
        &self,
        keys: impl Iterator<Item = Key>,
        take: impl Fn(Item<'_>) -> Option<T>,
    ) -> Few<T> {
        let mut arena = self.arena();
        let with_hash = |key: Key| {
            let hash = hash(&key);
            (key, hash)
        };
        let keys: Few<_> = keys.map(with_hash).collect();
        let numbers = arena.search_all(&keys);
        let page = |(number, &(_, hash))| Some((&**arena.page(number)?, hash));
        let pages: Few<(&Page, u64)> = numbers.into_iter().zip(&keys).filter_map(page).collect();
        Page::warm_ptrs(pages.iter().map(|&(page, _)| page));
        let items: Few<_> = pages.iter().filter_map(|&(page, hash)| page.likely(hash)).collect();
        Item::warm(&items);
        items.into_iter().filter_map(take).collect()
    }

    /// How many items are below each end of a span.
    fn ranks(&self, span: &Span) -> Range<u64> {
        let mut arena = self.arena();
        arena.rank(&span.start)..arena.rank(&span.end)
    }

    pub fn count(&self, span: &Span) -> usize {
        let ranks = self.ranks(span);
        (ranks.end - ranks.start) as usize
    }

    /// What `take` makes of every item, in order.
    pub fn iter<T, F: FnMut(Item<'_>) -> T>(
        &self,
        take: F,
    ) -> impl Iterator<Item = T> + use<'_, T, F> {
        self.by_rank(0..self.len() as u64, Order::Ascending, take)
    }

    /// The same for the items in a span, but for the first `skip`.
    pub fn range<T, F: FnMut(Item<'_>) -> T>(
        &self,
        span: &Span,
        (order, skip): (Order, usize),
        take: F,
    ) -> impl Iterator<Item = T> + use<'_, T, F> {
        let Range { start, end } = self.ranks(span);
        let ranks = match order {
            Order::Ascending => start.saturating_add(skip as u64)..end,
            Order::Descending => start..end.saturating_sub(skip as u64),
        };
        self.by_rank(ranks, order, take)
    }

    fn by_rank<T, F: FnMut(Item<'_>) -> T>(
        &self,
        ranks: Range<u64>,
        order: Order,
        mut take: F,
    ) -> impl Iterator<Item = T> + use<'_, T, F> {
        // A page, and the rank of its first item.
        let mut current: Option<(Arc<Page>, u64)> = None;
        order.apply(ranks).map_while(move |rank| {
            let has = |(page, first): &(Arc<Page>, u64)| {
                rank.wrapping_sub(*first) < page.ptrs.len() as u64
            };
            if !current.as_ref().is_some_and(has) {
                current =
                    self.arena().select(rank).map(|(page, index)| (page, rank - index as u64));
            }
            current.as_ref().map(|(page, first)| take(page.nth((rank - first) as usize)))
        })
    }

    /// Sets or removes the item for `key`, and shows `replaced` the one that was there.
    pub fn set(&mut self, key: &[u8], item: Option<Item<'_>>, replaced: impl FnOnce(Item<'_>)) {
        let arena = self.0.get_mut();
        arena.trim();
        let Some((number, index)) = arena.locate(key) else {
            return item.into_iter().for_each(|item| arena.push(Page::new([item].into_iter())));
        };
        let page = arena.leaf(number);
        let indices = match index {
            Some(index) => {
                replaced(page.nth(index));
                index..index + 1
            }
            None if item.is_none() => return,
            None => {
                let index = page.rank(key);
                index..index
            }
        };
        let (added, at) = (i64::from(item.is_some()) - indices.len() as i64, indices.start);
        let deadline = item.map_or(u64::MAX, Item::deadline);
        let is_sooner = deadline < page.deadline;
        arena.change(number, |body| {
            if let Body::Leaf(page) = body {
                let page = Arc::make_mut(page);
                page.splice(indices, item);
                page.deadline = page.deadline.min(deadline);
            }
        });
        let page = arena.leaf(number);
        let count = page.ptrs.len();
        if count == 0 {
            arena.unlink(number);
        } else if page.bytes.len() > most_bytes(&arena.pager) && count > 1 {
            // Keys that come in order leave full pages behind them.
            let half =
                page.ptrs.partition_point(|ptr| usize::from(ptr.start) < page.bytes.len() / 2);
            let cut = if at == count - 1 { at } else { half.clamp(1, count - 1) };
            let (low, high) =
                (Page::new(page.items().take(cut)), Page::new(page.items().skip(cut)));
            arena.change(number, |body| *body = Body::Leaf(low.into()));
            arena.insert_after(number, high);
        } else if added != 0 || is_sooner {
            arena.change_summaries(number, |_, old| Summary {
                count: old.count.saturating_add_signed(added),
                deadline: old.deadline.min(deadline),
            });
        }
    }

    /// Adds an item that is above all others, by way of the page that is being filled.
    pub fn push(&mut self, filling: &mut Vec<u8>, item: Item<'_>) {
        // The first few keys that come later need split no page.
        if filling.len() + item.bytes().len() > most_bytes(&self.0.get_mut().pager) / 16 * 15 {
            self.finish_pushing(filling);
        }
        filling.extend_from_slice(item.bytes());
    }

    /// Adds that page as far as it is filled.
    pub fn finish_pushing(&mut self, filling: &mut Vec<u8>) {
        let mut rest = &filling[..];
        let items = std::iter::from_fn(|| {
            let item = (!rest.is_empty()).then(|| Item::at(rest))?;
            rest = &rest[item.bytes().len()..];
            Some(item)
        });
        if !filling.is_empty() {
            self.trim();
            self.0.get_mut().push(Page::new(items));
            filling.clear();
        }
    }

    /// Removes the items in `scope` that `is_removed` picks.
    pub fn remove_where(&mut self, scope: Scope<'_>, mut is_removed: impl FnMut(Item<'_>) -> bool) {
        let arena = self.0.get_mut();
        let (mut from, due) = match scope {
            Scope::All => (Key::default(), u64::MAX),
            Scope::ExpiredBy(now) => (Key::default(), now),
            Scope::Span(span) => (span.start.clone(), u64::MAX),
        };
        let is_in_scope = |item: Item<'_>| match scope {
            Scope::All => true,
            Scope::ExpiredBy(now) => item.deadline() <= now,
            Scope::Span(span) => span.contains(item.key()),
        };
        while let Some((number, next)) = arena.next_due(ROOT, &from, due) {
            let old = arena.leaf(number);
            let page =
                Page::new(old.items().filter(|&item| !(is_in_scope(item) && is_removed(item))));
            if page.ptrs.is_empty() {
                arena.unlink(number);
            } else if (page.ptrs.len(), page.deadline) != (old.ptrs.len(), old.deadline) {
                arena.change(number, |body| *body = Body::Leaf(page.into()));
                arena.summarise(number);
            }
            arena.trim();
            match (next, scope) {
                (Some(next), Scope::Span(span)) if next >= span.end => return,
                (Some(next), _) => from = next,
                (None, _) => return,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng};

    use super::super::entry::{Entry, Extent};
    use super::*;

    #[test]
    fn pages_agree_with_a_plain_map() {
        for budget in [4 << 10, 300 << 10, usize::MAX] {
            let pager = Pager::new(&tacit_pager::Spill::never().with_budget(budget), 0);
            agree(&pager);
            assert_eq!((pager.reads() > 0, pager.resident_bytes()), (budget < usize::MAX, 0));
        }
    }

    fn agree(pager: &Pager) {
        let name = |item: Item<'_>| item.key().to_vec();
        let mut rng = rand_chacha::ChaCha20Rng::seed_from_u64(1);
        let (mut pages, mut model) = (Pages::new(pager), BTreeMap::<Vec<u8>, u64>::new());
        let mut scratch = Vec::new();
        for step in 0..30_000u64 {
            let number: usize = rng.random_range(0..1500u16).into();
            let key =
                number.to_string().repeat([1, 1, 1, 9, 1000][number % 5] * usize::from(number > 0));
            let key = key.as_bytes();
            let mut old = None;
            if rng.random_bool(if step < 20_000 { 0.7 } else { 0.1 }) {
                let expiry = rng.random_bool(0.3).then(|| step + rng.random_range(0..3000));
                let item =
                    Item::pack(&mut scratch, key, 0, Some(Entry::stored(Extent::EMPTY, expiry)));
                pages.set(key, Some(item), |item| old = Some(item.deadline()));
                assert_eq!(old, model.insert(key.to_vec(), expiry.unwrap_or(u64::MAX)));
            } else {
                pages.set(key, None, |item| old = Some(item.deadline()));
                assert_eq!(old, model.remove(key));
            }
            assert_eq!(pages.get(key, |item| item.deadline()), model.get(key).copied());
            if step % 200 == 0 {
                pages.remove_where(Scope::ExpiredBy(step), |_| true);
                model.retain(|_, expiry| *expiry > step);
                assert!(pages.iter(name).eq(model.keys().cloned()));
                let other = Key::new(rng.random_range(0..1500u16).to_string().as_bytes());
                let (start, end) = (other.clone().min(Key::new(key)), other.max(Key::new(key)));
                let span = Span { start, end };
                let inside = || model.keys().filter(|key| span.contains(key));
                assert_eq!(pages.count(&span), inside().count());
                for order in [Order::Ascending, Order::Descending] {
                    let found = pages.range(&span, (order, number / 9), name);
                    assert!(found.eq(order.apply(inside()).skip(number / 9).cloned()));
                }
                if step % 1000 == 0 {
                    pages.remove_where(Scope::Span(&span), |_| true);
                    model.retain(|key, _| !span.contains(key));
                }
            }
        }
    }
}
