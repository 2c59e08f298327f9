//! The rows of the group `set`.

use crate::commands::Spec;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[];
