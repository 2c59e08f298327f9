//! Leaks that tests plant in a driver from outside, to show that the audit catches them.

use tacit_oram::Forest;

use crate::driver::Phase;
use crate::{Driver, Proposal};

/// The forest, for the faults of `tacit_oram::faults`.
pub fn forest(driver: &mut Driver) -> &mut Forest {
    &mut driver.storage.forest
}

/// Leaves the next commit only the slots of this proposal's blocks.
pub fn unpad_commit(driver: &mut Driver, proposal: &Proposal) {
    driver.last.accesses = proposal.blocks.ids().len();
}

/// Abandons the intent that a driver has just recovered.
pub fn drop_open_intent(driver: &mut Driver) {
    driver.storage.commit(Default::default(), 0);
    (driver.phase, driver.last.accesses) = (Phase::Idle, 0);
}
