//! The public sizes and schedules of a store.

use std::io;
use std::ops::RangeInclusive;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_oram::{Forest, Geometry, Sizing};

use crate::maintenance::EVICTIONS_PER_COLLECTION;
use crate::{Error, Result, SHARDS, Settings, StoredPace};

/// The bytes that the index keeps for each block.
pub const LINK_BYTES: usize = 4;
const MIB: u64 = 1 << 20;
const BLOCKS: RangeInclusive<u64> = 16..=1 << 30;
/// A store that grows starts with these bytes, or these blocks if that is more.
const FIRST_CAPACITY: (u64, u64) = (Settings::FIRST_CAPACITY, 1024);
const DIRECTORY_BYTES: RangeInclusive<u64> = 16 << 10..=64 << 30;
/// The forest has this many eighths of the memory. The rest is for caches, buffers and queues.
const FOREST_EIGHTHS: u64 = 5;
/// The size that a checkpoint's pieces aim for.
const PIECE_BYTES: u64 = 8 * MIB;
/// A checkpoint is written slowly enough to move at most this many slots' bytes per access.
const CHECKPOINT_SLOTS: u64 = 2;
/// With rare pieces, it moves a slot's bytes in this many accesses.
const RARE_PIECE_ACCESSES: u64 = 8;
/// What an access adds to the log besides its block, in the narrowest burst.
const LOG_OVERHEAD: u64 = 2000;
/// For small objects, and for segment files that only in part hold records that are needed.
const SPARE_BYTES: u64 = 8 * MIB;
/// The flags that end a stored layout. With the second, a pace follows them.
const HAS_RARE_PIECES: u8 = 1;
const HAS_PACE: u8 = 2;
const HAS_LEASE: u8 = 4;

/// The two things that a store can run out of. Each doubles by itself.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    /// Its blocks.
    pub blocks: u32,
    /// The bytes that keys may take.
    pub directory: u64,
}

/// The header holds the first layout, the log each later one, and a manifest that of its time.
#[derive(Clone, PartialEq, Eq)]
pub struct Layout {
    /// The forest's shape.
    pub geometry: Geometry,
    /// The memory that it was chosen for.
    pub memory: u64,
    /// The bytes that keys may take.
    pub directory_budget: u64,
    /// The number of pieces in a checkpoint: a power of two.
    pub pieces: u8,
    /// The room in each piece for directory entries, live and staged.
    pub piece_room: u64,
    /// One piece is written for each of this many accesses, unless `has_rare_pieces`.
    pub usual_piece_period: u64,
    /// Whether it doubles as it fills.
    pub grows: bool,
    /// The blocks that it has been asked to reach.
    pub goal: u32,
    /// The spreads before this one have a store that is to be emptied.
    pub drained_below: u16,
    /// Whether pieces are rare, since buckets have other links and pieces would hold this one up.
    pub has_rare_pieces: bool,
    /// The pace that the store was last given, if it ever was.
    pub pace: Option<StoredPace>,
    /// Whether its writer may answer reads under a lease, which the next must wait out.
    pub has_lease: bool,
}

impl BorshSerialize for Layout {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let flags = u8::from(self.has_rare_pieces) * HAS_RARE_PIECES
            + u8::from(self.pace.is_some()) * HAS_PACE
            + u8::from(self.has_lease) * HAS_LEASE;
        (&self.geometry, self.memory, self.directory_budget).serialize(writer)?;
        (self.pieces, self.piece_room, self.usual_piece_period).serialize(writer)?;
        (self.grows, self.goal, self.drained_below, flags).serialize(writer)?;
        self.pace.iter().try_for_each(|pace| pace.serialize(writer))
    }
}

impl BorshDeserialize for Layout {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (geometry, memory, directory_budget) = <_>::deserialize_reader(reader)?;
        let (pieces, piece_room, usual_piece_period) = <_>::deserialize_reader(reader)?;
        let (grows, goal, drained_below, flags): (_, _, _, u8) = <_>::deserialize_reader(reader)?;
        if flags & !(HAS_RARE_PIECES | HAS_PACE | HAS_LEASE) != 0 {
            return Err(io::ErrorKind::InvalidData.into());
        }
        Ok(Self {
            geometry,
            memory,
            directory_budget,
            pieces,
            piece_room,
            usual_piece_period,
            grows,
            goal,
            drained_below,
            has_rare_pieces: flags & HAS_RARE_PIECES != 0,
            has_lease: flags & HAS_LEASE != 0,
            pace: (flags & HAS_PACE != 0).then(|| <_>::deserialize_reader(reader)).transpose()?,
        })
    }
}

fn forest_share(memory: u64) -> u64 {
    memory / 8 * FOREST_EIGHTHS
}

impl Layout {
    /// That of a new store whose place has so much `room`. One that grows starts smaller if it must.
    pub fn within(settings: &Settings, room: Option<u64>) -> Result<Self> {
        let usual = Self::new(settings)?;
        let Some(room) = room else { return Ok(usual) };
        let smaller = |layout: &Self| {
            let capacity = Some(layout.capacity() / 2).filter(|&it| layout.grows && it >= MIB)?;
            let directory = settings.directory.map(|_| layout.directory_budget / 2);
            let half = Self::new(&Settings { capacity: Some(capacity), directory, ..*settings });
            Some(Self { grows: true, ..half.ok()? })
        };
        let all: Vec<_> = std::iter::successors(Some(usual), smaller).collect();
        let least = all.iter().map(Self::footprint).min().unwrap_or(0);
        all.into_iter().find(|it| it.footprint() <= room).ok_or_else(|| Self::no_room(least, room))
    }

    /// The refusal of a store that needs more bytes than its place has.
    pub fn no_room(needed: u64, room: u64) -> Error {
        Error::Settings(format!(
            "a store of that size needs {} MiB, and its disk has room for {}. Free some, use a \
             larger disk, or choose a smaller capacity",
            needed.div_ceil(MIB),
            room / MIB
        ))
    }

    /// That of a new store.
    pub fn new(settings: &Settings) -> Result<Self> {
        let Settings { capacity, block_size, memory, directory } = *settings;
        let refuse = |why: String| Err(Error::Settings(why));
        if block_size % 64 != 0 || !(128..=MIB).contains(&block_size.into()) {
            return refuse(format!(
                "a block size of {block_size} cannot work: it must be a multiple of 64, from 128 \
                 bytes to 1 MiB"
            ));
        }
        let (grows, first) = (capacity.is_none(), FIRST_CAPACITY.1 * u64::from(block_size));
        let capacity = capacity.unwrap_or(FIRST_CAPACITY.0.max(first));
        let blocks = capacity / u64::from(block_size);
        if !BLOCKS.contains(&blocks) {
            return refuse(format!(
                "a capacity of {capacity} bytes is {blocks} blocks of {block_size}, and a store \
                 has from {} to {}. Change the capacity or the block size",
                BLOCKS.start(),
                BLOCKS.end()
            ));
        }
        let budget = directory.unwrap_or((capacity / 8).clamp(MIB, 256 * MIB).max(40 * blocks));
        if !DIRECTORY_BYTES.contains(&budget) {
            return refuse("the key directory's size must be from 16 KiB to 64 GiB".to_owned());
        }
        let demand = Sizing { blocks: blocks as u32, block_size, memory: forest_share(memory) };
        let geometry = match demand.derive() {
            Ok(geometry) => geometry,
            Err(needed) => {
                return refuse(format!(
                    "this capacity and block size need at least {} MiB of memory. Raise \
                     --memory, or choose smaller blocks",
                    (needed.div_ceil(FOREST_EIGHTHS) * 8).div_ceil(MIB)
                ));
            }
        };
        let layout = Self {
            geometry,
            memory,
            directory_budget: budget,
            pieces: 1,
            piece_room: 0,
            usual_piece_period: 0,
            grows,
            goal: 0,
            drained_below: 0,
            has_rare_pieces: false,
            pace: None,
            has_lease: false,
        };
        let most = (layout.cycle() / u64::from(layout.geometry.lag)).clamp(1, SHARDS.into());
        let wanted = layout.checkpoint_bytes().div_ceil(PIECE_BYTES).next_power_of_two();
        Ok(layout.with_pieces(wanted.min(1 << most.ilog2()) as u8))
    }

    pub(crate) fn checkpoint_bytes(&self) -> u64 {
        let block_bytes = (Forest::POSITION_BYTES + LINK_BYTES) as u64;
        self.directory_budget + u64::from(self.geometry.blocks) * block_bytes
    }

    /// The accesses in which every tree has one eviction.
    fn round(&self) -> u64 {
        u64::from(self.geometry.trees()) * u64::from(self.geometry.period)
    }

    /// The accesses in which a whole checkpoint is written. The log must reach back one round of
    /// evictions anyway, so a faster cycle would gain little.
    fn cycle(&self) -> u64 {
        self.round()
            .max(self.checkpoint_bytes() / (CHECKPOINT_SLOTS * self.geometry.slot_bytes() as u64))
    }

    /// Neither room nor period ever shrinks, so keys that fitted and a pace that worked still do.
    fn with_pieces(self, pieces: u8) -> Self {
        // The slack is for an uneven hash, and for the entries of stages.
        let room = (self.directory_budget + self.directory_budget / 16) / u64::from(pieces);
        Self {
            pieces,
            piece_room: self.piece_room.max(room + (16 << 10)),
            usual_piece_period: self.usual_piece_period.max(self.cycle().div_ceil(pieces.into())),
            ..self
        }
    }

    /// The layout of twice the capacity, if there can be one.
    pub fn doubled(&self) -> Option<Self> {
        let geometry = self.geometry.doubled(forest_share(self.memory));
        // A directory that has grown far ahead by itself waits for the blocks.
        let most = if self.grows { self.capacity() } else { u64::MAX };
        let budget = (2 * self.directory_budget).min(most).min(*DIRECTORY_BYTES.end());
        Some(self.enlarged(Self {
            geometry: geometry.filter(|geometry| BLOCKS.contains(&geometry.blocks.into()))?,
            directory_budget: budget.max(self.directory_budget),
            ..self.clone()
        }))
    }

    /// The layout with the same blocks and twice the room for keys, if there can be one.
    pub fn with_more_keys(&self) -> Option<Self> {
        let directory_budget =
            Some(2 * self.directory_budget).filter(|it| DIRECTORY_BYTES.contains(it))?;
        Some(self.enlarged(Self { directory_budget, ..self.clone() }))
    }

    /// Gives a larger layout its pieces. Each keeps its room, so they are split only when the room for
    /// keys has doubled.
    fn enlarged(&self, next: Self) -> Self {
        let splits = self.pieces > 1 || next.checkpoint_bytes() > PIECE_BYTES;
        let splits = splits && next.directory_budget >= 2 * self.directory_budget;
        next.with_pieces((self.pieces << u8::from(splits)).min(SHARDS))
    }

    /// Its blocks, and its room for keys.
    pub fn size(&self) -> Size {
        Size { blocks: self.geometry.blocks, directory: self.directory_budget }
    }

    /// The same sizes and pace, for a store that starts with them.
    pub fn anew(&self) -> Self {
        let geometry = Geometry {
            generation: 0,
            spread: 0,
            since: 0,
            former: Vec::new(),
            ..self.geometry.clone()
        };
        Self {
            geometry,
            goal: 0,
            drained_below: 0,
            has_rare_pieces: false,
            has_lease: false,
            ..self.clone()
        }
    }

    /// The bytes of blocks.
    pub fn capacity(&self) -> u64 {
        u64::from(self.geometry.blocks) * u64::from(self.geometry.block_size)
    }

    /// This layout, and each that doubling leads to.
    pub fn doublings(&self) -> impl Iterator<Item = Self> + use<> {
        std::iter::successors(Some(self.clone()), Self::doubled)
    }

    /// The most that doubling can bring its capacity to.
    pub fn largest_capacity(&self) -> u64 {
        self.doublings().map(|layout| layout.capacity()).max().unwrap_or(0)
    }

    /// The most bytes that it needs in its store to go on working, unless a reader holds old objects.
    pub fn footprint(&self) -> u64 {
        let geometry = &self.geometry;
        let (pieces, period) = (u64::from(self.pieces), self.piece_period());
        let logged = self.round().max((pieces + 1) * period) + period + u64::from(geometry.lag);
        geometry.stored_bytes()
            + self.spare_paths() * geometry.path_bytes()
            + self.stored_pieces_bytes()
            + logged * (geometry.entry_bytes() as u64 + LOG_OVERHEAD)
            + SPARE_BYTES
    }

    /// The paths that are stored besides the current ones. Each running eviction has written one, and
    /// those that it retired wait for a collection.
    pub fn spare_paths(&self) -> u64 {
        u64::from(self.geometry.evictors) + EVICTIONS_PER_COLLECTION
    }

    /// The most bytes that pieces take in the store, with one that is new and one that is retired.
    pub fn stored_pieces_bytes(&self) -> u64 {
        let (checkpoint, pieces) = (self.checkpoint_bytes(), u64::from(self.pieces));
        (checkpoint + checkpoint / 8) / pieces * (pieces + 2)
    }

    /// About how many bytes its store holds: the buckets and pieces so far, and the log behind them.
    pub fn stored_bytes(&self, forest: &Forest) -> u64 {
        let (geometry, pieces) = (&self.geometry, u64::from(self.pieces));
        let written = geometry.buckets().saturating_sub(forest.unwritten_buckets());
        let logged = self.round().max(pieces * self.piece_period()) + self.piece_period() / 2;
        geometry.stored_bytes() / geometry.buckets() * written
            + self.checkpoint_bytes() / pieces * pieces.min(forest.accesses() / self.piece_period())
            + logged.min(forest.accesses()) * (geometry.entry_bytes() as u64 + LOG_OVERHEAD)
    }

    /// One piece is written for each of this many accesses.
    pub fn piece_period(&self) -> u64 {
        let slots = self.checkpoint_bytes()
            / (self.geometry.slot_bytes() * usize::from(self.pieces)) as u64;
        self.usual_piece_period.max(u64::from(self.has_rare_pieces) * RARE_PIECE_ACCESSES * slots)
    }
}

#[cfg(test)]
mod tests {
    use tacit_log::{decode, encode};

    use super::*;

    #[test]
    fn a_pace_follows_the_flags_and_an_unknown_flag_is_refused() {
        let plain = Layout { has_rare_pieces: true, ..Layout::new(&Settings::default()).unwrap() };
        let (mut bytes, pace) = (encode(&plain), [1; 37]);
        assert!(decode::<Layout>(&bytes, "it").unwrap() == plain);
        assert_eq!(bytes.pop(), Some(1));

        let with_flags = |flags: u8| [&bytes[..], &[flags], &pace].concat();
        let paced = Layout { pace: decode(&pace, "it").ok(), ..plain };
        assert_eq!(encode(&paced), with_flags(3));
        for flags in 0..=u8::MAX {
            let expected = Layout {
                has_rare_pieces: flags & 1 != 0,
                has_lease: flags & 4 != 0,
                ..paced.clone()
            };
            let found = decode::<Layout>(&with_flags(flags), "it").ok();
            assert!(found == [2, 3, 6, 7].contains(&flags).then_some(expected), "{flags}");
        }
    }

    #[test]
    fn a_store_grows_to_the_limit_with_its_stash_in_memory() {
        for block_size in [128, 192, 1024, 4096, 8192, 32 << 10] {
            let first = Layout::new(&Settings { block_size, ..Settings::default() }).unwrap();
            let all: Vec<_> = std::iter::successors(Some(first.clone()), Layout::doubled).collect();
            let last = &all[all.len() - 1].geometry;
            assert!(last.blocks > 1 << 29 && last.levels.len() > first.geometry.levels.len());
            let mut within =
                all.iter().filter(|it| block_size <= 1024 || it.capacity() <= 64 << 30);
            assert!(within.all(|it| it.geometry.memory() <= it.memory), "{block_size}");
        }
    }
}
