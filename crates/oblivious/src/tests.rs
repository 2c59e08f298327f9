use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::network::{Kind, Level, Network, Pass};
use crate::vector::MoveRows;
use crate::{Choice, Lane, Route, Rows, mix};

/// Every short length, and lengths around those at which the walk changes its way.
fn lengths() -> impl Iterator<Item = usize> {
    (0..=140).chain([255, 256, 257, 512, 1000, 8191, 8192, 12_289, 16_384, 20_001])
}

/// Rows in which every word is the row's number.
fn numbered(width: usize, len: usize) -> Rows {
    let mut rows = Rows::zeroed(width, len);
    rows.iter_mut().zip(0..).for_each(|(row, number)| row.fill(Lane([number; 4])));
    rows
}

fn numbers(rows: &Rows) -> Vec<usize> {
    let number = |row: &[Lane]| {
        assert!(row.iter().all(|lane| lane.0 == [row[0].0[0]; 4]), "a row was torn");
        row[0].0[0] as usize
    };
    rows.iter().map(number).collect()
}

/// Where each row came from, having checked that rows and flags go back there.
fn permutation(mut route: Route, len: usize) -> Vec<usize> {
    let mut rows = numbered(1 + len % 3, len);
    route.apply(&mut rows);
    let moved = numbers(&rows);
    route.undo(&mut rows);
    assert_eq!(numbers(&rows), Vec::from_iter(0..len));
    let flag = |number: usize| (number.count_ones() % 2) as u8;
    let mut flags: Vec<u8> = moved.iter().copied().map(flag).collect();
    route.undo_flags(&mut flags);
    assert_eq!(flags, Vec::from_iter((0..len).map(flag)));
    moved
}

fn check_order(keys: &[[u64; 2]], plan: fn(&mut [[u64; 2]]) -> Route) {
    let (mut planned, mut sorted) = (keys.to_vec(), keys.to_vec());
    sorted.sort_unstable();
    let moved = permutation(plan(&mut planned), keys.len());
    assert_eq!(planned, sorted);
    assert_eq!(Vec::from_iter(moved.into_iter().map(|from| keys[from])), sorted);
}

fn random_keys(rng: &mut ChaCha8Rng, len: usize) -> Vec<[u64; 2]> {
    let mut word = || [0, 1, 1 << 63, u64::MAX, rng.random()][rng.random_range(0..5)];
    (0..len).map(|_| [word(), word()]).collect()
}

#[test]
fn a_sort_orders_any_keys_and_their_rows() {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    lengths().for_each(|len| check_order(&random_keys(&mut rng, len), Route::sort));
}

/// A network that sorts every input of zeros and ones sorts every input.
#[test]
fn short_sorters_sort_every_input() {
    for len in 0..=13 {
        for bits in 0_u64..1 << len {
            let mut keys: Vec<_> = (0..len).map(|at| [bits >> at & 1]).collect();
            Route::sort(&mut keys);
            assert!(keys.is_sorted(), "{bits:b}");
        }
    }
}

#[test]
fn a_merge_orders_keys_that_rise_and_then_fall() {
    let mut rng = ChaCha8Rng::seed_from_u64(2);
    for len in lengths() {
        for peak in [0, len.min(1), len / 2, rng.random_range(0..=len), len.saturating_sub(1), len]
        {
            let mut keys = random_keys(&mut rng, len);
            keys[..peak].sort_unstable();
            keys[peak..].sort_unstable_by(|a, b| b.cmp(a));
            check_order(&keys, Route::merge);
        }
    }
}

#[test]
fn a_compaction_keeps_the_marked_in_order_and_reverses_the_rest() {
    let mut rng = ChaCha8Rng::seed_from_u64(3);
    for len in lengths() {
        for share in [0.0, 0.05, 0.5, 0.95, 1.0] {
            let marks: Vec<bool> = (0..len).map(|_| rng.random_bool(share)).collect();
            let route = Route::compact(marks.iter().map(|&mark| Choice::from_bit(mark.into())));
            let (mut expected, rest): (Vec<_>, Vec<_>) = (0..len).partition(|&at| marks[at]);
            expected.extend(rest.into_iter().rev());
            assert_eq!(permutation(route, len), expected);
        }
    }
}

#[test]
fn the_portable_code_moves_rows_as_the_chosen_code_does() {
    struct Portable(MoveRows);

    impl Pass for Portable {
        type Item = Lane;

        fn width(&self) -> usize {
            self.0.width
        }

        fn is_backward(&self) -> bool {
            self.0.backward
        }

        fn level(&self, level: Level, rows: &mut [Lane], switches: &mut [u8]) {
            self.0.level_with::<Lane>(level, rows, switches);
        }
    }

    let mut rng = ChaCha8Rng::seed_from_u64(4);
    let network = Network { kind: Kind::Sorter, len: 333, descending: false };
    let mut switches: Vec<u8> = (0..network.switches()).map(|_| rng.random()).collect();
    for (width, backward) in (1..=8).flat_map(|width| [(width, false), (width, true)]) {
        let pass = MoveRows { width, backward };
        let (mut chosen, mut portable) = (numbered(width, 333), numbered(width, 333));
        network.walk(&pass, &mut chosen.lanes, &mut switches);
        network.walk(&Portable(pass), &mut portable.lanes, &mut switches);
        assert_eq!(numbers(&chosen), numbers(&portable));
        assert!(!numbers(&chosen).is_sorted());
    }
}

#[test]
fn rows_move_only_where_they_are_chosen_to() {
    let (yes, no) = (Choice::YES, Choice::NO);
    for (into_a, into_b, expected) in
        [(no, no, [0, 1]), (yes, no, [1, 1]), (no, yes, [0, 0]), (yes, yes, [1, 0])]
    {
        let mut rows = numbered(2, 2);
        let (a, b) = rows.neighbours(0);
        mix(a, b, into_a, into_b);
        assert_eq!(numbers(&rows), expected);
    }
}

#[test]
fn only_whole_rows_are_taken_from_bytes() {
    let (mut bytes, mut rows) = (vec![9], Rows::zeroed(2, 0));
    numbered(2, 3).declassify(1..3, &mut bytes);
    assert_eq!(rows.classify(&bytes), None);
    assert_eq!(rows.classify(&bytes[1..]), Some(2));
    assert_eq!(numbers(&rows), [1, 2]);
}
