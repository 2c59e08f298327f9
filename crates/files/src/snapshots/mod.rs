//! Copy-on-write snapshots of the tree, as transactions on its keys.

pub mod past;
pub mod revert;
pub mod view;

use borsh::{BorshDeserialize, BorshSerialize};
use rustix::io::Errno;
use tacit_db::Db;

use self::past::Generation;
use crate::engine::Engine;
use crate::error::require;
use crate::keys::{self, Between, Part, VOLUME, key};
use crate::step::Keys;
use crate::stored::Raw;
use crate::{MAX_NAME_BYTES, Result};

/// The name under which the snapshots appear in the top directory, unless a file has it.
pub const SNAPSHOTS_NAME: &[u8] = b".snapshots";
const SERIAL_BITS: u32 = 23;
/// The past versions that one transaction looks through, so that it holds up no epoch for long.
const SWEPT_AT_ONCE: usize = 2048;

/// The tree as it was at one moment.
#[derive(Clone, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Snapshot {
    /// Its name.
    pub name: String,
    /// When it was taken, in Unix seconds.
    pub time: u64,
}

impl Snapshot {
    /// Those in a database, oldest first. This changes nothing, where opening its file system may.
    pub async fn all_in(db: Db) -> Result<Vec<Self>> {
        Engine::new(db).run(|stored| list(&mut stored.raw)).await
    }

    /// Whether one can have this name: that of a directory, with no control character.
    pub fn is_name(name: &str) -> bool {
        (1..=MAX_NAME_BYTES).contains(&name.len())
            && !matches!(name, "." | "..")
            && !name.contains(|letter: char| letter == '/' || letter.is_control())
    }
}

/// The number that a snapshot's name has: its time, above its serial number.
#[derive(Clone, Copy)]
struct Label(u64);

impl Label {
    fn serial(self) -> u32 {
        (self.0 & ((1 << SERIAL_BITS) - 1)) as u32
    }
}

fn name_key(name: &str) -> Result<Vec<u8>> {
    require(Snapshot::is_name(name), Errno::INVAL)?;
    Ok(key(VOLUME, Part::SnapshotName, name.as_bytes()))
}

/// The serial number of the snapshot with this name.
pub fn find(raw: &mut Raw<'_, '_>, name: &str) -> Result<u32> {
    Ok(Label(raw.number(&name_key(name)?)?.ok_or(Errno::NOENT)?).serial())
}

/// The number of a key that says what work is not finished.
pub fn marker(raw: &mut Raw<'_, '_>, part: Part) -> Result<Option<u64>> {
    Ok(raw.peek(&key(VOLUME, part, b""))?.map(|meta| meta.word))
}

pub fn create(raw: &mut Raw<'_, '_>, Snapshot { name, time }: &Snapshot) -> Result<()> {
    let (name, counter) = (name_key(name)?, key(VOLUME, Part::LastSerial, b""));
    require(raw.meta(&name)?.is_none(), Errno::EXIST)?;
    let (serial, last_ino) = (raw.number(&counter)?.unwrap_or(0) + 1, raw.last_ino()?);
    require(serial < 1 << SERIAL_BITS, Errno::OVERFLOW)?;
    raw.set_number(&counter, serial)?;
    raw.set_number(&Generation::key(serial as u32), last_ino)?;
    raw.set_number(&name, time << SERIAL_BITS | serial)
}

/// Oldest first.
pub fn list(raw: &mut Raw<'_, '_>) -> Result<Vec<Snapshot>> {
    let mut all = raw.list(&Between::part(VOLUME, Part::SnapshotName, b""), usize::MAX)?;
    all.sort_unstable_by_key(|(_, meta)| Label(meta.word).serial());
    let name = |key: &[u8]| String::from_utf8_lossy(keys::rest(key)).into_owned();
    Ok(all
        .iter()
        .map(|(key, it)| Snapshot { name: name(key), time: it.word >> SERIAL_BITS })
        .collect())
}

/// It takes less room than it frees, so a full store allows it. A [`sweep`] must follow.
pub fn delete(raw: &mut Raw<'_, '_>, name: &str) -> Result<()> {
    let serial = find(raw, name)?;
    raw.delete(&name_key(name)?)?;
    raw.delete(&Generation::key(serial))?;
    raw.set_number(&key(VOLUME, Part::Sweeping, b""), 0)
}

/// Deletes some of the past versions that no snapshot sees, and says where to go on.
pub fn sweep(raw: &mut Raw<'_, '_>, from: &[u8]) -> Result<Option<Vec<u8>>> {
    let (generations, all) = (past::generations(raw)?, Between::part(VOLUME, Part::Past, b""));
    if generations.is_empty() {
        raw.cut(&all)?;
        return Ok(None);
    }
    let left = Between(from.max(&all.0).to_vec(), all.1);
    let found = raw.list(&left, SWEPT_AT_ONCE)?;
    let before = raw.last(&Between(all.0, left.0)).map(|(key, _)| key);
    let mut earlier = before.as_deref().map(past::parse);
    let mut is_seen = Vec::with_capacity(found.len());
    for (key, _) in &found {
        // It stands for the snapshots since the version before.
        let (of, serial) = past::parse(key);
        let since = earlier.replace((of, serial)).filter(|it| it.0 == of).map_or(0, |it| it.1);
        let last = generations[..generations.partition_point(|it| it.serial <= serial)].last();
        let is_needed = last.is_some_and(|it| it.serial > since && keys::number(of) <= it.last_ino);
        is_seen.push((key, is_needed));
    }
    for run in is_seen.chunk_by(|a, b| a.1 == b.1).filter(|run| !run[0].1) {
        raw.clear(&Between(run[0].0.clone(), keys::after(run[run.len() - 1].0)))?;
    }
    Ok(found.get(SWEPT_AT_ONCE - 1).map(|(last, _)| keys::after(last)))
}
