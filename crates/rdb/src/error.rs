//! Why a snapshot or a payload cannot be read.

use std::io;

/// Why a snapshot or a payload cannot be read. It never holds a key or a value.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The version or the checksum of a payload is wrong.
    #[error("the payload's version or checksum is wrong")]
    Payload,
    /// A snapshot has this version, which is not known.
    #[error("the dump has version {0} of the format, which Tacit does not know")]
    Version(u16),
    /// The snapshot is the start of an append-only file, so it lacks the later writes.
    #[error("this is only the start of an append-only file")]
    AppendOnly,
    /// The bytes break the format in this way.
    #[error("the data is damaged: {0}")]
    Damaged(&'static str),
    /// A value has the type of this name, which a module defines.
    #[error("its type is {0}, which belongs to a module")]
    ModuleType(String),
    /// A module has saved data of its own, under this name of a type.
    #[error("a module has saved data of its own, as {0}")]
    ModuleData(String),
    /// Tacit has nothing like this.
    #[error("Tacit cannot hold {0}")]
    Unsupported(&'static str),
    /// A value has the type with this number, which is not known.
    #[error("it has type {0} of the format, which Tacit does not know")]
    UnknownType(u8),
    /// A key is in this database, and a store has fewer.
    #[error("Tacit has only the databases 0 to 15")]
    Database(u64),
    /// Something is over one of Tacit's limits, as this says.
    #[error("{0}")]
    Limit(String),
    /// Reading failed.
    #[error(transparent)]
    Io(io::Error),
}

impl Error {
    pub(crate) const CUT_SHORT: Self = Self::Damaged("it is cut short");
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::UnexpectedEof => Self::CUT_SHORT,
            _ => Self::Io(error),
        }
    }
}

impl From<tacit_kv::Error> for Error {
    fn from(error: tacit_kv::Error) -> Self {
        Self::Limit(error.to_string())
    }
}

/// Refuses the data, which has this fault, unless it `is_sound`.
pub fn require(is_sound: bool, fault: &'static str) -> Result<(), Error> {
    if is_sound { Ok(()) } else { Err(Error::Damaged(fault)) }
}
