//! A store, a network and a machine that do their worst, from a seed.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use rand::RngExt;
use rand_chacha::ChaCha20Rng;
use tacit_log::{Pin, Pinner};
use tacit_store::{Error, MemoryStore, Ranges, Result, Store};

/// A write that the network still holds.
pub type Straggler = Box<dyn Fn(&MemoryStore) -> Result<()> + Send>;

/// What one server's link to the store does.
pub struct Mischief {
    pub rng: ChaCha20Rng,
    /// The chance that a request or its answer is lost, or a write is delayed or duplicated.
    pub unreliable: f64,
    /// The chance that an answer is forged or withheld.
    pub malicious: f64,
    /// Whether listings are among those. Only recovery must not trust them.
    pub forges_listings: bool,
    /// The requests and pins until the machine loses power.
    pub life: u32,
    pub stragglers: Vec<Straggler>,
    /// How many answers have been forged.
    pub forgeries: u64,
    pub job: JobAnswers,
    /// Rises while bytes are on the link.
    pub moved: u64,
    last_answer: Vec<u8>,
}

pub struct Hostile {
    pub store: Arc<MemoryStore>,
    pin: Arc<Mutex<Pin>>,
    pub mischief: Mutex<Mischief>,
}

fn lost() -> Error {
    Error::Failed("lost".to_owned())
}

/// What a job was told before its first write. An eviction that reads back its own write may reject one
/// answer, and accept the next.
#[derive(Clone, Copy, Default)]
pub struct JobAnswers {
    pub is_any_forged: bool,
    pub is_last_forged: bool,
    pub has_written: bool,
}

impl Hostile {
    /// It starts honest.
    pub fn new(store: Arc<MemoryStore>, pin: Arc<Mutex<Pin>>, rng: ChaCha20Rng) -> Arc<Self> {
        let (unreliable, malicious, forges_listings, stragglers, forgeries, last_answer) =
            Default::default();
        let life = u32::MAX;
        let mischief = Mischief {
            rng,
            unreliable,
            malicious,
            forges_listings,
            life,
            stragglers,
            forgeries,
            job: JobAnswers::default(),
            moved: 0,
            last_answer,
        };
        Arc::new(Self { store, pin, mischief: mischief.into() })
    }

    pub fn is_dead(&self) -> bool {
        self.mischief.lock().life == 0
    }

    fn write(&self, write: impl Fn(&MemoryStore) -> Result<()> + Send + 'static) -> Result<()> {
        let mischief = &mut *self.mischief.lock();
        mischief.job.has_written = true;
        mischief.life = mischief.life.checked_sub(1).ok_or_else(lost)?;
        if mischief.life > 0 && !mischief.rng.random_bool(mischief.unreliable) {
            return write(&self.store);
        }
        let [lands_now, lands_later, is_answered] = mischief.rng.random::<[bool; 3]>();
        let answer = lands_now.then(|| write(&self.store));
        if lands_later {
            mischief.stragglers.push(Box::new(write));
        }
        answer.filter(|_| is_answered && mischief.life > 0).unwrap_or(Err(lost()))
    }

    /// Returns whether to forge the answer.
    fn read(&self) -> Result<bool> {
        let mischief = &mut *self.mischief.lock();
        mischief.life = mischief.life.checked_sub(1).ok_or_else(lost)?;
        match mischief.rng.random_bool(mischief.unreliable) {
            true => Err(lost()),
            false => Ok(mischief.rng.random_bool(mischief.malicious)),
        }
    }

    /// Passes bytes on. A forgery flips a bit, swaps two parts of `part` bytes, replays the last
    /// answer, gives another object, or withholds all.
    fn answer(&self, forges: bool, honest: Vec<u8>, part: usize) -> Result<Vec<u8>> {
        let mischief = &mut *self.mischief.lock();
        let mut bytes = honest.clone();
        if forges && !bytes.is_empty() {
            let mut below =
                |count: usize| mischief.rng.random_range(0..count.max(1) as u32) as usize;
            match below(6) {
                0 | 1 => bytes[below(honest.len())] ^= 1 << below(8),
                2 => bytes.rotate_left(part.min(honest.len())),
                3 => bytes.clone_from(&mischief.last_answer),
                4 => self.store.with_objects(|objects| {
                    bytes = objects.values().nth(below(objects.len())).unwrap().to_vec();
                }),
                _ => return Err(Error::NotFound("an object".to_owned())),
            }
        }
        let (is_forged, job) = (bytes != honest, &mut mischief.job);
        mischief.forgeries += u64::from(is_forged);
        if !job.has_written {
            (job.is_any_forged, job.is_last_forged) = (job.is_any_forged || is_forged, is_forged);
        }
        mischief.last_answer = honest;
        Ok(bytes)
    }

    /// Leaves out the end of a list.
    fn withhold<T>(&self, mut list: Vec<T>) -> Vec<T> {
        list.truncate(self.mischief.lock().rng.random_range(0..=list.len() as u32) as usize);
        list
    }
}

impl Store for Hostile {
    fn get(&self, name: &str) -> Result<Vec<u8>> {
        self.answer(self.read()?, self.store.get(name)?, 156)
    }

    fn read_ranges(&self, batch: &[Ranges]) -> Result<Vec<u8>> {
        let part = batch.first().map_or(0, |ranges| ranges.len);
        self.answer(self.read()?, self.store.read_ranges(batch)?, part)
    }

    fn create(&self, name: &str, bytes: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.write(move |store| store.create(&name, bytes.clone()))
    }

    fn put_back(&self, name: &str, bytes: Bytes) -> Result<()> {
        let name = name.to_owned();
        self.write(move |store| store.put_back(&name, bytes.clone()))
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        let names = names.to_vec();
        self.write(move |store| store.delete(&names))
    }

    fn list(&self, folder: &str) -> Result<Vec<String>> {
        let (forges, names) = (self.read()?, self.store.list(folder)?);
        Ok(if forges && self.mischief.lock().forges_listings {
            self.withhold(names)
        } else {
            names
        })
    }

    fn append(&self, number: u64, record: Bytes) -> Result<()> {
        self.write(move |store| store.append(number, record.clone()))
    }

    fn records(&self, from: u64, limit: usize) -> Result<Vec<Bytes>> {
        let (forges, mut records) = (self.read()?, self.store.records(from, limit)?);
        if forges {
            records = self.withhold(records);
            if let Some(last) = records.last_mut() {
                *last = self.answer(true, last.to_vec(), 24)?.into();
            }
        }
        Ok(records)
    }

    fn trim(&self, numbers: Range<u64>, keep: &[u64]) -> Result<()> {
        let keep = keep.to_vec();
        self.write(move |store| store.trim(numbers.clone(), &keep))
    }

    fn moved(&self) -> u64 {
        self.mischief.lock().moved
    }

    fn has_object_per_record(&self) -> bool {
        true
    }
}

/// A pin that is being saved as the power fails may be lost.
impl Pinner for Hostile {
    fn save(&self, pin: &Pin) -> tacit_log::Result<()> {
        let mischief = &mut *self.mischief.lock();
        mischief.life = mischief.life.checked_sub(1).ok_or_else(lost)?;
        if mischief.life > 0 || mischief.rng.random() {
            *self.pin.lock() = *pin;
        }
        if mischief.life > 0 { Ok(()) } else { Err(lost().into()) }
    }
}
