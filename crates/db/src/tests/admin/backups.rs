use std::collections::BTreeSet;

use parking_lot::Mutex;

use super::*;

fn restore(backups: &Place, to: &Vault) -> Result<Info> {
    to.rebuild(backups.vault.snapshot_of_backup(None)?.1, Rebuild::default(), QUIET)
}

#[test]
fn a_backup_that_dies_at_any_write_leaves_the_earlier_one_and_can_be_run_again() {
    let machine = Machine::new();
    let (store, first) = (machine.filled(), machine.empty("first"));
    store.vault.backup(&first.vault, None, QUIET).unwrap();
    let before = store.held();
    store.write(7);
    let after = store.held();
    for earlier in [&machine.empty("none"), &first] {
        for moment in 0.. {
            let backups = machine.copy_of("backups", earlier);
            let taken = store.vault.backup(&backups.dying_at(moment), Some(1), QUIET);
            if taken.and_then(|backup| backup.pruned).is_ok() {
                assert!(moment > 15);
                break;
            }
            match backups.vault.snapshot_of_backup(None) {
                Ok((_, snapshot)) => {
                    assert!([&before, &after].contains(&&held(snapshot)), "{moment}")
                }
                Err(error) => assert!(
                    earlier.names("backup").is_empty()
                        && error.to_string().contains("no complete backup")
                ),
            }
            store.vault.backup(&backups.vault, Some(1), QUIET).unwrap();
            assert!(held(backups.vault.snapshot_of_backup(None).unwrap().1) == after, "{moment}");
            assert_eq!(
                backups.names("bucket").len() as u64,
                store.vault.snapshot().unwrap().info().buckets
            );
        }
    }
}

#[test]
fn a_restore_that_dies_at_any_write_leaves_a_whole_store_or_none_and_can_be_run_again() {
    let machine = Machine::new();
    let (store, backups) = (machine.filled(), machine.empty("backups"));
    store.vault.backup(&backups.vault, None, QUIET).unwrap();
    let expected = store.held();
    for moment in 0.. {
        let new = machine.empty(&format!("new {moment}"));
        let is_done = restore(&backups, &new.dying_at(moment)).is_ok();
        if !matches!(new.vault.exists(), Ok(true)) {
            assert!(
                new.all_names().is_empty() || new.vault.create_if_new(&SMALL).is_err(),
                "{moment}"
            );
            restore(&backups, &new.vault).unwrap();
        }
        assert!(new.held() == expected && new.damage().is_empty(), "{moment}");
        if is_done {
            assert!(moment > 15);
            return new.assert_holds(&expected);
        }
    }
}

#[test]
fn any_flipped_bit_or_missing_object_of_a_backup_is_refused_and_makes_no_store() {
    let machine = Machine::new();
    let (store, sound) = (machine.filled(), machine.empty("sound"));
    store.vault.backup(&sound.vault, None, QUIET).unwrap();
    let mut names = sound.all_names();
    names.dedup_by(|later, first| later.starts_with("bucket/") && first.starts_with("bucket/"));
    for name in names.iter().map(String::as_str).chain(["origin"]) {
        let len = sound.objects.get(name).unwrap().len() as f64;
        let in_the_prefix = [0, 3, 4, 6, 9, 24, 28].map(|at| Some((f64::from(at) + 0.5) / len));
        for share in in_the_prefix.into_iter().chain([Some(0.5), Some(0.999_999), None]) {
            let (backups, new) = (machine.copy_of("backups", &sound), machine.empty("new"));
            share.map_or_else(|| backups.delete(name), |share| backups.flip(name, share));
            assert!(restore(&backups, &new.vault).is_err(), "{name} at {share:?}");
            assert!(new.all_names().is_empty());
            let damage = backups.vault.snapshot_of_backup(None).and_then(|(_, it)| it.check(QUIET));
            assert!(!damage.is_ok_and(|damage| damage.is_empty()), "{name} at {share:?}");
        }
    }
}

#[test]
fn backups_share_buckets_mend_them_and_are_each_whole() {
    let machine = Machine::new();
    let (store, backups) = (machine.filled_as(&WIDE), machine.empty("backups"));
    let take = |keep| (store.vault.backup(&backups.vault, keep, QUIET).unwrap(), store.held());
    let first = take(None);
    backups.flip(&backups.names("bucket")[0], 0.5);
    let db = store.vault.open().unwrap();
    db.set(b"one more", "value").and_then(|()| db.close()).unwrap();
    let second = take(None);
    assert_eq!(first.0.new_bytes, first.0.bytes);
    assert!(second.0.new_bytes < second.0.bytes / 2, "{:?}", second.0);
    store.write(8);
    let third = take(Some(2));
    assert_eq!(backups.vault.backups().unwrap(), [second.0.id, third.0.id]);
    for (backup, expected) in [second, third] {
        assert!(
            held(backups.vault.snapshot_of_backup(Some(backup.id.record)).unwrap().1) == expected
        );
    }
    assert!(matches!(backups.vault.open(), Err(Error::Log(tacit_log::Error::Backups(_)))));
}

#[test]
fn a_damaged_or_rolled_back_store_is_not_backed_up() {
    let machine = Machine::new();
    let (store, backups) = (machine.filled(), machine.empty("backups"));
    let old = machine.copy_of("old", &store);
    store.write(7);
    assert!(matches!(
        old.vault.backup(&backups.vault, None, QUIET),
        Err(Error::Log(tacit_log::Error::RolledBack { .. }))
    ));
    store.names("bucket").iter().for_each(|name| store.flip(name, 0.5));
    assert!(matches!(
        store.vault.backup(&backups.vault, None, QUIET),
        Err(Error::Log(tacit_log::Error::Damaged(_)))
    ));
    assert!(backups.names("backup").is_empty() && backups.names("bucket").is_empty());
}

#[test]
fn a_rebuild_changes_any_size_and_refuses_one_that_is_too_small() {
    let machine = Machine::new();
    let store = machine.filled();
    let (expected, same) = (store.held(), Rebuild::default());
    let used = store.vault.snapshot().unwrap().stats().used_bytes;
    for (number, changes) in [
        same,
        Rebuild { block_size: Some(128), ..same },
        Rebuild { block_size: Some(2048), ..same },
        Rebuild { capacity: Some(used * 21 / 20), ..same },
        Rebuild { capacity: Some(1 << 20), directory: Some(32 << 10), ..same },
    ]
    .into_iter()
    .enumerate()
    {
        let new = machine.empty(&format!("new {number}"));
        let info = new.vault.rebuild(store.vault.snapshot().unwrap(), changes, QUIET).unwrap();
        assert_eq!(info.block_size, changes.block_size.unwrap_or(256));
        assert!(info.capacity.abs_diff(changes.capacity.unwrap_or(256 << 10)) < 256);
        new.assert_holds(&expected);
        if number != 3 {
            (7..10).for_each(|seed| new.write(seed));
            assert_eq!(new.damage(), [""; 0]);
        }
    }
    for (changes, flag) in [
        (Rebuild { capacity: Some(used / 2), ..same }, "--capacity"),
        (Rebuild { directory: Some(16 << 10), ..same }, "--directory-size"),
    ] {
        let new = machine.empty("small");
        let error = new.vault.rebuild(store.vault.snapshot().unwrap(), changes, QUIET).unwrap_err();
        assert!(error.to_string().contains(flag) && new.all_names().is_empty(), "{error}");
    }
}

#[test]
fn a_store_that_has_doubled_or_is_full_is_rebuilt_at_its_own_size() {
    let machine = Machine::new();
    let (store, new) = (machine.empty("store"), machine.empty("new"));
    store
        .vault
        .repository
        .create(&tacit_epoch::Layout {
            grows: true,
            ..tacit_epoch::Layout::new(&Settings { capacity: Some(16 << 10), ..SMALL }).unwrap()
        })
        .unwrap();
    (1..=3).for_each(|seed| store.write(seed));
    let info =
        new.vault.rebuild(store.vault.snapshot().unwrap(), Rebuild::default(), QUIET).unwrap();
    assert!(info.capacity > 32 << 10 && info.grows_to.is_some());
    new.assert_holds(&store.held());

    // In key order, these would not pack as tightly as they came.
    let (full, new) = (machine.empty("full"), machine.empty("as full"));
    full.vault.init(&Settings { capacity: Some(16 << 10), ..SMALL }).unwrap();
    let db = full.vault.open().unwrap();
    let sizes = [(b'z', 152), (b'a', 96)].into_iter().cycle().zip(0..);
    assert!(
        sizes
            .take_while(|&((first, len), number)| db.set(&[first, number], vec![1; len]).is_ok())
            .count()
            > 100
    );
    db.close().unwrap();
    new.vault.rebuild(full.vault.snapshot().unwrap(), Rebuild::default(), QUIET).unwrap();
    assert!(new.held() == full.held());
}

#[test]
fn a_rebuilt_store_without_its_floor_is_not_taken_for_an_empty_one() {
    let machine = Machine::new();
    let (store, new) = (machine.filled(), machine.empty("new"));
    new.vault.rebuild(store.vault.snapshot().unwrap(), Rebuild::default(), QUIET).unwrap();
    ["floor", "bucket", "piece"]
        .iter()
        .flat_map(|folder| new.names(folder))
        .for_each(|name| new.delete(&name));
    assert!(
        new.vault
            .open()
            .err()
            .unwrap()
            .to_string()
            .contains("manifest of this rebuilt store is missing")
    );
}

/// The sizes of what is created, and the names of the buckets that are read in ranges.
#[derive(Default)]
struct Seen(Mutex<(Vec<usize>, Vec<String>)>);

impl Observer for Seen {
    fn before(&self, request: &Request<'_>) -> tacit_store::Result<()> {
        match request {
            Request::Create(_, len) => self.0.lock().0.push(*len),
            Request::Ranges(batch) => {
                self.0.lock().1.extend(batch.iter().map(|it| it.name.to_string()))
            }
            _ => {}
        }
        Ok(())
    }
}

#[test]
fn two_restores_share_no_labels_and_write_the_same_whatever_they_hold() {
    let machine = Machine::new();
    let (store, empty) = (machine.filled_as(&WIDE), machine.empty("empty"));
    empty.vault.repository.create(&store.vault.repository.unlock().unwrap().1).unwrap();
    let [first, second, third] =
        [("a", &store), ("b", &store), ("c", &empty)].map(|(name, from)| {
            let (new, seen) = (machine.empty(name), Arc::<Seen>::default());
            let source = from.vault.observed(seen.clone()).snapshot().unwrap();
            new.vault.observed(seen.clone()).rebuild(source, Rebuild::default(), QUIET).unwrap();
            let (sizes, ranges) = std::mem::take(&mut *seen.0.lock());
            assert!(ranges.is_empty());
            let db = new.vault.observed(seen.clone()).open().unwrap();
            // The leaf of each key's first access.
            let leaf = |number| {
                db.get(format!("key:{}", 30 * number + 7).as_bytes()).unwrap();
                let names = std::mem::take(&mut seen.0.lock().1).into_iter();
                names
                    .map(|name| {
                        u64::from_str_radix(name.split(['/', '-']).nth(1).unwrap(), 16).unwrap()
                    })
                    .collect::<BTreeSet<_>>()
            };
            (sizes, (0..10).map(leaf).collect::<Vec<_>>())
        });
    assert_eq!(first.0, third.0);
    assert_ne!(first.1, second.1);
}

#[test]
fn a_file_that_no_backup_wrote_is_never_deleted() {
    let machine = Machine::new();
    let (store, backups) = (machine.filled(), machine.empty("backups"));
    store.vault.backup(&backups.vault, None, QUIET).unwrap();
    for name in ["run/results.csv", "run/2026-12", "bucket/list", "backup/2026-12", "pack/1-2"] {
        let used = machine.empty("used");
        for place in [&used, &backups] {
            place.objects.create(name, "mine".into()).unwrap();
        }
        let refusal = store.vault.backup(&used.vault, Some(1), QUIET).unwrap_err();
        assert!(refusal.to_string().contains(name) && used.vault.init(&SMALL).is_err());
        store.vault.backup(&backups.vault, Some(1), QUIET).unwrap().pruned.unwrap();
        assert!(backups.objects.get(name).is_ok());
    }
}

#[test]
fn a_damaged_manifest_hides_no_other_backup_and_stops_only_the_pruning() {
    let machine = Machine::new();
    let (store, sound) = (machine.filled(), machine.empty("sound"));
    let take = |to: &Place, keep| store.vault.backup(&to.vault, keep, QUIET).unwrap();
    let ids = [take(&sound, None).id, take(&sound, None).id];
    assert_eq!(ids[0].record, ids[1].record);
    for (bad, good) in [(0, 1), (1, 0)] {
        let backups = machine.copy_of("backups", &sound);
        backups.flip(&backups.names("backup")[bad], 0.5);
        assert!(backups.vault.repository.snapshot_at(ids[bad]).is_err());
        assert_eq!(backups.vault.snapshot_of_backup(None).unwrap().0, ids[good]);
        assert!(take(&backups, Some(3)).pruned.is_err() && backups.names("backup").len() == 3);
    }
    sound.flip("origin", 0.9);
    assert!(sound.vault.backups().unwrap_err().to_string().contains("origin in"));
}

#[test]
fn a_live_server_is_noticed_from_a_copy_of_its_own_folder() {
    let machine = Machine::new();
    let place = Location::Directory(machine.0.path().join("store"));
    let on = |machine: &Machine| {
        Vault::new(place.clone(), Home::at(machine.0.path().join("home"))).unwrap()
    };
    on(&machine).init(&SMALL).unwrap();
    let (db, copy) = (on(&machine).open().unwrap(), machine.copy());
    assert!(matches!(
        on(&copy).repository.exclude_servers(),
        Err(Error::Log(tacit_log::Error::Contended))
    ));
    db.set(b"key", "still served").unwrap();
}

#[test]
fn a_store_that_was_copied_between_a_folder_and_a_bucket_is_named_as_that() {
    let machine = Machine::new();
    let (bucket, path) = (machine.filled(), machine.0.path().join("folder"));
    for name in bucket.all_names().into_iter().chain(["store".to_owned()]) {
        std::fs::create_dir_all(path.join(&name).parent().unwrap()).unwrap();
        std::fs::write(path.join(&name), bucket.objects.get(&name).unwrap()).unwrap();
    }
    let at =
        |path| Vault::new(Location::Directory(path), bucket.vault.repository.home.clone()).unwrap();
    let all_say = |vault: Vault, from, to| {
        let errors = [
            vault.open().err(),
            vault.snapshot().err(),
            vault.repository.snapshot_of_damaged().err(),
        ];
        assert_eq!(errors, [(); 3].map(|()| Some(LogError::Copied { from, to }.into())));
    };
    all_say(at(path), "bucket", "folder");

    let (folder, copy) = (at(machine.0.path().join("made")), machine.empty("copy"));
    folder.init(&SMALL).unwrap();
    folder.open().unwrap().set(b"key", "value").unwrap();
    let store = &folder.repository.store;
    for name in
        ["log", "floor"].iter().flat_map(|it| store.list(it).unwrap()).chain(["store".to_owned()])
    {
        store.get(&name).into_iter().for_each(|it| copy.objects.create(&name, it.into()).unwrap());
    }
    all_say(copy.vault, "folder", "bucket");
}

#[test]
fn a_store_that_hides_the_record_after_the_pin_is_not_taken_for_the_latest() {
    let machine = Machine::new();
    let (store, other) = (machine.filled(), machine.copy());
    let own = store.vault.snapshot().unwrap();
    assert!(own.info().pinned);
    let next = own.stats().log_records + 1;
    drop(own);
    (7..12).for_each(|seed| other.at("store", store.objects.clone()).write(seed));
    // That is the other machine's fence, which recovery no longer needs.
    store.delete(&format!("log/{next:016x}"));
    assert!(
        !store.vault.snapshot().unwrap().info().pinned && !store.vault.history().unwrap().pinned
    );
    assert!(!store.vault.backup(&machine.empty("backups").vault, None, QUIET).unwrap().pinned);
    assert!(!store.vault.open().unwrap().info().pinned);
}
