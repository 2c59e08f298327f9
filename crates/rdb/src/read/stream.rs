//! A stream: nodes of entries, then its state, and then its groups.

use std::collections::{BTreeMap, HashSet};
use std::io::Read;

use bytes::{Buf, Bytes};
use tacit_kv::collections::{Consumer, Group, PendingEntry, StreamId, StreamItem, StreamState};

use super::input::Input;
use super::packed::{Packing, Unpacker};
use crate::error::require;
use crate::format::{ENTRY_DELETED, ENTRY_SAME_FIELDS, UNKNOWN_COUNT, types};
use crate::{Error, Result};

const ID_BYTES: usize = 16;

pub struct StreamReader {
    /// Each later type has all that the earlier ones have.
    value_type: u8,
    entries: u64,
    first: StreamId,
    last: StreamId,
}

impl StreamReader {
    pub fn new(value_type: u8) -> Self {
        Self { value_type, entries: 0, first: StreamId::MIN, last: StreamId::MIN }
    }

    /// A node has an id that its entries' ids are relative to, and fields that they may share.
    pub fn read_node(
        &mut self,
        input: &mut Input<impl Read>,
        items: &mut Vec<StreamItem>,
    ) -> Result<()> {
        let base = input.string()?;
        require(base.len() == ID_BYTES, "a stream's node has no id")?;
        let (base, mut pack) = (id_of(&base), Unpacker::new(Packing::Listpack, input.pack()?)?);
        let (_live, _deleted, count) = (pack.integer()?, pack.integer()?, pack.integer()?);
        let fields = (0..count).map(|_| word(&mut pack, input)).collect::<Result<Vec<_>>>()?;
        require(pack.integer()? == 0, "a stream's node is malformed")?;

        while !pack.is_empty() {
            let flags = pack.integer()?;
            let ms = base.ms.wrapping_add_signed(pack.integer()?);
            let id = StreamId { ms, sequence: base.sequence.wrapping_add_signed(pack.integer()?) };
            let mut words = Vec::new();
            if flags & ENTRY_SAME_FIELDS == 0 {
                for _ in 0..pack.integer()?.saturating_mul(2) {
                    words.push(word(&mut pack, input)?);
                }
            } else {
                for field in &fields {
                    // It is shared here, but will be stored with each entry.
                    input.spend(field.len() as u64)?;
                    words.extend([field.clone(), word(&mut pack, input)?]);
                }
            }
            let _elements = pack.integer()?;
            if flags & ENTRY_DELETED == 0 {
                require(id > self.last, "a stream's entries are out of order")?;
                require(!words.is_empty(), "a stream's entry has no fields")?;
                if self.entries == 0 {
                    self.first = id;
                }
                (self.entries, self.last) = (self.entries + 1, id);
                items.push(StreamItem::Entry(id, words));
            }
        }
        Ok(())
    }

    /// Reads all that follows the nodes.
    pub fn read_end(
        &self,
        input: &mut Input<impl Read>,
        items: &mut Vec<StreamItem>,
    ) -> Result<()> {
        let (_length, last_id) = (input.number()?, numbered_id(input)?);
        let mut state = StreamState { last_id, entries_added: self.entries, ..Default::default() };
        if self.value_type >= types::STREAM_2 {
            let _first = numbered_id(input)?;
            (state.max_deleted_id, state.entries_added) = (numbered_id(input)?, input.number()?);
        }
        let mut names = HashSet::new();
        for _ in 0..input.number()? {
            let (name, last_id) = (input.string()?, numbered_id(input)?);
            require(names.insert(name.clone()), "a stream has a group twice")?;
            let entries_read = match self.value_type {
                types::STREAM_1 => self.entries_up_to(last_id, state.last_id),
                _ => Some(input.number()?).filter(|&count| count != UNKNOWN_COUNT),
            };
            items.push(StreamItem::Group(Group { name: name.clone(), last_id, entries_read }));
            self.read_readers(input, &name, items)?;
        }
        if self.value_type >= types::STREAM_4 {
            skip_producers(input)?;
        }
        items.push(StreamItem::State(state));
        Ok(())
    }

    /// Redis 6 does not record how many entries a group has read, but it is plain at either end.
    fn entries_up_to(&self, id: StreamId, last_id: StreamId) -> Option<u64> {
        if self.entries == 0 || id == last_id {
            Some(self.entries)
        } else {
            (id <= self.first).then_some(u64::from(id == self.first))
        }
    }

    /// A group lists its pending entries, and then each consumer lists those that it owns.
    fn read_readers(
        &self,
        input: &mut Input<impl Read>,
        group: &Bytes,
        items: &mut Vec<StreamItem>,
    ) -> Result<()> {
        let (mut unowned, mut owned) = (BTreeMap::new(), Vec::new());
        for _ in 0..input.number()? {
            input.spend(group.len() as u64)?;
            let (id, delivered, deliveries) = (raw_id(input)?, input.time()?, input.number()?);
            let entry = PendingEntry { id, consumer: Bytes::new(), delivered, deliveries };
            require(unowned.insert(id, entry).is_none(), "an entry is pending twice")?;
        }
        let mut claim = |input: &mut Input<_>, consumer: &Bytes| {
            for _ in 0..input.number()? {
                input.spend(consumer.len() as u64)?;
                let entry = unowned.remove(&raw_id(input)?);
                let entry = entry.ok_or(Error::Damaged("a consumer's entry is not pending"))?;
                owned.push(PendingEntry { consumer: consumer.clone(), ..entry });
            }
            Ok::<_, Error>(())
        };
        let mut names = HashSet::new();
        for _ in 0..input.number()? {
            let (name, seen) = (input.string()?, input.time()?);
            require(names.insert(name.clone()), "a group has a consumer twice")?;
            if self.value_type >= types::STREAM_3 {
                let _active = input.time()?;
            }
            claim(input, &name)?;
            items.push(StreamItem::Consumer(group.clone(), Consumer { name, seen }));
        }
        if self.value_type >= types::STREAM_5 {
            // XNACK has released these. Redis too reports their consumer's name as empty.
            claim(input, &Bytes::new())?;
        }
        require(unowned.is_empty(), "a pending entry has no consumer")?;
        owned.sort_by_key(|entry| entry.id);
        items.extend(owned.into_iter().map(|entry| StreamItem::Pending(group.clone(), entry)));
        Ok(())
    }
}

/// Skips what `XADD IDMP` remembers of recent messages, with its two settings and two counters.
fn skip_producers(input: &mut Input<impl Read>) -> Result<()> {
    input.skip_numbers(2)?;
    for _ in 0..input.number()? {
        input.string()?;
        for _ in 0..input.number()? {
            input.string()?;
            numbered_id(input)?;
        }
    }
    input.skip_numbers(2)
}

fn word(pack: &mut Unpacker, input: &mut Input<impl Read>) -> Result<Bytes> {
    input.spend(0)?;
    Ok(pack.element()?.into_bytes())
}

fn numbered_id(input: &mut Input<impl Read>) -> Result<StreamId> {
    Ok(StreamId { ms: input.number()?, sequence: input.number()? })
}

fn raw_id(input: &mut Input<impl Read>) -> Result<StreamId> {
    Ok(id_of(&input.array::<ID_BYTES>()?))
}

fn id_of(mut bytes: &[u8]) -> StreamId {
    StreamId::from_number(bytes.get_u128())
}
