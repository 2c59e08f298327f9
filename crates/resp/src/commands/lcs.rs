//! LCS, the longest common subsequence of two strings.

use bytes::Bytes;
use tacit_db::{Error, MAX_VALUE_BYTES, gather};

use super::Context;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

/// Equal bytes in a row: where they start in each string, and how many they are.
struct Run {
    starts: [usize; 2],
    len: usize,
}

pub fn lcs(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let values = match gather(args[1..3].iter().map(|key| cx.txn.get(key))) {
        Err(Error::WrongType) => {
            return Err(Failure::new("ERR The specified keys must contain string values"));
        }
        values => values?,
    };
    let [one, other] = [0, 1].map(|at| values[at].clone().unwrap_or_default());
    let (mut wants_len, mut wants_runs, mut with_lens, mut least) = (false, false, false, 0);
    let mut words = args[3..].iter();
    while let Some(word) = words.next() {
        match words.as_slice() {
            _ if is(word, "len") => wants_len = true,
            _ if is(word, "idx") => wants_runs = true,
            _ if is(word, "withmatchlen") => with_lens = true,
            [value, ..] if is(word, "minmatchlen") => (least, _) = (integer(value)?, words.next()),
            _ => return Err(Failure::SYNTAX),
        }
    }
    if wants_len && wants_runs {
        return Err(Failure::new(
            "ERR If you want both the length and indexes, please just use IDX.",
        ));
    }
    if (one.len() + 1) * (other.len() + 1) * size_of::<u32>() > MAX_VALUE_BYTES {
        return Err(Failure::new(
            "ERR Insufficient memory, transient memory for LCS exceeds proto-max-bulk-len",
        ));
    }
    let runs = runs(&one, &other);
    let len = Reply::count(runs.iter().map(|run| run.len).sum::<usize>());
    if !wants_runs {
        let bytes = runs.iter().rev().flat_map(|run| &one[run.starts[0]..][..run.len]);
        return Ok(if wants_len { len } else { Reply::bulk(Vec::from_iter(bytes.copied())) });
    }
    let matches = runs.iter().filter(|run| run.len as i64 >= least).map(|&Run { starts, len }| {
        let range = |start| Reply::Array(vec![Reply::count(start), Reply::count(start + len - 1)]);
        Reply::Array(
            starts.map(range).into_iter().chain(with_lens.then(|| Reply::count(len))).collect(),
        )
    });
    Ok(Reply::fields([("matches", Reply::Array(matches.collect())), ("len", len)]))
}

/// The runs of a longest subsequence, from the last. Of several it picks the one that Redis does.
fn runs(one: &[u8], other: &[u8]) -> Vec<Run> {
    let width = other.len() + 1;
    let mut lens = vec![0u32; (one.len() + 1) * width];
    for (row, a) in (1..).zip(one) {
        for (at, b) in (row * width + 1..).zip(other) {
            lens[at] =
                if a == b { lens[at - width - 1] + 1 } else { lens[at - width].max(lens[at - 1]) };
        }
    }
    let (mut runs, mut row, mut column) = (Vec::<Run>::new(), one.len(), other.len());
    while row > 0 && column > 0 {
        let (at, starts) = (row * width + column, [row - 1, column - 1]);
        if one[row - 1] == other[column - 1] {
            let earlier = runs.pop_if(|run| run.starts == [row, column]).map_or(0, |run| run.len);
            runs.push(Run { starts, len: earlier + 1 });
            [row, column] = starts;
        } else if lens[at - width] > lens[at - 1] {
            row -= 1;
        } else {
            column -= 1;
        }
    }
    runs
}
