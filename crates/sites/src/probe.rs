//! Finding out whether a guest is still there, without waiting for its link to fall silent.
//!
//! The holder opens a stream and sends a byte, which the guest sends back. Both travel in the link's
//! frames, so a probe follows the pace.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use crate::streams::{Request, Stream};

/// The other side of one of the holder's links. Clones share it.
#[derive(Clone)]
pub struct Guest {
    dialer: mpsc::Sender<Request>,
    silent_since: Arc<Mutex<Option<Instant>>>,
}

/// One question to a guest.
pub struct Probe {
    /// Since when the guest has owed an answer, to this probe or an earlier one.
    pub silent_since: Instant,
    is_answered: watch::Receiver<bool>,
}

impl Guest {
    pub(crate) fn new(dialer: mpsc::Sender<Request>) -> Self {
        Self { dialer, silent_since: Arc::default() }
    }

    /// Asks whether it is there. The answer comes behind all that it has sent so far.
    pub fn probe(&self) -> Probe {
        let (guest, (answer, is_answered)) = (self.clone(), watch::channel(false));
        let silent_since = *self.silent_since.lock().get_or_insert_with(Instant::now);
        tokio::spawn(async move {
            let (request, stream) = oneshot::channel();
            guest.dialer.send(request).await.ok()?;
            let mut io = stream.await.ok()?.io;
            io.write_u8(0).await.ok()?;
            io.read_u8().await.ok()?;
            *guest.silent_since.lock() = None;
            answer.send(true).ok()
        });
        Probe { silent_since, is_answered }
    }
}

impl Probe {
    /// Waits for the answer, and for ever if the link ends first. Dropping this future loses nothing.
    pub async fn answered(&mut self) {
        if self.is_answered.wait_for(|&is_answered| is_answered).await.is_err() {
            std::future::pending().await
        }
    }
}

/// The guest's side.
pub async fn answer(Stream { mut io, .. }: Stream) -> std::io::Result<()> {
    let byte = io.read_u8().await?;
    io.write_u8(byte).await?;
    io.shutdown().await
}
