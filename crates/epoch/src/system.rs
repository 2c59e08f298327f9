//! Where the time and the randomness come from. The rest of this crate takes both as arguments, so
//! that a seed replays a run exactly.
#![expect(clippy::disallowed_methods, reason = "this is their one source")]

use std::sync::LazyLock;
use std::time::{Duration, SystemTime};

use rand_chacha::ChaCha20Rng;
use rand_chacha::rand_core::SeedableRng;
use rustix::time::{ClockId, clock_gettime};

use crate::{Error, Result};

/// A moment.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    /// The milliseconds since the Unix epoch, for expiry.
    pub unix: u64,
    /// The microseconds since any moment, for deadlines and leases. They never go back, and go on while
    /// the machine sleeps.
    pub micros: u64,
}

fn since_boot() -> Duration {
    #[cfg(target_os = "linux")]
    let clock = ClockId::Boottime;
    #[cfg(not(target_os = "linux"))]
    let clock = ClockId::Monotonic;
    clock_gettime(clock).try_into().unwrap_or_default()
}

impl Clock {
    /// The system's time.
    pub fn now() -> Self {
        static START: LazyLock<Duration> = LazyLock::new(since_boot);
        let unix = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let start = *START;
        Self { unix: unix.as_millis() as u64, micros: (since_boot() - start).as_micros() as u64 }
    }

    /// [`Clock::micros`] in milliseconds, for time-outs.
    pub fn steady(self) -> u64 {
        self.micros / 1000
    }
}

/// The time as a job has it.
pub trait Timer {
    /// The present.
    fn now(&self) -> Clock;

    /// Returns once [`Clock::micros`] has reached this.
    fn sleep_until(&self, micros: u64);
}

/// A time that stands still, in which nothing waits.
impl Timer for Clock {
    fn now(&self) -> Clock {
        *self
    }

    fn sleep_until(&self, _: u64) {}
}

/// The system's time.
pub struct SystemTimer;

impl Timer for SystemTimer {
    fn now(&self) -> Clock {
        Clock::now()
    }

    fn sleep_until(&self, micros: u64) {
        std::thread::sleep(Duration::from_micros(micros.saturating_sub(Clock::now().micros)));
    }
}

/// A generator that the operating system has seeded.
pub fn system_rng() -> Result<ChaCha20Rng> {
    let mut seed = [0; 32];
    aws_lc_rs::rand::fill(&mut seed)
        .map_err(|_| Error::Halted("the system gives no randomness".into()))?;
    Ok(ChaCha20Rng::from_seed(seed))
}
