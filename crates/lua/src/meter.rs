//! What a run may use, and why it was stopped once it has used too much.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// Copying this many bytes counts as one step.
const BYTES_PER_STEP: usize = 16;

/// The bounds of one run of a script.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A step is one Lua instruction, or about as much work inside a library function.
    pub steps: usize,
    /// Ends a script whose steps are slow, as when each compares two long strings.
    pub time: Duration,
    /// The bytes that the interpreter may hold, garbage included. It also bounds a request, a
    /// reply and a string that is being built.
    pub memory: usize,
}

impl Default for Limits {
    fn default() -> Limits {
        Limits { steps: 25_000_000, time: Duration::from_millis(600), memory: 32 << 20 }
    }
}

/// Why a script was stopped before its end.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Stop {
    Steps,
    Time,
    Memory,
    Host,
}

impl Stop {
    pub fn text(self, limits: Limits) -> String {
        let Limits { steps, time, memory } = limits;
        let reason = match self {
            Stop::Steps => format!("it ran for longer than the limit of {steps} steps"),
            Stop::Time => format!("it ran for longer than the time limit of {time:?}"),
            Stop::Memory => format!("it needed more memory than the limit of {} MiB", memory >> 20),
            Stop::Host => "one of its commands could not run".to_owned(),
        };
        format!("ERR the script was stopped and had no effect, because {reason}")
    }
}

/// The error only unwinds the script. The meter remembers the reason.
impl From<Stop> for mlua::Error {
    fn from(_: Stop) -> mlua::Error {
        mlua::Error::runtime("stopped")
    }
}

pub(crate) struct Meter {
    memory: usize,
    budget: Mutex<Budget>,
}

struct Budget {
    steps_left: usize,
    deadline: Instant,
    /// The reason to give if the steps run out.
    exhaustion: Stop,
    stop: Option<Stop>,
}

#[expect(clippy::disallowed_methods, reason = "the clock catches what counting steps misses")]
pub(crate) fn now() -> Instant {
    Instant::now()
}

impl Budget {
    fn new(limits: Limits) -> Budget {
        let deadline = now() + limits.time;
        Budget { steps_left: limits.steps, deadline, exhaustion: Stop::Steps, stop: None }
    }
}

impl Meter {
    pub fn new(limits: Limits) -> Meter {
        Meter { memory: limits.memory, budget: Mutex::new(Budget::new(limits)) }
    }

    pub fn restart(&self, limits: Limits) {
        *self.budget.lock() = Budget::new(limits);
    }

    /// Pays for work. Once this has failed, it fails for the rest of the run.
    pub fn spend(&self, steps: usize) -> Result<(), Stop> {
        let mut budget = self.budget.lock();
        match budget.steps_left.checked_sub(steps) {
            _ if budget.stop.is_some() => {}
            None => budget.stop = Some(budget.exhaustion),
            Some(_) if now() > budget.deadline => {
                budget.stop = Some(Stop::Time);
            }
            Some(left) => budget.steps_left = left,
        }
        budget.stop.map_or(Ok(()), Err)
    }

    pub fn spend_bytes(&self, bytes: usize) -> Result<(), Stop> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Checks the size of something that is built outside the interpreter, before it is built.
    pub fn allow_bytes(&self, bytes: usize) -> Result<(), Stop> {
        if bytes > self.memory { Err(self.stop(Stop::Memory)) } else { Ok(()) }
    }

    /// Leaves the run at most `steps` more, at the host's request.
    pub fn shorten(&self, steps: usize) {
        let mut budget = self.budget.lock();
        budget.steps_left = budget.steps_left.min(steps);
        budget.exhaustion = Stop::Host;
    }

    /// Ends the run. The first reason stands.
    pub fn stop(&self, reason: Stop) -> Stop {
        *self.budget.lock().stop.get_or_insert(reason)
    }

    pub fn stop_reason(&self) -> Option<Stop> {
        self.budget.lock().stop
    }
}

/// A string that is built outside the interpreter, within its limit on memory.
pub(crate) struct Buffer<'a> {
    meter: &'a Meter,
    bytes: Vec<u8>,
}

impl Buffer<'_> {
    pub fn new(meter: &Meter) -> Buffer<'_> {
        Buffer { meter, bytes: Vec::new() }
    }

    pub fn push(&mut self, piece: &[u8]) -> Result<(), Stop> {
        self.meter.allow_bytes(self.bytes.len() + piece.len())?;
        self.bytes.extend_from_slice(piece);
        Ok(())
    }

    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn finish(self, lua: &mlua::Lua) -> mlua::Result<mlua::LuaString> {
        self.meter.spend_bytes(self.bytes.len())?;
        lua.create_string(self.bytes)
    }
}
