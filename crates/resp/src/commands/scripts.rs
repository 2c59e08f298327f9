//! EVAL and its relatives.

/// The scripts that clients have loaded.
#[derive(Default)]
pub(crate) struct Scripts {}
