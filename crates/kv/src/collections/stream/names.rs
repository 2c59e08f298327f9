//! The elements that hold a stream. Only an entry has a value, so the rest is known without a read.
//!
//! | Name | Holds |
//! |---|---|
//! | `e` id | The entry's words, each after its length |
//! | `g` group `a` last id | One more than the entries read, or 0 |
//! | `g` group `c` consumer | When it was seen |
//! | `g` group `p` id deliveries consumer | When the entry was delivered |
//! | `g` group `q` consumer id | Nothing: it lists the consumer's pending entries |
//! | `s` floor, greatest deleted id | How many entries were removed |
//!
//! A name that is not last has its length before it. The last id is the greater of the floor and the last
//! entry's, so adding an entry writes nothing else.

use bytes::{Buf, BufMut, Bytes};

use super::items::{Consumer, Group, PendingEntry, StreamId, StreamItem, StreamState};

pub const ENTRY: &[u8] = b"e";
pub const GROUP: &[u8] = b"g";
pub const STATE: &[u8] = b"s";
pub const POSITION: u8 = b'a';
pub const CONSUMER: u8 = b'c';
pub const PENDING: u8 = b'p';
pub const OWNED: u8 = b'q';

/// A name with the number that its element holds.
pub type Numbered = (Vec<u8>, u64);

pub fn with_id(start: &[u8], id: StreamId) -> Vec<u8> {
    [start, &id.number().to_be_bytes()].concat()
}

fn with_name(start: &[u8], name: &[u8]) -> Vec<u8> {
    [start, &(name.len() as u16).to_be_bytes(), name].concat()
}

/// What all the names of a group's elements start with.
pub fn of_group(group: &[u8]) -> Vec<u8> {
    with_name(GROUP, group)
}

/// The same for those of one sort.
pub fn in_group(group: &[u8], sort: u8) -> Vec<u8> {
    [&of_group(group)[..], &[sort]].concat()
}

/// The same for the list of a consumer's pending entries.
pub fn owned_by(group: &[u8], consumer: &[u8]) -> Vec<u8> {
    with_name(&in_group(group, OWNED), consumer)
}

/// The least name that is above all that start with `start`, whose first byte is a letter.
pub fn end_of(start: &[u8]) -> Vec<u8> {
    let mut end = start.to_vec();
    while end.pop_if(|byte| *byte == u8::MAX).is_some() {}
    end.last_mut().into_iter().for_each(|byte| *byte += 1);
    end
}

pub fn state(floor: StreamId, max_deleted_id: StreamId, removed: u64) -> Numbered {
    (with_id(&with_id(STATE, floor), max_deleted_id), removed)
}

pub fn position(Group { name, last_id, entries_read }: &Group) -> Numbered {
    let read = entries_read.map_or(0, |read| read.saturating_add(1));
    (with_id(&in_group(name, POSITION), *last_id), read)
}

pub fn consumer(group: &[u8], Consumer { name, seen }: &Consumer) -> Numbered {
    ([&in_group(group, CONSUMER)[..], name].concat(), *seen)
}

/// Its element in the group's list, and that in its consumer's.
pub fn pending(group: &[u8], entry: &PendingEntry) -> [Numbered; 2] {
    let PendingEntry { id, consumer, delivered, deliveries } = entry;
    let start = with_id(&in_group(group, PENDING), *id);
    let name = [&start[..], &deliveries.to_be_bytes(), consumer].concat();
    [(name, *delivered), (with_id(&owned_by(group, consumer), *id), 0)]
}

pub fn pack(words: &[Bytes]) -> Bytes {
    let mut value = Vec::new();
    for word in words {
        value.put_u32_le(word.len() as u32);
        value.put_slice(word);
    }
    value.into()
}

pub fn unpack(mut value: Bytes) -> Vec<Bytes> {
    let next = || {
        let len = value.try_get_u32_le().ok()? as usize;
        Some(value.split_to(len.min(value.len())))
    };
    std::iter::from_fn(next).collect()
}

/// The id that a name ends with.
pub fn last_id_of(name: &[u8]) -> Option<StreamId> {
    Some(StreamId::from_number(u128::from_be_bytes(*name.last_chunk()?)))
}

/// The item that an element holds. A state has the floor for its last id, and the entries that were
/// removed for those that were added.
pub fn decode(mut name: &[u8], word: u64, value: Bytes) -> Option<StreamItem> {
    let id = |name: &mut &[u8]| name.try_get_u128().ok().map(StreamId::from_number);
    match name.split_off(..1)? {
        ENTRY => return Some(StreamItem::Entry(id(&mut name)?, unpack(value))),
        STATE => {
            let (last_id, max_deleted_id) = (id(&mut name)?, id(&mut name)?);
            return Some(StreamItem::State(StreamState {
                last_id,
                max_deleted_id,
                entries_added: word,
            }));
        }
        _ => {}
    }
    let len = name.try_get_u16().ok()?;
    let group = Bytes::copy_from_slice(name.split_off(..len.into())?);
    Some(match name.try_get_u8().ok()? {
        POSITION => {
            let (last_id, entries_read) = (id(&mut name)?, word.checked_sub(1));
            StreamItem::Group(Group { name: group, last_id, entries_read })
        }
        CONSUMER => {
            StreamItem::Consumer(group, Consumer { name: Bytes::copy_from_slice(name), seen: word })
        }
        PENDING => {
            let (id, deliveries) = (id(&mut name)?, name.try_get_u64().ok()?);
            let consumer = Bytes::copy_from_slice(name);
            StreamItem::Pending(group, PendingEntry { id, consumer, delivered: word, deliveries })
        }
        _ => return None,
    })
}
