//! Tables on an ordered key-value store: keys that sort as their columns do, and rows of a set size.

use std::ops::Deref;

use borsh::{BorshDeserialize, BorshSerialize};
use smallvec::SmallVec;
use tacit_db::Bytes;

/// A number below this takes one byte. Any other takes this plus its length, and then its bytes.
const LONG: u8 = 0xF0;

/// A table's tag, followed by the columns of a primary key or of a prefix of one.
#[derive(Clone, PartialEq, Eq)]
pub struct Key(SmallVec<[u8; 24]>);

impl Key {
    pub fn new(table: u8, numbers: &[u32]) -> Self {
        numbers.iter().fold(Self::raw(&[table]), |key, &number| key.number(number))
    }

    pub fn raw(bytes: &[u8]) -> Self {
        Self(SmallVec::from_slice(bytes))
    }

    pub fn number(mut self, number: u32) -> Self {
        if number < u32::from(LONG) {
            self.0.push(number as u8);
        } else {
            let zeros = number.leading_zeros() as usize / 8;
            self.0.push(LONG + (4 - zeros) as u8);
            self.0.extend_from_slice(&number.to_be_bytes()[zeros..]);
        }
        self
    }

    pub fn text(mut self, text: &str) -> Self {
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(0);
        self
    }

    /// A bound above every key that starts with this one, and below all later ones.
    pub fn end(&self) -> Self {
        let mut end = self.clone();
        end.0.push(u8::MAX);
        end
    }
}

impl Deref for Key {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

/// The first `N` columns of a key, which must be numbers.
pub fn numbers<const N: usize>(key: &[u8]) -> Option<[u32; N]> {
    let (mut rest, mut numbers) = (key.get(1..)?, [0; N]);
    for number in &mut numbers {
        let first = *rest.split_off_first()?;
        *number = match first.checked_sub(LONG) {
            None => first.into(),
            Some(length) => {
                let bytes = rest.split_off(..usize::from(length))?;
                bytes.iter().fold(0, |number, &byte| number << 8 | u32::from(byte))
            }
        };
    }
    Some(numbers)
}

/// The columns that a workload computes with. Filler stands for the rest, such as names and dates.
pub trait Row: BorshSerialize + BorshDeserialize {
    /// The size of the whole row.
    const BYTES: usize;

    fn encode(&self) -> Bytes {
        let mut bytes = Vec::with_capacity(Self::BYTES);
        self.serialize(&mut bytes).expect("a vector takes any bytes");
        bytes.resize(bytes.len().max(Self::BYTES), b'.');
        bytes.into()
    }

    fn decode(mut bytes: &[u8]) -> Option<Self> {
        (bytes.len() >= Self::BYTES).then(|| Self::deserialize(&mut bytes).ok())?
    }
}

/// A counter or an amount of money, in a key of its own.
impl Row for i64 {
    const BYTES: usize = 8;
}

/// An index's reference to a row.
impl Row for u32 {
    const BYTES: usize = 4;
}

/// Text that is as long as it is.
impl Row for String {
    const BYTES: usize = 0;
}

/// Declares rows, each with its size in bytes.
macro_rules! rows {
    ($($(#[$doc:meta])* $name:ident[$bytes:expr] { $($field:ident: $type:ty),* })*) => {$(
        $(#[$doc])*
        #[derive(borsh::BorshSerialize, borsh::BorshDeserialize)]
        pub struct $name { $(pub $field: $type),* }

        impl $crate::table::Row for $name {
            const BYTES: usize = $bytes;
        }
    )*};
}
pub(crate) use rows;

#[cfg(test)]
mod tests {
    use super::*;

    const EDGES: [u32; 10] = [0, 1, 239, 240, 255, 256, 65_535, 65_536, 1 << 24, u32::MAX];

    #[test]
    fn keys_sort_as_their_columns_and_give_them_back() {
        let pairs: Vec<_> = EDGES.iter().flat_map(|&a| EDGES.map(|b| [a, b])).collect();
        for pair in &pairs {
            let key = Key::new(b't', pair);
            assert_eq!(numbers(&key), Some(*pair));
            assert_eq!(numbers::<3>(&key), None);
            for other in &pairs {
                assert_eq!((*key).cmp(&Key::new(b't', other)), pair.cmp(other));
                let prefix = Key::new(b't', &other[..1]);
                assert_eq!(*prefix <= *key && *key <= *prefix.end(), pair[0] == other[0]);
            }
        }
    }

    #[test]
    fn a_name_is_not_a_prefix_of_a_longer_one() {
        let name = |text| Key::new(b't', &[]).text(text);
        assert!(*name("BAR").end() < *name("BARBAR"));
    }

    #[test]
    fn a_row_has_its_size_and_a_short_one_is_refused() {
        rows! { Part[40] { count: u32 } }
        let bytes = Part { count: 7 }.encode();
        assert_eq!(bytes.len(), 40);
        assert_eq!(Part::decode(&bytes).unwrap().count, 7);
        assert!(Part::decode(&bytes[..39]).is_none());
    }
}
