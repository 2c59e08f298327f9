//! Backups, rebuilds, checks, salvage, rotation and forecasts, through a [`Vault`] on stores in memory.

mod backups;
mod forecast;
mod repair;
mod rotation;
mod salvage;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rand::RngExt;
use tacit_store::{MemoryStore, Observer, Request, Store};
use tempfile::TempDir;

use super::sim::rng;
use crate::*;

const QUIET: Watcher<'static> = &|_, _, _| ();
const SMALL: Settings = Settings {
    capacity: Some(256 << 10),
    block_size: 256,
    memory: 256 << 20,
    directory: Some(64 << 10),
};

/// Little memory makes many small buckets.
const WIDE: Settings = Settings { capacity: Some(1 << 20), memory: 1500 << 10, ..SMALL };

type Held = BTreeMap<Bytes, Portable>;

/// A machine's trusted folder, and the names of its places.
struct Machine(TempDir);

struct Place {
    vault: Vault,
    objects: Arc<MemoryStore>,
}

impl Machine {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn copy(&self) -> Self {
        let other = Self::new();
        let (from, to) = (self.0.path().join("home"), other.0.path());
        tacit_harness::run(tacit_harness::command("cp").arg("-Rp").args([&from, to]));
        other
    }

    fn at(&self, name: &str, objects: Arc<MemoryStore>) -> Place {
        let (location, mut home) =
            (Location::Directory(self.0.path().join(name)), Home::at(self.0.path().join("home")));
        // These tests make hundreds of machines, and no writer runs beside one that is a copy.
        home.vouch_wait = std::time::Duration::ZERO;
        Place {
            vault: bench::on_store(Vault::new(location, home).unwrap(), objects.clone()),
            objects,
        }
    }

    fn empty(&self, name: &str) -> Place {
        self.at(name, Arc::default())
    }

    /// A copy of a place, as it is now.
    fn copy_of(&self, name: &str, place: &Place) -> Place {
        self.at(name, Arc::new((*place.objects).clone()))
    }

    /// A store with every kind of record, whose buckets and pieces have all been written.
    fn filled(&self) -> Place {
        self.filled_as(&SMALL)
    }

    fn filled_as(&self, settings: &Settings) -> Place {
        let place = self.empty("store");
        let layout = tacit_epoch::Layout {
            pieces: 4,
            usual_piece_period: 200,
            ..tacit_epoch::Layout::new(settings).unwrap()
        };
        place.vault.repository.create(&layout).unwrap();
        (1..=6).for_each(|seed| place.write(seed));
        place
    }
}

impl Place {
    /// Rewrites a third of the strings, and adds to each collection.
    fn write(&self, seed: u64) {
        let (db, mut random) = (self.vault.open().unwrap(), rng(seed));
        let mut value = |most| {
            Bytes::from_iter((0..random.random_range(0..most)).map(|_| random.random::<u8>()))
        };
        for ten in 0..10u64 {
            let key = |one: u64| format!("key:{}", (ten * 10 + one) * 3 + seed % 3);
            let values: Vec<_> =
                (0..10).map(|one| (key(one), value(if one == 0 { 900 } else { 200 }))).collect();
            let (name, element) = (Bytes::from(format!("{seed}:{ten}")), value(200));
            let write = move |txn: &mut Txn<'_>| {
                for (one, (key, value)) in values.iter().enumerate() {
                    txn.set(key.as_bytes(), value.clone(), (one == 1).then_some(1 << 50))?;
                }
                txn.hash(b"hash")?.set(&name, element.clone())?;
                txn.list(b"list")?.push(End::Right, std::slice::from_ref(&element))?;
                txn.members(b"set")?.add(&[&name])?;
                txn.sorted_set(b"sorted")?.insert(&name, Score::from(ten as i32)).map(drop)
            };
            db.transact(write).unwrap();
        }
        db.close().unwrap();
    }

    fn held(&self) -> Held {
        held(self.vault.snapshot().unwrap())
    }

    fn damage(&self) -> Vec<String> {
        self.vault.repository.snapshot_of_damaged().unwrap().check(QUIET).unwrap()
    }

    /// Checks that it is sound, holds these records, and stays sound under a server.
    #[track_caller]
    fn assert_holds(&self, expected: &Held) {
        assert!(self.held() == *expected);
        assert_eq!(self.damage(), [""; 0]);
        let db = self.vault.open().unwrap();
        for portable in expected.values().step_by(7) {
            if let Portable::Record(record) = portable {
                assert!(db.get(&record.key).unwrap().as_ref() == Some(&record.value));
            }
        }
        db.close().unwrap();
        assert!(self.held() == *expected);
    }

    fn names(&self, folder: &str) -> Vec<String> {
        self.objects.list(folder).unwrap()
    }

    fn all_names(&self) -> Vec<String> {
        ["backup", "bucket", "floor", "key", "log", "pack", "piece", "run"]
            .map(|it| self.names(it))
            .concat()
    }

    fn delete(&self, name: &str) {
        self.objects.delete(&[name.to_owned()]).unwrap();
    }

    /// Flips a bit at this share of an object's length.
    fn flip(&self, name: &str, share: f64) {
        let mut object = self.objects.get(name).unwrap();
        let at = (object.len() as f64 * share) as usize;
        object[at] ^= 4;
        self.delete(name);
        self.objects.create(name, object.into()).unwrap();
    }

    /// The same place, for a process that dies before one of its writes or before it hears the answer.
    fn dying_at(&self, moment: usize) -> Vault {
        self.vault.observed(Arc::new(Death(AtomicUsize::new(moment))))
    }
}

fn held(snapshot: Snapshot) -> Held {
    let mut held = Held::new();
    let visit = |portable: Portable| {
        assert!(held.insert(portable.key().clone(), portable).is_none());
        Result::Ok(())
    };
    let has_losses = !snapshot.lost().is_empty();
    assert_eq!(snapshot.export(QUIET, visit).err(), has_losses.then_some(Error::Lost));
    held
}

/// Counts the moments down. From then on nothing is written.
struct Death(AtomicUsize);

impl Observer for Death {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        let writes = matches!(
            request,
            Request::Create(..) | Request::Append(..) | Request::Delete([_, ..]) | Request::Trim(_)
        );
        let dies = writes
            && self
                .0
                .try_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1))
                .is_err();
        if dies { Err(tacit_store::Error::Refused("the process has died".into())) } else { Ok(()) }
    }

    fn after(&self, request: &Request<'_>, _: usize) -> tacit_store::Result<()> {
        self.before(request)
    }
}
