//! The config file of `tacit serve`.
