//! Tests of the forest alone.
