//! A stream's entries, groups and state in the export format.

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tacit_db::{Consumer, Group, PendingEntry, StreamId, StreamItem, StreamState};

use super::Text;

/// An id is text, as in Redis, since many programs would round its numbers.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Item<'a> {
    Entry {
        id: String,
        fields: Vec<(Text<'a>, Text<'a>)>,
    },
    Group {
        name: Text<'a>,
        last_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        entries_read: Option<u64>,
    },
    Consumer {
        group: Text<'a>,
        name: Text<'a>,
        seen_at_ms: u64,
    },
    Pending {
        group: Text<'a>,
        id: String,
        consumer: Text<'a>,
        delivered_at_ms: u64,
        deliveries: u64,
    },
    State {
        last_id: String,
        max_deleted_id: String,
        entries_added: u64,
    },
}

impl<'a> Item<'a> {
    /// Returns `None` for an item that the format does not have.
    pub fn of(item: &'a StreamItem) -> Option<Self> {
        Some(match item {
            StreamItem::Entry(id, words) => {
                let pairs = words.as_chunks().0.iter();
                let fields = pairs.map(|[field, value]| (Text::of(field), Text::of(value)));
                Self::Entry { id: id.to_string(), fields: fields.collect() }
            }
            StreamItem::Group(group) => Self::Group {
                name: Text::of(&group.name),
                last_id: group.last_id.to_string(),
                entries_read: group.entries_read,
            },
            StreamItem::Consumer(group, consumer) => Self::Consumer {
                group: Text::of(group),
                name: Text::of(&consumer.name),
                seen_at_ms: consumer.seen,
            },
            StreamItem::Pending(group, entry) => Self::Pending {
                group: Text::of(group),
                id: entry.id.to_string(),
                consumer: Text::of(&entry.consumer),
                delivered_at_ms: entry.delivered,
                deliveries: entry.deliveries,
            },
            StreamItem::State(state) => Self::State {
                last_id: state.last_id.to_string(),
                max_deleted_id: state.max_deleted_id.to_string(),
                entries_added: state.entries_added,
            },
            _ => return None,
        })
    }

    pub fn into_item(self) -> Result<StreamItem> {
        Ok(match self {
            Self::Entry { id, fields } => {
                let words = fields.into_iter().flat_map(<[_; 2]>::from).map(Text::into_bytes);
                StreamItem::Entry(parse_id(&id)?, words.collect::<Result<_>>()?)
            }
            Self::Group { name, last_id, entries_read } => StreamItem::Group(Group {
                name: name.into_bytes()?,
                last_id: parse_id(&last_id)?,
                entries_read: entries_read
                    .map(|count| signed("entries_read", count))
                    .transpose()?,
            }),
            Self::Consumer { group, name, seen_at_ms } => StreamItem::Consumer(
                group.into_bytes()?,
                Consumer { name: name.into_bytes()?, seen: signed("seen_at_ms", seen_at_ms)? },
            ),
            Self::Pending { group, id, consumer, delivered_at_ms, deliveries } => {
                let entry = PendingEntry {
                    id: parse_id(&id)?,
                    consumer: consumer.into_bytes()?,
                    delivered: signed("delivered_at_ms", delivered_at_ms)?,
                    deliveries,
                };
                StreamItem::Pending(group.into_bytes()?, entry)
            }
            Self::State { last_id, max_deleted_id, entries_added } => {
                StreamItem::State(StreamState {
                    last_id: parse_id(&last_id)?,
                    max_deleted_id: parse_id(&max_deleted_id)?,
                    entries_added,
                })
            }
        })
    }
}

fn parse_id(text: &str) -> Result<StreamId> {
    let parse = || {
        let (ms, sequence) = text.split_once('-')?;
        Some(StreamId { ms: ms.parse().ok()?, sequence: sequence.parse().ok()? })
    };
    parse().context(r#"an id in the stream is not two numbers, such as "1700000000000-0""#)
}

/// Redis clients read these numbers as signed.
fn signed(name: &str, number: u64) -> Result<u64> {
    ensure!(i64::try_from(number).is_ok(), "{name} is too large");
    Ok(number)
}
