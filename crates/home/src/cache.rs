//! The cache folder, for what a machine can always get from the store again.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tacit_log::{Error, Result, StoreId};
use tacit_pager::Spill;

use crate::Home;
use crate::files::{make_folders, write_in_home};

/// The file that tells backup programs to skip a folder, and what it must start with.
const TAG: (&str, &str) = ("CACHEDIR.TAG", "Signature: 8a477f597d28d172789f06886806bc55\n");

/// `tacit` in the platform's cache folder, or else a folder in the trusted one.
pub(crate) fn usual(home: &Path) -> PathBuf {
    let platform = directories::BaseDirs::new().map(|folders| folders.cache_dir().join("tacit"));
    platform.unwrap_or_else(|| home.join("cache"))
}

impl Home {
    /// The same, with another cache folder than `tacit` in the platform's. It holds only sealed bytes, and
    /// may be deleted at any time.
    pub fn with_cache(mut self, folder: impl Into<PathBuf>) -> Self {
        let folder = folder.into();
        self.cache = std::path::absolute(&folder).unwrap_or(folder);
        self
    }

    /// Where the cache folder is. It need not exist.
    pub fn cache(&self) -> &Path {
        &self.cache
    }

    /// Where a store's index goes if it does not fit memory: a file in the store's own folder, made when
    /// it is first needed. The file has no name, so it is gone when the process ends and not before.
    #[doc(hidden)]
    pub fn spill(&self, id: StoreId) -> Spill {
        let home = self.clone();
        self.spill_in(move || home.make_cache(id).map_err(io::Error::other))
    }

    /// The same for work that has no store yet.
    #[doc(hidden)]
    pub fn spill_without_store(&self) -> Spill {
        let cache = self.cache.clone();
        self.spill_in(move || make_folders(&cache, true).map(|()| cache.clone()))
    }

    fn spill_in(&self, folder: impl Fn() -> io::Result<PathBuf> + Send + Sync + 'static) -> Spill {
        let make = move || {
            Ok(tempfile::Builder::new().prefix("index").tempfile_in(folder()?)?.into_file())
        };
        // The folder may be deleted between those two steps.
        let open = move || make().or_else(|_: io::Error| make()).map(|file| Arc::new(file) as _);
        Spill::new(&self.cache.display().to_string(), open)
    }

    /// Where a store's own folder in it is.
    #[doc(hidden)]
    pub fn cache_of(&self, id: StoreId) -> PathBuf {
        self.cache.join(id.to_string())
    }

    /// Makes that folder. Even if root does, it belongs to the owner of the one above.
    #[doc(hidden)]
    pub fn make_cache(&self, id: StoreId) -> Result<PathBuf> {
        let folder = self.cache_of(id);
        make_folders(&folder, true)
            .map_err(|error| Error::local("use the cache folder", &self.cache, &error))?;
        if !folder.join(TAG.0).exists() {
            write_in_home(&folder.join(TAG.0), TAG.1.as_bytes())?;
        }
        Ok(folder)
    }
}
