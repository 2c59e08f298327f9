//! A store's master keys: in the trusted folder, on paper, and sealed in the store.

mod file;
mod recovery;
mod retired;

use tacit_log::{Error, Keys, MasterKey, Result, StoreId};
use zeroize::Zeroizing;

pub use file::{Ask, KeyFiles, Passphrase, Purpose, Wrapping};
pub use recovery::RecoveryKey;
pub use retired::{copy_retired, name as name_of_retired};

/// Every master key that a store has had.
#[derive(Clone)]
pub struct Keyring {
    /// Oldest first, and never empty.
    masters: Vec<MasterKey>,
    /// Whether the store may still have objects of the last but one.
    is_rotating: bool,
}

impl Keyring {
    /// That of a new store.
    pub fn new(first: MasterKey) -> Self {
        Self { masters: vec![first], is_rotating: false }
    }

    /// The number of its latest key.
    pub fn generation(&self) -> u16 {
        (self.masters.len() - 1) as u16
    }

    /// That key.
    pub fn latest(&self) -> &MasterKey {
        &self.masters[self.masters.len() - 1]
    }

    /// Whether a rotation has begun, and not ended.
    pub fn is_rotating(&self) -> bool {
        self.is_rotating
    }

    /// Begins a rotation, unless one is under way.
    pub fn begin_rotation(&mut self, next: MasterKey) -> Result<()> {
        if !self.is_rotating {
            let spent = || Error::Home("a store has at most 65,536 keys. Rebuild it".into());
            self.generation().checked_add(1).ok_or_else(spent)?;
            self.masters.push(next);
            self.is_rotating = true;
        }
        Ok(())
    }

    /// The keys as they are once a rotation has ended.
    pub fn latest_alone(&self, id: StoreId) -> Keys {
        Keys::rotated(id, &self.masters, false)
    }

    /// The generation before a rotation that is under way, or else the latest. Its owner has it on paper.
    pub fn settled(&self) -> u16 {
        self.generation() - u16::from(self.is_rotating)
    }

    /// The key of a generation that it has.
    pub fn master(&self, generation: u16) -> &MasterKey {
        &self.masters[usize::from(generation)]
    }

    /// The keys that seal with one generation.
    pub fn keys(&self, id: StoreId, generation: u16, is_rotating: bool) -> Option<Keys> {
        let masters = self.masters.get(..=generation.into())?;
        Some(Keys::rotated(id, masters, is_rotating))
    }

    fn join(masters: &[MasterKey]) -> Zeroizing<Vec<u8>> {
        Zeroizing::new(masters.iter().map(|key| &key.bytes()[..]).collect::<Vec<_>>().concat())
    }

    fn split(bytes: &[u8], is_rotating: bool) -> Option<Self> {
        let (keys, []) = bytes.as_chunks::<32>() else { return None };
        let masters = keys.iter().map(|key| MasterKey::from_bytes(Zeroizing::new(*key))).collect();
        (1 + usize::from(is_rotating)..=1 << 16)
            .contains(&keys.len())
            .then_some(Self { masters, is_rotating })
    }
}
