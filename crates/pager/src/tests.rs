use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;
use tacit_log::Error;

use crate::*;

fn pager(budget: usize) -> (Pager, Arc<MemoryMedium>) {
    let medium = Arc::<MemoryMedium>::default();
    let shared = Arc::clone(&medium);
    let spill = Spill::new("a test", move || Ok(shared.clone())).with_budget(budget);
    (Pager::new(&spill, 0), medium)
}

fn get(table: &Table, row: u32) -> [u8; 8] {
    table.read(row, |bytes| bytes.try_into().unwrap())
}

#[test]
fn a_table_agrees_with_a_plain_one_and_keeps_to_its_budget() {
    const ROWS: u32 = 20_011;
    let ((pager, _), mut rng) = (pager(8 << 10), ChaCha20Rng::seed_from_u64(1));
    let (table, mut model) = (Table::new(&pager, Part::Fill, 100, 8), vec![[0; 8]; ROWS as usize]);
    table.grow(ROWS);
    let mut earlier = None;
    for step in 0..60_000 {
        let (row, value): (u32, [u8; 8]) = (rng.random_range(0..ROWS), rng.random());
        match rng.random_range(0..5u8) {
            0 => assert_eq!(get(&table, row), model[row as usize]),
            1 => table.hold([row].into_iter()),
            2 => {
                table.write(row, &value);
                model[row as usize] = value;
            }
            _ => {
                table.write_blind(6, [(row, [value[0], value[1]])]);
                model[row as usize][6..].copy_from_slice(&value[..2]);
            }
        }
        if step % 1000 == 0 {
            table.next_round();
            table.tidy();
            assert!(pager.resident_bytes() <= pager.budget());
            let first = rng.random_range(0..60u8);
            let columns = first..first + 5;
            let rows = (0..).zip(&model).filter(|(row, _)| columns.contains(&((row % 64) as u8)));
            let expected: Vec<u8> = rows.flat_map(|(_, bytes)| *bytes).collect();
            let now = (table.snapshot(columns.clone(), ROWS), columns, expected);
            let Some((snapshot, columns, expected)) = earlier.replace(now) else { continue };
            let (mut saved, mut again) = (Vec::new(), Vec::new());
            snapshot.write(&mut saved);
            let other = Table::new(&pager, Part::Other, ROWS, 8);
            other.restore(columns.clone(), ROWS, &mut &saved[..]).unwrap();
            other.snapshot(columns, ROWS).write(&mut again);
            assert!(saved == expected && again == expected);
        }
    }
    assert!(pager.file_bytes() < 4 * 8 * u64::from(ROWS), "freed room is used again");
    drop((table, earlier));
    assert_eq!(pager.resident_bytes(), 0);
}

#[test]
fn held_rows_and_blind_writes_need_no_file_and_share_their_page_writes() {
    const ROWS: u32 = 1 << 20;
    // The table is ten times the budget.
    let ((pager, medium), mut rng) = (pager(800 << 10), ChaCha20Rng::seed_from_u64(2));
    let table = Table::new(&pager, Part::Positions, ROWS, 8);
    (0..ROWS).for_each(|row| table.write(row, &u64::from(row).to_le_bytes()));
    let before = pager.reads();
    for _ in 0..200 {
        let rows: Vec<u32> = (0..1000).map(|_| rng.random_range(0..ROWS)).collect();
        table.next_round();
        table.hold(rows[..10].iter().copied());
        table.tidy();
        let file = std::mem::take(&mut *medium.bytes.lock());
        table.write_blind(4, rows.iter().map(|&row| (row, [7])));
        for &row in &rows[..10] {
            assert_eq!(u64::from_le_bytes(get(&table, row)), 7 << 32 | u64::from(row));
        }
        assert!(std::mem::replace(&mut *medium.bytes.lock(), file).is_empty());
    }
    assert!(pager.reads() - before < 200 * 1000 / 10);
}

#[test]
fn threads_that_tidy_lose_no_write() {
    let (pager, _) = pager(2 << 10);
    let table = Table::new(&pager, Part::Positions, 8192, 8);
    std::thread::scope(|scope| {
        for thread in 0..3 {
            let table = &table;
            scope.spawn(move || {
                for round in 1..20u64 {
                    for row in (thread..8192).step_by(3) {
                        table.hold([row].into_iter().filter(|row| row % 5 == 0));
                        assert_eq!(get(table, row), (round - 1).to_le_bytes());
                        table.write_blind(0, [(row, round.to_le_bytes())]);
                    }
                    table.next_round();
                }
            });
        }
    });
}

#[test]
fn a_tape_gives_back_its_records_and_nothing_is_written_while_it_fits() {
    for (budget, is_written) in [(1 << 20, false), (4 << 10, true)] {
        let ((pager, medium), mut tape) = (pager(budget), Tape::default());
        (0..50_000u32).for_each(|number| tape.push(&pager, &[&number.to_le_bytes(), b"secret"]));
        let file = medium.bytes.lock().clone();
        assert_eq!(!file.is_empty(), is_written);
        assert!(!file.windows(6).any(|bytes| bytes == b"secret"));
        let mut reader = tape.into_reader();
        for number in 0..50_000u32 {
            assert!(reader.ahead().starts_with(&number.to_le_bytes()));
            reader.advance(10);
        }
        assert!(reader.ahead().is_empty() && pager.resident_bytes() == 0);
    }
}

#[test]
fn an_old_or_altered_page_and_a_full_disk_are_errors() {
    let read = |pager: &Pager, stored| guard(|| Ok::<_, Error>(pager.read(stored)));
    let (pager, medium) = pager(0);
    pager.free(pager.write(vec![1; 100]));
    let old = medium.bytes.lock().clone();
    let stored = pager.write(vec![2; 100]);
    let new = medium.bytes.lock().clone();
    assert_eq!((old.len(), read(&pager, stored), pager.check()), (116, Ok(vec![2; 100]), Ok(())));
    let flipped = [&new[..50], &[new[50] ^ 1], &new[51..]].concat();
    for bytes in [old, flipped, Vec::new()] {
        *medium.bytes.lock() = bytes;
        assert!(read(&pager, stored).is_err() && pager.check().is_err());
    }

    let (pager, medium) = self::pager(0);
    *medium.is_full.lock() = true;
    let error = guard(|| Ok::<_, Error>(pager.write(vec![1]))).err().unwrap();
    assert!(error.to_string().contains("cannot keep the index in a test"));
}
