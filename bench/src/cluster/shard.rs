//! One shard on one core, with no log and no network.

use anyhow::{Context, Result, ensure};
use tacit_batch::clear::Builder;
use tacit_batch::{Head, Shape, Table, width};
use tacit_oblivious::Rows;

use super::hash_table::{self, Sizes};
use super::{ROUNDS, ROWS, VALUE_BYTES, medians, rostl, time};
use crate::measure::verdict;
use crate::site::Site;

const TARGET_BATCH: usize = 1 << 16;

/// Records in order of id, whose values start with the id.
fn records(count: usize) -> Result<(Rows, Table)> {
    let mut ids: Vec<u64> = (0..count).map(|_| rand::random()).collect();
    ids.sort_unstable();
    let mut rows = Rows::zeroed(width(VALUE_BYTES), count);
    let mut builder = Builder::new(Shape::new(count, VALUE_BYTES, 1), 0);
    for (row, id) in rows.iter_mut().zip(ids) {
        (row[0], row[1].0[0]) =
            (Head { id: [id, 0], len: VALUE_BYTES as u64, control: 0 }.lane(), id);
        builder.add(row);
    }
    Ok((rows, builder.finish().context("the records do not fit")?))
}

/// The seconds that `answer` takes for reads of `count` of the records.
fn reads(records: &Rows, count: usize, answer: impl FnOnce(Rows) -> Result<Rows>) -> Result<f64> {
    let mut batch = Rows::zeroed(records.width(), count);
    let wanted = || records.iter().step_by(records.len() / count);
    batch.iter_mut().zip(wanted()).for_each(|(request, record)| request[0] = record[0]);
    let (seconds, responses) = time(|| answer(batch));
    let responses = responses?;
    let right = responses.iter().zip(wanted()).filter(|(got, record)| got[1].0 == record[1].0);
    ensure!(right.count() == count, "a response is wrong");
    Ok(seconds)
}

pub fn run(site: &Site) -> Result<()> {
    let mut peer = rostl(site)?;
    let (rows, mut table) = records(ROWS)?;
    let [get, pass] = medians(ROUNDS, || {
        Ok([peer.ask("get")?, reads(&rows, TARGET_BATCH, |batch| Ok(table.answer(batch)?))?])
    })?;
    let (own, other) = (TARGET_BATCH as f64 / pass, get.recip());
    println!(
        "| Gets a second, one core | Tacit | rostl's map | Ratio | Target | Result |\n|---|--:|--:|--:|--:|---|"
    );
    let (ratio, result) = (own / other, verdict(own >= 20.0 * other));
    println!(
        "| 2^20 rows, batches of 65,536 | {own:.0} | {other:.0} | {ratio:.1} | 20 | {result} |"
    );

    println!(
        "\n| Rows | Batch | Tacit, ms | Two-tier hash table, ms | Times as fast |\n|--:|--:|--:|--:|--:|"
    );
    for count in [1 << 16, ROWS] {
        let (rows, mut table) = records(count)?;
        let mut scanned = rows.clone();
        for batch in [1, 4, 16, 256, 4096, TARGET_BATCH] {
            let sizes = Sizes::cheapest(batch, count);
            let [own, other] = medians(ROUNDS, || {
                let own = reads(&rows, batch, |batch| Ok(table.answer(batch)?))?;
                let baseline = |batch| Ok(hash_table::answer(&mut scanned, batch, &sizes));
                Ok([own, reads(&rows, batch, baseline)?].map(|seconds| seconds * 1e3))
            })?;
            println!("| {count} | {batch} | {own:.1} | {other:.1} | {:.2} |", other / own);
        }
    }
    Ok(())
}
