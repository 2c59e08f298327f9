//! Links in simulated time, on a store that fails, delays, replays and forges.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use parking_lot::Mutex;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_db::{Rung, Schedule};
use tacit_home::Home;
use tacit_log::{Keys, Mark, MasterKey, Pin, Pinner, StoreId};
use tacit_store::{Error, MemoryStore, Observed, Observer, Request};
use tokio::io::{AsyncReadExt, AsyncWriteExt, DuplexStream};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep};

use crate::link::{BURST_BYTES, Link};
use crate::mailbox::{FRAME_BYTES, Mailbox};

const ID: StoreId = StoreId([1; 16]);
const FENCE: Mark = Mark { number: 5, hash: [5; 32] };

/// The provider: it keeps what it sees, and loses some requests and answers.
struct Provider {
    store: Arc<MemoryStore>,
    rng: Mutex<ChaCha20Rng>,
    unreliable: f64,
    started: Instant,
    /// The time and size of each write, the count of reads, and every frame so far.
    writes: Mutex<Vec<(Duration, usize)>>,
    reads: Mutex<usize>,
    frames: Mutex<BTreeMap<String, Bytes>>,
}

impl Provider {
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
            Request::Create(_, len) => self.writes.lock().push((self.started.elapsed(), len)),
            _ => *self.reads.lock() += 1,
        }
        self.maybe_fail()
    }

    fn after(&self, request: &Request<'_>, _: usize) -> tacit_store::Result<()> {
        if matches!(request, Request::Create(..)) {
            self.store.with_objects(|objects| self.frames.lock().extend(objects.clone()));
        }
        self.maybe_fail()
    }
}

struct World {
    provider: Arc<Provider>,
    /// The holder's, and the guest's.
    homes: [(Home, tempfile::TempDir); 2],
    mailboxes: [Arc<Mailbox>; 2],
}

type End = (DuplexStream, JoinHandle<tacit_log::Result<()>>);

fn carry(mut link: Link) -> End {
    let (near, far) = tokio::io::duplex(BURST_BYTES);
    (near, tokio::spawn(async move { link.carry(far).await }))
}

impl World {
    fn new(seed: u64, unreliable: f64, schedule: Option<Schedule>) -> Self {
        let (store, writes, reads, frames) = Default::default();
        let (rng, started) = (ChaCha20Rng::seed_from_u64(seed).into(), Instant::now());
        let provider =
            Arc::new(Provider { store, rng, unreliable, started, writes, reads, frames });
        let keys = Arc::new(Keys::new(ID, &MasterKey::from_bytes([2; 32].into())));
        let homes =
            [(); 2].map(|()| tempfile::tempdir().map(|it| (Home::at(it.path()), it)).unwrap());
        let mailboxes = homes.each_ref().map(|(home, _)| {
            let store = Arc::new(Observed::new(provider.store.clone(), provider.clone()));
            Mailbox::new((store, keys.clone(), home.clone()), schedule.clone()).unwrap()
        });
        Self { provider, homes, mailboxes }
    }

    async fn grant(&self) -> Link {
        loop {
            match self.mailboxes[0].take_link_request(FENCE).await.unwrap() {
                Some(nonce) => {
                    return Link::grant(self.mailboxes[0].clone(), FENCE, nonce).await.unwrap();
                }
                None => sleep(Duration::from_millis(10)).await,
            }
        }
    }

    async fn link(&self) -> [End; 2] {
        let (holder, guest) =
            tokio::join!(self.grant(), Link::ask(self.mailboxes[1].clone(), FENCE));
        [holder, guest.unwrap()].map(carry)
    }
}

#[tokio::test(start_paused = true)]
async fn whatever_the_store_does_a_side_gets_the_start_of_what_was_sent_and_nothing_else() {
    let (mut whole, mut cut) = (0, 0);
    for seed in 0..40 {
        let (mut rng, world) =
            (ChaCha20Rng::seed_from_u64(!seed), World::new(seed, 0.05 * (seed % 3) as f64, None));
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        let sent: Vec<u8> =
            (0..rng.random_range(1..900_000u32)).map(|at| (at % 251) as u8).collect();
        let part = rng.random_range(10_000..200_000u32) as usize;
        let send = async {
            for part in sent.chunks(part) {
                guest.write_all(part).await.ok();
                // In half of the runs, the store now and then puts an earlier frame in the place of the next.
                let frames = world.provider.frames.lock().clone();
                let own: Vec<_> = frames.iter().filter(|(name, _)| name.contains("-0-")).collect();
                if seed % 2 == 1
                    && let Some((name, frame)) =
                        own.iter().choose(&mut rng).filter(|_| rng.random())
                {
                    let name = format!("{}-{:x}", name.rsplit_once('-').unwrap().0, own.len() + 1);
                    world
                        .provider
                        .store
                        .with_objects(|objects| objects.insert(name, (*frame).clone()));
                }
                sleep(Duration::from_millis(rng.random_range(0..500))).await;
            }
        };
        let (mut got, mut holder) = (Vec::new(), (&mut holder).take(sent.len() as u64));
        tokio::join!(send, holder.read_to_end(&mut got)).1.unwrap();
        assert!(
            sent.starts_with(&got) && (seed % 2 == 1 || got.len() == sent.len()),
            "seed {seed}"
        );
        *if got.len() == sent.len() { &mut whole } else { &mut cut } += 1;
        let writes = world.provider.writes.lock();
        assert!(writes.iter().all(|&(_, len)| [16, FRAME_BYTES].contains(&len)));
    }
    assert!(whole >= 20 && cut > 5, "{whole} and {cut}");
}

#[tokio::test(start_paused = true)]
async fn a_link_that_is_replayed_from_its_request_delivers_nothing() {
    let world = World::new(0, 0.0, None);
    let [(mut holder, _), (mut guest, _)] = world.link().await;
    guest.write_all(b"pay").await.unwrap();
    holder.read_exact(&mut [0; 3]).await.unwrap();
    drop((holder, guest));
    sleep(Duration::from_secs(60)).await;
    let mut frames = world.provider.frames.lock().clone();
    frames.retain(|name, _| !name.contains("-1-"));
    world.provider.store.with_objects(|objects| *objects = frames);
    let (mut holder, ended) = carry(world.grant().await);
    assert_eq!(holder.read(&mut [0; 3]).await.unwrap(), 0);
    assert!(ended.await.unwrap().unwrap_err().to_string().contains("fails authentication"));
}

#[tokio::test(start_paused = true)]
async fn an_idle_link_backs_off_stays_alive_and_notices_a_death() {
    let world = World::new(0, 0.0, None);
    let [(mut holder, holding), (mut guest, visiting)] = world.link().await;
    sleep(Duration::from_secs(10)).await;
    *world.provider.reads.lock() = 0;
    sleep(Duration::from_secs(1000)).await;
    assert!((2000..2500).contains(&*world.provider.reads.lock()));
    assert!(world.provider.store.with_objects(|objects| objects.len()) < 35);

    let pin = Pin { fence: FENCE, record: Mark { number: 9, ..FENCE } };
    world.homes[0].0.pin(ID).save(&pin).unwrap();
    holder.write_all(b"paid").await.unwrap();
    guest.read_exact(&mut [0; 4]).await.unwrap();
    assert_eq!(world.homes[1].0.pins(ID).unwrap(), [pin]);

    holding.abort();
    assert!(visiting.await.unwrap().unwrap_err().to_string().contains("gone silent"));
}

#[tokio::test(start_paused = true)]
async fn on_a_clock_the_store_sees_the_same_busy_or_idle() {
    let view = async |bytes: usize| {
        let rung = Rung { read_batches: 1, read_batch: 9, write_batch: 1, interval: 20_000 };
        let world = World::new(0, 0.0, Some(Schedule { rungs: vec![rung], window: u64::MAX }));
        let [(mut holder, _), (mut guest, _)] = world.link().await;
        let (start, (sent, mut got)) =
            (world.provider.writes.lock().len(), (vec![7; bytes], vec![0; bytes]));
        let began = world.provider.started.elapsed();
        let (written, read, ()) = tokio::join!(
            guest.write_all(&sent),
            holder.read_exact(&mut got),
            sleep(Duration::from_millis(3010))
        );
        assert_eq!((written.is_ok(), read.is_ok(), got), (true, true, sent));
        let writes = world.provider.writes.lock()[start..].to_vec();
        writes.into_iter().map(|(at, len)| (at - began, len)).collect::<Vec<_>>()
    };
    let idle = view(0).await;
    assert_eq!(idle.len(), 120);
    assert_eq!(view(1 << 20).await, idle);
}

#[tokio::test(start_paused = true)]
async fn a_guest_waits_for_a_slow_reply_but_not_for_a_holder_that_has_not_heard_it() {
    let world = World::new(0, 0.0, None);
    let [(_holder, holding), (mut guest, visiting)] = world.link().await;
    guest.write_all(b"BLPOP").await.unwrap();
    sleep(Duration::from_secs(63)).await;
    assert!(!visiting.is_finished());
    holding.abort();
    guest.write_all(b"INCR").await.unwrap();
    sleep(Duration::from_secs(4)).await;
    assert!(visiting.is_finished());
}
