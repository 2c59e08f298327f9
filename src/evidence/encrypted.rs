//! The store that Tacit is compared with: each value in a sealed file of its own, under a secret name.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use rand::RngExt;
use tacit_log::{Keys, Kind, MasterKey, Salt, StoreId};

pub struct Encrypted {
    folder: PathBuf,
    keys: Keys,
}

impl Encrypted {
    /// An empty one, with a new key.
    pub fn new(folder: &Path) -> Self {
        let mut rng = rand::rng();
        let keys = Keys::new(StoreId(rng.random()), &MasterKey::generate(&mut rng));
        Self { folder: folder.to_owned(), keys }
    }

    /// The name that the provider sees.
    pub fn name(&self, key: &str) -> String {
        let secret = self.keys.derive("name", key.as_bytes());
        format!("{:032x}", u128::from_le_bytes(secret.as_chunks().0[0]))
    }

    pub fn write(&self, key: &str, value: &[u8]) -> Result<()> {
        let fill = |out: &mut Vec<u8>| out.extend(value);
        let sealed = self.keys.seal(Kind::Record, Salt::fresh(&mut rand::rng()), b"", fill);
        Ok(fs::write(self.folder.join(self.name(key)), sealed)?)
    }

    /// The value, and the bytes that the provider served.
    pub fn read(&self, key: &str) -> Result<(Vec<u8>, u64)> {
        let name = self.name(key);
        let mut sealed = fs::read(self.folder.join(&name))?;
        let served = sealed.len() as u64;
        Ok((self.keys.open(Kind::Record, b"", &mut sealed, &name)?.to_vec(), served))
    }
}
