//! The pin: this machine's own memory of how far the log has come.

use borsh::{BorshDeserialize, BorshSerialize};
use parking_lot::Mutex;

use crate::{Mark, Result};

/// The last record that was acted on, and the fence of its writer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Pin {
    /// The writer's fence.
    pub fence: Mark,
    /// The record.
    pub record: Mark,
}

/// Trusted, durable storage for a pin.
pub trait Pinner: Send + Sync {
    /// Replaces the pin. A crash leaves the old one or the new one.
    fn save(&self, pin: &Pin) -> Result<()>;
}

/// A pin in memory, for tests and simulations.
impl Pinner for Mutex<Pin> {
    fn save(&self, pin: &Pin) -> Result<()> {
        *self.lock() = *pin;
        Ok(())
    }
}
