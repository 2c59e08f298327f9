use tacit_log::{Kind, Manifest, Salt};

use super::*;

fn rotate(vault: &Vault, shown: &mut Vec<String>) -> Result<bool> {
    vault.rotate_key(
        |key| {
            shown.push(key.text().to_string());
            Ok(())
        },
        QUIET,
    )
}

/// A machine that has nothing but a recovery key.
fn recovered(key: &str, place: &Place) -> Result<(Machine, Place)> {
    let machine = Machine::new();
    let place = machine.copy_of("place", place);
    place.vault.recover_key(&key.parse()?)?;
    Ok((machine, place))
}

/// Checks that one generation of key seals every object but the header and the fences.
#[track_caller]
fn assert_sealed_by(store: &Place, generation: u8) {
    for name in store.all_names().iter().filter(|name| !name.starts_with("key/")) {
        let object = store.objects.get(name).unwrap();
        let prefixes = object
            .windows(8)
            .filter(|bytes| bytes.starts_with(b"TCT") && bytes[3] != b'K' && bytes[4..6] == [1, 0]);
        assert!(
            object.len() == 73 || prefixes.map(|prefix| prefix[6]).all(|it| it == generation),
            "{name}"
        );
    }
}

#[test]
fn a_rotation_that_dies_at_any_write_leaves_the_data_open_and_goes_on_with_the_same_key() {
    let original = Machine::new();
    let sound = original.empty("store");
    sound
        .vault
        .init(&Settings { capacity: Some(16 << 10), directory: Some(16 << 10), ..SMALL })
        .unwrap();
    let db = sound.vault.open().unwrap();
    (0..200).for_each(|number| db.set(&[number % 50], vec![number; 100]).unwrap());
    db.close().unwrap();
    let (expected, old_key) = (sound.held(), sound.vault.recovery_key().unwrap().text());
    for moment in 0.. {
        let (machine, mut shown) = (original.copy(), Vec::new());
        let store = machine.copy_of("store", &sound);
        let is_done = rotate(&store.dying_at(moment), &mut shown).is_ok();
        assert!(store.held() == expected, "{moment}");
        let (_other, elsewhere) =
            recovered(&shown[0], &store).or_else(|_| recovered(&old_key, &store)).unwrap();
        assert!(elsewhere.held() == expected, "{moment}");
        if moment % 5 == 0 {
            store.assert_holds(&expected);
        }
        if !is_done {
            assert!(!rotate(&store.vault, &mut shown).unwrap());
            assert_eq!(shown[0], shown[1]);
        }
        assert_sealed_by(&store, 1);
        assert!(store.held() == expected && recovered(&old_key, &store).is_err(), "{moment}");
        if is_done {
            return assert!(moment > 20);
        }
    }
}

#[test]
fn the_old_key_opens_nothing_current_and_the_new_one_opens_old_backups() {
    let machine = Machine::new();
    let (store, backups, mut shown) =
        (machine.filled_as(&WIDE), machine.empty("backups"), Vec::new());
    let (first, before) = (store.vault.backup(&backups.vault, None, QUIET).unwrap(), store.held());
    let (stale, old_keys) = (machine.copy(), store.vault.repository.unlock().unwrap().0);
    for generation in 1..=2 {
        rotate(&store.vault, &mut shown).unwrap();
        assert_sealed_by(&store, generation);
        store.write(6 + u64::from(generation));
    }
    let stale = stale.copy_of("store", &store).vault;
    for refused in [
        stale.open().map(drop),
        stale.repository.snapshot_of_damaged().map(drop),
        stale.recovery_key().map(drop),
    ] {
        assert!(matches!(refused, Err(Error::Log(tacit_log::Error::NewerKey(_)))));
    }

    let unasked = backups.vault.snapshot_of_backup(None).err().unwrap().to_string();
    assert!(unasked.ends_with(&format!("--backup {}", first.id.record)), "{unasked}");
    store.vault.backup(&backups.vault, None, QUIET).unwrap();
    let (other, found) = recovered(&shown[1], &backups).unwrap();
    assert!(held(found.vault.snapshot_of_backup(None).unwrap().1) == store.held());
    let new = other.empty("new");
    new.vault
        .rebuild(
            found.vault.snapshot_of_backup(Some(first.id.record)).unwrap().1,
            Rebuild::default(),
            QUIET,
        )
        .unwrap();
    assert!(recovered(&shown[1], &new).unwrap().1.held() == before);
    assert!(found.vault.recover_key(&shown[0].parse().unwrap()).is_err());

    // Nor can its holder forge what the store's readers believe.
    let name = format!("floor/{:016x}-{:016x}", u32::MAX, u32::MAX);
    let floor = |out: &mut Vec<u8>| out.extend(tacit_log::encode(&Manifest::default()));
    store
        .objects
        .create(&name, old_keys.seal(Kind::Manifest, Salt([0; 16]), name.as_bytes(), floor).into())
        .unwrap();
    assert!(store.vault.snapshot().err().unwrap().to_string().contains("retired"));
}

#[test]
fn a_rotation_does_not_end_while_a_reader_holds_objects_of_the_old_key() {
    let (machine, mut shown) = (Machine::new(), Vec::new());
    let store = machine.filled();
    let (expected, reader) = (store.held(), store.vault.snapshot().unwrap());
    assert!(rotate(&store.vault, &mut shown).unwrap_err().to_string().contains("another reader"));
    assert!(held(reader) == expected);
    rotate(&store.vault, &mut shown).unwrap();
    assert_sealed_by(&store, 1);
    store.assert_holds(&expected);
}

#[test]
fn a_rotation_ends_with_a_store_that_opens_however_far_its_evictions_and_pieces_had_come() {
    let machine = Machine::new();
    let store = machine.empty("store");
    store.vault.init(&Settings { capacity: Some(1 << 20), ..Settings::default() }).unwrap();
    for round in 0..12 {
        let db = store.vault.open().unwrap();
        (0..50 + 25 * round).for_each(|key| db.set(&u32::to_le_bytes(key), "value").unwrap());
        db.close().unwrap();
        let expected = store.held();
        assert!(rotate(&store.vault, &mut Vec::new()).unwrap());
        assert!(store.held() == expected, "{round}");
    }
}

#[test]
fn a_key_that_could_not_be_printed_is_neither_shown_nor_inherited() {
    let machine = Machine::new();
    let (store, new) = (machine.filled(), machine.empty("new"));
    let paper = store.vault.recovery_key().unwrap().text();
    store.vault.rotate_key(|_| Err(Error::Refused("no paper".into())), QUIET).unwrap_err();
    assert_eq!(store.vault.recovery_key().unwrap().text(), paper);
    new.vault.rebuild(store.vault.snapshot().unwrap(), Rebuild::default(), QUIET).unwrap();
    assert!(recovered(&paper, &new).unwrap().1.held() == store.held());
}

#[test]
fn a_machine_stops_believing_the_old_key_when_another_ends_the_rotation() {
    let (machine, mut shown) = (Machine::new(), Vec::new());
    let store = machine.filled();
    rotate(&store.dying_at(3), &mut shown).unwrap_err();
    let other = Machine::new();
    let there = other.at("store", store.objects.clone()).vault;
    there.recover_key(&shown[0].parse().unwrap()).unwrap();
    assert!(there.repository.unlock().unwrap().0.is_rotating());
    rotate(&store.vault, &mut shown).unwrap();
    assert!(!there.repository.unlock().unwrap().0.is_rotating());
}

#[test]
fn a_rotation_gives_every_block_a_new_label_even_if_it_is_interrupted() {
    let machine = Machine::new();
    let store = machine.filled_as(&WIDE);
    let state = || store.vault.repository.snapshot().unwrap().state;
    let before = state();
    assert!(rotate(&store.dying_at(40), &mut Vec::new()).is_err());
    rotate(&store.vault, &mut Vec::new()).unwrap();
    let (after, used) = (state(), Vec::from_iter(before.index.space.used_blocks()));
    assert!(
        used.len() > 100 && used.iter().all(|&block| before.forest.shares(&before.forest, block))
    );
    assert!(!used.iter().any(|&block| after.forest.shares(&before.forest, block)));
}
