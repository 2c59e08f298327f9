//! The signals that stop a server.

use anyhow::{Context, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// SIGTERM, SIGINT and SIGHUP, which are remembered from the moment that this is made.
pub struct Stop {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Option<Signal>,
}

impl Stop {
    /// It needs a runtime. Closing a terminal sends SIGHUP, which counts unless `nohup` has it ignored.
    /// Only Linux tells that, so elsewhere SIGHUP is left as it is.
    pub fn listen() -> Result<Self> {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let ignored = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
        let ignored = ignored.and_then(|mask| u128::from_str_radix(mask.trim(), 16).ok());
        let listen = |kind| signal(kind).context("cannot handle signals");
        let hang_up =
            ignored.is_some_and(|mask| mask & 1 == 0).then(|| listen(SignalKind::hangup()));
        Ok(Self {
            terminate: listen(SignalKind::terminate())?,
            interrupt: listen(SignalKind::interrupt())?,
            hang_up: hang_up.transpose()?,
        })
    }

    /// The same for a process that has another use for SIGHUP.
    pub fn without_hang_ups(self) -> Self {
        Self { hang_up: None, ..self }
    }

    pub async fn requested(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
            Some(()) = async { self.hang_up.as_mut()?.recv().await } => {}
        }
    }

    /// The result of `work`, unless a signal comes first.
    pub async fn unless<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            result = work => Some(result),
            () = self.requested() => None,
        }
    }
}
