//! `math`, with random numbers that follow from the run's seed.

use mlua::Result;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Module;
use crate::native::Call;

pub(super) fn fill(math: &Module) -> Result<()> {
    math.keep(
        "abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10 max \
         min mod modf pi pow rad sin sinh sqrt tan tanh",
    )?;
    math.define("random", random)?;
    math.define("randomseed", |call| {
        let random = ChaCha8Rng::seed_from_u64(call.number(1)?.to_bits());
        call.lib.settings.lock().random = Some(random);
        Ok(())
    })
}

fn random(call: &Call) -> Result<f64> {
    let range = match call.args.len() {
        0 => None,
        1 => Some(1..=call.int(1, None)?),
        2 => Some(call.int(1, None)?..=call.int(2, None)?),
        _ => return Err(call.fail("wrong number of arguments")),
    };
    if range.as_ref().is_some_and(|range| range.is_empty()) {
        return Err(call.bad(call.args.len(), "interval is empty"));
    }
    let mut settings = call.lib.settings.lock();
    let seed = settings.seed;
    let random = settings.random.get_or_insert_with(|| ChaCha8Rng::seed_from_u64(seed));
    Ok(match range {
        Some(range) => random.random_range(range) as f64,
        None => random.random(),
    })
}
