//! A copy's folder and its room, and putting files in and out.

use std::sync::Arc;

use bytes::Bytes;
use parking_lot::Mutex;
use tacit_epoch::{Layout, Timer};
use tacit_log::Result;
use tacit_store::Store;

use crate::holdings::Holdings;
use crate::{Folder, OpenFolder, Share};

/// With no size given, it takes at most one part in this many of the free disk. With any, it leaves one.
const DISK_PARTS: u64 = 10;

/// A store with a local copy before it.
pub struct LocalCopy {
    pub(crate) store: Arc<dyn Store>,
    pub(crate) holdings: Mutex<Holdings>,
    pub(crate) timer: Box<dyn Timer + Send + Sync>,
    /// `None` once it is closed.
    open: Mutex<Option<OpenFolder>>,
    size: Option<u64>,
    /// The bytes that it may take, and the layout that it shares them out for.
    room: Mutex<(u64, Option<Layout>)>,
    /// Why the folder could not be written, until the keeper has been told.
    pub(crate) failure: Mutex<Option<tacit_store::Error>>,
}

impl LocalCopy {
    /// One of at most `size` bytes. It holds nothing until it is attached, and keeps nothing until it has
    /// a layout.
    pub fn new(
        store: Arc<dyn Store>,
        open: OpenFolder,
        size: Option<u64>,
        timer: impl Timer + Send + Sync + 'static,
    ) -> Self {
        let (holdings, room, failure) = Default::default();
        Self {
            store,
            holdings,
            timer: Box::new(timer),
            open: Some(open).into(),
            size,
            room,
            failure,
        }
    }

    /// Opens its folder, unless that is open, and takes on the files there.
    pub fn attach(&self) -> Result<()> {
        let open = self.open.lock();
        let Some(open) = open.as_ref().filter(|_| self.folder().is_none()) else { return Ok(()) };
        let folder = open()?;
        let names = folder.names()?;
        self.measure(&folder)?;
        self.holdings.lock().attach(folder, names);
        Ok(())
    }

    /// Leaves the folder to other processes, for good.
    pub fn close(&self) {
        self.open.lock().take();
        self.holdings.lock().detach();
    }

    pub(crate) fn folder(&self) -> Option<Arc<Folder>> {
        self.holdings.lock().folder.clone()
    }

    /// Fits its room to the disk. The room is coarse and slow to rise, so that the share seldom changes.
    pub(crate) fn measure(&self, folder: &Folder) -> Result<()> {
        let disk = folder.files.room()?;
        let most = match (self.size, disk) {
            (Some(size), disk) => {
                disk.map_or(size, |disk| size.min(coarse(disk - disk / DISK_PARTS)))
            }
            (None, disk) => coarse(disk.unwrap_or(0) / DISK_PARTS),
        };
        let mut room = self.room.lock();
        if most < room.0 || most - room.0 > room.0 / 8 {
            room.0 = most;
            self.share_out(&room);
        }
        Ok(())
    }

    /// The bytes that it may take.
    pub(crate) fn room(&self) -> u64 {
        self.room.lock().0
    }

    /// Takes on a store's first or next layout.
    pub fn reshape(&self, layout: &Layout) {
        let mut room = self.room.lock();
        room.1 = Some(layout.clone());
        self.share_out(&room);
    }

    fn share_out(&self, (room, layout): &(u64, Option<Layout>)) {
        let (share, mut holdings) =
            (layout.as_ref().map(|it| Share::new(it, *room)), self.holdings.lock());
        holdings.has_changed |= holdings.share != share;
        holdings.share = share;
    }

    /// Learns of an object that has been written to the store.
    pub(crate) fn note_created(&self, name: &str) {
        let mut holdings = self.holdings.lock();
        if !holdings.held.contains(name) {
            holdings.absent.insert(name.to_owned());
        }
    }

    /// Writes an object's file, if it lacks that. A folder that fails is left until the keeper tries again.
    pub(crate) fn keep(&self, name: &str, bytes: Bytes) {
        let Some(folder) = self.folder().filter(|_| self.holdings.lock().lacks(name)) else {
            return;
        };
        let written = folder.files.put_back(name, bytes);
        let mut holdings = self.holdings.lock();
        match written {
            _ if !holdings.folder.as_ref().is_some_and(|now| Arc::ptr_eq(now, &folder)) => {}
            Ok(()) if holdings.absent.remove(name) => {
                holdings.doomed.remove(name);
                holdings.held.insert(name.to_owned());
            }
            Ok(()) if holdings.held.contains(name) => {}
            // It was retired meanwhile.
            Ok(()) => drop(holdings.doomed.insert(name.to_owned())),
            Err(error) => {
                holdings.detach();
                *self.failure.lock() = Some(error);
            }
        }
    }

    /// Deletes the files of retired objects. The store may keep them for a reader, and the copy need not.
    pub fn forget<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let mut holdings = self.holdings.lock();
        let held: Vec<_> = names.filter(|name| holdings.forget(name)).map(str::to_owned).collect();
        let folder = holdings.folder.clone();
        drop(holdings);
        if folder.is_some_and(|folder| folder.files.delete(&held).is_err()) {
            self.holdings.lock().doomed.extend(held);
        }
    }

    /// Stops using a file that cannot be read or fails its seal, and returns whether it had one.
    pub(crate) fn drop_damaged(&self, name: &str) -> bool {
        self.holdings.lock().drop_file(name)
    }
}

/// Rounds down to four significant bits.
fn coarse(bytes: u64) -> u64 {
    let dropped = bytes.checked_ilog2().unwrap_or(0).saturating_sub(3);
    bytes >> dropped << dropped
}
