//! Tests of hashes.
