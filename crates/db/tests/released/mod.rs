//! All that the documentation of release 0.1.0 shows. A change that breaks it stops this from compiling.
//!
//! Add to these files at each release, and never change or remove a line.

#![allow(dead_code, reason = "the compiler makes these checks, so nothing calls them")]
#![allow(clippy::type_complexity, reason = "a signature is written out in full")]
#![allow(clippy::extra_unused_lifetimes, reason = "the signatures in a body use them")]

mod functions;
mod traits;
mod types;

use std::convert::identity;
use std::ops::Bound::Unbounded;
use std::result::Result as Std;
use std::sync::Arc;

use tacit_db::*;

fn aliases<'a, T>() {
    type Asker = dyn Fn(Purpose) -> Std<Option<Passphrase>, LogError> + Send + Sync;
    let _: fn(Arc<Asker>) -> Ask = identity;
    let _: fn(bytes::Bytes) -> Bytes = identity;
    let _: fn(&'a mut dyn FnMut(&Stats)) -> Progress<'a> = identity;
    let _: fn(Std<T, Error>) -> Result<T> = identity;
    let _: fn((Bytes, Score)) -> Scored = identity;
    let _: fn(&'a (dyn Fn(Step, u64, u64) + Sync)) -> Watcher<'a> = identity;
}

#[test]
fn the_constants_and_defaults_keep_their_values() {
    let limits: [usize; 4] =
        [MAX_KEY_BYTES, MAX_MEMBER_BYTES, MAX_VALUE_BYTES, MAX_TRANSACTION_BYTES];
    assert_eq!(limits, [4096, 64 << 20, 64 << 20, 512 << 20]);
    assert!(matches!(Between::ALL, Between::Scores(Unbounded, Unbounded)));
    assert_eq!((Pace::default(), Prefetch::default()), (Pace::Burst, Prefetch::Off));
    let Settings { capacity, block_size, memory, directory, .. } = Settings::default();
    assert_eq!((capacity, block_size, memory, directory), (None, 1024, 256 << 20, None));
}
