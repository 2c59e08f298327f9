//! Redis and Tacit agree on scripts.
