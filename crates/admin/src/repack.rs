//! The directory and the blocks of a rebuilt store.
//!
//! Where the old blocks fit, they keep their numbers. So a store that is full to its last byte is
//! sure to fit one of its own size. Otherwise each value is placed anew, in key order.

use rand::RngExt;
use tacit_epoch::{Index, Layout, system_rng};
use tacit_home::Home;
use tacit_kv::records::{Entry, Extent, Records, Shape, shared};
use tacit_kv::{Error, Result};
use tacit_log::{Keys, Kind, MasterKey, ObjectKey, Salt, StoreId, TAG_BYTES};
use tacit_oram::BlockId;

use crate::image::Scratch;
use crate::{Image, Step, Watcher};

const SALT_BYTES: usize = size_of::<Salt>();

pub(crate) fn too_small(what: &str, flag: &str) -> Error {
    Error::Settings(format!("the {what} do not fit a store of that size. Give a larger {flag}"))
}

/// Refuses sizes that no packing could meet.
pub(crate) fn check_room(old: &Records, layout: &Layout) -> Result<()> {
    if old.directory.totals().bytes as u64 > layout.directory_budget {
        return Err(too_small("keys", "--directory-size"));
    }
    let values: u64 = old.directory.entries().map(|entry| u64::from(entry.extent.len)).sum();
    if values > layout.capacity() { Err(too_small("values", "--capacity")) } else { Ok(()) }
}

/// New blocks, on disk under keys that nothing keeps. Each write has a salt of its own.
struct Blocks {
    scratch: Scratch,
    keys: Keys,
    writes: u128,
    slot_bytes: usize,
}

impl Blocks {
    fn new(home: &Home, block_size: usize) -> Result<Self> {
        let (mut rng, slot_bytes) = (system_rng()?, SALT_BYTES + block_size + TAG_BYTES);
        let keys = Keys::new(StoreId(rng.random()), &MasterKey::generate(&mut rng));
        Ok(Self { scratch: Scratch::new(home)?, keys, writes: 0, slot_bytes })
    }

    fn start(&self, block: BlockId) -> u64 {
        u64::from(block.0) * self.slot_bytes as u64
    }

    fn key(&self, salt: [u8; SALT_BYTES]) -> ObjectKey {
        self.keys.object(Kind::Bucket, Salt(salt))
    }

    fn write(&mut self, block: BlockId, contents: &[u8]) -> Result<()> {
        self.writes += 1;
        let mut slot = [&self.writes.to_le_bytes(), contents].concat();
        slot.resize(self.slot_bytes, 0);
        self.key(self.writes.to_le_bytes()).seal(block.0, b"", &mut slot[SALT_BYTES..]);
        self.scratch.write(&slot, self.start(block))
    }

    fn read(&self, block: BlockId, into: &mut [u8]) -> Result<()> {
        let mut slot = self.scratch.read(self.slot_bytes, self.start(block))?;
        let parts = slot.split_first_chunk_mut();
        let contents = parts.and_then(|(salt, sealed)| self.key(*salt).open(block.0, b"", sealed));
        into.copy_from_slice(contents.ok_or_else(|| tacit_log::Error::forged("a temporary file"))?);
        Ok(())
    }
}

/// Gives values their places, one at a time.
pub(crate) struct Packer {
    records: Records,
    blocks: Blocks,
    /// The shared block that got the last small value. It is written when another gets one.
    open: Option<(BlockId, Vec<u8>)>,
}

impl Packer {
    pub fn new(records: Records, home: &Home) -> Result<Self> {
        Ok(Self { blocks: Blocks::new(home, records.space.block_size())?, records, open: None })
    }

    /// Adds a key that it does not have, and returns its value's place. With no value, `entry` stays as it is.
    pub fn put(&mut self, key: &[u8], entry: Entry, value: &[u8]) -> Result<Extent> {
        let (space, full) = (&mut self.records.space, || too_small("values", "--capacity"));
        let (mut extent, block_size) =
            (Extent { len: value.len() as u32, ..Extent::EMPTY }, space.block_size());
        match space.shape(value.len()) {
            Shape::Empty => extent = entry.extent,
            Shape::Shared(bytes) => {
                let used = space.best_fit(bytes);
                extent.block = used.or_else(|| space.empty_block()).ok_or_else(full)?;
                extent.tag = space.free_tag(extent.block).ok_or_else(full)?;
                space.mark(extent, true);
                if let Some((other, contents)) = self.open.take_if(|open| open.0 != extent.block) {
                    self.blocks.write(other, &contents)?;
                }
                let must_read = self.open.is_none() && used.is_some();
                let (_, contents) =
                    self.open.get_or_insert_with(|| (extent.block, vec![0; block_size]));
                if must_read {
                    self.blocks.read(extent.block, contents)?;
                }
                shared::append(contents, extent.tag, value);
            }
            Shape::Chain(_) => {
                let mut last = None;
                for part in value.chunks(block_size) {
                    let block = space.empty_block().ok_or_else(full)?;
                    space.mark_whole(block, true);
                    self.blocks.write(block, part)?;
                    match last.replace(block) {
                        Some(last) => space.link(last, block),
                        None => extent.block = block,
                    }
                }
            }
        }
        self.records.put_unlogged(key, Some(Entry { extent, ..entry }));
        Ok(extent)
    }

    pub fn finish(mut self) -> Result<Packed<'static>> {
        self.open.iter().try_for_each(|(block, contents)| self.blocks.write(*block, contents))?;
        Packed { records: self.records, source: Source::Packed(Box::new(self.blocks)) }.checked()
    }
}

/// Where the contents of the blocks are.
enum Source<'a> {
    Image(&'a Image),
    Packed(Box<Blocks>),
}

pub(crate) struct Packed<'a> {
    pub records: Records,
    source: Source<'a>,
}

impl<'a> Packed<'a> {
    pub fn new(
        image: &'a Image,
        layout: &Layout,
        keys: &Keys,
        watcher: Watcher<'_>,
    ) -> Result<Self> {
        let (old, mut records) =
            (&image.state.index, Records::new(layout, keys, &image.state.pager));
        let keeps_blocks = image.given.is_empty()
            && old.space.block_size() == records.space.block_size()
            && old.space.used_blocks().all(|block| block.0 < layout.geometry.blocks);
        if !keeps_blocks {
            return repack(image, Packer::new(records, &image.home)?, watcher);
        }
        for (key, entry) in old.directory.iter() {
            let chain = old.space.blocks(entry.extent);
            chain
                .zip(old.space.blocks(entry.extent).skip(1))
                .for_each(|(from, to)| records.space.link(from, to));
            records.space.mark(entry.extent, true);
            records.put_unlogged(&key, Some(entry));
        }
        Self { records, source: Source::Image(image) }.checked()
    }

    fn checked(self) -> Result<Self> {
        let fits = self.records.directory.admits(&Default::default());
        if fits { Ok(self) } else { Err(too_small("keys", "--directory-size")) }
    }

    /// Gives a block's contents, without the records that nothing names.
    pub fn fill(&self, block: BlockId, into: &mut [u8]) -> Result<()> {
        let image = match &self.source {
            Source::Packed(blocks) => return blocks.read(block, into),
            Source::Image(image) => image,
        };
        image.block(block, |contents| into.copy_from_slice(contents))?;
        let fill = self.records.space.fill(block);
        if fill.is_shared() {
            shared::retain(into, |tag| fill.has_tag(tag));
        }
        Ok(())
    }
}

fn repack(image: &Image, mut packer: Packer, watcher: Watcher<'_>) -> Result<Packed<'static>> {
    let old = &image.state.index.directory;
    let total = old.count_all() as u64;
    for (done, (key, entry)) in (0..).zip(old.iter()) {
        let value = match image.given.get(&key) {
            Some(given) => given.clone(),
            // A value that is lost stays so.
            None if entry.extent.len == 0 => Default::default(),
            None => image.value(entry.extent)?,
        };
        packer.put(&key, entry, &value)?;
        if done % 1024 == 0 {
            watcher(Step::Packing, done, total);
        }
    }
    packer.finish()
}
