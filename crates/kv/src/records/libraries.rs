//! The libraries of Lua functions, which are kept by name and belong to no database.

use std::collections::BTreeMap;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::{Buf, Bytes};

use super::Directory;
use super::effects::Write;
use super::entry::{Entry, Inline, Kind};
use super::key::{Key, Order, Span, name_of};
use super::txn::{Txn, check_key};
use crate::Result;

/// Starts the key whose value is a library's code.
const CODE: u8 = b'l';
/// Starts the key whose number is a hash of that code, so that a compiled copy needs no read.
const VERSION: u8 = b'v';

fn key(tag: u8, name: &[u8]) -> Key {
    Key::system(&[&[tag], name].concat())
}

fn hash(bytes: &[u8]) -> u64 {
    digest(&SHA256, bytes).as_ref().get_u64()
}

impl Txn<'_> {
    /// Each library's name, and a number that changes with its code. This never waits for a read.
    #[doc(hidden)]
    pub fn libraries(&mut self) -> Vec<(Bytes, u64)> {
        let [codes, versions] = [CODE, VERSION].map(|tag| {
            let mut found = BTreeMap::new();
            self.walk(Span::system(tag), Order::Ascending, 0, |key, meta| {
                found.insert(Bytes::copy_from_slice(&name_of(key)[1..]), meta.word);
                true
            });
            found
        });
        // A salvage may have lost either key. The name stands in for a version until the next change.
        let version = |name: &Bytes| versions.get(name).copied().unwrap_or_else(|| hash(name));
        codes.keys().map(|name| (name.clone(), version(name))).collect()
    }

    /// A library's code.
    #[doc(hidden)]
    pub fn library(&mut self, name: &[u8]) -> Result<Option<Bytes>> {
        let index = self.touch(key(CODE, name));
        self.value(index)
    }

    /// Stores or deletes a library.
    #[doc(hidden)]
    pub fn set_library(&mut self, name: &[u8], code: Option<Bytes>) -> Result<()> {
        let keys = [key(CODE, name), key(VERSION, name)];
        check_key(name_of(&keys[0]))?;
        let [stored, version] = keys.map(|key| self.touch(key));
        for index in [stored, version] {
            self.effects.touches[index].named = true;
        }
        let Some(code) = code else {
            self.remove(stored);
            self.remove(version);
            return Ok(());
        };
        let inline = Inline { kind: Kind::String, word: hash(&code) };
        self.write(version, Write::Inline { inline, expiry: None });
        self.set_value(stored, code, None)
    }
}

impl Directory {
    /// Each library's name, with the entry of its code.
    pub fn libraries(&self) -> impl Iterator<Item = (Bytes, Entry)> {
        let all = self.range(&Span::system(CODE), Order::Ascending, 0);
        all.map(|(key, entry)| (Bytes::copy_from_slice(&name_of(&key)[1..]), entry))
    }
}
