//! The numbers that the format gives to its versions, types and records.

/// The version that is written, which is that of Redis 7.0.
pub const VERSION: u16 = 10;

/// Who wrote the data. The two have given different meanings to the numbers that came after they parted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// Redis, or Valkey before 9.
    Redis,
    Valkey,
}

impl Dialect {
    /// A version adds types and changes none, so what is unknown in it is refused where it occurs.
    pub fn of(version: u16) -> Option<Self> {
        match version {
            0..=16 => Some(Self::Redis),
            80..=81 => Some(Self::Valkey),
            _ => None,
        }
    }
}

/// The byte before a key, which says what its value is and how that is encoded.
pub mod types {
    pub const STRING: u8 = 0;
    pub const LIST: u8 = 1;
    pub const SET: u8 = 2;
    pub const SORTED_SET_TEXT: u8 = 3;
    pub const HASH: u8 = 4;
    pub const SORTED_SET: u8 = 5;
    pub const MODULE_DRAFT: u8 = 6;
    pub const MODULE: u8 = 7;
    pub const LIST_ZIPLIST: u8 = 10;
    pub const SET_INTSET: u8 = 11;
    pub const SORTED_SET_ZIPLIST: u8 = 12;
    pub const HASH_ZIPLIST: u8 = 13;
    pub const LIST_ZIPLISTS: u8 = 14;
    pub const STREAM_1: u8 = 15;
    pub const HASH_LISTPACK: u8 = 16;
    pub const SORTED_SET_LISTPACK: u8 = 17;
    pub const LIST_NODES: u8 = 18;
    pub const STREAM_2: u8 = 19;
    pub const SET_LISTPACK: u8 = 20;
    pub const STREAM_3: u8 = 21;
    pub const VALKEY_HASH_EXPIRING: u8 = 22;
    pub const HASH_EXPIRING: u8 = 24;
    pub const HASH_LISTPACK_EXPIRING: u8 = 25;
    pub const STREAM_4: u8 = 26;
    pub const STREAM_5: u8 = 27;
    pub const ARRAY: u8 = 28;
}

/// The byte that starts a record that is not a key.
pub mod records {
    /// To Valkey, it is the state of a move between the nodes of a cluster.
    pub const KEY_METADATA: u8 = 243;
    pub const SLOT_SIZES: u8 = 244;
    pub const LIBRARY: u8 = 245;
    pub const MODULE_DATA: u8 = 247;
    pub const IDLE_TIME: u8 = 248;
    pub const FREQUENCY: u8 = 249;
    pub const PROPERTY: u8 = 250;
    pub const DATABASE_SIZES: u8 = 251;
    pub const EXPIRY_MS: u8 = 252;
    pub const EXPIRY_SECONDS: u8 = 253;
    pub const DATABASE: u8 = 254;
    pub const END: u8 = 255;
}

/// The first byte of a number that is wide, or of a string that is not stored as it is.
pub mod prefixes {
    pub const U32: u8 = 0x80;
    pub const U64: u8 = 0x81;
    pub const TEXT_OF_I8: u8 = 0xc0;
    pub const TEXT_OF_I16: u8 = 0xc1;
    pub const TEXT_OF_I32: u8 = 0xc2;
    pub const LZF: u8 = 0xc3;
}

/// The flag of a stream's entry that has been deleted.
pub const ENTRY_DELETED: i64 = 1;
/// The flag of an entry that has the fields which its node lists, and so stores only values.
pub const ENTRY_SAME_FIELDS: i64 = 2;
/// How many entries a group has read, when that is not known.
pub const UNKNOWN_COUNT: u64 = u64::MAX;

/// The last byte of a listpack or a ziplist.
pub const PACK_END: u8 = 0xff;
