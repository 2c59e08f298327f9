//! One run of a call on the buffered calls before it. Its writes stay in memory.

use bytes::Bytes;
use rustix::io::Errno;

use super::layer::{Layer, Slot, Start};
use crate::error::require;
use crate::keys::{self, Between};
use crate::snapshots::view::is_in_snapshot;
use crate::step::{Keys, Meta, Visitor};
use crate::{Error, Result};

/// When a key is looked for in the store, so many of its neighbours are noted too. They cost nothing.
const NEIGHBOURS: usize = 256;

pub struct Overlay<'a> {
    /// Its own writes, and the pages' worth of keys that they change.
    pub written: Layer,
    pub weight: usize,
    page_size: usize,
    /// The calls before it, newest first.
    buffered: Vec<&'a Layer>,
    /// What it has found in the store, in this run and earlier ones.
    pub fetched: Layer,
    /// What is remembered of the store.
    base: &'a Layer,
    /// With none, a run that needs more goes on with nothing in its place, and does not count.
    store: Option<&'a mut dyn Keys>,
    has_missed: bool,
}

impl<'a> Overlay<'a> {
    pub fn new(
        (buffered, base): (Vec<&'a Layer>, &'a Layer),
        fetched: Layer,
        store: Option<&'a mut dyn Keys>,
        page_size: usize,
    ) -> Self {
        let (written, weight, has_missed) = Default::default();
        Self { written, weight, page_size, buffered, fetched, base, store, has_missed }
    }

    /// The first that knows a key is right.
    fn layers(&self) -> impl Iterator<Item = &Layer> {
        [&self.written]
            .into_iter()
            .chain(self.buffered.iter().copied())
            .chain([&self.fetched, self.base])
    }

    fn slot(&self, key: &[u8]) -> Option<Option<&Slot>> {
        self.layers().find_map(|layer| layer.get(key))
    }

    /// Notes the first keys of a range, and returns whether there was a store to ask.
    fn fetch(&mut self, between: Between) -> Result<bool> {
        let Some(store) = &mut self.store else {
            self.has_missed = true;
            return Ok(false);
        };
        let found = store.list(&between, NEIGHBOURS)?;
        let end = found.get(NEIGHBOURS - 1).map_or(between.1, |(last, _)| keys::after(last));
        self.fetched.learn(Between(between.0, end), found);
        Ok(true)
    }

    /// `None` if no layer knows the start of the range.
    fn start(&self, between: &Between) -> Option<Start> {
        let mut left = between.clone();
        for layer in self.layers() {
            if let Some(start) = layer.start(&left) {
                return Some(start);
            }
            left.1 = layer.first_known(&left).unwrap_or(left.1);
        }
        None
    }

    fn put(&mut self, key: &[u8], slot: Option<Slot>) -> Result<()> {
        require(!is_in_snapshot(keys::number(key)), Errno::ROFS)?;
        self.weight += slot.as_ref().map_or(0, |it| it.meta().len).div_ceil(self.page_size).max(1);
        self.written.put(key, slot);
        Ok(())
    }
}

impl Keys for Overlay<'_> {
    fn meta(&mut self, key: &[u8]) -> Result<Option<Meta>> {
        if self.slot(key).is_none() {
            // It costs what it does with no buffer.
            self.store.as_mut().map(|store| store.meta(key)).transpose()?;
            let siblings = Between::siblings(key);
            if self.fetch(siblings.clone())? && self.slot(key).is_none() {
                self.fetch(Between(key.to_vec(), siblings.1))?;
            }
        }
        Ok(self.slot(key).flatten().map(Slot::meta))
    }

    fn get(&mut self, key: &[u8]) -> Result<Option<Bytes>> {
        let len = match self.slot(key) {
            Some(None) => return Ok(None),
            Some(Some(Slot::Value(value))) => return Ok(Some(value.clone())),
            Some(Some(Slot::Lost(_))) => return Err(Error::Lost),
            Some(Some(slot)) if slot.meta().len == 0 && !is_in_snapshot(keys::number(key)) => {
                return Ok(Some(Bytes::new()));
            }
            slot => slot.flatten().map(|slot| slot.meta().len),
        };
        let Some(store) = &mut self.store else {
            self.has_missed = true;
            return Ok(len.map(|len| vec![0; len].into()));
        };
        let value = store.get(key);
        match &value {
            Ok(value) => self.fetched.put(key, value.clone().map(Slot::Value)),
            Err(Error::Lost) => self.fetched.put(key, store.len(key)?.map(Slot::Lost)),
            Err(_) => {}
        }
        value
    }

    fn is_pending(&self) -> bool {
        self.has_missed || self.store.as_ref().is_some_and(|store| store.is_pending())
    }

    fn set(&mut self, key: &[u8], value: Bytes) -> Result<()> {
        self.put(key, Some(Slot::Value(value)))
    }

    fn set_number(&mut self, key: &[u8], word: u64) -> Result<()> {
        self.put(key, Some(Slot::Number(word)))
    }

    fn delete(&mut self, key: &[u8]) -> Result<()> {
        self.put(key, None)
    }

    fn visit(&mut self, between: &Between, visit: Visitor<'_>) -> Result<()> {
        let mut left = between.clone();
        while !left.is_empty() {
            match self.start(&left) {
                Some(Start::Key(key, meta)) if visit(&key, meta) => left.0 = keys::after(&key),
                Some(Start::EmptyUntil(until)) => left.0 = until,
                None if self.fetch(left.clone())? => {}
                Some(Start::Key(..)) | None => break,
            }
        }
        Ok(())
    }

    fn cut(&mut self, between: &Between) -> Result<usize> {
        require(!is_in_snapshot(keys::number(&between.0)), Errno::ROFS)?;
        let mut count = 0;
        self.visit(between, &mut |_, _| {
            count += 1;
            true
        })?;
        self.written.clear(between.clone());
        self.weight += count;
        Ok(count)
    }

    fn holds(&self, key: &[u8], value: &[u8]) -> bool {
        matches!(self.slot(key), Some(Some(Slot::Value(held))) if held == value)
    }

    fn note_new(&mut self, ino: u64) {
        self.written.clear(Between::all(ino));
    }
}
