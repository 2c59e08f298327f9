//! Growing a store, and adding or draining one, whether or not a server is running.
//!
//! The caller posts a request and stands by. A live writer obeys it. If there is none, the caller
//! becomes the writer for as long as the work takes.

use std::sync::Arc;
use std::time::Duration;

use tacit_epoch::{Clock, Layout, system_rng};
use tacit_log::{BUCKETS, ReconfigRequest, Salt, Striped};
use tacit_store::Store;

use crate::{Db, Error, Location, Pace, Result, Snapshot, Stats, Vault};

const POLL_EVERY: Duration = Duration::from_millis(100);
/// A request that has had no effect is posted again after this long, and given up after that.
const POST_EVERY_MS: u64 = 5_000;
const GIVE_UP_MS: u64 = 30_000;

/// What is shown the counters now and then, while a request is carried out.
pub type Progress<'a> = &'a mut dyn FnMut(&Stats);

/// The stores that hold a database's buckets, besides the first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stores {
    /// Those that new buckets go to.
    pub active: Vec<Location>,
    /// Whether one that has been drained is still needed.
    pub is_draining: bool,
}

/// Waits until the counters pass a test.
fn wait_until(db: &Db, mut is_done: impl FnMut(&Stats) -> Result<bool>) -> Result<Stats> {
    loop {
        let stats = db.stats();
        db.check()?;
        // A standby has no counters until it has read the log.
        if stats.capacity > 0 && is_done(&stats)? {
            return Ok(stats);
        }
        std::thread::sleep(POLL_EVERY);
    }
}

impl Vault {
    /// Doubles the capacity: once, or until it is at least `capacity`. Returns the new one.
    ///
    /// A second doubling must wait until the first has reached every bucket. If the caller is
    /// interrupted once the request is logged, the store's writer goes on, now or when it next runs.
    pub fn grow(&self, capacity: Option<u64>, progress: Progress<'_>) -> Result<u64> {
        let (layout, stores) = (self.repository.unlock()?.1, self.all_stores()?);
        let (largest, block_size) = (layout.largest_capacity(), layout.geometry.block_size.into());
        let within = |capacity: u64| {
            let why = format!("this store cannot grow past {} GiB", largest >> 30);
            (capacity <= largest).then_some(capacity).ok_or(Error::Settings(why))
        };
        let (capacity, db) = (capacity.map(within).transpose()?, self.stand_by_for_request()?);
        let Stats { capacity: before, spread, .. } = wait_until(&db, |_| Ok(true))?;
        let goal = within(capacity.unwrap_or(2 * before))?;
        let grown = layout.doublings().find(|layout| layout.capacity() >= goal);
        if let Some((needed, room)) = grown.map(|it| it.footprint()).zip(stores.room_in(spread)?)
            && goal > before
            && needed > room
        {
            return Err(Layout::no_room(needed, room).into());
        }
        let request = ReconfigRequest::Grow { blocks: goal.div_ceil(block_size) as u32 };
        post(&stores, &db, request, |stats| Ok(stats.goal >= goal))?;
        let grown = wait_until(&db, |stats| {
            progress(stats);
            Ok(stats.capacity >= goal)
        })?;
        db.close().map(|()| grown.capacity)
    }

    /// Where the buckets are. A server may be running.
    pub fn stores(&self) -> Result<Stores> {
        let Stats { spread, is_draining, .. } =
            Snapshot::from(self.repository.snapshot_on_trust()?).stats();
        Ok(Stores { active: self.all_stores()?.locations(spread)?, is_draining })
    }

    /// Adds an empty store. It takes its share of each bucket that is written from now on.
    pub fn add_store(&self, location: &Location) -> Result<()> {
        self.repository.home.check_outside(location)?;
        let (stores, location) = (self.all_stores()?, location.resolved());
        let listed = stores.ever_listed()?.into_iter().filter(|other| *other != location);
        if let Some(other) =
            listed.chain([self.repository.location.clone()]).find(|it| it.overlaps(&location))
        {
            return Err(Error::Refused(format!(
                "{location} overlaps {other}, so deleting one would delete the other"
            )));
        }
        stores.claim(&location, Salt::fresh(&mut system_rng()?), || {
            location.prepare(&self.repository.home.access())
        })?;
        let db = self.stand_by_for_request()?;
        let from = wait_until(&db, |_| Ok(true))?.spread;
        let mut locations = stores.locations(from)?;
        if !locations.contains(&location) {
            locations.push(location);
            respread(&stores, &db, from, &locations, false)?;
        }
        db.close()
    }

    /// Moves every bucket off a store. Once this returns, nothing there is needed.
    ///
    /// If the caller is interrupted once the request is logged, the store's writer goes on.
    pub fn drain_store(&self, location: &Location, progress: Progress<'_>) -> Result<()> {
        let (stores, location) = (self.all_stores()?, location.resolved());
        let refuse = |why| Err(Error::Refused(format!("{location} cannot be drained: {why}")));
        if location == self.repository.location.resolved() {
            return refuse("it is the first store, which holds the log");
        } else if !stores.ever_listed()?.contains(&location) {
            return refuse("it is not one of this database's stores");
        }
        let db = self.stand_by_for_request()?;
        let from = wait_until(&db, |_| Ok(true))?.spread;
        let mut locations = stores.locations(from)?;
        if locations.contains(&location) {
            locations.retain(|other| *other != location);
            respread(&stores, &db, from, &locations, true)?;
        }
        wait_until(&db, |stats| {
            progress(stats);
            Ok(!stats.is_draining)
        })?;
        db.close()
    }

    /// A standby that serves no client, so all its accesses are padding and no pace need hide them.
    /// It leaves the store's pace as it is.
    fn stand_by_for_request(&self) -> Result<Db> {
        let pace = self.pace.given.clone().unwrap_or(Pace::OnDemand);
        self.clone().with_temporary_pace(pace).stand_by()
    }

    fn all_stores(&self) -> Result<Arc<Striped>> {
        let (keys, layout) = self.repository.unlock()?;
        let stores = self.repository.stores(&keys, &layout);
        // A standby would wait for ever for a store that is missing.
        Ok(stores.list(BUCKETS).map(|_| stores)?)
    }
}

fn respread(
    stores: &Striped,
    db: &Db,
    from: u16,
    locations: &[Location],
    drains: bool,
) -> Result<()> {
    let to = stores.publish(from, locations, Salt::fresh(&mut system_rng()?))?;
    post(stores, db, ReconfigRequest::Spread { from, to, drains }, |stats| {
        let raced = || Error::Refused("another command changed the stores. Try again".into());
        [from, to].contains(&stats.spread).then_some(stats.spread == to).ok_or_else(raced)
    })
}

/// Posts a request until the log shows it.
fn post(
    stores: &Striped,
    db: &Db,
    request: ReconfigRequest,
    is_obeyed: impl Fn(&Stats) -> Result<bool>,
) -> Result<()> {
    let (began, mut posted) = (Clock::now().steady(), None);
    let waited = wait_until(db, |stats| {
        let now = Clock::now().steady();
        if is_obeyed(stats)? {
            return Ok(true);
        } else if now - began > GIVE_UP_MS {
            return Err(Error::Refused(
                "the server has not taken the request, and its log says why".into(),
            ));
        } else if posted.is_none_or(|posted| now - posted > POST_EVERY_MS) {
            request.post(stores, Salt::fresh(&mut system_rng()?))?;
            posted = Some(now);
        }
        Ok(false)
    });
    waited.map(drop)
}
