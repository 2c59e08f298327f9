use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use parking_lot::Mutex;
use tacit_store::{MemoryStore, Meter, Observed, Observer, Request};

use super::*;
use crate::{Chain, MasterKey, StoreId};

/// A store that fails the test if a name changes twice within a second.
#[derive(Default)]
struct Provider {
    now: AtomicU64,
    changed_at: Mutex<BTreeMap<String, u64>>,
    refuses_answers: AtomicBool,
}

impl Observer for Provider {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        let is_answer = matches!(request, Request::Create(name, _) if name.starts_with(ANSWERS));
        match is_answer && self.refuses_answers.load(Relaxed) {
            true => Err(StoreError::Failed("full".into())),
            false => Ok(()),
        }
    }

    fn after(&self, request: &Request<'_>, _: usize) -> tacit_store::Result<()> {
        let names = match *request {
            _ if self.refuses_answers.load(Relaxed) => Vec::new(),
            Request::Create(name, _) => vec![name.to_owned()],
            Request::Delete(names) => names.to_vec(),
            _ => Vec::new(),
        };
        for name in names {
            let now = self.now.load(Relaxed);
            let last = self.changed_at.lock().insert(name.clone(), now);
            assert!(last.is_none_or(|last| now >= last + 1000), "{name} at {last:?} and {now}");
        }
        Ok(())
    }
}

struct World {
    provider: Arc<Provider>,
    memory: Arc<MemoryStore>,
    meter: Arc<Meter>,
    store: Observed,
    keys: Arc<Keys>,
    chain: Mutex<Chain>,
    pin: Pin,
    responder: Mutex<Responder>,
    nonces: AtomicU64,
}

impl World {
    fn new() -> Self {
        let keys = Arc::new(Keys::new(StoreId([1; 16]), &MasterKey::from_bytes([2; 32].into())));
        let (provider, memory, meter) = <(Arc<Provider>, Arc<MemoryStore>, Arc<Meter>)>::default();
        let store = Arc::new(Observed::new(memory.clone(), provider.clone()));
        let (store, mut chain) = (Observed::new(store, meter.clone()), Chain::empty(keys.clone()));
        let fence = chain.seal_fence(Salt([0; 16]));
        memory.append(1, fence.bytes).unwrap();
        let (chain, pin, (responder, nonces)) = (chain.into(), fence.pin, Default::default());
        Self { provider, memory, meter, store, keys, chain, pin, responder, nonces }
    }

    fn salt(&self) -> Salt {
        Salt(u128::from(self.nonces.fetch_add(1, Relaxed) + 1).to_le_bytes())
    }

    fn answer(&self) -> Result<()> {
        self.responder.lock().answer(&self.store, &self.keys, || Some(self.pin), self.salt())
    }

    fn answer_on_time(&self, now: u64) {
        if now.is_multiple_of(ANSWER_EVERY_MS) {
            self.answer().unwrap();
        }
    }

    fn is_dead(&self, probe: &mut LivenessProbe, now: u64) -> bool {
        probe.is_dead(&self.store, 1, self.salt(), || now).unwrap()
    }

    /// The first look, of one every `step` ms, that finds the writer dead. `between` runs before each.
    fn verdict(&self, step: u64, mut between: impl FnMut(u64)) -> Option<u64> {
        let mut probe = LivenessProbe::default();
        (0..1200).map(|look| look * step).find(|&now| {
            self.provider.now.store(now, Relaxed);
            between(now);
            self.is_dead(&mut probe, now)
        })
    }

    fn names(&self) -> Vec<String> {
        [PROBES, ANSWERS].iter().flat_map(|it| self.memory.list(it).unwrap()).collect()
    }
}

#[test]
fn a_live_writer_is_left_alone_at_little_cost_and_no_name_changes_twice_in_a_second() {
    let world = World::new();
    assert_eq!(world.verdict(250, |now| world.answer_on_time(now)), None);
    let traffic = world.meter.traffic();
    // In 300 s: the standby's first look, and two sweeps of two folders.
    assert_eq!((traffic.lists, traffic.creates), (5, 599));
    assert!(traffic.gets < 300 * 6 + 10, "{traffic:?}");
    assert_eq!(world.names().len(), 5);
}

#[test]
fn a_writer_is_dead_three_seconds_after_its_last_answer() {
    let world = World::new();
    let until = |now| {
        if now <= 5000 {
            world.answer_on_time(now)
        }
    };
    assert_eq!(world.verdict(250, until), Some(8000));
    // After a stall, the writer still has two more looks' time.
    assert_eq!(World::new().verdict(60_000, |_| ()), Some(180_000));

    world.memory.append(2, world.chain.lock().seal_fence(Salt([1; 16])).bytes).unwrap();
    assert_eq!(world.answer(), Err(Error::Fenced));
}

#[test]
fn standbys_share_probes_and_one_that_falls_behind_catches_up() {
    let (world, mut rival, mut sleeper) = (World::new(), Default::default(), Default::default());
    let others = |now| {
        world.answer_on_time(now);
        assert!(!world.is_dead(&mut rival, now));
        assert!(now % 40_000 > 10_000 || !world.is_dead(&mut sleeper, now));
    };
    assert_eq!(world.verdict(250, others), None);
}

#[test]
fn writes_that_land_long_after_they_were_sent_do_no_harm_and_are_swept() {
    let world = World::new();
    let late = |now: u64| {
        world.answer_on_time(now);
        if (5000..20_000).contains(&now) {
            let id = ProbeId { fence: 1, number: now / 1000 - 4 };
            for folder in [PROBES, ANSWERS] {
                world.memory.create(&id.name(folder), vec![0; 16].into()).ok();
            }
        }
    };
    world.memory.create("call/0000000000000000-7", vec![0; 16].into()).unwrap();
    world.memory.create("call/1", "not Tacit's".into()).unwrap();
    assert_eq!(world.verdict(250, late), None);
    assert_eq!(world.names().len(), 6);
    assert!(world.names().contains(&"call/1".to_owned()));
}

#[test]
fn a_writer_that_can_only_delete_is_alive() {
    let world = World::new();
    let on_a_full_disk = |now: u64| {
        world.provider.refuses_answers.store(now > 5000, Relaxed);
        now.is_multiple_of(ANSWER_EVERY_MS).then(|| world.answer());
    };
    assert_eq!(world.verdict(250, on_a_full_disk), None);

    // So does every writer of format 1, while another standby probes again at once.
    let world = World::new();
    world.provider.refuses_answers.store(true, Relaxed);
    let of_format_1 = |now| {
        world.memory.delete(&["call/0000000000000001".to_owned()]).unwrap();
        world.is_dead(&mut LivenessProbe::default(), now);
    };
    assert_eq!(world.verdict(250, of_format_1), None);
}

#[test]
fn an_answer_that_fails_and_lands_later_leaves_the_writer_in_step() {
    let world = World::new();
    let once = |now: u64| {
        world.provider.refuses_answers.store(now == 5000, Relaxed);
        let failure = now.is_multiple_of(ANSWER_EVERY_MS).then(|| world.answer().err()).flatten();
        assert_eq!(failure.is_some(), now == 5000);
        if now == 5500 {
            let name = ProbeId { fence: 1, number: 4 }.answer_name();
            world.memory.create(&name, vec![0].into()).unwrap();
        }
    };
    assert_eq!(world.verdict(250, once), None);
}

#[test]
fn only_the_answer_to_its_own_nonce_is_a_vouch() {
    let (world, mut probe) = (World::new(), LivenessProbe::default());
    let mut vouch = |now| probe.vouch(&world.store, &world.keys, (1, world.salt()), now).unwrap();
    assert_eq!(vouch(7), None);
    world.answer().unwrap();
    assert_eq!(vouch(8), Some((world.pin, 7)));

    // The store had the writer answer this number earlier, and hid that.
    assert_eq!(vouch(9), None);
    let name = ProbeId { fence: 1, number: 1 }.name(PROBES);
    world.memory.with_objects(|objects| objects.insert(name, vec![9; 16].into()));
    world.answer().unwrap();
    assert_eq!(vouch(10), None);
}
