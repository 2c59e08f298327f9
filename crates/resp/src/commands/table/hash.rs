//! The rows of the group `hash`.

use crate::commands::Spec;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[];
