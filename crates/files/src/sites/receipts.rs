//! What a holder remembers of a mount from one session to the next, so that a change which is sent
//! again takes effect once.
//!
//! It is in memory, under a random id. A mount that is welcomed with another id than the last sends
//! nothing again.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, ready};
use rand::RngExt;
use rustix::io::Errno;

use super::open_file::OpenFile;
use super::{Outcome, Serial, outcome};
use crate::{FileSystem, Result};

/// The outcome of a change, which may be under way.
pub type Receipt = Shared<BoxFuture<'static, Outcome>>;

pub struct Receipts {
    pub id: u64,
    /// The mount's latest session.
    pub session: u64,
    pub files: HashMap<u64, OpenFile>,
    /// The changes below this serial number have been taken, or the mount has abandoned them.
    next: u64,
    /// Those of the changes whose answers the mount may lack.
    kept: BTreeMap<u64, Receipt>,
}

impl Receipts {
    pub fn new() -> Arc<tokio::sync::Mutex<Self>> {
        let (id, (files, kept)) = (rand::rng().random(), Default::default());
        Arc::new(Self { id, session: 0, files, next: 0, kept }.into())
    }

    /// The receipt for a change, if it has come before.
    pub(super) fn find(&mut self, Serial { number, oldest }: Serial) -> Option<Receipt> {
        self.kept = self.kept.split_off(&oldest);
        let forgotten = || ready(Err(Errno::IO.raw_os_error())).boxed().shared();
        (number < self.next).then(|| self.kept.get(&number).cloned().unwrap_or_else(forgotten))
    }

    /// Starts a new change, which goes on whatever becomes of its session.
    pub(super) fn start(
        &mut self,
        Serial { number, .. }: Serial,
        change: impl Future<Output = Result<Vec<u8>>> + Send + 'static,
    ) -> Receipt {
        let done = tokio::spawn(change).map(|done| outcome(done.unwrap_or(Err(Errno::IO.into()))));
        let receipt = done.boxed().shared();
        self.next = number.saturating_add(1);
        self.kept.insert(number, receipt.clone());
        receipt
    }

    /// Lets go of the files of a mount that may be dead. It is still told of failed writes if it returns.
    pub async fn release_files(&mut self, fs: &FileSystem) {
        for file in self.files.values_mut() {
            file.release(fs).await;
        }
    }
}
