//! Real clients over TLS, with users.
