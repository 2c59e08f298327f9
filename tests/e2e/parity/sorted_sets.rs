//! Redis and Tacit agree on sorted sets.
