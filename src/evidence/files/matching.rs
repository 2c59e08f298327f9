//! The attack on files: given what the store saw of one labelled read of each, match each later read
//! to its file.
//!
//! A method compares two reads by a feature of their sizes and counts, and by a second feature that may
//! be one of time. It then takes each read's nearest file, or the cheapest one-to-one assignment. The
//! method that is scored on two rounds of reads is the one that does best on two others.

use std::ops::RangeInclusive;

use rand::seq::SliceRandom;
use rand::{Rng, RngExt};

use super::seen::{Batch, Seen};

pub const FILES: usize = 40;
pub const SIZES: RangeInclusive<f64> = 20e3..=1e6;
/// Two rounds are scored, and the other two choose the method.
pub const ROUNDS: usize = 4;
/// The second feature only breaks ties, or has a real say.
const WEIGHTS: [f64; 2] = [1e-4, 0.5];
/// The features before this number are those of sizes and counts.
const COUNTED: usize = 8;

/// One read of each file, in the order in which they were made, each with the number of its file.
pub type Round = Vec<(usize, Seen)>;
/// For each read to be matched, its distance to each labelled read.
type Distances = Vec<Vec<f64>>;

/// The files' sizes. There are as many small files as large ones for each doubling.
pub fn draw_sizes(rng: &mut impl Rng) -> Vec<usize> {
    let logarithms = SIZES.start().ln()..SIZES.end().ln();
    (0..FILES).map(|_| rng.random_range(logarithms.clone()).exp() as usize).collect()
}

/// Has each file read once, in random order.
pub fn round<E>(mut read: impl FnMut(usize) -> Result<Seen, E>) -> Result<Round, E> {
    let mut order: Vec<_> = (0..FILES).collect();
    order.shuffle(&mut rand::rng());
    order.into_iter().map(|file| Ok((file, read(file)?))).collect()
}

/// How many files the attack identifies, on average over the six pairs of rounds.
pub fn identified(rounds: &[Round; ROUNDS]) -> f64 {
    let mut total = 0;
    for split in [[(0, 1), (2, 3)], [(0, 2), (1, 3)], [(0, 3), (1, 2)]] {
        let [one, other] = split.map(|(first, second)| Test::new(&rounds[first], &rounds[second]));
        total += one.hits(other.best_method()) + other.hits(one.best_method());
    }
    total as f64 / 6.0
}

#[derive(Clone, Copy)]
struct Method {
    /// The place of its distances in a [`Test`].
    distances: usize,
    is_one_to_one: bool,
}

/// One round to be matched to another.
struct Test {
    /// Those of each pair of features, at each weight.
    distances: Vec<Distances>,
    /// For each read to be matched, the labelled read of the same file.
    answers: Vec<usize>,
}

impl Test {
    fn new(labelled: &Round, unlabelled: &Round) -> Self {
        let [known, unknown] = [labelled, unlabelled]
            .map(|round| round.iter().map(|(_, seen)| features(seen)).collect::<Vec<_>>());
        let count = known.first().map_or(0, Vec::len);
        let all: Vec<_> = (0..count).map(|feature| distances(&known, &unknown, feature)).collect();
        let pairs = all.iter().take(COUNTED).flat_map(|main| all.iter().map(move |it| (main, it)));
        let weighted = pairs.flat_map(|(main, extra)| {
            WEIGHTS.map(|weight| {
                let add = |(main, extra): (&Vec<f64>, &Vec<f64>)| {
                    main.iter().zip(extra).map(|(main, extra)| main + weight * extra).collect()
                };
                main.iter().zip(extra).map(add).collect()
            })
        });
        let answer = |(file, _): &(usize, Seen)| labelled.iter().position(|it| it.0 == *file);
        Self {
            distances: weighted.collect(),
            answers: unlabelled.iter().filter_map(answer).collect(),
        }
    }

    fn hits(&self, Method { distances, is_one_to_one }: Method) -> usize {
        let costs = &self.distances[distances];
        let guesses = if is_one_to_one {
            assign(costs)
        } else {
            costs.iter().map(|row| least(row)).collect()
        };
        guesses.iter().zip(&self.answers).filter(|(guess, answer)| guess == answer).count()
    }

    /// Distances are judged by how high they rank the right files, which luck sways less than hits.
    fn best_method(&self) -> Method {
        let rank = |(row, &answer): (&Vec<f64>, &usize)| {
            let below = row.iter().filter(|&&cost| cost < row[answer]).count();
            let up_to = row.iter().filter(|&&cost| cost <= row[answer]).count();
            (below + 1..=up_to).map(|rank| (rank as f64).ln()).sum::<f64>() / (up_to - below) as f64
        };
        let ranks = |costs: &Distances| costs.iter().zip(&self.answers).map(rank).sum();
        let distances = least(&Vec::from_iter(self.distances.iter().map(ranks)));
        let [nearest, assigned] =
            [false, true].map(|is_one_to_one| Method { distances, is_one_to_one });
        if self.hits(nearest) > self.hits(assigned) { nearest } else { assigned }
    }
}

/// Each feature is a list of numbers: one for the whole read, or one for each batch.
fn features(seen: &Seen) -> Vec<Vec<f64>> {
    let scale = |value: u64| (value as f64).ln_1p();
    let each =
        |part: fn(&Batch) -> u64| seen.batches.iter().map(part).map(scale).collect::<Vec<_>>();
    let (first, last) = (seen.batches.first(), seen.batches.last());
    let duration = first.zip(last).map_or(0, |(first, last)| last.sent - first.sent);
    // A slow start repeats the first width, and has nothing to do with the file.
    let widths = || seen.batches.iter().map(|it| it.accesses);
    let wider = widths().filter(|&width| Some(width) > widths().next()).sum();
    let (widest, records) = (widths().max().unwrap_or(0), seen.batches.len() as u64);
    let totals = [seen.accesses(), wider, widest, records, seen.bytes, seen.requests];
    let mut features = Vec::from(totals.map(|total| vec![scale(total)]));
    features.extend([each(|it| it.accesses), each(|it| it.record_bytes), vec![scale(duration)]]);
    // The work ends in the batches of the last width, if the pace pads it.
    let width = seen.batches.iter().rfind(|it| it.accesses > 0).map_or(0, |it| it.accesses);
    let padded = seen.batches.iter().rev().skip(1).take_while(|it| it.accesses == width).count();
    let times: [fn(&Batch) -> u64; 4] =
        [|it| it.wait, |it| it.lateness, |it| it.to_reads, |it| it.to_next];
    for gaps in times.map(each) {
        let end = &gaps[gaps.len().saturating_sub(padded + 1)..];
        features.extend([vec![gaps.iter().sum()], vec![end.iter().sum()], vec![change(end)], gaps]);
    }
    features
}

/// The place at which a series changes its level the most, as it would if padding were quicker than work.
fn change(series: &[f64]) -> f64 {
    let mean = series.iter().sum::<f64>() / series.len() as f64;
    let sums = series.iter().scan(0.0, |sum, value| {
        *sum += value - mean;
        Some(-f64::abs(*sum))
    });
    least(&sums.collect::<Vec<_>>()) as f64
}

/// The distances by one feature, scaled to a mean of one. The root favours exact matches over near ones.
fn distances(known: &[Vec<Vec<f64>>], unknown: &[Vec<Vec<f64>>], feature: usize) -> Distances {
    let between = |a: &[f64], b: &[f64]| {
        let apart = |at| a.get(at).unwrap_or(&0.0) - b.get(at).unwrap_or(&0.0);
        (0..a.len().max(b.len())).map(|at| f64::abs(apart(at))).sum::<f64>().sqrt()
    };
    let row = |read: &Vec<Vec<f64>>| {
        known.iter().map(|it| between(&it[feature], &read[feature])).collect()
    };
    let mut all: Distances = unknown.iter().map(row).collect();
    let mean = all.iter().flatten().sum::<f64>() / (known.len() * unknown.len()) as f64;
    all.iter_mut().flatten().for_each(|distance| *distance /= mean.max(f64::MIN_POSITIVE));
    all
}

/// The place of the least value.
fn least(values: &[f64]) -> usize {
    (0..values.len()).min_by(|&a, &b| values[a].total_cmp(&values[b])).unwrap_or(0)
}

/// The column for each row of a square matrix, such that none is used twice and the sum is least.
///
/// This is the Hungarian method. Each row in turn finds the cheapest chain of moves that frees a column.
pub fn assign(costs: &Distances) -> Vec<usize> {
    let count = costs.len();
    let (mut columns, mut owners) = (vec![0; count], vec![None::<usize>; count]);
    // Each row that has a column has the cheapest, with these added to the costs.
    let mut prices = vec![0.0; count];
    for new in 0..count {
        let mut chains: Vec<_> = (0..count).map(|at| (costs[new][at] + prices[at], new)).collect();
        let (mut open, mut closed): (Vec<_>, _) = ((0..count).collect(), Vec::new());
        let mut column = loop {
            let nearest =
                open.swap_remove(least(&Vec::from_iter(open.iter().map(|&at| chains[at].0))));
            let Some(owner) = owners[nearest] else { break nearest };
            closed.push(nearest);
            let so_far = chains[nearest].0 - costs[owner][nearest] - prices[nearest];
            for &at in &open {
                let cost = so_far + costs[owner][at] + prices[at];
                if cost < chains[at].0 {
                    chains[at] = (cost, owner);
                }
            }
        };
        closed.into_iter().for_each(|at| prices[at] += chains[column].0 - chains[at].0);
        loop {
            let row = chains[column].1;
            owners[column] = Some(row);
            column = std::mem::replace(&mut columns[row], column);
            if row == new {
                break;
            }
        }
    }
    columns
}
