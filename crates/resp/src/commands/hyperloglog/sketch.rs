//! A HyperLogLog with the hash, the estimator and the two encodings of Redis, so that counts agree.
//!
//! The estimator is that of Ertl's "New cardinality estimation algorithms for HyperLogLog sketches"
//! (arXiv, 2017).

use crate::protocol::{Failure, Outcome};

const INDEX_BITS: u32 = 14;
const REGISTERS: usize = 1 << INDEX_BITS;
/// The bits of a hash that are left for its run of zeros.
const RUN_BITS: usize = 64 - INDEX_BITS as usize;
const SEED: u64 = 0xadc8_3b19;

/// The magic, the encoding, three spare bytes, and a cached count whose top bit says that it is stale.
const HEADER_BYTES: usize = 16;
/// Four registers share three bytes.
pub const DENSE_BYTES: usize = HEADER_BYTES + REGISTERS / 4 * 3;
const MAX_SPARSE_BYTES: usize = 3000;
const MAX_SPARSE_VALUE: u8 = 32;

const NO_SKETCH: Failure = Failure::new("WRONGTYPE Key is not a valid HyperLogLog string value.");
const DAMAGED: Failure = Failure::new("INVALIDOBJ Corrupted HLL object detected");

pub struct Sketch {
    registers: Vec<u8>,
    /// Whether any part of it was, since a dense one stays so.
    is_dense: bool,
}

impl Default for Sketch {
    fn default() -> Sketch {
        Sketch { registers: vec![0; REGISTERS], is_dense: false }
    }
}

impl Sketch {
    /// Returns whether that changed it.
    pub fn add(&mut self, element: &[u8]) -> bool {
        let hash = murmur2::murmur64a(element, SEED);
        let run = (hash >> INDEX_BITS | 1 << RUN_BITS).trailing_zeros() as u8 + 1;
        let register = &mut self.registers[hash as usize % REGISTERS];
        std::mem::replace(register, run.max(*register)) < run
    }

    /// Adds all that a stored sketch has.
    pub fn merge(&mut self, value: &[u8]) -> Outcome<()> {
        match value.split_at_checked(HEADER_BYTES) {
            Some(([b'H', b'Y', b'L', b'L', 0, ..], body)) if value.len() == DENSE_BYTES => {
                self.is_dense = true;
                for (four, &[a, b, c]) in self.registers.chunks_mut(4).zip(body.as_chunks().0) {
                    let bits = u32::from_le_bytes([a, b, c, 0]);
                    (0..)
                        .zip(four)
                        .for_each(|(at, it)| *it = (*it).max((bits >> (6 * at)) as u8 & 63));
                }
                Ok(())
            }
            Some(([b'H', b'Y', b'L', b'L', 1, ..], body)) => self.merge_sparse(body).ok_or(DAMAGED),
            _ => Err(NO_SKETCH),
        }
    }

    fn merge_sparse(&mut self, body: &[u8]) -> Option<()> {
        let (mut rest, mut bytes) = (&mut self.registers[..], body.iter());
        while let Some(&byte) = bytes.next() {
            let (value, len) = match byte >> 6 {
                0 => (0, usize::from(byte)),
                1 => (0, usize::from(u16::from_be_bytes([byte & 63, *bytes.next()?]))),
                _ => ((byte >> 2 & 31) + 1, usize::from(byte & 3)),
            };
            rest.split_off_mut(..=len)?.iter_mut().for_each(|it| *it = value.max(*it));
        }
        rest.is_empty().then_some(())
    }

    pub fn encode(&self) -> Vec<u8> {
        let sparse = self.sparse().filter(|body| HEADER_BYTES + body.len() <= MAX_SPARSE_BYTES);
        let header = [&b"HYLL"[..], &[u8::from(sparse.is_some())], &[0; 10], &[0x80]].concat();
        let dense = self.registers.chunks(4).flat_map(|four| {
            let [a, b, c, _] =
                four.iter().rfold(0, |bits, &it| bits << 6 | u32::from(it)).to_le_bytes();
            [a, b, c]
        });
        [header, sparse.unwrap_or_else(|| dense.collect())].concat()
    }

    fn sparse(&self) -> Option<Vec<u8>> {
        let mut body = (!self.is_dense).then(Vec::new)?;
        for run in self.registers.chunk_by(|a, b| a == b) {
            match (run[0], run.len() as u16 - 1) {
                (0, more @ ..64) => body.push(more as u8),
                (0, more) => body.extend((0x4000 | more).to_be_bytes()),
                (value @ ..=MAX_SPARSE_VALUE, _) => {
                    body.extend(
                        run.chunks(4).map(|it| 0x80 | (value - 1) << 2 | (it.len() as u8 - 1)),
                    );
                }
                _ => return None,
            }
        }
        Some(body)
    }

    pub fn count(&self) -> u64 {
        let (mut histogram, all) = ([0.0; 64], REGISTERS as f64);
        self.registers.iter().for_each(|&register| histogram[usize::from(register)] += 1.0);
        let top = all * tau((all - histogram[RUN_BITS + 1]) / all);
        let sum = histogram[1..=RUN_BITS].iter().rfold(top, |sum, count| (sum + count) * 0.5);
        let sum = sum + all * sigma(histogram[0] / all);
        (0.5 * std::f64::consts::LOG2_E * all * all / sum).round() as u64
    }
}

/// Adds terms to `sum` until they no longer change it.
fn series(mut sum: f64, mut next: impl FnMut() -> f64) -> f64 {
    loop {
        let before = sum;
        sum += next();
        if sum == before {
            return sum;
        }
    }
}

/// The correction for the share of registers that are zero.
fn sigma(mut share: f64) -> f64 {
    let mut weight = 0.5;
    if share == 1.0 {
        return f64::INFINITY;
    }
    series(share, || {
        (share, weight) = (share * share, 2.0 * weight);
        share * weight
    })
}

/// The correction for the share that are below their greatest value.
fn tau(mut share: f64) -> f64 {
    let mut weight = 1.0;
    if share == 0.0 || share == 1.0 {
        return 0.0;
    }
    let sum = series(1.0 - share, || {
        (share, weight) = (share.sqrt(), weight / 2.0);
        -(1.0 - share).powi(2) * weight
    });
    sum / 3.0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sketch_counts_closely_and_comes_back_from_either_encoding() {
        let (mut sketch, mut added) = (Sketch::default(), 0u64);
        for (count, is_dense) in [(0, false), (1, false), (900, false), (100_000, true)] {
            (added..count).for_each(|number| _ = sketch.add(&number.to_le_bytes()));
            added = count;
            let (value, mut copy) = (sketch.encode(), Sketch::default());
            assert_eq!(value.len() == DENSE_BYTES, is_dense);
            assert!(copy.merge(&value).is_ok() && copy.registers == sketch.registers);
            assert!(sketch.count().abs_diff(count) <= count / 40, "{count}");
        }
    }

    #[test]
    fn a_fuzzed_sketch_is_refused_or_counted() {
        let mut sketch = Sketch::default();
        (0..50u8).for_each(|number| _ = sketch.add(&[number]));
        tacit_harness::fuzz(&[sketch.encode()], 2000, |bytes| {
            let (mut sketch, mut copy) = (Sketch::default(), Sketch::default());
            if sketch.merge(bytes).is_ok() {
                assert!(copy.merge(&sketch.encode()).is_ok() && copy.count() == sketch.count());
            }
        });
    }
}
