use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha20Rng;

use super::matching::{FILES, assign, identified, round};
use super::seen::{Batch, Seen};

/// The attack on reads whose batches have these accesses and waits.
fn attack(mut batches: impl FnMut(u64) -> Vec<(u64, u64)>) -> f64 {
    let mut read = |file| {
        let batch = |(accesses, wait)| Batch { accesses, wait, ..Batch::default() };
        let batches = batches(file as u64).into_iter().map(batch).collect();
        anyhow::Ok(Seen { batches, ..Seen::default() })
    };
    identified(&std::array::from_fn(|_| round(&mut read).unwrap()))
}

#[test]
fn the_attack_finds_a_file_by_its_count_or_by_its_times_and_not_by_its_place_in_the_list() {
    let mut rng = ChaCha20Rng::seed_from_u64(1);
    assert_eq!(attack(|file| vec![(file + 1, rng.random_range(100..900))]), FILES as f64);
    // Five classes. Within one, the file shows only in how many batches are slow.
    let mut padded = |file: u64, work: u64| {
        let wait = |at| rng.random_range(100..120) + work * u64::from(at <= file % 8);
        (0..9).map(wait).map(|wait| (4 << (file / 8), wait)).collect()
    };
    assert!(attack(|file| padded(file, 100)) > 35.0);
    assert!(attack(|file| padded(file, 0)) < 12.0);
    assert!(attack(|_| vec![(4, 100)]) < 5.0);
}

#[test]
fn an_assignment_is_the_cheapest_of_all() {
    fn cheapest(rows: &[Vec<f64>], taken: u32) -> f64 {
        let Some((row, rest)) = rows.split_first() else { return 0.0 };
        let free = (0..row.len()).filter(|at| taken >> at & 1 == 0);
        free.map(|at| row[at] + cheapest(rest, taken | 1 << at)).fold(f64::MAX, f64::min)
    }
    let mut rng = ChaCha20Rng::seed_from_u64(1);
    for _ in 0..200 {
        let mut row = |_| (0..6).map(|_| rng.random_range(0..20).into()).collect();
        let costs: Vec<Vec<f64>> = (0..6).map(&mut row).collect();
        let mut columns = assign(&costs);
        let sum: f64 = costs.iter().zip(&columns).map(|(row, &at)| row[at]).sum();
        columns.sort_unstable();
        assert_eq!((sum, columns), (cheapest(&costs, 0), (0..6).collect()));
    }
}
