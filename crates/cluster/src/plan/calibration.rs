//! The short benchmark that gives a machine's [`Costs`]. It computes on rayon's global pool.

use std::path::Path;

use tacit_batch::{Epoch, Head, Shape, Table, most_frames};
use tacit_oblivious::{Route, Rows};
use tokio::time::Instant;

use super::Costs;
use super::model::{padded_for_bins, sort_steps};
use crate::position::Position;
use crate::shard::{ShardStorage, ShardWriter};
use crate::wire::{Batch, bytes_of};
use crate::{Action, Home, Local, Location, Owner, Pace, Result, Settings, off_runtime};

/// The table that is timed is too large for a processor's caches.
const TABLE_BYTES: usize = 128 << 20;
/// A batch this small adds nothing to a pass, but is too large to be swept.
const FEW: usize = 32;
/// Each figure is the mean of this many runs, after one that warms up. Slow runs count, since a
/// cluster has them too.
const RUNS: usize = 8;
const PATIENCE_MS: u64 = 60_000;

fn mean(times: Vec<f64>) -> f64 {
    times[1..].iter().sum::<f64>() / RUNS as f64
}

/// The seconds that `work` takes on what `prepare` makes.
fn time<T, U>(mut prepare: impl FnMut() -> T, mut work: impl FnMut(T) -> Result<U>) -> Result<f64> {
    let run = |_| {
        let (input, start) = (prepare(), Instant::now());
        work(input).map(|_| start.elapsed().as_secs_f64())
    };
    (0..=RUNS).map(run).collect::<Result<_>>().map(mean)
}

/// Reads of distinct ids, in order. No step's time depends on what its rows hold.
fn reads(width: usize, count: usize) -> Rows {
    let mut rows = Rows::zeroed(width, count);
    for (row, index) in rows.iter_mut().zip(0..) {
        row[0] = Head { id: [u64::MAX / count as u64 * index, 0], ..Head::default() }.lane();
    }
    rows
}

/// Measures this machine, with values of `value_size` bytes and a small store in `folder`.
pub async fn calibrate(value_size: usize, folder: &Path) -> Result<Costs> {
    let settings = Settings { records: 1, value_size, shards: 1 };
    let store = Location::Directory(folder.join("store"));
    let owner = Owner::create(store, Home::at(folder.join("keys")), settings)?;
    let shape = owner.layout()?.shape();
    let frames = most_frames(shape.width) * 3 / 8;

    let storage = ShardStorage::new(owner.location(), &owner.node_key(), owner.layout()?, 0)?;
    let (mut costs, small_pass) = off_runtime(move || computing(storage, frames)).await?;
    // Only on demand does an epoch have just the frames that it is given.
    let cluster = Local::with_patience(&owner, 1, Pace::OnDemand, PATIENCE_MS).await?;
    let mut epochs = [0.0; 2];
    for (epoch, frames) in epochs.iter_mut().zip([1, frames]) {
        let mut times = Vec::new();
        for _ in 0..=RUNS {
            let replies = cluster.gateway().run((0..frames).map(|_| (&b"key"[..], Action::Get)));
            let start = Instant::now();
            replies.await?;
            times.push(start.elapsed().as_secs_f64());
        }
        *epoch = mean(times);
    }
    costs.fixed = epochs[0];
    let known =
        costs.fixed + costs.balancing(frames, frames) + small_pass + costs.log * frames as f64;
    let paused = 1.0 + f64::from(crate::balancer::PAUSE_SHARE).recip();
    // What is left went on the two links.
    costs.wire = (epochs[1] / paused - known).max(0.0) / (2 * frames) as f64;
    Ok(costs)
}

/// The costs that need no network, and the time of a pass over the one row of `storage`.
fn computing(storage: ShardStorage, frames: usize) -> Result<(Costs, f64)> {
    let (small, value_size) = (storage.layout.shape(), storage.layout.settings.value_size);
    let (width, shape) = (small.width, Shape::new(TABLE_BYTES / small.row_bytes(), value_size, 1));
    let pass = |shape: Shape, count: usize| {
        let mut table = Table::empty(shape, 0);
        time(|| reads(width, count), |batch| Ok(table.answer(batch)?))
    };
    let (empty, loaded, small_pass) =
        (pass(shape, FEW)?, pass(shape, frames)?, pass(small, frames)?);

    let sorting = time(
        || (reads(width, frames), vec![[0; 3]; frames]),
        |(mut rows, mut keys)| {
            let mut route = Route::sort(&mut keys);
            route.apply(&mut rows);
            route.undo(&mut rows);
            Ok(rows)
        },
    )?;
    let balancing = time(
        || reads(width, frames),
        |rows| {
            let (epoch, batches) = Epoch::new(rows, 1)?;
            Ok(epoch.finish(batches))
        },
    )?;

    let (mut writer, requests) =
        (ShardWriter::take_over(storage)?, bytes_of(&reads(width, frames), 0..frames));
    let logging = time(rand::random, |sequence| {
        let seen: Position = writer.position();
        let batch = Batch {
            incarnation: 1,
            sequence,
            position: tacit_log::encode(&seen),
            requests: requests.clone(),
        };
        writer.apply("calibration", &batch, || false)
    })?;

    let costs = Costs {
        row: empty / shape.rows() as f64,
        request: (loaded - empty).max(0.0) / padded_for_bins(&shape, frames),
        sort: sorting / sort_steps(frames),
        pad: (balancing - sorting).max(0.0) / frames as f64,
        log: (logging - small_pass).max(0.0) / frames as f64,
        wire: 0.0,
        fixed: 0.0,
    };
    Ok((costs, small_pass))
}
