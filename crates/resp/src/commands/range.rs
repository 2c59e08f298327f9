//! RANGE, Tacit's own command: the strings between two keys.

use bytes::Bytes;
use tacit_db::{Error, Order};

use super::Context;
use crate::protocol::{Failure, Outcome, Reply, integer, is};

pub fn range(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let (mut order, mut limit) = (Order::Ascending, usize::MAX);
    let mut words = args[3..].iter();
    while let Some(word) = words.next() {
        if is(word, "rev") {
            order = Order::Descending;
        } else if is(word, "limit")
            && let Some(count) = words.next()
        {
            limit = usize::try_from(integer(count)?)
                .map_err(|_| Failure::new("ERR LIMIT can't be negative"))?;
        } else {
            return Err(Failure::SYNTAX);
        }
    }
    match cx.txn.range_where(&args[1], &args[2], order, limit, |key| cx.caller.may_list(key)) {
        // A bound is no key, so nothing checked it earlier. It must not fail a whole EXEC.
        Err(error @ Error::KeyTooLong) => Ok(error.into()),
        records => Ok(Reply::bulks(records?.into_iter().flat_map(<[Bytes; 2]>::from))),
    }
}
