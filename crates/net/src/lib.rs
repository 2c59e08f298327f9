//! gRPC connections between Tacit's nodes, over mutual TLS 1.3.
//!
//! Each side has an [`Identity`], and judges the other by its [`Trust`]. An [`Authority`] vouches
//! for clients. It vouches for nodes too, unless their hosts are not trusted: each node then makes
//! its TLS key inside a confidential VM, and proves that with the evidence in [`attest`].

pub mod attest;
mod identity;
mod text;
mod transport;
mod trust;

pub use identity::{Authority, Identity, Peer};
pub use text::{is_address, read_text};
pub use transport::{Endpoint, cause, peer_of};
pub use trust::Trust;

/// Why a certificate, a report or a connection cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

/// The result of work with certificates and connections.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Returns the error that `format!` would make of the rest, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error(format!($($message)+)));
        }
    };
}
use require;

/// For `map_err`: puts `what` before the cause.
fn because<E: std::fmt::Display>(what: impl std::fmt::Display) -> impl FnOnce(E) -> Error {
    move |cause| Error(format!("{what}: {cause}"))
}
