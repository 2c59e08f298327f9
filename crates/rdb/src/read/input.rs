//! Numbers and strings, and the bound on the memory that they take.

use std::io::Read;

use bytes::Bytes;
use tacit_kv::MAX_VALUE_BYTES;

use crate::error::require;
use crate::format::prefixes;
use crate::{Error, Result};

/// What is read at a time may take this much memory, unless the caller allows less.
pub const MOST_BYTES: u64 = 1 << 30;
/// At best, three bytes of LZF stand for 264.
const MOST_EXPANSION: u64 = 88;
/// This much is allocated for a string before its bytes have been seen.
const TRUSTED_BYTES: u64 = 4096;

pub struct Input<R> {
    pub source: R,
    allowed: u64,
    spent: u64,
    /// The memory that a string takes besides its bytes.
    pub overhead: u64,
}

impl<R: Read> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, allowed: MOST_BYTES, spent: 0, overhead: size_of::<Bytes>() as u64 }
    }

    /// Lets what is read from now on take this much memory.
    pub fn allow(&mut self, bytes: u64) {
        (self.allowed, self.spent) = (bytes, 0);
    }

    /// How much of that it has taken.
    pub fn spent(&self) -> u64 {
        self.spent
    }

    /// Counts a string of this length.
    pub fn spend(&mut self, len: u64) -> Result<()> {
        self.spent = self.spent.saturating_add(len).saturating_add(self.overhead);
        if self.spent > self.allowed {
            let most = self.allowed >> 20;
            return Err(Error::Limit(format!("more than {most} MiB of it must be read at once")));
        }
        Ok(())
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.source.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    pub fn byte(&mut self) -> Result<u8> {
        self.array().map(u8::from_le_bytes)
    }

    /// A time in Unix milliseconds. One before 1970 becomes 0.
    pub fn time(&mut self) -> Result<u64> {
        Ok(i64::from_le_bytes(self.array()?).try_into().unwrap_or(0))
    }

    /// A number whose first byte gives its width.
    pub fn number(&mut self) -> Result<u64> {
        let first = self.byte()?;
        self.number_after(first)
    }

    fn number_after(&mut self, first: u8) -> Result<u64> {
        Ok(match first {
            0..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            prefixes::U32 => u32::from_be_bytes(self.array()?).into(),
            prefixes::U64 => u64::from_be_bytes(self.array()?),
            _ => return Err(Error::Damaged("a number has an unknown encoding")),
        })
    }

    pub fn skip_numbers(&mut self, count: usize) -> Result<()> {
        (0..count).try_for_each(|_| self.number().map(drop))
    }

    /// A key, a value or an element.
    pub fn string(&mut self) -> Result<Bytes> {
        self.string_up_to(MAX_VALUE_BYTES as u64)
    }

    /// A string into which elements are packed.
    pub fn pack(&mut self) -> Result<Bytes> {
        self.string_up_to(MOST_BYTES)
    }

    fn string_up_to(&mut self, most: u64) -> Result<Bytes> {
        let integer = match self.byte()? {
            prefixes::TEXT_OF_I8 => i8::from_le_bytes(self.array()?).into(),
            prefixes::TEXT_OF_I16 => i16::from_le_bytes(self.array()?).into(),
            prefixes::TEXT_OF_I32 => i32::from_le_bytes(self.array()?),
            prefixes::LZF => return self.compressed(most),
            first => {
                let len = self.number_after(first)?;
                self.admit(len, most)?;
                return self.bytes(len);
            }
        };
        let text = integer.to_string();
        self.spend(text.len() as u64)?;
        Ok(text.into())
    }

    fn admit(&mut self, len: u64, most: u64) -> Result<()> {
        if len > most {
            let most = most >> 20;
            return Err(Error::Limit(format!(
                "a value has {len} bytes, over the {most} MiB limit"
            )));
        }
        self.spend(len)
    }

    fn compressed(&mut self, most: u64) -> Result<Bytes> {
        const FAULT: &str = "a compressed string does not expand to its length";
        let (stored, len) = (self.number()?, self.number()?);
        // LZF spends at most two bytes on one.
        require(len <= stored.saturating_mul(MOST_EXPANSION) && stored / 2 <= len, FAULT)?;
        self.admit(len, most)?;
        let expanded = lzf::decompress(&self.bytes(stored)?, len as usize).ok();
        expanded.filter(|it| it.len() as u64 == len).map(Bytes::from).ok_or(Error::Damaged(FAULT))
    }

    pub fn bytes(&mut self, len: u64) -> Result<Bytes> {
        let mut bytes = Vec::with_capacity(len.min(TRUSTED_BYTES) as usize);
        let read = self.source.by_ref().take(len).read_to_end(&mut bytes)?;
        if read as u64 == len { Ok(bytes.into()) } else { Err(Error::CUT_SHORT) }
    }

    /// The name of a module's type: nine characters of six bits each, above ten bits of version.
    pub fn module_type(&mut self) -> Result<String> {
        let id = self.number()?;
        let character = |place: u32| match (id >> (58 - 6 * place) & 63) as u8 {
            code @ 0..26 => b'A' + code,
            code @ 26..52 => b'a' + (code - 26),
            code @ 52..62 => b'0' + (code - 52),
            62 => b'-',
            _ => b'_',
        };
        Ok((0..9).map(character).map(char::from).collect())
    }
}
