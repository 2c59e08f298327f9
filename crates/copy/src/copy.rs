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
    /// Why it has left its folder, until the keeper has been told.
    pub(crate) failure: Mutex<Option<String>>,
    /// Held while files are deleted, so that a delete never overtakes a later write of the same name.
    sweeping: Mutex<()>,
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
        let (holdings, room, failure, sweeping) = Default::default();
        Self {
            store,
            holdings,
            timer: Box::new(timer),
            open: Some(open).into(),
            size,
            room,
            failure,
            sweeping,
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
        if most < room.0 || self.size == Some(most) || most - room.0 > room.0 / 8 {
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

    /// Writes an object's file, if it lacks that. Retired files go first, so that it stays within its room.
    pub(crate) fn keep(&self, name: &str, bytes: Bytes) {
        let Some(folder) = self.folder().filter(|_| self.holdings.lock().lacks(name)) else {
            return;
        };
        match self.sweep(&folder).and_then(|()| folder.files.put_back(name, bytes)) {
            _ if !self.folder().is_some_and(|now| Arc::ptr_eq(&now, &folder)) => {}
            Ok(()) => self.holdings.lock().hold(name),
            Err(error) => self.leave_folder(error),
        }
    }

    /// Forgets retired objects. The store may keep them for a while, and the copy need not.
    pub fn forget(&self, names: &[String]) {
        let mut holdings = self.holdings.lock();
        names.iter().for_each(|name| holdings.forget(name));
    }

    /// Deletes the files that it has no more use for.
    pub(crate) fn sweep(&self, folder: &Folder) -> tacit_store::Result<()> {
        let _sweeping = self.sweeping.lock();
        let doomed: Vec<_> = self.holdings.lock().doomed.iter().cloned().collect();
        folder.files.delete(&doomed)?;
        let mut holdings = self.holdings.lock();
        doomed.iter().for_each(|name| _ = holdings.doomed.remove(name));
        Ok(())
    }

    /// Stops serving a file that is missing, short or fails its seal, and returns whether it was serving it.
    pub(crate) fn distrust(&self, name: &str) -> bool {
        self.holdings.lock().distrust(name)
    }

    /// Takes the error of a read of one file.
    pub(crate) fn read_failed(&self, name: &str, error: tacit_store::Error) {
        if is_damage(&error) { _ = self.distrust(name) } else { self.leave_folder(error) }
    }

    /// Leaves all to the store until the keeper tries the folder again. Its files stay.
    pub(crate) fn leave_folder(&self, cause: impl ToString) {
        self.holdings.lock().detach();
        self.failure.lock().get_or_insert(cause.to_string());
    }
}

/// Whether a file is at fault. Any other error, such as a lack of descriptors, may pass.
pub(crate) fn is_damage(error: &tacit_store::Error) -> bool {
    matches!(error, tacit_store::Error::NotFound(_) | tacit_store::Error::Damaged(_))
}

/// Rounds down to four significant bits.
fn coarse(bytes: u64) -> u64 {
    let dropped = bytes.checked_ilog2().unwrap_or(0).saturating_sub(3);
    bytes >> dropped << dropped
}
