//! A store's place, with the trusted folder that has its key: making it, unlocking it, and keeping
//! servers away from it.

use std::sync::Arc;

use rand::RngExt;
use tacit_epoch::{Identity, Layout, Summary, system_rng};
use tacit_home::{Freshness, Home, WriterLock};
use tacit_kv::{Error, Result};
use tacit_log::{Keys, Manifest, MasterKey, Salt, StoreId, Striped, decode, encode, header};
use tacit_store::{Billing, Location, Observed, Observer, Store};

/// A store that need not exist yet. Every method blocks.
#[derive(Clone)]
pub struct Repository {
    /// Where it is.
    pub location: Location,
    /// The trusted folder with its key and pin.
    pub home: Home,
    /// The way to it.
    pub store: Arc<dyn Store>,
    /// What all the connections that come from it have asked of their providers.
    pub billing: Billing,
}

impl Repository {
    /// Connects to a place.
    pub fn new(location: Location, home: Home) -> Result<Self> {
        home.check_outside(&location)?;
        let billing = Billing::default();
        Ok(Self {
            store: location.connect_billed(&home.access(), &billing)?,
            location,
            home,
            billing,
        })
    }

    /// The same, with an observer before its store.
    pub fn observed(&self, observer: Arc<dyn Observer>) -> Self {
        Self { store: Arc::new(Observed::new(Arc::clone(&self.store), observer)), ..self.clone() }
    }

    /// The same, on a connection of its own.
    pub fn reconnect(&self) -> Result<Self> {
        let store = self.location.connect_billed(&self.home.access(), &self.billing)?;
        Ok(Self { store, ..self.clone() })
    }

    /// The first store, and through it the others.
    pub fn stores(&self, keys: &Arc<Keys>, layout: &Layout) -> Arc<Striped> {
        let (first, access) = (Arc::clone(&self.store), self.home.access());
        let billing = self.billing.clone();
        let connect =
            Box::new(move |location: &Location| location.connect_billed(&access, &billing));
        Arc::new(Striped::new(first, Arc::clone(keys), layout.geometry.slot_bytes(), connect))
    }

    /// Makes a new store and its key. Fails if there is a store already.
    pub fn create(&self, layout: &Layout) -> Result<StoreId> {
        let name = self.location.to_string();
        header::check_none(&*self.store, &name)?;
        self.location.prepare(&self.home.access())?;
        header::check_empty(&*self.store, &name)?;
        let mut rng = system_rng()?;
        header::probe(&*self.store, Salt::fresh(&mut rng))?;
        // The key is durable before anything that needs it.
        let (id, key) = (StoreId(rng.random()), MasterKey::generate(&mut rng));
        self.home.add_store(id, &key)?;
        header::write(&*self.store, &Keys::new(id, &key), &encode(layout), &name)?;
        self.home.remember(&self.location.canonical(), id)?;
        Ok(id)
    }

    /// The keys, and the layout that the store began with.
    pub fn unlock(&self) -> Result<(Arc<Keys>, Layout)> {
        let (keys, settings) = self.home.unlock(&*self.store, &self.location)?;
        self.refuse_cluster(&settings)?;
        Ok((Arc::new(keys), decode(&settings, "the header")?))
    }

    pub(crate) fn refuse_cluster(&self, settings: &[u8]) -> Result<()> {
        if settings == header::CLUSTER {
            let location = &self.location;
            return Err(Error::Refused(format!(
                "the store at {location} is a cluster's, which only `tacit cluster`, `key`, `backup`, `check` and `restore` work on"
            )));
        }
        Ok(())
    }

    /// All the stores as one, and what reading them needs.
    pub(crate) fn reader(&self) -> Result<(Arc<Striped>, Identity)> {
        let (keys, layout) = self.unlock()?;
        let (stores, pins) = (self.stores(&keys, &layout), self.home.pins(keys.id())?);
        Ok((stores, Identity { spill: self.home.spill(keys.id()), keys, layout, pins }))
    }

    /// The same, once a live writer has had the chance to vouch for the log.
    pub(crate) fn fresh_reader(&self) -> Result<(Arc<Striped>, Identity, Freshness)> {
        let (stores, mut identity) = self.reader()?;
        let freshness = self.refresh_pins(&identity.keys)?;
        identity.pins = self.home.pins(identity.keys.id())?;
        Ok((stores, identity, freshness))
    }

    /// [`Home::refresh_pins`].
    pub fn refresh_pins(&self, keys: &Arc<Keys>) -> Result<Freshness> {
        Ok(self.home.refresh_pins(&*self.store, keys, Salt::fresh(&mut system_rng()?)))
    }

    /// Makes the place of a new store, and returns the bytes that it has room for, if there is a limit.
    pub fn prepare(&self) -> Result<Option<u64>> {
        self.location.prepare(&self.home.access())?;
        Ok(self.store.room()?)
    }

    /// The layout at the highest manifest. A live writer may collect that at any moment, and whoever
    /// reads the log reports real damage, so the first layout stands in for one that cannot be read.
    pub fn latest_layout(&self, keys: &Keys, first: Layout) -> Layout {
        let manifest = Manifest::highest(&*self.store, keys);
        manifest.and_then(|it| Summary::of(&it, first.clone())).map_or(first, |it| it.layout)
    }

    /// Refuses two places of which one is inside the other.
    pub fn check_apart(&self, other: &Self) -> Result<()> {
        let (a, b) = (&self.location, &other.location);
        let why =
            || Error::Refused(format!("{b} overlaps {a}, so losing one would lose the other"));
        (!a.overlaps(b)).then_some(()).ok_or_else(why)
    }

    /// Keeps this machine from starting a server, and says whether the last one is known to have ended.
    fn probe_server(&self) -> Result<(WriterLock, tacit_log::Result<()>)> {
        let (keys, salt) = (self.unlock()?.0, Salt::fresh(&mut system_rng()?));
        Ok((self.home.lock(keys.id())?, self.home.check_no_writer(&*self.store, &keys, salt)))
    }

    /// For whoever is to take the log over. It also refuses a log that is damaged or rolled back.
    pub fn ensure_no_server(&self) -> Result<WriterLock> {
        let (lock, has_ended) = self.probe_server()?;
        Ok(has_ended.map(|()| lock)?)
    }

    /// Refuses a store whose server answers from any machine, and keeps this machine from starting one.
    pub fn exclude_servers(&self) -> Result<WriterLock> {
        match self.probe_server()? {
            (_, Err(error @ tacit_log::Error::Contended)) => Err(error.into()),
            // A store that is damaged, rolled back or read-only must still give its data back.
            (lock, _) => Ok(lock),
        }
    }
}
