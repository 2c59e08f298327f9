//! Redis and Tacit agree on hashes.
