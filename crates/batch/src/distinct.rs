//! Deduplication: one request for each id, which carries that id's last write.

use tacit_oblivious::{Choice, Lane, Route, Rows, mix};

use crate::Head;
use crate::head::keep_or_pad;

/// Sorts rows by id, and then by the order in which they stand.
pub(crate) fn sort(rows: &mut Rows) -> Route {
    let key = |(row, arrival)| {
        let [high, low] = Head::of(row).id;
        [high, low, arrival]
    };
    let mut route = Route::sort(&mut rows.iter().zip(0..).map(key).collect::<Vec<_>>());
    route.apply(rows);
    route
}

/// Whether each of the sorted rows is real, and the first with its id.
pub(crate) fn firsts(rows: &Rows) -> Vec<Choice> {
    let mut last = Head::NONE.id;
    let is_first = |head: Head| {
        head.is_real() & !Choice::equal(std::mem::replace(&mut last, head.id), head.id)
    };
    rows.iter().map(Head::of).map(is_first).collect()
}

/// Leaves one of the sorted rows for each id, and then padding. The route leads from the `firsts`.
pub(crate) fn deduplicate(rows: &mut Rows, firsts: &[Choice]) -> Route {
    for later in (1..rows.len()).rev() {
        let (row, next) = rows.neighbours(later - 1);
        let is_reserved = |row: &[Lane]| Choice::equal([Head::of(row).arrival()], [0]);
        let reserved = !firsts[later] & (is_reserved(row) | is_reserved(next));
        mix(row, next, !firsts[later] & Head::of(next).has(Head::WRITE), Choice::NO);
        // An id keeps the room that any of its frames reserved.
        row[0].0[3] &= !reserved.keep(u64::MAX << 32);
        keep_or_pad(next, firsts[later]);
    }
    let mut route = Route::compact(firsts.iter().copied());
    route.apply(rows);
    route
}
