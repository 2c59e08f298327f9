//! The file that keeps a pin, which a crash in the middle of a save cannot lose.

use std::fs::{File, OpenOptions};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use borsh::BorshDeserialize;
use parking_lot::Mutex;
use tacit_log::{Error, Pin, Pinner, Result, encode};

use crate::files::{read_if_present, write_in_home};

/// The file has two copies in separate disk blocks, and a save overwrites the older one.
const COPY_BYTES: usize = 4096;
const PIN_BYTES: usize = 80;

/// A pin in a local file.
pub struct PinFile {
    path: PathBuf,
    /// The file, once there is one, and which of its copies is the newer.
    open: Mutex<Option<(File, usize)>>,
}

fn copy_of(pin: &Pin) -> Vec<u8> {
    let mut copy = encode(pin);
    copy.extend(crc32fast::hash(&copy).to_le_bytes());
    copy
}

/// The newest whole copy in the file, and its index.
fn newest(path: &Path) -> Result<Option<(Pin, usize)>> {
    let Some(bytes) = read_if_present(path)? else { return Ok(None) };
    let whole = bytes.chunks(COPY_BYTES).zip(0..2).filter_map(|(copy, index)| {
        let pin = Pin::try_from_slice(copy.get(..PIN_BYTES)?).ok()?;
        copy.starts_with(&copy_of(&pin)).then_some((pin, index))
    });
    whole.max_by_key(|(pin, _)| pin.record.number).map(Some).ok_or_else(|| {
        Error::Home(format!(
            "the pin in {} is damaged. The data is safe. Delete that file to open the store \
             without the check against a rollback",
            path.display()
        ))
    })
}

impl PinFile {
    pub(crate) fn new(path: PathBuf) -> Self {
        Self { path, open: Mutex::default() }
    }

    /// Reads the pin, if this machine has one.
    pub fn load(&self) -> Result<Option<Pin>> {
        Ok(newest(&self.path)?.map(|(pin, _)| pin))
    }
}

impl Pinner for PinFile {
    fn save(&self, pin: &Pin) -> Result<()> {
        let failed = |error| Error::local("write", &self.path, &error);
        let mut open = self.open.lock();
        let (file, newer) = match &mut *open {
            Some(open) => open,
            None => {
                let Some((_, newer)) = newest(&self.path)? else {
                    let mut bytes = copy_of(pin);
                    bytes.resize(2 * COPY_BYTES, 0);
                    return write_in_home(&self.path, &bytes);
                };
                let file = OpenOptions::new().write(true).open(&self.path).map_err(failed)?;
                open.insert((file, newer))
            }
        };
        let older = 1 - *newer;
        file.write_all_at(&copy_of(pin), (older * COPY_BYTES) as u64).map_err(failed)?;
        file.sync_data().map_err(failed)?;
        *newer = older;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tacit_log::Mark;

    #[test]
    fn a_torn_save_leaves_the_pin_before_it() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("pin");
        let pin = |number| Pin { record: Mark { number, hash: [9; 32] }, ..Pin::default() };
        let load = || PinFile::new(path.clone()).load();
        assert_eq!(load(), Ok(None));
        let file = PinFile::new(path.clone());
        (1..=4).for_each(|number| file.save(&pin(number)).unwrap());
        assert_eq!(load(), Ok(Some(pin(4))));

        let raw = OpenOptions::new().write(true).open(&path).unwrap();
        raw.write_all_at(b"torn", COPY_BYTES as u64 + 50).unwrap();
        assert_eq!(load(), Ok(Some(pin(3))));
        raw.write_all_at(b"torn", 50).unwrap();
        assert!(matches!(load(), Err(Error::Home(_))));
    }
}
