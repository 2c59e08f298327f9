//! Sealing: AES-256-GCM under a key of each object's own.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use aws_lc_rs::{hkdf, hmac};
use borsh::{BorshDeserialize, BorshSerialize};
use rand::{CryptoRng, RngExt};
// Of the two libraries, only this one uses VAES without AVX-512, which nearly doubles its speed.
use ring::aead;
use zeroize::Zeroizing;

use crate::secret::Secret;
use crate::{Error, Result};

pub(crate) const MAGIC: &[u8; 3] = b"TCT";
/// The latest format version. This build reads every one from 1.
const FORMAT_VERSION: u16 = 2;
/// Where a prefix has it.
const VERSION: Range<usize> = 4..6;

/// The length of the clear start of every object: magic, kind, version, key generation and salt.
pub const PREFIX_BYTES: usize = 24;
/// What a seal adds to a slot.
pub const TAG_BYTES: usize = 16;

/// A store's random, public name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StoreId(pub [u8; 16]);

impl fmt::Display for StoreId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

/// The secret that every other key derives from. Moving or cloning it leaves no copy to wipe.
#[derive(Clone)]
pub struct MasterKey(Arc<Secret>);

impl MasterKey {
    /// Draws a new key.
    pub fn generate(rng: &mut impl CryptoRng) -> Self {
        Self(Arc::new(Secret::new(|key| rng.fill_bytes(key))))
    }

    /// A key that was derived from another.
    pub fn from_bytes(key: Zeroizing<[u8; 32]>) -> Self {
        Self(Arc::new(Secret::new(|secret| *secret = *key)))
    }

    /// The secret itself, for a key file or a recovery key.
    pub fn bytes(&self) -> &[u8; 32] {
        self.0.bytes()
    }
}

/// The random, public value that gives one object its own key. Never seal two contents under one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Salt(pub [u8; 16]);

impl Salt {
    /// Draws a fresh salt.
    pub fn fresh(rng: &mut impl CryptoRng) -> Self {
        Self(rng.random())
    }

    pub(crate) fn of(object: &[u8]) -> Option<Self> {
        object.first_chunk::<PREFIX_BYTES>()?.last_chunk().copied().map(Self)
    }
}

/// The generation of the key that an object says it is sealed with.
pub fn generation_of(object: &[u8]) -> Option<u16> {
    Some(u16::from_le_bytes(*object.get(6..)?.first_chunk()?))
}

/// Refuses an object that says it has a format that this build does not know.
pub fn check_format(object: &[u8]) -> Result<()> {
    let version = object.strip_prefix(MAGIC).and_then(|rest| rest.get(1..)?.first_chunk());
    match version.copied().map(u16::from_le_bytes) {
        None | Some(1..=FORMAT_VERSION) => Ok(()),
        Some(version) => Err(Error::Format(version)),
    }
}

/// What an object is. An object of one kind never opens as another.
#[derive(Clone, Copy, Debug)]
#[repr(u8)]
pub enum Kind {
    /// The store's header.
    Header = b'H',
    /// A record of the log.
    Record = b'R',
    /// A manifest.
    Manifest = b'F',
    /// A run of small records.
    Pack = b'K',
    /// A bucket.
    Bucket = b'B',
    /// A piece of a checkpoint.
    Piece = b'P',
    /// A list of stores.
    Spread = b'S',
    /// A request to the writer.
    ReconfigRequest = b'O',
    /// A frame between two sites.
    Frame = b'L',
    /// The keys that a later one has retired.
    Retired = b'G',
    /// The list of what a backup holds.
    BackupManifest = b'M',
    /// The keys in a key file that has a passphrase.
    KeyFile = b'W',
    /// A writer's word on how far its log has come.
    Vouch = b'V',
}

impl Kind {
    /// The format version that it is written with. Version 2 added the pace to the layout, and a
    /// release that would ignore that must read nothing further. A bucket's version can never rise
    /// in this way: its key derives from its prefix, which its readers work out and do not fetch.
    fn version(self) -> u16 {
        match self {
            Self::Header | Self::Record | Self::Manifest | Self::BackupManifest => FORMAT_VERSION,
            _ => 1,
        }
    }

    pub(crate) fn prefix(self, generation: u16, salt: Salt) -> [u8; PREFIX_BYTES] {
        let mut prefix = [0; PREFIX_BYTES];
        prefix[..3].copy_from_slice(MAGIC);
        prefix[3] = self as u8;
        prefix[VERSION].copy_from_slice(&self.version().to_le_bytes());
        prefix[6..8].copy_from_slice(&generation.to_le_bytes());
        prefix[8..].copy_from_slice(&salt.0);
        prefix
    }
}

/// What derives from one of the master keys that a store has had.
pub struct Generation {
    number: u16,
    /// HKDF's extracted key. The library would keep its own copy where it can be swapped out.
    root: Secret,
}

impl Generation {
    fn new(id: StoreId, number: u16, master: &MasterKey) -> Self {
        let root = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &id.0), master.bytes());
        Self { number, root: Secret::new(|secret| secret.copy_from_slice(root.as_ref())) }
    }

    /// How many keys came before it.
    pub fn number(&self) -> u16 {
        self.number
    }

    /// A secret for one `purpose`, which depends on nothing else but the master key and `salt`.
    pub fn derive(&self, purpose: &str, salt: &[u8]) -> Zeroizing<[u8; 32]> {
        let mut secret = Zeroizing::new([0; 32]);
        hkdf::Prk::new_less_safe(hkdf::HKDF_SHA256, self.root.bytes())
            .expand(&[purpose.as_bytes(), &[0], salt], hkdf::HKDF_SHA256)
            .and_then(|output| output.fill(&mut *secret))
            .expect("HKDF-SHA-256 yields 32 bytes");
        secret
    }

    /// The key of the object with this salt.
    pub fn object(&self, kind: Kind, salt: Salt) -> ObjectKey {
        self.behind(kind.prefix(self.number, salt))
    }

    fn behind(&self, prefix: [u8; PREFIX_BYTES]) -> ObjectKey {
        let key = aead::UnboundKey::new(&aead::AES_256_GCM, &*self.derive("seal", &prefix));
        ObjectKey { prefix, key: aead::LessSafeKey::new(key.expect("AES-256 takes 32 bytes")) }
    }
}

/// The keys of one store.
pub struct Keys {
    id: StoreId,
    first: Generation,
    /// It is believed only until a rotation ends. After that, whoever has it can forge nothing.
    previous: Option<Generation>,
    current: Generation,
}

impl Keys {
    /// Derives a store's keys from its first master key.
    pub fn new(id: StoreId, master: &MasterKey) -> Self {
        Self::rotated(id, std::slice::from_ref(master), false)
    }

    /// The same from all that it has had, oldest first.
    pub fn rotated(id: StoreId, masters: &[MasterKey], is_rotating: bool) -> Self {
        let of = |number: usize| Generation::new(id, number as u16, &masters[number]);
        let last = masters.len() - 1;
        let previous = last.checked_sub(1).filter(|_| is_rotating).map(of);
        Self { id, first: of(0), previous, current: of(last) }
    }

    /// The store that these keys belong to.
    pub fn id(&self) -> StoreId {
        self.id
    }

    /// The generation that seals.
    pub fn current(&self) -> &Generation {
        &self.current
    }

    /// Whether objects that the generation before has sealed may still be in use.
    pub fn is_rotating(&self) -> bool {
        self.previous.is_some()
    }

    /// The generation that opens `what`.
    pub fn generation(&self, number: u16, what: &str) -> Result<&Generation> {
        let found = self.previous.iter().chain([&self.current]).find(|it| it.number == number);
        found.ok_or_else(|| match number.checked_sub(self.current.number) {
            Some(_) => Error::NewerKey(what.to_owned()),
            None => Error::Damaged(format!("{what} is sealed with a key that has been retired")),
        })
    }

    /// [`Generation::derive`] with the current key.
    pub fn derive(&self, purpose: &str, salt: &[u8]) -> Zeroizing<[u8; 32]> {
        self.current.derive(purpose, salt)
    }

    /// A secret that no rotation changes. It must guard nothing that the store can see.
    pub fn derive_lasting(&self, purpose: &str) -> Zeroizing<[u8; 32]> {
        self.first.derive(purpose, &[])
    }

    /// [`Generation::object`] with the current key.
    pub fn object(&self, kind: Kind, salt: Salt) -> ObjectKey {
        self.current.object(kind, salt)
    }

    /// Seals what `write` appends to a buffer as one object, bound to `context`.
    pub fn seal(
        &self,
        kind: Kind,
        salt: Salt,
        context: &[u8],
        write: impl FnOnce(&mut Vec<u8>),
    ) -> Vec<u8> {
        let key = self.object(kind, salt);
        let mut object = key.prefix.to_vec();
        write(&mut object);
        object.extend_from_slice(&[0; TAG_BYTES]);
        key.seal(0, context, &mut object[PREFIX_BYTES..]);
        object
    }

    /// Opens in place what [`Keys::seal`] made. `what` names the object in an error.
    pub fn open<'a>(
        &self,
        kind: Kind,
        context: &[u8],
        object: &'a mut [u8],
        what: &str,
    ) -> Result<&'a [u8]> {
        let forged = || Error::forged(what);
        let (salt, number) = Salt::of(object).zip(generation_of(object)).ok_or_else(forged)?;
        // The version is believed only once the seal has passed, so a flipped bit is still damage.
        let mut prefix = kind.prefix(number, salt);
        prefix[VERSION].copy_from_slice(&object[VERSION]);
        let key = self.generation(number, what)?.behind(prefix);
        let body = key.body(object).and_then(|body| key.open(0, context, body));
        body.ok_or_else(forged).and_then(|body| check_format(&prefix).map(|()| body))
    }
}

/// Seals and opens the slots of one object. A slot's number is its nonce.
pub struct ObjectKey {
    prefix: [u8; PREFIX_BYTES],
    key: aead::LessSafeKey,
}

fn nonce(slot: u32) -> aead::Nonce {
    let mut nonce = [0; aead::NONCE_LEN];
    nonce[..4].copy_from_slice(&slot.to_le_bytes());
    aead::Nonce::assume_unique_for_key(nonce)
}

impl ObjectKey {
    /// The bytes that the object starts with.
    pub fn prefix(&self) -> &[u8; PREFIX_BYTES] {
        &self.prefix
    }

    /// What follows the prefix, if `object` starts with the right one.
    pub fn body<'a>(&self, object: &'a mut [u8]) -> Option<&'a mut [u8]> {
        let (prefix, body) = object.split_first_chunk_mut()?;
        (*prefix == self.prefix).then_some(body)
    }

    /// Seals `bytes` in place. Their last [`TAG_BYTES`] are room for the tag.
    pub fn seal(&self, slot: u32, context: &[u8], bytes: &mut [u8]) {
        let (text, room) = bytes.split_at_mut(bytes.len() - TAG_BYTES);
        let tag = self.key.seal_in_place_separate_tag(nonce(slot), aead::Aad::from(context), text);
        room.copy_from_slice(tag.expect("an object is shorter than GCM's limit").as_ref());
    }

    /// Opens `bytes` in place, or returns `None` if they are not what was sealed in this slot.
    pub fn open<'a>(&self, slot: u32, context: &[u8], bytes: &'a mut [u8]) -> Option<&'a [u8]> {
        let opened = self.key.open_in_place(nonce(slot), aead::Aad::from(context), bytes);
        opened.ok().map(|text| &*text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn keys(id: u8, key: u8) -> Keys {
        Keys::new(StoreId([id; 16]), &MasterKey::from_bytes([key; 32].into()))
    }

    #[test]
    fn an_object_opens_only_whole_and_in_its_own_place() {
        let sealed =
            keys(1, 1).seal(Kind::Manifest, Salt([3; 16]), b"here", |out| out.extend(b"text"));
        let open = |keys: Keys, kind, context: &[u8], mut object: Vec<u8>| {
            keys.open(kind, context, &mut object, "it").map(<[u8]>::to_vec).ok()
        };
        assert_eq!(open(keys(1, 1), Kind::Manifest, b"here", sealed.clone()).unwrap(), b"text");
        assert_eq!(open(keys(2, 1), Kind::Manifest, b"here", sealed.clone()), None);
        assert_eq!(open(keys(1, 2), Kind::Manifest, b"here", sealed.clone()), None);
        assert_eq!(open(keys(1, 1), Kind::Piece, b"here", sealed.clone()), None);
        assert_eq!(open(keys(1, 1), Kind::Manifest, b"there", sealed.clone()), None);
        for at in 0..sealed.len() {
            let mut flipped = sealed.clone();
            flipped[at] ^= 1;
            assert_eq!(open(keys(1, 1), Kind::Manifest, b"here", flipped), None);
            assert_eq!(open(keys(1, 1), Kind::Manifest, b"here", sealed[..at].to_vec()), None);
        }
    }

    #[test]
    fn a_later_version_is_told_from_damage_by_its_seal() {
        let mut prefix = Kind::Record.prefix(0, Salt([3; 16]));
        prefix[VERSION][0] = 3;
        let (keys, mut object) = (keys(1, 1), [&prefix[..], &[0; 20]].concat());
        let open = |mut object: Vec<u8>| keys.open(Kind::Record, b"", &mut object, "it").err();
        assert_eq!(open(object.clone()), Some(Error::forged("it")));
        keys.current().behind(prefix).seal(0, b"", &mut object[PREFIX_BYTES..]);
        assert_eq!(open(object), Some(Error::Format(3)));
    }

    #[test]
    fn a_slot_opens_only_under_its_own_number() {
        let key = keys(1, 1).object(Kind::Bucket, Salt([3; 16]));
        let mut slot = [7; 40];
        key.seal(5, b"", &mut slot);
        assert_eq!(key.open(6, b"", &mut slot.clone()), None);
        assert_eq!(key.open(5, b"", &mut slot), Some(&[7; 24][..]));
    }
}
