//! A stream: nodes of entries, then its state, and then its groups.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use tacit_kv::collections::{PendingEntry, StreamId, StreamItem, StreamState};

use super::listpack::Listpack;
use super::output::Output;
use crate::format::{ENTRY_SAME_FIELDS, UNKNOWN_COUNT};

/// A node ends where it would in Redis by default, since trimming with `~` drops whole nodes.
const NODE_ENTRIES: i64 = 100;
const NODE_BYTES: usize = 4096;

/// Takes entries in the order of their ids, and the other items in any order.
#[derive(Default)]
pub struct StreamWriter {
    out: Vec<u8>,
    nodes: usize,
    open: Option<Node>,
    entries: u64,
    first: Option<StreamId>,
    last: StreamId,
    state: StreamState,
    groups: BTreeMap<Bytes, Readers>,
}

/// Some entries, with the id and the fields of the first.
struct Node {
    base: StreamId,
    fields: Vec<Bytes>,
    count: i64,
    entries: Listpack,
}

#[derive(Default)]
struct Readers {
    last_id: StreamId,
    entries_read: Option<u64>,
    /// When each was last seen.
    consumers: BTreeMap<Bytes, u64>,
    pending: BTreeMap<StreamId, PendingEntry>,
}

impl StreamWriter {
    pub fn add(&mut self, item: &StreamItem) {
        match item {
            StreamItem::Entry(id, words) => self.add_entry(*id, words),
            StreamItem::State(state) => self.state = *state,
            StreamItem::Group(group) => {
                let readers = self.readers(&group.name);
                (readers.last_id, readers.entries_read) = (group.last_id, group.entries_read);
            }
            StreamItem::Consumer(group, consumer) => {
                self.readers(group).consumers.insert(consumer.name.clone(), consumer.seen);
            }
            StreamItem::Pending(group, entry) => {
                let readers = self.readers(group);
                readers.consumers.entry(entry.consumer.clone()).or_insert(entry.delivered);
                readers.pending.insert(entry.id, entry.clone());
            }
            _ => unreachable!("each item of a stream has a place in the format"),
        }
    }

    fn readers(&mut self, group: &Bytes) -> &mut Readers {
        self.groups.entry(group.clone()).or_default()
    }

    fn add_entry(&mut self, id: StreamId, words: &[Bytes]) {
        self.first.get_or_insert(id);
        (self.entries, self.last) = (self.entries + 1, id);
        let node = self.open.get_or_insert_with(|| {
            let fields = words.iter().step_by(2).cloned().collect();
            Node { base: id, fields, count: 0, entries: Listpack::default() }
        });
        node.add(id, words);
        if node.count == NODE_ENTRIES || node.entries.bytes() >= NODE_BYTES {
            self.end_node();
        }
    }

    fn end_node(&mut self) {
        let Some(Node { base, fields, count, entries }) = self.open.take() else { return };
        let mut head = Listpack::default();
        let deleted = 0;
        [count, deleted, fields.len() as i64].into_iter().for_each(|it| head.push_integer(it));
        fields.iter().for_each(|field| head.push_text(field));
        head.push_integer(0);
        self.out.put_string(&raw(base));
        self.out.put_string(&head.join(&entries));
        self.nodes += 1;
    }

    /// How many nodes it has, and all that follows that number.
    pub fn finish(mut self) -> (usize, Vec<u8>) {
        self.end_node();
        let Self { mut out, state, .. } = self;
        out.put_number(self.entries);
        let first = self.first.unwrap_or_default();
        for id in [state.last_id.max(self.last), first, state.max_deleted_id] {
            put_id(&mut out, id);
        }
        out.put_number(state.entries_added.max(self.entries));
        out.put_number(self.groups.len() as u64);
        for (name, readers) in &self.groups {
            out.put_string(name);
            readers.write(&mut out);
        }
        (self.nodes, out)
    }
}

impl Node {
    fn add(&mut self, id: StreamId, words: &[Bytes]) {
        let (pack, pairs) = (&mut self.entries, words.len() as i64 / 2);
        let has_same_fields = words.iter().step_by(2).eq(&self.fields);
        pack.push_integer(if has_same_fields { ENTRY_SAME_FIELDS } else { 0 });
        pack.push_integer(id.ms.wrapping_sub(self.base.ms) as i64);
        pack.push_integer(id.sequence.wrapping_sub(self.base.sequence) as i64);
        // It ends with the number of its elements so far.
        if has_same_fields {
            words.iter().skip(1).step_by(2).for_each(|value| pack.push_text(value));
            pack.push_integer(3 + pairs);
        } else {
            pack.push_integer(pairs);
            words.iter().for_each(|word| pack.push_text(word));
            pack.push_integer(4 + 2 * pairs);
        }
        self.count += 1;
    }
}

impl Readers {
    fn write(&self, out: &mut Vec<u8>) {
        put_id(out, self.last_id);
        out.put_number(self.entries_read.unwrap_or(UNKNOWN_COUNT));
        let mut owned = BTreeMap::<&Bytes, Vec<StreamId>>::new();
        out.put_number(self.pending.len() as u64);
        for entry in self.pending.values() {
            out.put_slice(&raw(entry.id));
            out.put_time(entry.delivered);
            out.put_number(entry.deliveries);
            owned.entry(&entry.consumer).or_default().push(entry.id);
        }
        out.put_number(self.consumers.len() as u64);
        for (name, &seen) in &self.consumers {
            let ids = owned.remove(name).unwrap_or_default();
            out.put_string(name);
            out.put_time(seen);
            out.put_number(ids.len() as u64);
            ids.into_iter().for_each(|id| out.put_slice(&raw(id)));
        }
    }
}

fn put_id(out: &mut Vec<u8>, id: StreamId) {
    out.put_number(id.ms);
    out.put_number(id.sequence);
}

fn raw(id: StreamId) -> [u8; 16] {
    id.number().to_be_bytes()
}
