//! `tacit bench`.
