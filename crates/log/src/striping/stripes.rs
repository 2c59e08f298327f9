//! Which store has which slots of a bucket. No I/O.
//!
//! Runs of slots go to the stores in turn, so each has its share of every read and every eviction.
//! The first store's runs are shorter, since it has the log and the checkpoints too.

use crate::PREFIX_BYTES;

/// The slots in a run. The first store's has one fewer for each store.
const RUN: usize = 8;

#[derive(Clone, Copy)]
pub struct Stripes {
    pub stores: usize,
    pub slot_bytes: usize,
}

impl Stripes {
    /// The bytes of a store's run.
    fn run(self, store: usize) -> usize {
        self.slot_bytes * if store == 0 { RUN.saturating_sub(self.stores) } else { RUN }
    }

    /// The store that has the slot at an offset of a bucket, and its offset in that store's part.
    pub fn locate(self, offset: u64) -> (usize, u64) {
        let (first, other) = (self.run(0), self.run(1));
        let (at, round) = (offset as usize - PREFIX_BYTES, first + (self.stores - 1) * other);
        let (store, within) = match (at % round).checked_sub(first) {
            None => (0, at % round),
            Some(rest) => (1 + rest / other, rest % other),
        };
        (store, (PREFIX_BYTES + at / round * self.run(store) + within) as u64)
    }

    /// One store's part of a bucket: the prefix, and its runs.
    pub fn part(self, bucket: &[u8], store: usize) -> Vec<u8> {
        let (prefix, body) = bucket.split_at(PREFIX_BYTES);
        let before = |store| (0..store).map(|store| self.run(store)).sum::<usize>();
        let rounds = body.chunks(before(self.stores));
        let mut part = Vec::with_capacity(PREFIX_BYTES + rounds.len() * self.run(store));
        part.extend(prefix);
        for rest in rounds.filter_map(|round| round.get(before(store)..)) {
            part.extend(&rest[..rest.len().min(self.run(store))]);
        }
        part
    }

    /// The bucket, unless the parts are not of one. Whoever opens it checks the rest.
    pub fn join(self, parts: &[Vec<u8>]) -> Option<Vec<u8>> {
        let prefix = parts.first()?.get(..PREFIX_BYTES)?;
        let mut rests =
            parts.iter().map(|part| part.strip_prefix(prefix)).collect::<Option<Vec<_>>>()?;
        let len = PREFIX_BYTES + rests.iter().map(|rest| rest.len()).sum::<usize>();
        let mut bucket = Vec::with_capacity(len);
        bucket.extend(prefix);
        for store in (0..self.stores).cycle() {
            let rest = &mut rests[store];
            let run = rest.split_off(..rest.len().min(self.run(store)))?;
            bucket.extend(run);
            if run.len() < self.run(store) {
                break;
            }
        }
        (bucket.len() == len).then_some(bucket)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_slot_is_where_it_is_looked_for_and_the_parts_join() {
        for (stores, slots) in (2..11).flat_map(|stores| (0..90).map(move |slots| (stores, slots)))
        {
            let stripes = Stripes { stores, slot_bytes: 2 };
            let bucket: Vec<u8> = (0..PREFIX_BYTES + 2 * slots).map(|at| at as u8).collect();
            let mut parts: Vec<_> = (0..stores).map(|store| stripes.part(&bucket, store)).collect();
            for offset in (PREFIX_BYTES..bucket.len()).step_by(2) {
                let (store, at) = stripes.locate(offset as u64);
                assert_eq!(parts[store][at as usize..][..2], bucket[offset..][..2]);
            }
            assert_eq!(stripes.join(&parts), Some(bucket));
            parts[1][0] ^= 1;
            assert_eq!(stripes.join(&parts), None);
        }
    }

    #[test]
    fn stored_runs_have_eight_slots_and_the_first_stores_fewer() {
        let stripes = Stripes { stores: 3, slot_bytes: 1 };
        let stores = (24..46).map(|offset| stripes.locate(offset).0.to_string());
        assert_eq!(stores.collect::<String>(), "0000011111111222222220");
    }

    #[test]
    fn fuzzed_parts_are_refused_or_all_joined() {
        let (stripes, bucket) = (Stripes { stores: 2, slot_bytes: 2 }, Vec::from_iter(0..124));
        let [first, second] = [0, 1].map(|store| stripes.part(&bucket, store));
        tacit_harness::fuzz(&[second], 20_000, |part| {
            let joined = stripes.join(&[first.clone(), part.to_vec()]);
            assert!(joined.is_none_or(|joined| stripes.part(&joined, 1) == part));
        });
    }
}
