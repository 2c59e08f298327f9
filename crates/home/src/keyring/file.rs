//! The key file, and the passphrase that it may have.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Once};

use argon2::{Algorithm, Argon2, Params, Version};
use borsh::{BorshDeserialize, BorshSerialize};
use parking_lot::Mutex;
use tacit_log::{
    Error, Keys, Kind, MasterKey, PREFIX_BYTES, Result, Salt, StoreId, TAG_BYTES, encode,
};
use unicode_normalization::UnicodeNormalization;
use zeroize::Zeroizing;

use super::Keyring;
use crate::files::write_in_home;

const LABEL: &str = "tacit-key-1 ";
/// More than the file of 65,536 keys takes.
const LONGEST: u64 = 8 << 20;
/// Argon2id's memory in KiB and its passes, for a new passphrase, and the most that a file may ask for.
const USUAL_COST: (u32, u32) = (64 << 10, 3);
const MOST_COST: (u32, u32) = (2 << 20, 64);

/// What opens a key file. It is never empty.
#[derive(Clone)]
pub struct Passphrase(Zeroizing<String>);

impl Passphrase {
    /// Takes the first line of `text`. However a keyboard spells an accent, it is the same.
    pub fn new(text: &str) -> Result<Self> {
        let line = text.trim_start_matches('\u{feff}').lines().next().unwrap_or("");
        // Normalising at most triples it, so no copy is left behind by growth.
        let mut normal = Zeroizing::new(String::with_capacity(3 * line.len()));
        normal.extend(line.nfc());
        if normal.trim().is_empty() {
            return Err(Error::Key("the passphrase is empty. It must be on the first line".into()));
        }
        Ok(Self(normal))
    }
}

/// Why a passphrase is wanted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// To open a key file that has one.
    Open,
    /// For the key file of a new store, or of one that is recovered.
    Protect,
}

/// Gives the passphrase for a purpose, if there is one.
pub type Ask = Arc<dyn Fn(Purpose) -> Result<Option<Passphrase>> + Send + Sync>;

#[derive(Clone, Copy, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
struct Stretching {
    memory_kib: u32,
    passes: u32,
    salt: Salt,
}

/// What a passphrase yields.
#[derive(Clone)]
pub struct Wrapping(Stretching, Arc<Keys>);

impl Wrapping {
    /// Stretches a passphrase.
    pub fn new(passphrase: &Passphrase, salt: Salt) -> Result<Self> {
        let (memory_kib, passes) = USUAL_COST;
        Self::derive(passphrase, Stretching { memory_kib, passes, salt })
    }

    fn derive(passphrase: &Passphrase, how: Stretching) -> Result<Self> {
        let mut key = Zeroizing::new([0; 32]);
        Params::new(how.memory_kib, how.passes, 1, None)
            .map(|params| Argon2::new(Algorithm::Argon2id, Version::V0x13, params))
            .and_then(|argon2| {
                argon2.hash_password_into(passphrase.0.as_bytes(), &how.salt.0, &mut *key)
            })
            .map_err(|error| Error::Key(format!("cannot stretch the passphrase: {error}")))?;
        Ok(Self(how, Arc::new(Keys::new(StoreId(how.salt.0), &MasterKey::from_bytes(key)))))
    }
}

/// What a key file says in the clear. The keys follow it.
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Front {
    pub generation: u16,
    pub is_rotating: bool,
    stretching: Option<Stretching>,
}

impl Front {
    /// Whether the keys are sealed under a passphrase.
    pub fn has_passphrase(&self) -> bool {
        self.stretching.is_some()
    }
}

/// Reads and writes key files. Clones ask for each passphrase only once.
#[derive(Clone, Default)]
pub struct KeyFiles {
    pub(crate) ask: Option<Ask>,
    known: Arc<Mutex<Vec<Wrapping>>>,
}

fn damaged(path: &Path) -> Error {
    Error::Key(format!(
        "the key file {} is damaged. Put your copy back, or run `tacit key recover` with the recovery key",
        path.display()
    ))
}

impl KeyFiles {
    fn ask(&self, purpose: Purpose) -> Result<Option<Passphrase>> {
        self.ask.as_ref().map_or(Ok(None), |ask| ask(purpose))
    }

    /// The wrapping for a new file, if one is wanted.
    pub fn protection(&self, salt: Salt) -> Result<Option<Wrapping>> {
        self.ask(Purpose::Protect)?.map(|passphrase| Wrapping::new(&passphrase, salt)).transpose()
    }

    /// A file's front and the rest, which needs no passphrase.
    pub fn peek(path: &Path) -> Result<(Front, Zeroizing<Vec<u8>>)> {
        let failed = |error: std::io::Error| match error.kind() {
            ErrorKind::NotFound => Error::NoKey(path.to_owned()),
            _ => Error::local("read", path, &error),
        };
        let file = File::open(path).map_err(failed)?;
        let metadata = file.metadata().map_err(failed)?;
        if metadata.permissions().mode() & 0o077 != 0 {
            static WARNED: Once = Once::new();
            let path = path.display();
            WARNED
                .call_once(|| tracing::warn!("other users may read {path}. Run `chmod 600` on it"));
        }
        let mut text = Zeroizing::new(Vec::with_capacity(metadata.len().min(LONGEST) as usize + 1));
        file.take(LONGEST).read_to_end(&mut text).map_err(failed)?;
        let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&text).trim_ascii();
        let label = text.split(|&byte| byte == b' ').next().and_then(|it| str::from_utf8(it).ok());
        if let Some(Ok(version @ 2..)) =
            label.and_then(|it| it.strip_prefix("tacit-key-")).map(str::parse)
        {
            return Err(Error::Format(version));
        }
        let parse = || {
            let digits = text.strip_prefix(LABEL.as_bytes())?;
            let mut bytes = Zeroizing::new(vec![0; digits.len() / 2]);
            hex::decode_to_slice(digits, &mut bytes).ok()?;
            let (mut body, sum) = bytes.split_last_chunk()?;
            let is_whole = crc32fast::hash(body).to_le_bytes() == *sum;
            let front = Front::deserialize(&mut body).ok().filter(|_| is_whole)?;
            Some((front, Zeroizing::new(body.to_vec())))
        };
        parse().ok_or_else(|| damaged(path))
    }

    /// Opens a file, and asks for its passphrase if it has one.
    pub fn read(&self, path: &Path) -> Result<(Keyring, Option<Wrapping>)> {
        let (front, mut rest) = Self::peek(path)?;
        let ring =
            |keys: &[u8]| Keyring::split(keys, front.is_rotating).ok_or_else(|| damaged(path));
        let Some(how) = front.stretching else { return Ok((ring(&rest)?, None)) };
        if how.memory_kib > MOST_COST.0 || how.passes > MOST_COST.1 {
            return Err(damaged(path));
        }
        let (mut known, shown) = (self.known.lock(), path.display());
        let wrapping = match known.iter().position(|wrapping| wrapping.0 == how) {
            Some(at) => known.swap_remove(at),
            None => {
                let locked = || {
                    Error::Key(format!(
                        "the key in {shown} has a passphrase. Give --passphrase-file or --passphrase-command, or use a terminal"
                    ))
                };
                Wrapping::derive(&self.ask(Purpose::Open)?.ok_or_else(locked)?, how)?
            }
        };
        let keys = wrapping.1.open(Kind::KeyFile, &encode(&front), &mut rest, "").map_err(|_| {
            Error::Key(format!(
                "the passphrase does not open {shown}. Try again, or if it is forgotten run `tacit key recover` with the recovery key"
            ))
        })?;
        known.push(wrapping.clone());
        Ok((ring(keys)?, Some(wrapping)))
    }

    /// A crash leaves the old file or the new one.
    pub fn write(
        &self,
        path: &Path,
        ring: &Keyring,
        wrapping: Option<&Wrapping>,
        salt: Salt,
    ) -> Result<()> {
        let (generation, stretching) = (ring.generation(), wrapping.map(|wrapping| wrapping.0));
        let front = encode(&Front { generation, is_rotating: ring.is_rotating, stretching });
        let mut keys = Keyring::join(&ring.masters);
        if let Some(wrapping) = wrapping {
            keys = Zeroizing::new(wrapping.1.seal(Kind::KeyFile, salt, &front, |out| {
                out.reserve_exact(PREFIX_BYTES + keys.len() + TAG_BYTES);
                out.extend_from_slice(&keys);
            }));
            self.known.lock().push(wrapping.clone());
        }
        let body = Zeroizing::new([&front[..], &keys].concat());
        let whole = Zeroizing::new([&body[..], &crc32fast::hash(&body).to_le_bytes()].concat());
        let digits = Zeroizing::new(hex::encode(&*whole));
        write_in_home(path, Zeroizing::new([LABEL, &digits, "\n"].concat()).as_bytes())
    }
}
