//! How far a shard's log has come. Whoever remembers that can notice a rollback.

use borsh::{BorshDeserialize, BorshSerialize};
use tacit_home::Home;
use tacit_log::{Chain, Mark, Pin, StoreId, decode, encode};

use crate::{Error, Result};

/// The default is before everything.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Position {
    /// The import or reshard that made the shard, which starts a new log.
    pub generation: Mark,
    pub pin: Pin,
}

impl Position {
    pub fn at(generation: Mark, chain: &Chain) -> Self {
        Self { generation, pin: Pin { fence: chain.fence(), record: chain.tail() } }
    }

    /// Checks that a shard's log has passed this position. An older generation's is for [`PastGenerations`].
    pub fn check(&self, generation: Mark, chain: &Chain) -> Result<()> {
        if self.generation.number < generation.number {
            return Ok(());
        }
        if self.generation != generation {
            return Err(self.lost("is from before the last import or reshard"));
        }
        self.check_log(chain.fences(), chain.tail())
    }

    fn check_log(&self, fences: &[Mark], tail: Mark) -> Result<()> {
        self.pin.check(fences, tail).map_err(|error| match error {
            tacit_log::Error::RolledBack { found, .. } => self.lost(&found),
            error => Error::Refused(error.to_string()),
        })
    }

    fn lost(&self, found: &str) -> Error {
        Error::Lost(format!(
            "its store was rolled back or forked: record {} of a shard's log was acknowledged, and \
             the log now {found}. Put the current store back. To accept the loss instead, see \
             \"Rollback\" on the manual's page about the cluster",
            self.pin.record.number
        ))
    }
}

/// The fences in each shard's log when a rebuild copied it. The last is the rebuild's own.
pub type Endings = Vec<Vec<Mark>>;

/// How each earlier generation ended, so that a rebuild from rolled-back shards is noticed too.
#[derive(Default)]
pub struct PastGenerations(pub Vec<(Mark, Endings)>);

impl PastGenerations {
    /// Checks that each position from before `generation` was copied. They are in order of shard.
    pub fn check(&self, generation: Mark, seen: &[Position]) -> Result<()> {
        let is_older = |seen: &Position| (1..generation.number).contains(&seen.generation.number);
        for (index, seen) in seen.iter().enumerate().filter(|(_, seen)| is_older(seen)) {
            let ended = self.0.iter().find(|(generation, _)| *generation == seen.generation);
            let fences = ended.and_then(|(_, endings)| endings.get(index));
            let fences = fences.ok_or_else(|| seen.lost("is not among those that were rebuilt"))?;
            seen.check_log(fences, fences.last().copied().unwrap_or_default())?;
        }
        Ok(())
    }
}

/// The positions that several parties have seen, each in order of shard.
pub struct Seen(pub Vec<Vec<Position>>);

impl Seen {
    /// Whether there is any to check a store against.
    pub fn is_any(&self) -> bool {
        self.0.iter().any(|positions| !positions.is_empty())
    }

    /// Checks that `generation` was built from all that was seen of earlier ones.
    pub fn check_past(&self, past: &PastGenerations, generation: Mark) -> Result<()> {
        self.0.iter().try_for_each(|positions| past.check(generation, positions))
    }

    /// Shows `check` each position of one shard.
    pub fn check(&self, shard: usize, check: impl Fn(&Position) -> Result<()>) -> Result<()> {
        let checked =
            self.0.iter().filter_map(|positions| positions.get(shard)).try_for_each(check);
        checked.map_err(|error| Error::Lost(format!("shard {shard}: {error}")))
    }
}

/// A client's trusted memory of each shard's position.
#[derive(Clone)]
pub struct PositionFile {
    home: Home,
    id: StoreId,
    name: String,
}

const PREFIX: &str = "positions-";

impl PositionFile {
    pub fn new(home: Home, id: StoreId, client: &str) -> Self {
        Self { home, id, name: format!("{PREFIX}{client}") }
    }

    /// Every client's that is on this machine.
    pub fn all(home: &Home, id: StoreId) -> Result<Vec<Self>> {
        let clients = home.notes(id)?;
        let clients = clients.iter().filter_map(|name| name.strip_prefix(PREFIX));
        Ok(clients.map(|client| Self::new(home.clone(), id, client)).collect())
    }

    pub fn load(&self) -> Result<Vec<Position>> {
        let Some(bytes) = self.home.note(self.id, &self.name)? else { return Ok(Vec::new()) };
        decode(&bytes, "it").map_err(|_| {
            Error::Refused(format!(
                "{} is damaged. The data is safe. Delete that file to go on without the check \
                 against a rollback",
                self.home.file(self.id, &self.name).display()
            ))
        })
    }

    pub fn save(&self, positions: &[Position]) -> Result<()> {
        Ok(self.home.save_note(self.id, &self.name, &encode(&positions))?)
    }
}
