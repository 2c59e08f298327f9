//! Who has which advisory lock, by the rules of `fcntl` and `flock`. No I/O.

use std::collections::HashMap;
use std::ops::Range;

use borsh::{BorshDeserialize, BorshSerialize};
use rangemap::RangeMap;

/// One run of a mount on a shared store. It is drawn at random.
#[derive(Clone, Copy, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct MountId(pub u64);

/// What a lock keeps others from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub enum LockMode {
    /// Exclusive locks.
    Shared,
    /// Any lock.
    Exclusive,
}

/// A process or an open file, as one mount's kernel names it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct LockOwner {
    /// The kernel's number for it.
    pub id: u64,
    /// Whether its locks are those of `flock`, which never conflict with those of `fcntl`.
    pub is_flock: bool,
}

/// A lock, or a request to set one.
#[derive(Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Lock {
    /// The file.
    pub ino: u64,
    /// Whose it is.
    pub owner: LockOwner,
    /// The bytes that it covers.
    pub bytes: Range<u64>,
    /// `None` unlocks them.
    pub mode: Option<LockMode>,
    /// The process that asked, or 0 if that is on another machine.
    pub pid: u32,
    /// Whether it conflicts with every lock that another mount has on the file.
    pub excludes_other_mounts: bool,
}

impl Lock {
    /// All the bytes that a file can have.
    pub const WHOLE: Range<u64> = 0..crate::MAX_SIZE + 1;

    /// The request that drops all of an owner's locks on a file.
    pub fn none(ino: u64, owner: LockOwner) -> Self {
        Self { ino, owner, bytes: Self::WHOLE, mode: None, pid: 0, excludes_other_mounts: false }
    }
}

/// One owner's locks on one file, and its last request.
struct Owned {
    modes: RangeMap<u64, LockMode>,
    last: Lock,
}

impl Owned {
    fn within(&self, bytes: Range<u64>) -> impl Iterator<Item = Lock> {
        let lock = |(bytes, mode): (&Range<u64>, &LockMode)| Lock {
            bytes: bytes.clone(),
            mode: Some(*mode),
            ..self.last.clone()
        };
        self.modes.overlapping(bytes).map(lock)
    }
}

/// No file or owner in it has no lock.
#[derive(Default)]
pub struct Table(HashMap<u64, HashMap<(MountId, LockOwner), Owned>>);

impl Table {
    /// Replaces what the owner has on those bytes, whatever others have.
    pub fn set(&mut self, mount: MountId, lock: &Lock) {
        if lock.bytes.is_empty() {
            return;
        }
        let (owners, owner) = (self.0.entry(lock.ino).or_default(), (mount, lock.owner));
        let new = || Owned { modes: RangeMap::new(), last: lock.clone() };
        let owned = owners.entry(owner).or_insert_with(new);
        match lock.mode {
            Some(mode) => {
                owned.modes.insert(lock.bytes.clone(), mode);
                owned.last = lock.clone();
            }
            None => owned.modes.remove(lock.bytes.clone()),
        }
        if owned.modes.is_empty() {
            owners.remove(&owner);
        }
        if owners.is_empty() {
            self.0.remove(&lock.ino);
        }
    }

    /// For each other owner that is in a request's way, one lock that is.
    pub fn conflicts(&self, mount: MountId, lock: &Lock) -> impl Iterator<Item = (MountId, Lock)> {
        let owners = self.0.get(&lock.ino).filter(|_| lock.mode.is_some()).into_iter().flatten();
        let others = owners.filter(move |(key, _)| {
            **key != (mount, lock.owner) && key.1.is_flock == lock.owner.is_flock
        });
        others.filter_map(move |(&(other, _), owned)| {
            let exclusive = Some(LockMode::Exclusive);
            let excludes = lock.excludes_other_mounts || owned.last.excludes_other_mounts;
            let found = if excludes && other != mount {
                Lock { bytes: Lock::WHOLE, mode: exclusive, ..owned.last.clone() }
            } else {
                let mut overlapping = owned.within(lock.bytes.clone());
                overlapping.find(|held| held.mode.max(lock.mode) == exclusive)?
            };
            Some((other, Lock { pid: if other == mount { found.pid } else { 0 }, ..found }))
        })
    }

    /// The strongest lock that a request's owner has on any of its bytes.
    pub fn strongest(&self, mount: MountId, lock: &Lock) -> Option<LockMode> {
        let owned = self.0.get(&lock.ino)?.get(&(mount, lock.owner))?;
        owned.within(lock.bytes.clone()).filter_map(|held| held.mode).max()
    }

    pub fn all(&self) -> impl Iterator<Item = Lock> {
        self.0.values().flat_map(HashMap::values).flat_map(|owned| owned.within(Lock::WHOLE))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn has_file(&self, ino: u64) -> bool {
        self.0.contains_key(&ino)
    }

    pub fn remove_mount(&mut self, mount: MountId) {
        self.0.retain(|_, owners| {
            owners.retain(|key, _| key.0 != mount);
            !owners.is_empty()
        });
    }
}
