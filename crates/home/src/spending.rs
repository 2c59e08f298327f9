//! What this machine's servers have asked of a store's providers, over all their runs.
//!
//! The file is rewritten in place, so that a copy of the folder never meets a file that comes and goes.

use std::collections::BTreeMap;
use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_log::{Error, Result, StoreId, encode};
use tacit_store::{Billed, owner};

use crate::{FileLock, Home};

/// The file has two copies of this length, so that a torn write leaves one.
const COPY_BYTES: usize = 4096;
/// Another process holds the lock for one read and one write, unless it is stopped.
const LOCK_TRIES: u32 = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// Totals over some time. Times are in milliseconds, and moments count from 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Spending {
    /// When the count began.
    pub since: u64,
    /// When it was last added to.
    pub until: u64,
    /// For how long a server ran in between.
    pub served: u64,
    /// About how many bytes the store held at the end.
    pub stored_bytes: u64,
    /// Those that it held, times how long.
    pub byte_millis: u128,
    providers: BTreeMap<String, [u64; 6]>,
}

impl Spending {
    /// That of a server which ran for `served` up to `until`.
    pub fn new(
        until: u64,
        served: u64,
        stored_bytes: u64,
        billed: BTreeMap<String, Billed>,
    ) -> Self {
        let providers = billed.into_iter().map(|(name, it)| (name, it.counts())).collect();
        let byte_millis = u128::from(stored_bytes) * u128::from(served);
        Self {
            since: until.saturating_sub(served),
            until,
            served,
            stored_bytes,
            byte_millis,
            providers,
        }
    }

    /// The requests to each [provider](tacit_store::Location::provider).
    pub fn providers(&self) -> impl Iterator<Item = (&str, Billed)> {
        self.providers.iter().map(|(name, &counts)| (&name[..], Billed::from_counts(counts)))
    }

    /// The same up to a later moment. Storage is billed with no server too.
    pub fn at(mut self, now: u64) -> Self {
        let kept = u128::from(self.stored_bytes) * u128::from(now.saturating_sub(self.until));
        self.byte_millis = self.byte_millis.saturating_add(kept);
        self.until = self.until.max(now);
        self
    }

    /// Time counts once, though a standby runs beside the server.
    fn followed_by(self, later: &Self) -> Self {
        let served = later.served.min(later.until.abs_diff(self.until));
        let served = self.served.saturating_add(served);
        let mut all = Self { served, ..self.at(later.until) };
        // The clock may have been set back.
        (all.since, all.until) = (all.since.min(later.since), later.until);
        // A standby that is starting does not know it yet.
        if later.stored_bytes > 0 {
            all.stored_bytes = later.stored_bytes;
        }
        for (name, billed) in later.providers() {
            let total = all.providers.entry(name.to_owned()).or_default();
            *total = Billed::from_counts(*total).plus(billed).counts();
        }
        all
    }
}

/// The file that keeps a store's [`Spending`]. Several processes may add to it.
pub struct SpendingFile(PathBuf);

impl Home {
    /// A store's.
    #[doc(hidden)]
    pub fn spending(&self, id: StoreId) -> SpendingFile {
        SpendingFile(self.file(id, "spending"))
    }
}

/// The later of the copies that are whole, with the number of its write.
fn latest(file: &File) -> io::Result<Option<(u64, Spending)>> {
    let mut bytes = Vec::new();
    file.take(2 * COPY_BYTES as u64).read_to_end(&mut bytes)?;
    let whole = |copy: &[u8]| {
        let (sum, mut rest) = copy.split_first_chunk()?;
        let is_whole = u32::from_le_bytes(*sum) == crc32fast::hash(rest);
        is_whole.then(|| <(u64, Spending)>::deserialize(&mut rest).ok())?
    };
    Ok(bytes.chunks_exact(COPY_BYTES).filter_map(whole).max_by_key(|(number, _)| *number))
}

fn lock(file: &File) -> io::Result<FileLock> {
    for _ in 0..LOCK_TRIES {
        match FileLock::take(file.try_clone()?) {
            Err(TryLockError::WouldBlock) => std::thread::sleep(LOCK_PAUSE),
            taken => return Ok(taken?),
        }
    }
    Err(ErrorKind::WouldBlock.into())
}

impl SpendingFile {
    /// The totals, unless no server has saved any or they are damaged.
    pub fn load(&self) -> Result<Option<Spending>> {
        match File::open(&self.0).and_then(|file| latest(&file)) {
            Ok(found) => Ok(found.map(|(_, spending)| spending)),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::local("read", &self.0, &error)),
        }
    }

    /// Adds to the totals. It does not sync, so a power cut may lose the latest.
    pub fn add(&self, more: &Spending) -> Result<()> {
        let add = || {
            let mut options = File::options();
            let file = options.read(true).write(true).create(true).mode(0o600).open(&self.0)?;
            owner::inherit(&file, self.0.parent().unwrap_or(Path::new(".")))?;
            let _lock = lock(&file)?;
            let (number, all) = latest(&file)?.map_or_else(
                || (0, more.clone()),
                |(number, earlier)| (number.wrapping_add(1), earlier.followed_by(more)),
            );
            let mut text = encode(&(number, all));
            text.resize(COPY_BYTES - 4, 0);
            let copy = [&crc32fast::hash(&text).to_le_bytes()[..], &text].concat();
            file.write_all_at(&copy, number % 2 * COPY_BYTES as u64)
        };
        add().map_err(|error| Error::local("write", &self.0, &error))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(until: u64, served: u64, stored_bytes: u64) -> Spending {
        let billed = Billed { reads: 3, bytes_read: 70, ..Billed::default() };
        Spending::new(until, served, stored_bytes, [("s3".to_owned(), billed)].into())
    }

    #[test]
    fn requests_add_up_time_counts_once_and_storage_goes_on_between_runs() {
        let folder = tempfile::tempdir().unwrap();
        let file = SpendingFile(folder.path().join("spending"));
        assert_eq!(file.load(), Ok(None));
        // A server, a standby beside it, and a server after a pause.
        for more in [run(1100, 100, 10), run(1120, 100, 0), run(2000, 50, 30)] {
            file.add(&more).unwrap();
        }
        let all = file.load().unwrap().unwrap().at(2100);
        assert_eq!((all.since, all.until, all.served), (1000, 2100, 170));
        assert_eq!(all.byte_millis, 10 * 1000 + 30 * 100);
        assert!(all.providers().eq([("s3", Billed::from_counts([9, 0, 0, 0, 210, 0]))]));
    }

    #[test]
    fn a_torn_write_loses_only_itself_and_a_ruined_file_starts_anew() {
        let folder = tempfile::tempdir().unwrap();
        let file = SpendingFile(folder.path().join("spending"));
        file.add(&run(100, 100, 1)).and(file.add(&run(200, 100, 1))).unwrap();
        let mut bytes = std::fs::read(&file.0).unwrap();
        bytes[COPY_BYTES + 20] ^= 1;
        std::fs::write(&file.0, &bytes).unwrap();
        assert_eq!(file.load(), Ok(Some(run(100, 100, 1))));
        std::fs::write(&file.0, [0xff; 5000]).unwrap();
        assert_eq!(file.load(), Ok(None));
        file.add(&run(300, 100, 1)).unwrap();
        assert_eq!(file.load(), Ok(Some(run(300, 100, 1))));
    }
}
