//! The numbered databases.
//!
//! A database's keys are in a keyspace, which is a namespace of the directory. One key of the system says
//! which database has which, so swapping two databases moves no key.

use super::directory::Directory;
use super::effects::Write;
use super::entry::{Entry, Inline, Kind};
use super::key::{Key, is_system, keyspace_of, name_of};
use super::txn::Txn;
use crate::{DATABASES, Error, Result};

/// The name of the system's key whose number is the [`Databases`].
const ORDER: &[u8] = b"d";

/// Where one database's keys are.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Keyspace(pub(super) u8);

impl Keyspace {
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Some keyspaces, as a bit for each.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Keyspaces(pub(super) u16);

impl Keyspaces {
    pub const ALL: Self = Self(u16::MAX);

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn iter(self) -> impl Iterator<Item = Keyspace> {
        let end = (u16::BITS - self.0.leading_zeros()) as u8;
        (0..end).filter(move |number| self.0 >> number & 1 == 1).map(Keyspace)
    }

    /// Whether a key of the directory is in one of them.
    pub fn hold(self, key: &[u8]) -> bool {
        !self.is_empty() && keyspace_of(key).is_some_and(|it| self.0 >> it.0 & 1 == 1)
    }

    fn with(self, Keyspace(number): Keyspace) -> Self {
        Self(self.0 | 1 << number)
    }
}

/// Each database's keyspace: four bits for each, which are the exclusive or of the two numbers.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Databases(u64);

impl Databases {
    pub fn keyspace(self, database: u8) -> Keyspace {
        Keyspace((self.0 >> (4 * database)) as u8 & 15 ^ database)
    }

    /// The database of a key that a client names.
    pub fn of(self, key: &[u8]) -> Option<u8> {
        let keyspace = keyspace_of(key)?;
        (0..DATABASES).find(|&database| self.keyspace(database) == keyspace)
    }

    fn swapped(self, one: u8, other: u8) -> Self {
        let difference = u64::from(self.keyspace(one).0 ^ self.keyspace(other).0);
        Self(self.0 ^ difference << (4 * one) ^ difference << (4 * other))
    }

    /// The keyspaces that belong to another database in `other`.
    pub(super) fn differences(self, other: Self) -> Keyspaces {
        let moved = (0..DATABASES).filter(|&it| self.keyspace(it) != other.keyspace(it));
        moved.fold(Keyspaces::default(), |all, it| all.with(self.keyspace(it)))
    }

    /// Takes note of an entry that comes or goes.
    pub(super) fn toggle(&mut self, key: &[u8], entry: impl FnOnce() -> Option<Entry>) {
        if is_system(key) && name_of(key) == ORDER {
            self.0 ^= entry().map_or(0, |entry| entry.meta().word);
        }
    }
}

impl Directory {
    /// Whether the order of the databases may have gone with these shards, which has undone any swap.
    pub fn may_have_lost_swaps(&self, lost_shards: u64) -> bool {
        let key = Key::system(ORDER);
        lost_shards >> self.shard_of(&key) & 1 == 1 && self.get(&key).is_none()
    }
}

fn check(database: u8) -> Result<()> {
    if database < DATABASES { Ok(()) } else { Err(Error::NoSuchDatabase) }
}

impl Txn<'_> {
    /// Chooses the database of the keys that are named from here on. Each run starts in database 0.
    pub fn select(&mut self, database: u8) -> Result<()> {
        check(database).map(|()| self.effects.database = database)
    }

    /// The database that is chosen.
    pub fn database(&self) -> u8 {
        self.effects.database
    }

    /// Moves a record and its expiry to another database, in place of whatever has its key there.
    /// Returns whether it existed.
    pub fn move_to(&mut self, key: &[u8], database: u8) -> Result<bool> {
        let (from, own) = (self.name(key)?, self.database());
        self.select(database)?;
        let to = self.name(key);
        self.effects.database = own;
        self.shift(from, to?)
    }

    /// Gives each of two databases the other's keys, for one access. An interactive transaction cannot.
    pub fn swap_databases(&mut self, one: u8, other: u8) -> Result<()> {
        check(one).and(check(other))?;
        let databases = self.databases().swapped(one, other);
        let (index, inline) =
            (self.touch(Key::system(ORDER)), Inline { kind: Kind::String, word: databases.0 });
        self.write(index, Write::Inline { inline, expiry: None });
        (self.effects.databases, self.effects.has_swapped) = (Some(databases), true);
        Ok(())
    }

    /// Deletes every record of every database, and no file or volume. An interactive transaction cannot.
    pub fn clear(&mut self) {
        self.clear_keyspaces(Keyspaces::ALL);
    }

    /// The same for the database that is chosen.
    pub fn clear_database(&mut self) {
        self.clear_keyspaces(Keyspaces::default().with(self.keyspace()));
    }

    /// A key that has been written is deleted like any other, since its value may have moved elsewhere.
    fn clear_keyspaces(&mut self, keyspaces: Keyspaces) {
        let touches = self.effects.touches.iter_mut().filter(|(key, _)| keyspaces.hold(key));
        for (_, touch) in touches.filter(|(_, touch)| touch.is_writer()) {
            touch.write = touch.old.map(|_| Write::Delete);
        }
        self.effects.cleared.0 |= keyspaces.0;
    }

    pub(crate) fn databases(&self) -> Databases {
        self.effects.databases.unwrap_or(self.records.directory.totals().databases)
    }

    pub(super) fn keyspace(&self) -> Keyspace {
        self.databases().keyspace(self.database())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn swaps_compose_as_those_of_an_array_do() {
        let (mut databases, mut model) = (Databases::default(), Vec::from_iter(0..DATABASES));
        for (one, other) in [(0, 15), (15, 3), (7, 7), (3, 0), (1, 2), (2, 15)] {
            databases = databases.swapped(one, other);
            model.swap(one.into(), other.into());
            assert_eq!(Vec::from_iter((0..DATABASES).map(|it| databases.keyspace(it).0)), model);
            assert_eq!(databases.of(&Key::top(databases.keyspace(one), b"k")), Some(one));
        }
    }
}
