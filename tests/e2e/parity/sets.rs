//! Redis and Tacit agree on sets.
