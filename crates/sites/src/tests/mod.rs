//! Links in simulated time, on a store that fails, delays, replays and forges.

mod faults;
mod views;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_db::{Rung, Schedule};
use tacit_home::Home;
use tacit_log::{Keys, Mark, MasterKey, StoreId};
use tacit_store::{Error, MemoryStore, Observed, Observer, Request, Store};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::link::{Link, MOST_BYTES};
use crate::mailbox::Mailbox;
use crate::pace::Pace;

const ID: StoreId = StoreId([1; 16]);
const FENCE: Mark = Mark { number: 5, hash: [5; 32] };

fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

fn clock(interval: u64) -> Pace {
    let rung = Rung { read_batches: 1, read_batch: 9, write_batch: 1, interval };
    Pace::Clock(Schedule { rungs: vec![rung], window: u64::MAX })
}

/// A request as the store sees it. A frame is named by whether it is the holder's, and its number.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Seen {
    Write(bool, u64),
    Look(bool, u64),
    Delete(bool, u64),
}

fn frame(name: &str) -> Option<(bool, u64)> {
    let mut parts = name.rsplit('-');
    let number = u64::from_str_radix(parts.next()?, 16).ok()?;
    Some((parts.next()? == "1", number))
}

/// The provider: it keeps what it sees, shows frames late, and loses some requests and answers.
struct Provider {
    store: Arc<MemoryStore>,
    seed: u64,
    rng: Mutex<ChaCha20Rng>,
    unreliable: f64,
    /// The least and the most milliseconds until a frame can be read, and when each can.
    lag: Mutex<(u64, u64)>,
    shown: Mutex<BTreeMap<String, Instant>>,
    started: Instant,
    /// The requests for frames, the sizes of all writes, and every frame so far.
    view: Mutex<BTreeSet<(Duration, Seen)>>,
    sizes: Mutex<BTreeSet<usize>>,
    frames: Mutex<BTreeMap<String, Bytes>>,
}

impl Provider {
    fn see(&self, name: &str, seen: fn(bool, u64) -> Seen) {
        let seen = frame(name).map(|(side, number)| (self.started.elapsed(), seen(side, number)));
        self.view.lock().extend(seen);
    }

    /// It follows from the seed and the frame's number, so two runs meet the same store.
    fn lag(&self, name: &str) -> Duration {
        let ((side, number), (least, most)) = (frame(name).unwrap_or_default(), *self.lag.lock());
        let mut rng = ChaCha20Rng::seed_from_u64(self.seed << 32 | number << 1 | u64::from(side));
        ms(rng.random_range(least..=most))
    }

    fn maybe_fail(&self) -> tacit_store::Result<()> {
        if self.rng.lock().random_bool(self.unreliable) {
            Err(Error::Failed("lost".into()))
        } else {
            Ok(())
        }
    }
}

impl Observer for Provider {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        match *request {
            Request::Create(name, len) => {
                self.see(name, Seen::Write);
                self.sizes.lock().insert(len);
                self.shown.lock().entry(name.into()).or_insert(Instant::now() + self.lag(name));
            }
            Request::Get([name]) => {
                self.see(name, Seen::Look);
                if self.shown.lock().get(name).is_none_or(|&at| at > Instant::now()) {
                    return Err(Error::NotFound(name.clone()));
                }
            }
            Request::Delete(names) => names.iter().for_each(|name| self.see(name, Seen::Delete)),
            Request::List(_) => {}
            _ => panic!("a link has no need of {request:?}"),
        }
        self.maybe_fail()
    }

    fn after(&self, request: &Request<'_>, _: usize) -> tacit_store::Result<()> {
        if let Request::Create(name, _) = *request {
            let frame = self.store.with_objects(|objects| objects.get(name).cloned());
            self.frames.lock().extend(frame.map(|frame| (name.to_owned(), frame)));
        }
        self.maybe_fail()
    }
}

struct World {
    provider: Arc<Provider>,
    pace: Pace,
    /// The holder's, and the guest's.
    homes: [(Home, tempfile::TempDir); 2],
    mailboxes: [Arc<Mailbox>; 2],
}

type End = (DuplexStream, JoinHandle<tacit_log::Result<()>>);

fn carry(mut link: Link) -> End {
    let (near, far) = tokio::io::duplex(MOST_BYTES);
    (near, tokio::spawn(async move { link.carry(far).await }))
}

impl World {
    fn new(seed: u64, unreliable: f64, pace: Pace) -> Self {
        let (store, lag, shown, view, sizes, frames) = Default::default();
        let (rng, started) = (ChaCha20Rng::seed_from_u64(seed).into(), Instant::now());
        let provider = Arc::new(Provider {
            store,
            seed,
            rng,
            unreliable,
            lag,
            shown,
            started,
            view,
            sizes,
            frames,
        });
        let keys = Arc::new(Keys::new(ID, &MasterKey::from_bytes([2; 32].into())));
        let homes =
            [(); 2].map(|()| tempfile::tempdir().map(|it| (Home::at(it.path()), it)).unwrap());
        let mailboxes = homes.each_ref().map(|(home, _)| {
            let store = Arc::new(Observed::new(provider.store.clone(), provider.clone()));
            Mailbox::new((store, keys.clone(), home.clone())).unwrap()
        });
        Self { provider, pace, homes, mailboxes }
    }

    async fn grant(&self) -> Link {
        loop {
            match self.mailboxes[0].take_link_request(FENCE).await.unwrap() {
                Some(nonce) => {
                    return Link::grant(self.mailboxes[0].clone(), self.pace.clone(), FENCE, nonce)
                        .await
                        .unwrap();
                }
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    }

    async fn links(&self) -> [Link; 2] {
        let ask = Link::ask(self.mailboxes[1].clone(), self.pace.clone(), FENCE);
        let (holder, guest) = tokio::join!(self.grant(), ask);
        [holder, guest.unwrap()]
    }

    async fn link(&self) -> [End; 2] {
        self.links().await.map(carry)
    }

    /// What the store has seen since the last call.
    fn view(&self) -> View {
        View(std::mem::take(&mut *self.provider.view.lock()).into_iter().collect())
    }
}

#[derive(PartialEq)]
struct View(Vec<(Duration, Seen)>);

impl View {
    /// For each time that a side wrote frames: whether it is the holder, and how many they were.
    fn writes(&self) -> Vec<(bool, usize)> {
        let write = |(at, seen): &(Duration, Seen)| match *seen {
            Seen::Write(side, _) => Some((*at, side)),
            _ => None,
        };
        let writes: Vec<_> = self.0.iter().filter_map(write).collect();
        writes.chunk_by(PartialEq::eq).map(|same| (same[0].1, same.len())).collect()
    }

    fn looks(&self) -> usize {
        self.0.iter().filter(|(_, seen)| matches!(seen, Seen::Look(..))).count()
    }
}
