//! Stands in for `x86` on other processors, which use the portable code.

use crate::network::Level;
use crate::vector::MoveRows;
use crate::{Choice, Instructions, Lane};

/// The portable ones.
pub fn instructions() -> Instructions {
    Instructions::Portable
}

pub fn mix(_: &mut [Lane], _: &mut [Lane], _: Choice, _: Choice) -> Option<()> {
    None
}

pub fn level(_: MoveRows, _: Level, _: &mut [Lane], _: &mut [u8]) -> Option<()> {
    None
}
