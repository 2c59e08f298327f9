//! Leaks that tests plant, to show that the audit catches them.
//!
//! Planting needs both the `faults` feature, which only tests ask for, and debug assertions. In any
//! other build [`Fault::is_planted`] is the constant `false`.

/// A way to break a rule of privacy while every answer stays right.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// A block keeps its label after an access.
    NoRelabelling,
    /// A block in the stash has a random path read.
    RandomPathForStashHit,
    /// A bucket's dummies are read in the order of their positions.
    DummiesInOrder,
    /// A commit holds only its real blocks.
    UnpaddedCommit,
    /// A block that is asked for twice in a batch has its path read twice.
    DuplicatesNotReplaced,
    /// Recovery drops the open intent.
    NoIntentReplay,
    /// A dummy that fails its seal is let through.
    DummyUnverified,
    /// A read of a block that the last epoch had is answered with no access.
    CacheHitsAnsweredEarly,
}

#[cfg(all(feature = "faults", debug_assertions))]
thread_local! {
    static PLANTED: std::cell::Cell<Option<Fault>> = const { std::cell::Cell::new(None) };
}

#[cfg(all(feature = "faults", debug_assertions))]
impl Fault {
    /// Runs `test` with the fault planted on this thread.
    pub fn during<T>(self, test: impl FnOnce() -> T) -> T {
        PLANTED.set(Some(self));
        let result = test();
        PLANTED.set(None);
        result
    }

    /// Whether a test has planted it.
    pub fn is_planted(self) -> bool {
        PLANTED.get() == Some(self)
    }
}

#[cfg(not(all(feature = "faults", debug_assertions)))]
impl Fault {
    /// Whether a test has planted it, which none can in this build.
    pub const fn is_planted(self) -> bool {
        false
    }
}
