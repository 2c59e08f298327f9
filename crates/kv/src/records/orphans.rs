//! Removing the elements of collections that no key names any more.
//!
//! The log does not record this, since a collection may be far larger than a commit's allowance.
//! Recovery finds the same orphans again.

use roaring::RoaringTreemap;

use super::Records;
use super::key::{ALL, Order, Span, collection_of};
use super::pages::Scope;

impl Records {
    /// An id that no collection has, nor any element that the log could bring back.
    pub(super) fn allocate_id(&self) -> u64 {
        self.next_id.fetch_add(1, std::sync::atomic::Ordering::Relaxed)
    }

    /// Removes a collection's elements, and frees their space.
    pub fn drop_collection(&mut self, id: u64) {
        self.drop_span(&Span::elements(id, ALL));
    }

    pub(super) fn drop_span(&mut self, span: &Span) {
        self.directory.remove(Scope::Span(span), |item| {
            item.entry().inspect(|entry| self.space.mark(entry.extent, false));
            self.tracker.replaced(item.key(), None);
            true
        });
    }

    /// The collections that have elements and no key.
    pub(super) fn orphans(&self) -> RoaringTreemap {
        let mut ids = RoaringTreemap::new();
        let mut rest = Span::all_elements();
        while let Some(id) = self.first_collection(&rest, Order::Ascending) {
            ids.insert(id);
            rest.start = Span::elements(id, ALL).end;
        }
        if !ids.is_empty() {
            for named in self.directory.named().filter_map(|(.., entry)| entry.collection()) {
                ids.remove(named);
            }
        }
        ids
    }

    fn first_collection(&self, span: &Span, order: Order) -> Option<u64> {
        collection_of(&self.directory.range(span, order, 0).next()?.0)
    }

    /// Removes the orphans that replaying the log left. Their space may belong to others by now.
    pub(super) fn recover_collections(&mut self) {
        let last = self.first_collection(&Span::all_elements(), Order::Descending);
        *self.next_id.get_mut() = last.map_or(0, |id| id + 1);
        for id in self.orphans() {
            self.directory.remove(Scope::Span(&Span::elements(id, ALL)), |_| true);
        }
    }
}
