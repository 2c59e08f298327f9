//! The config file: TLS, users and the audit log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use serde::Deserialize;
use tacit_db::Location;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{self, ServerConfig};
use toml::Spanned;

use super::audit::AuditLog;
use super::config_file::ConfigFile;
use super::password::Password;
use super::users::{Patterns, User, Users};
use crate::protocol::event_classes::EventClasses;

/// Whom a server lets in, and how. The default has no TLS, no users and no audit log.
#[derive(Clone)]
pub struct Config {
    /// How many connections may be open at once.
    pub max_clients: usize,
    /// How many bytes all their unread replies, and the requests behind those, may take.
    pub max_backlog: usize,
    /// How soon a pipeline that may write is answered. Common clients send it again after 5 s.
    pub reply_limit: Duration,
    /// How long a client has for its TLS handshake, and then again to log in.
    pub login_limit: Duration,
    /// The keyspace notifications that are published, until CONFIG SET changes that.
    pub keyspace_events: EventClasses,
    pub(crate) tls: Option<TlsAcceptor>,
    pub(crate) users: Option<Arc<Users>>,
    pub(crate) audit: Option<Arc<AuditLog>>,
    /// A hash of the users and their rights, and of whether there is an audit log.
    pub(crate) policy: [u8; 32],
}

impl Default for Config {
    fn default() -> Config {
        let login_limit = Duration::from_secs(60);
        Config {
            max_clients: 10_000,
            max_backlog: 512 << 20,
            reply_limit: Duration::from_millis(2500),
            login_limit,
            keyspace_events: EventClasses::default(),
            tls: None,
            users: None,
            audit: None,
            policy: File::default().policy(),
        }
    }
}

impl Config {
    /// Takes `[tls]`, `[users]` and `[audit]` for a server of `store`, and opens the files that they
    /// name. The file's other keys are for the caller to check.
    ///
    /// # Errors
    ///
    /// The message is one line that names the file and the line at fault, and holds no password.
    pub fn load(source: &ConfigFile, store: &Location) -> io::Result<Config> {
        let file: File =
            toml::from_str(&source.text).map_err(|error| source.syntax_fault(&error))?;
        Ok(Config {
            policy: file.policy(),
            tls: file.tls.map(|tls| source.tls(&tls)).transpose()?,
            users: file.users.map(|users| source.users(users)).transpose()?.map(Arc::new),
            audit: file.audit.map(|audit| source.audit(&audit, store)).transpose()?.map(Arc::new),
            ..Config::default()
        })
    }

    /// Whether clients must log in.
    pub fn has_users(&self) -> bool {
        self.users.is_some()
    }

    /// Whether connections are encrypted.
    pub fn has_tls(&self) -> bool {
        self.tls.is_some()
    }

    /// The audit log, for rotating it.
    pub fn audit_log(&self) -> Option<Arc<AuditLog>> {
        self.audit.clone()
    }
}

type UserTables = BTreeMap<Spanned<String>, UserTable>;

#[derive(Default, Deserialize)]
struct File {
    tls: Option<TlsTable>,
    users: Option<UserTables>,
    audit: Option<AuditTable>,
}

impl File {
    fn policy(&self) -> [u8; 32] {
        let users = self.users.iter().flatten().map(
            |(name, UserTable { password, keys, channels, read_only })| {
                (name.get_ref(), password.get_ref(), keys, channels, read_only)
            },
        );
        let text = serde_json::json!([users.collect::<Vec<_>>(), self.audit.is_some()]).to_string();
        let hash = ::aws_lc_rs::digest::digest(&::aws_lc_rs::digest::SHA256, text.as_bytes());
        std::array::from_fn(|at| hash.as_ref()[at])
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with `certificate` and `key`")]
struct TlsTable {
    certificate: Spanned<PathBuf>,
    key: Spanned<PathBuf>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as [users.NAME], with a `password`")]
struct UserTable {
    password: Spanned<String>,
    keys: Option<Vec<String>>,
    channels: Option<Vec<String>>,
    #[serde(default)]
    read_only: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `path`")]
struct AuditTable {
    path: Spanned<PathBuf>,
}

impl ConfigFile {
    fn resolve(&self, path: &Spanned<PathBuf>) -> io::Result<PathBuf> {
        if path.get_ref().as_os_str().is_empty() {
            return Err(self.fault(path.span(), "the path is empty"));
        }
        std::path::absolute(self.path.parent().unwrap_or(&self.path).join(path.get_ref()))
    }

    /// Reads the PEM file at `path`, which must hold `what`.
    fn pem<T>(
        &self,
        path: &Spanned<PathBuf>,
        what: &str,
        parse: impl Fn(&[u8]) -> Option<T>,
    ) -> io::Result<T> {
        let file = self.resolve(path)?;
        let text = tacit_net::read_text(&file).map_err(|cause| self.fault(path.span(), cause))?;
        parse(text.as_bytes()).ok_or_else(|| {
            self.fault(path.span(), format_args!("{} holds no {what} in PEM form", file.display()))
        })
    }

    fn tls(&self, table: &TlsTable) -> io::Result<TlsAcceptor> {
        let chain = self.pem(&table.certificate, "certificate", |text| {
            let chain: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(text).collect();
            chain.ok().filter(|chain| !chain.is_empty())
        })?;
        let key = self.pem(&table.key, "unencrypted private key", |text| {
            PrivateKeyDer::from_pem_slice(text).ok()
        })?;
        let config = ServerConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()))
            .with_safe_default_protocol_versions()
            .and_then(|builder| builder.with_no_client_auth().with_single_cert(chain, key))
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => {
                    self.fault(table.key.span(), "this is not the key of the first certificate")
                }
                rustls::Error::InvalidCertificate(_) => self.fault(table.certificate.span(), error),
                _ => self.fault(table.key.span(), error),
            })?;
        Ok(Arc::new(config).into())
    }

    fn users(&self, tables: UserTables) -> io::Result<Users> {
        if tables.is_empty() {
            let path = self.path.display();
            return Err(io::Error::other(format!("{path}: [users] has no [users.NAME] under it")));
        }
        let users = tables.into_iter().map(|(name, table)| self.user(&name, table));
        users.collect::<io::Result<_>>().map(Users::new)
    }

    fn user(&self, name: &Spanned<String>, table: UserTable) -> io::Result<User> {
        let UserTable { password, keys, channels, read_only } = table;
        let text = name.get_ref();
        if text.is_empty() || text.contains(|c: char| c.is_whitespace() || c.is_control()) {
            return Err(self.fault(name.span(), "a user's name is one word"));
        }
        Ok(User {
            name: text.clone(),
            password: Password::parse(password.get_ref())
                .map_err(|cause| self.fault(password.span(), cause))?,
            patterns: Patterns::new(keys.as_ref()),
            channels: Patterns::new(channels.as_ref().or(keys.as_ref())),
            read_only,
        })
    }

    fn audit(&self, table: &AuditTable, store: &Location) -> io::Result<AuditLog> {
        let path = self.resolve(&table.path)?;
        let refuse = |cause: &dyn Display| {
            let path = path.display();
            self.fault(
                table.path.span(),
                format_args!("cannot keep the audit log in {path}: {cause}"),
            )
        };
        if store.contains(&path) {
            return Err(refuse(&"it is inside the store, where the provider could read it"));
        }
        // An audit log starts with a JSON object, and the server's other files never do.
        let mut first = [b'{'];
        if path.is_file() {
            fs::File::open(&path).and_then(|file| file.read_at(&mut first, 0)).ok();
        }
        if !matches!(first, [b'{' | 0]) {
            return Err(refuse(&"the file holds something else"));
        }
        AuditLog::open(path.clone()).map_err(|error| refuse(&error))
    }
}
