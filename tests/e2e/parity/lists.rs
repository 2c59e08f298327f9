//! Redis and Tacit agree on lists.
