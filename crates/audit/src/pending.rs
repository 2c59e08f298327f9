//! Matching the requests of a trace with those that the simulator has made.

use std::collections::{HashMap, HashSet};

use crate::Request;

/// A collection has ended by the time that this many more have been cued.
const COLLECTIONS_IN_LINE: u64 = 16;

/// How a request stands to the simulator's.
#[derive(Clone, Copy, PartialEq)]
pub enum Match {
    /// It is one of them, which should leave at this time.
    First(Option<u64>),
    /// It repeats one, or is housekeeping. [`Extras`] bounds those.
    Extra,
}

/// A count of the extra requests, and of what explains them.
#[derive(Default)]
pub struct Extras {
    pub count: u64,
    pub collections: u64,
    /// The requests less the answers, plus the jobs that failed.
    pub failures: i64,
}

impl Extras {
    /// What one collection lists and deletes of its own accord, and what one failure has sent again.
    const PER_COLLECTION: u64 = 8;
    const PER_FAILURE: u64 = 32;

    pub fn are_explained(&self) -> bool {
        self.count
            <= Self::PER_COLLECTION * self.collections
                + Self::PER_FAILURE * self.failures.max(0) as u64
    }
}

struct Expected {
    /// When it was cued, if nothing but the cue has to come before it.
    leaves_at: Option<u64>,
    /// How many collections had been cued by then, if it belongs to one.
    collection: Option<u64>,
}

/// The simulator's requests. Their names have no salts, and a deletion has one name.
#[derive(Default)]
pub struct Pending {
    expected: HashMap<Request, Expected>,
    /// Those that may be sent, or sent again, and need not be.
    optional: HashSet<Request>,
    collections: u64,
}

impl Pending {
    /// Adds the requests of one job, of which the first should leave at `at`.
    pub fn add(&mut self, requests: Vec<Request>, at: u64) {
        for (index, request) in requests.into_iter().enumerate() {
            let leaves_at = (index == 0).then_some(at);
            self.expected.insert(request, Expected { leaves_at, collection: None });
        }
    }

    /// Adds those of a collection, and returns one that an earlier collection should have sent.
    pub fn add_collection(&mut self, requests: Vec<Request>) -> Option<&Request> {
        self.collections += 1;
        let collection = Some(self.collections);
        self.expected.extend(
            requests.into_iter().map(|one| (one, Expected { leaves_at: None, collection })),
        );
        let is_overdue = |cued: u64| cued + COLLECTIONS_IN_LINE <= self.collections;
        let overdue = self.expected.iter().find(|(_, one)| one.collection.is_some_and(is_overdue));
        overdue.map(|(request, _)| request)
    }

    /// A reader has a read lease, so the deletions may come later or never.
    pub fn excuse_deletions(&mut self) {
        let deletes = |one: &Request| matches!(one, Request::Delete(_) | Request::Trim(_));
        self.optional.extend(self.expected.extract_if(|one, _| deletes(one)).map(|(one, _)| one));
    }

    /// A request that is yet to be sent, although the log has gone past it.
    pub fn passed(&self, is_current: impl Fn(&str) -> bool) -> Option<&Request> {
        self.expected.keys().find(|request| match request {
            Request::Create(name, _) => is_current(name),
            Request::Get(names) => !names.iter().all(|name| is_current(name)),
            _ => false,
        })
    }

    pub fn take(&mut self, request: Request) -> Option<Match> {
        let Some(expected) = self.expected.remove(&request) else {
            return self.optional.contains(&request).then_some(Match::Extra);
        };
        // A writer that is told that its object exists reads it back.
        if let Request::Create(name, _) = &request {
            self.optional.insert(Request::Get(vec![name.clone()]));
        }
        self.optional.insert(request);
        Some(Match::First(expected.leaves_at))
    }
}
