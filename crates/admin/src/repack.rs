//! The directory and the blocks of a rebuilt store.
//!
//! Where the old blocks fit, they keep their numbers. So a store that is full to its last byte is
//! sure to fit one of its own size. Otherwise each value is placed anew, in key order.

use rand::RngExt;
use tacit_epoch::{Index, system_rng};
use tacit_kv::{Error, Result};
use tacit_log::{Keys, Kind, MasterKey, ObjectKey, Salt, StoreId, TAG_BYTES};
use tacit_oram::BlockId;

use crate::image::Scratch;
use crate::{Image, Step, Watcher};
use tacit_epoch::Layout;
use tacit_kv::records::{Entry, Extent, Records, Shape, shared};

fn too_small(what: &str, flag: &str) -> Error {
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

/// New blocks, on disk under a key that nothing keeps.
struct Blocks {
    scratch: Scratch,
    key: ObjectKey,
    slot_bytes: usize,
}

impl Blocks {
    fn new(image: &Image, block_size: usize) -> Result<Self> {
        let mut rng = system_rng()?;
        let keys = Keys::new(StoreId(rng.random()), &MasterKey::generate(&mut rng));
        let key = keys.object(Kind::Bucket, Salt::fresh(&mut rng));
        Ok(Self { scratch: Scratch::new(&image.home)?, key, slot_bytes: block_size + TAG_BYTES })
    }

    fn start(&self, block: BlockId) -> u64 {
        u64::from(block.0) * self.slot_bytes as u64
    }

    /// Once for each block.
    fn write(&self, block: BlockId, contents: &[u8]) -> Result<()> {
        let mut slot = vec![0; self.slot_bytes];
        slot[..contents.len()].copy_from_slice(contents);
        self.key.seal(block.0, b"", &mut slot);
        self.scratch.write(&slot, self.start(block))
    }

    fn read(&self, block: BlockId, into: &mut [u8]) -> Result<()> {
        let mut slot = self.scratch.read(self.slot_bytes, self.start(block))?;
        let contents = self.key.open(block.0, b"", &mut slot);
        into.copy_from_slice(contents.ok_or_else(|| tacit_log::Error::forged("a temporary file"))?);
        Ok(())
    }
}

pub(crate) struct Packed<'a> {
    pub records: Records,
    image: &'a Image,
    /// `None` if the blocks are the image's own.
    blocks: Option<Blocks>,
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
        let blocks = if keeps_blocks {
            for (key, entry) in old.directory.iter() {
                let chain = old.space.blocks(entry.extent);
                chain
                    .zip(old.space.blocks(entry.extent).skip(1))
                    .for_each(|(from, to)| records.space.link(from, to));
                records.space.mark(entry.extent, true);
                records.put_unlogged(&key, Some(entry));
            }
            None
        } else {
            Some(repack(image, &mut records, watcher)?)
        };
        if !records.directory.admits(&Default::default()) {
            return Err(too_small("keys", "--directory-size"));
        }
        Ok(Self { records, image, blocks })
    }

    /// Gives a block's contents, without the records that nothing names.
    pub fn fill(&self, block: BlockId, into: &mut [u8]) -> Result<()> {
        let Some(blocks) = &self.blocks else {
            self.image.block(block, |contents| into.copy_from_slice(contents))?;
            let fill = self.records.space.fill(block);
            if fill.is_shared() {
                shared::retain(into, |tag| fill.has_tag(tag));
            }
            return Ok(());
        };
        blocks.read(block, into)
    }
}

/// Gives every value a place in `records`, and writes the blocks.
fn repack(image: &Image, records: &mut Records, watcher: Watcher<'_>) -> Result<Blocks> {
    let (old, block_size) = (&image.state.index, records.space.block_size());
    let (blocks, full) = (Blocks::new(image, block_size)?, || too_small("values", "--capacity"));
    let value =
        |key: &[u8], extent| image.given.get(key).cloned().map_or_else(|| image.value(extent), Ok);
    let (total, mut small) = (old.directory.count_all() as u64, Vec::new());
    let mut done = 0;
    let mut advance = || {
        done += 1;
        if done % 1024 == 0 {
            watcher(Step::Packing, done, total);
        }
    };
    for (key, entry) in old.directory.iter() {
        let space = &mut records.space;
        let len = image.given.get(&key).map_or(entry.extent.len, |it| it.len() as u32);
        // A value that is lost stays so.
        let mut extent = if len == 0 { entry.extent } else { Extent { len, ..Extent::EMPTY } };
        match space.shape(len as usize) {
            Shape::Empty => advance(),
            Shape::Shared(bytes) => {
                extent.block =
                    space.best_fit(bytes).or_else(|| space.empty_block()).ok_or_else(full)?;
                extent.tag = space.free_tag(extent.block).ok_or_else(full)?;
                space.mark(extent, true);
                small.push((extent, key.clone(), entry.extent));
            }
            Shape::Chain(_) => {
                let mut last = None;
                for part in value(&key, entry.extent)?.chunks(block_size) {
                    let block = space.empty_block().ok_or_else(full)?;
                    space.mark_whole(block, true);
                    blocks.write(block, part)?;
                    match last.replace(block) {
                        Some(last) => space.link(last, block),
                        None => extent.block = block,
                    }
                }
                advance();
            }
        }
        records.put_unlogged(&key, Some(Entry { extent, ..entry }));
    }
    small.sort_unstable_by_key(|(new, ..)| new.block);
    for sharers in small.chunk_by(|a, b| a.0.block == b.0.block) {
        let mut contents = vec![0; block_size];
        for (new, key, old) in sharers {
            shared::append(&mut contents, new.tag, &value(key, *old)?);
            advance();
        }
        blocks.write(sharers[0].0.block, &contents)?;
    }
    Ok(blocks)
}
