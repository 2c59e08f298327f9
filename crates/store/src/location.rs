//! Where a store is, as a user names it.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;

#[cfg(feature = "daemon")]
use crate::RemoteStore;
use crate::cloud::providers::profile_endpoint;
use crate::{Billing, CloudStore, DirectoryStore, Error, Observed, Result, Retrying, Store};

/// The port of a `tacit://` address that names none.
pub const DEFAULT_PORT: u16 = 7379;
/// The store of a daemon that an address with no path means.
const DEFAULT_NAME: &str = "default";

/// A directory, or an `s3://`, `gs://`, `az://` or `tacit://` address.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Location {
    /// A directory.
    Directory(PathBuf),
    /// A prefix in a cloud bucket or container.
    Cloud {
        /// `s3`, `gs` or `az`.
        scheme: String,
        /// The bucket or container.
        bucket: String,
        /// The prefix, with no slash at either end.
        prefix: String,
    },
    /// A store behind a `tacit store` daemon. Connecting to it needs the cargo feature `daemon`.
    Remote {
        /// The daemon's host and port.
        address: String,
        /// Which of its stores, with no slash at either end.
        path: String,
    },
}

impl Location {
    /// Connects to the store, which need not exist yet. Cloud settings come from the environment,
    /// and a daemon's access file from the folder `access`. It rides out passing errors.
    #[doc(hidden)]
    pub fn connect(&self, access: &Path) -> Result<Arc<dyn Store>> {
        self.connect_billed(access, &Billing::default())
    }

    /// The same, with every try of every request added to `billing`.
    #[doc(hidden)]
    pub fn connect_billed(&self, access: &Path, billing: &Billing) -> Result<Arc<dyn Store>> {
        let store: Arc<dyn Store> = match self {
            Self::Directory(path) => Arc::new(DirectoryStore::new(path)),
            Self::Cloud { scheme, bucket, prefix } => {
                let variables = std::env::vars_os();
                let store = CloudStore::connect_billed(scheme, bucket, prefix, variables, billing);
                return Ok(Arc::new(store?));
            }
            #[cfg(feature = "daemon")]
            Self::Remote { address, path } => {
                Arc::new(RemoteStore::connect(address, path, access)?)
            }
            #[cfg(not(feature = "daemon"))]
            Self::Remote { .. } => return Err(self.needs_daemon(access)),
        };
        let tally = Arc::new(billing.tally(self.provider()));
        Ok(Arc::new(Retrying(Arc::new(Observed::new(store, tally)))))
    }

    /// The name of its prices: `directory`, `daemon`, or a cloud's scheme.
    #[doc(hidden)]
    pub fn provider(&self) -> &str {
        match self {
            Self::Directory(_) => "directory",
            Self::Cloud { scheme, .. } => scheme,
            Self::Remote { .. } => "daemon",
        }
    }

    /// Makes the directory for a new store. A cloud prefix needs no making.
    #[doc(hidden)]
    pub fn prepare(&self, access: &Path) -> Result<()> {
        match self {
            Self::Directory(path) => DirectoryStore::new(path).prepare(),
            Self::Cloud { .. } => Ok(()),
            #[cfg(feature = "daemon")]
            Self::Remote { address, path } => {
                RemoteStore::connect(address, path, access)?.prepare()
            }
            #[cfg(not(feature = "daemon"))]
            Self::Remote { .. } => Err(self.needs_daemon(access)),
        }
    }

    #[cfg(any(test, not(feature = "daemon")))]
    fn needs_daemon(&self, _access: &Path) -> Error {
        Error::Refused(format!(
            "this program was built without the client for {self}. Turn on the cargo feature `daemon` of tacit-db"
        ))
    }

    /// A store of its own inside this one, at the relative path `name`.
    #[doc(hidden)]
    pub fn child(&self, name: &str) -> Self {
        let mut child = self.clone();
        match &mut child {
            Self::Directory(path) => path.push(name),
            Self::Cloud { prefix, .. } | Self::Remote { path: prefix, .. } => {
                *prefix = format!("{prefix}/{name}").trim_start_matches('/').to_owned()
            }
        }
        child
    }

    /// Whether `path` lies inside this store.
    #[doc(hidden)]
    pub fn contains(&self, path: &Path) -> bool {
        matches!(self, Self::Directory(root) if resolve(path).starts_with(resolve(root)))
    }

    /// Whether deleting one of the two would delete the other.
    #[doc(hidden)]
    pub fn overlaps(&self, other: &Self) -> bool {
        let [a, b] = [self, other].map(|it| PathBuf::from(it.resolved().to_string()));
        a.starts_with(&b) || b.starts_with(&a)
    }

    /// The same place, by a name that does not depend on the working directory.
    #[doc(hidden)]
    pub fn resolved(&self) -> Self {
        match self {
            Self::Directory(path) => Self::Directory(resolve(path)),
            other => other.clone(),
        }
    }

    /// One spelling for all the ways to name this place.
    #[doc(hidden)]
    pub fn canonical(&self) -> String {
        match self {
            Self::Directory(_) | Self::Remote { .. } => self.resolved().to_string(),
            Self::Cloud { scheme, .. } => {
                // Two services may each have a bucket of one name.
                let services: &[&str] = match scheme.as_str() {
                    "s3" => &["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"],
                    "az" => &["AZURE_STORAGE_ACCOUNT_NAME"],
                    _ => &[],
                };
                let in_profile =
                    || (scheme == "s3").then(|| profile_endpoint(std::env::vars_os())).flatten();
                match services.iter().find_map(|name| std::env::var(name).ok()).or_else(in_profile)
                {
                    Some(service) => format!("{self} at {}", service.trim_end_matches('/')),
                    None => self.to_string(),
                }
            }
        }
    }
}

/// Makes a path absolute, and follows links as far as it exists.
fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let resolved = path.ancestors().find_map(|known| {
        let rest = path.strip_prefix(known).ok()?;
        Some(known.canonicalize().ok()?.components().chain(rest.components()).collect())
    });
    resolved.unwrap_or(path)
}

impl FromStr for Location {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let refuse = |why: &str| {
            Err(Error::Refused(format!(
                "{why}: a store is a directory, s3://bucket/prefix, gs://bucket/prefix, \
                 az://container/prefix or tacit://host:port/name"
            )))
        };
        let Some((scheme, rest)) = text.split_once("://") else {
            return match text {
                "" => refuse("the name is empty"),
                path => Ok(Self::Directory(path.into())),
            };
        };
        let scheme = scheme.to_ascii_lowercase();
        let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
        let prefix = prefix.trim_matches('/').to_owned();
        if scheme == "tacit" {
            return remote(bucket, prefix).or_else(refuse);
        }
        if !["s3", "gs", "az"].contains(&scheme.as_str()) {
            return refuse(&format!("{scheme}:// is not a kind of store"));
        }
        if bucket.is_empty() {
            return refuse("the address names no bucket");
        }
        Ok(Self::Cloud { scheme, bucket: bucket.to_owned(), prefix })
    }
}

fn remote(address: &str, path: String) -> std::result::Result<Location, &'static str> {
    let parsed = address.parse::<http::uri::Authority>().ok();
    let host = parsed.as_ref().map(|parsed| parsed.host()).filter(|host| !host.is_empty());
    let rest = host.and_then(|host| address.strip_prefix(host));
    let port = match rest.ok_or("the address names no host")? {
        "" => Some(DEFAULT_PORT),
        rest => rest.strip_prefix(':').and_then(|port| port.parse().ok()),
    };
    let (host, port) = host.zip(port).ok_or("the port is not a number up to 65535")?;
    let path = if path.is_empty() { DEFAULT_NAME.to_owned() } else { path };
    if !is_plain_path(&path) {
        return Err(
            "a daemon's stores are named with letters, digits, -, _, . and /, and no part starts with a dot",
        );
    }
    Ok(Location::Remote { address: format!("{}:{port}", host.to_ascii_lowercase()), path })
}

/// Whether this can be one step of a path, on any system and in any message.
pub(crate) fn is_plain_word(word: &str) -> bool {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte);
    (1..=128).contains(&word.len()) && !word.starts_with('.') && word.bytes().all(is_plain)
}

/// Whether this relative path stays inside the folder that it starts from.
pub(crate) fn is_plain_path(path: &str) -> bool {
    path.len() <= 1024 && path.split('/').all(is_plain_word)
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(path) => path.display().fmt(f),
            Self::Cloud { scheme, bucket, prefix } => write!(f, "{scheme}://{bucket}/{prefix}"),
            Self::Remote { address, path } => write!(f, "tacit://{address}/{path}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_place_agree() {
        let root = tempfile::tempdir().unwrap();
        std::os::unix::fs::symlink(root.path(), root.path().join("link")).unwrap();
        let name = |tail: &str| Location::Directory(root.path().join(tail)).canonical();
        let before = name("vault");
        assert_eq!(name("link/./vault/"), before);
        std::fs::create_dir(root.path().join("vault")).unwrap();
        assert_eq!(name("vault"), before);
        assert_eq!("S3://b/p/".parse::<Location>(), "s3://b/p".parse());
        assert_eq!("TACIT://Host".parse::<Location>(), "tacit://host:7379/default/".parse());
        assert_eq!(
            "tacit://[::1]/a".parse::<Location>().unwrap().to_string(),
            "tacit://[::1]:7379/a"
        );
    }

    /// The workspace's tests have the feature. `cargo test -p tacit-store` runs this without it.
    #[test]
    fn a_build_without_the_daemon_names_the_feature() {
        let (location, access) =
            ("tacit://localhost/a".parse::<Location>().unwrap(), Path::new(""));
        let error = location.needs_daemon(access);
        assert!(matches!(&error, Error::Refused(why) if why.contains("cargo feature `daemon`")));
        if !cfg!(feature = "daemon") {
            assert_eq!(location.connect(access).err(), Some(error.clone()));
            assert_eq!(location.prepare(access), Err(error));
        }
    }

    #[test]
    fn addresses_that_name_no_store_are_refused() {
        let daemons = ["tacit://", "tacit://:1", "tacit://h:x", "tacit://u@h", "tacit://h/../a"];
        for text in ["", "ftp://host/x", "s3://", "s3:///prefix"].into_iter().chain(daemons) {
            assert!(matches!(text.parse::<Location>(), Err(Error::Refused(_))), "{text}");
        }
    }
}
