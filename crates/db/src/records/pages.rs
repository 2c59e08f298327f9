//! An ordered map of items, packed into small pages that a snapshot shares until they change.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::BuildHasher;
use std::hint::black_box;
use std::ops::Bound::{Excluded, Included, Unbounded};
use std::ops::Range;
use std::sync::Arc;

use super::item::Item;
use super::key::{Key, Order, Span};

/// A page is split once it is larger than this.
const PAGE_BYTES: usize = 2048;
/// Pages grow in steps of this size, not by doubling, to keep memory tight.
const GROWTH: usize = 192;
const CACHE_LINE: usize = 64;

/// Where an item starts in its page, and enough about it that most need not be looked at.
#[derive(Clone, Copy)]
struct Tab {
    start: u16,
    hash: u8,
    shard: u8,
}

impl Tab {
    fn new(start: usize, item: Item<'_>) -> Self {
        Self { start: start as u16, hash: hash(item.key()), shard: item.shard() }
    }
}

fn hash(key: &[u8]) -> u8 {
    foldhash::quality::FixedState::default().hash_one(key) as u8
}

/// Items in key order.
#[derive(Clone)]
pub struct Page {
    bytes: Vec<u8>,
    tabs: Vec<Tab>,
    /// No item expires before this.
    deadline: u64,
}

impl Page {
    fn new<'a>(items: impl Iterator<Item = Item<'a>>) -> Self {
        let mut page = Self { bytes: Vec::new(), tabs: Vec::new(), deadline: u64::MAX };
        for item in items {
            page.tabs.push(Tab::new(page.bytes.len(), item));
            page.bytes.extend_from_slice(item.bytes());
            page.deadline = page.deadline.min(item.deadline());
        }
        page.bytes.shrink_to_fit();
        page.tabs.shrink_to_fit();
        page
    }

    fn item(&self, tab: &Tab) -> Item<'_> {
        Item::at(&self.bytes[tab.start.into()..])
    }

    /// Where item `index` starts, or the last one ends.
    fn edge(&self, index: usize) -> usize {
        self.tabs.get(index).map_or(self.bytes.len(), |tab| tab.start.into())
    }

    fn items(&self) -> impl Iterator<Item = Item<'_>> {
        self.tabs.iter().map(|tab| self.item(tab))
    }

    /// The items of some shards.
    pub fn items_of(&self, shards: Range<u8>) -> impl Iterator<Item = Item<'_>> {
        // Taking each length from the tabs lets the processor fetch many items at once.
        let indices =
            (0..self.tabs.len()).filter(move |&index| shards.contains(&self.tabs[index].shard));
        indices.map(|index| Item::whole(&self.bytes[self.edge(index)..self.edge(index + 1)]))
    }

    /// The index of a key. This waits for memory once or twice, and a binary search six times.
    fn find(&self, key: &[u8]) -> Option<usize> {
        let hash = hash(key);
        self.tabs.iter().position(|tab| tab.hash == hash && self.item(tab).key() == key)
    }

    /// How many items are below a key.
    fn rank(&self, key: &[u8]) -> usize {
        self.tabs.partition_point(|tab| self.item(tab).key() < key)
    }

    /// Replaces the items at `indices`, of which there is at most one, with `item`.
    fn splice(&mut self, indices: Range<usize>, item: Option<Item<'_>>) {
        let (old, new) =
            (self.edge(indices.start)..self.edge(indices.end), item.map_or(&[][..], Item::bytes));
        if old.len() == new.len() {
            return self.bytes[old].copy_from_slice(new);
        }
        let (end, len) = (self.bytes.len(), self.bytes.len() + new.len() - old.len());
        if len > self.bytes.capacity() {
            self.bytes.reserve_exact(len + GROWTH - end);
        }
        self.bytes.resize(len.max(end), 0);
        self.bytes.copy_within(old.end..end, old.start + new.len());
        self.bytes[old.start..][..new.len()].copy_from_slice(new);
        self.bytes.truncate(len);
        if len < self.bytes.capacity() / 2 {
            self.bytes.shrink_to(len + GROWTH);
        }
        let shift = (new.len() as u16).wrapping_sub(old.len() as u16);
        self.tabs[indices.end..]
            .iter_mut()
            .for_each(|tab| tab.start = tab.start.wrapping_add(shift));
        self.tabs.splice(indices, item.map(|item| Tab::new(old.start, item)));
    }
}

/// The items that a removal looks at.
#[derive(Clone, Copy)]
pub enum Among<'a> {
    All,
    ExpiredBy(u64),
    Span(&'a Span),
}

pub type ChangedPages = Vec<(Key, Option<Arc<Page>>)>;

/// An ordered map of items.
#[derive(Default)]
pub struct Pages {
    /// Each page under a key that is at most its first. The first page's is empty.
    pages: BTreeMap<Key, Arc<Page>>,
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
        names.into_iter().map(|name| (name.clone(), self.pages.get(&name).cloned())).collect()
    }

    fn page(&self, key: &[u8]) -> Option<(&Key, &Arc<Page>)> {
        self.pages.range::<[u8], _>((Unbounded, Included(key))).next_back()
    }

    pub fn get(&self, key: &[u8]) -> Option<Item<'_>> {
        let (_, page) = self.page(key)?;
        page.find(key).map(|index| page.item(&page.tabs[index]))
    }

    /// The items before and after a key's, unless they are in other pages.
    pub fn neighbours(&self, key: &[u8]) -> [Option<Item<'_>>; 2] {
        let found = self.page(key).and_then(|(_, page)| Some((page, page.find(key)?)));
        let Some((page, index)) = found else { return [None; 2] };
        [index.wrapping_sub(1), index + 1].map(|at| page.tabs.get(at).map(|tab| page.item(tab)))
    }

    /// Brings the keys' items into the processor's cache.
    ///
    /// A lookup waits for memory three times in a row. Taking each step for many keys at once lets
    /// those waits overlap.
    pub fn warm(&self, keys: impl Iterator<Item = Key>) {
        let pages: Vec<(&Page, u8)> =
            keys.filter_map(|key| Some((&**self.page(&key)?.1, hash(&key)))).collect();
        let tabs: Vec<&[Tab]> = pages.iter().map(|(page, _)| &page.tabs[..]).collect();
        let lines = tabs.iter().flat_map(|tabs| tabs.iter().step_by(CACHE_LINE / size_of::<Tab>()));
        black_box(lines.fold(0, |seen, tab| seen ^ tab.hash));
        let found = pages.iter().filter_map(|&(page, hash)| {
            page.bytes.get(usize::from(page.tabs.iter().find(|tab| tab.hash == hash)?.start))
        });
        black_box(found.collect::<Vec<_>>().into_iter().fold(0, |seen, byte| seen ^ byte));
    }

    /// Every item, in order.
    pub fn iter(&self) -> impl Iterator<Item = Item<'_>> {
        self.pages.values().flat_map(|page| page.items())
    }

    /// The pages that a span overlaps, by name, each with the tabs that are inside it.
    fn slices<'a>(
        &'a self,
        span: &'a Span,
    ) -> impl DoubleEndedIterator<Item = (&'a Key, &'a Page, &'a [Tab])> {
        let [first, last] =
            [&span.start, &span.end].map(|key| self.page(key).map_or(&[][..], |(name, _)| name));
        self.pages.range::<[u8], _>((Included(first), Included(last))).map(move |(name, page)| {
            let from = if **name == *first { page.rank(&span.start) } else { 0 };
            let to = if **name == *last { page.rank(&span.end) } else { page.tabs.len() };
            (name, &**page, &page.tabs[from..to])
        })
    }

    /// The items in a span, but for the first `skip`. Skipping and counting go page by page.
    pub fn range<'a>(
        &'a self,
        span: &'a Span,
        order: Order,
        mut skip: usize,
    ) -> impl Iterator<Item = Item<'a>> {
        order.apply(self.slices(span)).flat_map(move |(_, page, tabs)| {
            let skipped = skip.min(tabs.len());
            skip -= skipped;
            let rest = match order {
                Order::Ascending => &tabs[skipped..],
                Order::Descending => &tabs[..tabs.len() - skipped],
            };
            order.apply(rest.iter()).map(|tab| page.item(tab))
        })
    }

    pub fn count(&self, span: &Span) -> usize {
        self.slices(span).map(|(.., tabs)| tabs.len()).sum()
    }

    /// The pages as they are now.
    pub fn snapshot(&self) -> Vec<Arc<Page>> {
        self.pages.values().cloned().collect()
    }

    /// Sets or removes the item for `key`, and shows `replaced` the one that was there.
    pub fn set(&mut self, key: &[u8], item: Option<Item<'_>>, replaced: impl FnOnce(Item<'_>)) {
        let mut pages = self.pages.range_mut::<[u8], _>((Unbounded, Included(key)));
        let Some((name, page)) = pages.next_back() else {
            return self.put_page(Key::default(), Page::new(item.into_iter()));
        };
        let indices = match page.find(key) {
            Some(index) => {
                replaced(page.item(&page.tabs[index]));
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
        let count = page.tabs.len();
        if count == 0 {
            let name = name.clone();
            self.put_page(name, Page::new(std::iter::empty()));
        } else if page.bytes.len() > PAGE_BYTES && count > 1 {
            // Keys that come in order leave full pages behind them.
            let half =
                page.tabs.partition_point(|tab| usize::from(tab.start) < page.bytes.len() / 2);
            let cut = if at_end == count - 1 { at_end } else { half.clamp(1, count - 1) };
            let (low, high) =
                (Page::new(page.items().take(cut)), Page::new(page.items().skip(cut)));
            let (name, middle) = (name.clone(), Key::new(high.item(&high.tabs[0]).key()));
            self.put_page(name, low);
            self.put_page(middle, high);
        }
    }

    /// Replaces the page called `name`. An empty page is dropped, unless it is the first.
    fn put_page(&mut self, name: Key, page: Page) {
        self.changed.iter_mut().for_each(|changed| changed.push(name.clone()));
        if let Some(old) = self.pages.remove(&name) {
            self.deadlines.remove(&(old.deadline, name.clone()));
        }
        if page.deadline != u64::MAX {
            self.deadlines.insert((page.deadline, name.clone()));
        }
        if !page.tabs.is_empty() || name.is_empty() {
            self.pages.insert(name, Arc::new(page));
        }
    }

    /// Removes the items that `doomed` picks, from among some.
    pub fn remove_where(&mut self, among: Among<'_>, mut doomed: impl FnMut(Item<'_>) -> bool) {
        let names: Vec<Key> = match among {
            Among::All => self.pages.keys().cloned().collect(),
            Among::ExpiredBy(now) => {
                let due = self
                    .deadlines
                    .range((Unbounded, Excluded((now.saturating_add(1), Key::default()))));
                due.map(|(_, name)| name.clone()).collect()
            }
            Among::Span(span) => self.slices(span).map(|(name, ..)| name.clone()).collect(),
        };
        for name in names {
            let due = |item: Item<'_>| match among {
                Among::All => true,
                Among::ExpiredBy(now) => item.deadline() <= now,
                Among::Span(span) => span.contains(item.key()),
            };
            let page =
                Page::new(self.pages[&name].items().filter(|&item| !(due(item) && doomed(item))));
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
                pages.remove_where(Among::ExpiredBy(step), |_| true);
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
                    pages.remove_where(Among::Span(&span), |_| true);
                    model.retain(|key, _| !span.contains(key));
                }
            }
        }
    }
}
