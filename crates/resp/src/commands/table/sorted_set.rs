//! The rows of the group `sorted-set`.

use crate::commands::Spec;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[];
