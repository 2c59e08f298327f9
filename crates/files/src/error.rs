//! Why a call on a file or a volume failed.

use rustix::io::Errno;

/// Why a call on a file or a volume failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Any file system would refuse it so. Nothing was changed.
    #[error("{0}")]
    Refused(Errno),
    /// The volume cannot have the size that was asked for.
    #[error("{0}")]
    Size(String),
    /// The bytes that were asked for were in a damaged part of the store.
    #[error("a program read bytes that were lost when the store was damaged")]
    Lost,
    /// This mount was cut off from its shared store, and its locks were given to others.
    #[error("this mount has lost locks that a program still counts on")]
    LocksLost,
    /// The database is full, or has failed.
    #[error(transparent)]
    Store(#[from] tacit_db::Error),
}

/// The result of a call on a file or a volume.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// What a program is told.
    pub fn errno(&self) -> Errno {
        match self {
            Self::Refused(errno) => *errno,
            Self::Size(_) => Errno::INVAL,
            Self::Store(tacit_db::Error::Full) => Errno::NOSPC,
            Self::Store(_) | Self::Lost | Self::LocksLost => Errno::IO,
        }
    }

    /// Whether the call may have taken effect all the same.
    pub fn is_in_doubt(&self) -> bool {
        matches!(self, Self::Store(tacit_db::Error::Unknown(_)))
    }
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        Self::Refused(errno)
    }
}

pub(crate) fn require(condition: bool, otherwise: Errno) -> Result<()> {
    if condition { Ok(()) } else { Err(otherwise.into()) }
}
