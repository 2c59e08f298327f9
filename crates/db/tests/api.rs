//! The public API, with its real threads, on a directory.

mod released;

use tacit_db::*;

fn vault(folder: &tempfile::TempDir, capacity: u64, block_size: u32) -> Vault {
    let store = Location::Directory(folder.path().join("vault"));
    let vault = Vault::new(store, Home::at(folder.path().join("home"))).expect("vault");
    vault
        .init(&Settings { capacity: Some(capacity), block_size, ..Settings::default() })
        .expect("init");
    vault
}

fn number(value: Option<Bytes>) -> u8 {
    value.map_or(0, |bytes| bytes[0])
}

#[test]
fn a_store_remembers_the_last_pace_that_was_not_temporary() {
    let folder = tempfile::tempdir().unwrap();
    let vault = vault(&folder, 1 << 20, 256);
    let pace_of = |vault: Vault| vault.open().unwrap().info().pace.clone();
    let fixed = Pace::Fixed(Batches { rate: Some(250.5), ..Batches::default() });
    assert_eq!(pace_of(vault.clone()), Pace::Burst);
    assert_eq!(pace_of(vault.clone().with_pace(fixed.clone())), fixed);
    assert_eq!(pace_of(vault.clone().with_temporary_pace(Pace::OnDemand)), Pace::OnDemand);
    vault.clone().with_pace(Pace::OnDemand).grow(None, &mut |_| {}).unwrap();
    assert_eq!(vault.snapshot().unwrap().info().remembered_pace.as_ref(), Some(&fixed));
    assert_eq!(pace_of(vault), fixed);
}

#[test]
fn threads_lose_no_update() {
    let folder = tempfile::tempdir().unwrap();
    let vault = vault(&folder, 1 << 20, 256);
    let db = vault.open().unwrap();
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| {
                for _ in 0..30 {
                    db.transact(|txn| {
                        let next = number(txn.get(b"count")?) + 1;
                        txn.set(b"count", vec![next; 3 * usize::from(next)].into(), None)
                    })
                    .unwrap();
                }
            });
        }
    });
    drop(db);
    assert_eq!(number(vault.open().unwrap().get(b"count").unwrap()), 240);
}

#[test]
fn the_largest_key_and_value_round_trip_and_larger_are_refused() {
    let folder = tempfile::tempdir().unwrap();
    let vault = vault(&folder, 72 << 20, 4096);
    let db = vault.open().unwrap();
    let key = [0xff; MAX_KEY_BYTES];
    let value: Bytes = (0..MAX_VALUE_BYTES as u32 / 4).flat_map(u32::to_le_bytes).collect();
    db.set(&key, value.clone()).unwrap();
    assert_eq!(db.set(&[0; MAX_KEY_BYTES + 1], ""), Err(Error::KeyTooLong));
    assert_eq!(db.set(b"k", vec![0; MAX_VALUE_BYTES + 1]), Err(Error::ValueTooLong));
    assert_eq!(db.set(b"k", value.clone()), Err(Error::Full));
    let nine = value.clone();
    let too_much =
        db.transact(move |txn| (0..9).try_for_each(|key| txn.set(&[key], nine.clone(), None)));
    assert_eq!(too_much, Err(Error::TransactionTooLarge));
    db.close().unwrap();
    assert!(matches!(db.get(b"k"), Err(Error::Unavailable(_))));
    assert!(vault.open().unwrap().get(&key).unwrap() == Some(value));
}

#[test]
fn a_panic_in_a_transaction_reaches_its_caller_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let db = vault(&folder, 1 << 20, 256).open().unwrap();
    let caller = db.clone();
    let panicked = std::thread::spawn(move || {
        caller.transact::<()>(|txn| {
            txn.set(b"k", "v".into(), None)?;
            panic!("in the caller's code")
        })
    });
    assert!(panicked.join().is_err());
    assert_eq!(db.get(b"k"), Ok(None));
}

#[test]
fn a_snapshot_is_one_epoch_while_the_writer_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let vault = vault(&folder, 256 << 10, 256);
    let db = vault.open().unwrap();
    let record = |key: u8, round: u8| Record {
        key: vec![key].into(),
        value: vec![round; 2 * usize::from(key)].into(),
        expiry: None,
    };
    let fill = |round| {
        let mut load = db.load();
        (0..=255).for_each(|key| load.add(record(key, round)).unwrap());
        load.commit().unwrap();
    };
    (0..5).for_each(fill);
    let snapshot = vault.snapshot().unwrap();
    (5..20).for_each(fill);
    let mut records = Vec::new();
    let visit = |record| {
        records.push(record);
        Ok::<(), Error>(())
    };
    snapshot.export(&|_, _, _| (), visit).unwrap();
    assert!(records.into_iter().eq((0..=255).map(|key| tacit_db::Portable::from(record(key, 4)))));
    assert_eq!(number(db.get(&[9]).unwrap()), 19);
}

#[test]
fn settings_that_cannot_work_are_refused_with_the_cause() {
    let folder = tempfile::tempdir().unwrap();
    let store = folder.path().join("vault");
    let vault =
        Vault::new(Location::Directory(store.clone()), Home::at(folder.path().join("home")))
            .unwrap();
    let usual = Settings::default;
    for (settings, cause) in [
        (Settings { block_size: 200, ..usual() }, "multiple of 64"),
        (Settings { block_size: 0, ..usual() }, "multiple of 64"),
        (Settings { capacity: Some(100), ..usual() }, "capacity"),
        (Settings { capacity: Some(u64::MAX), ..usual() }, "capacity"),
        (Settings { memory: 1000, ..usual() }, "MiB of memory"),
        (Settings { directory: Some(u64::MAX), ..usual() }, "directory"),
    ] {
        assert!(vault.init(&settings).unwrap_err().to_string().contains(cause), "{settings:?}");
    }
    assert!(!store.exists());
}

#[test]
fn a_load_with_any_error_publishes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let db = vault(&folder, 1 << 20, 256).open().unwrap();
    let part = |number| {
        let contents = Contents::List(vec!["value".into()]);
        Portable::from(Part { key: "list".into(), number, contents, expiry: None })
    };
    let long = Record { key: vec![0; MAX_KEY_BYTES + 1].into(), value: "".into(), expiry: None };
    for wrong in [part(2), part(4), long.into()] {
        let mut load = db.load();
        (1..=2).for_each(|number| load.add(part(number)).unwrap());
        let error = load.add(wrong).unwrap_err();
        assert_eq!(load.add(part(3)), Err(error.clone()));
        assert_eq!(load.commit(), Err(error));
    }
    assert_eq!(db.stats().keys, 0);
}

#[test]
fn an_interactive_transaction_sees_its_own_writes_and_runs_again_after_a_conflict() {
    let folder = tempfile::tempdir().unwrap();
    let db = vault(&folder, 1 << 20, 256).open().unwrap();
    db.set(b"a", "1").and_then(|()| db.set(b"b", "2")).unwrap();
    let mut undone = db.begin().unwrap();
    assert_eq!((undone.delete(b"a"), undone.set(b"c", "3")), (Ok(true), Ok(())));
    let found = undone.range(b"a", b"z", Order::Descending, 9).unwrap();
    assert_eq!(found, [("c".into(), "3".into()), ("b".into(), "2".into())]);
    undone.rollback();
    assert_eq!((db.get(b"a"), db.get(b"c")), (Ok(Some("1".into())), Ok(None)));

    let mut tries = 0;
    let doubled = db.retrying(|transaction| {
        let seen = transaction.get(b"a")?.unwrap();
        tries += 1;
        if tries == 1 {
            // A younger transaction reads what this one is about to write.
            db.retrying(|younger| younger.get(b"a").and_then(|_| younger.set(b"a", "5")))?;
        }
        transaction.set(b"a", seen.repeat(2))
    });
    assert_eq!((doubled, tries, db.get(b"a")), (Ok(()), 2, Ok(Some("55".into()))));
}

/// A child shares its parent's open files from its start until it runs its program.
#[test]
fn a_closed_store_opens_at_once_in_a_program_that_starts_others() {
    let folder = tempfile::tempdir().unwrap();
    let vault = vault(&folder, 1 << 20, 256);
    std::thread::scope(|scope| {
        let reopens = scope.spawn(|| (0..100).try_for_each(|_| vault.open()?.close()));
        while !reopens.is_finished() {
            // With a `PATH` of its own the child is forked, and it looks long for its program.
            let path = "/nonexistent:".repeat(5000) + "/usr/bin:/bin";
            tacit_harness::run(tacit_harness::command("true").env("PATH", path));
        }
        assert_eq!(reopens.join().unwrap(), Ok(()));
    });
}

#[test]
fn a_trace_has_one_writer_and_is_free_as_soon_as_that_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let (vault, trace) = (vault(&folder, 1 << 20, 256), folder.path().join("trace"));
    let traced = || vault.clone().with_trace(&trace);
    for _ in 0..3 {
        let db = traced().unwrap().open().unwrap();
        let refusal = traced().err().unwrap().to_string();
        assert!(refusal.ends_with("another server is writing to it"), "{refusal}");
        db.close().unwrap();
    }
}

/// It panics as an internal error would: unlike a caller's code, where nothing catches it.
struct Broken;

impl Pipeline for Broken {
    fn transactions(&self) -> usize {
        1
    }

    fn run(&mut self, _: usize, _: &mut Txn<'_>) -> Result<()> {
        panic!("a planted error");
    }

    fn settle(self: Box<Self>, _: Vec<Result<()>>) {}
}

#[test]
fn an_internal_error_answers_the_clients_that_wait_for_a_commit() {
    for pace in [Pace::OnDemand, Pace::Fixed(Batches::default())] {
        let folder = tempfile::tempdir().unwrap();
        let db = vault(&folder, 1 << 20, 256).with_pace(pace).open().unwrap();
        let (client, other, (done, result)) =
            (db.clone(), db.session(), std::sync::mpsc::channel());
        let write = move |txn: &mut Txn<'_>| {
            if !txn.is_planning() {
                other.submit(Box::new(Broken));
            }
            txn.set(b"key", "value".into(), None)
        };
        std::thread::spawn(move || done.send(client.transact(write)));
        let result = result.recv_timeout(std::time::Duration::from_secs(60));
        assert!(matches!(result, Ok(Err(Error::Unknown(_)))), "{result:?}");
        assert!(matches!(db.wait(), Err(Error::Halted(_))));
    }
}
