//! Which store each location held, so that one that is gone or replaced is noticed.

use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use aws_lc_rs::digest;
use tacit_log::{Error, Result, StoreId};

use crate::Home;
use crate::files::{read_if_present, write_in_home};

impl Home {
    fn memory_of(&self, location: &str) -> PathBuf {
        let hash = digest::digest(&digest::SHA256, location.as_bytes());
        self.path().join("locations").join(hex::encode(&hash.as_ref()[..16]))
    }

    /// Remembers that `location` holds store `id`.
    #[doc(hidden)]
    pub fn remember(&self, location: &str, id: StoreId) -> Result<()> {
        write_in_home(&self.memory_of(location), format!("{id}\n{location}\n").as_bytes())
    }

    /// The store that `location` is remembered to hold.
    #[doc(hidden)]
    pub fn recall(&self, location: &str) -> Result<Option<StoreId>> {
        let (text, mut id) = (read_if_present(&self.memory_of(location))?, [0; 16]);
        let read =
            text.and_then(|text| hex::decode_to_slice(text.get(..2 * id.len())?, &mut id).ok());
        Ok(read.map(|()| StoreId(id)))
    }

    /// Forgets what `location` held, before a new store takes its place.
    #[doc(hidden)]
    pub fn forget(&self, location: &str) -> Result<()> {
        let memory = self.memory_of(location);
        match fs::remove_file(&memory) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            removed => removed.map_err(|error| Error::local("delete", &memory, &error)),
        }
    }

    /// Checks that `location` holds what it held before, and returns whether it was known.
    pub(crate) fn recognise(&self, location: &str, found: Option<StoreId>) -> Result<bool> {
        let memory = self.memory_of(location);
        let Some(text) = read_if_present(&memory)? else { return Ok(false) };
        let text = String::from_utf8_lossy(&text);
        let (location, id) = (location.to_owned(), text.lines().next().unwrap_or("").to_owned());
        match found {
            None => Err(Error::Vanished { location, id }),
            Some(found) if found.to_string() == id => Ok(true),
            Some(_) => Err(Error::Replaced { location, id, memory }),
        }
    }
}
