//! Constant-time building blocks: no branch and no address depends on a secret.
//!
//! A [`Choice`] is a secret yes or no. [`Rows`] is an array of secret records of one width. A
//! [`Route`] is a secret permutation, kept as the switches of a fixed network: it is planned from
//! keys or marks alone, and can then move any rows forwards or back. So a sort can be undone, and
//! the inverse of a compaction is an expansion.
//!
//! ```
//! use tacit_oblivious::{Route, Rows};
//!
//! let mut keys = [[30], [10], [20]];
//! let mut rows = Rows::zeroed(1, 3);
//! rows.row_mut(1)[0].0[0] = 7;
//!
//! let mut route = Route::sort(&mut keys);
//! route.apply(&mut rows);
//! assert_eq!((keys, rows.row(0)[0].0[0]), ([[10], [20], [30]], 7));
//! route.undo(&mut rows);
//! assert_eq!(rows.row(1)[0].0[0], 7);
//! ```
//!
//! Every deliberate leak is a call to something named `declassify`.

mod choice;
mod machine;
mod network;
mod plan;
mod route;
mod rows;
#[cfg(test)]
mod tests;
mod vector;
#[cfg_attr(not(target_arch = "x86_64"), path = "not_x86.rs")]
mod x86;

pub use choice::Choice;
pub use machine::{classify, declassify};
pub use route::Route;
pub use rows::{LANE_BYTES, Lane, Rows};
pub use vector::{Instructions, mix};
pub use x86::instructions;
