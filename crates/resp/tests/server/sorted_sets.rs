//! Tests of sorted sets.
