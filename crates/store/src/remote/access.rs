//! Whom a daemon admits, and the access files that prove it.
//!
//! The daemon is its own certificate authority. It keeps an empty file for each client, which is
//! admitted for as long as that exists.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use rand::RngExt;
use tacit_net::{Authority, Endpoint, Identity, Peer, Trust};
use zeroize::Zeroizing;

use super::{DAEMON, TIME_LIMIT};
use crate::location::is_plain_word;
use crate::{DirectoryStore, Error, Result, Store};

const SEED: &str = "authority";
const CLIENTS: &str = "clients";
const ROLE: &str = "client";
const CERTIFICATE: &str = "-----BEGIN CERTIFICATE-----";

fn refused(error: tacit_net::Error) -> Error {
    Error::Refused(error.to_string())
}

/// A daemon's folder, as far as it says which clients are admitted.
pub struct AccessControl {
    folder: PathBuf,
    authority: Authority,
}

impl AccessControl {
    /// Opens a daemon's folder. It makes nothing, so a disk that is not mounted stays an error.
    pub fn open(folder: &Path) -> Result<Self> {
        let (path, shown) = (folder.join(SEED), folder.display());
        let seed = Zeroizing::new(fs::read(&path).map_err(|error| {
            Error::Refused(match error.kind() {
                ErrorKind::NotFound => format!(
                    "{shown} is no daemon's folder. Check that its disk is mounted, or make it one \
                     by admitting a first client: tacit store {shown} --admit NAME"
                ),
                _ => format!("cannot read {}: {error}", path.display()),
            })
        })?);
        let seed = seed.as_slice().try_into().map_err(|_| {
            Error::Refused(format!(
                "{} is damaged. Restore it, or delete it and admit every client again",
                path.display()
            ))
        })?;
        let authority = Authority::new(seed, "tacit store").map_err(refused)?;
        Ok(Self { folder: folder.to_owned(), authority })
    }

    /// Admits one more client, and returns its access file. The first one makes the folder.
    pub fn admit(folder: &Path, name: &str) -> Result<Zeroizing<String>> {
        if !is_plain_word(name) || name.len() > 48 {
            return Err(Error::Refused(format!(
                "{name:?} cannot name a client: use up to 48 letters, digits, -, _ and ., with no dot first"
            )));
        }
        let (files, mut rng) = (DirectoryStore::new(folder), rand::rng());
        files.prepare()?;
        match files.create(SEED, Bytes::from_owner(Zeroizing::new(rng.random::<[u8; 32]>()))) {
            Err(Error::Exists(_)) => {}
            made => made?,
        }
        // The number keeps a revoked certificate out when its name is admitted again.
        let (access, name) = (Self::open(folder)?, format!("{name}-{:08x}", rng.random::<u32>()));
        files.create(&format!("{CLIENTS}/{name}"), Bytes::new())?;
        let note = format!("Secret. It gives {name} access to a tacit store daemon.\n");
        let identity =
            access.authority.issue(&Peer { name, role: ROLE.into() }).map_err(refused)?;
        Ok(Zeroizing::new([&note, identity.as_str(), access.authority.certificate()].concat()))
    }

    /// The folder that holds the stores.
    pub(super) fn stores(&self) -> PathBuf {
        self.folder.join("stores")
    }

    /// The daemon's side of a connection.
    pub(super) fn endpoint(&self) -> Result<Endpoint> {
        let own = self.authority.issue(&Peer::node(DAEMON)).map_err(refused)?;
        endpoint(&own, self.authority.certificate()).map_err(refused)
    }

    pub(super) fn check(&self, Peer { name, role }: &Peer) -> Result<()> {
        if role == ROLE && is_plain_word(name) && self.folder.join(CLIENTS).join(name).exists() {
            return Ok(());
        }
        Err(Error::Refused(format!("it no longer admits {name}")))
    }
}

fn endpoint(identity: &str, authority: &str) -> tacit_net::Result<Endpoint> {
    let (identity, trust) = (Identity::from_pem(identity)?, Trust::new(authority)?);
    trust.check(&identity)?;
    Ok(Endpoint { identity, trust, patience: TIME_LIMIT })
}

/// A client's side of a connection, from its file in the folder `access`.
pub(super) fn client_endpoint(access: &Path, address: &str) -> Result<Endpoint> {
    let path = access.join(format!("{}.pem", address.replace(':', "-")));
    let refuse = |why: &dyn std::fmt::Display| {
        Error::Refused(format!(
            "cannot use the access file {}: {why}. On the daemon's machine, `tacit store DIR \
             --admit NAME` prints one",
            path.display()
        ))
    };
    let text = Zeroizing::new(fs::read_to_string(&path).map_err(|error| refuse(&error))?);
    let (identity, authority) = text.split_at(text.rfind(CERTIFICATE).unwrap_or(0));
    endpoint(identity, authority).map_err(|error| refuse(&error))
}
