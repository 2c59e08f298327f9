use parking_lot::Mutex;

use super::salvage::{current_buckets, missing};
use super::*;

fn try_repair(vault: &Vault, backups: Option<&Place>, is_trial: bool) -> Result<Repair> {
    let backups = backups.map(|place| &place.vault.repository);
    vault.repository.repair((backups, is_trial), |_: FileIndex<'_>, _| Vec::new(), QUIET)
}

fn repair(store: &Place, backups: Option<&Place>) -> Repair {
    try_repair(&store.vault, backups, false).unwrap()
}

/// The leaves, which have most of the blocks.
fn leaves(store: &Place) -> Vec<String> {
    current_buckets(store).into_iter().filter(|name| name.find('-') < Some(12)).collect()
}

/// Every request, without the random parts of names.
#[derive(Default)]
struct Requests(Mutex<Vec<String>>);

impl Observer for Requests {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        let plain = |name: &str| name.rsplit_once('-').map_or(name, |it| it.0).to_owned();
        self.0.lock().push(match request {
            Request::Create(name, len) => format!("create {} {len}", plain(name)),
            Request::Get(names) => {
                format!("get {:?}", Vec::from_iter(names.iter().map(|it| plain(it))))
            }
            Request::Delete(names) => format!("delete {}", names.len()),
            other => format!("{other:?}"),
        });
        Ok(())
    }
}

#[test]
fn a_lost_value_gives_an_error_until_it_is_written_or_deleted_and_the_rest_is_served() {
    let machine = Machine::new();
    let store = machine.filled_as(&WIDE);
    let (leaves, before) = (leaves(&store), store.held());
    leaves.iter().step_by(4).for_each(|name| store.delete(name));

    let names = store.all_names();
    let trial = try_repair(&store.vault, None, true).unwrap();
    assert!(store.all_names() == names);
    let Repair { lost, damage, .. } = repair(&store, None);
    let after = store.held();
    assert!(lost == trial.lost && lost == missing(&before, &after));
    assert_eq!(damage.len(), leaves.len().div_ceil(4));
    store.assert_holds(&after);
    let again = repair(&store, None);
    assert!(again.damage.is_empty() && again.lost == lost);

    // The marks outlast a backup, and a change of block size.
    let (backups, new) = (machine.empty("backups"), machine.empty("new"));
    store.vault.backup(&backups.vault, None, QUIET).unwrap();
    let changes = Rebuild { block_size: Some(512), memory: Some(256 << 20), ..Rebuild::default() };
    new.vault.rebuild(backups.vault.snapshot_of_backup(None).unwrap().1, changes, QUIET).unwrap();
    assert!(new.vault.snapshot().unwrap().lost() == lost);

    let db = store.vault.open().unwrap();
    let strings: Vec<_> =
        lost.iter().filter(|it| it.loss == Loss::Whole).map(|it| it.key.clone()).collect();
    assert!(strings.len() > 10 && lost.len() == strings.len() + 2, "{}", strings.len());
    for (number, key) in strings.into_iter().enumerate() {
        assert_eq!(db.get(&key), Err(Error::Lost));
        let (Portable::Record(record), own) = (&before[&key], key.clone()) else { unreachable!() };
        let meta = db.transact(move |txn| txn.meta(&own)).unwrap().unwrap();
        assert_eq!((meta.len, meta.expiry), (record.value.len(), record.expiry));
        let new = (number % 2 == 0).then(|| Bytes::from("new"));
        match new.clone() {
            Some(value) => db.set(&key, value).unwrap(),
            None => assert!(db.delete(&key).unwrap()),
        }
        assert_eq!(db.get(&key), Ok(new));
    }
    let Some(Loss::Fields(fields)) =
        lost.iter().find(|it| it.key == "hash").map(|it| it.loss.clone())
    else {
        panic!("the hash has lost fields");
    };
    assert_eq!(db.transact(move |txn| txn.hash(b"hash")?.get(&fields[0])), Err(Error::Lost));
    db.close().unwrap();
    (10..16).for_each(|seed| store.write(seed));
    assert_eq!(store.damage(), [""; 0]);
}

#[test]
fn the_store_sees_the_same_repair_whether_a_damaged_slot_was_real_or_a_dummy() {
    let original = Machine::new();
    let sound = original.filled_as(&WIDE);
    let (leaf, mut seen) = (leaves(&sound).remove(0), [None, None]);
    let slots = sound.objects.get(&leaf).unwrap().len() / (WIDE.block_size as usize + 32);
    for slot in 0..slots {
        let (machine, requests) = (original.copy(), Arc::new(Requests::default()));
        let store = machine.copy_of("store", &sound);
        store.flip(&leaf, (slot as f64 + 0.5) / slots as f64);
        let is_real = !try_repair(&store.vault, None, true).unwrap().lost.is_empty();
        if seen[usize::from(is_real)].is_none() {
            try_repair(&store.vault.observed(requests.clone()), None, false).unwrap();
            let mut requests = requests.0.lock().clone();
            assert!(!requests.iter().any(|request| request.starts_with("Ranges")));
            requests.retain(|request| !request.contains("hold/"));
            seen[usize::from(is_real)] = Some(requests);
        }
        if let [Some(dummy), Some(real)] = &seen {
            return assert_eq!(dummy, real);
        }
    }
    panic!("a leaf has both kinds of slot");
}

#[test]
fn a_backup_gives_back_its_objects_and_the_blocks_that_were_not_used_since() {
    let machine = Machine::new();
    let (store, backups) = (machine.filled_as(&WIDE), machine.empty("backups"));
    let (old, before) = (leaves(&store), store.held());
    store.vault.backup(&backups.vault, None, QUIET).unwrap();
    let pieces = backups.names("piece");
    let all = old.iter().chain(&pieces).map(String::as_str).chain(["store"]);
    all.for_each(|name| store.flip(name, 0.9));
    let Repair { lost, damage, .. } = repair(&store, Some(&backups));
    assert!(lost.is_empty());
    assert_eq!(damage.len(), old.len() + pieces.len() + 1);
    store.assert_holds(&before);

    // Misses rewrite the buckets, and leave the blocks as they are.
    store.vault.backup(&backups.vault, None, QUIET).unwrap();
    let db = store.vault.open().unwrap();
    (0..400).for_each(|_| assert_eq!(db.get(b"absent"), Ok(None)));
    db.close().unwrap();
    let kept = backups.names("bucket");
    let new: Vec<_> = leaves(&store).into_iter().filter(|name| !kept.contains(name)).collect();
    new.iter().for_each(|name| store.delete(name));
    let alone = try_repair(&store.vault, None, true).unwrap().lost.len();
    let Repair { lost, .. } = repair(&store, Some(&backups));
    assert!(alone > 20 && lost.len() < alone / 4, "{alone}, {}", lost.len());
    assert!(lost == missing(&before, &store.held()));
}

#[test]
fn another_stores_backup_is_refused_and_a_lost_piece_is_left_to_salvage() {
    let machine = Machine::new();
    let (store, other, backups) =
        (machine.filled(), machine.empty("other"), machine.empty("backups"));
    other.vault.init(&SMALL).unwrap();
    other.vault.backup(&backups.vault, None, QUIET).unwrap();
    let refusal = try_repair(&store.vault, Some(&backups), false).err().unwrap();
    assert!(refusal.to_string().contains("another store"), "{refusal}");

    current_buckets(&store);
    store.names("piece").iter().for_each(|name| store.flip(name, 0.5));
    let names = store.all_names();
    let refusal = try_repair(&store.vault, None, false).err().unwrap();
    assert!(matches!(refusal, Error::Log(LogError::BeyondRepair(_))) && store.all_names() == names);
}

#[test]
fn a_repair_that_dies_at_any_write_is_finished_by_the_next_though_an_intent_is_open() {
    let original = Machine::new();
    let sound = original.filled_as(&WIDE);
    let (leaves, before) = (leaves(&sound), sound.held());
    // A server meets the damage, and is stopped while it tries again.
    let db = sound.vault.open().unwrap();
    leaves.iter().step_by(8).for_each(|name| sound.delete(name));
    let keys: Vec<_> = before.keys().filter(|key| key.starts_with(b"key:")).cloned().collect();
    let read = db.transact(move |txn| gather(keys.iter().map(|key| txn.get(key))));
    assert!(read.is_err_and(|error| error.to_string().contains("is missing")));
    db.close().ok();
    let expected = tacit_harness::eventually("the server to end", || {
        try_repair(&sound.vault, None, true).ok()
    })
    .lost;
    assert!(!expected.is_empty());
    for moment in 0.. {
        let machine = original.copy();
        let store = machine.copy_of("store", &sound);
        let is_done = try_repair(&store.dying_at(moment * 3), None, false).is_ok();
        assert!(repair(&store, None).lost == expected, "{moment}");
        let after = store.held();
        assert!(missing(&before, &after) == expected, "{moment}");
        store.assert_holds(&after);
        if is_done {
            return assert!(moment > 2);
        }
    }
}
