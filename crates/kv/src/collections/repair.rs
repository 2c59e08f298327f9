//! Making a collection that has lost some of its stored elements whole in itself.

use super::list;
use super::score::{by_member, by_score, decode};
use crate::records::{ALL, Entry, Extent, Key, Kind, Order, Records, Span, name_of};

/// Closes a list's gaps, and gives each member of a sorted set both its elements. Returns whether the
/// collection has any element left.
pub fn repair(records: &mut Records, kind: Kind, id: u64) -> bool {
    let span = Span::elements(id, ALL);
    let elements: Vec<_> = records.directory.range(&span, Order::Ascending, 0).collect();
    match kind {
        Kind::List => {
            elements.iter().for_each(|(key, _)| records.put_unlogged(key, None));
            for (number, (_, entry)) in (list::MIDDLE..).zip(&elements) {
                records.put_unlogged(&Key::element(id, &list::name(number)), Some(*entry));
            }
        }
        Kind::SortedSet => {
            for (key, entry) in &elements {
                let (member, score) = decode(name_of(key), entry.meta().word);
                let empty = Entry::stored(Extent::EMPTY, None);
                let number = Entry::number(score.word());
                records.put_unlogged(&Key::element(id, &by_member(member)), Some(number));
                records.put_unlogged(&Key::element(id, &by_score(score, member)), Some(empty));
            }
        }
        _ => {}
    }
    !elements.is_empty()
}
