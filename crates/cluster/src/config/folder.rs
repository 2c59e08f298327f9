//! The folder that `tacit cluster init` writes: the config, and a subfolder for each role's secrets.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use tacit_home::write_private;
use tacit_net::{Endpoint, Identity, Peer};
use zeroize::Zeroizing;

use crate::error::require;
use crate::{Config, Error, NodeKey, Owner, Result, Rights, Role, rights};

const CONFIG: &str = "cluster.toml";
const KEY: &str = "shards/key";
/// In the owner's trusted folder, once a config has asked for attestation.
const ATTESTED: &str = "attested";

/// A cluster's folder, of which each machine needs only the config and its own files.
pub struct Folder(pub PathBuf);

fn at(path: &Path, cause: impl Display) -> Error {
    Error::Refused(format!("{}: {cause}", path.display()))
}

impl Folder {
    /// A small text file's contents, without a byte-order mark.
    pub fn read(path: &Path) -> Result<Zeroizing<String>> {
        tacit_net::read_text(path).map_err(Error::Refused)
    }

    /// Where the config is.
    pub fn config_path(&self) -> PathBuf {
        self.0.join(CONFIG)
    }

    /// Reads the config.
    pub fn config(&self) -> Result<Config> {
        let (path, text) = (self.config_path(), Self::read(&self.config_path())?);
        let config: Config = toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().unwrap_or_default().start);
            let line = 1 + before.filter(|&byte| byte == b'\n').count();
            at(&path, format_args!("line {line}: {}", error.message()))
        })?;
        config.check().map_err(|error| at(&path, error))?;
        Ok(config)
    }

    fn node_path(&self, role: Role, index: usize) -> PathBuf {
        self.0.join(format!("{role}s/{index}.pem"))
    }

    /// Where a client's certificate and key are.
    pub fn client_path(&self, name: &str) -> PathBuf {
        self.0.join(format!("clients/{name}.pem"))
    }

    fn endpoint(
        config: &Config,
        path: &Path,
        is_right: impl Fn(&Peer) -> bool,
    ) -> Result<Endpoint> {
        let identity = Identity::from_pem(&Self::read(path)?).map_err(|error| at(path, error))?;
        if !is_right(identity.peer()) {
            let name = &identity.peer().name;
            return Err(at(path, format_args!("this is the certificate of {name:?}")));
        }
        config.endpoint(identity).map_err(|error| at(path, error))
    }

    /// The endpoint of a node whose host is trusted.
    pub fn node(&self, config: &Config, role: Role, index: usize) -> Result<Endpoint> {
        Self::endpoint(config, &self.node_path(role, index), |peer| {
            *peer == Peer::node(role.name(index))
        })
    }

    /// A client's endpoint.
    pub fn client(&self, config: &Config, name: &str) -> Result<Endpoint> {
        Self::endpoint(config, &self.client_path(name), |peer| !peer.is_node())
    }

    /// The key of a shard whose host is trusted.
    pub fn key(&self, config: &Config) -> Result<NodeKey> {
        let path = self.0.join(KEY);
        let secret = Zeroizing::new(hex::decode(Self::read(&path)?.trim()).unwrap_or_default());
        config.recognise(&secret).ok_or_else(|| at(&path, "this is not the cluster's key"))
    }

    /// Writes the config. Unless the nodes attest, it writes their certificates and key too.
    pub fn write(&self, owner: &Owner, config: &Config) -> Result<()> {
        let (home, id) = (owner.home(), config.id());
        if config.attestation.is_some() {
            home.save_note(id, ATTESTED, b"")?;
        } else {
            require!(
                home.note(id, ATTESTED)?.is_none(),
                "this cluster's nodes attest, so their key goes into no file. Give the --dir that \
                 has its config, or --measurement again. To trust their hosts instead, delete {}",
                home.file(id, ATTESTED).display()
            );
            let authority = owner.authority()?;
            for role in [Role::Balancer, Role::Shard] {
                for index in 0..config.addresses(role).len() {
                    let text = authority.issue(&Peer::node(role.name(index)))?;
                    write_private(&self.node_path(role, index), text.as_bytes())?;
                }
            }
            let digits = Zeroizing::new(hex::encode(owner.node_key().secret()) + "\n");
            write_private(&self.0.join(KEY), digits.as_bytes())?;
        }
        let text =
            toml::to_string_pretty(config).map_err(|error| at(&self.config_path(), error))?;
        Ok(write_private(&self.config_path(), text.as_bytes())?)
    }

    /// Writes a certificate for a client.
    pub fn add_client(&self, owner: &Owner, name: &str, rights: Rights) -> Result<()> {
        let text = owner.authority()?.issue(&rights::peer(name, rights)?)?;
        Ok(write_private(&self.client_path(name), text.as_bytes())?)
    }
}
