//! What `tacit audit` shows beyond its checks: attacks on a clinic's week and on a set of files, with
//! and without Tacit, and a page.

pub mod clinic;
mod encrypted;
pub mod files;
mod frequency;
mod heat;
pub mod page;
mod scatter;
pub mod trace;
