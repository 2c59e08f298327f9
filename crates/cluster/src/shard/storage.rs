//! One shard's store, and its snapshots: a piece for each bin, and then a manifest that names them.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use parking_lot::Mutex;
use tacit_admin::bootstrap;
use tacit_batch::Table;
use tacit_epoch::Clock;
use tacit_log::{
    Appender, Chain, Collection, Durable, Error, Garbage, Keys, Kind, Manifest, Mark, ObjectId,
    PIECES, Pin, Salt, decode, encode,
};
use tacit_oblivious::Rows;
use tacit_store::Store;

use crate::layout::{connect, shard_location};
use crate::{Layout, Location, NodeKey, Result};

/// The pieces that are fetched at once.
const PARALLEL_PIECES: usize = 8;

/// A sender's last batch, from which a duplicate is answered.
#[derive(Clone, BorshSerialize, BorshDeserialize)]
pub struct LastBatch {
    /// The batch's incarnation and sequence.
    pub name: (u64, u64),
    /// The number of its record.
    pub record: u64,
    pub responses: Arc<[u8]>,
}

pub type Senders = BTreeMap<String, LastBatch>;

/// What a manifest says.
#[derive(BorshSerialize, BorshDeserialize)]
enum Summary {
    /// With no pieces, the table is empty.
    Snapshot { pieces: Option<ObjectId>, senders: Senders },
    /// A later generation has the records.
    Retired,
}

/// Where a shard's state is kept.
#[derive(Clone)]
pub struct ShardStorage {
    pub store: Arc<dyn Store>,
    pub keys: Arc<Keys>,
    pub layout: Layout,
    pub index: usize,
}

pub fn fresh_salt() -> Salt {
    Salt::fresh(&mut rand::rng())
}

impl ShardStorage {
    pub fn new(cluster: &Location, key: &NodeKey, layout: Layout, index: usize) -> Result<Self> {
        let store = connect(&shard_location(cluster, layout.generation, index))?;
        Ok(Self { store, keys: key.shard(layout.generation, index), layout, index })
    }

    /// A shard's host is no place for a pin. The gateways keep those.
    pub fn log(&self) -> Appender {
        Appender { store: Arc::clone(&self.store), pinner: Arc::new(Mutex::new(Pin::default())) }
    }

    /// Starts the log with a snapshot of `table`, or of no records.
    pub fn create(&self, table: Option<Table>) -> Result<()> {
        let mut chain = Chain::empty(Arc::clone(&self.keys));
        let durable = self.log().append(&chain.seal_fence(fresh_salt()))?;
        self.save(table, Senders::new(), &chain, &durable)
    }

    /// Starts a restored shard with a snapshot of `table`, and clears what an earlier try left.
    pub fn create_restored(&self, table: Table, location: &Location) -> Result<()> {
        bootstrap::begin(&*self.store, &location.to_string())?;
        let id =
            ObjectId { fence: 0, snapshot: bootstrap::pin().record.number, salt: fresh_salt() };
        self.write_pieces(table, id)?;
        let summary = encode(&Summary::Snapshot { pieces: Some(id), senders: Senders::new() });
        Ok(bootstrap::write_manifest(&*self.store, Arc::clone(&self.keys), summary, fresh_salt())?)
    }

    /// Writes the state as it was at the end of `chain`, and deletes what that makes needless.
    ///
    /// A writer that was fenced meanwhile does no harm here. Its snapshot is true, and its pieces
    /// are deleted only under a higher manifest than its own.
    pub fn save(
        &self,
        table: Option<Table>,
        senders: Senders,
        chain: &Chain,
        durable: &Durable,
    ) -> Result<()> {
        let id = ObjectId {
            fence: chain.fence().number,
            snapshot: chain.tail().number,
            salt: fresh_salt(),
        };
        let pieces = table.as_ref().map(|_| id);
        table.map(|table| self.write_pieces(table, id)).transpose()?;
        self.publish_manifest(&Summary::Snapshot { pieces, senders }, chain, durable)
    }

    fn write_pieces(&self, table: Table, id: ObjectId) -> Result<()> {
        for (bin, index) in table.into_bins().into_iter().zip(0..) {
            let name = id.name(PIECES, index);
            let object = self.keys.seal(Kind::Piece, fresh_salt(), name.as_bytes(), |out| {
                out.reserve(bin.len() * self.layout.shape().row_bytes() + tacit_log::TAG_BYTES);
                bin.declassify(0..bin.len(), out);
            });
            drop(bin);
            self.store.create_once(&name, object.into())?;
        }
        Ok(())
    }

    /// Gives up the records, once a later generation has them. The fences stay.
    pub fn retire(&self, chain: &Chain, durable: &Durable) -> Result<()> {
        self.publish_manifest(&Summary::Retired, chain, durable)
    }

    fn publish_manifest(&self, summary: &Summary, chain: &Chain, durable: &Durable) -> Result<()> {
        let mut collection = Collection::default();
        collection.publish_manifest(durable, chain, chain.tail(), encode(summary), fresh_salt());
        // Pieces that a reader has leased stay, and the next snapshot finds them again.
        let older = self.store.list(PIECES)?.into_iter().filter_map(|name| {
            let life = ObjectId::parse(&name)?.snapshot..chain.tail().number;
            (!life.is_empty()).then_some(Garbage { name, life })
        });
        collection.retire(durable, older);
        Ok(collection.run(&*self.store, Clock::now().unix).map(drop)?)
    }

    /// The pieces of the snapshot that `manifest` names, which an empty table lacks, and its senders.
    pub fn contents(&self, manifest: &Manifest) -> tacit_log::Result<(Vec<String>, Senders)> {
        let damaged = |what: &str| Error::Damaged(format!("shard {} {what}", self.index));
        if manifest.at == Mark::default() {
            return Err(damaged("has no snapshot"));
        }
        let Summary::Snapshot { pieces, senders } = decode(&manifest.state, "the manifest")? else {
            return Err(damaged("was replaced by an import or a reshard"));
        };
        let bins = 0..self.layout.shape().bins as u64;
        let names = pieces.map(|id| bins.map(|index| id.name(PIECES, index)).collect());
        Ok((names.unwrap_or_default(), senders))
    }

    /// Verifies a piece, and returns its rows.
    pub fn open_piece<'a>(&self, name: &str, object: &'a mut [u8]) -> tacit_log::Result<&'a [u8]> {
        self.keys.open(Kind::Piece, name.as_bytes(), object, name)
    }

    /// Reads the snapshot that `manifest` names.
    pub fn load(
        &self,
        manifest: &Manifest,
        mut progress: impl FnMut() -> tacit_log::Result<()>,
    ) -> tacit_log::Result<(Table, Senders)> {
        let (shape, (names, senders)) = (self.layout.shape(), self.contents(manifest)?);
        if names.is_empty() {
            return Ok((Table::empty(shape, self.index), senders));
        }
        let mut bins = Vec::new();
        for names in names.chunks(PARALLEL_PIECES) {
            for (name, mut object) in names.iter().zip(self.store.get_all(names)?) {
                let mut bin = Rows::with_room(shape.width, shape.bin_rows);
                let rows = self.open_piece(name, &mut object)?;
                bin.classify(rows).ok_or_else(|| Error::malformed(name))?;
                bins.push(bin);
            }
            progress()?;
        }
        let table = Table::from_bins(shape, self.index, bins);
        Ok((table.ok_or_else(|| Error::malformed("the snapshot"))?, senders))
    }
}
