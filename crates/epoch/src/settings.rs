//! What a user chooses for a new store.

/// The choices for a new store.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    /// The bytes of blocks. With `None` the store starts small and doubles by itself as it fills.
    pub capacity: Option<u64>,
    /// The bytes in a block: a multiple of 64, from 128 to 1 MiB.
    pub block_size: u32,
    /// The proxy's memory. What does not fit of the index goes to the cache folder.
    pub memory: u64,
    /// The byte budget of the key directory, where a key takes its length plus 23. It doubles with
    /// the capacity, and in a store that grows, also when it fills.
    ///
    /// `None` gives an eighth of the capacity, within 1 to 256 MiB, or 40 bytes a block if more.
    pub directory: Option<u64>,
}

impl Settings {
    /// The bytes that a store with no capacity starts with, unless its blocks are very large.
    #[doc(hidden)]
    pub const FIRST_CAPACITY: u64 = 64 << 20;
}

impl Default for Settings {
    fn default() -> Self {
        Self { capacity: None, block_size: 1024, memory: 256 << 20, directory: None }
    }
}
