//! Making a collection that has lost some of its stored elements whole in itself.

use bytes::Bytes;

use super::score::{by_member, by_score, decode};
use super::stream::{self, StreamEncoder, StreamItem};
use super::{Element, list, member};
use crate::records::{ALL, Entry, Extent, Key, Kind, Order, Records, Span, name_of};

/// Closes a list's gaps, gives each member of a sorted set both its elements, and gives a stream its state
/// and the groups and consumers that its other elements name. Returns whether any element is left.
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
                let (name, score) = decode(name_of(key), entry.meta().word);
                let [named, ordered] =
                    [by_member(name), by_score(score, name)].map(|it| Key::element(id, &it));
                let has_value = records.directory.get(&ordered).is_some();
                if !has_value && member::long_len(name).is_some() {
                    records.put_unlogged(&named, None);
                    continue;
                }
                records.put_unlogged(&named, Some(Entry::number(score.word())));
                if !has_value {
                    records.put_unlogged(&ordered, Some(Entry::stored(Extent::EMPTY, None)));
                }
            }
        }
        Kind::Stream if !elements.is_empty() => {
            let mut encoder = StreamEncoder::default();
            for (key, entry) in &elements {
                let item = stream::decode(name_of(key), entry.meta().word, Bytes::new());
                if !matches!(item, Some(StreamItem::Entry(..))) {
                    records.put_unlogged(key, None);
                    item.and_then(|item| encoder.encode(item));
                }
            }
            for element in encoder.finish() {
                if let Element::Number(name, word) = element {
                    records.put_unlogged(&Key::element(id, &name), Some(Entry::number(word)));
                }
            }
        }
        _ => {}
    }
    records.directory.count(&span) > 0
}
