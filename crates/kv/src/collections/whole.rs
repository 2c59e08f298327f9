//! Reading and writing all that a key holds, of whatever kind, in one transaction.

use bytes::Bytes;

use super::{Decoder, Encoder};
use crate::records::{ALL, Elements, PUT_OVERHEAD, name_of};
use crate::{Kind, Order, Result, Txn, Whole, gather};

/// How many elements are measured for the size of a collection.
const MEASURED: usize = 1000;

impl Txn<'_> {
    /// All that a key holds. The accesses for its values are rounded up to a power of two.
    #[doc(hidden)]
    pub fn whole(&mut self, key: &[u8]) -> Result<Option<Whole>> {
        let found = self.meta(key)?.and_then(|meta| Some((meta.kind, Decoder::new(key, meta)?)));
        let Some((kind, (mut decoder, span))) = found else {
            return Ok(self.get(key)?.map(Whole::String));
        };
        let (mut elements, mut names) = (self.elements(key, kind)?, Vec::new());
        let start = std::ops::Bound::Included(name_of(&span.start));
        elements.visit((start, ALL.1), Order::Ascending, 0, |name, meta| {
            names.push((name.to_vec(), meta));
            true
        });
        elements.charge_reads(names.iter().filter(|it| it.1.len > 0).count().next_power_of_two());
        let values = gather(names.iter().map(|(name, meta)| match meta.len {
            0 => Ok(Bytes::new()),
            _ => elements.get(name).map(Option::unwrap_or_default),
        }))?;
        for ((name, meta), value) in names.iter().zip(values) {
            decoder.add(name, *meta, value);
        }
        Ok(decoder.take().map(|part| Whole::Collection(part.contents)))
    }

    /// Puts that in place of whatever a key holds. The accesses for elements are rounded up likewise.
    #[doc(hidden)]
    pub fn set_whole(&mut self, key: &[u8], whole: Whole, expiry: Option<u64>) -> Result<()> {
        let contents = match whole {
            Whole::String(value) => return self.set(key, value, expiry),
            Whole::Collection(contents) => contents,
        };
        contents.check()?;
        self.delete(key)?;
        let (mut elements, mut encoder) =
            (self.elements(key, contents.kind())?, Encoder::default());
        let all: Vec<_> = encoder.encode(contents).into_iter().chain(encoder.finish()).collect();
        let cost: usize = all.iter().map(|it| Elements::write_cost(it.size().0)).sum();
        elements.charge_writes(cost.next_power_of_two());
        all.iter().try_for_each(|element| element.put(&mut elements))?;
        self.set_expiry(key, expiry).map(drop)
    }

    /// The bytes that a key takes in the directory and in blocks. It reads no value, and judges a large
    /// collection by its first elements.
    #[doc(hidden)]
    pub fn footprint(&mut self, key: &[u8]) -> Result<Option<usize>> {
        let Some(meta) = self.meta(key)? else { return Ok(None) };
        let own = 1 + key.len() + PUT_OVERHEAD + meta.len;
        if meta.kind == Kind::String {
            return Ok(Some(own));
        }
        let (mut elements, mut measured, mut bytes) = (self.elements(key, meta.kind)?, 0, 0);
        elements.visit(ALL, Order::Ascending, 0, |name, meta| {
            bytes += Elements::KEY_OVERHEAD + name.len() + PUT_OVERHEAD + meta.len;
            measured += 1;
            measured < MEASURED
        });
        Ok(Some(own + bytes.saturating_mul(elements.count(ALL)) / measured.max(1)))
    }
}
