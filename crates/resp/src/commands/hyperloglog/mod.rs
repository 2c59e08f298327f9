//! PFADD, PFCOUNT and PFMERGE, on strings that Redis can read too.

mod sketch;

use bytes::Bytes;
use tacit_db::gather;

use self::sketch::Sketch;
use super::Context;
use super::pubsub::Class;
use super::strings::{len_of, update};
use crate::protocol::{Outcome, Reply};

/// About what one more element adds to a sparse sketch, at most.
const GROWTH: usize = 3;

pub fn pfadd(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let len = len_of(cx.txn, &args[1])? + GROWTH * args.len();
    let old = cx.txn.get_for_update(&args[1], len.min(sketch::DENSE_BYTES))?;
    let mut sketch = Sketch::default();
    old.iter().try_for_each(|old| sketch.merge(old))?;
    let is_changed = args[2..].iter().fold(old.is_none(), |any, element| sketch.add(element) | any);
    if is_changed {
        save(cx, &args[1], &sketch)?;
    }
    Ok(is_changed.into())
}

pub fn pfcount(cx: &mut Context, args: &[Bytes]) -> Outcome {
    Ok(Reply::count(union(cx, &args[1..])?.count()))
}

pub fn pfmerge(cx: &mut Context, args: &[Bytes]) -> Outcome {
    let sketch = union(cx, &args[1..])?;
    save(cx, &args[1], &sketch).map(|()| Reply::OK)
}

fn union(cx: &mut Context, keys: &[Bytes]) -> Outcome<Sketch> {
    let (mut sketch, mut named) = (Sketch::default(), std::collections::HashSet::new());
    let values = gather(keys.iter().filter(|&key| named.insert(key)).map(|key| cx.txn.get(key)))?;
    values.iter().flatten().try_for_each(|value| sketch.merge(value))?;
    Ok(sketch)
}

fn save(cx: &mut Context, key: &[u8], sketch: &Sketch) -> Outcome<()> {
    update(cx.txn, key, sketch.encode().into())?;
    cx.notify(Class::String, "pfadd", key);
    Ok(())
}
