//! What can go wrong in a cluster.

/// Why a call failed, or a node stopped.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The frames had no effect, and are safe to send again.
    #[error("nothing was changed, because {0}")]
    Unavailable(String),
    /// The frames were sent, and no answer came.
    #[error("the command may or may not have been applied, because {0}")]
    Unknown(String),
    /// A setting, a file or a request cannot work. Nothing was changed.
    #[error("{0}")]
    Refused(String),
    /// The store is gone, or has less than was acknowledged.
    #[error("{0}")]
    Lost(String),
    /// The store, its key or its pin cannot be used.
    #[error(transparent)]
    Log(#[from] tacit_log::Error),
}

/// The result of work on a cluster.
pub type Result<T> = std::result::Result<T, Error>;

impl From<tacit_store::Error> for Error {
    fn from(error: tacit_store::Error) -> Self {
        Self::Log(error.into())
    }
}

impl From<tacit_kv::Error> for Error {
    fn from(error: tacit_kv::Error) -> Self {
        match error {
            tacit_kv::Error::Log(error) => Self::Log(error),
            error => Self::Refused(error.to_string()),
        }
    }
}

impl From<tacit_net::Error> for Error {
    fn from(error: tacit_net::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

impl From<tacit_batch::Error> for Error {
    fn from(error: tacit_batch::Error) -> Self {
        Self::Refused(error.to_string())
    }
}

/// Returns [`Error::Refused`] with what `format!` makes of the rest, unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        if !$condition {
            return Err($crate::Error::Refused(format!($($message)+)));
        }
    };
}
pub(crate) use require;
