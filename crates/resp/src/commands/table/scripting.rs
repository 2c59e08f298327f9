//! The rows of the group `scripting`.

use crate::commands::Spec;

#[rustfmt::skip]
pub static ROWS: &[Spec] = &[];
