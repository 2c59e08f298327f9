//! RANGE: the string records between two keys.
