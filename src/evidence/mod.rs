//! What `tacit audit` shows beyond its checks: a clinic's week on two stores, an attack on both, and a page.

pub mod attack;
pub mod clinic;
pub mod heat;
pub mod page;
