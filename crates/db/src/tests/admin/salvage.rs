use super::*;

fn salvage(machine: &Machine, from: &Place) -> (Salvage, Held) {
    let new = machine.empty("new");
    let (_, salvage) = new
        .vault
        .salvage(
            from.vault.repository.snapshot_of_damaged().unwrap().into(),
            Rebuild::default(),
            |_, _| Ok(()),
            QUIET,
        )
        .unwrap();
    let held = new.held();
    new.assert_holds(&held);
    // Its collections take changes as any others do.
    new.write(9);
    (salvage, held)
}

fn elements(portable: &Portable) -> Vec<(Option<&Bytes>, Option<&Bytes>)> {
    match portable {
        Portable::Record(record) => vec![(None, Some(&record.value))],
        Portable::Part(part) => part.contents.elements(),
        _ => unreachable!("there is no other kind"),
    }
}

/// Checks that all that is saved is right, and returns what is missing as a salvage would name it.
pub fn missing(before: &Held, after: &Held) -> Vec<Lost> {
    assert!(after.keys().all(|key| before.contains_key(key)));
    let lost = |(key, whole): (&Bytes, &Portable)| {
        let Some(saved) = after.get(key) else {
            return Some(Lost { database: 0, key: key.clone(), loss: Loss::Whole });
        };
        let mut rest = elements(saved).into_iter().peekable();
        let gone: Vec<_> = elements(whole)
            .into_iter()
            .filter(|element| rest.next_if_eq(element).is_none())
            .collect();
        assert!(
            rest.next().is_none() && saved.expiry() == whole.expiry(),
            "a saved value is wrong"
        );
        let loss = match gone.first()?.0 {
            Some(_) => {
                Loss::Fields(gone.iter().map(|element| element.0.unwrap().clone()).collect())
            }
            None => Loss::Values(gone.len() as u64),
        };
        Some(Lost { database: 0, key: key.clone(), loss })
    };
    before.iter().filter_map(lost).collect()
}

pub fn current_buckets(store: &Place) -> Vec<String> {
    // Opening deletes what the last writer left behind.
    store.vault.open().and_then(|db| db.close()).unwrap();
    store.names("bucket")
}

#[test]
fn a_destroyed_bucket_is_named_and_all_but_its_blocks_are_saved() {
    let machine = Machine::new();
    let sound = machine.filled_as(&WIDE);
    let (buckets, before, mut losses) = (current_buckets(&sound), sound.held(), Vec::new());
    for name in buckets.iter().step_by(buckets.len() / 6) {
        let store = machine.copy_of("store", &sound);
        store.delete(name);
        let damage = store.damage();
        let (salvage, after) = salvage(&machine, &store);
        assert!(
            salvage.lost == missing(&before, &after)
                && salvage.unnamed == 0.0
                && salvage.ends_at.is_none()
        );
        assert!(salvage.damage == damage && damage.iter().all(|what| what.contains(name)));
        losses.push(salvage.lost.len());
    }
    assert!(
        losses.iter().sum::<usize>() > 10 && losses.iter().all(|&lost| lost < before.len() / 3),
        "{losses:?}"
    );
}

#[test]
fn a_flipped_bit_in_each_bucket_costs_at_most_one_block_of_each() {
    let machine = Machine::new();
    let store = machine.filled_as(&WIDE);
    let (buckets, before) = (current_buckets(&store), store.held());
    buckets.iter().for_each(|name| store.flip(name, 0.3));
    assert_eq!(store.damage().len() as u64, store.vault.snapshot().unwrap().info().buckets);
    let (salvage, after) = salvage(&machine, &store);
    assert!(salvage.lost == missing(&before, &after) && salvage.lost.len() < 2 * buckets.len());
}

#[test]
fn a_lost_piece_costs_its_own_share_of_the_keys() {
    let machine = Machine::new();
    let sound = machine.filled_as(&WIDE);
    let (_, before) = (current_buckets(&sound), sound.held());
    let mut with_the_order = 0;
    for name in sound.names("piece") {
        let store = machine.copy_of("store", &sound);
        store.flip(&name, 0.5);
        // One that was written and never logged is of no account.
        if store.damage().is_empty() {
            assert!(store.held() == before);
            continue;
        }
        assert_eq!(store.damage(), [format!("{name} fails authentication")]);
        let (salvage, after) = salvage(&machine, &store);
        let missing = missing(&before, &after);
        assert!(salvage.unnamed == 0.25 && salvage.lost.iter().all(|lost| missing.contains(lost)));
        assert!(missing.len() < before.len() * 2 / 5, "{}", missing.len());
        with_the_order += usize::from(salvage.undoes_swaps);
    }
    assert_eq!(with_the_order, 1);
}

#[test]
fn a_damaged_record_never_gives_a_wrong_value() {
    let machine = Machine::new();
    let sound = machine.filled_as(&WIDE);
    let before = sound.held();
    let db = sound.vault.open().unwrap();
    // A burst goes on after a reply, so only the count before a write bounds its record.
    let began =
        (0..40).map(|number| (db.stats().log_records, db.set(&[number], vec![number]).unwrap()).0);
    let began: Vec<_> = began.collect();
    db.close().unwrap();
    let (whole, mut kinds) = (sound.held(), [0; 2]);
    sound.names("pack").iter().for_each(|name| sound.delete(name));
    let records = sound.names("log");
    for name in records.iter().rev().step_by(records.len() / 12) {
        let store = machine.copy_of("store", &sound);
        store.flip(name, 0.5);
        let number = u64::from_str_radix(&name[4..], 16).unwrap();
        let (salvage, after) = salvage(&machine, &store);
        assert!(salvage.damage.iter().all(|what| what.contains(&format!("record {number} ")) || what.contains("bucket/")));
        let Some(end) = salvage.ends_at else {
            kinds[0] += usize::from(salvage.unnamed > 0.0);
            assert!(
                !missing(&whole, &after)
                    .iter()
                    .any(|lost| lost.key.len() == 1 && salvage.damage.is_empty())
            );
            continue;
        };
        assert_eq!(end, number - 1);
        if end >= began[1] {
            kinds[1] += 1;
            let is_later = |key: &Bytes| key.len() == 1 && began[usize::from(key[0])] > end;
            assert!(!after.keys().any(is_later));
            assert!(missing(&whole, &after).len() < 40 + before.len() / 4);
        }
    }
    assert!(kinds.iter().all(|&count| count > 0), "{kinds:?}");
}
