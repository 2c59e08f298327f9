//! Sending each request about a bucket to all its stores at once.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use tacit_store::{Error, Location, Ranges, Result, Store};

use super::Striped;
use super::stripes::Stripes;
use crate::{BUCKETS, ObjectId, PREFIX_BYTES, SPREAD_SHIFT, name_fields};

/// A store, by its location unless it is the first.
type Member = Option<Location>;

fn spread_of(name: &str) -> u16 {
    let fields = name_fields::<4>(name).filter(|_| name.starts_with(BUCKETS));
    let fields =
        fields.filter(|[index, ..]| index >> SPREAD_SHIFT > 0 && ObjectId::parse(name).is_some());
    fields.map_or(0, |[index, ..]| (index >> SPREAD_SHIFT) as u16)
}

/// What is to be asked of each store.
struct PerStore<T>(Vec<(Member, Vec<T>)>);

impl<T> PerStore<T> {
    fn new() -> Self {
        Self(vec![(None, Vec::new())])
    }

    /// The number of a store's share.
    fn of(&mut self, member: &Member) -> usize {
        self.0.iter().position(|(other, _)| other == member).unwrap_or_else(|| {
            self.0.push((member.clone(), Vec::new()));
            self.0.len() - 1
        })
    }

    fn push(&mut self, member: &Member, item: T) -> usize {
        let number = self.of(member);
        self.0[number].1.push(item);
        number
    }
}

impl Striped {
    fn members(&self, spread: u16) -> Result<Vec<Member>> {
        let locations = self.locations(spread).map_err(|error| match error {
            crate::Error::Store(error) => error,
            crate::Error::Damaged(what) => Error::Damaged(what),
            error => Error::Refused(error.to_string()),
        })?;
        Ok([None].into_iter().chain(locations.into_iter().map(Some)).collect())
    }

    fn stripes(&self, members: &[Member]) -> Stripes {
        Stripes { stores: members.len(), slot_bytes: self.slot_bytes }
    }

    /// Asks every store at once. An error names the store that it came from.
    fn ask<T: Sync, U: Send>(
        &self,
        PerStore(shares): &PerStore<T>,
        ask: impl Fn(&dyn Store, &[T]) -> Result<U> + Sync,
    ) -> Vec<Result<U>> {
        let one = |(member, share): &(Member, Vec<T>)| {
            let Some(member) = member else { return ask(&*self.first, share) };
            ask(&*self.other(member)?, share).map_err(|error| match error {
                Error::NotFound(name) => Error::NotFound(format!("{name} in {member}")),
                Error::Failed(why) => Error::Failed(format!("{member}: {why}")),
                error => error,
            })
        };
        let no_thread = || Error::Failed("a thread for one of the stores failed".to_owned());
        std::thread::scope(|scope| {
            let spawn = |share| std::thread::Builder::new().spawn_scoped(scope, move || one(share));
            let others: Vec<_> = shares[1..].iter().map(spawn).collect();
            let others = others
                .into_iter()
                .map(|it| it.ok().and_then(|it| it.join().ok()).ok_or_else(no_thread)?);
            [one(&shares[0])].into_iter().chain(others).collect()
        })
    }

    /// Gives each of an object's stores its part.
    fn write_parts(
        &self,
        name: &str,
        bytes: &Bytes,
        write: impl Fn(&dyn Store, Bytes) -> Result<()> + Sync,
    ) -> Result<()> {
        let members = self.members(spread_of(name))?;
        if members.len() == 1 {
            return write(&*self.first, bytes.clone());
        }
        let stripes = self.stripes(&members);
        let shares = PerStore(members.into_iter().zip((0..).map(|store| vec![store])).collect());
        let part = |store: &dyn Store, number: &[usize]| {
            write(store, stripes.part(bytes, number[0]).into())
        };
        self.ask(&shares, part).into_iter().collect()
    }

    /// Asks each store for its share of a batch, unless it answered when the batch last failed.
    fn read_shares(&self, batch: &[Ranges], shares: &PerStore<Ranges>) -> Result<Vec<Vec<u8>>> {
        let kept = self.unfinished.lock().take_if(|(failed, _)| failed == batch);
        let mut parts = kept.map_or_else(|| vec![None; shares.0.len()], |(_, parts)| parts);
        let wanted = shares.0.iter().zip(&parts).map(|((member, share), part)| {
            (member.clone(), Vec::from_iter(part.is_none().then_some(share)))
        });
        let read = |store: &dyn Store, share: &[&Vec<Ranges>]| {
            share.first().map(|share| store.read_ranges(share)).transpose()
        };
        let (answers, mut errors) = (self.ask(&PerStore(wanted.collect()), read), Vec::new());
        for (part, answer) in parts.iter_mut().zip(answers) {
            match answer {
                Ok(answer) => *part = part.take().or(answer),
                Err(error) => errors.push(error),
            }
        }
        let Some(error) = errors.first() else { return Ok(parts.into_iter().flatten().collect()) };
        // After any other error an object may be repaired, so nothing is kept.
        if errors.iter().all(|error| matches!(error, Error::Failed(_) | Error::Refused(_))) {
            *self.unfinished.lock() = Some((batch.to_vec(), parts));
        }
        Err(error.clone())
    }

    /// Checks that every store has its part of these buckets.
    pub fn check_present(&self, names: &[Arc<str>]) -> Result<()> {
        let mut shares = PerStore::new();
        for name in names {
            for member in self.members(spread_of(name))? {
                let prefix = Ranges { name: Arc::clone(name), len: PREFIX_BYTES, offsets: vec![0] };
                shares.push(&member, prefix);
            }
        }
        self.ask(&shares, |store, batch| store.read_ranges(batch).map(drop)).into_iter().collect()
    }

    /// Leaves out the failures of drained stores, which may be gone. `spread` is the latest in use.
    fn ignore_drained<T, U>(
        &self,
        shares: &PerStore<T>,
        answers: Vec<Result<U>>,
        spread: u16,
    ) -> Result<Vec<U>> {
        let active = self.members(spread)?;
        let counts = |((member, _), answer): &(&(Member, _), Result<U>)| {
            answer.is_ok() || active.contains(member)
        };
        shares.0.iter().zip(answers).filter(counts).map(|(_, answer)| answer).collect()
    }
}

impl Store for Striped {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        match spread_of(name) {
            0 => self.first.get(name),
            _ => Ok(self.get_all(&[name.to_owned()])?.concat()),
        }
    }

    fn get_all(&self, names: &[String]) -> Result<Vec<Vec<u8>>> {
        if names.iter().all(|name| spread_of(name) == 0) {
            return self.first.get_all(names);
        }
        let (mut shares, mut sources) = (PerStore::new(), Vec::new());
        for name in names {
            let members = self.members(spread_of(name))?;
            let numbers: Vec<_> =
                members.iter().map(|member| shares.push(member, name.clone())).collect();
            sources.push((name, self.stripes(&members), numbers));
        }
        let answers = self.ask(&shares, |store, names| Ok(store.get_all(names)?.into_iter()));
        let mut answers = answers.into_iter().collect::<Result<Vec<_>>>()?;
        let join = |(name, stripes, numbers): (&String, Stripes, Vec<usize>)| {
            let parts: Option<Vec<_>> =
                numbers.into_iter().map(|number| answers[number].next()).collect();
            let bucket = parts.and_then(|parts| stripes.join(&parts));
            bucket.ok_or_else(|| Error::Damaged(format!("the parts of {name} do not fit together")))
        };
        sources.into_iter().map(join).collect()
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        if batch.iter().all(|ranges| spread_of(&ranges.name) == 0) {
            return self.first.read_ranges(batch);
        }
        // For each range, the share that has it and its length.
        let (mut shares, mut sources) = (PerStore::new(), Vec::new());
        for Ranges { name, len, offsets } in batch {
            let members = self.members(spread_of(name))?;
            let numbers: Vec<_> = members.iter().map(|member| shares.of(member)).collect();
            let mut parts = vec![Vec::new(); members.len()];
            for &offset in offsets {
                let (store, offset) = self.stripes(&members).locate(offset);
                parts[store].push(offset);
                sources.push((numbers[store], *len));
            }
            for (member, offsets) in members.iter().zip(parts).filter(|(_, part)| !part.is_empty())
            {
                shares.push(member, Ranges { name: Arc::clone(name), len: *len, offsets });
            }
        }
        let answers = self.read_shares(batch, &shares)?;
        let mut rests: Vec<&[u8]> = answers.iter().map(Vec::as_slice).collect();
        let ranges: Option<Vec<_>> =
            sources.into_iter().map(|(share, len)| rests[share].split_off(..len)).collect();
        let ranges = ranges.filter(|_| rests.iter().all(|rest| rest.is_empty()));
        let wrong_length = || Error::Damaged("an answer has the wrong length".to_owned());
        Ok(ranges.ok_or_else(wrong_length)?.concat())
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        match spread_of(name) {
            0 => self.first.create(name, bytes),
            // An earlier try may have reached some of the stores.
            _ => self.write_parts(name, &bytes, |store, part| store.create_once(name, part)),
        }
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        self.write_parts(name, &bytes, |store, part| store.put_back(name, part))
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let mut shares = PerStore::new();
        for name in names {
            for member in self.members(spread_of(name))? {
                shares.push(&member, name.clone());
            }
        }
        let answers = self.ask(&shares, |store, names| store.delete(names));
        let latest = self.spreads.lock().keys().last().copied().unwrap_or(0);
        self.ignore_drained(&shares, answers, latest).map(drop)
    }

    /// A bucket is listed if any of its parts is.
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let names = self.first.list(folder)?;
        let spreads: BTreeSet<_> = names.iter().map(|name| spread_of(name)).collect();
        let mut shares = PerStore::new();
        for &spread in &spreads {
            for member in self.members(spread)?.iter().filter(|member| member.is_some()) {
                shares.push(member, ());
            }
        }
        let list = |store: &dyn Store, share: &[()]| {
            share.first().map_or(Ok(Vec::new()), |()| store.list(folder))
        };
        let latest = spreads.last().copied().unwrap_or(0);
        let lists = self.ignore_drained(&shares, self.ask(&shares, list), latest)?;
        let parts = lists.into_iter().flatten().filter(|name| spreads.contains(&spread_of(name)));
        Ok(parts.chain(names).collect::<BTreeSet<_>>().into_iter().collect())
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.first.append(number, record)
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        self.first.records(from, limit)
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        self.first.trim(numbers, keep)
    }

    fn moved(&self) -> u64 {
        self.others.lock().values().chain([&self.first]).map(|store| store.moved()).sum()
    }

    fn refresh(&self) {
        self.unfinished.lock().take();
        let others: Vec<_> = self.others.lock().values().cloned().collect();
        others.iter().chain([&self.first]).for_each(|store| store.refresh());
    }

    fn has_object_per_record(&self) -> bool {
        self.first.has_object_per_record()
    }

    fn retention(&self) -> tacit_store::Retention {
        self.others.lock().values().fold(self.first.retention(), |all, it| all.or(it.retention()))
    }
}

#[cfg(test)]
mod tests {
    use parking_lot::Mutex;
    use tacit_store::{MemoryStore, Meter, Observed, Observer, Request};

    use super::*;
    use crate::{Keys, MasterKey, Salt, StoreId};

    #[derive(Default)]
    struct FailsOnce(Mutex<Option<Error>>);

    impl Observer for FailsOnce {
        fn before(&self, _: &Request<'_>) -> Result<()> {
            self.0.lock().take().map_or(Ok(()), Err)
        }
    }

    #[test]
    fn a_store_that_has_answered_is_asked_again_only_if_an_object_may_have_been_repaired() {
        let (meter, fault) = (Arc::new(Meter::default()), Arc::new(FailsOnce::default()));
        let [first, other] = [meter.clone() as Arc<dyn Observer>, fault.clone()]
            .map(|it| Arc::new(Observed::new(Arc::new(MemoryStore::default()), it)));
        let keys = Arc::new(Keys::new(StoreId([1; 16]), &MasterKey::from_bytes([2; 32].into())));
        let stores = Striped::new(first, keys, 1, Box::new(move |_| Ok(other.clone())));
        let (place, salt) = (Location::Directory("other".into()), Salt([3; 16]));
        stores.claim(&place, salt, || Ok(())).unwrap();
        let spread = u64::from(stores.publish(0, &[place], salt).unwrap());
        let name = ObjectId { fence: 1, snapshot: 1, salt }.name(BUCKETS, spread << SPREAD_SHIFT);
        let bucket = Vec::from_iter(0..100);
        stores.create(&name, bucket.clone().into()).unwrap();
        let offsets = (PREFIX_BYTES as u64..100).collect();
        let batch = [Ranges { name: name.into(), len: 1, offsets }];
        let away = Error::Failed("away".into());
        for (error, refreshes, asks_again) in [
            (away.clone(), false, false),
            (away, true, true),
            (Error::Damaged("short".into()), false, true),
        ] {
            *fault.0.lock() = Some(error);
            assert!(stores.read_ranges(&batch).is_err());
            let before = meter.traffic().range_reads;
            if refreshes {
                stores.refresh();
            }
            assert_eq!(stores.read_ranges(&batch).unwrap(), bucket[PREFIX_BYTES..]);
            assert_eq!(meter.traffic().range_reads > before, asks_again);
        }
    }
}
