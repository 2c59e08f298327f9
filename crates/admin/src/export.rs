//! A store's records, in the form that a load takes back.

use crate::{Image, Snapshot, Watcher};
use bytes::Bytes;
use tacit_kv::collections::Decoder;
use tacit_kv::records::{Entry, Order, name_of};
use tacit_kv::{Error, Portable, Record};
use tacit_pager::guard;

impl Snapshot {
    /// Visits the libraries, and then each database's strings and parts of collections in key order. Returns the copy that it
    /// has read them from, which has the files too, and whether it has left out values that are lost.
    pub fn export<E: From<Error>>(
        self,
        watcher: Watcher<'_>,
        visit: impl FnMut(Portable) -> Result<(), E>,
    ) -> Result<(Image, bool), E> {
        guard(|| Ok::<_, Error>(self.visit_all(watcher, visit)))?
    }

    fn visit_all<E: From<Error>>(
        self,
        watcher: Watcher<'_>,
        mut visit: impl FnMut(Portable) -> Result<(), E>,
    ) -> Result<(Image, bool), E> {
        let image = Image::new(self, false, watcher)?;
        let directory = &image.state.index.directory;
        let mut has_losses = false;
        let mut is_kept = |entry: Entry| {
            has_losses |= entry.extent.is_lost();
            !entry.extent.is_lost()
        };
        for (name, entry) in directory.libraries().filter(|it| is_kept(it.1)) {
            visit(Portable::Library { name, code: image.value(entry.extent)? })?;
        }
        let mut current = 0;
        for (database, key, entry) in directory.named() {
            if !is_kept(entry) {
                continue;
            }
            if std::mem::replace(&mut current, database) != database {
                visit(Portable::Database(database))?;
            }
            let Some((mut decoder, elements)) = Decoder::new(name_of(&key), entry.meta()) else {
                let (key, value) =
                    (Bytes::copy_from_slice(name_of(&key)), image.value(entry.extent)?);
                visit(Record { key, value, expiry: entry.expiry }.into())?;
                continue;
            };
            for (name, element) in
                directory.range(&elements, Order::Ascending, 0).filter(|it| is_kept(it.1))
            {
                let full =
                    decoder.push(name_of(&name), element.meta(), image.value(element.extent)?);
                full.map(Portable::Part).map(&mut visit).transpose()?;
            }
            decoder.take().map(Portable::Part).map(&mut visit).transpose()?;
        }
        Ok((image, has_losses))
    }
}
