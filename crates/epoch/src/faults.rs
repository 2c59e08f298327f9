//! Leaks that tests plant in a driver from outside, to show that the audit catches them.

use tacit_oram::Forest;

use crate::{Driver, Proposal, State};

/// The forest, for the faults of `tacit_oram::faults`.
pub fn forest(driver: &mut Driver) -> &mut Forest {
    &mut driver.storage.forest
}

/// Leaves the next commit only the slots of this proposal's blocks.
pub fn unpad_commit(driver: &mut Driver, proposal: &Proposal) {
    driver.last.accesses = proposal.blocks.ids().len();
}

/// Abandons the intent that recovery has found open.
pub fn drop_open_intent<I>(state: &mut State<I>) {
    state.open = Default::default();
}
