//! The audit log's file, which all connections append to.

use std::fs::{File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tacit_db::{Error, Result};
use tokio::time::Instant;

const OWNER_ONLY: u32 = 0o600;
/// What clients that have not logged in may add in each period, so that they cannot fill the disk.
const GUEST_BYTES: usize = 256 << 10;
const GUEST_PERIOD: Duration = Duration::from_secs(60);

/// A local file that says who touched which key.
pub struct AuditLog {
    path: PathBuf,
    state: Mutex<State>,
    /// When the guests' period began, and the bytes that they have asked for in it.
    guests: Mutex<(Instant, usize)>,
}

/// The number of an append. The default is before the first.
#[derive(Clone, Copy, Default, PartialEq, PartialOrd)]
pub(super) struct AppendId(u64);

struct State {
    file: Arc<File>,
    /// The file ends inside a line.
    torn: bool,
    written: AppendId,
    synced: AppendId,
    /// A sync failed after this append. Another would report success without writing it.
    lost: AppendId,
    failing: bool,
}

impl AuditLog {
    pub(super) fn open(path: PathBuf) -> io::Result<AuditLog> {
        let (file, torn) = open_file(&path)?;
        let [written, synced, lost] = Default::default();
        let state = State { file, torn, written, synced, lost, failing: false };
        Ok(AuditLog { path, state: Mutex::new(state), guests: Mutex::new((Instant::now(), 0)) })
    }

    /// Moves on to the file that now has the log's name, and makes it if there is none.
    ///
    /// # Errors
    ///
    /// The file cannot be opened. Lines then still go to the old one.
    pub fn reopen(&self) -> io::Result<()> {
        self.state.lock().reopen(&self.path)
    }

    /// Counts a line about a client that has not logged in, and says whether to write it.
    pub(super) fn has_room_for_guests(&self, bytes: usize) -> bool {
        let (start, asked) = &mut *self.guests.lock();
        if start.elapsed() > GUEST_PERIOD {
            (*start, *asked) = (Instant::now(), 0);
        }
        if *asked <= GUEST_BYTES && *asked + bytes > GUEST_BYTES {
            tracing::warn!(
                "for a minute, the audit log leaves out clients that have not logged in"
            );
        }
        *asked += bytes;
        *asked <= GUEST_BYTES
    }

    /// Adds whole lines, which survive the process but are not yet durable.
    pub(super) fn append(&self, lines: &[u8]) -> Result<AppendId> {
        let mut state = self.state.lock();
        if let Err(error) = state.replace_if_deleted(&self.path).and_then(|()| state.write(lines)) {
            state.report(&error);
            return Err(unwritable());
        }
        if std::mem::take(&mut state.failing) {
            tracing::info!("the audit log can be written again");
        }
        state.written.0 += 1;
        Ok(state.written)
    }

    /// Makes an append durable. One sync serves every append before it, of any connection.
    pub(super) fn sync_through(&self, id: AppendId) -> Result<()> {
        let mut state = self.state.lock();
        if id > state.synced {
            let (file, written) = (state.file.clone(), state.written);
            let result = parking_lot::MutexGuard::unlocked(&mut state, || file.sync_data());
            state.note_sync(written, result);
        }
        if id == AppendId::default() || id > state.lost { Ok(()) } else { Err(unwritable()) }
    }
}

impl State {
    fn reopen(&mut self, path: &Path) -> io::Result<()> {
        let (file, torn) = open_file(path)?;
        self.note_sync(self.written, self.file.sync_data());
        (self.file, self.torn) = (file, torn);
        Ok(())
    }

    fn replace_if_deleted(&mut self, path: &Path) -> io::Result<()> {
        if self.file.metadata()?.nlink() == 0 {
            self.reopen(path)?;
            tracing::warn!("the audit log was deleted, and a new one is begun");
        }
        Ok(())
    }

    fn write(&mut self, mut lines: &[u8]) -> io::Result<()> {
        let mut file = &*self.file;
        if self.torn {
            file.write_all(b"\n")?;
            self.torn = false;
        }
        while !lines.is_empty() {
            let (done, rest) = lines.split_at(file.write(lines)?);
            self.torn = *done.last().ok_or(io::ErrorKind::WriteZero)? != b'\n';
            lines = rest;
        }
        Ok(())
    }

    fn note_sync(&mut self, through: AppendId, result: io::Result<()>) {
        self.synced.0 = self.synced.0.max(through.0);
        if let Err(error) = result {
            self.lost = self.written;
            self.report(&error);
        }
    }

    fn report(&mut self, error: &io::Error) {
        if !std::mem::replace(&mut self.failing, true) {
            tracing::error!("cannot write the audit log, so commands on data are refused: {error}");
        }
    }
}

/// Also says whether the file ends inside a line.
fn open_file(path: &Path) -> io::Result<(Arc<File>, bool)> {
    // Where such a link leads cannot be checked before the file is made.
    if path.is_symlink() && !path.exists() {
        return Err(io::Error::other("it is a link to a file that does not exist"));
    }
    let file = File::options().read(true).append(true).create(true).mode(OWNER_ONLY).open(path)?;
    let metadata = file.metadata()?;
    if !metadata.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    if metadata.permissions().mode() & 0o777 != OWNER_ONLY {
        file.set_permissions(Permissions::from_mode(OWNER_ONLY))?;
    }
    if let Some(folder) = path.parent() {
        File::open(folder)?.sync_all()?;
    }
    let mut last = [b'\n'];
    if let Some(offset) = metadata.len().checked_sub(1) {
        file.read_exact_at(&mut last, offset)?;
    }
    Ok((Arc::new(file), last != *b"\n"))
}

fn unwritable() -> Error {
    Error::Unavailable("the audit log cannot be written".into())
}
