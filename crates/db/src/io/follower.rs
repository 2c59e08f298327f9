//! Following a writer's log, and taking it over once the writer is dead.

use rand_chacha::ChaCha20Rng;
use tacit_log::liveness::LivenessProbe;
use tacit_log::{Appender, Pin, Replay, Salt, Takeover};
use tacit_oram::Sweep;
use tacit_store::Store;

use super::recover::{Identity, begin_tenure, read_state, settle};
use crate::Result;
use crate::engine::{Clock, Engine, State, Stats};

/// A copy of the writer's state. After any error, make a new one.
pub struct Follower<'a> {
    store: &'a dyn Store,
    state: State,
    replay: Replay<'a>,
    pub sweep: Sweep,
    caller: LivenessProbe,
}

impl<'a> Follower<'a> {
    pub fn new(store: &'a dyn Store, identity: &Identity) -> Result<Self> {
        let (state, replay) = read_state(store, identity, || Ok(()))?;
        Ok(Self { store, state, replay, sweep: Sweep::default(), caller: LivenessProbe::default() })
    }

    /// The last record that it can pin.
    pub fn settled(&self) -> Pin {
        self.replay.settled()
    }

    pub fn stats(&self) -> Stats {
        let chain = self.replay.chain();
        Stats { fence: chain.fence(), ..Stats::default().with_state(&self.state, chain.tail()) }
    }

    /// Reads to the end of the log, and returns whether there was anything.
    fn catch_up(&mut self) -> Result<bool> {
        let before = self.replay.chain().tail();
        while let Some((mark, entry)) = self.replay.read()? {
            self.state.apply(mark, entry)?;
            self.sweep.run(&mut self.state.forest);
            self.replay.forget_packs();
            self.caller = LivenessProbe::default();
        }
        Ok(self.replay.chain().tail() != before)
    }

    /// Follows the log, or calls its writer if it stands still. Returns whether the writer is dead,
    /// or there has never been one.
    pub fn look(&mut self, salt: Salt, clock: impl Fn() -> Clock) -> Result<bool> {
        if self.replay.has_moved()? && self.catch_up()? {
            return Ok(false);
        }
        let fence = self.replay.chain().fence().number;
        let is_dead =
            fence == 0 || self.caller.is_dead(self.store, fence, salt, || clock().steady)?;
        Ok(is_dead && !self.catch_up()?)
    }

    /// Reads to the end of the log, and checks that it reaches these pins and has not been collected
    /// past this copy. Returns whether it has moved.
    pub fn check(&mut self, pins: &[Pin]) -> Result<bool> {
        let has_moved = self.catch_up()?;
        self.replay.chain().check_all(pins)?;
        Ok(has_moved)
    }

    /// Adds a fence, unless any other record comes first. `identity` has the latest pins.
    pub fn take_over(
        mut self,
        log: &Appender,
        identity: &Identity,
        mut rng: ChaCha20Rng,
        patience_ms: u64,
        clock: impl Fn() -> Clock,
    ) -> Result<Engine> {
        if self.check(&identity.pins)? {
            return Err(tacit_log::Error::Fenced.into());
        }
        self.replay.check_tail()?;
        let takeover = Takeover::attempt(log, &mut self.replay, Salt::fresh(&mut rng))?;
        let (state, tenure) = begin_tenure(&*log.store, identity, self.state, takeover)?;
        settle(Engine::new(state, tenure, rng, patience_ms), log, clock)
    }
}
