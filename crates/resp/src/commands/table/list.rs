//! The rows of the group `list`.

use crate::commands::Spec;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[];
