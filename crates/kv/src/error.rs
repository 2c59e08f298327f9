//! The errors of the database.

use std::sync::Arc;

/// Why a call or a transaction failed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Inside a transaction: a value has not been fetched yet. Pass this up, and the transaction
    /// runs again once it has.
    #[error("the transaction is waiting for a value")]
    Pending,
    /// The blocks or the key directory have no room for the write.
    #[error(
        "the store is full: no block has room for a value of this size, or the key directory has \
         none for the key. Nothing was changed. Delete keys, or run `tacit grow`. A store that grows by \
         itself needs more room on its disk"
    )]
    Full,
    /// The value was in a damaged part of the store. Writing or deleting it ends that.
    #[error("the value was lost when the store was damaged. Write it again, or delete it")]
    Lost,
    /// A key is longer than [`MAX_KEY_BYTES`](crate::MAX_KEY_BYTES).
    #[error("the key is longer than the limit of 4 KiB")]
    KeyTooLong,
    /// A value is longer than [`MAX_VALUE_BYTES`](crate::MAX_VALUE_BYTES).
    #[error("the value is longer than the limit of 64 MiB")]
    ValueTooLong,
    /// A transaction is over [`MAX_TRANSACTION_BYTES`](crate::MAX_TRANSACTION_BYTES).
    #[error("the transaction reads and writes more than the limit of 512 MiB")]
    TransactionTooLarge,
    /// A transaction both changes and counts a collection, each thousands of times, or names a
    /// large one many times in a union or the like.
    #[error("the transaction goes over a collection too many times. Split it")]
    TooIntricate,
    /// The transaction's own code gave up, for this reason.
    #[error("{0}")]
    Abandoned(String),
    /// The key holds another kind of value than the call works on.
    #[error("the key holds another kind of value")]
    WrongType,
    /// A field or member is longer than [`MAX_MEMBER_BYTES`](crate::MAX_MEMBER_BYTES).
    #[error("the field or member is longer than the limit of 64 MiB")]
    MemberTooLong,
    /// A database's number is not below [`DATABASES`](crate::DATABASES).
    #[error("DB index is out of range")]
    NoSuchDatabase,
    /// An interactive transaction was rolled back, for this reason. It is safe to run it again.
    #[error("the transaction was rolled back, because {0}. It is safe to run it again")]
    Aborted(&'static str),
    /// The call is not allowed at this point of an interactive transaction. Nothing was changed.
    #[error("{0}")]
    Misplaced(&'static str),
    /// The transaction had no effect, and is safe to retry.
    #[error("nothing was changed, because {0}")]
    Unavailable(Arc<str>),
    /// The transaction's commit was sent to the store, which did not confirm it.
    #[error("the command may or may not have been applied, because {0}")]
    Unknown(Arc<str>),
    /// The sizes or the pace that were asked for cannot work.
    #[error("{0}")]
    Settings(String),
    /// The store, or a place that was named, is in no state for what was asked.
    #[error("{0}")]
    Refused(String),
    /// The store, its key or its pin cannot be used.
    #[error(transparent)]
    Log(#[from] tacit_log::Error),
    /// The engine stopped to protect the data.
    #[error("{0}")]
    Halted(String),
}

/// The result of a call or a transaction.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// What a transaction fails with after one of its requests was refused.
    #[doc(hidden)]
    pub const NOT_CARRIED_OUT: Self = Self::Aborted("one of its requests was not carried out");

    /// What a standby answers.
    #[doc(hidden)]
    pub fn standing_by() -> Self {
        Self::Unavailable("this server is a standby, and has not taken the store over".into())
    }
}

impl From<tacit_store::Error> for Error {
    fn from(error: tacit_store::Error) -> Self {
        Self::Log(error.into())
    }
}

impl From<tacit_epoch::Error> for Error {
    fn from(error: tacit_epoch::Error) -> Self {
        match error {
            tacit_epoch::Error::Log(error) => Self::Log(error),
            tacit_epoch::Error::Settings(why) => Self::Settings(why),
            tacit_epoch::Error::Halted(why) => Self::Halted(why),
        }
    }
}
