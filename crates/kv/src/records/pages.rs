//! An ordered map of items, packed into small pages that a snapshot shares until they change.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound::{Included, Unbounded};
use std::sync::Arc;

use super::arena::PageArena;
use super::item::Item;
use super::key::{Key, Order, Span};
use super::page::{ItemPtr, Page, hash};

/// A page is split once it is larger than this.
const PAGE_BYTES: usize = 2048;

/// The items that a removal looks at.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    All,
    ExpiredBy(u64),
    Span(&'a Span),
}

pub type ChangedPages = Vec<(Key, Option<Arc<Page>>)>;

/// An ordered map of items.
#[derive(Default)]
pub struct Pages {
    /// Each page's number under its name: a key that is at most its first. The first page's is empty.
    pages: BTreeMap<Key, u32>,
    arena: PageArena,
    /// The pages that have an item with an expiry, by deadline.
    deadlines: BTreeSet<(u64, Key)>,
    /// The pages that have changed since a mirror last took them, if there is one.
    changed: Option<Vec<Key>>,
}

impl Pages {
    /// The pages that differ from the last call's, with `None` for those that are gone.
    ///
    /// The caller must keep each until it is given another version, since a page is noted as
    /// changed only when it stops being shared.
    pub fn take_changed(&mut self) -> ChangedPages {
        let names = self.changed.replace(Vec::new());
        let names = names.unwrap_or_else(|| self.pages.keys().cloned().collect());
        let page = |name: &Key| Some(Arc::clone(&self.arena[*self.pages.get(name)?].1));
        names.into_iter().map(|name| (name.clone(), page(&name))).collect()
    }

    /// The number of the page where a key belongs.
    fn search(&self, key: &[u8]) -> Option<u32> {
        Some(*self.pages.range::<[u8], _>((Unbounded, Included(key))).next_back()?.1)
    }

    /// The same, and the key's index there if it has an item.
    fn locate(&self, key: &[u8]) -> Option<(u32, Option<usize>)> {
        let hash = hash(key);
        let look = |number| (number, self.arena[number].1.find(key, hash));
        self.arena.recall(hash).map(look).filter(|(_, index)| index.is_some()).or_else(|| {
            self.search(key).inspect(|&number| self.arena.remember(hash, number)).map(look)
        })
    }

    pub fn get(&self, key: &[u8]) -> Option<Item<'_>> {
        let (number, index) = self.locate(key)?;
        Some(self.arena[number].1.nth(index?))
    }

    /// The items before and after a key's, unless they are in other pages.
    pub fn neighbours(&self, key: &[u8]) -> [Option<Item<'_>>; 2] {
        let Some((number, Some(index))) = self.locate(key) else { return [None; 2] };
        let page = &self.arena[number].1;
        [index.wrapping_sub(1), index + 1].map(|at| page.ptrs.get(at).map(|ptr| page.item(ptr)))
    }

    /// Finds the keys' pages, and brings their items into the processor's cache.
    ///
    /// A lookup waits for memory four times in a row. Taking each step for many keys at once lets
    /// those waits overlap.
    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        let find = |key: Key| {
            let hash = hash(&key);
            let search = || self.search(&key).inspect(|&number| self.arena.remember(hash, number));
            Some((self.arena.recall(hash).or_else(search)?, hash))
        };
        let found: Vec<_> = keys.filter_map(find).collect();
        let pages: Vec<&Page> = found.iter().map(|&(number, _)| &*self.arena[number].1).collect();
        Page::warm_ptrs(pages.iter().copied());
        let items = pages.iter().zip(found).filter_map(|(page, (_, hash))| page.likely(hash));
        Item::warm(&items.collect::<Vec<_>>());
    }

    /// Every item, in order.
    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        self.pages.values().flat_map(|&number| self.arena[number].1.items())
    }

    /// The pages that a span overlaps, by name, each with the pointers that are inside it.
    fn slices<'a>(
        &'a self,
        span: &'a Span,
    ) -> impl DoubleEndedIterator<Item = (&'a Key, &'a Page, &'a [ItemPtr])> {
        let name = |key: &Key| self.search(key).map_or(&[][..], |number| &self.arena[number].0);
        let [first, last] = [&span.start, &span.end].map(name);
        let pages = self.pages.range::<[u8], _>((Included(first), Included(last)));
        pages.map(move |(name, &number)| {
            let page = &self.arena[number].1;
            let from = if **name == *first { page.rank(&span.start) } else { 0 };
            let to = if **name == *last { page.rank(&span.end) } else { page.ptrs.len() };
            (name, &**page, &page.ptrs[from..to])
        })
    }

    /// The items in a span, but for the first `skip`. Skipping and counting go page by page.
    pub fn range<'a>(
        &'a self,
        span: &'a Span,
        order: Order,
        mut skip: usize,
    ) -> impl Iterator<Item = Item<'a>> {
        order.apply(self.slices(span)).flat_map(move |(_, page, ptrs)| {
            let skipped = skip.min(ptrs.len());
            skip -= skipped;
            let rest = match order {
                Order::Ascending => &ptrs[skipped..],
                Order::Descending => &ptrs[..ptrs.len() - skipped],
            };
            order.apply(rest.iter()).map(|ptr| page.item(ptr))
        })
    }

    pub fn count(&self, span: &Span) -> usize {
        self.slices(span).map(|(.., ptrs)| ptrs.len()).sum()
    }

    /// The pages as they are now.
    pub fn snapshot(&self) -> Vec<Arc<Page>> {
        self.pages.values().map(|&number| Arc::clone(&self.arena[number].1)).collect()
    }

    /// Sets or removes the item for `key`, and shows `replaced` the one that was there.
    pub fn set(&mut self, key: &[u8], item: Option<Item<'_>>, replaced: impl FnOnce(Item<'_>)) {
        let Some((number, index)) = self.locate(key) else {
            return self.put_page(Key::default(), Page::new(item.into_iter()));
        };
        let (name, page) = &mut self.arena[number];
        let indices = match index {
            Some(index) => {
                replaced(page.item(&page.ptrs[index]));
                index..index + 1
            }
            None => {
                let index = page.rank(key);
                index..index
            }
        };
        if let Some(changed) = self.changed.as_mut().filter(|_| Arc::strong_count(page) > 1) {
            changed.push(name.clone());
        }
        let (page, at_end) = (Arc::make_mut(page), indices.start);
        page.splice(indices, item);
        let deadline = item.map_or(u64::MAX, Item::deadline);
        if deadline < page.deadline {
            self.deadlines.remove(&(page.deadline, name.clone()));
            self.deadlines.insert((deadline, name.clone()));
            page.deadline = deadline;
        }
        let count = page.ptrs.len();
        if count == 0 {
            let name = name.clone();
            self.put_page(name, Page::new(std::iter::empty()));
        } else if page.bytes.len() > PAGE_BYTES && count > 1 {
            // Keys that come in order leave full pages behind them.
            let half =
                page.ptrs.partition_point(|ptr| usize::from(ptr.start) < page.bytes.len() / 2);
            let cut = if at_end == count - 1 { at_end } else { half.clamp(1, count - 1) };
            let (low, high) =
                (Page::new(page.items().take(cut)), Page::new(page.items().skip(cut)));
            let (name, middle) = (name.clone(), Key::new(high.item(&high.ptrs[0]).key()));
            self.put_page(name, low);
            self.put_page(middle, high);
        }
    }

    /// Replaces the page called `name`. An empty page is dropped, unless it is the first.
    fn put_page(&mut self, name: Key, page: Page) {
        self.changed.iter_mut().for_each(|changed| changed.push(name.clone()));
        if let Some(old) = self.pages.remove(&name) {
            self.deadlines.remove(&(self.arena.remove(old).deadline, name.clone()));
        }
        if page.deadline != u64::MAX {
            self.deadlines.insert((page.deadline, name.clone()));
        }
        if !page.ptrs.is_empty() || name.is_empty() {
            self.pages.insert(name.clone(), self.arena.add(name, page));
        }
    }

    /// Removes the items in `scope` that `is_removed` picks.
    pub fn remove_where(&mut self, scope: Scope<'_>, mut is_removed: impl FnMut(Item<'_>) -> bool) {
        let names: Vec<Key> = match scope {
            Scope::All => self.pages.keys().cloned().collect(),
            Scope::ExpiredBy(now) => {
                let due = self.deadlines.iter().take_while(|&&(deadline, _)| deadline <= now);
                due.map(|(_, name)| name.clone()).collect()
            }
            Scope::Span(span) => self.slices(span).map(|(name, ..)| name.clone()).collect(),
        };
        for name in names {
            let due = |item: Item<'_>| match scope {
                Scope::All => true,
                Scope::ExpiredBy(now) => item.deadline() <= now,
                Scope::Span(span) => span.contains(item.key()),
            };
            let items = self.arena[self.pages[&name]].1.items();
            let page = Page::new(items.filter(|&item| !(due(item) && is_removed(item))));
            self.put_page(name, page);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::super::entry::{Entry, Extent};
    use super::*;

    #[test]
    fn pages_agree_with_a_plain_map() {
        let mut rng = rand_chacha::ChaCha20Rng::seed_from_u64(1);
        let (mut pages, mut model) = (Pages::default(), BTreeMap::<Vec<u8>, u64>::new());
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
            assert_eq!(pages.get(key).map(Item::deadline), model.get(key).copied());
            if step % 200 == 0 {
                pages.remove_where(Scope::ExpiredBy(step), |_| true);
                model.retain(|_, expiry| *expiry > step);
                assert!(pages.iter().map(Item::key).eq(model.keys()));
                let other = Key::new(rng.random_range(0..1500u16).to_string().as_bytes());
                let (start, end) = (other.clone().min(Key::new(key)), other.max(Key::new(key)));
                let span = Span { start, end };
                let inside = || model.keys().filter(|key| span.contains(key));
                assert_eq!(pages.count(&span), inside().count());
                for order in [Order::Ascending, Order::Descending] {
                    let found = pages.range(&span, order, number / 9).map(Item::key);
                    assert!(found.eq(order.apply(inside()).skip(number / 9)));
                }
                if step % 1000 == 0 {
                    pages.remove_where(Scope::Span(&span), |_| true);
                    model.retain(|key, _| !span.contains(key));
                }
            }
        }
    }
}
