//! The sealed file, and its free space.
//!
//! Each write has a nonce of its own, which only the page's owner keeps. So no earlier page, and no
//! other, opens in its place.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use parking_lot::Mutex;
use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::rand::{SecureRandom, SystemRandom};
use tacit_log::TAG_BYTES;
use zeroize::Zeroizing;

use crate::Medium;

/// Space is given out in multiples of this.
const UNIT: usize = 512;

/// Where a page is, and what opens it.
#[derive(Clone, Copy)]
pub struct Stored {
    unit: u32,
    len: u32,
    nonce: u64,
}

impl Stored {
    /// As another page holds it.
    pub fn to_bits(self) -> u128 {
        u128::from(self.nonce) << 64 | u128::from(self.len) << 32 | u128::from(self.unit)
    }

    /// The reverse.
    pub fn from_bits(bits: u128) -> Self {
        Self { unit: bits as u32, len: (bits >> 32) as u32, nonce: (bits >> 64) as u64 }
    }

    fn offset(self) -> u64 {
        u64::from(self.unit) * UNIT as u64
    }

    fn nonce(self) -> Nonce {
        let mut nonce = [0; NONCE_LEN];
        nonce[..8].copy_from_slice(&self.nonce.to_le_bytes());
        Nonce::assume_unique_for_key(nonce)
    }
}

fn units(len: u32) -> u32 {
    len.div_ceil(UNIT as u32)
}

#[derive(Default)]
struct Room {
    end: u32,
    writes: u64,
    /// The starts of free runs, by their length in units.
    free: BTreeMap<u32, Vec<u32>>,
}

impl Room {
    /// The shortest free run that is long enough, unless over half of it would be left.
    fn take(&mut self, len: u32) -> Option<Stored> {
        let wanted = units(len);
        let mut runs = self.free.range_mut(wanted..2 * wanted);
        let unit = match runs.find_map(|(&length, starts)| Some((length, starts.pop()?))) {
            Some((length, start)) => {
                if length > wanted {
                    self.free.entry(length - wanted).or_default().push(start + wanted);
                }
                start
            }
            None => {
                self.end = self.end.checked_add(wanted)?;
                self.end - wanted
            }
        };
        self.writes += 1;
        Some(Stored { unit, len, nonce: self.writes })
    }
}

pub(crate) struct SealedFile {
    medium: Arc<dyn Medium>,
    key: LessSafeKey,
    room: Mutex<Room>,
}

impl SealedFile {
    pub fn new(medium: Arc<dyn Medium>) -> io::Result<Self> {
        let mut secret = Zeroizing::new([0; 32]);
        let drawn = SystemRandom::new().fill(&mut *secret);
        let key = drawn.and_then(|()| UnboundKey::new(&AES_256_GCM, &*secret));
        let key = key.map_err(|_| io::Error::other("the system gives no randomness"))?;
        Ok(Self { medium, key: LessSafeKey::new(key), room: Mutex::default() })
    }

    pub fn write(&self, mut page: Vec<u8>) -> io::Result<Stored> {
        let len = u32::try_from(page.len() + TAG_BYTES).ok();
        let stored = len.and_then(|len| self.room.lock().take(len));
        let stored = stored.ok_or(io::ErrorKind::FileTooLarge)?;
        page.reserve_exact(TAG_BYTES);
        let sealed = self.key.seal_in_place_append_tag(stored.nonce(), Aad::empty(), &mut page);
        sealed.map_err(|_| io::ErrorKind::FileTooLarge)?;
        self.medium.write(&page, stored.offset()).map(|()| stored)
    }

    pub fn read(&self, stored: Stored) -> io::Result<Vec<u8>> {
        let mut page = vec![0; stored.len as usize];
        self.medium.read(&mut page, stored.offset())?;
        let opened = self.key.open_in_place(stored.nonce(), Aad::empty(), &mut page);
        let len = opened.map_err(|_| io::Error::other("a page is not what was written"))?.len();
        page.truncate(len);
        Ok(page)
    }

    pub fn free(&self, stored: Stored) {
        self.room.lock().free.entry(units(stored.len)).or_default().push(stored.unit);
    }

    pub fn bytes(&self) -> u64 {
        u64::from(self.room.lock().end) * UNIT as u64
    }
}
