//! What can go wrong with a store, its key or its pin.

use std::path::{Path, PathBuf};

/// Why a store cannot be opened or written.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A request to the store failed.
    #[error(transparent)]
    Store(tacit_store::Error),
    /// Something in the store is missing or is not what was written.
    #[error(
        "the store is damaged or was tampered with: {0}. No wrong data was served. Put the \
         object back as it was, or see `tacit repair`, `tacit restore` and `tacit salvage`"
    )]
    Damaged(String),
    /// The same, where it cannot be mended in place.
    #[error(
        "the store is damaged beyond a repair in place: {0}. Nothing was changed. Give `--from` a backup \
         that has the object, or make a new store with `tacit restore` or `tacit salvage`"
    )]
    BeyondRepair(String),
    /// The store's files were copied to a kind of place that keeps a log in another way.
    #[error(
        "this {to} holds a copy of a store that was in a {from}, and the two keep their logs in \
         different ways. Nothing was changed. Copy it back to a {from}. To move it from there, use \
         `tacit rebuild`"
    )]
    Copied {
        /// The kind of place that it was made in.
        from: &'static str,
        /// The kind that it is in.
        to: &'static str,
    },
    /// The store shows an older or different history than this machine has seen.
    #[error(
        "the store was rolled back or forked: this machine saw record {pinned} of its log, and \
         the store {found}. Put the current store back. To accept the loss instead, run \
         `tacit rebuild --accept-rollback`"
    )]
    RolledBack {
        /// The last record that this machine saw.
        pinned: u64,
        /// What the store shows.
        found: String,
    },
    /// The store's history does not include a fingerprint.
    #[error(
        "the history that this machine is shown does not include that fingerprint: it {0}. Check \
         that it was copied right, and is from this store. If so, the store was rolled back or \
         forked: stop serving at both sites, and see \"Rollback\" on the manual's page about security"
    )]
    Forked(String),
    /// Another writer has taken the log over.
    #[error("another server has taken this store over, and has all that was acknowledged here")]
    Fenced,
    /// Another writer kept moving the log while this one tried to catch up.
    #[error("another server is writing to this store. Stop it, or try again")]
    Contended,
    /// A process on this machine holds the store.
    #[error(
        "another tacit process on this machine is already serving this store. Stop it first, or \
         work through it: with a Redis client, its mount or its socket. `tacit serve --mount` serves \
         Redis clients and files together"
    )]
    Locked,
    /// There is no store at the location.
    #[error(
        "there is no store at {0}. Check the name, or make one with `tacit init` or `--create`"
    )]
    NoStore(String),
    /// A store exists where one was to be made.
    #[error("there is already a store at {0}. It was left as it is")]
    AlreadyStore(String),
    /// The location holds files under a store's names, but no header.
    #[error(
        "{location} holds {name} but no store header, so it is a damaged store or something \
         else. It was left as it is. Put the object `store` back, or choose an empty place"
    )]
    NotEmpty {
        /// The place.
        location: String,
        /// One thing that it holds.
        name: String,
    },
    /// The store that this machine knew at the location is gone.
    #[error(
        "{location} held store {id}, which is now missing. Check that the storage is mounted and \
         intact. To start anew there, run `tacit init`"
    )]
    Vanished {
        /// The place.
        location: String,
        /// The store that was there.
        id: String,
    },
    /// The location holds another store than this machine knew there.
    #[error(
        "{location} held store {id}, but now holds a different store. If you replaced it \
         yourself, delete {} and try again", memory.display()
    )]
    Replaced {
        /// The place.
        location: String,
        /// The store that was there.
        id: String,
        /// The file that remembers this.
        memory: PathBuf,
    },
    /// This machine has no key for the store.
    #[error(
        "the key to this store is missing: there is no {}. Copy it from the machine that made \
         the store, set TACIT_HOME to the folder that has it, or run `tacit key recover` with the \
         recovery key", .0.display()
    )]
    NoKey(PathBuf),
    /// The key does not open the store's header.
    #[error(
        "the key in {} does not open this store: it is the wrong key, or both the store's \
         header and its log were tampered with. Nothing was changed. `tacit key recover` makes a new key file", .0.display()
    )]
    WrongKey(PathBuf),
    /// The key file, the passphrase or the recovery key cannot be used.
    #[error("{0}")]
    Key(String),
    /// An object says that a later key than this machine has sealed it.
    #[error(
        "{0} is sealed with a later key than this machine has, or is damaged. After a rotation, run \
         `tacit key recover` here with the new recovery key"
    )]
    NewerKey(String),
    /// The place holds backups, where a store or nothing was wanted.
    #[error(
        "{0} holds backups, and was left as it is. They are never served: `tacit restore` makes a \
         store of one, in another place"
    )]
    Backups(String),
    /// The place holds no backup, or not the one that was wanted.
    #[error("there is no complete backup at {0}. Check the name, or take one with `tacit backup`")]
    NoBackup(String),
    /// A rebuild into the place was cut short.
    #[error(
        "{0} holds a restore, rebuild, salvage or import that has not finished. Run that command again, or \
         choose another place"
    )]
    Unfinished(String),
    /// The store was written in a format that this build does not know.
    #[error(
        "the store or its key file has format version {0}, which this build cannot read: it is \
         damaged, or needs a newer Tacit"
    )]
    Format(u16),
    /// A store cannot be one of a database's, or is not as that left it.
    #[error("{0}")]
    Spread(String),
    /// A site has another pace than the holder of a shared store.
    #[error(
        "the site that holds the store has another pace. Leave --pace out to follow it, or stop every site to change it"
    )]
    OtherPace,
    /// The trusted folder cannot be used.
    #[error("{0}")]
    Home(String),
    /// The index does not fit in memory, and the cache folder cannot keep the rest.
    #[error("{0}")]
    Cache(String),
}

/// The result of work on a store's log.
pub type Result<T> = std::result::Result<T, Error>;

impl Error {
    /// `what` passed its seal, but does not have the layout that it should.
    #[doc(hidden)]
    pub fn malformed(what: &str) -> Self {
        Self::Damaged(format!("{what} is malformed"))
    }

    /// `what` is not what was sealed.
    #[doc(hidden)]
    pub fn forged(what: &str) -> Self {
        Self::Damaged(format!("{what} fails authentication"))
    }

    /// A file in the trusted folder cannot be used.
    #[doc(hidden)]
    pub fn local(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::Home(format!("cannot {action} {}: {error}", path.display()))
    }
}

impl From<tacit_store::Error> for Error {
    fn from(error: tacit_store::Error) -> Self {
        match error {
            tacit_store::Error::NotFound(name) => Self::Damaged(format!("{name} is missing")),
            tacit_store::Error::Damaged(what) => Self::Damaged(what),
            error => Self::Store(error),
        }
    }
}
