//! Sets. Each member names an element, which has a value only if the member is long.

use bytes::Bytes;

use super::member::{self, Index};
use super::sample::{Draw, sample};
use crate::records::{ALL, Elements};
use crate::{Kind, Result, Txn};

/// The set at one key, which need not exist. It exists while it has a member.
///
/// Reading costs only the key's access. Adding or removing a member costs one more if it has up to
/// 56 bytes, whether or not that changes anything, and one for each further 64. A member of over
/// 4,000 bytes costs what a value of its length does, and five more.
pub struct Members<'t, 'a>(Elements<'t, 'a>);

impl<'a> Txn<'a> {
    /// Opens the set at `key`. Fails with [`WrongType`](crate::Error::WrongType) for another kind.
    pub fn members(&mut self, key: &[u8]) -> Result<Members<'_, 'a>> {
        self.elements(key, Kind::Set).map(Members)
    }

    /// Moves a member from one set to another, and returns whether the first had it.
    #[doc(hidden)]
    pub fn move_member(&mut self, from: &[u8], to: &[u8], member: &[u8]) -> Result<bool> {
        self.members(to)?.charge(&[member])?;
        let mut source = self.members(from)?;
        if from == to {
            source.charge(&[member])?;
            return source.contains(member);
        }
        let found = source.remove(&[member])? > 0;
        if found {
            self.members(to)?.put(member)?;
        }
        Ok(found)
    }

    /// Makes a set of `members`, in place of whatever the key holds. With none it deletes the key.
    ///
    /// The accesses for the members are rounded up to a power of two.
    #[doc(hidden)]
    pub fn store_members(&mut self, key: &[u8], members: &[Bytes]) -> Result<()> {
        members.iter().try_for_each(|member| member::check(member))?;
        self.delete(key)?;
        let mut set = self.members(key)?;
        set.0.charge_writes(write_cost(members).next_power_of_two());
        members.iter().try_for_each(|member| set.put(member).map(drop))
    }
}

impl Members<'_, '_> {
    /// The number of members.
    pub fn len(&mut self) -> usize {
        self.0.count(ALL)
    }

    /// Whether there is no member, and so no key.
    pub fn is_empty(&self) -> bool {
        !self.0.exists()
    }

    /// Whether this is a member.
    pub fn contains(&mut self, member: &[u8]) -> Result<bool> {
        member::check(member)?;
        Ok(self.0.peek(&member::name(member)).is_some())
    }

    /// Visits the members after `after`, or all of them, in order, until `visit` returns false.
    pub fn scan(&mut self, after: Option<&[u8]>, mut visit: impl FnMut(&[u8]) -> bool) {
        Index::PLAIN.scan(&mut self.0, after, |member, _| visit(member));
    }

    /// Members picked at random. The same seed picks the same ones from the same set.
    #[doc(hidden)]
    pub fn random(&mut self, draw: Draw, seed: u64) -> Vec<Bytes> {
        let picked = sample(&mut self.0, ALL, draw, seed).into_iter();
        picked.map(|(name, _)| member::read(&mut self.0, name, <[u8]>::to_vec)).collect()
    }

    /// Adds members, and returns how many were new.
    pub fn add(&mut self, members: &[impl AsRef<[u8]>]) -> Result<usize> {
        self.charge(members)?;
        members.iter().map(|member| self.put(member.as_ref()).map(usize::from)).sum()
    }

    /// Removes members, and returns how many there were.
    pub fn remove(&mut self, members: &[impl AsRef<[u8]>]) -> Result<usize> {
        self.charge(members)?;
        Ok(self.take(members))
    }

    /// Removes and returns up to `count` members, picked as by [`Self::random`].
    ///
    /// The accesses for them are rounded up to a power of two.
    #[doc(hidden)]
    pub fn pop(&mut self, count: usize, seed: u64) -> Vec<Bytes> {
        let members = self.random(Draw::Distinct(count), seed);
        self.0.charge_writes(write_cost(&members).next_power_of_two());
        self.take(&members);
        members
    }

    /// Checks members that may be written, and pays for that.
    fn charge(&mut self, members: &[impl AsRef<[u8]>]) -> Result<()> {
        members.iter().try_for_each(|member| member::check(member.as_ref()))?;
        self.0.charge_writes(write_cost(members));
        Ok(())
    }

    fn put(&mut self, member: &[u8]) -> Result<bool> {
        self.0.put_if_new(&member::name(member), member::value(member, Bytes::new()))
    }

    fn take(&mut self, members: &[impl AsRef<[u8]>]) -> usize {
        let names = Vec::from_iter(members.iter().map(|it| member::name_in(&self.0, it.as_ref())));
        self.0.remove_all(&names)
    }
}

fn write_cost(members: &[impl AsRef<[u8]>]) -> usize {
    members.iter().map(|member| Elements::write_cost(member::name_len(member.as_ref()))).sum()
}
