//! Numbers and strings.

use bytes::BufMut;

use crate::format::prefixes;

/// The longest text of an `i32`.
const I32_DIGITS: usize = 11;

pub trait Output: BufMut {
    /// A number whose first byte gives its width.
    fn put_number(&mut self, number: u64) {
        match number {
            0..0x40 => self.put_u8(number as u8),
            0x40..0x4000 => self.put_u16(0x4000 | number as u16),
            0x4000..=0xffff_ffff => {
                self.put_u8(prefixes::U32);
                self.put_u32(number as u32);
            }
            _ => {
                self.put_u8(prefixes::U64);
                self.put_u64(number);
            }
        }
    }

    /// A string, which is stored as an integer if it is the usual text of a small one.
    fn put_string(&mut self, string: &[u8]) {
        let Some(integer) = integer_of(string) else {
            self.put_number(string.len() as u64);
            return self.put_slice(string);
        };
        let (prefix, width) = match integer {
            -0x80..0x80 => (prefixes::TEXT_OF_I8, 1),
            -0x8000..0x8000 => (prefixes::TEXT_OF_I16, 2),
            _ => (prefixes::TEXT_OF_I32, 4),
        };
        self.put_u8(prefix);
        self.put_slice(&integer.to_le_bytes()[..width]);
    }

    /// A time in Unix milliseconds, which Redis reads as signed.
    fn put_time(&mut self, time: u64) {
        self.put_i64_le(time.try_into().unwrap_or(i64::MAX));
    }
}

impl Output for Vec<u8> {}

fn integer_of(string: &[u8]) -> Option<i32> {
    let text = str::from_utf8(Some(string).filter(|it| it.len() <= I32_DIGITS)?).ok()?;
    text.parse().ok().filter(|integer: &i32| integer.to_string() == text)
}
