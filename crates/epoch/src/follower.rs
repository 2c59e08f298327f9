//! Following a writer's log, and taking it over once the writer is dead.

use rand_chacha::ChaCha20Rng;
use tacit_log::liveness::LivenessProbe;
use tacit_log::{Appender, Chain, Error, Pin, Replay, Result, Salt, Takeover};
use tacit_oram::StashSweep;
use tacit_pager::guard;
use tacit_store::Store;

use crate::recovery::Recovered;
use crate::{Clock, Driver, Identity, Index, Recorder, State, read_state};

/// How often it asks the writer to vouch for the log, in milliseconds.
const VOUCH_EVERY_MS: u64 = 5_000;

/// A copy of the writer's state. After any error, make a new one.
pub struct Follower<'a, I> {
    /// The state as far as it has read.
    pub state: State<I>,
    /// What keeps its stash small.
    pub sweep: StashSweep,
    store: &'a dyn Store,
    replay: Replay<'a>,
    probe: LivenessProbe,
    /// What the writer last vouched for, and when it was asked.
    vouched: Option<(Pin, u64)>,
}

impl<'a, I: Index> Follower<'a, I> {
    /// Reads the store to the end of its log. `progress` is called between the steps.
    pub fn new(
        store: &'a dyn Store,
        identity: &Identity,
        progress: impl FnMut() -> Result<()>,
    ) -> Result<Self> {
        let (state, replay) = read_state(store, identity, progress)?;
        let (sweep, probe, vouched) = Default::default();
        Ok(Self { state, sweep, store, replay, probe, vouched })
    }

    /// The last record that it can pin.
    pub fn settled(&self) -> Pin {
        self.replay.settled()
    }

    /// The log as far as it has read.
    pub fn chain(&self) -> &Chain {
        self.replay.chain()
    }

    /// Reads to the end of the log, and returns whether there was anything.
    pub fn catch_up(&mut self) -> Result<bool> {
        let before = self.chain().tail();
        while let Some((mark, entry)) = self.replay.read()? {
            self.state.apply(mark, entry)?;
            guard(|| {
                self.sweep.run(&mut self.state.forest);
                Result::Ok(())
            })?;
            self.replay.forget_packs();
            self.probe.restart();
        }
        Ok(self.chain().tail() != before)
    }

    /// Follows the log, or probes its writer if it stands still. Returns whether the writer is dead,
    /// or there has never been one.
    pub fn poll(&mut self, salt: Salt, clock: impl Fn() -> Clock) -> Result<bool> {
        if self.replay.has_moved()? && self.catch_up()? {
            return Ok(false);
        }
        let fence = self.chain().fence().number;
        let is_dead =
            fence == 0 || self.probe.is_dead(self.store, fence, salt, || clock().steady())?;
        Ok(is_dead && !self.catch_up()?)
    }

    /// Asks the writer now and then to vouch for its log, and returns each answer as it comes. Without
    /// that, a store could show the log ever later and then cut it off. Call it before each poll.
    pub fn poll_vouch(&mut self, nonce: Salt, now: u64) -> Result<Option<Pin>> {
        let fence = self.chain().fence().number;
        if fence == 0 || self.vouched_at().is_some_and(|asked_at| now < asked_at + VOUCH_EVERY_MS) {
            return Ok(None);
        }
        let vouched = self.probe.vouch(self.store, &self.state.keys, (fence, nonce), now)?;
        self.vouched = vouched.or(self.vouched);
        Ok(vouched.map(|(pin, _)| pin))
    }

    /// When it asked for the last vouch that it has. All that was acknowledged before then is in its copy.
    pub fn vouched_at(&self) -> Option<u64> {
        self.vouched.map(|(_, asked_at)| asked_at)
    }

    /// Reads to the end of the log, and checks that it reaches these pins and the last vouch, and has not
    /// been collected past this copy. Returns whether it has moved.
    pub fn check(&mut self, pins: &[Pin]) -> Result<bool> {
        let has_moved = self.catch_up()?;
        self.vouched.iter().try_for_each(|(pin, _)| self.chain().check(pin))?;
        self.chain().check_all(pins).map(|()| has_moved)
    }

    /// Adds a fence, unless any other record comes first. The pins must be the latest.
    pub fn take_over(
        mut self,
        log: &Appender,
        pins: &[Pin],
        mut rng: ChaCha20Rng,
        recorder: Recorder,
    ) -> Result<(Driver, I)> {
        if self.check(pins)? {
            return Err(Error::Fenced);
        }
        self.replay.check_tail()?;
        let takeover = Takeover::attempt(log, &mut self.replay, Salt::fresh(&mut rng))?;
        Ok(Recovered::new(&*log.store, self.state, takeover)?.into_driver(rng, recorder))
    }
}
