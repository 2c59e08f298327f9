//! Listpacks, which are the only form that a stream's entries have.

use bytes::BufMut;

use crate::format::PACK_END;

const HEADER_BYTES: usize = 6;

#[derive(Default)]
pub struct Listpack {
    elements: Vec<u8>,
    count: usize,
}

impl Listpack {
    pub fn bytes(&self) -> usize {
        self.elements.len()
    }

    pub fn push_integer(&mut self, integer: i64) {
        let (start, out) = (self.elements.len(), &mut self.elements);
        match integer {
            0..0x80 => out.put_u8(integer as u8),
            -0x1000..0x1000 => out.put_u16(0xc000 | integer as u16 & 0x1fff),
            _ => {
                let (prefix, width) =
                    if i32::try_from(integer).is_ok() { (0xf3, 4) } else { (0xf4, 8) };
                out.put_u8(prefix);
                out.put_slice(&integer.to_le_bytes()[..width]);
            }
        }
        self.end_element(start);
    }

    pub fn push_text(&mut self, text: &[u8]) {
        let (start, out) = (self.elements.len(), &mut self.elements);
        match text.len() {
            len @ 0..0x40 => out.put_u8(0x80 | len as u8),
            len @ 0x40..0x1000 => out.put_u16(0xe000 | len as u16),
            len => {
                out.put_u8(0xf0);
                out.put_u32_le(len as u32);
            }
        }
        out.put_slice(text);
        self.end_element(start);
    }

    /// Adds the element's length, seven bits to a byte. Redis 7.0 expects exactly this many bytes.
    fn end_element(&mut self, start: usize) {
        let len = self.elements.len() - start;
        let width =
            1 + [0x80, 0x3fff, 0x1f_ffff, 0xfff_ffff].partition_point(|&least| least <= len);
        for place in (0..width).rev() {
            let more = if place + 1 < width { 0x80 } else { 0 };
            self.elements.put_u8((len >> (7 * place)) as u8 & 0x7f | more);
        }
        self.count += 1;
    }

    /// The pack of these elements, and then those of `rest`.
    pub fn join(self, rest: &Self) -> Vec<u8> {
        let len = HEADER_BYTES + self.bytes() + rest.bytes() + 1;
        let mut pack = Vec::with_capacity(len);
        pack.put_u32_le(len as u32);
        // The greatest count stands for any that does not fit.
        pack.put_u16_le((self.count + rest.count).try_into().unwrap_or(u16::MAX));
        pack.put_slice(&self.elements);
        pack.put_slice(&rest.elements);
        pack.put_u8(PACK_END);
        pack
    }
}
