//! One collection. Its length comes first, so its encoded elements wait in memory until its end.

use bytes::BufMut;
use tacit_kv::collections::Contents;

use super::output::Output;
use super::stream::StreamWriter;
use crate::format::types;

#[derive(Default)]
pub struct CollectionWriter {
    value_type: u8,
    count: usize,
    elements: Vec<u8>,
    stream: Option<StreamWriter>,
}

impl CollectionWriter {
    /// Starts with the first part.
    pub fn new(contents: &Contents) -> Self {
        let mut this = Self::default();
        this.add(contents);
        this
    }

    pub fn add(&mut self, contents: &Contents) {
        let out = &mut self.elements;
        let (value_type, count) = match contents {
            Contents::Hash(pairs) => {
                for (field, value) in pairs {
                    out.put_string(field);
                    out.put_string(value);
                }
                (types::HASH, pairs.len())
            }
            Contents::List(values) => {
                values.iter().for_each(|value| out.put_string(value));
                (types::LIST, values.len())
            }
            Contents::Set(members) => {
                members.iter().for_each(|member| out.put_string(member));
                (types::SET, members.len())
            }
            Contents::SortedSet(members) => {
                for (member, score) in members {
                    out.put_string(member);
                    out.put_f64_le(score.get());
                }
                (types::SORTED_SET, members.len())
            }
            Contents::Stream(items) => {
                let stream = self.stream.get_or_insert_default();
                items.iter().for_each(|item| stream.add(item));
                (types::STREAM_2, 0)
            }
            _ => unreachable!("each kind of collection has a type in the format"),
        };
        self.value_type = value_type;
        self.count += count;
    }

    pub fn value_type(&self) -> u8 {
        self.value_type
    }

    /// The length, and what follows it.
    pub fn finish(self) -> [Vec<u8>; 2] {
        let (count, rest) = self.stream.map_or((self.count, self.elements), StreamWriter::finish);
        let mut length = Vec::new();
        length.put_number(count as u64);
        [length, rest]
    }
}
