//! The cluster as its owner sees it, from the one machine that has the master key.

mod backup;
mod check;
pub(crate) mod cut;
mod reader;
mod rebuild;
mod restore;

use std::sync::Arc;

use rand::RngExt;
use tacit_home::WriterLock;
use tacit_log::{Keys, MasterKey, Salt, StoreId, header};
use tacit_net::{Authority, Endpoint, Identity, Peer};
use tacit_store::Store;

pub use self::backup::Backup;
pub use self::check::Checked;
pub use self::rebuild::{Import, Resize};
pub use self::restore::ClusterBackups;
use crate::error::require;
use crate::layout::{ClusterLog, connect, prepare};
use crate::position::{PositionFile, Seen};
use crate::{Config, Error, Home, Layout, Location, NodeKey, Result, Rights, Settings, rights};

/// A cluster's store and master key. Every method blocks.
pub struct Owner {
    location: Location,
    store: Arc<dyn Store>,
    home: Home,
    master: Keys,
}

impl Owner {
    /// The name of the client that the owner's own gateways use.
    pub const ADMIN: &str = "admin";
    /// That client's rights.
    pub const ALL_RIGHTS: Rights =
        Rights { reads: true, writes: true, administers: true, has_grants: false };

    /// Makes a new cluster and its key. Fails if there is a store already.
    pub fn create(location: Location, home: Home, settings: Settings) -> Result<Self> {
        settings.shape()?;
        home.check_outside(&location)?;
        let (store, name, mut rng) = (connect(&location)?, location.to_string(), rand::rng());
        header::check_none(&*store, &name)?;
        prepare(&location)?;
        header::check_empty(&*store, &name).map_err(|error| match error {
            tacit_log::Error::NotEmpty { .. } => Error::Refused(format!(
                "{error}. If making a cluster here was interrupted, it holds no data: empty the place"
            )),
            error => error.into(),
        })?;
        header::probe(&*store, Salt::fresh(&mut rng))?;
        // The key is durable before anything that needs it, and the header comes last.
        let (id, key) = (StoreId(rng.random()), MasterKey::generate(&mut rng));
        home.add_store(id, &key)?;
        let owner = Self { location, store, home, master: Keys::new(id, &key) };
        owner.build_first(settings)?;
        header::write(&*owner.store, &owner.master, header::CLUSTER, &name)?;
        owner.home.remember(&owner.location.canonical(), id)?;
        Ok(owner)
    }

    /// Opens a cluster that exists. If there never was a store here, that is `NoStore`.
    pub fn open(location: Location, home: Home) -> Result<Self> {
        home.check_outside(&location)?;
        let store = connect(&location)?;
        let (master, settings) = home.unlock(&*store, &location)?;
        require!(
            settings == header::CLUSTER,
            "the store at {location} is not a cluster's. Use `tacit serve` for it, or choose another place"
        );
        Ok(Self { location, store, home, master })
    }

    /// The store.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The trusted folder.
    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Where the master key is.
    pub fn key_path(&self) -> std::path::PathBuf {
        self.home.key_path(self.master.id())
    }

    /// The current sizes.
    pub fn layout(&self) -> Result<Layout> {
        self.read_log()?.layout()
    }

    fn read_log(&self) -> Result<ClusterLog> {
        let log = ClusterLog::read(&*self.store, &self.node_key())?;
        log.chain.check_all(self.home.pin(self.master.id()).load()?.as_slice())?;
        Ok(log)
    }

    /// What each gateway on this machine has seen of the shards.
    fn seen(&self) -> Result<Seen> {
        let files = PositionFile::all(&self.home, self.master.id())?;
        Ok(Seen(files.iter().map(PositionFile::load).collect::<Result<_>>()?))
    }

    /// Fails if the shards of `layout` have been replaced, and so may have gone under a reader.
    fn require_current(&self, layout: Layout) -> Result<()> {
        require!(
            self.layout()? == layout,
            "an import or a reshard ended meanwhile. Run this again"
        );
        Ok(())
    }

    /// Keeps this machine's other processes from running or rebuilding the cluster.
    pub(crate) fn lock(&self) -> Result<WriterLock> {
        Ok(self.home.lock(self.master.id())?)
    }

    /// The key that balancers and shards share.
    pub fn node_key(&self) -> NodeKey {
        NodeKey::of_master(&self.master)
    }

    pub(crate) fn authority(&self) -> Result<Authority> {
        Ok(Authority::new(&self.master.derive("authority", b""), &self.master.id().to_string())?)
    }

    /// A config with no addresses yet, and no attestation.
    pub fn config(&self) -> Result<Config> {
        let layout = self.layout()?;
        Ok(Config {
            id: self.master.id().0,
            store: self.location.resolved().to_string(),
            value_size: layout.settings.value_size,
            balancers: Vec::new(),
            shards: Vec::new(),
            patience_ms: Config::patience_for(layout.shape().shard_bytes()),
            banned: Vec::new(),
            key: self.node_key().fingerprint(),
            authority: self.authority()?.certificate().to_owned(),
            attestation: None,
        })
    }

    /// Whether `config` is for this cluster.
    pub fn owns(&self, config: &Config) -> bool {
        config.id() == self.master.id() && config.key == self.node_key().fingerprint()
    }

    /// An endpoint with a new certificate, which is kept in no file.
    pub(crate) fn endpoint(&self, config: &Config, peer: &Peer) -> Result<Endpoint> {
        config.endpoint(Identity::from_pem(&self.authority()?.issue(peer)?)?)
    }

    /// The same for a client.
    pub fn client(&self, config: &Config, name: &str, rights: Rights) -> Result<Endpoint> {
        self.endpoint(config, &rights::peer(name, rights)?)
    }
}
