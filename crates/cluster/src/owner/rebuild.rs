//! Import and reshard. Both close the cluster, copy its records into a new generation of shards,
//! and switch to that with one record. Until then the old generation is whole.

use std::iter::Peekable;
use std::sync::Arc;

use tacit_batch::clear::{self, Action, Builder};
use tacit_batch::{Head, Router, width};
use tacit_log::{Appender, Chain, Mark};
use tacit_oblivious::{Lane, Rows};

use super::Owner;
use crate::error::require;
use crate::layout::{ClusterLog, connect, prepare, shard_location};
use crate::memory::require_room;
use crate::position::Endings;
use crate::shard::{ReplacedShard, ShardStorage, ShardWriter, fresh_salt};
use crate::{Error, Layout, Result, Settings};

/// The sizes to change.
#[derive(Clone, Copy, Debug, Default)]
pub struct Resize {
    /// How many records must fit.
    pub records: Option<u64>,
    /// The number of shards.
    pub shards: Option<usize>,
}

/// Records to add to a cluster, held in memory.
pub struct Import {
    rows: Rows,
    value_size: usize,
    frame: Vec<u8>,
}

impl Import {
    /// None yet, for a cluster with this value size.
    pub fn new(value_size: usize) -> Self {
        Self { rows: Rows::with_room(width(value_size), 0), value_size, frame: Vec::new() }
    }

    /// Adds a record. It replaces any other with its key.
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        let (len, most) = (value.len(), self.value_size);
        require!(len <= most, "the value has {len} bytes, and this cluster's limit is {most}");
        self.frame.clear();
        clear::write_frame(&mut self.frame, self.rows.width(), key, Action::Set(value));
        self.rows.classify(&self.frame).expect("a frame is one row");
        Ok(())
    }

    /// The records as a shard holds them, in order of id.
    fn sorted(&mut self, router: &Router) -> impl Iterator<Item = &[Lane]> {
        let ids = router.ids(self.rows.iter().map(|row| Head::of(row).id));
        for (row, &id) in self.rows.iter_mut().zip(&ids) {
            row[0] = Head { id, control: 0, ..Head::of(row) }.lane();
        }
        let mut order: Vec<_> =
            ids.into_iter().zip((0..self.rows.len()).map(std::cmp::Reverse)).collect();
        order.sort_unstable();
        order.dedup_by_key(|(id, _)| *id);
        order.into_iter().map(|(_, at)| self.rows.row(at.0))
    }
}

impl Owner {
    fn log(&self) -> Appender {
        Appender {
            store: Arc::clone(&self.store),
            pinner: Arc::new(self.home.pin(self.master.id())),
        }
    }

    pub(crate) fn close(&self, chain: &mut Chain) -> Result<Mark> {
        Ok(self.log().append(&chain.seal_fence(fresh_salt()))?.mark())
    }

    fn publish(
        &self,
        chain: &mut Chain,
        layout: &Layout,
        replaced: &[ReplacedShard],
    ) -> Result<()> {
        let endings: Endings = replaced.iter().map(|shard| shard.fences().to_vec()).collect();
        let record = chain.seal(fresh_salt(), &(layout, endings));
        Ok(self.log().append(&record).map(drop)?)
    }

    pub(super) fn storage(&self, layout: Layout, index: usize) -> Result<ShardStorage> {
        ShardStorage::new(&self.location, &self.node_key(), layout, index)
    }

    pub(super) fn build_first(&self, settings: Settings) -> Result<()> {
        let mut chain = ClusterLog::read(&*self.store, &self.node_key())?.chain;
        let layout = Layout::new(self.close(&mut chain)?, settings)?;
        for index in 0..settings.shards {
            prepare(&shard_location(&self.location, layout.generation, index))?;
            self.storage(layout, index)?.create(None)?;
        }
        self.publish(&mut chain, &layout, &[])
    }

    /// Adds records or changes the sizes, all or nothing. Returns the new sizes and how many
    /// records there are. Running shards stop, and must be started again.
    pub fn rebuild(&self, resize: Resize, import: Option<Import>) -> Result<(Layout, u64)> {
        let _lock = self.lock()?;
        let log = self.read_log()?;
        let (old, mut chain, router) = (log.layout()?, log.chain, log.routing.router());
        let Settings { records, value_size, shards } = old.settings;
        let settings = Settings {
            records: resize.records.unwrap_or(records),
            shards: resize.shards.unwrap_or(shards),
            value_size,
        };
        require_room(old.shape().shard_bytes() + settings.shape()?.shard_bytes())?;
        // Shards have a margin, so serving may have stored more records than are sure to fit.
        let is_plain_copy = import.is_none() && settings == old.settings;
        let room = if is_plain_copy { u64::MAX } else { settings.records };
        let mut import = import.unwrap_or_else(|| Import::new(value_size));
        require!(import.value_size == value_size, "the import is for another value size");

        let new = Layout::new(self.close(&mut chain)?, settings)?;
        let copied = self.copy(old, new, room, import.sorted(&router).peekable());
        let (current, replaced) =
            copied.as_ref().map_or((old, &[][..]), |(shards, _)| (new, shards));
        match (self.publish(&mut chain, &current, replaced), &copied) {
            (Ok(()), _) => {}
            (Err(_), Err(cause)) => return Err(cause.clone()),
            (Err(cause), Ok(_)) => return Err(Error::Unknown(cause.to_string())),
        }
        let tidied =
            replaced.iter().map(ReplacedShard::run).fold(Ok(()), Result::and).and_then(|()| {
                // A restored cluster's first generation has no fence.
                let all = chain.fences().iter().chain([&old.generation]);
                let mut others = all.filter(|generation| **generation != current.generation);
                others.try_for_each(|generation| self.sweep(*generation))
            });
        if let Err(error) = tidied {
            tracing::warn!("objects that are no longer needed stay in the store: {error}");
        }
        copied.map(|(_, records)| (new, records))
    }

    /// Merges the old shards and `added` into the new shards, with one of each in memory at a time.
    fn copy<'a>(
        &self,
        old: Layout,
        new: Layout,
        room: u64,
        mut added: Peekable<impl Iterator<Item = &'a [Lane]>>,
    ) -> Result<(Vec<ReplacedShard>, u64)> {
        let seen = self.seen()?;
        let mut writer = GenerationWriter {
            owner: self,
            layout: new,
            index: 0,
            records: 0,
            room,
            builder: Builder::new(new.shape(), 0),
        };
        let mut replaced = Vec::new();
        for index in 0..old.settings.shards {
            let shard = ShardWriter::take_over(self.storage(old, index)?)?;
            seen.check(index, |position| shard.check(position))?;
            let (table, shard) = shard.into_parts();
            replaced.push(shard);
            for bin in table.into_bins() {
                for record in clear::records(&bin) {
                    let (id, mut is_replaced) = (Head::of(record).id, false);
                    while let Some(next) = added.next_if(|next| Head::of(next).id <= id) {
                        is_replaced = Head::of(next).id == id;
                        writer.add(next)?;
                    }
                    if !is_replaced {
                        writer.add(record)?;
                    }
                }
            }
        }
        added.try_for_each(|record| writer.add(record))?;
        let records = writer.records;
        require!(
            records <= room,
            "the cluster would hold {records} records, and has room for {room}. Give a larger --records"
        );
        (writer.index..new.settings.shards).try_for_each(|_| writer.next_shard())?;
        Ok((replaced, records))
    }

    /// Deletes the snapshots of a generation that was replaced or never finished.
    pub(super) fn sweep(&self, generation: Mark) -> Result<()> {
        let mut found = Vec::new();
        for index in 0.. {
            let location = shard_location(&self.location, generation, index);
            if matches!(&location, crate::Location::Directory(path) if !path.exists()) {
                break;
            }
            let store = connect(&location)?;
            if store.list("log")?.is_empty() {
                break;
            }
            let pieces = tacit_log::list_objects(&*store)?.into_iter().map(|(name, _)| name);
            found.push((Vec::from_iter(pieces), store));
        }
        Ok(found.iter().try_for_each(|(pieces, store)| store.delete(pieces))?)
    }
}

/// Writes the shards of a new generation in turn.
struct GenerationWriter<'a> {
    owner: &'a Owner,
    layout: Layout,
    index: usize,
    builder: Builder,
    records: u64,
    room: u64,
}

impl GenerationWriter<'_> {
    /// Records come in order of id. Those past the room are only counted.
    fn add(&mut self, record: &[Lane]) -> Result<()> {
        self.records += 1;
        if self.records <= self.room {
            while !self.builder.owns(record) {
                self.next_shard()?;
            }
            self.builder.add(record);
        }
        Ok(())
    }

    fn next_shard(&mut self) -> Result<()> {
        let next = Builder::new(self.layout.shape(), self.index + 1);
        let table = std::mem::replace(&mut self.builder, next).finish();
        let room = self.layout.settings.records;
        require!(
            table.is_some(),
            "the cluster has room for {room} records, and would hold more. Give a larger --records"
        );
        prepare(&shard_location(&self.owner.location, self.layout.generation, self.index))?;
        self.owner.storage(self.layout, self.index)?.create(table)?;
        self.index += 1;
        Ok(())
    }
}
