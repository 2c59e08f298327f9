//! The three ways in which small collections are packed into one string.

use bytes::{Buf, Bytes};

use crate::error::require;
use crate::format::PACK_END;
use crate::{Error, Result};

const MALFORMED: &str = "a packed list is malformed";

#[derive(Clone, Copy)]
pub enum Packing {
    /// Until Redis 7.
    Ziplist,
    Listpack,
    /// Integers of one width.
    Intset,
}

/// An element as it was packed.
pub enum Packed {
    Integer(i64),
    Text(Bytes),
}

impl Packed {
    pub fn into_bytes(self) -> Bytes {
        match self {
            Self::Integer(integer) => integer.to_string().into(),
            Self::Text(text) => text,
        }
    }
}

/// Gives the elements of a pack from first to last.
pub struct Unpacker {
    packing: Packing,
    rest: Bytes,
    /// The bytes of each integer in an intset.
    width: usize,
}

impl Unpacker {
    pub fn new(packing: Packing, pack: Bytes) -> Result<Self> {
        let len = pack.len() as u64;
        let mut this = Self { packing, rest: pack, width: 0 };
        let first = this.take(4)?.get_uint_le(4);
        if let Packing::Intset = packing {
            let count = this.take(4)?.get_uint_le(4);
            require(matches!(first, 2 | 4 | 8) && first * count == len - 8, MALFORMED)?;
            this.width = first as usize;
            return Ok(this);
        }
        // The rest of the header helps only to count the elements, or to walk them backward.
        this.take(if let Packing::Ziplist = packing { 6 } else { 2 })?;
        require(first == len && this.rest.last() == Some(&PACK_END), MALFORMED)?;
        this.rest.truncate(this.rest.len() - 1);
        Ok(this)
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn element(&mut self) -> Result<Packed> {
        match self.packing {
            Packing::Ziplist => self.ziplist_element(),
            Packing::Listpack => self.listpack_element(),
            Packing::Intset => self.signed(self.width),
        }
    }

    /// The next element, which must be an integer.
    pub fn integer(&mut self) -> Result<i64> {
        match self.element()? {
            Packed::Integer(integer) => Ok(integer),
            Packed::Text(_) => Err(Error::Damaged(MALFORMED)),
        }
    }

    fn ziplist_element(&mut self) -> Result<Packed> {
        // The length of the element before it takes one byte, or five.
        if self.byte()? == 0xfe {
            self.take(4)?;
        }
        let first = self.byte()?;
        let len = match first {
            0..0x40 => first.into(),
            0x40..0x80 => u16::from_be_bytes([first & 0x3f, self.byte()?]).into(),
            0x80 => self.take(4)?.get_u32() as usize,
            0xc0 => return self.signed(2),
            0xd0 => return self.signed(4),
            0xe0 => return self.signed(8),
            0xf0 => return self.signed(3),
            0xf1..0xfe => return Ok(Packed::Integer((first - 0xf1).into())),
            0xfe => return self.signed(1),
            _ => return Err(Error::Damaged(MALFORMED)),
        };
        self.take(len).map(Packed::Text)
    }

    fn listpack_element(&mut self) -> Result<Packed> {
        let (before, first) = (self.rest.len(), self.byte()?);
        let element = match first {
            0..0x80 => Packed::Integer(first.into()),
            0x80..0xc0 => Packed::Text(self.take((first & 0x3f).into())?),
            0xc0..0xe0 => {
                Packed::Integer((i16::from_be_bytes([first, self.byte()?]) << 3 >> 3).into())
            }
            0xe0..0xf0 => {
                let len = u16::from_be_bytes([first & 0x0f, self.byte()?]);
                Packed::Text(self.take(len.into())?)
            }
            0xf0 => {
                let len = self.take(4)?.get_u32_le();
                Packed::Text(self.take(len as usize)?)
            }
            0xf1..0xf4 => self.signed(usize::from(first - 0xf1) + 2)?,
            0xf4 => self.signed(8)?,
            _ => return Err(Error::Damaged(MALFORMED)),
        };
        // Its length follows it, seven bits to a byte. Some lengths have a leading zero.
        let (len, mut stated) = (before - self.rest.len(), 0);
        while stated < len {
            stated = stated << 7 | usize::from(self.byte()? & 0x7f);
        }
        require(stated == len, MALFORMED)?;
        Ok(element)
    }

    fn signed(&mut self, width: usize) -> Result<Packed> {
        let unused = 64 - 8 * width;
        Ok(Packed::Integer((self.take(width)?.get_uint_le(width) << unused) as i64 >> unused))
    }

    fn byte(&mut self) -> Result<u8> {
        self.rest.try_get_u8().map_err(|_| Error::Damaged(MALFORMED))
    }

    fn take(&mut self, len: usize) -> Result<Bytes> {
        require(len <= self.rest.len(), MALFORMED)?;
        Ok(self.rest.split_to(len))
    }
}
